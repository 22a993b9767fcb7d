import numpy as np
import pandas as pd
import pytest
from brute_force import some_data
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of
from fitting import fitted

import semstan

PATTERNS = {
    "arrow": "a ~~ b + c + d + e",
    "chain": "c ~~ a; a ~~ d; d ~~ b; b ~~ e",
    "band": "a ~~ b + c; b ~~ c + d; c ~~ d + e; d ~~ e",
    "cycle": "a ~~ b + e; c ~~ b + d; d ~~ e",
    "two sides": "a + b ~~ c + d + e",
}
HABIT = "f =~ x1 + x2 + x3 + x4 + x5; aux ~~ x1 + x2 + x3 + x4 + x5"


def correlation_model(pattern, **options):
    frame = some_data(60, normal="a b c d e").assign(site=np.arange(60) % 2)
    return semstan.Model(pattern, frame, **options)


def survey(correlation):
    rng = np.random.default_rng(1)
    factor = rng.normal(size=400)
    items = {f"x{number}": 0.8 * factor + 0.6 * rng.normal(size=400) for number in range(1, 6)}
    return pd.DataFrame(items).assign(aux=correlation * factor + np.sqrt(1 - correlation**2) * rng.normal(size=400))


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("options", [{}, {"group": "site"}])
def test_the_correlations_are_uniform_over_the_valid_matrices(pattern, options):
    """So the density of the sampler's coordinates is the determinant of the map to them, found here numerically."""
    model = correlation_model(PATTERNS[pattern], **options)
    target = target_of(model)
    prior = type(target)(model._problem.prior_program(), None, model._problem.typical)
    rows = [row.is_covariance for row in model.spec.rows]
    start, size = prior.point(model._problem.starts), sum(rows)
    scale = prior.values(start[None])[0]

    def log_determinant(point):
        steps = 1e-6 * np.eye(len(point))[-size:]
        slopes = (prior.values(point + steps) - prior.values(point - steps))[:, rows] / 2e-6
        return np.linalg.slogdet(slopes)[1]

    points = np.tile(start, (5, 1))
    points[:, -size:] = np.random.default_rng(0).normal(0, 2, (5, size))
    expected = np.array([log_determinant(point) for point in points])
    assert np.ptp(expected) > 1
    assert np.ptp(prior.density(points) - expected) < 1e-4
    np.testing.assert_allclose(scale, model._problem.starts, atol=1e-9)

    values = nearby_values(model, target, distance=0.5)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-6


def test_the_prior_of_an_arrow_is_uniform_in_a_ball():
    fit = correlation_model(PATTERNS["arrow"]).sample(prior_only=True, chains=2, seed=1, progress=False)
    squares = sum(fit.draws(f"a ~~ {other}", standardized=True) ** 2 for other in "bcde")
    assert fit.diagnostics.converged
    assert squares.mean() == pytest.approx(4 / 6, abs=0.03)


def test_covariances_with_every_indicator_converge_where_they_are_possible():
    assert fitted(HABIT, survey(0.35), chains=2, draws=1500).diagnostics.converged


def test_where_they_are_not_the_estimates_are_still_those_of_saturated_correlates():
    frame = survey(0.8)
    frame.loc[frame.aux < 0, ["x1", "x2", "x3"]] = np.nan
    fit = fitted(HABIT, frame, chains=2)
    assert fit.diagnostics.converged and 'auxiliary=["aux"]' in str(fit.summary())
    by_lavaan = {"f =~ x2": 0.891, "f =~ x4": 0.930, "f ~~ f": 0.676, "x1 ~1": -0.103}  # with missing="fiml"
    for name, right in by_lavaan.items():
        assert np.median(fit.draws(name)) == pytest.approx(right, abs=0.5 * fit.draws(name).std())


def test_if_one_has_a_label_they_stay_and_the_advice_is_an_auxiliary_variable():
    diagnostics = fitted(HABIT.replace("aux ~~ x1", "aux ~~ c*x1"), survey(0.6), chains=2).diagnostics
    assert not diagnostics.chains.divergences.any()
    assert not diagnostics.converged and 'auxiliary=["aux"]' in diagnostics.verdict


def test_starting_values_that_are_not_positive_definite_are_refused():
    with pytest.raises(semstan.SemstanError, match="inits"):
        fitted(HABIT, survey(0.2), inits={f"aux ~~ x{number}": 0.45 for number in range(1, 6)})
