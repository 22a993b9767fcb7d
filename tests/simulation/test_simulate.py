import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import semstan
from semstan import SemstanError, simulate

N = 50_000
SLOPES = "level: 1; y ~ rv('s')*x; y ~~ 0.25*y; level: 2; y ~ 0.5*w; y ~~ 0.4*y; s ~ 0.3*w + 1*1; s ~~ 0.2*s"


def test_a_factor_model_has_the_moments_that_its_values_and_the_defaults_imply():
    data = simulate("f =~ x1 + 0.7*x2 + -0.5*x3; f ~~ 2*f; x2 ~~ 0.5*x2; x1 ~~ 0.3*x3; x2 ~ 4*1", N, seed=1)
    loadings, residuals = np.array([1, 0.7, -0.5]), np.array([[1, 0, 0.3], [0, 0.5, 0], [0.3, 0, 1]])
    assert_allclose(data.cov(), 2 * np.outer(loadings, loadings) + residuals, atol=0.05)
    assert_allclose(data.mean(), [0, 4, 0], atol=0.03)
    assert data.attrs["values"]["f =~ x2"] == 0.7


def test_a_seed_gives_the_same_data():
    one, same, other = (simulate("y ~ 0.5*x", 20, missing_rate=0.2, seed=seed) for seed in (1, 1, 2))
    assert one.equals(same) and not one.equals(other)


def test_products_are_formed_from_the_true_latents():
    text = "f =~ x1 + 1*x2; g =~ x3 + 1*x4; f ~~ 0.4*g; y ~ 0.2*f + start(0.3)*g + 0.5*f:g; y ~~ 0.01*y"
    data = simulate(text, 5000, latents=True, seed=1)
    f, g = data["true_f"], data["true_g"]
    assert (data["y"] - 0.2 * f - 0.3 * g - 0.5 * f * g).std() == pytest.approx(0.1, rel=0.05)
    assert f.corr(g) == pytest.approx(0.4, abs=0.04)


def test_groups_take_their_own_sizes_and_values():
    data = simulate("y ~ c(0, 2)*1", {"boys": 3000, "girls": 5000}, group="sex", seed=1)
    assert data["sex"].value_counts().to_dict() == {"boys": 3000, "girls": 5000}
    assert_allclose(data.groupby("sex")["y"].mean(), [0, 2], atol=0.06)
    data = simulate("group: a; y ~ 5*1; group: b; y ~ 0*1; z ~ 1*y", 500, seed=1)
    assert data.groupby("group")["z"].count().to_dict() == {"a": 0, "b": 500}


def test_clusters_have_their_own_intercepts_and_slopes():
    data = simulate(SLOPES, 3000, cluster_size=[2, 5, 9], latents=True, seed=1)
    clusters = data.assign(rest=data["y"] - data["true_s"] * data["x"] - 0.5 * data["w"]).groupby("cluster")
    assert clusters.size().tolist() == [2, 5, 9] * 1000
    assert (clusters[["w", "true_s"]].nunique() == 1).all(axis=None)
    assert clusters["rest"].var().mean() == pytest.approx(0.25, abs=0.02)
    assert clusters["rest"].first().var() == pytest.approx(0.65, abs=0.05)
    line = stats.linregress(clusters["w"].first(), clusters["true_s"].first())
    assert (line.intercept, line.slope) == pytest.approx((1, 0.3), abs=0.03)


@pytest.mark.parametrize(("link", "cdf"), [("probit", stats.norm.cdf), ("logit", stats.logistic.cdf)])
def test_ordinal_items_follow_their_thresholds(link, cdf):
    text = "u + b ~ 0.5*x; u | -1*t1 + 1.5*t2; b | 0*t1"
    data = simulate(text, covariates={"x": np.ones(N)}, link=link, seed=1)
    assert_allclose([(data["u"] <= k).mean() for k in (0, 1, 2, 3)], [0, cdf(-1.5), cdf(1), 1], atol=0.01)
    assert data["b"].mean() == pytest.approx(cdf(0.5), abs=0.01)


def test_families_have_their_means_and_variances():
    families = {"p": "poisson", "b": "negative_binomial", "t": "student_t"}
    data = simulate("p + b ~ 1*1; b | 2*shape; t ~~ 4*t; t | 10*df", N, families=families, seed=1)
    assert_allclose(data[["p", "b"]].mean(), np.e, rtol=0.02)
    assert_allclose(data[["p", "b", "t"]].var(), [np.e, np.e + np.e**2 / 2, 5], rtol=0.04)


