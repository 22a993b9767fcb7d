"""Data from mixtures, and their true values beside a fit's."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import semstan
from semstan.api.reading import read_problem
from semstan.inference.posterior import Posterior
from semstan.ir.classes import relabelled
from semstan.results.fitted import Fitted
from semstan.simulation.analysis_model import departures, true_values
from semstan.simulation.experiment import Scenario
from semstan.simulation.matching import by_size, matched
from semstan.simulation.simulate import draw_frame

PROFILES = "class =~ y1 + y2; y1 ~ c(0, 3, 6)*1; y2 ~~ c(1, 4, 0.25)*y2; class ~ c(-1, 0.5)*1 + c(1, 0)*x"


def test_rows_fall_into_classes_by_their_logits():
    data = semstan.simulate(PROFILES, 20_000, classes=3, latents=True, covariates=pd.DataFrame({"x": [0, 2]}), seed=1)
    shares = pd.crosstab(data["x"], data["true_class"], normalize="index")
    np.testing.assert_allclose(shares, softmax([[0, -1, 0.5], [0, 1, 0.5]], axis=1), atol=0.02)
    by_class = data.groupby("true_class")
    np.testing.assert_allclose(by_class["y1"].mean(), [0, 3, 6], atol=0.08)
    np.testing.assert_allclose(by_class["y2"].std(), [1, 2, 0.5], rtol=0.05)
    assert data.attrs["values"]["class ~ x [class 2]"] == 1
    assert list(semstan.simulate(PROFILES, 5, classes=3)) == ["x", "y1", "y2"]


def test_each_group_has_its_own_shares():
    text = "y ~ c(0, 5, 0, 5)*1; class ~ c(-2, 2)*1"
    data = semstan.simulate(text, {"a": 3000, "b": 3000}, classes=2, latents=True, seed=1)
    np.testing.assert_allclose(data.groupby("group")["true_class"].mean(), [1.12, 1.88], atol=0.03)
    np.testing.assert_allclose(data.groupby(["group", "true_class"])["y"].mean(), [0, 5, 0, 5], atol=0.3)


@pytest.mark.parametrize("of_rows", [False, True])
def test_a_cluster_has_one_random_intercept(of_rows):
    text = f"level: 1\ny ~~ 0.0001*y; {'class ~ 0' * of_rows}\nlevel: 2\ny ~ c(0, 10)*1"
    data = semstan.simulate(text, 50, cluster_size=8, classes=2, latents=True, seed=1)
    assert (data.groupby("cluster")["true_class"].nunique() > 1).any() == of_rows
    assert (data["y"] - 10 * data["true_class"]).groupby(data["cluster"]).std().max() < 0.05


def fitted_and_truth(text, fit_options=None, **options):
    scenario = Scenario.of(text, 200, False, None, fit_options, **options)
    population = scenario.population
    data = draw_frame(scenario.designs[200], population.values, np.random.default_rng(1))
    problem = read_problem(scenario.fitted, data, scenario.options)[1]
    assert problem.unidentified is None
    return problem, true_values(population.spec, population.values, problem.spec)


@pytest.mark.parametrize(
    ("text", "options", "count"),
    [
        (PROFILES, {"classes": 3, "class_varying": ["residuals"]}, 16),
        ("class =~ f; f =~ 1*x1 + 0.8*x2 + 0.7*x3; f ~ c(0, 3)*1; class ~ 0*1", {"classes": 2}, 11),
        ("y ~ x\nclass: 1\ny ~ 1*x\nclass: 2\ny ~ -1*x + 2*1", {"classes": 2}, 6),
    ],
)
def test_a_study_frees_the_written_values(text, options, count):
    problem, truth = fitted_and_truth(text, **options)
    assert problem.spec.n_parameters == count
    assert np.isfinite(truth).all()
    assert not list(departures(problem.spec, truth))


def test_with_other_classes_only_shared_values_are_known():
    problem, truth = fitted_and_truth("y ~ 0.5*x + c(0, 3)*1", {"classes": 3}, classes=2)
    assert {str(row) for row, value in zip(problem.spec.rows, truth, strict=True) if np.isfinite(value)} == {
        "y ~ x",
        "y ~~ y",
    }


def test_draws_take_the_numbers_of_the_true_classes():
    problem, truth = fitted_and_truth(PROFILES, classes=3, class_varying=["residuals"])
    swapped = relabelled(problem.spec, truth, [2, 0, 1])
    draws = swapped + np.random.default_rng(1).normal(0, 0.01, (1, 50, len(truth)))
    posterior = Posterior(draws, sample_stats={}, mode=None, seed=1, backend="stanli", warmup=0, seconds=0)
    fit = Fitted(spec=problem.spec, options=problem.options, datasets=problem.datasets, posterior=posterior)
    np.testing.assert_allclose(matched(fit, truth).posterior.values.mean(axis=(0, 1)), truth, atol=0.02)
    ordered = by_size(problem.spec, np.array([truth, swapped]), problem.datasets[0])
    np.testing.assert_allclose(ordered, [relabelled(problem.spec, truth, [2, 0, 1])] * 2, atol=1e-12)
