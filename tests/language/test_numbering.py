import pytest
from spec_helpers import Facts, build, is_one_parameter, refusal, row, rows

GROUPS = {"group": "site"}
PATHS = "x9 ~ f + age + x8; x8 ~ x; x7 ~ g; x7 ~~ x6; f =~ x1 + x2 + x3; g =~ x4 + x5; h =~ x6 + y; x1 ~ 1; f =~ NA*x1"
ITEMS = "f =~ x4 + u1 + v2; v3 ~ f + age + x; u1 | t2"


@pytest.mark.parametrize(
    ("text", "options", "numbers"),
    [
        # As in parTable() of lavaan 0.7-2.
        (PATHS, GROUPS, {8: "f =~ x2 [North]", 22: "x9 ~~ x9 [North]", 29: "f ~~ h [North]", 31: "x9 ~~ x7 [North]"}),
        (PATHS, GROUPS, {35: "x2 ~1 [North]", 43: "x7 ~1 [North]", 49: "x9 ~ f [South]", 83: "x2 ~1 [South]"}),
        ("x9 + x8 ~ x1 + x2 + x1:x2; p =~ 0; p ~~ p; x9 ~ p", {}, {4: "x8 ~ x1", 8: "p ~~ p", 19: "x9 ~1"}),
        (ITEMS, {"ordered": ["u1", "v2", "v3"]}, {7: "u1 | t2", 8: "u1 | t1", 10: "v2 | t1", 23: "x4 ~1"}),
        ('level: 1\ny ~ rv("s")*x\nlevel: 2\ny + s ~ w1; y ~~ s', {"cluster": "id"}, {7: "s ~ w1", 11: "s ~~ s"}),
        ("f =~ 1*x1 + x2; g =~ 1*x3 + x4; f ~~ f", {"kind": "lavaan"}, {5: "f ~~ f", 11: "x1 ~1"}),
    ],
)
def test_rows_are_numbered_as_in_lavaan(text, options, numbers):
    spec = build(text + "".join(f"; d{number} := .p{number}." for number in numbers), **options)
    assert {number: row(spec, name).label for number, name in numbers.items()} == {n: f".p{n}." for n in numbers}


def test_a_number_serves_wherever_a_label_does():
    spec = build('f =~ x1 + x2 + b*x3 + x4 + equal(".p4.")*x5; .p2. == .p3.; .p6. > 0.1; d := .p3.')
    assert is_one_parameter(spec, "f =~ x2", "b") and is_one_parameter(spec, "f =~ x4", "f =~ x5")
    assert row(spec, "x1 ~~ x1").lower == 0.1 and spec.definitions[0].expression == "b"


def test_a_numbered_row_stays_equal_across_groups():
    spec = build("f =~ x1 + x2 + x3; d := .p2.; .p3. > 0", group_equal=["loadings"], **GROUPS)
    assert is_one_parameter(spec, "f =~ x2") and is_one_parameter(spec, "f =~ x3")


def test_a_label_of_that_form_is_the_users():
    assert row(build("f =~ x1 + x2 + .p2.*x3; .p2. == 3"), "f =~ x3").value == 3


@pytest.mark.parametrize(("number", "words"), [(0, "has 5 rows"), (6, "has 5 rows"), (3, "x ~~ x in lavaan")])
def test_a_number_without_a_parameter_is_refused(number, words):
    assert words in refusal(f"y ~ x; .p{number}. > 0")


@pytest.mark.parametrize(
    ("modifier", "expected"),
    [
        ("rep(2, 4)", [2, 2, 2, 2]),
        ("c(1, rep(NA, 3))", [1, None, None, None]),
        ("rep(c(1, 2), times = 2)", [1, 2, 1, 2]),
        ("rep(c(1, 2), each=2)", [1, 1, 2, 2]),
        ("rep(c(1, 2), c(3, 1))", [1, 1, 1, 2]),
        ("fixed(rep(2**-1, 4))", [0.5] * 4),
        ("sum(1, 2)", [3] * 4),
    ],
)
def test_a_modifier_may_repeat_values(modifier, expected):
    spec = build(f"y ~ {modifier}*x", Facts(sites=tuple("ABCD")), **GROUPS)
    assert [one.value for one in rows(spec, "y ~ x")] == expected


@pytest.mark.parametrize(
    "modifier", ["rep(1, -1)", "rep(1, 1.5)", "rep(1, 0)", "rep(1, 1e12)", "rep(1, 2, 3)", "rep(1, k)"]
)
def test_a_repeat_needs_a_sensible_count(modifier):
    assert "^" in refusal(f"y ~ {modifier}*x", **GROUPS)
