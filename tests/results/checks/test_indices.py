from functools import cache

import numpy as np
import pandas as pd
import pytest
from made_up_fits import SCHOOLS, made_up, noise
from scipy import stats
from three_factors import THREE_FACTORS, quick_fit, schools_fit, with_missing

import semstan
from semstan.results.checks.normal import Normal
from semstan.results.checks.sufficient import SufficientStatistics

ITEMS = [f"x{number}" for number in range(1, 10)]


@cache
def incomplete_fit():
    return quick_fit(THREE_FACTORS, with_missing())


def test_the_three_factor_model_has_lavaans_indices_and_a_p_value_near_zero():
    table = schools_fit().fit_indices()
    assert table["mean"].to_numpy() == pytest.approx([0.092, 0.931, 0.896, 0.065], abs=0.01)
    assert (table["lower"] < table["median"]).all() and (table["median"] < table["upper"]).all()
    assert table.attrs["chi_square"] == pytest.approx(85.306, abs=1.5)
    assert (table.attrs["baseline_chi_square"], table.attrs["baseline_df"]) == pytest.approx((918.852, 36), abs=1e-3)
    assert schools_fit().ppp() < 0.005


@pytest.mark.parametrize(
    ("extra", "options", "rmsea", "baseline"),
    [
        ("", {"group": "school", "group_equal": ["loadings"]}, 0.093, (957.769, 72)),
        ("\nvisual + textual + speed ~ sex + ageyr", {}, 0.080, (989.908, 54)),
    ],
)
def test_groups_and_covariates_are_counted_as_lavaan_counts_them(extra, options, rmsea, baseline):
    table = quick_fit(THREE_FACTORS + extra, SCHOOLS, **options).fit_indices()
    assert table.loc["BRMSEA", "mean"] == pytest.approx(rmsea, abs=0.006)
    assert (table.attrs["baseline_chi_square"], table.attrs["baseline_df"]) == pytest.approx(baseline, abs=1e-3)


def test_missing_values_give_lavaans_full_information_figures():
    table, worst = (
        incomplete_fit().fit_indices(),
        incomplete_fit().residuals(draws=100).nsmallest(1, "residual").iloc[0],
    )
    assert table.attrs["baseline_chi_square"] == pytest.approx(753.350, abs=2e-3)
    assert table["mean"].to_numpy()[:2] == pytest.approx([0.078, 0.939], abs=0.007)
    assert (worst.lhs, worst.rhs, worst.observed) == ("x2", "x7", pytest.approx(-0.0631, abs=2e-4))


def test_with_missing_values_a_wrong_model_is_still_found_out():
    assert incomplete_fit().ppp() < 0.02


@pytest.mark.parametrize("source", [schools_fit, incomplete_fit])
def test_data_from_the_fitted_model_are_not_extreme(source):
    simulated = source().predictive(draws=1).loc[0]
    fit = quick_fit(THREE_FACTORS, simulated)
    assert 0.05 < fit.ppp() < 0.95
    assert fit.fit_indices().loc["BRMSEA", "mean"] < 0.05


def test_values_missing_at_random_are_not_taken_for_misfit():
    frame = semstan.simulate("f =~ 1*a + 1*b + 1*c + 1*d", 3000, seed=2)
    frame.loc[frame.a > 0, "b"] = np.nan
    fit = quick_fit("f =~ a + b + c + d", frame)
    assert 0.05 < fit.ppp() < 0.95
    assert fit.residuals().residual.abs().max() < 0.04


