"""Each program's density against NumPy's, which shares no likelihood code with it and is tested by brute force."""

import numpy as np
import pandas as pd
import pytest
from densities import (
    nearby_values,
    numpy_log_likelihood,
    programs_of,
    stan_log_likelihood,
    stan_log_prior,
    target_of,
    two_rows,
)
from scipy import integrate, special, stats
from zoo import WITH_SITES, ZOO, survey, zoo_model

import semstan
from semstan.inference.initialization import initialize
from semstan.inference.target import Target
from semstan.planning.choice import plans

SAMPLED = {"graded_three_factors", "graded_product_missing", "graded_cross_loadings_missing", "random_loadings"}
INTEGRATED = [name for name, (plan, *_) in ZOO.items() if plan != "Conditional" and name not in SAMPLED]
LINEAR = [name for name, (plan, *_) in ZOO.items() if plan in ("Moments", "Intercepts")]


def assert_same_likelihood(model, tolerance, nodes=None):
    """Stan leaves out constants, so only differences between points can be compared."""
    target = target_of(model, nodes)
    values = nearby_values(model, target)
    expected = numpy_log_likelihood(model, values)
    assert np.ptp(expected) > 30 * tolerance
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < tolerance


@pytest.mark.parametrize("name", ZOO)
def test_each_model_gets_the_fastest_plan_that_suits_it(name):
    model = zoo_model(name)
    methods = [plan.method for plan in plans(model._problem.structure)]
    assert model.plan.method == methods[0] and (methods[0] == "sites") == (name in WITH_SITES)
    assert methods[name in WITH_SITES] == ZOO[name][0].lower()


@pytest.mark.parametrize(("times", "weights", "sampled"), [(1, None, True), (20, None, False), (1, "age", False)])
def test_two_factors_of_many_counts_are_sampled_unless_those_are_large_or_weighted(times, weights, sampled):
    names = ["cx1", "cx2", "cx3", "cm1", "cm2", "cm3"]
    frame, families = survey(), dict.fromkeys(names, "zero_inflated_poisson")
    frame[names] *= times
    text = "f =~ cx1 + cx2 + cx3; g =~ cm1 + cm2 + cm3; cx2 ~ z"
    plan = semstan.Model(text, frame, families=families, weights=weights).plan
    assert plan.method == "persons" and bool(plan.sampled) == sampled


@pytest.mark.parametrize("name", INTEGRATED)
def test_the_marginal_program_computes_the_likelihood(name):
    assert_same_likelihood(zoo_model(name), 1e-4)


@pytest.mark.parametrize("name", [*LINEAR, "two_level_missing", "random_slope", "random_slopes_missing"])
def test_the_conditional_program_integrates_to_the_likelihood(name):
    assert_same_likelihood(zoo_model(name, clusters=18, form="conditional"), 1e-6)


@pytest.mark.parametrize("name", [name for name in ZOO if name not in INTEGRATED])
@pytest.mark.parametrize("form", ["marginal", pytest.param("conditional", marks=pytest.mark.slow)])
def test_a_program_that_samples_nonlinear_latents_integrates_to_the_likelihood(name, form):
    model = zoo_model(name, form=form)
    values, rows = nearby_values(model, target_of(model), distance=0.3), two_rows(model.dataset)
    expected = numpy_log_likelihood(model, values, rows)
    assert np.ptp(expected) > 0.5
    assert np.ptp(stan_log_likelihood(model, target_of(model, dataset=rows), values, 4096) - expected) < 0.04


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_sampled_items_where_a_group_has_its_own_scale_and_lacks_some_answers(link):
    frame = survey(["ox1", "ox4"])
    frame.loc[(frame.site == "south") & frame.ox2.isin([0, 2]), "ox2"] = 1
    options = {"ordered": True, "link": link, "group": "site", "group_equal": ["loadings", "thresholds"]}
    model = semstan.Model(ZOO["graded"][1], frame, **options)
    problem = model._problem
    program = next(program for program in problem.programs() if program.samples_latents)
    assert f"{link}_answers(" in program.code
    target = Target(program, model.dataset, problem.typical)
    own = len(target.units)

    def integrated(values):
        """Persons are independent, so all their integrals can be had from one grid by way of the gradients."""
        z, step = np.linspace(-12, 12, 601, retstep=True)
        start = target.point(values)[:own]
        found = [target.engine.log_density_gradient(np.r_[start, np.full(len(frame), at)]) for at in z]
        slopes = np.array([gradient[own:] for _, gradient in found])
        logs = integrate.cumulative_simpson(slopes, dx=step, axis=0, initial=0)
        return found[300][0] + special.logsumexp(logs - logs[300], axis=0).sum()

    values = nearby_values(model, target)
    expected = numpy_log_likelihood(model, values) + stan_log_prior(model, values)
    assert np.ptp(expected) > 0.1 and np.ptp([*map(integrated, values)] - expected) < 1e-3


