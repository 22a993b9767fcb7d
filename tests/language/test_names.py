import pytest
from spec_helpers import build

from semstan.errors import SemstanError
from semstan.language.names import Names

SPEC = build("group: A\nlevel: 1\ny ~ b*x + x:m\nlevel: 2\ny ~~ w\ngroup: B b\nlevel: 1\ny ~ x\nlevel: 2\ny ~ 1", None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("b", ["y ~ x [A, within]"]),
        ("y~x", ["y ~ x [A, within]", "y ~ x [B b, within]"]),
        ("y ~ m:x", ["y ~ x:m [A, within]"]),
        ("`w` ~~ y", ["y ~~ w [A, between]"]),
        ("y ~ 1 [between]", ["y ~1 [A, between]", "y ~1 [B b, between]"]),
        ("y~1[B b]", ["y ~1 [B b, within]", "y ~1 [B b, between]"]),
    ],
)
def test_select(name, expected):
    assert [SPEC.row_name(SPEC.rows[index]) for index in Names(SPEC).select(name)] == expected


def test_every_row_answers_to_its_own_name_alone():
    for spec in (SPEC, build("f =~ `a b` + ab + `a[1]` + `a~b` + a", None)):
        for index, row in enumerate(spec.rows):
            assert row.hidden or Names(spec).select(spec.row_name(row)) == [index]


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(SemstanError, match=r"Did you mean y ~ x \[A, within\]"):
        Names(SPEC).select("y ~ x [A, witin]")