def test_given_covariates_are_kept_and_dummy_coded():
    given = pd.DataFrame({"arm": ["a", "b", "a", "b"], "age": [1.0, 2, 3, 4]}, index=[7, 7, 3, 1])
    data = simulate("y ~ 10*arm + 1*age; y ~~ 0*y", covariates=given)
    assert data["y"].tolist() == [1, 12, 3, 14] and data.index.equals(given.index)
    assert list(given.columns) == ["arm", "age"]
    assert simulate("y ~ 1*arm + 1*age", 4, covariates=given)["age"].tolist() == [1, 2, 3, 4]
    more = simulate("y ~ 1*arm + 1*age", 200, covariates=given, seed=1)
    assert set(zip(more["arm"], more["age"], strict=True)) == {("a", 1), ("b", 2), ("a", 3), ("b", 4)}


def test_covariates_may_lay_out_groups_and_clusters():
    given = pd.DataFrame({"school": list("abab"), "w": [1.0, 5, 1, 5]})
    text = "level: 1; y ~~ 0*y; level: 2; y ~ 2*w; y ~~ 0*y"
    assert simulate(text, covariates=given, cluster="school")["y"].tolist() == [2, 10, 2, 10]
    assert simulate(text, 2, cluster_size=2, covariates={"w": [1.0, 5]})["y"].tolist() == [2, 2, 10, 10]
    given = pd.DataFrame({"g": list("baba"), "x": [1.0, 2, 1, 2]})
    data = simulate("y ~ c(1, 3)*x; y ~~ 0*y", 5, covariates=given, group="g")
    assert data["y"].tolist() == [1] * 5 + [6] * 5


def test_values_go_missing_at_their_rates_and_a_clusters_value_as_a_whole():
    assert_allclose(simulate("y ~ 1*x", N, missing_rate=0.2, seed=1).isna().mean()[["x", "y"]], [0, 0.2], atol=0.01)
    data = simulate(SLOPES, 1000, cluster_size=3, missing_rate={"w": 0.3}, seed=1)
    assert set(data.groupby("cluster")["w"].count()) == {0, 3} and data["y"].notna().all()


def test_values_drawn_from_the_priors_come_back_and_made_the_data():
    priors = {"regressions": "uniform(2, 3)", "residual_sd": "uniform(0.1, 0.2)"}
    data = simulate("y ~ b*x; twice := 2*b", 5000, from_priors=True, priors=priors, seed=1)
    values = data.attrs["values"]
    assert 2 < values["y ~ x"] < 3 and values["twice"] == 2 * values["y ~ x"]
    residual = data["y"] - values["y ~1"] - values["y ~ x"] * data["x"]
    assert np.mean(residual**2) == pytest.approx(values["y ~~ y"], rel=0.06)


def test_data_with_latents_can_be_fitted_as_they_are():
    data = simulate(SLOPES, 10, cluster_size=4, latents=True, seed=1)
    assert len(semstan.Model(SLOPES.replace("0.5*", ""), data, cluster="cluster").dataset) == 40


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("f =~ x1 + x2", {}, r"f =~ x2 has no value.*0\.5\*x2"),
        ("y ~ x", {}, "y ~ x has no value"),
        ("a ~~ b", {}, "a ~~ b has no value"),
        ("u ~ 1*x; u | t1", {}, r"u \| t1 has no value"),
        ("y ~ 1*x", {"families": {"y": "student_t"}}, r"y \| df has no value"),
        ("u ~ 1*x", {"ordered": ["u"]}, "write its thresholds"),
        ("u | start(1)*t1 + start(0)*t2", {}, "must rise"),
        ("a ~~ 0.9*b + 0.9*c; b ~~ -0.9*c", {}, "not positive definite"),
        ("a ~ 1*b; b ~ 1*a", {}, "feedback loop"),
        ("y ~ 100*1", {"families": {"y": "poisson"}}, "too large"),
        ("y ~ 800*1; y | 5*shape", {"families": {"y": "negative_binomial"}}, "too large"),
        ("y ~ 1*x", {"n": None}, "how many"),
        ("y ~ 1*x", {"n": 2.5}, "whole number"),
        ("y ~ 1*x", {"n": {}}, "name each group"),
        ("y ~ 1*x", {"group": "sex"}, "Name the groups"),
        ("y ~ 1*x", {"cluster_size": 5}, "multilevel"),
        (SLOPES, {}, "counts clusters"),
        ("y ~ 1*x", {"missing_rate": 20}, "below 1"),
        ("y ~ 1*x", {"missing_rate": {"z": 0.1}}, "not a column"),
        ("y ~ 1*age", {"covariates": {"Age": [1, 2]}}, "Did you mean age"),
        ("y ~ 1*x", {"covariates": {"y": [1, 2]}}, "generates"),
        ("y ~ 1*x", {"covariates": {"x": [1, None]}}, "must be complete"),
        ("y ~ 1*x", {"priors": {"residual_sd": "exponential(1)"}}, "from_priors"),
        ("y ~ age*sex", {"from_priors": True}, "column or a label"),
    ],
)
def test_mistakes_are_named(text, keywords, message):
    with pytest.raises(SemstanError, match=message):
        simulate(text, **{"n": 10, "seed": 1} | keywords)