def test_an_incomplete_dummy_changes_neither_the_degrees_of_freedom_nor_the_verdict():
    covariates = pd.DataFrame({"x": np.arange(600) % 10 // 9, "z": np.random.default_rng(0).normal(size=600)})
    frame = semstan.simulate("f =~ 1*a + 1*b + 1*c\nf ~ 1*x + 0.3*z", covariates=covariates, seed=3)
    fit = quick_fit("f =~ a + b + c\nf ~ x + z", frame.assign(x=frame.x.mask(frame.index % 7 == 0)))
    figures = fit.fit_indices().attrs
    assert (figures["df"], figures["baseline_df"]) == (pytest.approx(4, abs=0.8), 9)
    assert 0.05 < fit.ppp() < 0.95
    assert {"x", "z"} not in [{row.lhs, row.rhs} for row in fit.residuals().itertuples()]


def test_sufficient_statistics_have_the_likelihood_and_the_replicates_of_all_rows():
    rng = np.random.default_rng(0)
    design, table = np.column_stack([np.ones(60), 2000 + rng.normal(size=60)]), rng.normal(size=(60, 3))
    table[:25, 0], table[25:28, 1:] = np.nan, np.nan
    slopes, cov = np.array([[-200, 0.1], [1, 0], [0, 0]]), 0.5 + np.diag([1.0, 2, 0.5])
    data, normal = SufficientStatistics.of(design, table), Normal(slopes[None], cov[None])
    dense = sum(
        stats.multivariate_normal(mean[seen], cov[seen][:, seen]).logpdf(row[seen])
        for row, mean, seen in zip(table, design @ slopes.T, ~np.isnan(table), strict=True)
    )
    assert data.table.shape[1] < 20 and data.log_likelihood(normal)[0] == pytest.approx(dense)

    many = Normal(*(np.repeat(array, 3000, axis=0) for array in normal))
    short = data.discrepancy(data.replicated(many, rng), many.cov)
    rows = SufficientStatistics(design.T, table.T, np.ones(60), np.full((3, 60), np.nan))
    assert stats.ks_2samp(short, rows.discrepancy(rows.replicated(many, rng), many.cov)).pvalue > 0.01


def test_residuals_are_the_observed_less_the_implied_correlations():
    table = schools_fit().residuals()
    observed, implied = SCHOOLS[ITEMS].corr(), schools_fit().implied().correlation
    # The known faults of this model: x9 belongs to visual too, and x7 and x8 share more than speed.
    assert len(table) == 36 and {"x1x9", "x7x8"} <= set((table.lhs + table.rhs)[:5])
    assert table.observed.tolist() == pytest.approx([observed.loc[row.lhs, row.rhs] for row in table.itertuples()])
    assert table.expected.tolist() == pytest.approx([implied.loc[row.lhs, row.rhs] for row in table.itertuples()])


def test_a_published_matrix_is_checked_as_its_rows_are():
    fit = quick_fit(THREE_FACTORS, semstan.Moments(SCHOOLS[ITEMS].cov(), n=301))
    assert fit.fit_indices()["mean"].to_numpy() == pytest.approx(schools_fit().fit_indices()["mean"], abs=0.007)
    assert fit.ppp() < 0.005


def test_the_noise_of_imputation_is_not_taken_for_misfit():
    rng, names = np.random.default_rng(4), list("abcdef")
    cov = 1 + np.eye(6)
    frame = pd.DataFrame(rng.multivariate_normal(np.zeros(6), cov, 400), columns=names)
    frames = [frame.copy() for _ in range(4)]
    for each in frames:
        for rows, lost in ((slice(0, 200), [0, 1, 2]), (slice(200, 300), [3, 4])):
            kept = [place for place in range(6) if place not in lost]
            weights = np.linalg.solve(cov[np.ix_(kept, kept)], cov[np.ix_(kept, lost)])
            rest = cov[np.ix_(lost, lost)] - cov[np.ix_(lost, kept)] @ weights
            mean = frame.iloc[rows, kept].to_numpy() @ weights
            each.iloc[rows, lost] = mean + rng.multivariate_normal(np.zeros(len(lost)), rest, len(mean))
    fit = quick_fit("g =~ " + " + ".join(names), frames)
    alone = np.mean([quick_fit(fit.model.text, each).fit_indices().attrs["chi_square"] for each in frames])
    assert fit.fit_indices().attrs["chi_square"] < alone - 2
    assert 0.1 < fit.ppp() < 0.95


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        ("u ~ a\nb ~ u", {"ordered": ["u"], "link": "logit"}, "the logit item u as a predictor"),
        ("a ~ b\nu ~ a + a:b", {"ordered": ["u"]}, "the product a:b beside ordinal items"),
        ("f =~ u + a + b\na ~~ v*a\nv :~ d", {"ordered": ["u"]}, "a moderated a ~~ a, which differs between rows"),
        ("f =~ u + a + b\na ~~ v*a\nv :~ d", {}, "a moderated a ~~ a, which differs between rows"),
        ("level: 1\nu ~ b\nlevel: 2\nu ~~ u", {"cluster": "c", "ordered": ["u"]}, "ordinal items at two levels"),
        ("f =~ u + a + b", {"families": {"u": "poisson"}}, "the poisson outcome u"),
        ("f =~ a + b + u\nd ~ f + f:f", {}, "the product f:f"),
        ('level: 1\na ~ rv("s")*b\nlevel: 2\na ~ 1', {"cluster": "c"}, "the random coefficient s"),
    ],
)
def test_indices_are_refused_where_they_are_not_valid(text, options, named):
    fit = made_up(text, noise("a b d").assign(u=np.arange(120) % 3), sd=0.01, **options)
    with pytest.raises(semstan.SemstanError, match=f"not valid for a model with {named}.*ppp"):
        fit.fit_indices()


def test_chains_that_disagree_are_not_taken_for_a_saturated_model():
    apart = np.repeat([[0.8], [-0.8]], 100, axis=1)
    fit = made_up("f =~ x4 + x5 + x6 + x1", SCHOOLS, {"f =~ x5": 3 * apart}, sd=0.2, chains=2, draws=100)
    with pytest.raises(semstan.SemstanError, match=r"only 12 parameters for 14 .* chains may disagree"):
        fit.fit_indices()


def test_a_saturated_model_has_a_p_value_but_no_indices():
    fit = quick_fit("x1 ~ x2*x3", SCHOOLS)
    assert 0.4 < fit.ppp() < 0.6
    with pytest.raises(semstan.SemstanError, match="5 parameters for 5 means"):
        fit.fit_indices()


def test_checks_are_seeded_and_need_a_posterior():
    fit = made_up("f =~ a + b + d", noise("a b d"), sd=0.05)
    assert fit.residuals().equals(fit.residuals()) and not fit.residuals().equals(fit.residuals(seed=1))
    with pytest.raises(semstan.SemstanError, match="priors alone"):
        made_up("f =~ a + b + d", noise("a b d"), sd=0.05, posterior={"prior_only": True}).ppp()
    with pytest.raises(semstan.SemstanError, match="draws must be a whole number"):
        fit.ppp(draws=0.5)


@pytest.mark.parametrize("check", [semstan.Fit.ppp, semstan.Fit.fit_indices, semstan.Fit.residuals])
def test_too_few_draws_are_refused(check):
    with pytest.raises(semstan.SemstanError, match="at least 20 draws, not 1"):
        check(schools_fit(), draws=1)
