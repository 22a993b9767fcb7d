"""Ties, constraints and similarity, where they meet centred intercepts and the scales of priors."""

import numpy as np
import pytest
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, stan_log_prior, target_of
from zoo import F, G, K, survey

import semstan

SITES = {"group": "site"}


@pytest.mark.parametrize("form", ["marginal", "conditional"])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (F + "y1 ~ f + age", {"identification": "effects"}),
        ("y1 ~ a*x1 + b*1\ny2 ~ z\na == 2*b", {}),
        (F + "x1 ~ a*1\ny1 ~ a*age + f", {}),
        (F + "y1 ~ a*1\nf ~ a*z", {}),
    ],
)
def test_other_parameters_may_depend_on_an_intercept_beside_centred_ones(text, options, form):
    model = semstan.Model(text, survey(clusters=8), form=form, **options)
    target = target_of(model)
    values = nearby_values(model, target)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-6


def prior_difference(text, first, second):
    """Between two sets of options, in Stan and in NumPy. The Jacobians of what both sample cancel."""
    models = [semstan.Model(text, survey(clusters=14), **options) for options in (first, second)]
    values = nearby_values(models[0], target_of(models[0]))
    in_stan = stan_log_prior(models[0], values) - stan_log_prior(models[1], values)
    return in_stan, models[0], values


@pytest.mark.parametrize(("word", "pair"), [("lv.covariances", ("f", "g")), ("residual.covariances", ("x1", "m1"))])
def test_similar_covariances_are_similar_as_covariances(word, pair):
    options = [SITES | {"group_similar": {word: sd}} for sd in (0.1, 0.2)]
    difference, model, values = prior_difference(F + G + "x1 ~~ m1", *options)
    alike = values[:, [index for index, row in enumerate(model.spec.rows) if (row.lhs, row.rhs) == pair]]
    assert np.ptp(difference + 3 * alike.var(axis=1) * (0.1**-2 - 0.2**-2)) < 1e-8


def test_similar_variances_cannot_be_under_an_inverse_wishart_prior():
    options = SITES | {"group_similar": {"lv.variances": 0.1}, "priors": {"correlations": "inv_wishart(4)"}}
    with pytest.raises(semstan.SemstanError, match="held similar"):
        semstan.Model(F + G, survey(), **options)


def test_a_class_prior_on_a_variance_that_a_constraint_sets_has_no_jacobian():
    text = "y1 ~~ a*y1\ny2 ~~ b*y2\ny1 ~~ 0*y2\na + b == 3"
    options = [{"priors": {"residual_sd": f"exponential(1)[{scale}]"}} for scale in ("var", "sd")]
    difference, model, values = prior_difference(text, *options)
    variances = [index for index, row in enumerate(model.spec.rows) if row.is_variance]
    (sampled,) = (i for i in variances if model.spec.rows[i].parameter != model.spec.constraints[0].parameter)
    sds = np.sqrt(values[:, variances])
    assert np.ptp(difference - (sds - sds**2).sum(axis=1) - np.log(values[:, sampled]) / 2) < 1e-8


@pytest.mark.parametrize("options", [{}, SITES])
def test_a_model_with_nothing_free_has_a_program_but_no_run(options, tmp_path):
    model = semstan.Model("y1 ~ 0.5*x1 + 0*1\ny1 ~~ 1*y1", survey(), **options)
    assert "parameters {" not in model.stan_code
    for run in (model.sample, lambda: model.export(tmp_path)):
        with pytest.raises(semstan.SemstanError, match="Every parameter of this model is fixed"):
            run()


@pytest.mark.parametrize("way", ["correlation", "covariance"])
@pytest.mark.parametrize("line", ["f ~~ 0*g", 'f ~~ prior("beta(2, 2)")*g'])
def test_a_textbook_matrix_that_the_model_does_not_allow_is_refused(way, line):
    with pytest.raises(semstan.SemstanError, match="Leave the option out"):
        semstan.stan_code(F + G + K + line, form="conditional", latent_covariance=way)
