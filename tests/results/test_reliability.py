"""Omega against closed forms, bivariate normal probabilities and simulated sum scores."""

from itertools import product

import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise
from scipy.special import expit, ndtr
from scipy.stats import multivariate_normal

from semstan import SemstanError

SMALL = 'prior("normal(0, 0.1)")*'
BIFACTOR = "g =~ x1 + x2 + x3 + x4 + x5 + x6 + x7\ns =~ x1 + x2 + x3\nt =~ x4 + x5 + x6\ng ~~ 0*s + 0*t\ns ~~ 0*t"
ANSWERS = noise("u v w y").assign(
    u=np.arange(120) % 2, v=np.arange(120) % 3, w=np.array([1, 2, 5])[np.arange(120) // 7 % 3], n=np.arange(120) % 13
)


def omegas(fit, **options):
    return fit.reliability(**options).set_index("factor")


@pytest.mark.parametrize(("modifier", "loading"), [(SMALL, 0.0), (SMALL, 0.5), ("", -0.1)])
def test_a_cross_loading_does_not_join_the_sum(modifier, loading):
    found = omegas(made_up(f"{TWO_FACTORS}\nvisual =~ {modifier}x5", SCHOOLS, {"visual =~ x5": loading}))
    assert found["items"].tolist() == [3, 3] and found.left_out.tolist() == ["x5", ""]
    textual = 2.6**2 / (2.6**2 + loading**2 + 2 * 0.2 * 2.6 * loading + 3)
    assert found["median"].tolist() == pytest.approx([2.6**2 / (2.6**2 + 3), textual])


def test_shrunk_cross_loadings_give_the_squared_correlation_of_sum_and_factor():
    """(Σλ)² Var(factor) / Var(sum) would be 1.04 for textual."""
    values = {"visual ~~ textual": 0.8} | {f"visual =~ x{k}": -0.35 for k in (4, 5, 6)}
    found = omegas(
        made_up(TWO_FACTORS, SCHOOLS, values | {f"textual =~ x{k}": 0 for k in (1, 2, 3)}, cross_loadings=True)
    )
    textual = (2.6 - 0.8 * 1.05) ** 2 / (2.6**2 + 1.05**2 - 2 * 0.8 * 2.6 * 1.05 + 3)
    assert found["median"].tolist() == pytest.approx([2.6**2 / (2.6**2 + 3), textual])


def test_an_item_that_measures_two_factors_alike_is_in_both_sums():
    assert omegas(made_up(f"{TWO_FACTORS}\nvisual =~ x5", SCHOOLS))["items"].tolist() == [4, 3]


def test_a_bifactor_model_keeps_weak_items_keyed_by_the_general_factor():
    values = {"g =~ x5": 0.1, "s =~ x3": -0.1, "s =~ x4": 0.0}
    found = omegas(made_up(f"{BIFACTOR}\ns =~ {SMALL}x4", SCHOOLS, values))
    assert found["items"].tolist() == [7, 3, 3] and not found.reversed.any()
    expected = [5.1**2 / (5.1**2 + 1.7**2 + 2.6**2 + 7), 1.7**2 / (2.6**2 + 1.7**2 + 3)]
    assert found["median"][["g", "s"]].tolist() == pytest.approx(expected)


def test_all_groups_score_the_same_sum():
    found = omegas(made_up("f =~ x1 + x2 + x3", SCHOOLS, {"f =~ x3 [Grant-White]": -0.1}, group="school"))
    assert found["median"].tolist() == pytest.approx([2.6**2 / (2.6**2 + 3), 1.7**2 / (1.7**2 + 3)])


def test_probit_items_get_green_and_yangs_coefficient():
    values = {"f =~ v": 3.0, "f =~ w": -0.8, "f =~ y": 0.5, "u ~~ w": 0.3}
    fit = made_up("f =~ u + v + w + y\nu ~~ w", ANSWERS.assign(y=ANSWERS.u[::-1].values), values, ordered=True)
    loadings = np.array([1, 3, -0.8, 0.5])
    sd = np.sqrt(loadings**2 + 1)
    cuts = [(0, -1, 1), (1, -1, 1), (1, 0, 1), (2, -1, -1), (2, 0, -3), (3, -1, 1)]  # item, threshold, step

    def variance(cov):
        total = 0
        for (i, a, first), (j, b, second) in product(cuts, cuts):
            r, z = min(cov[i, j] / sd[i] / sd[j], 1 - 1e-12), np.array([a / sd[i], b / sd[j]])
            both = multivariate_normal(cov=[[1, r], [r, 1]], allow_singular=True).cdf(z)
            total += first * second * (both - ndtr(z).prod())
        return total

    common, residual = np.outer(loadings, loadings), np.eye(4)
    residual[0, 2] = residual[2, 0] = 0.3
    assert omegas(fit)["median"].item() == pytest.approx(variance(common) / variance(common + residual), abs=1e-4)
    latent = omegas(fit, scale="latent")
    assert latent["median"].item() == pytest.approx(5.3**2 / (5.3**2 + 4 - 0.6))
    assert (latent.scale.item(), latent.reversed.item()) == ("latent response", "w")
    with pytest.raises(SemstanError, match="observed"):
        fit.reliability(scale="sum")


def test_logit_count_and_normal_items_in_one_sum():
    options = {"ordered": ["u", "v"], "link": "logit", "families": {"n": "negative_binomial"}}
    fit = made_up("f =~ u + v + n + y", ANSWERS, {"f =~ v": 2.5, "f =~ n": 0.4}, **options)
    f, weights = np.polynomial.hermite_e.hermegauss(80)
    weights /= weights.sum()
    u, low, high, rate = expit(f + 1), expit(2.5 * f + 1), expit(2.5 * f), np.exp(0.5 + 0.4 * f)
    true = u + low + high + rate + 0.8 * f
    error = u * (1 - u) + low + 3 * high - (low + high) ** 2 + rate + rate**2 / 5 + 1
    common = weights @ true**2 - (weights @ true) ** 2
    assert omegas(fit)["median"].item() == pytest.approx(common / (common + weights @ error), abs=2e-4)


def test_each_level_of_ordinal_items_against_simulated_sums():
    text = "level: 1\nf =~ u + v + y\nlevel: 2\nf =~ u + v + y"
    fit = made_up(text, ANSWERS, {"y ~~ y [between]": 0.2}, cluster="c", ordered=["u", "v"])
    rng, loadings = np.random.default_rng(0), np.array([1, 0.8, 0.8])

    def covariance(*shared):
        """Of two people's sums, if they share these of: between factor, between residuals, within factor, residuals."""
        parts = rng.normal(size=(4, 2, 300_000, 3))
        parts[list(shared), 1] = parts[list(shared), 0]
        u, v, y = ((parts[0, ..., :1] + parts[2, ..., :1]) * loadings + parts[1] * [1, 1, 0.2**0.5] + parts[3]).T
        return np.cov((y + (u > -1) + (v > -1) + (v > 0)).T)[0, 1]

    clusters = covariance(0, 1)
    expected = [(covariance(0, 1, 2) - clusters) / (covariance(0, 1, 2, 3) - clusters), covariance(0) / clusters]
    assert omegas(fit)["median"].tolist() == pytest.approx(expected, abs=0.015)
