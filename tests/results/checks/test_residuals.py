"""A residual's z where few rows have both variables."""

import numpy as np
import pandas as pd
import pytest
from three_factors import quick_fit

from semstan.results.checks.normal import Normal
from semstan.results.checks.residuals import correlation_variances
from semstan.results.checks.sufficient import SufficientStatistics


def test_sampling_variances_are_those_of_repeated_estimates():
    rng, rows = np.random.default_rng(0), 600
    cov, slopes = 0.4 * np.eye(3) + 0.6, np.array([[0, 0.1], [5, 0.3], [1, -0.2]])
    design = np.column_stack([np.ones(rows), rng.normal(50, 2, rows)])
    missing = rng.random((rows, 3)) < [0, 0.4, 0.6]
    truth = Normal(slopes[None], cov[None])

    def sample():
        table = design @ slopes.T + rng.multivariate_normal(np.zeros(3), cov, rows)
        return SufficientStatistics.of(design, np.where(missing, np.nan, table))

    estimates = [data.implied_correlation(data.saturated(truth)[0])[0] for data in (sample() for _ in range(150))]
    pairs = np.triu_indices(4, 1)
    found = np.sqrt(correlation_variances(sample(), truth, 4000, rng))
    assert found[pairs] == pytest.approx(np.std(estimates, axis=0)[pairs], rel=0.17)


def test_z_has_the_sign_of_the_residual_with_sparse_waves():
    rng = np.random.default_rng(2)
    waves = rng.normal(size=(400, 1)) + rng.normal(0, 0.3, (400, 1)) * np.arange(6) + rng.normal(0, 0.7, (400, 6))
    frame = pd.DataFrame(np.where(rng.random((400, 6)) < 0.35, waves, np.nan)).add_prefix("y").dropna(how="all")
    text = "\n".join(f"i =~ 1*y{t}\ns =~ {t}*y{t}" for t in range(6))
    table = quick_fit(text, frame, kind="growth").residuals()
    assert (np.sign(table.z) == np.sign(table.residual)).all()
    assert 0.5 < table.z.std() < 1.5


@pytest.mark.slow
@pytest.mark.parametrize(("shared", "fits"), [(0.0, True), (1.0, False)])
def test_dropout_is_not_taken_for_misfit_but_misfit_is(shared, fits):
    rng = np.random.default_rng(1)
    responses = rng.normal(size=(800, 1)) + rng.normal(size=(800, 8))
    responses[:, 1:3] += shared * rng.normal(size=(800, 1))
    frame = pd.DataFrame(np.digitize(responses, [-1, 0, 1]).astype(float), columns=list("abcdefgh"))
    frame.loc[(frame.a < 2) & (rng.random(800) < 0.8), ["d", "e"]] = np.nan
    fit = quick_fit("F =~ " + " + ".join(frame), frame, ordered=True, draws=200)
    worst = fit.residuals().iloc[0]
    assert (abs(worst.z) < 3) == fits and (fit.ppp() > 0.05) == fits
    assert fits or worst.lhs + worst.rhs == "bc"
