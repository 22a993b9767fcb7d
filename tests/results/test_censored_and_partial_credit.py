"""What users give and get with censored and partial credit outcomes, against answers worked out another way."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up
from scipy import integrate, special, stats

import semstan
from semstan.api.invariance_models import invariance_models
from semstan.cli.values import pairs
from semstan.ir.families import Response, family_named

CENSORED = dict.fromkeys(["x1", "x2", "x3"], "censored(lower=0, upper=1.5)")
ITEMS = dict.fromkeys(["u1", "u2", "u3"], "partial_credit")
POPULATION = "f =~ 1*x1 + 0.8*x2 + 0.8*x3 + 0.8*u1 + 0.8*u2 + 0.8*u3; x1 + x2 + x3 ~ 0.5*1; u1 + u2 + u3 | 1*t1 + -1*t2"
THRESHOLDS = {f"{item} | t{k}": value for item in ITEMS for k, value in ((1, 1.0), (2, -1.0))}
DATA = semstan.simulate(POPULATION, 120, families=CENSORED | ITEMS, seed=1)
MODEL = "f =~ x1 + x2 + x3 + u1 + u2 + u3"


@pytest.fixture(scope="module")
def fit():
    return made_up(MODEL, DATA, THRESHOLDS, families=CENSORED | ITEMS, chains=1, draws=4)


def scores(factor, rng):
    """The population's six scores, written out."""
    x = np.clip(0.5 + factor * [1, 0.8, 0.8] + rng.normal(size=(len(factor), 3)), 0, 1.5)
    odds = np.stack([0 * factor, 0.8 * factor - 1, 1.6 * factor], axis=-1)
    return np.hstack([x, 1 + (odds + rng.gumbel(size=(len(factor), 3, 3))).argmax(axis=-1)])


@pytest.mark.parametrize("predictor", [-9.0, -0.5, 0.7, 4.0])
def test_a_censored_values_moments_and_information(predictor):
    family, law = family_named("censored(lower=0, upper=1.5)"), stats.norm(predictor, 2)
    response = Response(np.array(predictor), np.array(2.0), np.empty(0), np.array(np.nan))

    def inside(function):
        return integrate.quad(lambda y: function(y) * np.exp(-((y - predictor) ** 2) / 8) / np.sqrt(8 * np.pi), 0, 1.5)[
            0
        ]

    mean, square = (inside(lambda y, k=k: y**k) + 1.5**k * law.sf(1.5) for k in (1, 2))
    information = (
        inside(lambda y: (y - predictor) ** 2 / 16) + law.pdf(0) ** 2 / law.cdf(0) + law.pdf(1.5) ** 2 / law.sf(1.5)
    )
    found = family.expected(response), family.variance(response), family.information(response)
    assert found == pytest.approx((mean, square - mean**2, information), rel=1e-6)


def test_simulation_and_omega_agree_with_scores_written_out(fit):
    rng = np.random.default_rng(1)
    factor = rng.normal(size=(40_000, 1))
    first, second = scores(factor, rng), scores(factor, rng)
    simulated = semstan.simulate(POPULATION, 20_000, families=CENSORED | ITEMS, seed=1)[[*CENSORED, *ITEMS]]
    assert simulated.mean().to_numpy() == pytest.approx(first.mean(axis=0), abs=0.03)
    assert simulated.cov().to_numpy() == pytest.approx(np.cov(first.T), abs=0.03)
    retest = np.corrcoef(first.sum(axis=1), second.sum(axis=1))[0, 1]
    assert fit.reliability()["median"].item() == pytest.approx(retest, abs=0.01)
    with pytest.raises(semstan.SemstanError, match="no latent response"):
        fit.reliability(scale="latent")


def test_a_partial_credit_items_curves_information_and_parameters(fit):
    shares = special.softmax([0, 0.8 - 1, 1.6])
    assert fit.item_curves("u1", theta=[1])["median"].to_numpy() == pytest.approx(shares)
    variance = shares @ np.arange(3) ** 2 - (shares @ np.arange(3)) ** 2
    assert fit.item_information("u1", theta=[1])["median"].item() == pytest.approx(0.8**2 * variance)
    assert fit.item_parameters().query("item == 'u1'")["median"].to_numpy() == pytest.approx([0.8, 1.25, -1.25])


