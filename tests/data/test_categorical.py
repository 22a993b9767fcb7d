"""Which incomplete covariates are categorical, and what fits with them give."""

import numpy as np
import pandas as pd
import pytest
from incomplete_categories import with_categories
from scipy import special

import semstan
from semstan.errors import SemstanError


def found(text, frame):
    return {one.columns: len(one.values) for one in semstan.Model(text, frame).spec.categorical}


def test_any_two_values_are_binary_and_a_columns_dummies_are_one_covariate():
    frame = with_categories("age")
    frame["three"] = (frame.school % 3).mask(frame.sex.isna())
    assert found("y1 ~ sex + smokes + edu + age + three", frame) == {
        ("sex",): 2,
        ("smokes",): 2,
        ("edu_low", "edu_mid"): 3,
    }


def test_dummies_that_the_user_made_are_one_covariate_unless_they_overlap():
    frame = with_categories()
    columns = {"low": frame.edu == "low", "mid": frame.edu == "mid", "old": frame.age > 40}
    frame = frame.assign(**{name: column.astype(float).mask(frame.edu.isna()) for name, column in columns.items()})
    assert found("y1 ~ low + old + mid", frame) == {("low", "mid"): 3, ("old",): 2}


def test_too_many_completions_are_refused_with_advice_that_works():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (200, 18)).astype(float)).add_prefix("b")
    text = f"y ~ {' + '.join(frame.columns)}"
    frame.iloc[3] = np.nan
    frame["y"] = np.random.default_rng(1).normal(size=200)
    with pytest.raises(SemstanError, match=r"262,144 ways.*Row 3 alone.*listwise"):
        semstan.Model(text, frame)
    assert len(semstan.Model(text, frame, missing="listwise").dataset) == 199


def test_an_indicator_without_error_is_summed_over_unless_latents_are_sampled():
    text, frame = "f =~ x1\nx1 ~~ 0*x1\nx1 ~ 0.3*sex\ny1 ~ f + sex", with_categories()
    assert semstan.Model(text, frame).spec.categorical
    with pytest.raises(SemstanError, match=r"missing values of sex can't be summed out.*x1 depends"):
        semstan.Model(text, frame, form="conditional")


@pytest.fixture(scope="module")
def rare():
    """One in ten is exposed, and the higher the outcome, the likelier that is unknown."""
    rng = np.random.default_rng(1)
    exposed = 1.0 * (rng.random(1500) < 0.1)
    frame = pd.DataFrame({"exposed": exposed, "y": 3 * exposed + rng.normal(size=1500)})
    lacks = rng.random(1500) < special.expit(1.2 * frame.y - 2)
    options = {"chains": 2, "draws": 1500, "seed": 1, "progress": False}
    return frame, semstan.fit("y ~ exposed", frame.assign(exposed=frame.exposed.mask(lacks)), **options)


def test_a_rare_binary_covariate_that_is_missing_at_random_has_the_effect_of_the_whole_data(rare):
    frame, fit = rare
    assert np.median(fit.draws("y ~ exposed")) == pytest.approx(np.polyfit(frame.exposed, frame.y, 1)[0], abs=0.2)
    standardized = np.median(fit.draws("y ~ exposed", standardized=True))
    assert standardized == pytest.approx(frame.corr().y.exposed, abs=0.03)
    assert fit.implied().mean["exposed"] == pytest.approx(frame.exposed.mean(), abs=0.015)


def test_a_saturated_model_passes_its_check(rare):
    assert 0.35 < rare[1].ppp() < 0.65


def test_a_prediction_without_the_category_is_a_mixture(rare):
    frame, fit = rare
    predicted = fit.predict(pd.DataFrame({"exposed": [np.nan, 1.0], "y": np.nan}), draws=3000)
    assert predicted.y.tolist() == pytest.approx([frame.y.mean(), 3], abs=0.25)
    assert predicted.y_upper[0] == pytest.approx(frame.y.quantile(0.975), abs=0.45)


