"""The conditional form as it is printed."""

import numpy as np
import pytest
from densities import nearby_values, numpy_log_likelihood, prior_part, stan_log_likelihood, target_of, two_rows
from zoo import ZOO, items, levels, survey, zoo_model

import semstan
from semstan.inference.latents import latent_draws

slow = pytest.mark.slow
LINEAR = [
    ("two_level_factors", True),
    ("random_slopes_missing", None),
    *(pytest.param(name, None, marks=slow) for name in ("groups_covariates", "two_level_missing", "missing")),
]


def plain_target(model, dataset=None):
    return target_of(model, program=model._problem.plain, dataset=dataset)


@pytest.mark.parametrize(("name", "centred"), LINEAR)
def test_it_integrates_to_the_likelihood(name, centred):
    model = zoo_model(name, clusters=12, form="conditional", centred=centred)
    target = plain_target(model)
    values = nearby_values(model, target)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-6


@slow
@pytest.mark.parametrize("name", ["graded", "probit_residual_covariance"])
def test_it_integrates_to_the_likelihood_of_discrete_outcomes(name):
    model = zoo_model(name, form="conditional")
    values, rows = nearby_values(model, target_of(model), distance=0.3), two_rows(model.dataset)
    found = stan_log_likelihood(model, plain_target(model, rows), values, 4096)
    assert np.ptp(found - numpy_log_likelihood(model, values, rows)) < 0.04


@slow
@pytest.mark.parametrize("name", ZOO)
def test_given_the_latents_it_has_the_tuned_program_s_density(name):
    centred = None if name == "ordinal_twins" else (None, True, False)[len(name) % 3]
    model = zoo_model(name, form="conditional", centred=centred)
    targets = plain_target(model), target_of(model)
    values = nearby_values(model, targets[1])

    def likelihood(target):
        prior = prior_part(model, target.program)
        return target.density([target.point(one, 0.7) for one in values]) - prior.density([*map(prior.point, values)])

    assert np.ptp(np.subtract(*map(likelihood, targets))) < 1e-6


def test_ten_items_fit_a_slide():
    code = semstan.stan_code(f"f =~ {items('x', 10)}", form="conditional")
    assert "for (i in 1:10) x[i] ~ normal(nu[i] + lambda[i] * f, psi[i]);" in code
    assert len(code.splitlines()) <= 35


def test_a_growth_model_has_one_loop_and_keeps_the_name_i():
    code = zoo_model("growth", clusters=8, form="conditional").stan_code
    assert "for (k in 1:3) x[k] ~ normal(i + lambda_s[k] * s, psi[k]);" in code
    assert "adjusted i, s" in code


SLOPE = levels('y1 ~ rv("s")*age', "y1 ~~ s")
QUADRATIC = "i =~ 1*x1 + 1*x2 + 1*x3 + 1*x4; s =~ 0*x1 + 1*x2 + 2*x3 + 3*x4; q =~ 0*x1 + 1*x2 + 4*x3 + 9*x4"
ADJUSTED = {
    "slope": (SLOPE, {"cluster": "school"}),
    "slope_in_groups": (SLOPE, {"cluster": "school", "group": "site"}),
    "slope_first": ("s =~ 0*x1 + 1*x2 + 2*x3; i =~ 1*x1 + 1*x2 + 1*x3", {"kind": "growth"}),
    "quadratic": (QUADRATIC, {"kind": "growth"}),
    "quadratic_in_groups": (QUADRATIC, {"kind": "growth", "group": "site"}),
}


def test_an_intercept_and_a_slope_need_no_basis_matrix():
    code = semstan.stan_code(SLOPE, survey(clusters=8), cluster="school", form="conditional")
    assert "y1_between = intercept_y1 + deviation[, 1] - age_bar * deviation[, 2];" in code
    assert "basis" not in code and "quad_form" not in code


@slow
@pytest.mark.parametrize("options", [{}, {"form": "conditional"}, {"form": "conditional", "centred": True}])
@pytest.mark.parametrize("name", ADJUSTED)
def test_adjusted_effects_are_taken_back(name, options):
    text, own = ADJUSTED[name]
    model = semstan.Model(text, survey(clusters=12), **own, **options)
    assert "_adjusted" in model.stan_code
    target = plain_target(model)
    values = nearby_values(model, target)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-5


def test_a_regression_says_nothing_of_latents():
    assert "latent" not in semstan.stan_code("y ~ x1 + x2 + x1:x2", form="conditional").lower()


def test_a_group_may_lack_an_item_altogether():
    frame = survey()
    frame["ox2"] = frame.ox2.mask(frame.site == "west")
    options = {"ordered": True, "group": "site", "group_equal": ["loadings", "thresholds"], "form": "conditional"}
    model = semstan.Model(f"f =~ {items('ox')}\nox2 ~~ 1*ox2", frame, **options)
    both = [plain_target(model), target_of(model)]
    assert np.isfinite([target.density([target.point(model._problem.starts)]) for target in both]).all()


def test_random_intercepts_that_share_an_array_are_kept_apart():
    model = zoo_model("two_level_factors", clusters=12, form="conditional")
    assert "y_between[i][cluster]" in model.stan_code
    plain, tuned = (
        latent_draws(target, target.engine.constrain(target.point(model._problem.starts, 0.5)[None]))
        for target in (plain_target(model), target_of(model))
    )
    assert plain.keys() == tuned.keys()
    for node in plain:
        assert plain[node] == pytest.approx(tuned[node])
