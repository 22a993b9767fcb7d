"""The plain program's marginal likelihoods: the formulas that they print, and their densities against NumPy's."""

import re

import numpy as np
import pytest
from densities import exact_program, nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of, two_rows
from incomplete_categories import model_of
from zoo import ZOO, F, G, levels, survey, zoo_model

import semstan
from semstan.inference.initialization import initialize
from semstan.stan.likelihoods.direct.rows import RowsLikelihood

# Of those with a marginal plan, the ones whose plain program is the conditional one
SAMPLED = {
    *("product_two_dimensions", "graded_product_missing", "graded_three_factors", "ordinal_twins"),
    *("graded_cross_loading", "graded_second_order", "graded_bifactor", "graded_covariates"),
    *("random_slopes_missing", "latent_slope", "latent_slope_missing", "random_loading", "random_loadings"),
    *("slope_of_split", "between_product", "cross_level_product", "smooth_two_levels", "three_way", "binary_outcome"),
    *("graded_cross_loadings_missing", "counts_cross_loading", "probit_residual_covariance"),
}
INTEGRATED = [name for name, (plan, *_) in ZOO.items() if plan != "Conditional" and name not in SAMPLED]
QUICK = {"mimic", "groups_covariates", "product", "graded", "random_slope", "shared_loadings", "two_level_missing"}


def cases(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


def assert_right_likelihood(model, tolerance=1e-4):
    program = model._problem.plain
    target = target_of(model, 65 if isinstance(program.likelihood, RowsLikelihood) else None, program)
    values = nearby_values(model, target)
    expected = numpy_log_likelihood(model, values)
    assert np.ptp(expected) > 30 * tolerance
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < tolerance


def statements(code):
    return " ".join(re.sub("//.*", "", code).split())


@pytest.mark.parametrize("name", cases(INTEGRATED, QUICK))
def test_the_plain_program_computes_the_likelihood(name):
    """Against the tuned one, which test_likelihoods.py holds against NumPy. A grid of two factors needs fewer nodes."""
    model = zoo_model(name)
    orders, by_rows = exact_program(model).plan.orders, isinstance(model._problem.plain.likelihood, RowsLikelihood)
    nodes = orders[-4 if by_rows else 4] if orders else 0
    tuned, plain = target_of(model, nodes), target_of(model, 65 if orders and by_rows else nodes, model._problem.plain)
    values = nearby_values(model, tuned)
    expected = stan_log_likelihood(model, tuned, values)
    assert np.ptp(expected) > 0.01
    assert np.ptp(stan_log_likelihood(model, plain, values) - expected) < 1e-4


@pytest.mark.parametrize(
    "name",
    cases(
        ["regression", "mimic", "moderation", "counts", "latent_square", "item_bias"],
        {"regression", "mimic"},
    ),
)
def test_it_sums_over_missing_categories(name):
    assert_right_likelihood(model_of(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["latent_product", "between"])
def test_the_conditional_program_that_stands_in_sums_over_missing_categories(name):
    model = model_of(name)
    values, rows = nearby_values(model, target_of(model), distance=0.3), two_rows(model.dataset)
    plain, expected = target_of(model, None, model._problem.plain, rows), numpy_log_likelihood(model, values, rows)
    assert np.ptp(expected) > 0.25
    assert np.ptp(stan_log_likelihood(model, plain, values, 4096) - expected) < 0.05


@pytest.mark.parametrize("text", [F, F + "f ~ age", "y1 ~ age + z"])
def test_a_published_matrix_is_not_printed_as_rows(text):
    frame = survey()[["x1", "x2", "x3", "y1", "age", "z"]]
    model = semstan.Model(text, semstan.Moments(frame.cov(), len(frame), frame.mean()))
    assert max(map(np.size, model.stan_data.values())) <= 16
    assert ("S ~ wishart(N - 1, Sigma / (N - 1));" in model.stan_code) == (text == F)
    assert_right_likelihood(model)


@pytest.mark.parametrize("text", [F + G, levels('y1 ~ rv("s")*x1', "y1 ~~ s")])
def test_rounding_in_large_units_does_not_break_the_symmetry_of_sigma(text):
    frame = survey()
    frame[["x1", "x2", "x3", "m1", "m2", "m3", "y1"]] *= 1e6
    assert_right_likelihood(semstan.Model(text, frame, **{"cluster": "school"} if "level" in text else {}))


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        (F, "Sigma = square(sd_f) * lambda * lambda' + diag_matrix(square(psi));"),
        (F + G, "Sigma = Lambda * Phi * Lambda' + Theta;"),
        (F + G, "y ~ multi_normal(mu, Sigma);"),
        (F + G + "g ~ f", "total = Lambda * inverse(identity_matrix(2) - B);"),
        ("y1 ~ b*age", "y1 ~ normal(intercept_y1 + b * age, sd_y1);"),
    ],
)
def test_the_formula_is_the_textbooks(text, formula):
    code = statements(semstan.stan_code(text))
    assert formula in code
    assert not re.search(r"matrix\[\d+, 1\]|matrix\[1, |cholesky", code)


def test_binary_items_share_a_loop():
    example = semstan.example("irt")
    model = semstan.Model(example.text, example.data[:40], **example.options)
    assert "for (i in 1:6) log_p += logit_categories(lambda[i] * theta, [tau[i]]')" in statements(model.stan_code)
    assert_right_likelihood(model)


def test_correlations_that_no_matrix_can_have_are_rejected_even_if_sigma_is_valid():
    model = zoo_model("ties")
    target, values = target_of(model, program=model._problem.plain), model._problem.starts.copy()
    rows = {model.spec.row_name(row): place for place, row in enumerate(model.spec.rows)}
    values[[rows[f"{name} ~~ {name}"] for name in "fgk"]] = 0.1
    values[[rows["f ~~ g"], rows["f ~~ k"]]] = 0.09
    for covariance, is_valid in ((0.09, True), (-0.01, False)):
        values[rows["g ~~ k"]] = covariance
        assert np.isfinite(target.density([target.point(values)])[0]) == is_valid


@pytest.mark.parametrize("name", cases(sorted(SAMPLED), {"latent_slope"}))
def test_without_a_short_formula_the_conditional_program_is_printed(name):
    model, conditional = zoo_model(name), zoo_model(name, form="conditional")
    assert model.plan.method != "conditional"
    assert statements(model.stan_code) == statements(conditional.stan_code)
    assert "It stands in for the marginal form" in model.stan_code
    assert "stands in" not in conditional.stan_code


@pytest.mark.slow
def test_a_model_without_a_conditional_form_still_has_a_plain_program():
    """An indicator without error depends on missing categories, and each row has a covariance matrix of its own."""
    model = semstan.Model(F + "g =~ m1\nm1 ~ site\ng ~ f*z", survey(["site"], clusters=12))
    assert "has no conditional form" in model.stan_code
    assert_right_likelihood(model)


@pytest.mark.slow
def test_a_fixed_grid_is_refined_until_it_is_accurate():
    model = zoo_model("square")
    initial = initialize(model._problem, model._problem.plain, model.dataset, np.random.default_rng(0))
    values = initial.target.values(initial.modes[0].draws(np.random.default_rng(1), 8))
    assert np.std(stan_log_likelihood(model, initial.target, values) - numpy_log_likelihood(model, values)) < 0.05
