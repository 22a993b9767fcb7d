import arviz_base
import arviz_stats
import numpy as np
import pytest
from made_up_fits import SCHOOLS, made_up, noise
from scipy import special, stats
from three_factors import THREE_FACTORS, quick_fit, schools_fit
from zoo import survey

import semstan
from semstan.results.checks import units

FACTOR = "f =~ x1 + x2 + x3"
MIXED = "level: 1\ny1 ~ x1\nlevel: 2\ny1 ~ 1"


def factor_density(fit, rows):
    """Draws × rows, from the dense covariance matrix."""
    names = ["x1", "x2", "x3"]
    loadings, means, variances = (
        np.column_stack([fit.draws(form.format(name)) for name in names]) for form in ("f =~ {}", "{} ~1", "{0} ~~ {0}")
    )
    cov = fit.draws("f ~~ f")[:, None, None] * loadings[:, :, None] * loadings[:, None] + variances[:, None] * np.eye(3)
    gaps = rows[names].to_numpy() - means[:, None]
    squares = ((gaps @ np.linalg.inv(cov)) * gaps).sum(axis=-1)
    return -(np.linalg.slogdet(2 * np.pi * cov)[1][:, None] + squares) / 2


def test_it_agrees_with_exact_refits():
    frame = SCHOOLS.iloc[:20]
    priors = {"intercepts": "normal(5, 5)", "regressions": "normal(0, 2)", "residual_sd": "exponential(0.5)"}
    result, exact = quick_fit("x1 ~ x3", frame, priors=priors, draws=2000).loo(), []
    for index, row in frame.iterrows():
        fit = quick_fit("x1 ~ x3", frame.drop(index), priors=priors)
        mean, sd = fit.draws("x1 ~1") + fit.draws("x1 ~ x3") * row.x3, np.sqrt(fit.draws("x1 ~~ x1"))
        exact.append(np.log(stats.norm.pdf(row.x1, mean, sd).mean()))
    assert result.pointwise.elpd.tolist() == pytest.approx(exact, abs=0.2)
    assert result.elpd == pytest.approx(sum(exact), abs=0.3) and result.p > 2


@pytest.mark.slow
def test_a_factor_model_agrees_with_exact_refits():
    frame = SCHOOLS.iloc[:40]
    priors = {"intercepts": "normal(5, 5)", "loadings": "normal(1, 0.5)"}
    priors |= {"residual_sd": "gamma(4, 4)", "latent_sd": "gamma(4, 4)"}
    result = quick_fit(FACTOR, frame, priors=priors, draws=2000).loo()
    refits = [factor_density(quick_fit(FACTOR, frame.drop(k), priors=priors), frame.loc[[k]]) for k in frame.index]
    assert result.elpd == pytest.approx(sum(np.log(np.exp(each).mean()) for each in refits), abs=0.5)


def test_it_is_arvizs_estimate_on_the_marginal_likelihood_in_batches_of_any_size(monkeypatch):
    frame = SCHOOLS.iloc[:80].set_index("id")
    fit = made_up(FACTOR, frame, {"x1 ~1": 5, "x2 ~1": 6, "x3 ~1": 2.3}, sd=0.08, form="conditional")
    density = factor_density(fit, frame).reshape(4, 250, -1)
    tree = arviz_base.from_dict({"posterior": {"a": density[..., 0]}, "log_likelihood": {"y": density}})
    theirs = arviz_stats.loo(tree, pointwise=True, reff=1.0)
    monkeypatch.setattr(units, "NUMBERS_AT_ONCE", 25_000)
    ours = fit.loo()
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p), abs=0.01)
    assert ours.pointwise.index.equals(frame.index) and ours.integration_error == 0
    assert ours.pointwise.elpd.to_numpy() == pytest.approx(theirs.elpd_i.to_numpy(), abs=1e-3)


def test_two_levels_leave_out_whole_clusters():
    frame = survey(clusters=12)
    fit = made_up(MIXED, frame, sd=1e-6, cluster="school")
    result = fit.loo()
    assert (result.unit, result.n_data_points) == ("cluster", 12)
    for school, rows in frame.groupby("school"):
        density = stats.multivariate_normal(0.5 + 0.4 * rows.x1, 1 + np.eye(len(rows))).logpdf(rows.y1)
        assert result.pointwise.elpd[school] == pytest.approx(density, abs=1e-4)


def test_items_are_integrated_over_their_factor_with_the_error_reported():
    frame = (noise("a b d")[["a", "b", "d"]] > 0).astype(int)
    options = {"ordered": True, "link": "logit", "identification": "standardized"}
    result = made_up("f =~ a + b + d", frame, sd=1e-6, draws=30, **options).loo()
    theta = np.linspace(-8, 8, 401)
    right, score = special.expit(0.8 * theta + 1), frame.sum(axis=1).to_numpy()[:, None]
    exact = np.log((right**score * (1 - right) ** (3 - score)) @ stats.norm.pdf(theta) * 0.04)
    assert result.pointwise.elpd.to_numpy() == pytest.approx(exact, abs=1e-3)
    assert 0 < result.integration_error < 0.5 and "Integrating out" in str(result)


