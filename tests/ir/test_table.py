"""Levels, lags and distributional parameters, in tables that no text gives yet."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import semstan
from semstan.data.dataset import Clusters, Dataset
from semstan.errors import SemstanError
from semstan.ir.equations import ancestors, causal_order, equations
from semstan.ir.families import NORMAL
from semstan.ir.table import Node, Row, Spec
from semstan.ir.text import right_side
from semstan.ir.unsupported import require_supported
from semstan.ir.variables import LOG_VARIANCE, LOGIT, MEAN, Distributional, Level

SLOPE = Row("y", "~", "x", value=0.0, random="s")
NESTED = Spec(
    (SLOPE, Row("y", "~", "w", parameter=0), Row("y", "~~", "y", level=3, parameter=1)),
    (
        Level((), ("y", "u"), ("x",)),
        Level((), ("y",), name="class", parent=3),
        Level(("s",), ("y", "u"), ("w",), name="school"),
    ),
    families={"u": "poisson"},
)
CROSSED = NESTED.with_level(2, parent=None)
ONE_LEVEL = Spec((), (Level((), ("y",), ("x",)),))


def test_nested_levels_follow_their_parents_and_crossed_ones_have_none():
    assert [NESTED.levels_above(level) for level in NESTED.level_numbers] == [(2, 3), (3,), ()]
    assert [CROSSED.levels_above(level) for level in CROSSED.level_numbers] == [(2, 3), (), ()]
    assert list(NESTED.cluster_levels) == [2, 3] and not ONE_LEVEL.cluster_levels
    assert NESTED.row_name(NESTED.rows[2]) == "y ~~ y [school]"


def test_an_outcome_has_a_part_at_each_level_that_names_it():
    assert NESTED.parts("y") == (Node("y", 1), Node("y", 2), Node("y", 3))
    assert NESTED.parts_above(Node("u")) == (Node("u", 3),)
    assert NESTED.is_cluster_part(Node("u", 3)) and not NESTED.is_cluster_part(Node("u"))
    assert NESTED.parts("x") == NESTED.parts("s") == ()
    assert NESTED.family_at(Node("u")).counts and NESTED.family_at(Node("u", 3)) is NORMAL


def test_a_term_reaches_the_nearest_level_that_has_its_variable():
    system = equations(NESTED)
    assert [term.factors for term in system[Node("y")].terms] == [(Node("x"), Node("s", 3)), (Node("w", 3),)]
    assert [loop[0].level for loop in causal_order(system)] == [3, 3, 3, 2, 1, 1]


def test_a_data_set_has_an_index_of_units_for_each_level():
    classes = Clusters(np.array([0, 0, 1, 2]), pd.Index(["a", "b", "c"]))
    schools = Clusters(np.array([0, 0, 0, 1]), pd.Index(["north", "south"]))
    values = np.array([[1.0], [3.0], [5.0], [np.nan]])
    dataset = Dataset(("y",), values, np.zeros(4, np.intp), pd.RangeIndex(4), (classes, schools))
    np.testing.assert_array_equal(dataset.unit_means(2)[:, 0], [2, 5, np.nan])
    np.testing.assert_array_equal(dataset.unit_means(3)[:, 0], [3, np.nan])
    assert [dataset.level_sample(level).n for level in (1, 2, 3)] == [4, 3, 2]
    last = dataset.take(np.array([2, 3]))
    assert (list(last.unit(2)), list(last.unit_ids(2)), list(last.unit(3))) == ([0, 1], ["b", "c"], [0, 1])


def lagged():
    rows = (
        Row("y", "~", "lag(y)", factors=("y",), lags=(1,), parameter=0),
        Row("y", "~", "x", parameter=1),
        Row("y", "~", "x:lag(x,2)", factors=("x", "x"), lags=(0, 2), parameter=2),
        Row("y", "~", "x:x", factors=("x", "x"), parameter=3),
    )
    return replace(ONE_LEVEL, rows=rows)


def test_a_lag_makes_another_term_and_no_feedback_loop():
    spec = lagged()
    assert len({row.slot for row in spec.rows}) == 4
    assert [right_side(row) for row in spec.rows] == [row.rhs for row in spec.rows]
    system = equations(spec)
    assert [term.lags for term in system[Node("y")].terms] == [(1,), (), (0, 2), ()]
    assert ancestors(system, Node("y")) == {Node("x")}


def with_equation_for(parameter):
    spec = ONE_LEVEL.with_level(1, latents=("v",))
    distributional = {Node("v"): Distributional("y", parameter)}
    return replace(spec, rows=(Row("v", "~", "x", parameter=0),), distributional=distributional)


def test_a_variable_depends_on_the_equations_of_its_distributional_parameters():
    spec = with_equation_for(LOG_VARIANCE)
    assert (spec.stands_for(Node("v")), spec.stands_for(Node("y"))) == (("y", LOG_VARIANCE), ("y", MEAN))
    assert ancestors(equations(spec), Node("y")) == {Node("v"), Node("x")}
    assert causal_order(equations(spec)) == [(Node("v"),), (Node("y"),)]


def test_the_logits_of_an_incomplete_covariate_are_distributional_parameters():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=90), "town": rng.choice(["a", "b", "c", None], 90)})
    spec = semstan.Model("y ~ town", data).spec
    assert [spec.stands_for(node) for node in spec.logits(spec.categorical[0])] == [("town", LOGIT)] * 2


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (with_equation_for(LOG_VARIANCE), "the log variance of y"),
        (with_equation_for(LOGIT), "the logit of y"),
        (replace(ONE_LEVEL, rows=(Row("y", "~1", value=0.0, random="v"),)), "y ~1 is random"),
    ],
)
def test_what_cannot_be_fitted_yet_is_refused_by_name(spec, words):
    with pytest.raises(SemstanError, match=words):
        require_supported(spec)
