import runpy
from pathlib import Path

import numpy as np
import pytest

import semstan
from semstan.simulation.calibration import LOG_LIKELIHOOD, Ranks, holm, smooth_test
from semstan.simulation.experiment import Experiment, Scenario, Task

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))
PRIORS = {"regressions": "normal(0, 1)", "intercepts": "normal(0, 1)", "residual_sd": "gamma(10, 10)"}
SHORT = {"chains": 1, "draws": 200, "seed": 1}


def normal_ranks(rng, shift=0.0, scale=1.0):
    return (rng.normal(shift, scale, (300, 99)) < rng.standard_normal((300, 1))).sum(axis=1)


def test_the_test_of_uniformity_keeps_its_level():
    ranks = np.random.default_rng(1).integers(100, size=(2000, 300))
    assert np.mean([smooth_test(one, 99) < 0.05 for one in ranks]) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("fault", [{"shift": 0.35}, {"scale": 0.75}, {"scale": 1.35}])
def test_the_test_of_uniformity_finds_bias_and_wrong_widths(fault):
    assert smooth_test(normal_ranks(np.random.default_rng(1), **fault), 99) < 0.002


def test_holm_by_hand():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "default for y ~ x depends on the data"),
        ({"priors": PRIORS, "missing_rate": {"x": 0.5}}, "models the covariate x"),
        ({"priors": PRIORS, "chains": 1, "draws": 50}, "at least 99 draws"),
    ],
)
def test_a_calibration_that_could_not_be_exact_is_refused(keywords, message):
    with pytest.raises(semstan.SemstanError, match=message):
        semstan.calibrate("y ~ x", 30, seed=1, **keywords)


def test_data_keep_all_categories():
    scenario = Scenario.of("u | t1 + t2 + t3", 8, True, priors={"thresholds": "normal(0, 1)"})
    experiment = Experiment(scenario, Ranks(100, True), seed=1)
    assert all(experiment.draw(Task(8, number))[1]["u"].nunique() == 4 for number in range(10))


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARK["CASES"])
def test_each_plan_is_calibrated(name):
    found = BENCHMARK["calibrated"](BENCHMARK["CASES"][name], replications=12, workers=1, **SHORT)
    assert found.runs["error"].isna().all()
    assert (LOG_LIKELIHOOD in found.ranks) == (name != "sampled states")  # whose states can't be integrated out
    assert found.p_value > 0.001


@pytest.mark.slow
def test_an_open_sign_does_not_disturb_the_ranks():
    priors = {"loadings": "normal(0, 1)", "intercepts": "normal(0, 1)", "residual_sd": "gamma(10, 10)"}
    text = "f =~ x1 + x2 + x3 + x4"
    assert semstan.calibrate(text, 50, 40, identification="standardized", priors=priors, **SHORT).p_value > 0.01


@pytest.mark.slow
def test_a_wrong_prior_is_found():
    wrong = {"priors": PRIORS | {"regressions": "normal(1, 0.3)"}}
    tests = semstan.calibrate("y ~ x", 15, 40, priors=PRIORS, fit_options=wrong, **SHORT).tests.set_index("quantity")
    assert tests.loc["y ~ x", "p_adjusted"] < 1e-4


@pytest.mark.slow
def test_a_fit_that_ignores_the_data_is_found_by_the_log_likelihood_alone():
    tests = semstan.calibrate("y ~ x", 30, 40, priors=PRIORS, prior_only=True, **SHORT).tests.set_index("quantity")
    assert tests.loc[LOG_LIKELIHOOD, "p_adjusted"] < 1e-4 < 0.01 < tests.drop(LOG_LIKELIHOOD)["p_adjusted"].min()