def test_an_influential_row_is_named():
    frame = SCHOOLS.iloc[:25].set_index("id")
    frame.loc[7, ["x1", "x3"]] = 30, 15
    assert "most influential: 7 (" in str(quick_fit("x1 ~ x3", frame).loo())


def test_the_better_model_comes_first_whatever_the_order_of_the_rows():
    single = "g =~ " + " + ".join(f"x{j}" for j in range(1, 10))
    one = quick_fit(single, SCHOOLS.sample(frac=1, random_state=0))
    table = semstan.compare(one=one, three=schools_fit())
    gaps = one.loo().pointwise.elpd - schools_fit().loo().pointwise.elpd
    assert table.index.tolist() == ["three", "one"] and table.weight["three"] > 0.9
    assert table.loc["one", ["elpd_diff", "dse"]].tolist() == pytest.approx([gaps.sum(), gaps.std(ddof=0) * 301**0.5])


def test_clusters_of_many_rows_get_stacking_weights():
    frame = noise("y1 x1", rows=12_000)
    fits = [made_up(MIXED, frame, {"y1 ~ x1": slope}, sd=1e-3, draws=30, cluster="c") for slope in (0.4, 0)]
    assert semstan.compare(*fits).weight.to_dict() == pytest.approx({"model 2": 1, "model 1": 0}, abs=1e-3)


DATA = noise("y1 x1").assign(n=np.arange(120) % 3)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (("y1 ~ x1", DATA, {}), ("y1 ~ x1", DATA.iloc[1:], {}), "120 and 119 rows"),
        (("y1 ~ x1", DATA, {}), ("y1 ~ x1", DATA.assign(y1=2 * DATA.y1), {}), "values of y1 differ"),
        (("y1 ~ x1", DATA, {}), ("y1 ~ x1\nx1 ~~ x1", DATA, {}), "only one has x1"),
        (("n ~ x1", DATA, {}), ("n ~ x1", DATA, {"ordered": ["n"]}), "a probability, and the other a density"),
        (("y1 ~ x1", DATA, {}), (MIXED, DATA, {"cluster": "c"}), "whole clusters"),
        ((MIXED, DATA.assign(c=DATA.index % 12), {"cluster": "c"}), (MIXED, DATA, {"cluster": "c"}), "clusters differ"),
    ],
)
def test_fits_to_different_data_are_refused(first, second, reason):
    fits = [made_up(text, data, sd=0.01, **options) for text, data, options in (first, second)]
    with pytest.raises(semstan.SemstanError, match=reason):
        semstan.compare(*fits)


def test_other_covariates_links_and_discrete_families_can_be_compared():
    choices = [("n ~ x1", {"ordered": ["n"]}), ("n ~ y1", {"families": {"n": "poisson"}})]
    assert len(semstan.compare([made_up(text, DATA, sd=0.01, draws=30, **own) for text, own in choices])) == 2


@pytest.mark.parametrize(
    ("rows", "slope", "caution"), [(60, 0.4, "N < 100"), (300, 0.001, "|elpd_diff| < 4"), (300, 2.0, "")]
)
def test_a_comparison_keeps_the_cautions_of_arviz(rows, slope, caution):
    fits = [made_up("y ~ x", noise("x y", rows), {"y ~ x": value}, sd=0.01, draws=30) for value in (0.0, slope)]
    table = semstan.compare(fits)
    assert table.diag_diff.tolist() == ["", caution]
    assert table.p_worse.iloc[1] == pytest.approx(stats.norm.cdf(-table.elpd_diff.iloc[1] / table.dse.iloc[1]))


def test_what_cannot_be_cross_validated_is_refused():
    with pytest.raises(semstan.SemstanError, match="not enough for cross-validation"):
        made_up(THREE_FACTORS, semstan.Moments(SCHOOLS.filter(regex="^x").cov(), n=301), sd=0.01).loo()
    with pytest.raises(semstan.SemstanError, match="two or more fits"):
        semstan.compare(schools_fit())
    with pytest.raises(semstan.SemstanError, match="model 2 is of type str"):
        semstan.compare(schools_fit(), "other")


def test_among_many_rows_only_the_influential_are_smoothed(monkeypatch):
    frame = SCHOOLS.iloc[:80].copy()
    frame.loc[0, "x1"] = 14
    fit = made_up(FACTOR, frame, {"x1 ~1": 5, "x2 ~1": 6, "x3 ~1": 2.3}, sd=0.03)
    smoothed = fit.loo().pointwise
    monkeypatch.setattr("semstan.results.checks.loo.MANY_UNITS", 50)
    result = fit.loo()
    assert result.pointwise.elpd.to_numpy() == pytest.approx(smoothed.elpd.to_numpy(), abs=1e-3)
    assert result.pointwise.pareto_k[0] == smoothed.pareto_k[0] and result.pointwise.pareto_k.isna().sum() > 60
    assert "need no Pareto k" in str(result)
    monkeypatch.setattr("semstan.results.checks.loo.EVEN", 100)
    table, result = semstan.compare(fit, fit), fit.loo()
    assert table.high_k.tolist() == [0, 0] and "Every" not in str(result)
    assert table.monte_carlo_error.tolist() == [result.monte_carlo_error] * 2
