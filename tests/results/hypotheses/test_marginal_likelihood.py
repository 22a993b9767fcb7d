"""Marginal likelihoods and the priors' constants, against closed forms and brute force."""

import numpy as np
import pandas as pd
import pytest
from exact_posteriors import Regression, on_grid, wishart
from made_up_fits import SCHOOLS, made_up, noise
from scipy import stats

import semstan
from semstan.numerics.unconstrained import Unconstrained
from semstan.results.hypotheses.prior_mass import prior_mass

REGRESSION = Regression(0.3, 0.2)
RNG = np.random.default_rng(3)


def assert_matches(fit, exact):
    found = fit.marginal_likelihood(draws=1000)
    print(f"{found.log:.4f} ± {found.error:.4f}, exact {exact:.4f}")
    assert found.error < 0.03
    assert found.log == pytest.approx(exact, abs=5 * found.error + 0.005)


def test_a_regression_matches_its_closed_form():
    assert_matches(REGRESSION.fit(), REGRESSION.log_marginal())


@pytest.mark.parametrize(("text", "keep"), [("a > b", lambda a, b: a > b), ("b > 0", lambda a, b: b > 0)])
def test_a_truncated_prior_is_normalized(text, keep):
    share = keep(*REGRESSION.draws(50_000).T[1:3]).mean()
    assert_matches(REGRESSION.fit(text, keep), REGRESSION.log_marginal() + np.log(share / 0.5))


@pytest.mark.parametrize(
    "prior",
    ["inv_wishart(5, [[2, 0, 0], [0, 2, 0], [0, 0, 2]])", "wishart(5, [[0.5, 0, 0], [0, 0.5, 0], [0, 0, 0.5]])[prec]"],
)
def test_a_wishart_covariance_matches_its_closed_form(prior):
    assert_matches(*wishart(prior))


def test_both_mirror_modes_of_a_factor_count():
    table = RNG.multivariate_normal([0, 0], [[2, 0.7], [0.7, 1.5]], 60)
    (xx, xy), (_, yy) = table.T @ table

    def density(a, b):
        det = 1 + a**2 + b**2
        likelihood = (
            -60 * np.log(2 * np.pi * np.sqrt(det)) - (xx + yy - (a * a * xx + 2 * a * b * xy + b * b * yy) / det) / 2
        )
        return likelihood + stats.norm.logpdf(a) + stats.norm.logpdf(b)

    exact, (a, b) = on_grid(density, [np.linspace(-2.5, 2.5, 200)] * 2)
    text = "f =~ NA*x + y; f ~~ 1*f; x ~~ 1*x; y ~~ 1*y; x + y ~ 0*1"
    values = {"f =~ x": abs(a), "f =~ y": b * np.sign(a)}
    data = pd.DataFrame(table, columns=["x", "y"])
    assert_matches(made_up(text, data, values, draws=1000, priors={"loadings": "normal(0, 1)"}), exact)


def test_a_probit_model_with_ordered_thresholds_matches_brute_force():
    x = np.repeat([0.0, 1.0], 20)
    y = np.digitize(0.8 * x + RNG.normal(size=40), [-0.3, 0.6])

    def density(b, low, high):
        total = stats.norm.logpdf([b, low, high]).sum(axis=0) + np.log(2)
        for at in (0, 1):
            below = stats.norm.cdf([low - b * at, high - b * at])
            total += np.bincount(y[x == at], minlength=3) @ np.log([below[0], below[1] - below[0], 1 - below[1]])
        return np.where(high - low > 0.07, total, -np.inf)

    exact, draws = on_grid(
        density, [np.arange(-1.2, 2.6, 0.08), np.arange(-1.6, 1.2, 0.06), np.arange(-0.7, 2.2, 0.06)]
    )
    priors = {"regressions": "normal(0, 1)", "thresholds": "normal(0, 1)"}
    values, data = dict(zip(["y ~ x", "y | t1", "y | t2"], draws, strict=True)), pd.DataFrame({"x": x, "y": y})
    assert_matches(made_up("y ~ x", data, values, draws=1000, ordered=["y"], priors=priors), exact)


