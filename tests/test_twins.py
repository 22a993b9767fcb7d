"""Singular latent covariances, against the bivariate normal distributions that twin models imply."""

import numpy as np
import pandas as pd
import pytest
from densities import nearby_values, stan_log_likelihood, target_of
from fitting import fitted
from scipy import stats

import semstan

GENES = {"identical": 1.0, "fraternal": 0.5}
AC = """
A1 =~ NA*t1 + c(a, a)*t1; A2 =~ NA*t2 + c(a, a)*t2; C1 =~ NA*t1 + c(c, c)*t1; C2 =~ NA*t2 + c(c, c)*t2
A1 ~~ 1*A1 + c(1, 0.5)*A2; A2 ~~ 1*A2; C1 ~~ 1*C1 + 1*C2; C2 ~~ 1*C2; A1 + A2 ~~ 0*C1 + 0*C2
"""
MEANS = "t1 + t2 ~ c(m, m)*1\n"
ACE = AC + MEANS + "t1 ~~ c(e, e)*t1; t2 ~~ c(e, e)*t2\n"
LATENT_E = """
E1 =~ NA*t1 + c(s, s)*t1; E2 =~ NA*t2 + c(s, s)*t2; E1 ~~ 1*E1 + 0*E2; E2 ~~ 1*E2; t1 ~~ 0*t1; t2 ~~ 0*t2
E1 + E2 ~~ 0*A1 + 0*A2 + 0*C1 + 0*C2
"""
COMPONENTS = """
A1 =~ t1; A2 =~ t2; C1 =~ t1; C2 =~ t2; A1 + A2 ~~ 0*C1 + 0*C2; t1 ~~ c(e, e)*t1; t2 ~~ c(e, e)*t2
A1 ~~ c(va, va)*A1 + c(va, half)*A2; A2 ~~ c(va, va)*A2; C1 ~~ c(vc, vc)*C1 + c(vc, vc)*C2; C2 ~~ c(vc, vc)*C2
va == 2*half
"""
LIABILITY = AC + "t1 + t2 | c(k1, k1)*t1 + c(k2, k2)*t2\n"


def pairs(n):
    """Genes explain 0.5 of the variance, and the shared environment 0.25."""
    rng = np.random.default_rng(1)
    values = [rng.multivariate_normal([0, 0], [[1, r], [r, 1]], n) for r in (0.75, 0.5)]
    return pd.DataFrame(np.vstack(values), columns=["t1", "t2"]).assign(pair=np.repeat([*GENES], n))


def ordinal(frame):
    return frame.assign(**{name: np.digitize(frame[name], [-0.3, 0.8]) for name in ("t1", "t2")})


def labelled(model, values):
    return {row.label: value for row, value in zip(model.spec.rows, values, strict=True)}


def covariance(genes, shared, unique, kind):
    return (genes * GENES[kind] + shared) * (1 - np.eye(2)) + (genes + shared + unique) * np.eye(2)


@pytest.mark.parametrize("form", ["marginal", "conditional"])
@pytest.mark.parametrize(
    ("text", "components"),
    [
        (ACE, lambda v: (v["a"] ** 2, v["c"] ** 2, v["e"])),
        (AC + MEANS + LATENT_E, lambda v: (v["a"] ** 2, v["c"] ** 2, v["s"] ** 2)),
        (COMPONENTS + MEANS, lambda v: (v["va"], v["vc"], v["e"])),
    ],
    ids=["paths", "latent E", "variances"],
)
def test_the_likelihood_of_twin_pairs(text, components, form):
    frame = pairs(8)
    model = semstan.Model(text, frame, group="pair", form=form)
    target = target_of(model)
    values = nearby_values(model, target)

    def right(v):
        laws = {kind: stats.multivariate_normal([v["m"]] * 2, covariance(*components(v), kind)) for kind in GENES}
        return sum(laws[kind].logpdf(own[["t1", "t2"]]).sum() for kind, own in frame.groupby("pair"))

    assert model.n_parameters == 4
    assert np.ptp(stan_log_likelihood(model, target, values) - [right(labelled(model, one)) for one in values]) < 1e-6


