"""Inequalities and nonlinear equalities, against posteriors and priors that are worked out another way."""

import numpy as np
import pandas as pd
import pytest
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of
from fitting import fitted
from scipy import stats
from zoo import F, survey

import semstan
from semstan.analysis.limits import limits
from semstan.ir.values import value_of
from semstan.numerics.prior_draws import prior_draws

REGRESSION = "y ~ a*x1 + b*x2 + c*x3\n"
LOADINGS = "f =~ x1 + a*x2 + b*x3 + c*x4\n"
VARIANCES = "x1 ~~ u*x1; x2 ~~ v*x2; x3 ~~ w*x3\n"


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(200, 3))
    return pd.DataFrame(np.c_[x @ [0.3, 0.35, 0.4] + rng.normal(size=200), x], columns=["y", "x1", "x2", "x3"])


@pytest.fixture(scope="module")
def unconstrained(regression):
    """Under flat priors the slopes have a multivariate t posterior."""
    design = np.c_[regression[["x1", "x2", "x3"]], np.ones(200)]
    slopes, (squares,), *_ = np.linalg.lstsq(design, regression.y)
    law = stats.multivariate_t(slopes, squares / 195 * np.linalg.inv(design.T @ design), df=195, seed=1)
    return law.rvs(400_000).T[:3]


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a > b; b > c", lambda a, b, c: (a > b) & (b > c)),
        ("total := a + b; total < 0.5; a > 0.2; b > 0.2", lambda a, b, c: (a + b < 0.5) & (a > 0.2) & (b > 0.2)),
        ("sin(a) > sin(b)", lambda a, b, c: np.sin(a) > np.sin(b)),
        pytest.param("a^2 + b^2 < 0.15", lambda a, b, c: a**2 + b**2 < 0.15, marks=pytest.mark.slow),
        pytest.param("a*b > c/3", lambda a, b, c: a * b > c / 3, marks=pytest.mark.slow),
    ],
)
def test_the_posterior_is_the_unconstrained_one_where_the_inequalities_hold(regression, unconstrained, text, holds):
    fit = fitted(REGRESSION + text, regression)
    draws, right = np.array([fit.draws(name) for name in "abc"]), unconstrained[:, holds(*unconstrained)]
    assert holds(*draws).all()
    assert fit.diagnostics.converged
    assert (np.abs(draws.mean(axis=1) - right.mean(axis=1)) < 0.12 * right.std(axis=1)).all()
    np.testing.assert_allclose(draws.std(axis=1), right.std(axis=1), rtol=0.1)


def test_a_nonlinear_equality_has_the_posterior_of_its_profile():
    rng = np.random.default_rng(2)
    x1, x2 = rng.normal(size=(2, 100))
    y = 0.5 * x1 + 0.6 * x2 + rng.normal(size=100)
    fit = fitted("y ~ a*x1 + b*x2 + 0*1; y ~~ 1*y; a == b^2", pd.DataFrame({"y": y, "x1": x1, "x2": x2}))
    grid = np.linspace(-2, 2, 2001)
    weights = np.exp(-0.5 * ((y - grid[:, None] ** 2 * x1 - grid[:, None] * x2) ** 2).sum(axis=1))
    assert fit.model.n_parameters == 1
    np.testing.assert_allclose(fit.draws("a"), fit.draws("b") ** 2)
    assert fit.draws("b").mean() == pytest.approx(np.average(grid, weights=weights), abs=0.006)


@pytest.mark.parametrize(
    ("text", "difference"),
    [
        ("a*b == c", lambda a, b, c: a * b - c),
        ("exp(a) == b", lambda a, b, c: np.exp(a) - b),
        ("p := a*b; q := p/c; q == 2", lambda a, b, c: a * b / c - 2),
        ("a^2 + b^2 == 2; a > 0", lambda a, b, c: a**2 + b**2 - 2),
        ("a^3 == b^2 + c^2", lambda a, b, c: a**3 - b**2 - c**2),
        ("log(a) + sqrt(b) == 1", lambda a, b, c: np.log(a) + np.sqrt(b) - 1),
        ("a/(a + c^2) == plogis(b^2)", lambda a, b, c: a / (a + c**2) - stats.logistic.cdf(b**2)),
        ("a*b == c; c/b == a", lambda a, b, c: a * b - c),
        ("exp(a) == 2", lambda a, b, c: a - np.log(2)),
    ],
)
def test_an_equality_takes_one_parameter_and_holds_at_the_start(text, difference):
    model = semstan.Model(LOADINGS + text, survey(clusters=10))
    starts = {row.label: value for row, value in zip(model.spec.rows, model._problem.starts, strict=True)}
    assert model.n_parameters == 11
    assert difference(*(starts[name] for name in "abc")) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LOADINGS + VARIANCES + "a > b; u > v; w == c^2", {}),
        (LOADINGS + VARIANCES + "u + v + w == 1; a*b == c", {"form": "conditional"}),
        ("y1 ~ c(a, b)*age + c(i, j)*1; y1 ~~ c(v, w)*y1; y2 ~ age; a > b; i < j; v == exp(w)", {"group": "half"}),
        ("level: 1\ny1 ~ a*x1\nlevel: 2\ny1 ~ b*w1\na > b", {"cluster": "school"}),
    ],
)
def test_stan_has_the_likelihood_under_constraints(text, options):
    frame = survey(clusters=8)
    model = semstan.Model(text, frame.assign(half=frame.school % 2), **options)
    target = target_of(model)
    values = nearby_values(model, target)
    assert all((value_of(model.spec, one.slack, values) > 0).all() for one in model.spec.inequalities)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-6


