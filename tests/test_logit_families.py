"""Outcomes with several linear predictors: zero-inflated, hurdle and nominal ones."""

import agreement
import numpy as np
import pandas as pd
import pytest
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of
from logit_models import MODELS, data, families_in, model_of
from made_up_fits import made_up, medians
from mixture_zoo import log_likelihood as mixture_log_likelihood
from scipy import special, stats
from spec_helpers import build

import semstan
from semstan.ir.families import FAMILIES, Response
from semstan.numerics import likelihood

POISSON, BINOMIAL, HURDLE = "zero_inflated_poisson", "zero_inflated_negative_binomial", "hurdle_lognormal"
FRAME = data(clusters=12)


def model(text, frame=FRAME, **options):
    return semstan.Model(text, frame, **{"families": families_in(text)} | options)


def free_rows(spec):
    return {spec.row_name(row) for row in spec.rows if row.free}


def response(theta=0.0):
    one = np.ones(())
    return Response(0.9 + 0.5 * theta * one, 0.7 * one, np.empty(0), 2.5 * one, (-0.4 - 0.8 * theta, 0.3 + theta))


def values_and_weights(name):
    """A support that is fine and long enough for sums."""
    if name == HURDLE:
        logs, step = np.linspace(-6, 9, 601, retstep=True)
        return np.r_[0, np.exp(logs)], np.r_[1, step * np.exp(logs)]
    return (np.arange(1.0, 4) if name == "nominal" else np.arange(120.0)), 1


@pytest.mark.parametrize(
    ("name", "main"),
    [
        (POISSON, stats.poisson(np.exp(0.9)).pmf),
        (BINOMIAL, stats.nbinom(2.5, 2.5 / (2.5 + np.exp(0.9))).pmf),
        (HURDLE, stats.lognorm(0.7, scale=np.exp(0.9)).pdf),
    ],
)
def test_densities_moments_and_draws_are_those_of_scipy_with_extra_zeros(name, main):
    family, (y, weights), share = FAMILIES[name], values_and_weights(name), special.expit(-0.4)
    density = share * (y == 0) + (1 - share) * main(y)
    assert np.exp(family.log_density(y, response())) == pytest.approx(density)
    mean, square = (weights * density) @ y, (weights * density) @ y**2
    assert (family.expected(response()), family.variance(response())) == pytest.approx((mean, square - mean**2))
    drawn = family.draw(np.random.default_rng(0), response(np.zeros(40_000)))
    assert (drawn.mean(), (drawn == 0).mean()) == pytest.approx((mean, density[0]), rel=0.04)


@pytest.mark.parametrize("name", [POISSON, BINOMIAL, HURDLE, "nominal"])
def test_information_is_the_mean_squared_score(name):
    family, (y, weights) = FAMILIES[name], values_and_weights(name)
    low, at, high = (family.log_density(y, response(theta)) for theta in (-1e-5, 0.0, 1e-5))
    expected = (weights * np.exp(at)) @ ((high - low) / 2e-5) ** 2
    slopes = [-0.8, 1.0] if name == "nominal" else [-0.8]
    assert family.information_along(response(), 0.5, slopes) == pytest.approx(expected, rel=1e-5)


def test_a_nominal_outcome_stands_for_each_of_its_logits():
    spec = build("f =~ x1 + x2 + y1\ny1 ~ b*x3\ny1[c] ~ x4", families={"y1": "nominal"})
    own = {name for name in free_rows(spec) if "y1" in name}
    assert own == {row.format(k) for k in "bc" for row in ("f =~ y1[{}]", "y1[{}] ~ x3", "y1[{}] ~1")} | {"y1[c] ~ x4"}
    assert {row.label for row in spec.rows} == {"", "b_b", "b_c"}
    assert build("\n".join(spec.equations), families={"y1": "nominal"}).rows == spec.rows


