import re

import numpy as np
import pytest
from densities import nearby_values, stan_log_prior, target_of
from fitting import HOLZINGER, assert_same_posterior, by_row, democracy, fitted
from prepared import holzinger
from scipy import optimize, stats
from zoo import F, G, K, survey, zoo_model

import semstan
from semstan.analysis.priors.density import log_prior
from semstan.ir.shared import shared
from semstan.ir.values import complete
from semstan.numerics.likelihood import log_likelihood

STATED = """
f =~ x1 + prior("normal(0.8, 0.2)")*x2 + prior("lognormal(0, 0.3)")*x3
g =~ m1 + prior("student_t(5, 1, 0.5)")*m2 + prior("uniform(0.5, 2)")*m3
x1 ~~ prior("inv_gamma(4, 3)[var]")*x1
x2 ~~ prior("gamma(5, 4)[prec]")*x2
x3 ~~ prior("gamma(6, 8)[sd]")*x3
m1 ~~ prior("uniform(1, 4)[var]")*m1
f ~~ prior("beta(6, 2)")*g
m2 ~~ a*m2; m3 ~~ a*m3
x1 ~ prior("cauchy(3, 1)")*1
x2 ~ lower(0)*1 + prior("normal(0, 2)")*1
"""


def assert_follows(draws, distribution):
    assert stats.kstest(np.ravel(draws[:, ::4]), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize("options", [{}, {"group": "site", "group_equal": ["residuals"]}])
def test_prior_draws_follow_each_stated_prior_on_its_stated_scale(options):
    fit = fitted(
        STATED,
        survey(),
        priors={"a": "exponential(2)[var]", "latent_sd": "lognormal(0, 0.5)"},
        prior_only=True,
        **options,
    )
    spec = fit.model.spec
    draws = {f"{r.lhs}{r.op}{r.rhs}": fit.posterior.values[..., i] for i, r in enumerate(spec.rows)}
    assert_follows(draws["f=~x2"], stats.norm(0.8, 0.2))
    assert_follows(draws["f=~x3"], stats.lognorm(0.3))
    assert_follows(draws["g=~m2"], stats.t(5, 1, 0.5))
    assert_follows(draws["g=~m3"], stats.uniform(0.5, 1.5))
    assert_follows(draws["x1~~x1"], stats.invgamma(4, scale=3))
    assert_follows(1 / draws["x2~~x2"], stats.gamma(5, scale=1 / 4))
    assert_follows(draws["x3~~x3"] ** 0.5, stats.gamma(6, scale=1 / 8))
    assert_follows(draws["m1~~m1"], stats.uniform(1, 3))
    assert_follows(draws["m3~~m3"], stats.expon(scale=0.5))  # tied, and counted once
    assert_follows(draws["f~~f"] ** 0.5, stats.lognorm(0.5))
    assert_follows(draws["f~~g"] / np.sqrt(draws["f~~f"] * draws["g~~g"]), stats.beta(6, 2, -1, 2))
    assert_follows(draws["x2~1"], stats.halfnorm(scale=2))
    assert np.median(draws["x1~1"]) == pytest.approx(3, abs=0.2)


def test_joint_priors_have_their_known_marginals():
    lkj = fitted(F + G + K, None, priors={"correlations": "lkj(3)"}, identification="standardized", prior_only=True)
    assert_follows(lkj.posterior.values[..., place(lkj, "f ~~ k")], stats.beta(3.5, 3.5, -1, 2))
    wishart = fitted(F + G + K, None, priors={"correlations": "inv_wishart(8)"}, prior_only=True)
    assert_follows(wishart.posterior.values[..., place(wishart, "g ~~ g")], stats.invgamma(3, scale=0.5))


def test_a_tied_covariance_has_its_prior_on_the_first_holders_correlation():
    model = F + G + 'x1 ~~ r*m1 + prior("beta(5, 3)")*m1\nx2 ~~ r*m2\nx2 ~~ 100*x2; m2 ~~ 100*m2'
    values = (fit := fitted(model, None, priors={"residual_sd": "gamma(9, 9)"}, prior_only=True)).posterior.values
    covariance, first, second = (values[..., place(fit, name)] for name in ("x1 ~~ m1", "x1 ~~ x1", "m1 ~~ m1"))
    assert_follows(covariance / np.sqrt(first * second), stats.beta(5, 3, -1, 2))
    assert_follows(first**0.5, stats.gamma(9, scale=1 / 9))


def place(fit, name):
    return [fit.model.spec.row_name(row) for row in fit.model.spec.rows].index(name)


def test_printed_defaults_are_the_priors_that_are_used():
    fit = fitted("x4 ~ x1 + ageyr", holzinger(), prior_only=True)
    frame, table = holzinger(), fit.model.priors.set_index("parameter")
    intercept, x1, age = (fit.posterior.values[..., place(fit, f"x4 ~{rhs}")] for rhs in ("1", " x1", " ageyr"))
    weight = np.polyfit(frame.x1, frame.ageyr, 1)[0]
    assert table.note["x4 ~ x1"] == f"default; on this - {-weight:.6g} (x4 ~ ageyr)"
    assert table.note["x4 ~1"] == "default; at the predictors' means"
    centred = intercept + x1 * frame.x1.mean() + age * frame.ageyr.mean()
    for name, draws in (("x4 ~ ageyr", age), ("x4 ~ x1", x1 + weight * age), ("x4 ~1", centred)):
        assert table.prior[name] in str(fit.model)
        assert_follows(draws, stats.norm(*map(float, re.findall(r"[\d.]+(?=[,)])", table.prior[name]))))


def test_a_prior_that_matches_nothing_is_an_error():
    with pytest.raises(semstan.SemstanError, match="x9"):
        semstan.Model(F, survey(), priors={"f =~ x9": "normal(0, 1)"})


def test_an_inverse_wishart_prior_needs_free_variances():
    with pytest.raises(semstan.SemstanError, match="f, g"):
        semstan.Model(F + G, survey(), priors={"correlations": "inv_wishart(3)"}, identification="standardized")


@pytest.mark.parametrize("name", ["regression", "growth", "groups_similar", "graded", "heavy_tails"])
def test_the_numpy_prior_density_changes_as_stans_does(name):
    model = zoo_model(name, form="conditional")
    values = nearby_values(model, target_of(model))
    # Only locations and slopes move, so that Stan's Jacobian stays as it is.
    still = [row.op in ("~~", "|") for row in model.spec.rows]
    values[:, still] = values[0, still]
    assert np.ptp(stan_log_prior(model, values) - log_prior(shared(model.spec), values)) < 1e-8


def test_residual_covariances_in_a_cycle_start_valid_and_their_priors_are_marked_truncated():
    model = "early =~ y1 + y2 + y3 + y4\nlate =~ y5 + y6 + y7 + y8\ny2 ~~ y4; y4 ~~ y8; y8 ~~ y6; y6 ~~ y2; y1 ~~ y5"
    fit = fitted(model, democracy(), prior_only=True, draws=200)
    truncated = fit.model.priors.set_index("parameter").note.str.contains("positive definite")
    assert truncated.sum() == 4 and not truncated["y1 ~~ y5"]
    names = ["y2", "y4", "y6", "y8"]
    cov = np.zeros((4, 200, 4, 4))
    for index, row in enumerate(fit.model.spec.rows):
        if row.op == "~~" and row.lhs in names:
            i, j = names.index(row.lhs), names.index(row.rhs)
            cov[..., i, j] = cov[..., j, i] = fit.posterior.values[..., index]
    assert np.linalg.eigvalsh(cov).min() > 0


@pytest.mark.parametrize("identification", ["marker", "standardized"])
def test_standardized_results_ignore_the_columns_units(identification):
    frame = holzinger()
    rescaled = frame.assign(
        x1=100 * frame.x1 + 500, x5=frame.x5 / 1000, ageyr=frame.ageyr / 1000 + 3, x9=1e6 * frame.x9
    )
    model = HOLZINGER + "speed ~ visual + textual + ageyr"
    fits = [fitted(model, data, identification=identification) for data in (frame, rescaled)]
    assert_same_posterior(*fits, standardized=True, rows="op != '~1'")
    assert fits[1].diagnostics.converged


def maximum_likelihood(fit):
    spec, values = fit.model.spec, fit.posterior.values.reshape(-1, len(fit.model.spec.rows))
    free = values[:, [rows[0] for rows in spec.holders.values()]]
    root = np.linalg.cholesky(np.cov(free.T))

    def deviance(z):
        points = free.mean(axis=0) + (z + 1e-5 * np.eye(len(z) + 1, len(z), -1)) @ root.T
        each = -log_likelihood(
            spec, complete(spec, dict(zip(spec.holders, points.T, strict=True))), fit.model.dataset
        ).value
        return each[0], (each[1:] - each[0]) / 1e-5

    found = optimize.minimize(deviance, np.zeros(len(root)), jac=True, method="BFGS", options={"gtol": 0.02})
    return free.mean(axis=0) + root @ found.x


def assert_near_maximum_likelihood(fit):
    table = by_row(fit)
    distance = (table["median"] - maximum_likelihood(fit)).abs() / table.sd
    assert distance.median() < 0.25 and distance.max() < 0.7


def test_default_priors_leave_real_estimates_near_maximum_likelihood():
    assert_near_maximum_likelihood(fitted(HOLZINGER, holzinger()))


@pytest.mark.slow
def test_default_priors_do_not_pull_many_strong_items_one_way():
    items = [f"u{i}" for i in range(10)]
    population = "f =~ " + " + ".join(f"3.5*{item}" for item in items) + "\nf ~~ 1*f\n"
    population += "\n".join(f"{item} | -1*t1 + 1.5*t2 + 4*t3 + 6*t4" for item in items)
    frame = semstan.simulate(population, 200, link="logit", seed=1)
    options = {"ordered": True, "link": "logit", "identification": "standardized", "draws": 500}
    assert_near_maximum_likelihood(fitted("f =~ " + " + ".join(items), frame, **options))
