import numpy as np
import pytest
from scipy import stats

from semstan.errors import SemstanError
from semstan.numerics import missingness


@pytest.mark.parametrize("fewest_swept", [1, 10**6])
def test_patterns_of_any_kind_are_solved_as_by_their_own_inverses(monkeypatch, fewest_swept):
    monkeypatch.setattr(missingness, "FEWEST_SWEPT", fewest_swept)
    rng = np.random.default_rng(0)
    table, roots, weights = rng.normal(size=(60, 6)), rng.normal(size=(2, 6, 9)), rng.normal(size=(2, 6, 3))
    table[:, 1:][rng.random((60, 5)) < 0.45] = np.nan
    patterns, cov = missingness.MissingnessPatterns(table), roots @ roots.mT
    solved = patterns.solve(np.zeros((2, 6, 1)), cov, weights)
    information = solved.information[1, patterns.pattern]
    for row, seen in enumerate(~np.isnan(table)):
        own, part = cov[1][np.ix_(seen, seen)], weights[1, seen]
        assert solved.log_density[1, row] == pytest.approx(stats.multivariate_normal(cov=own).logpdf(table[row, seen]))
        assert information[row] == pytest.approx(part.T @ np.linalg.solve(own, part))
    assert solved.total_information(np.bincount(patterns.pattern))[1] == pytest.approx(information.sum(axis=0))
    with pytest.raises(SemstanError, match="not positive definite"):
        patterns.solve(np.zeros((2, 6, 1)), -cov, weights)