def test_the_likelihood_of_ordinal_twin_pairs_with_a_covariate_and_a_missing_answer():
    frame = ordinal(pairs(10)).assign(age=np.linspace(-1, 1, 20))
    frame["t2"] = frame.t2.mask(frame.index == 3)
    model = semstan.Model(LIABILITY + "t1 + t2 ~ c(b, b)*age; t1 ~~ 0*t2", frame, group="pair", ordered=["t1", "t2"])
    target = target_of(model)
    values = nearby_values(model, target, distance=0.2)

    def right(v):
        cuts, total = np.array([-30, v["k1"], v["k2"], 30]), 0.0
        for t1, t2, kind, age in frame.itertuples(index=False):
            law = stats.multivariate_normal([v["b"] * age] * 2, covariance(v["a"] ** 2, v["c"] ** 2, 1, kind))
            low, high = (0, 3) if np.isnan(t2) else (int(t2), int(t2) + 1)
            total += np.log(law.cdf(cuts[[t1 + 1, high]], lower_limit=cuts[[t1, low]]))
        return total

    assert not target.samples_latents
    assert np.ptp(stan_log_likelihood(model, target, values) - [right(labelled(model, one)) for one in values]) < 1e-5


def test_heritability_and_scores():
    frame = pairs(1500)
    fit = fitted(ACE + "h := a^2/(a^2 + c^2 + e)", frame, group="pair")
    identical, fraternal = (own.t1.corr(own.t2) for _, own in frame.groupby("pair", sort=False))
    assert fit.diagnostics.converged
    assert np.median(fit.draws("h")) == pytest.approx(2 * (identical - fraternal), abs=0.04)  # Falconer's estimate
    np.testing.assert_allclose(fit.draws("A1 ~~ A2 [identical]", standardized=True), 1)
    scores, same = fit.scores(draws=20), frame.pair == "identical"
    np.testing.assert_allclose(scores.A1[same], scores.A2[same], atol=1e-6)
    assert (scores.A1 - scores.A2)[~same].std() > 0.1


@pytest.mark.slow
def test_heritability_of_an_ordinal_trait():
    fit = fitted(LIABILITY + "h := a^2/(a^2 + c^2 + 1)", ordinal(pairs(2000)), group="pair", ordered=["t1", "t2"])
    assert fit.diagnostics.converged
    assert abs(np.median(fit.draws("h")) - 0.5) < 3 * fit.draws("h").std() < 0.25


def test_simulated_identical_twins_share_their_genes():
    frame = semstan.simulate(ACE, 50, from_priors=True, latents=True, seed=1)
    first, second = (own for _, own in frame.groupby("group"))
    np.testing.assert_allclose(first.true_A1, first.true_A2, atol=1e-6)
    np.testing.assert_allclose(frame.true_C1, frame.true_C2, atol=1e-6)
    assert 0.2 < second.true_A1.corr(second.true_A2) < 0.8


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x1 ~~ 1*x1 + 1*x2; x2 ~~ 1*x2", "residual covariance matrix of x1 and x2 singular"),
        ("x1 ~~ v*x1 + v*x2; x2 ~~ v*x2", "residual covariance matrix of x1 and x2 singular"),
        ("x1 ~~ 1*x1 + -0.5*x2 + -0.5*x3; x2 ~~ 1*x2 + -0.5*x3; x3 ~~ 1*x3", "x1 and x2 and x3 singular"),
        ("g =~ NA*y1 + y2; h =~ NA*y3 + y4; g ~~ 1*g + 1*h; h ~~ 1*h", "separately: f ~~ g, f ~~ h"),
    ],
)
def test_singular_blocks_that_cannot_be_sampled_are_refused(text, words):
    with pytest.raises(semstan.SemstanError, match=words):
        semstan.Model("f =~ x1 + x2 + x3 + x4\n" + text)


def test_the_conditional_form_refuses_a_singular_block_with_an_observed_variable():
    text = "g =~ NA*y1 + y2; h =~ NA*y3 + y4; g ~~ 1*g + 1*h; h ~~ 1*h; x ~~ r*g + r*h"
    with pytest.raises(semstan.SemstanError, match="x, g, h have a singular covariance matrix"):
        semstan.Model(text, form="conditional")


@pytest.mark.slow
def test_variables_that_are_the_same_may_covary_alike_with_a_third():
    text = "f =~ x1 + x2 + x3; g =~ NA*y1 + y2; h =~ NA*y3 + y4; g ~~ 1*g + 1*h; h ~~ 1*h; f ~~ r*g + r*h"
    merged = "f =~ x1 + x2 + x3; g =~ NA*y1 + y2 + y3 + y4; g ~~ 1*g"
    frame = semstan.simulate("f =~ 1*x1 + 1*x2 + 1*x3; g =~ 1*y1 + 1*y2 + 1*y3 + 1*y4; f ~~ 0.4*g", 300, seed=1)
    first, second = fitted(text, frame, draws=500).draws("r"), fitted(merged, frame, draws=500).draws("f ~~ g")
    assert first.mean() == pytest.approx(second.mean(), abs=0.015)
