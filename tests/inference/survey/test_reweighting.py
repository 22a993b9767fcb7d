"""Draws of an unweighted regression, moved, against its weighted posterior in closed form."""

import numpy as np
import pandas as pd
import pytest

import semstan
from semstan.inference.survey import reweighting
from semstan.inference.survey.reweighting import reweighted

PRIORS = dict.fromkeys(("regressions", "intercepts"), "flat")


def informative(n=3000):
    """Rows with a high y are far likelier to be sampled."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    y = 1 + 0.5 * x + rng.normal(size=n)
    chance = 1 / (1 + np.exp(2 - y))
    return pd.DataFrame({"y": y, "x": x + 50, "w": 1 / chance})[rng.random(n) < chance]


def posterior(model, data, weights):
    """Chain × draw × row."""
    rng, n = np.random.default_rng(1), len(data)
    w, x = np.asarray(weights / np.mean(weights)), np.column_stack([np.ones(n), data.x])
    best = np.linalg.solve(x.T * w @ x, x.T * w @ data.y)
    variance = w @ (data.y - x @ best) ** 2 / rng.chisquare(n - 3, (2, 2000, 1))
    draws = best + variance**0.5 * rng.normal(size=(2, 2000, 2)) @ np.linalg.cholesky(np.linalg.inv(x.T * w @ x)).T
    named = {"~1": draws[..., 0], "~": draws[..., 1], "~~": variance[..., 0]}
    return np.dstack([named[row.op] for row in model.spec.rows])


@pytest.mark.parametrize("most_paired", [0, 3])
def test_the_draws_get_the_weighted_centre_and_spread(monkeypatch, most_paired):
    monkeypatch.setattr(reweighting, "MOST_PAIRED", most_paired)
    model = semstan.Model("y ~ x", data := informative(), weights="w", priors=PRIORS)
    unweighted, wanted = posterior(model, data, np.ones(len(data))), posterior(model, data, data.w)
    found, sd = reweighted(model.spec, model.dataset, unweighted), wanted.std(axis=(0, 1))
    assert np.abs((unweighted - wanted).mean(axis=(0, 1)) / sd).max() > 2
    assert np.abs((found - wanted).mean(axis=(0, 1)) / sd).max() < 0.15
    assert found.std(axis=(0, 1)) == pytest.approx(sd, rel=0.05 if most_paired else 0.1)


def test_equal_weights_move_nothing():
    model = semstan.Model("y ~ x", data := informative(300).assign(w=7), weights="w")
    draws = posterior(model, data, data.w)
    assert reweighted(model.spec, model.dataset, draws) == pytest.approx(draws)


@pytest.mark.slow
def test_a_fit_that_samples_latents_has_the_weighted_means():
    data, noise = informative(500), np.random.default_rng(2).normal
    data = data.assign(**{name: data.y + noise(size=len(data)) for name in "abc"})
    options = {"weights": "w", "chains": 2, "draws": 300, "seed": 1, "progress": False}
    marginal, conditional = (
        semstan.fit("f =~ 1*a + 1*b + 1*c", data, form=form, **options).estimates().query("op == '~1' and lhs == 'a'")
        for form in ("marginal", "conditional")
    )
    assert abs(data.a.mean() - marginal["mean"].item()) > 0.4
    assert conditional["mean"].item() == pytest.approx(marginal["mean"].item(), abs=0.1)
