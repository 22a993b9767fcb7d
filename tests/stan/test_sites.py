"""Pseudo-observations against NumPy's likelihood, which has none."""

import numpy as np
import pytest
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of
from zoo import OF, OG, OK, ORDINAL, WITH_SITES, survey, zoo_model

import semstan
from semstan.inference.initialization import JITTER
from semstan.numerics.pooling import pooled_cavities
from semstan.planning import sites

# A lone site in closed form is exact. Two intervals on correlated latent responses are the furthest from normal.
TOLERANCE = {"probit_mediator": 1e-8, "probit_beside_normal": 1e-8, "bivariate_probit": 0.03}
QUICK = ("probit_mediator", "counts_cross_loading", "graded_three_factors")


def error(model, rows=40, order=41):
    """As a share of how much the likelihood varies near the point at which the cavities were found."""
    dataset = model.dataset.take(np.arange(rows))
    target = target_of(model, order, model._problem.program, dataset)
    values = nearby_values(model, target)
    expected = numpy_log_likelihood(model, values, dataset, tolerance=1e-4)
    return np.ptp(stan_log_likelihood(model, target, values) - expected) / np.ptp(expected)


@pytest.mark.parametrize("name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in WITH_SITES])
def test_one_step_of_expectation_propagation_is_close_to_the_likelihood(name):
    assert error(zoo_model(name)) < TOLERANCE.get(name, 0.015)


@pytest.mark.slow
def test_each_group_has_its_own_cases_and_scales():
    assert error(zoo_model("graded_covariances", group="site", group_equal=["loadings", "thresholds"])) < 0.015


def test_large_counts_do_not_overflow_on_a_coarse_grid():
    frame = survey(clusters=6)
    counts = {
        name: np.round(np.exp(5 + 0.5 * frame[name].sub(frame[name].mean()))) for name in ("x1", "x2", "m1", "m2")
    }
    frame = frame.assign(**counts)
    model = semstan.Model("f =~ x1 + x2\ng =~ m1 + m2", frame, families=dict.fromkeys(counts, "poisson"))
    target = target_of(model, 11, model._problem.program)
    assert np.isfinite(target.density([target.point(model._problem.starts)]))


@pytest.mark.parametrize("name", ["bivariate_probit", pytest.param("counts_cross_loading", marks=pytest.mark.slow)])
def test_the_terms_of_skewness_cut_the_error(name, monkeypatch):
    with_them = error(zoo_model(name))
    monkeypatch.setattr(sites, "MOST_SKEWED", 0)
    assert with_them < error(zoo_model(name)) / 2


def test_items_of_one_latent_share_a_site_and_each_other_item_has_its_own():
    plan = semstan.Model(OF + OG + OK + "g =~ ox4\nox1 ~ z\nom1 ~~ om2\nok1 ~~ ox2", survey(), **ORDINAL).plan
    found = {tuple(n.name for n in site.items): [n.name for n in site.latents] for site in plan.sites}
    assert found == {
        ("ox1", "ox3"): ["f"],
        ("om1", "om2", "om3", "om4"): ["g"],
        ("ok2", "ok3", "ok4"): ["k"],
        ("ox4",): ["f", "g"],
        ("ox2",): ["ox2"],
        ("ok1",): ["ok1"],
    }
    assert [[item.name for item in pair] for pair in plan.pairs] == [["om1", "om2"]]


def test_an_exact_grid_comes_first_where_it_has_few_rows():
    assert semstan.Model("f =~ ox1 + ox2 + ox4\ng =~ om1 + om4", survey(), **ORDINAL).plan.method == "grid"


def test_the_density_is_finite_far_from_where_the_cavities_were_found():
    model = zoo_model("graded_covariances")
    target = target_of(model, 11, model._problem.program)
    start = target.point(model._problem.starts)
    points = start + JITTER * target.units * np.random.default_rng(0).standard_normal((20, len(start)))
    assert np.isfinite(target.density(points)).all()


@pytest.mark.parametrize("correlation", [-0.8, 0.8])
def test_a_pair_of_items_is_exact_on_the_grid_with_either_sign(correlation):
    model = semstan.Model(OF + f"ox1 ~~ {correlation}*ox4", survey(["ox1", "ox4"], clusters=8), **ORDINAL)
    target = target_of(model, 51)
    values = nearby_values(model, target)
    assert model.plan.method == "grid"
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-3


def test_pooled_cavities_keep_patterns_apart_and_get_closer_with_the_order():
    rng = np.random.default_rng(0)
    pattern, mean, variance = rng.integers(0, 8, 5000), rng.normal(size=5000), rng.choice([0.3, 0.6], 5000)
    gaps = []
    for order in (5, 15):
        case, centre, spread = pooled_cavities(pattern, mean, variance, variance / 2, order)
        assert len(centre) == len(set(zip(case, pattern, strict=True))) == 8 + order**2
        assert np.mean(centre[case] ** 2 + spread[case]) == pytest.approx(np.mean(mean**2 + variance))
        gaps.append(np.abs(centre[case] - mean).mean())
    assert gaps[1] < gaps[0] / 2
