"""Programs that define each unit's log likelihood, against NumPy's."""

import re
from dataclasses import replace

import numpy as np
import pytest
from densities import nearby_values, stan_log_prior, target_of
from zoo import survey, zoo_model

import semstan
from semstan.data.rows import rows_by_group
from semstan.engines.interface import BoundProgram
from semstan.engines.stanli_engine import StanliEngine
from semstan.numerics.covariates import covariate_model
from semstan.numerics.likelihood import pointwise
from semstan.planning.choice import plans_by_unit

MODELS = {
    "persons": (
        *("cfa", "missing", "groups_irregular", "ordinal_regression", "count_beside_missing", "product_observed"),
        *("product_missing_groups", "product_two_dimensions", "heavy_tails"),
    ),
    "clusters": (
        *("random_intercept", "two_level_groups", "two_level_missing", "between_values_only", "split_covariate"),
        *("random_slopes_missing", "latent_slope_missing"),
    ),
    "grid": ("graded", "graded_groups", "graded_two_factors", "graded_bifactor", "graded_covariates", "mixed_types"),
}


def with_weights(target, most):
    """Each unit gets a weight among the parameters, so that the gradient by the weights is `log_lik`."""
    spec, code = target.program.parameters.spec, target.program.code
    size, group = "J" if spec.multilevel else "N", "g" if spec.n_groups > 1 else "1"
    assert code.count("target += sum(log_lik);") == 1
    code = code.replace("sum(log_lik)", f"dot_product(unit_weight[{group}][1:{size}], log_lik)")
    weights = f"array[{spec.n_groups}] vector[{most}] unit_weight;"
    code = re.sub(r"(?ms)(^parameters \{.*?)^\}", rf"\1{weights}\n}}", code)
    return StanliEngine(BoundProgram(code, target.data, (*target.bound.parameters, "unit_weight")))


def numpy_by_unit(model, values):
    """Of all that the program models, which includes incomplete and split covariates."""
    found = pointwise(model.spec, values, model.dataset, 1e-7).value
    if covariates := covariate_model(model.spec):
        visible = replace(covariates.spec, rows=tuple(replace(row, hidden=False) for row in covariates.spec.rows))
        found = found + pointwise(visible, values[:, covariates.rows], model.dataset).value
    return found


@pytest.mark.parametrize(("method", "name"), [(method, name) for method, names in MODELS.items() for name in names])
def test_each_unit_has_its_own_log_likelihood(method, name):
    model = zoo_model(name, clusters=20)
    plan = next(plans_by_unit(model._problem.structure))
    assert plan.method == method
    target = target_of(model, program=model._problem._program(plan, None))
    values, groups = nearby_values(model, target), rows_by_group(model.spec, model.dataset)
    units = [rows.cluster_numbers if plan.unit_level > 1 else rows.places for rows in groups]
    most = max(map(len, units))
    engine, weights = with_weights(target, most), np.zeros(len(units) * most)

    densities, gradients = zip(
        *(engine.log_density_gradient(np.r_[target.point(v), weights]) for v in values), strict=True
    )
    assert np.ptp(densities - stan_log_prior(model, values)) < 1e-8  # so nothing else holds any of the likelihood
    found = np.array(gradients)[:, -len(weights) :].reshape(len(values), len(units), most)
    expected = numpy_by_unit(model, values)
    assert np.median(np.ptp(expected, axis=0)) > 1e-3
    for group, own in enumerate(units):
        assert np.ptp(found[:, group, : len(own)] - expected[:, own], axis=0).max() < 1e-5


@pytest.mark.parametrize("name", ["graded_three_factors", "random_loadings", "probit_mediator"])
def test_a_model_whose_latents_must_be_sampled_has_no_plan_by_unit(name):
    assert not list(plans_by_unit(zoo_model(name)._problem.structure))


def test_nor_has_one_whose_covariate_lacks_some_categories():
    frame = survey()
    frame.loc[frame.index[::7], "site"] = None
    model = semstan.Model("y1 ~ site + x1", frame)
    assert model.spec.categorical and not list(plans_by_unit(model._problem.structure))
