"""Sums over missing categories against an enumeration of every way to fill them."""

import numpy as np
import pytest
from brute_force import some_values
from incomplete_categories import KINDS, by_enumeration, model_of

from semstan.data.completions import categorical_columns
from semstan.ir.table import Node
from semstan.numerics.covariates import covariate_model
from semstan.numerics.latents import latent_posterior, plausible_values
from semstan.numerics.likelihood import log_likelihood, pointwise


def some_units(model):
    """A unit with several gaps, but few enough to enumerate, and one with the fewest."""
    dataset, unit = model.dataset, model.dataset.unit(model.spec.top_level)
    gaps = np.zeros(unit.max() + 1)
    for one in model.spec.categorical:
        lacking = np.bincount(unit, np.isnan(dataset.column(one.columns[0])))
        gaps += lacking if one.level == 1 else 1.5 * (lacking > 0)
    chosen = np.where(gaps <= 3.5, gaps, 0).argmax(), gaps.argmin()
    return [(place, dataset.take(np.flatnonzero(unit == place))) for place in chosen]


@pytest.mark.parametrize("name", KINDS)
def test_the_likelihood_is_the_sum_over_all_completions_given_the_observed_covariates(name):
    model = model_of(name)
    spec, values, covariates = model.spec, some_values(model.spec), covariate_model(model.spec)
    each = pointwise(spec, values, model.dataset, 1e-6).value
    for place, unit in some_units(model):
        expected = by_enumeration(spec, values, unit)[0]
        expected -= by_enumeration(covariates.spec, values[covariates.rows], unit)[0]
        assert each[place] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["mimic", "moderation", "between"])
def test_the_total_of_many_draws_is_the_sum_of_its_units(name):
    model = model_of(name)
    values = np.array([some_values(model.spec, seed) for seed in range(8)])
    expected = [pointwise(model.spec, one, model.dataset).value.sum() for one in values]
    np.testing.assert_allclose(log_likelihood(model.spec, values, model.dataset).value, expected)


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("mimic", [Node("f"), Node("x1")]),
        ("latent_product", [Node("f")]),
        ("across_levels", [Node("y1"), Node("y1", 2), Node("s", 2)]),
        ("both_levels", [Node("y1"), Node("y1", 2)]),
    ],
)
def test_scores_and_plausible_values_mix_over_the_completions(name, nodes):
    model = model_of(name)
    spec, values, (place, unit) = model.spec, some_values(model.spec), some_units(model)[0]
    expected, found = by_enumeration(spec, values, unit, nodes)[1], latent_posterior(spec, values, model.dataset, nodes)
    drawn = plausible_values(spec, np.tile(values, (2000, 1)), unit, nodes, np.random.default_rng(0))
    for node in nodes:
        own, units = (
            found[node.level],
            model.dataset.unit(model.spec.top_level) == place if node.level == 1 else [place],
        )
        mean, variance = (array[units, own.nodes.index(node)] for array in (own.mean, own.variance))
        np.testing.assert_allclose(mean, expected[node], atol=1e-4)
        np.testing.assert_allclose(drawn[node].mean(axis=0), mean, atol=0.1 * np.sqrt(variance.max()) + 1e-6)
        np.testing.assert_allclose(drawn[node].var(axis=0), variance, rtol=0.15, atol=1e-6)
    for level in range(1, len(spec.levels) + 1):
        for column in categorical_columns(spec, level):
            shares = drawn[Node(column, level)].mean(axis=0)
            np.testing.assert_allclose(shares, expected[Node(column)][: len(shares)], atol=0.04)
