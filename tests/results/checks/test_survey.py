"""A survey's results, against lavaan 0.7-2 (MLR or WLSMV, with sampling.weights and cluster) and sums by hand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up
from scipy import stats

import semstan
from semstan.results.checks.polychoric.moments import sample_moments

MODEL, DESIGN = "f =~ x1 + x2 + x3 + x4 + x5 + x6", {"weights": "w", "psu": "c"}
RUN = {"seed": 1, "progress": False}


@cache
def survey(psus=60, size=12):
    """One factor, whose last two items also covary."""
    rng, c = np.random.default_rng(3), np.repeat(np.arange(psus), size)
    age = rng.normal(size=len(c))
    f = 0.3 * age + 0.5 * rng.normal(size=psus)[c] + 0.8 * rng.normal(size=len(c))
    x = f[:, None] * [1, 0.9, 0.8, 0.8, 0.7, 0.7] + 0.35 * rng.normal(size=(psus, 6))[c]
    x += 0.7 * rng.normal(size=(len(c), 6))
    x[:, 4:] += 0.45 * rng.normal(size=(len(c), 1))
    data = pd.DataFrame(x, columns=[f"x{k}" for k in range(1, 7)])
    data = data.assign(**{f"u{k}": np.digitize(x[:, k - 1], [-0.7, 0, 0.8]) for k in range(1, 7)})
    return data.assign(age=age, c=c, h=c % 3, w=np.exp(0.4 * x[:, 0] + 0.3 * rng.normal(size=len(c))))


@cache
def fitted(text=MODEL):
    return semstan.fit(text, survey(), **DESIGN, **RUN)


def test_polychoric_correlations_are_weighted():
    model = semstan.Model(MODEL.replace("x", "u"), survey(), ordered=[f"u{k}" for k in range(1, 7)], weights="w")
    found = sample_moments(model.spec, model.dataset, 0)
    assert found.estimates[18:23] == pytest.approx([0.50568, 0.47641, 0.54232, 0.44609, 0.44912], abs=1e-4)


def test_what_does_not_hold_under_a_design_is_refused_by_name():
    fit = made_up("f =~ x1 + x2 + x3; x4 ~ f + f:f", survey(), sd=0.01, psu="c")
    calls = fit.marginal_likelihood, fit.sensitivity, fit.to_arviz, fit.plot_predictive, fit.ppp, fit.residuals
    calls += (lambda: fit.plot_prior_posterior(likelihood=True),)
    for call in (*calls, fit.fit_indices, lambda: fit.bayes_factor("`x4 ~ f` > 0"), lambda: fit.idata["log_prior"]):
        with pytest.raises(semstan.SemstanError, match="psu="):
            call()
    plain = made_up("f =~ x1 + x2 + x3; x4 ~ f", survey(), sd=0.01)
    with pytest.raises(semstan.SemstanError, match="weights, strata or PSUs differ"):
        semstan.compare(fit, plain)
    with pytest.raises(semstan.SemstanError, match="need a survey design"):
        plain.design_effects()


def test_classes_of_rows_in_two_levels_are_refused_before_sampling():
    text = "level: within\nclass =~ x1 + x2\nlevel: between\nx1 ~~ x1"
    with pytest.raises(semstan.SemstanError, match="psu="):
        semstan.fit(text, survey(), cluster="c", classes=2, strata="h")


@pytest.mark.slow
def test_the_indices_are_lavaans_robust_ones():
    found = fitted().fit_indices()
    assert found["mean"][:3].to_numpy() == pytest.approx([0.085, 0.9656, 0.9426], abs=0.004)
    assert found.attrs["chi_square"] * found.attrs["scaling"] == pytest.approx(59.684, abs=0.5)
    assert found.attrs["scaling"] == pytest.approx(1.4346, rel=0.1)
    assert fitted().ppp() < 0.05 < fitted(MODEL + "; x5 ~~ x6").ppp()
    for table in fitted().residuals(), fitted().modifications():
        assert {table.lhs[0], table.rhs[0]} == {"x5", "x6"}


@pytest.mark.slow
def test_copies_of_a_row_in_its_psu_add_nothing():
    data = survey()[:200].assign(c=np.arange(200), g=np.arange(200) % 2)
    options = {"psu": "c", "group": "g", "group_equal": ["loadings"]} | RUN
    once, copied = (semstan.fit(MODEL, own, **options) for own in (data, pd.concat([data] * 4, ignore_index=True)))
    assert (copied.estimates().sd / once.estimates().sd).median() == pytest.approx(1, abs=0.08)
    for figure in (
        lambda fit: fit.fit_indices().attrs["chi_square"],
        lambda fit: fit.fit_indices().upper["SRMR"],
        lambda fit: fit.modifications().mi[0],
        lambda fit: abs(fit.residuals().z[0]),
    ):
        assert figure(copied) == pytest.approx(figure(once), rel=0.15)


@pytest.mark.slow
def test_cross_validation_is_that_of_refitting_without_each_psu():
    data, fit = survey(), fitted("x1 ~ age")
    w, terms = data.w / data.w.mean(), pd.Series(0.0, data.index)
    for psu in range(60):
        rest, own = data.c != psu, data.c == psu
        line = np.poly1d(np.polyfit(data.age[rest], data.x1[rest], 1, w=np.sqrt(w[rest])))
        sd = np.sqrt(np.average((data.x1 - line(data.age))[rest] ** 2, weights=w[rest]))
        terms[own] = w[own] * stats.norm(line(data.age[own]), sd).logpdf(data.x1[own])
    totals, found = (terms - w * terms.mean()).groupby(data.c).sum(), fit.loo()
    assert found.elpd == pytest.approx(terms.sum(), abs=1.5)
    assert found.p > 6
    assert found.se == pytest.approx(np.sqrt(60 * totals.var()), rel=0.1)
    table = semstan.compare(right=fitted(MODEL + "; x5 ~~ x6"), wrong=fitted())
    assert table.index[0] == "right"
    assert table.weight.sum() == pytest.approx(1)


@pytest.mark.slow
def test_the_design_is_reported_and_saved(tmp_path):
    fit, w = fitted(), survey().w
    effects = fit.design_effects()
    assert effects.attrs == pytest.approx({"strata": 1, "psus": 60, "df": 59, "kish_size": w.sum() ** 2 / (w @ w)})
    assert effects.query("op == '~1'").deff.min() > 2.5
    assert "60 PSUs (c); 59 degrees of freedom" in str(fit.summary())
    assert "60 primary sampling units" in fit.methods()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(semstan.load(tmp_path / "fit.nc").design_effects(), effects)
