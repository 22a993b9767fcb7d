"""Thresholds, polychoric and polyserial correlations and their standard errors, against lavaan 0.7-2."""

import numpy as np
import pytest
from made_up_fits import SCHOOLS, made_up
from scipy.stats import multivariate_normal

from semstan.results.checks.polychoric.moments import sample_moments
from semstan.results.checks.polychoric.pairs import bivariate_normal

ITEMS = SCHOOLS.assign(u=np.digitize(SCHOOLS.x4, [2.1, 3.1, 4.1]), v=np.digitize(SCHOOLS.x5, [4.1]))


def moments(text):
    fitted = made_up(text, ITEMS, ordered=["u", "v"]).fitted
    return sample_moments(fitted.spec, fitted.datasets[0], 0)


@pytest.mark.parametrize("rho", [-0.95, 0.3, 0.99])
def test_the_bivariate_normal_is_scipys(rho):
    points = np.array([[0, 0], [0, 1], [-1, 0], [-2, 0.5], [12, -1], [-12, 1], [1.5, 1.4]], float)
    expected = multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(points)
    assert bivariate_normal(*points.T, rho) == pytest.approx(expected, abs=2e-5)


def test_thresholds_and_correlations_have_lavaans_estimates_and_errors():
    found = moments("f =~ u + v + x6 + x1")
    places = [0, 1, 2, 3, 8]  # the thresholds, and the polychoric correlation
    assert found.estimates[places] == pytest.approx([-0.797, 0.180, 0.956, -0.257, 0.717], abs=0.001)
    assert np.sqrt(np.diag(found.cov))[places] == pytest.approx([0.081, 0.073, 0.086, 0.073, 0.040], abs=0.001)
    covariances = np.array([0.780, 0.441, 0.842, 0.318, 0.455]) / np.sqrt([1.196, 1.358, 1.196, 1.358, 1.196 * 1.358])
    assert found.estimates[9:] == pytest.approx(covariances, abs=0.001)


def test_correlations_are_given_the_covariates():
    found = moments("f =~ u + v + x6 + x1\nf ~ ageyr + x2")
    assert found.estimates[-6:-3] == pytest.approx([0.701, 0.733 / 1.117**0.5, 0.378 / 1.234**0.5], abs=0.001)
    assert found.cov[-6, -6] ** 0.5 == pytest.approx(0.043, abs=0.001)
