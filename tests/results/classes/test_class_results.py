"""A mixture's results at chosen values, against formulas that are written out here."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, noise
from scipy.special import expit, softmax
from scipy.stats import norm

import semstan
from semstan.api import refusals

DATA = noise("y1 y2 y3 x z").set_axis(np.arange(120)[::-1] * 3)
DATA.loc[DATA.index[::7], "y2"] = np.nan
ITEMS = ["y1", "y2", "y3"]
MEANS = np.array([[0.0, 0.0, 0.0], [1.0, -1.0, 2.0]])
PRIOR = expit(-0.5 + 0.8 * DATA["x"].to_numpy())


def by_class(name, values):
    return {f"{name} [class {k}]": value for k, value in enumerate(values, 1)}


@pytest.fixture(scope="module")
def fit():
    values = {"class ~ 1": -0.5, "class ~ x": 0.8}
    for name, means in zip(ITEMS, MEANS.T, strict=True):
        values |= by_class(f"{name} ~ 1", means)
    return made_up("class =~ y1 + y2 + y3; class ~ x", DATA, values, draws=30, classes=2)


def posterior(data, names=ITEMS):
    prior, places = expit(-0.5 + 0.8 * data["x"].to_numpy()), [ITEMS.index(name) for name in names]
    densities = np.nansum(norm.logpdf(data[names].to_numpy()[:, None], MEANS[:, places]), axis=-1)
    return softmax(densities + np.log([1 - prior, prior]).T, axis=1)


def test_probabilities_follow_bayes_rule_on_the_data_s_index(fit):
    table, expected = fit.class_probabilities(), posterior(DATA)
    assert table.index.equals(DATA.index) and list(table) == ["class_1", "class_2", "likeliest"]
    np.testing.assert_allclose(table[["class_1", "class_2"]], expected)
    assert (table["likeliest"] == expected.argmax(axis=1) + 1).all()
    new = DATA.iloc[:5].drop(columns="y3")
    np.testing.assert_allclose(fit.class_probabilities(new)["class_2"], posterior(new, ITEMS[:2])[:, 1])


def test_sizes_entropy_classification_and_odds(fit):
    expected = posterior(DATA)
    assert fit.class_sizes()["mean"].tolist() == pytest.approx([1 - PRIOR.mean(), PRIOR.mean()])
    assert fit.entropy() == pytest.approx(1 + (expected * np.log(expected)).sum() / (120 * np.log(2)))
    own, line = expected[expected[:, 1] > 0.5], fit.classification().iloc[1]
    assert line[["count", "class_1"]].tolist() == pytest.approx([len(own), own[:, 0].mean()])
    assert [fit.class_odds(k)["median"].item() for k in (1, 2)] == pytest.approx(np.exp([0.8, -0.8]))


@pytest.mark.filterwarnings("ignore:All-NaN")  # constant draws have no ESS
def test_cross_validation_and_predictions_mix_the_classes(fit):
    densities = np.exp(np.nansum(norm.logpdf(DATA[ITEMS].to_numpy()[:, None], MEANS), axis=-1))
    assert fit.loo().elpd == pytest.approx(np.log((densities * np.c_[1 - PRIOR, PRIOR]).sum(axis=1)).sum())
    found, shares = fit.predict(DATA, "y3"), posterior(DATA, ITEMS[:2])[:, 1]
    np.testing.assert_allclose(found["y3"], 2 * shares)
    assert (found["y3_sd"] ** 2).mean() == pytest.approx((1 + 4 * shares * (1 - shares)).mean(), rel=0.1)
    assert fit.predictive(draws=100)["y3"].mean() == pytest.approx(2 * PRIOR.mean(), abs=0.08)


def test_scores_mix_each_class_s_posterior():
    values = by_class("f ~ 1", [0.0, 3.0]) | {
        "class ~ 1": 0.0,
        "f =~ y2": 1.0,
        "f =~ y3": 1.0,
        "y2 ~ 1": 0.0,
        "y3 ~ 1": 0.0,
    }
    data = DATA.dropna()[ITEMS] + 1.5
    found = made_up("f =~ y1 + y2 + y3; class =~ f", data, values, classes=2).scores(plausible=40)
    average, means = data.mean(axis=1).to_numpy()[:, None], np.array([0.0, 3.0])
    shares, given = softmax(norm.logpdf(average, means, np.sqrt(4 / 3)), axis=1), (means + 3 * average) / 4
    mean = (shares * given).sum(axis=1)
    variance = 1 / 4 + (shares * given**2).sum(axis=1) - mean**2
    np.testing.assert_allclose(found[["f", "f_sd"]], np.c_[mean, np.sqrt(variance)])
    assert "class" not in found
    assert found.filter(like="_pv").var(axis=1).mean() == pytest.approx(variance.mean(), rel=0.1)


@pytest.mark.parametrize("missing", [False, True])
def test_each_class_is_standardized_by_its_own_covariates(missing):
    data = DATA.assign(z=DATA["x"] + DATA["z"].mask(missing & (DATA.index == 0)))
    values = by_class("y1 ~ z", [0.5, 2.0]) | by_class("y1 ~ 1", [0.0, 1.0]) | {"class ~ 1": -0.5, "class ~ x": 0.8}
    fit = made_up("y1 ~ z; class ~ x", data, values, draws=2, classes=2, class_varying=["regressions"])
    z, weights = data["z"].fillna(data["x"]), np.array([1 - PRIOR, PRIOR])
    mean = weights @ z / weights.sum(axis=1)
    explained = np.array([0.25, 4.0]) * (weights @ z**2 / weights.sum(axis=1) - mean**2)
    table, tolerance = fit.r_squared(), 0.02 if missing else 1e-9
    assert table[["name", "latent_class"]].to_numpy().tolist() == [["y1", 1], ["y1", 2]]
    np.testing.assert_allclose(table["mean"], explained / (1 + explained), atol=tolerance)
    np.testing.assert_allclose(fit.class_profiles()["mean"], [0, 1] + mean * [0.5, 2], atol=tolerance)
    assert np.isnan(fit.draws("class ~ x", standardized=True)).all()


@pytest.mark.parametrize(
    ("text", "link"), [("", "probit"), ("", "logit"), ("u ~ x", "logit"), ("f =~ u + y1 + y3", "logit")]
)
def test_profiles_have_each_category_s_probability(text, link):
    data = DATA.assign(u=(DATA["y1"] > 0) * 1, n=np.arange(120) % 4, x=np.exp(DATA["x"]))
    values = by_class("u | t1", [-0.5, 1.0]) | by_class("n ~ 1", [0.0, 1.0])
    options = {"classes": 2, "ordered": ["u"], "link": link, "families": {"n": "poisson"}}
    table = made_up(f"class =~ u + n; {text}", data, values, chains=1, draws=2, **options).class_profiles(["u", "n"])
    shifts = {"": np.zeros(1), "u": 0.4 * data["x"].to_numpy(), "f": norm.ppf((np.arange(999) + 0.5) / 999)}[text[:1]]
    expected = (expit if link == "logit" else norm.cdf)(shifts[:, None] - [-0.5, 1.0]).mean(axis=0)
    assert table["category"].tolist() == ["1", "1", "", ""]
    np.testing.assert_allclose(table["mean"], [*expected, 1, np.e], atol=0.015 if "x" in text else 1e-4)


def test_groups_have_sizes_of_their_own_and_checks_know_no_classes():
    values = {"class ~ 1 [a, class 2]": 0.0, "class ~ 1 [b, class 2]": np.log(3)}
    fit = made_up("class =~ y1 + y3", DATA, values, classes=2, group="g")
    sizes = fit.class_sizes()
    assert sizes["group"].tolist() == list("aabb") and sizes["mean"].tolist() == pytest.approx([0.5, 0.5, 0.25, 0.75])
    assert fit.class_probabilities(DATA.tail(1))["class_2"].item() == pytest.approx(0.75)
    for table in (fit.residuals(), fit.ppp().parts):
        assert set(table["group"]) == {"a", "b"} and "latent_class" not in table


def test_the_classes_are_in_the_summary_the_tables_and_the_methods(fit):
    text = str(fit.summary())
    assert all(part in text for part in (f"Entropy {fit.entropy():.3f}", "Class Profiles", "class 2 vs. 1", "2.226"))
    assert "2.23" in str(fit.table("membership")) and "Class 2" in str(fit.table("classes"))
    assert (
        "latent profile model" in fit.methods() and "the intercepts differed, and the variances were" in fit.methods()
    )
    (axes,) = fit.plot_classes().axes
    np.testing.assert_allclose([line.get_ydata() for line in axes.lines], MEANS)


def test_what_does_not_hold_is_refused_by_name(fit):
    names = {name for name in dir(semstan.Fit) if callable(getattr(semstan.Fit, name)) and not name.startswith("_")}
    assert names >= refusals.WITH_CLASSES and "fit_indices" not in refusals.WITH_CLASSES
    for name in names - refusals.WITH_CLASSES:
        with pytest.raises(semstan.SemstanError, match=rf"fit.{name}\(\) is not available .* latent classes"):
            getattr(fit, name)()
    single = made_up("y1 ~ x", DATA)
    for name in refusals.OF_CLASSES:
        with pytest.raises(semstan.SemstanError, match="no latent classes"):
            getattr(single, name)(*(["z"] if name == "distal" else []))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("y1",), "y1 is in the model"),
        (("zz",), "Did you mean z"),
        ((DATA["z"].set_axis(DATA.index + 1),), "none of the fitted"),
        (("z", DATA.reset_index(drop=True)), "not the value that was fitted"),
        (("z", DATA.set_axis([0] * 120)), "index, which repeats"),
        ((DATA["z"].round(1).mask(DATA["z"] > 1.5, -999),), "holds -999"),
        ((DATA["z"] * 0,), "does not vary"),
        ((pd.Series(np.inf, DATA.index, name="z"),), "infinite"),
        (("z", None, "c"), "not one of the distal outcomes"),
    ],
)
def test_a_distal_outcome_that_cannot_be_right_is_refused(fit, arguments, message):
    with pytest.raises(semstan.SemstanError, match=message):
        fit.distal(*arguments)