@pytest.mark.parametrize(
    ("text", "priors", "mass"),
    [
        ("x ~~ y + z; y ~~ z", {}, np.pi**2 / 2),  # the volume of the correlation matrices
        ("x ~~ y + z; y ~~ z", {"correlations": "beta(1, 1)"}, np.pi**2 / 16),
        ("x ~~ y; y ~~ z", {}, np.pi / 4),  # the unit disc within its square
        ("x ~~ y", {"correlations": "lkj(2)", "x ~~ x": "flat[prec]"}, None),
    ],
)
def test_priors_on_correlations_are_normalized(text, priors, mass):
    fit = made_up(text, noise("x y z"), sd=0.01, priors=priors)
    if mass is None:
        with pytest.raises(semstan.SemstanError, match="x ~~ x is improper"):
            fit.marginal_likelihood()
        return
    found = prior_mass(Unconstrained(fit.fitted.spec), fit.posterior.values[0, 0], np.random.default_rng(0))
    assert found.value == pytest.approx(np.log(mass / 2**3), abs=0.02)  # each SD keeps half of a normal


def test_two_fits_are_compared_by_theirs_and_different_data_are_refused():
    full, narrow = REGRESSION.fit(), Regression(0.3, 0.2, sd=0.2)
    found = full.bayes_factor(narrow.fit(), draws=1000)
    assert found.log_bf == pytest.approx(REGRESSION.log_marginal() - narrow.log_marginal(), abs=0.06)
    assert "default" not in str(found)
    with pytest.raises(semstan.SemstanError, match="the values of y differ"):
        full.bayes_factor(Regression(0.3, 0.5).fit())


def test_imputed_frames_and_draws_from_the_prior_are_refused():
    data = noise("x y")
    with pytest.raises(semstan.SemstanError, match="Imputed frames"):
        made_up("y ~ x", [data, data.copy()], sd=0.01).marginal_likelihood()
    with pytest.raises(semstan.SemstanError, match="prior_only"):
        made_up("y ~ x", data, sd=0.01, posterior={"prior_only": True}).marginal_likelihood()


@pytest.mark.slow
def test_a_loaded_fit_agrees_with_the_savage_dickey_ratio_and_says_when_defaults_decide(tmp_path):
    text, options = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6\n", {"seed": 1, "identification": "standardized"}
    semstan.fit(text + "visual ~~ r*textual", SCHOOLS, priors={"r": "lkj(2)"}, **options).save(tmp_path / "fit.nc")
    full, null = semstan.load(tmp_path / "fit.nc"), semstan.fit(text, SCHOOLS, orthogonal=True, **options)
    assert full.bayes_factor("r == 0").log_bf == pytest.approx(null.bayes_factor(full).log_bf, abs=0.15)
    without, wide = (semstan.fit(one, SCHOOLS, seed=1) for one in ("x1 ~ x3", "x1 ~ x3 + x8"))
    assert "Default priors decide this answer" in str(without.bayes_factor(wide))


@pytest.mark.slow
def test_an_incomplete_covariate_is_conditioned_on():
    data = SCHOOLS[["x1", "x3"]].mask((SCHOOLS.index == 0)[:, None] & [False, True])
    priors = {"regressions": "normal(0, 1)", "x1 ~1": "normal(0, 5)", "x1 ~~ x1": "normal(0, 2)[sd]"}
    whole, rest = (semstan.fit("x1 ~ x3", rows, priors=priors, seed=1) for rows in (data, data[1:]))
    slope, intercept, variance = map(rest.draws, ("x1 ~ x3", "x1 ~1", "x1 ~~ x1"))
    first = stats.norm(intercept + slope * data.x3.mean(), np.sqrt(variance + slope**2 * data.x3.var())).pdf(data.x1[0])
    gain = whole.marginal_likelihood().log - rest.marginal_likelihood().log
    assert gain == pytest.approx(np.log(first.mean()), abs=0.08)