@pytest.mark.parametrize("way", ["correlation", "covariance"])
def test_the_textbook_ways_to_correlate_latents_have_the_same_likelihood(way):
    model = zoo_model("cfa", clusters=12, form="conditional", latent_covariance=way)
    assert "multi_normal(" in model.stan_code
    assert ("inv_wishart(" in model.stan_code) == (way == "covariance")
    assert_same_likelihood(model, 1e-6)


@pytest.mark.parametrize("residuals", ["", "\ni1 ~~ i2"])
def test_a_planned_design_where_each_person_sees_few_items(residuals):
    frame = survey().filter(regex=r"^i\d")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape).argsort(axis=1) >= 8)
    assert_same_likelihood(semstan.Model(ZOO["woodbury"][1].split("\nf ~")[0] + residuals, frame), 1e-6)


def test_log_likelihood_of_a_frame_is_the_dense_normal_density():
    frame = survey()
    model = semstan.Model("f =~ x1 + x2 + x3", frame)
    rows = model.parameters.query("free").assign(est=[0.8, 1.1, 0.3, 0.4, 0.5, 0.9, 1, 2, 3])
    loadings = np.array([1, 0.8, 1.1])
    dense = stats.multivariate_normal([1, 2, 3], 0.9 * np.outer(loadings, loadings) + np.diag([0.3, 0.4, 0.5]))
    assert model.log_likelihood(rows) == pytest.approx(dense.logpdf(frame[["x1", "x2", "x3"]]).sum())


@pytest.mark.slow
def test_a_test_of_200_items_neither_underflows_nor_loses_accuracy():
    rng = np.random.default_rng(0)
    ability = rng.normal(size=(150, 1))
    ability[0] = 3.5
    answers = np.digitize(rng.uniform(0.5, 1.5, 200) * ability + rng.normal(size=(150, 200)), np.linspace(-1.8, 1.8, 5))
    answers[1] = rng.integers(0, 2, 200) * 5  # only the extremes, at random: a probability far below 1e-308
    frame = pd.DataFrame(answers).add_prefix("u")
    model = semstan.Model("f =~ " + " + ".join(frame), frame, ordered=True, identification="standardized")
    assert_same_likelihood(model, 2e-3, nodes=201)


def test_nodes_follow_outliers_and_strong_curvature():
    population = "f =~ 1*x1 + 0.6*x2 + 0.6*x3\ny ~ 0.2*f + 0.8*f:f\ny ~~ 0.4*y"
    frame = semstan.simulate(population, 200, seed=2)
    frame.loc[0, ["x1", "y"]] = -6, 14
    model = semstan.Model("f =~ x1 + x2 + x3\ny ~ f + f:f", frame)
    initial = initialize(model._problem, model._problem.program, model.dataset, np.random.default_rng(0))
    mode = initial.modes[0]
    values = initial.target.values(
        mode.point + np.random.default_rng(1).normal(size=(8, len(mode.point))) @ mode.root.T
    )
    assert np.std(stan_log_likelihood(model, initial.target, values) - numpy_log_likelihood(model, values)) < 0.05


def test_a_regression_of_counts_alone_has_no_plan_with_empty_matrices():
    model = semstan.Model("cx1 ~ z", survey(), families={"cx1": "poisson"})
    assert [program.plan.method for program in programs_of(model)] == ["moments", "conditional"]