def test_the_logit_of_zero_has_an_intercept_and_only_what_is_written():
    growth = "i =~ 1*y1 + 1*y2\nzero(y2) ~ x1"
    spec = build(growth, kind="growth", families=dict.fromkeys(["y1", "y2"], POISSON))
    assert free_rows(spec) == {"i ~~ i", "i ~1", "zero(y1) ~1", "zero(y2) ~1", "zero(y2) ~ x1"}


def test_categories_come_in_a_categoricals_order_or_else_sorted():
    assert model("n1['sea lion'] ~ z").spec.categories["n1"] == ("cat", "dog", "sea lion")
    declared = FRAME.assign(n1=pd.Categorical(FRAME.n1, ["dog", "fox", "sea lion", "cat"]))
    assert model("n1 ~ z", declared).spec.outcome_logits["n1"] == ["n1[sea lion]", "n1[cat]"]


@pytest.mark.parametrize(
    ("text", "changes", "words"),
    [
        ("h1 ~ z", {"h1": FRAME.h1.mask(FRAME.index == 3, -0.5)}, "no values below 0, but holds '-0.5' in row 3"),
        ("h1 ~ z", {"h1": FRAME.h1 + 100}, "h1 has no zeros.*logarithm"),
        ("p1 ~ z", {"p1": FRAME.p1 + 1}, 'p1 has no zeros.*Use "poisson"'),
        ("b1 ~ z", {"b1": 0}, "b1 has only zeros"),
        ("p1 ~ z", {"p1": FRAME.p1.clip(0, 1)}, "it is binary"),
        ("p1 ~ z", {"p1": FRAME.p1 / 2}, "a whole number"),
        ("n1 ~ z", {"n1": FRAME.age}, "too many for a nominal outcome"),
        ("n1 ~ z", {"n1": "cat"}, "fewer than two"),
        ("zero(x1) ~ z", {}, r"There is no zero\(x1\): x1 needs one of these"),
        ("n1[cat] ~ z", {}, "dog, sea lion. The first, cat, is the reference"),
        ("ox1[2] ~ z", {}, "only a nominal outcome"),
        ("n1 ~ z; x1 ~ n1", {}, "neither it nor its logits can predict"),
        ("p1 ~ z; x1 ~ zero(p1)", {}, "is a logit, and can't predict"),
        ("n1 ~ z; n1 ~~ n1", {}, "no residual variance"),
        ("zero(p1) ~ x1; x1 ~ p1", {}, "feedback loop"),
        ("f =~ NA*zero(h1) + zero(h2); f ~~ 1*f; g =~ NA*n1[dog]; g ~~ 1*g + 0*f", {}, "not identified"),
    ],
)
def test_bad_input_is_refused_by_name(text, changes, words):
    with pytest.raises(semstan.SemstanError, match=words):
        model(text, FRAME.assign(**changes)).sample()


def test_priors_follow_a_change_of_a_hurdles_units():
    ours, theirs = (model("h1 + zero(h1) ~ z", FRAME.assign(h1=FRAME.h1 * unit)).spec.rows for unit in (1, 1000))
    shifts = [np.subtract(b.prior.arguments, a.prior.arguments) for a, b in zip(ours, theirs, strict=True)]
    expected = [[np.log(1000) * (str(row) == "h1 ~1"), 0] for row in ours]
    assert np.array(shifts) == pytest.approx(np.array(expected), abs=0.02)


def test_predictions_and_standardized_estimates_follow_from_the_logits():
    text = "p1 + zero(p1) + n1 ~ z"
    fit = made_up(text, FRAME, {"n1[dog] ~ z": -1.0}, families=families_in(text))
    found = fit.predict(pd.DataFrame({"z": [1.0]})).iloc[0]
    share, rate = special.expit(0.9), np.exp(0.9)
    assert (found.p1, found.p1_p_0) == pytest.approx(((1 - share) * rate, share + (1 - share) * np.exp(-rate)))
    assert list(found.filter(like="n1_p_")) == pytest.approx(special.softmax([0, -0.5, 0.9]))
    sd = FRAME.z.std(ddof=0)
    assert medians(fit.estimates(standardized=True))["n1[dog] ~ z"] == pytest.approx(-sd / np.hypot(sd, np.pi / 3**0.5))


