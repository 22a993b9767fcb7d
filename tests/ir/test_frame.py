import numpy as np
import pandas as pd
import pytest
from spec_helpers import build

from semstan.errors import SemstanError
from semstan.ir.values import parameter_frame, values_from_frame

SPEC = build("y ~ a*x + a*x:m + 2*m; y ~~ y2; twice := 2*a", priors={"a": "normal(0, 1)"})
GIVEN = [
    ("y", "~", "m:x", 0.3),
    ("y2", "~~", "y", 0.1),
    ("y", "~~", "y", 1.5),
    ("y2", "~~", "y2", 2.5),
    ("y", "~1", None, -1),
    ("y2", "~1", "", 4),
]


def frame(records):
    return pd.DataFrame(records, columns=["lhs", "op", "rhs", "est"])


def test_the_frame_lists_rows_then_definitions():
    table = parameter_frame(SPEC)
    assert list(table) == ["lhs", "op", "rhs", "group", "level", "latent_class", "label", "free", "value", "prior"]
    assert table.iloc[1][["rhs", "label", "free", "prior"]].tolist() == ["x:m", "a", True, "normal(0, 1)"]
    assert table.iloc[-1][["lhs", "op", "rhs", "free"]].tolist() == ["twice", ":=", "2*a", False]
    assert table["value"].dropna().to_dict() == {2: 2}
    assert table[["group", "level"]].isna().all(axis=None)


def test_values_are_found_whichever_way_round():
    assert values_from_frame(SPEC, frame(GIVEN)).tolist() == [0.3, 0.3, 2, 0.1, 1.5, 2.5, -1, 4]


def test_groups_and_levels_are_told_apart_and_hidden_rows_left_open():
    spec = build("level: 1\ny ~ x\nlevel: 2\ny ~ x", cluster="id", group="site")
    table = parameter_frame(spec)
    table["est"] = table["value"].fillna(table.index.to_series() + 1.0)
    values = values_from_frame(spec, table.iloc[::-1])
    np.testing.assert_array_equal(values[: len(table)], table["est"])
    assert np.isnan(values[len(table) :]).tolist() == [row.free for row in spec.rows if row.hidden]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (frame(GIVEN[1:]), "no estimate for y ~ x"),
        (frame([*GIVEN, ("y", "~", "x", 0.4)]), "holds it at"),
        (frame([*GIVEN, ("y", "~", "m", 1.0)]), "holds it at 2"),
        (frame([*GIVEN, ("y", "~", "z", 1.0)]), "lacks: y ~ z"),
        (frame([*GIVEN, ("y", "~", "x", "high")]), "one finite number"),
        (frame([*GIVEN, ("y", "~~", "y2", 0.2)]), "one finite number"),
        ({"a": 1}, "data frame"),
    ],
)
def test_refusals(values, words):
    with pytest.raises(SemstanError, match=words):
        values_from_frame(SPEC, values)