def test_the_log_likelihood_at_given_values_is_that_of_the_mixture():
    frame = with_categories()[["y1", "sex"]]
    model = semstan.Model("y1 ~ sex", frame)
    est = model.parameters.op.map({"~": 0.5, "~1": 0.2, "~~": 1.0})
    share = (frame.sex.dropna() == 2).mean()
    density = [np.exp(-((frame.y1 - 0.2 - 0.5 * sex) ** 2) / 2) / np.sqrt(2 * np.pi) for sex in (1, 2)]
    weight = (frame.sex - 1).fillna(share)
    expected = np.log((1 - weight) * density[0] + weight * density[1]).sum()
    assert model.log_likelihood(model.parameters.assign(est=est)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_clustered_binary_covariate_keeps_its_within_slope():
    rng, cluster = np.random.default_rng(2), np.repeat(np.arange(60), 12)
    x = 1.0 * (rng.random(720) < special.expit(rng.normal(-1, 2, 60)[cluster]))
    frame = pd.DataFrame({"cluster": cluster, "x": x, "y": 2 * x + rng.normal(size=60)[cluster] + rng.normal(size=720)})
    text, options = (
        "level: 1\ny ~ x\nlevel: 2\ny ~~ y",
        {"cluster": "cluster", "chains": 2, "seed": 1, "progress": False},
    )
    whole, lacking = (
        np.median(semstan.fit(text, each, **options).draws("y ~ x [within]"))
        for each in (frame, frame.assign(x=frame.x.mask(rng.random(720) < 0.4)))
    )
    assert lacking == pytest.approx(whole, abs=0.15)


@pytest.mark.slow
def test_a_category_that_one_group_lacks_leaves_the_fit_sound():
    frame = with_categories(clusters=40)
    frame.loc[(frame.site == "north") & (frame.edu == "high"), "edu"] = "low"
    fit = semstan.fit("y1 ~ z + edu", frame, group="site", group_equal=["regressions"], seed=1, progress=False)
    assert str(fit.diagnostics).startswith("Converged")


def test_a_binary_covariate_of_both_levels_may_lack_few_values_only():
    text, frame = "level: 1\ny1 ~ sex\nlevel: 2\ny1 ~ sex", with_categories()
    few = semstan.Model(text, with_categories(rate=0.02), cluster="school")
    assert any("few missing values count as normal" in note for note in few.dataset.notes)
    with pytest.raises(SemstanError, match=r"sex has two values.*column of its cluster means"):
        semstan.Model(text, frame, cluster="school")
    frame["share"] = frame.groupby("school").sex.transform("mean")
    assert semstan.Model(text.removesuffix("sex") + "share", frame, cluster="school").spec.categorical


def skewed_frame(x, rng):
    y = x / x.std() + rng.normal(size=len(x))
    return pd.DataFrame({"y": y, "x": np.where(rng.random(len(x)) < 1 / (1 + np.exp(1.5 - 1.5 * y)), np.nan, x)})


def test_a_skewed_covariate_with_three_values_keeps_its_slope():
    """A normal model gives 1.3."""
    rng = np.random.default_rng(1)
    x = rng.choice(3, 2000, p=[0.85, 0.1, 0.05]).astype(float)
    fit = semstan.fit("y ~ x", skewed_frame(x, rng), seed=1, chains=1, draws=300, progress=False)
    assert fit.draws("y ~ x").mean() * x.std() == pytest.approx(1, abs=0.1)


def test_symmetric_and_continuous_covariates_stay_normal():
    rng = np.random.default_rng(1)
    rating, income = (
        semstan.Model("y ~ x", skewed_frame(x, rng)) for x in (rng.choice(5, 500), rng.lognormal(size=500))
    )
    assert not rating.spec.categorical and not income.spec.categorical
    assert ["skewed x" in " ".join(model.dataset.notes) for model in (rating, income)] == [False, True]
