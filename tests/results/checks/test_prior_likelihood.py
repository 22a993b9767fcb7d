"""The curves of prior, likelihood and posterior, against conjugate closed forms."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, noise
from scipy import stats

import semstan

plt.switch_backend("Agg")
DATA = noise("y x", rows=36).eval("y = y + 2")
N, MEAN = len(DATA), DATA.y.mean()


def drawn(fit, name):
    """The prior, the posterior and any likelihood, and the panel's remark."""
    figure = fit.plot_prior_posterior(name, likelihood=True)
    plt.close(figure)
    return *(line.get_data() for line in figure.axes[0].lines), figure.axes[0].get_xlabel()


def assert_near(curve, law, share=0.2):
    x, height = curve
    assert np.abs(height - law.pdf(x)).max() < share * law.pdf(x).max()
    assert np.ptp(law.cdf(x)) > 0.98


def posterior_of(law):
    return law.rvs((4, 1000), random_state=1)


def test_the_likelihood_of_a_mean_is_right_far_from_prior_and_posterior():
    precision = N + 100
    exact = stats.norm(N * MEAN / precision, precision**-0.5)  # 16 of its SDs from the likelihood's peak
    fit = made_up("y ~~ 1*y", DATA, {"y ~1": posterior_of(exact)}, priors={"intercepts": "normal(0, 0.1)"})
    prior, posterior, likelihood, remark = drawn(fit, "y ~1")
    assert_near(prior, stats.norm(0, 0.1), 1e-9)
    assert_near(posterior, exact)
    assert_near(likelihood, stats.norm(MEAN, N**-0.5))
    assert not remark


@pytest.mark.slow
def test_the_likelihood_of_a_variance_takes_no_jacobian():
    squares = np.square(DATA.x[:12]).sum()
    exact = stats.invgamma(30 + 6, scale=3 + squares / 2)
    fit = made_up("x ~ 0*1", DATA[:12], {"x ~~ x": posterior_of(exact)}, priors={"x ~~ x": "gamma(30, 3)[prec]"})
    prior, _, likelihood, _ = drawn(fit, "x ~~ x")
    assert_near(prior, stats.invgamma(30, scale=3), 1e-9)
    assert_near(likelihood, stats.invgamma(6 - 1, scale=squares / 2))


@pytest.mark.slow
def test_a_member_of_a_set_keeps_the_others_conditional_prior():
    cov, design = np.array([[0.01, 0.009], [0.009, 0.01]]), np.c_[np.ones(N), DATA.x]
    spread = np.linalg.inv(np.linalg.inv(cov) + design.T @ design)
    mean = spread @ design.T @ DATA.y
    values = {"y ~1": posterior_of(stats.norm(mean[0], spread[0, 0] ** 0.5))}
    priors = {("y ~1", "y ~ x"): f"multi_normal([0, 0], {cov.tolist()})"}
    precision = 1 / spread[0, 0] - 1 / cov[0, 0]
    likelihood = drawn(made_up("y ~ x; y ~~ 1*y", DATA, values, draws=1000, priors=priors), "y ~1")[2]
    assert_near(likelihood, stats.norm(mean[0] / spread[0, 0] / precision, precision**-0.5))


def test_under_a_flat_prior_the_likelihood_is_the_posterior():
    exact = stats.norm(MEAN, N**-0.5)
    values = {"y ~1": posterior_of(exact), "b": posterior_of(stats.norm(0, 0.2))}
    fit = made_up(
        "y ~ b*x; y ~~ 1*y; twice := 2*b", DATA, values, draws=1000, priors={"intercepts": "flat", "b": "flat"}
    )
    prior, _, likelihood, remark = drawn(fit, "y ~1")
    assert np.ptp(prior[1]) < 1e-12 < prior[1][0] and "flat prior" in remark
    assert_near(likelihood, exact)
    assert_near(drawn(fit, "twice")[2], stats.norm(0, 0.4))


def test_a_strong_wishart_prior_has_its_margin_and_a_partial_likelihood():
    values = {"x ~~ x": posterior_of(stats.gamma(50, scale=0.02))}
    fit = made_up("y ~~ x", DATA, values, draws=1000, priors={"y ~~ x": "wishart(20, [[1, 0], [0, 0.25]])[prec]"})
    prior, _, _, remark = drawn(fit, "x ~~ x")
    assert_near(prior, stats.invgamma(9.5, scale=2), 1e-9)
    assert "only where the posterior lies" in remark


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("f =~ y + x + z", {"priors": {"latent_sd": "flat[prec]"}}, "f ~~ f makes the posterior improper"),
        ("y ~ x", {"families": {"y": "student_t"}, "priors": {"df": "flat"}}, "levels off as the df grows"),
        ("level: 1\ny ~ x\nlevel: 2\ny ~ 1", {"priors": {"residual_sd": "flat[var]", "intercepts": "flat"}}, "too few"),
        ("f =~ y + x + z", {"priors": {"loadings": "flat"}}, "Note: The flat prior of f =~ x, f =~ z leaves"),
        ("y ~ x", {"priors": {"residual_sd": "flat[prec]", "regressions": "flat"}}, None),
    ],
)
def test_the_diagnosis_names_a_flat_prior_that_makes_the_posterior_improper(text, options, words):
    cluster = {"cluster": "c"} if "level" in text else {}
    found = repr(made_up(text, noise("y x z").assign(c=np.arange(120) % 3), sd=0.01, **options, **cluster).diagnostics)
    assert words in found if words else "flat" not in found


def test_the_diagnosis_names_a_flat_prior_under_which_chains_drift():
    drift = np.random.default_rng(0).normal(size=(4, 250)).cumsum(axis=1)
    fit = made_up("y ~ b*x", DATA, {"b": drift}, sd=0.01, priors={"b": "flat"})
    assert "under the flat prior of y ~ x" in fit.diagnostics.problems[0]
    separated = DATA.assign(y=1 * (DATA.x > 0))
    fit = made_up("y ~ b*x", separated, {"b": 50.0}, sd=0.01, ordered=["y"], priors={"b": "flat"})
    assert "under the flat prior of y ~ x" in fit.diagnostics.problems[0]


def test_prior_predictive_draws_need_no_data():
    text = "level: 1\ny ~ 2*x\ny ~~ 1*y\nu ~ x\nu | t1 + t2\nlevel: 2\ny ~ 3*w + 0*1\ny ~~ 0.01*y\nu ~~ u\ny ~~ 0*u"
    fit = made_up(text, None, ordered=["u"], posterior={"prior_only": True})
    frame = fit.predictive(draws=20)
    assert frame.shape == (20 * 300, 2) and pd.unique(frame.u).size == 3
    assert frame.y.groupby(np.arange(len(frame)) // 10).var().mean() == pytest.approx(2**2 + 1, rel=0.3)
    assert frame.y.var() == pytest.approx(14, rel=0.6)
    assert [axes.get_title() for axes in fit.plot_predictive(draws=20).axes] == ["y", "u"]
    assert len(fit.plot_predictive("y", kind="correlations", draws=20).axes[0].get_yticks()) == 3
    plt.close("all")


@pytest.mark.slow
def test_a_model_plots_its_prior_predictive_in_one_step():
    figure = semstan.Model("y ~ x", priors={"intercepts": "normal(100, 1)"}).plot_prior_predictive(draws=20, seed=1)
    assert np.mean(figure.axes[0].get_xlim()) == pytest.approx(100, abs=15)
    plt.close(figure)