def test_stan_and_numpy_draw_ordered_variances_from_the_prior():
    text, priors = F + VARIANCES + "u > v; v > w; u < 9", {"residual_sd": "uniform(0, 3)[sd]"}
    model = semstan.Model(text, priors=priors)
    sampled = model.sample(prior_only=True, seed=1, progress=False)
    drawn = prior_draws(model.spec, np.random.default_rng(1), 4000)
    for label, mean in zip("uvw", (2.25, 1.5, 0.75), strict=True):  # the order statistics of three uniforms
        (index,) = (index for index, row in enumerate(model.spec.rows) if row.label == label)
        assert np.sqrt(sampled.draws(label)).mean() == pytest.approx(mean, abs=0.06)
        assert np.sqrt(drawn[:, index]).mean() == pytest.approx(mean, abs=0.04)
    assert model.priors.note.str.contains("inequalities").sum() == 3


def test_a_factor_cannot_escape_an_order_of_loadings_by_turning():
    fit = fitted(LOADINGS + "a > b", survey(), identification="standardized", draws=300)  # a is 0.8, and b 1.2
    assert fit.probability("a > b & b > 0") == 1


def test_an_equality_in_squares_leaves_the_sign_open():
    model = semstan.Model("f =~ a*x1 + x2 + x3; x1 ~~ e*x1; e == 1 - a^2", identification="standardized")
    assert len(model._problem.reflections) == 1


def test_a_nonlinear_equality_can_identify_a_model():
    assert semstan.Model("f =~ NA*x1 + a*x1 + x2 + x3; x1 ~~ e*x1; f ~~ v*f; v == exp(e)").n_parameters == 9
    with pytest.raises(semstan.SemstanError, match="not identified"):  # both sides keep their value as f is rescaled
        semstan.Model("f =~ NA*x1 + a*x1 + x2 + x3; x1 ~~ e*x1; f ~~ v*f; e == a^2*v")


@pytest.mark.slow
def test_a_saved_fit_keeps_its_constraints(regression, tmp_path):
    fit = fitted(REGRESSION + "a > b; c == a*b", regression, draws=50, chains=1)
    fit.save(tmp_path / "fit.nc")
    again = semstan.load(tmp_path / "fit.nc").model.sample(draws=50, chains=1, seed=2, progress=False)
    assert again.probability("a > b") == 1
    np.testing.assert_allclose(again.draws("c"), again.draws("a") * again.draws("b"))


def test_divergences_at_an_unsolved_inequality_that_the_data_contradict_are_put_down_to_it(regression):
    fit = fitted(REGRESSION + "sin(a) > sin(b) + 0.4", regression, draws=100, chains=1, target_accept=0.8)
    assert (np.sin(fit.draws("a")) > np.sin(fit.draws("b")) + 0.4).all()
    assert "edge of sin(a) - " in str(fit.diagnostics)


def test_a_product_whose_factors_are_both_near_zero(regression, unconstrained):
    frame = regression.assign(y=regression.y - regression[["x1", "x2"]] @ unconstrained[:2].mean(axis=1))
    fit = fitted(REGRESSION + "a*b > 0", frame)
    centred = unconstrained[:2] - unconstrained[:2].mean(axis=1, keepdims=True)
    product = centred.prod(axis=0)
    assert fit.diagnostics.converged and len(fit.draws("a")) == 4000
    assert fit.probability("a*b > 0") == 1 and fit.probability("a > 0") == pytest.approx(0.5, abs=0.04)
    assert (fit.draws("a") * fit.draws("b")).mean() == pytest.approx(product[product > 0].mean(), rel=0.1)


def test_a_product_whose_factors_clearly_have_opposite_signs_is_refused(regression, unconstrained):
    a, b, _ = unconstrained.mean(axis=1)
    frame = regression.assign(y=regression.y + (0.35 - a) * regression.x1 - (0.35 + b) * regression.x2)
    with pytest.raises(semstan.SemstanError, match=r"contradict a\*b > 0"):
        fitted(REGRESSION + "a*b > 0", frame, chains=1)


def test_only_what_cannot_be_solved_is_left_to_rejection():
    found = limits(semstan.Model(REGRESSION + "sin(a) > cos(b); c > a").spec)
    assert (len(found.bounded), len(found.unsolved)) == (1, 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a > b; b > c; c > a", "constraints on a, b, c contradict"),
        ("a > b; a < 0; b > 1", "contradict"),
        ("a^2 + b^2 < -1", "contradict"),
        ("a^2 == b^2", "constraint on a, b is nonlinear"),
        ("a == b; a > b + 1", "excludes"),
        ("; ".join(["d0 := a*b", *(f"d{k + 1} := d{k}*d{k}" for k in range(40)), "d40 > c"]), "too long"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(semstan.SemstanError, match=words):
        semstan.Model(REGRESSION + text)


@pytest.mark.parametrize("relation", [">", "<"])
def test_a_product_of_slopes_is_bounded_without_data_too(relation):
    assert "distance from its bound" in semstan.stan_code(f"y ~ a*x + b*z; a*b {relation} 0")
