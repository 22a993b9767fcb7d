"""Residual means and thresholds."""

import numpy as np
import pytest
from index_models import FOUR
from made_up_fits import made_up, noise
from scipy.stats import norm

import semstan


def test_a_linear_model_has_the_errors_of_means():
    frame = noise("a b")
    table = made_up("a ~~ b", frame, {"a ~1": 0.5, "b ~1": 0}, group="g").residuals(kind="means")
    assert list(table.columns) == ["lhs", "op", "rhs", "group", "observed", "expected", "residual", "z"]
    means = frame.groupby("g")[["a", "b"]].mean()
    assert table.observed.to_list() == pytest.approx([means.loc[row.group, row.lhs] for row in table.itertuples()])
    assert list(table.lhs[:2]) == ["a", "a"] and table.z.to_list() == pytest.approx(table.residual * np.sqrt(60))


def test_thresholds_are_the_quantiles_of_the_cumulative_shares():
    fit = made_up("f =~ x1 + x2 + x3", FOUR, sd=0.001, ordered=["x1", "x2"])
    table = fit.residuals(kind="thresholds", draws=200).query("lhs == 'x1'").sort_values("rhs")
    assert table.observed.to_list() == pytest.approx(norm.ppf([(FOUR.x1 <= k).mean() for k in range(3)]))
    assert table.expected.to_list() == pytest.approx(np.array([-1, 0, 1]) / np.sqrt(2), abs=0.03)
    means = fit.residuals(kind="means", draws=200)
    assert list(means.lhs) == ["x3"] and means.residual[0] == pytest.approx(FOUR.x3.mean() - 0.5, abs=0.03)


@pytest.mark.parametrize(("kind", "says"), [("thresholds", 'Use kind="means"'), ("mean", "kind must be")])
def test_a_kind_that_the_model_lacks_is_refused(kind, says):
    with pytest.raises(semstan.SemstanError, match=says):
        made_up("a ~~ b", noise("a b")).residuals(kind=kind)