def test_a_censored_mediator_predicts_by_its_observed_value():
    data = DATA.assign(z=np.random.default_rng(1).normal(size=len(DATA)))
    fit = made_up("x1 ~ z; x2 ~ x1", data, {"x2 ~ x1": 2.0}, families={"x1": CENSORED["x1"]}, chains=1, draws=4)
    seen = np.clip(0.5 + 0.4 * data.z.to_numpy() + np.random.default_rng(2).normal(size=(500, len(data))), 0, 1.5)
    found = fit.estimates(standardized=True).query("lhs == 'x2' and rhs == 'x1'")["median"].item()
    assert found == pytest.approx(2 * seen.std() / np.sqrt(4 * seen.var() + 1), abs=0.01)
    with pytest.raises(semstan.SemstanError, match="observed value"):
        fit.effects("x2", "z")
    with pytest.raises(semstan.SemstanError, match="observed value, but 1 of its values"):
        semstan.Model("x1 ~ z; x2 ~ x1", data.assign(x1=data.x1.mask(data.index == 0)), families={"x1": CENSORED["x1"]})


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("censored", "needs a limit"),
        ("censored(lower=3, upper=0)", "lower limit below its upper"),
        ("censored(lowr=0)", "Did you mean lower"),
        ("censored(0)", "named numbers"),
        ("censored(lower=none)", "named numbers"),
        ("censored(lower=0, lower=1)", "twice"),
        ("censored(lower=0", "brackets must close"),
        ("cencored(lower=0)", "Did you mean censored"),
        ("poisson(lower=0)", "takes no arguments"),
        ("censored(lower=2)", "Every value of x1 is censored"),
    ],
)
def test_bad_limits_are_refused(family, words):
    with pytest.raises(semstan.SemstanError, match=words):
        semstan.Model("x1 ~ x2", DATA, families={"x1": family})


def test_a_limit_is_no_code_but_a_code_is_not_censored():
    data = DATA.assign(y=np.where(DATA.x1 > 1, 999, DATA.x1 + DATA.x2))
    semstan.Model("y ~ x3", data, families={"y": "censored(upper=999)"})
    with pytest.raises(semstan.SemstanError, match="missing_codes"):
        semstan.Model("y ~ x3", data, families={"y": "censored(upper=3)"})


def test_priors_have_the_scale_of_the_uncensored_variable():
    y = np.maximum(np.random.default_rng(1).normal(500, 100, 3000), 690)  # 97% are censored
    model = semstan.Model("y ~ 1", pd.DataFrame({"y": y}), families={"y": "censored(lower=690)"})
    assert model._problem.starts[[row.is_variance for row in model.spec.rows]] == pytest.approx(100**2, rel=0.5)
    assert model._problem.typical.scale[model.spec.node("y")] == pytest.approx(100, rel=0.25)


def test_a_declared_category_that_nobody_chose_still_counts_as_a_step():
    data = DATA.assign(u1=pd.Categorical(DATA.u1.replace(3, 4), categories=range(6), ordered=True))
    assert semstan.Model("u1 ~ x1", data, families={"u1": "partial_credit"}).spec.categories["u1"] == (1, 2, 3, 4)


def test_the_command_line_takes_limits():
    read = pairs("NAME=FAMILY")["type"]
    assert read("y=censored(lower=0, upper=3)") == ("y", "censored(lower=0, upper=3)")
    assert read("f =~ zero(y)=0.8") == ("f =~ zero(y)", "0.8")


def test_equations_and_methods_say_what_the_families_are(fit):
    equations, methods = str(fit.model.equations()), str(fit.methods())
    assert r"\min(\max(" in equations and r"\log \frac{P(" in equations and "outermost" not in equations
    assert "censored below at 0 and above at 1.5" in methods and "partial credit model" in methods


def test_partial_credit_items_have_no_strict_step_over_waves():
    later = {name.replace("u", "v"): DATA[name].to_numpy()[::-1] for name in ITEMS}
    options = {"families": ITEMS | dict.fromkeys(later, "partial_credit")}
    steps = invariance_models("f =~ u1 + u2 + u3; g =~ v1 + v2 + v3", DATA.assign(**later), options, ["f", "g"])
    assert [model.n_parameters for model in steps.models.values()] == [19, 16, 14, 12]