def test_item_curves_give_each_category_and_the_probability_of_zero():
    text = "f =~ n1 + n2 + h1 + zero(h1)"
    fit = made_up(text, FRAME, families=families_in(text), identification="standardized")
    curves = fit.item_curves(theta=[1.0]).groupby("item")["median"].apply(list)
    assert curves["n1"] == pytest.approx(special.softmax([0, 1.3, 1.3]))
    assert curves["h1"] == pytest.approx([special.expit(-1.3) * np.exp(1.3 + 0.5), special.expit(1.3)])
    with pytest.raises(semstan.SemstanError, match="Omega is not defined for n1"):
        fit.reliability()


def test_simulation_names_the_categories_and_draws_their_shares():
    families = {"y": "nominal", "k": "nominal", "c": HURDLE}
    frame = semstan.simulate("y[b] ~ 1*1; y[c] ~ 0; k[2] ~ 0; c ~ 8*1; zero(c) ~ -1*1", 8000, families=families, seed=1)
    assert sorted(frame) == ["c", "k", "y"] and set(frame.k) == {1, 2}
    shares = frame.y.value_counts(normalize=True)[["(reference)", "b", "c"]]
    assert [*shares, (frame.c == 0).mean()] == pytest.approx([*special.softmax([0, 1, 0]), special.expit(-1)], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_program_and_numpy_agree_with_the_oracle(name):
    own = model_of(name, clusters=12)
    assert own.plan.method == MODELS[name][0]
    agreement.compare(own)


@pytest.mark.slow
def test_they_are_indicators_of_latent_classes():
    own = model("class =~ n1 + n2 + p1 + h1\nzero(p1) ~ z", data(("n2",), 6), classes=2)
    values = nearby_values(own, target_of(own))
    expected = np.array([mixture_log_likelihood(own.spec, one, own.dataset) for one in values])
    assert numpy_log_likelihood(own, values, own.dataset, 1e-6) == pytest.approx(expected)
    for program in (own._problem.program, own._problem.plain):
        assert np.ptp(stan_log_likelihood(own, target_of(own, program=program), values) - expected) < 1e-6


@pytest.mark.slow
def test_a_weight_of_two_repeats_a_row():
    text, weights = "p1 + h1 + n1 + zero(h1) ~ z", 1 + FRAME.index % 2
    weighted, repeated = (
        model(text, FRAME.assign(w=weights), weights="w"),
        model(text, FRAME.loc[FRAME.index.repeat(weights)]),
    )
    values = nearby_values(weighted, target_of(weighted))
    expected = numpy_log_likelihood(repeated, values, repeated.dataset, 1e-6) / np.mean(weights)
    for program in (weighted._problem.program, weighted._problem.plain):
        assert np.ptp(stan_log_likelihood(weighted, target_of(weighted, program=program), values) - expected) < 1e-6


def test_a_hurdle_in_two_parts_keeps_its_likelihood(monkeypatch):
    text = "f =~ a + b + c; f =~ zero(a); f ~ x"
    families = dict.fromkeys("abc", "hurdle_lognormal")
    frame = semstan.simulate("f =~ a + 1*b + 1*c + 1*zero(a); f ~ 0.5*x", 60, families=families, seed=1)
    frame = frame.assign(g=[1, 2] * 30, w=[1, 2, 3] * 20)
    frame.loc[:5, "b"] = np.nan
    model = semstan.Model(text, frame, families=families, group="g", weights="w")
    spec, dataset = model.spec, model.dataset
    values = np.array([[row.value if row.parameter is None else 0.6 for row in spec.rows]])
    assert likelihood.taken_apart(spec)
    apart = [f(spec, values, dataset).value for f in (likelihood.pointwise, likelihood.log_likelihood)]
    monkeypatch.setattr(likelihood, "taken_apart", lambda spec: None)
    for f, found in zip((likelihood.pointwise, likelihood.log_likelihood), apart, strict=True):
        np.testing.assert_allclose(found, f(spec, values, dataset).value, atol=1e-3)
