"""Expectation propagation and its series, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from brute_force import prepared, set_values, some_data, some_values
from scipy import special, stats

from semstan.ir.table import Node
from semstan.numerics import latents, likelihood
from semstan.numerics.blocks import blocks
from semstan.numerics.propagation import choice
from semstan.numerics.propagation.cavities import cavities
from semstan.numerics.propagation.exact import exact_log_likelihood
from semstan.planning.sites import sites
from semstan.planning.structure import structure_of

TWO = "f =~ a + b\ng =~ c + d\n"
ORDERED = {"ordered": list("abcd")}
MODELS = {
    "cross-loading and covariates": (TWO + "f =~ d\ng ~ x\na ~ x", ORDERED),
    "pair": ("f =~ a + b + c + d\na ~~ b", ORDERED),
    "latent response": ("f =~ a + b + c\ny ~ a", {"ordered": list("abc")}),
    "counts, logit and normal": (
        "f =~ a + k + y\ng =~ c + k + x",
        {"families": {"a": "logit", "c": "logit", "k": "negative_binomial"}},
    ),
    "groups": (TWO + "f =~ d", ORDERED | {"group": "group"}),
    "product": (TWO + "y ~ f + g + f:g", ORDERED),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_series_agrees_with_quadrature(name, monkeypatch):
    text, options = MODELS[name]
    frame = some_data(12, normal="x y", ordinal="a b c d", counts="k", missing="b y", clusters=2)
    spec, dataset = prepared(text, frame, **options)
    values = np.array([some_values(spec, seed) for seed in range(2)])
    assert all(map(choice.faster_sites, blocks(spec, dataset)))
    found = likelihood.pointwise(spec, values, dataset, 1e-2)
    posterior = latents.latent_posterior(spec, values, dataset, tolerance=1e-2)[1]
    total = exact_log_likelihood(spec, values, dataset)
    monkeypatch.setattr(choice, "faster_sites", lambda *_: ())
    exact = likelihood.pointwise(spec, values, dataset, 1e-5).value
    np.testing.assert_array_less(np.abs(found.value - exact), np.minimum(found.error + 2e-5, 1e-3))
    np.testing.assert_allclose(total.value, exact.sum(axis=1), atol=1e-3)
    expected = latents.latent_posterior(spec, values, dataset)[1]
    np.testing.assert_allclose(posterior.mean, expected.mean, atol=2e-3)
    np.testing.assert_allclose(posterior.cov, expected.cov, atol=5e-3)


def binary_factors(count, loading, correlation):
    """Every pattern of answers to two items a factor."""
    names = [f"y{k}" for k in range(2 * count)]
    frame = pd.DataFrame(np.indices([2] * len(names)).reshape(len(names), -1).T, columns=names)
    text = "\n".join(f"f{k} =~ y{2 * k} + 1*y{2 * k + 1}" for k in range(count))
    spec, dataset = prepared(text, frame, ordered=names)
    variance = loading**2 / (1 - loading**2)
    pairs = {f"f{k} ~~ f{m}": variance * correlation ** (k < m) for m in range(count) for k in range(m + 1)}
    return spec, set_values(spec, pairs | {f"{name} | t1": 1.0 for name in names}), dataset


def test_the_series_knows_its_error_where_it_is_worst():
    spec, values, dataset = binary_factors(3, 0.9, 0.9)
    rough, fine = (likelihood.pointwise(spec, values, dataset, tolerance) for tolerance in (1.0, 1e-6))
    missed = np.abs(rough.value - fine.value)
    assert fine.error.max() < 1e-5 < missed.max() < 2 * rough.error.max() < 0.05


def test_plausible_values_have_the_skew_of_the_posterior():
    spec, values, dataset = binary_factors(2, 0.9, 0.5)
    spec_values = np.tile(values, (3000, 1))
    drawn = latents.plausible_values(spec, spec_values, dataset.take(np.array([0])), None, np.random.default_rng(0))
    line, variance = np.linspace(-12, 6, 400), 0.81 / 0.19
    density = stats.multivariate_normal.pdf(np.dstack(np.meshgrid(line, line)), cov=variance * (0.5 + np.eye(2) / 2))
    answers = special.ndtr(1 - line) ** 2
    weights = answers * (density @ answers)
    below = (weights.cumsum() - weights / 2) / weights.sum()
    assert stats.kstest(np.interp(drawn[Node("f0")][:, 0], line, below), "uniform").pvalue > 0.001


def test_cavities_reach_gross_outliers():
    counts = np.array([[0, 0, 0, 0], [1, 0, 2, 1], [900, 2500, 0, 0], [0, 400, 0, 1], [30000, 20000, 25000, 9]])
    frame = pd.DataFrame(counts, columns=list("abcd"))
    spec, dataset = prepared(TWO, frame, families=dict.fromkeys("abcd", "poisson"))
    values = set_values(spec, {"f =~ b": 1, "g =~ d": 1, "f ~~ f": 0.3, "g ~~ g": 0.3, "f ~~ g": 0.25})
    found = cavities(spec, values, dataset, next(sites(structure_of(spec))))
    exact = latents.latent_posterior(spec, values, dataset, tolerance=1e-7)[1]
    np.testing.assert_array_less(np.abs(found.posterior.mean[0] - exact.mean), 0.02 * np.sqrt(exact.variance))
    np.testing.assert_allclose(found.posterior.variance[0], exact.variance, rtol=0.02)
    assert (found.cavity.variance <= found.prior.variance * 1.001).all()


def test_a_factor_without_variance_is_left_to_quadrature():
    spec, values, dataset = binary_factors(3, 0.7, 0.0)
    values[[spec.row_name(row) == "f0 ~~ f0" for row in spec.rows]] = 0
    np.testing.assert_allclose(np.exp(likelihood.pointwise(spec, values, dataset).value).sum(), 1, atol=1e-4)


def test_items_whose_covariates_give_each_row_its_own_grid(monkeypatch):
    frame = some_data(8, normal="x", ordinal="a b c d")
    spec, dataset = prepared(TWO + "a + b + c + d ~ x", frame, **ORDERED)
    found = likelihood.pointwise(spec, some_values(spec), dataset)
    monkeypatch.setattr(choice, "faster_sites", lambda *_: ())
    np.testing.assert_allclose(found.value, likelihood.pointwise(spec, some_values(spec), dataset).value, atol=1e-4)
