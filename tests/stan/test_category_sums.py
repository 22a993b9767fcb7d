"""Programs that sum over missing categories, against NumPy's likelihood, which is tested by enumeration."""

import numpy as np
import pytest
from densities import (
    nearby_values,
    numpy_log_likelihood,
    stan_log_likelihood,
    stan_log_prior,
    target_of,
    two_rows,
)
from incomplete_categories import KINDS, model_of
from scipy import special

from semstan.inference.target import Target

QUICK = ["regression", "mimic", "moderation", "counts", "latent_product", "between"]
SLOW = ["latent_square", "item_bias", "random_slopes", "latent_slope"]
ON_A_GRID = ["within", "both_levels"]


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_the_marginal_program_computes_the_likelihood(name):
    model = model_of(name)
    assert model.plan.method == KINDS[name][0].lower()
    target = target_of(model)
    values = nearby_values(model, target)
    expected = numpy_log_likelihood(model, values)
    assert np.ptp(expected) > 0.03
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < 1e-4


@pytest.mark.parametrize("name", ["regression", "moderation", "counts"])
def test_so_does_the_conditional_program_without_latents(name):
    model = model_of(name, form="conditional")
    target = target_of(model)
    values = nearby_values(model, target)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "form"),
    [
        *((name, "marginal") for name in KINDS if name not in QUICK + SLOW + ON_A_GRID),
        *((name, "conditional") for name in ("mimic", "latent_product", "item_bias", "between")),
    ],
)
def test_a_program_that_samples_latents_integrates_to_the_likelihood(name, form):
    model = model_of(name, form=form)
    assert model.plan.method == KINDS[name][0].lower() or form == "conditional"
    values, rows = nearby_values(model, target_of(model), distance=0.3), two_rows(model.dataset)
    expected = numpy_log_likelihood(model, values, rows)
    assert np.ptp(expected) > 0.25
    assert np.ptp(stan_log_likelihood(model, target_of(model, dataset=rows), values, 4096) - expected) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", ON_A_GRID)
def test_a_clusters_two_sampled_effects_integrate_to_its_likelihood(name):
    """On a grid, since a missing category can give the effects a second mode."""
    model = model_of(name)
    problem, dataset = model._problem, model.dataset
    cluster = dataset.cluster[np.isnan(dataset.values).sum(axis=1).argmax()]
    rows = dataset.take(np.flatnonzero(dataset.cluster == cluster))
    target, steps = Target(problem.program, rows, problem.typical), np.linspace(-24, 24, 161)
    values, grid = (
        nearby_values(model, target_of(model), distance=0.3),
        np.reshape(np.meshgrid(steps, steps), (2, -1)).T,
    )
    found = [
        special.logsumexp(target.density(np.c_[np.tile(target.point(one)[:-2], (len(grid), 1)), grid]))
        for one in values
    ]
    expected = numpy_log_likelihood(model, values, rows) + stan_log_prior(model, values)
    assert np.ptp(expected) > 0.25 and np.ptp(found - expected) < 1e-3


@pytest.mark.parametrize("name", ["both_levels", "across_levels"])
def test_each_cluster_of_a_conditional_program_is_summed_by_itself(name):
    """The tests above have one cluster. With every standardized latent at 0, the densities of several must add up."""
    model = model_of(name, clusters=8)
    problem, dataset = model._problem, model.dataset
    values = nearby_values(model, target_of(model), distance=0.3)

    def density(rows):
        target = Target(problem.program, rows, problem.typical)
        return target.density([target.point(one) for one in values]) - stan_log_prior(model, values)

    pairs = [dataset.take(np.flatnonzero(dataset.cluster // 2 == pair)) for pair in range(4)]
    assert np.ptp(density(dataset) - sum(map(density, pairs))) < 1e-6
