import pickle

import numpy as np
import pandas as pd
import pytest
from densities import target_of
from fitting import HOLZINGER, assert_same_posterior, by_row, fitted
from prepared import holzinger
from scipy import signal, stats
from scipy.optimize import minimize
from zoo import F, G, H, levels, survey

import semstan
from semstan.inference import chains, initialization, quadrature_order, retry, sampler, warmup
from semstan.planning import marginal


def test_a_regression_has_its_conjugate_posterior():
    frame = holzinger().head(30)
    priors = {"regressions": "normal(0, 1000)", "intercepts": "normal(0, 1000)", "x4 ~~ x4": "inv_gamma(3, 2)[var]"}
    table = by_row(fitted("x4 ~ x1", frame, priors=priors, draws=4000))
    line = stats.linregress(frame.x1, frame.x4)
    squares = ((frame.x4 - line.intercept - line.slope * frame.x1) ** 2).sum()
    variance = stats.invgamma(3 + 14, scale=2 + squares / 2)
    assert table["mean"]["x4 ~~ x4"] == pytest.approx(variance.mean(), rel=0.01)
    assert table["mean"]["x4 ~ x1"] == pytest.approx(line.slope, abs=0.005)
    assert table.sd["x4 ~ x1"] == pytest.approx(np.sqrt(variance.mean() / frame.x1.var() / 29), rel=0.03)


def test_a_seed_reproduces_a_fit_and_the_data_stay_as_they_were():
    frame = survey(["x1"])
    model = semstan.Model(F, frame)
    first, other = (model.sample(draws=50, seed=seed, progress=False).posterior for seed in (7, 8))
    again = pickle.loads(pickle.dumps(model)).sample(draws=50, seed=7, progress=False).posterior
    assert np.array_equal(first.values, again.values) and not np.array_equal(first.values, other.values)
    pd.testing.assert_frame_equal(frame, survey(["x1"]))


def test_moments_give_the_posterior_of_their_rows():
    rows = holzinger().filter(regex=r"^x\d|ageyr")
    moments = semstan.Moments(rows.cov(), n=len(rows), mean=rows.mean())
    model = HOLZINGER + "speed ~ ageyr"
    assert_same_posterior(fitted(model, rows), fitted(model, moments, seed=2))
    of_rows, of_moments = (target_of(semstan.Model(model, data)).data for data in (rows, moments))
    for name, value in of_rows.items():
        assert np.abs(of_moments[name]) == pytest.approx(np.abs(value), abs=1e-8)


@pytest.mark.parametrize("warmup", [0, 60, 150, 700])
def test_chains_draws_thin_and_warmup_are_honoured(warmup):
    posterior = fitted(F, survey(), chains=3, draws=40, thin=2, warmup=warmup).posterior
    assert posterior.values.shape[:2] == (3, 40) and posterior.warmup == warmup


def test_each_chain_starts_at_its_own_inits():
    inits = [{"b": 30.0}, {"b": -30.0, "y1 ~~ y1": 900.0}]
    options = {"chains": 2, "draws": 1, "warmup": 0, "target_accept": 0.8}
    first, second = np.ravel(fitted("y1 ~ b*z", survey(), inits=inits, **options).draws("b"))
    assert first > 10 and second < -10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"chains": 0}, "chains"),
        ({"draws": 1.5}, "draws"),
        ({"seed": -1}, "seed"),
        ({"target_accept": 1}, "target_accept"),
        ({"backend": "cmdstn"}, "cmdstan"),
        ({"inits": {"f =~ x9": 1}}, "x9"),
        ({"inits": {"f =~ x1": 1}}, "fixed"),
        ({"inits": {"x1 ~~ x1": -1}}, "x1 ~~ x1"),
        ({"inits": [{}]}, "4 chains"),
        ({"draw": 10}, "draw"),
    ],
)
def test_bad_settings_are_refused_in_the_users_terms(options, words):
    with pytest.raises(semstan.SemstanError, match=words):
        fitted(F, survey(), **options)


def test_a_posterior_needs_data():
    with pytest.raises(semstan.SemstanError, match="needs data"):
        semstan.fit(F)


@pytest.mark.parametrize("options", [{}, {"group": "site", "group_equal": ["loadings", "intercepts"]}])
def test_a_calendar_year_samples_as_well_as_a_centred_covariate(options):
    frame = survey().assign(age=lambda d: d.age - 40)
    centred, year = (fitted(F + "f ~ age", data, **options) for data in (frame, frame.assign(age=frame.age + 2000)))
    steps = [fit.posterior.sample_stats["n_steps"].mean() for fit in (centred, year)]
    assert year.diagnostics.converged and steps[1] < 2 * steps[0]
    if not options:  # with groups, the latent means at year 0 are other parameters under other priors
        assert_same_posterior(centred, year, rows="op != '~1'")


def test_rows_keep_whatever_they_have_and_dropped_ones_are_counted():
    frame = survey()
    frame.loc[frame.site == "north", "x1"] = frame.x1.mask(frame.index % 2 == 0)
    frame.loc[[0, 1], ["x1", "x2", "x3"]] = np.nan
    fit = fitted(F, frame, group="site", group_equal=["loadings"], draws=200)
    assert len(fit.model.dataset) == len(frame) - 2
    assert f"{len(frame) - 2} rows used" in fit.summary() and "2 dropped" in fit.summary()


def test_a_row_without_any_ordinal_answer_still_informs_the_rest():
    frame = survey()
    frame.loc[:99, ["ox1", "ox2"]] = np.nan
    fit = fitted("f =~ x1 + x2 + ox1 + ox2", frame, ordered=["ox1", "ox2"], draws=150)
    assert len(fit.model.dataset) == len(frame)
    assert by_row(fit).sd["x1 ~1"] == pytest.approx(frame.x1.sem(), rel=0.15)


def test_rows_with_a_missing_covariate_are_kept_and_remove_the_bias_of_deletion():
    frame = semstan.simulate("y ~ 1*x + 0.5*z", 3000, seed=1)
    frame.loc[frame.y > 0.3, "x"] = np.nan
    kept, listwise = (fitted("y ~ x + z", frame, missing=way, draws=300) for way in ("model", "listwise"))
    assert by_row(kept)["mean"]["y ~ x"] == pytest.approx(1, abs=0.08)
    assert by_row(listwise)["mean"]["y ~ x"] < 0.7
    assert kept.model.n_parameters == 4 and "They are kept" in " ".join(str(kept.summary()).split())


def test_imputed_frames_are_pooled_and_judged_one_by_one():
    frames = [survey().assign(y1=lambda d, shift=shift: d.y1 + shift) for shift in (0, 1, 2)]
    fit = fitted("y1 ~ z", frames)
    alone = by_row(fitted("y1 ~ z", frames[1]))
    assert fit.diagnostics.converged
    assert by_row(fit)["mean"]["y1 ~1"] == pytest.approx(alone["mean"]["y1 ~1"], abs=0.01)
    assert by_row(fit).sd["y1 ~1"] == pytest.approx(np.hypot(alone.sd["y1 ~1"], np.std([0, 1, 2])), rel=0.02)


def test_approximate_invariance_lies_between_equal_and_free():
    frame = survey().assign(x2=lambda d: d.x2 * np.where(d.site == "west", 1.6, 1))
    gaps = []
    for options in ({"group_similar": {"loadings": 0.01}}, {"group_similar": {"loadings": 0.1}}, {}):
        table = by_row(fitted(F, frame, group="site", draws=300, **options))["mean"]
        gaps.append(table["f =~ x2 [west]"] - table["f =~ x2 [north]"])
    assert 0 < gaps[0] < 0.02 < gaps[1] < gaps[2] - 0.05


def mixed_model(frame):
    """Generalized least squares at the variances that maximize the dense likelihood."""
    x, same = np.c_[np.ones(len(frame)), frame.z], (frame.school.to_numpy()[:, None] == frame.school.to_numpy()) * 1.0

    def solve(log_variances):
        cov = np.exp(log_variances[0]) * np.eye(len(x)) + np.exp(log_variances[1]) * same
        information = x.T @ np.linalg.solve(cov, x)
        beta = np.linalg.solve(information, x.T @ np.linalg.solve(cov, frame.y1))
        return (
            -stats.multivariate_normal(x @ beta, cov).logpdf(frame.y1),
            beta,
            np.diag(np.linalg.inv(information)) ** 0.5,
        )

    return solve(minimize(lambda v: solve(v)[0], [0, 0], method="L-BFGS-B", tol=1e-6).x)[1:]


@pytest.mark.parametrize("between", ["y1 ~ 1", ""])
def test_a_bare_between_level_with_clusters_of_one_agrees_with_a_mixed_model(between):
    frame = survey(clusters=30)
    frame.loc[frame.school < 8, "z"] = 1.0
    frame.loc[:9, "school"] = range(100, 110)
    table = by_row(fitted(levels("y1 ~ z", between), frame, cluster="school")).loc[
        ["y1 ~1 [between]", "y1 ~ z [within]"]
    ]
    beta, se = mixed_model(frame)
    assert (abs(table["mean"] - beta) < 0.3 * se).all() and table.sd.to_numpy() == pytest.approx(se, rel=0.12)


def test_group_equal_holds_at_both_levels():
    fit = fitted(
        levels("y1 ~ z", "y1 ~ w1"), survey(), cluster="school", group="site", group_equal=["regressions"], draws=100
    )
    table = by_row(fit)["mean"]
    assert table["y1 ~ z [north, within]"] == table["y1 ~ z [west, within]"]
    assert table["y1 ~ w1 [north, between]"] == table["y1 ~ w1 [west, between]"]


def test_a_three_way_product_is_honoured_in_a_two_level_model():
    frame = semstan.simulate(levels("y ~ 0.4*a:b:c", "y ~~ 0.3*y"), 50, cluster_size=10, seed=1)
    table = by_row(fitted(levels("y ~ a:b:c", "y ~~ y"), frame, cluster="cluster", draws=200))
    assert table["mean"]["y ~ a:b:c [within]"] == pytest.approx(0.4, abs=0.12)


@pytest.mark.parametrize(("clusters", "seed"), [(5, 1), (8, 2), (60, 3)])
def test_few_clusters_and_variances_near_zero_do_not_diverge(clusters, seed):
    population = levels('y ~ rv("s")*x', "y ~~ 0.05*y\ns ~~ 0.0001*s\ns ~ 0.5*1")
    frame = semstan.simulate(population, clusters, cluster_size=12, seed=seed)
    fit = fitted(levels('y ~ rv("s")*x', "y ~~ s"), frame, cluster="cluster")
    assert fit.diagnostics.converged and not fit.posterior.sample_stats["diverging"].any()


def test_two_modes_of_like_height_are_reported():
    # A bound on a path that is 0 in the data does not tell the factor from its mirror image.
    frame = semstan.simulate("f =~ 1*x1 + 1*x2 + 1*x3\ny ~ 0*f", 400, seed=1)
    items = frame[["x1", "x2", "x3"]]
    frame["y"] -= items @ np.linalg.lstsq(items, frame.y)[0]
    fit = fitted("f =~ x1 + x2 + x3\ny ~ b*f\nb > 0", frame, identification="standardized", draws=200)
    assert not fit.diagnostics.converged
    assert any("modes of like height" in note for note in fit.posterior.notes)


def test_sampling_takes_over_where_quadrature_is_too_coarse(monkeypatch):
    model, frame = F + G + H + "h ~ f*g", survey(clusters=15)
    exact = fitted(model, frame, draws=450)
    monkeypatch.setitem(marginal.PERSON_ORDERS, 1, (2, 3, 4))
    monkeypatch.setattr(quadrature_order, "error_between", lambda coarse, fine: 1.0)
    sampled = fitted(model, frame, draws=450)
    assert "sampled for each person" in " ".join(sampled.stan_code.replace("//", "").split())
    assert any("Quadrature" in note for note in sampled.posterior.notes)
    assert_same_posterior(exact, sampled)


def test_a_rule_that_fails_over_the_draws_is_refined(monkeypatch):
    monkeypatch.setattr(initialization, "refined", lambda target, adaptation, points: target.with_rule(adaptation, 3))
    monkeypatch.setattr(warmup, "regime", lambda initial, rng: warmup.NORMAL)
    frame = semstan.simulate("f =~ 1*x1 + 0.6*x2 + 0.6*x3\ny ~ 0.2*f + 0.6*f:f", 100, seed=2)
    fit = fitted("f =~ x1 + x2 + x3\ny ~ f + f:f", frame, draws=100, chains=2)
    assert any("refined and run again" in note for note in fit.posterior.notes)


def test_a_near_miss_extends_the_chains_and_keeps_the_first_run(monkeypatch):
    first = fitted("y1 ~ z", survey()).posterior
    monkeypatch.setattr(retry, "R_HAT_LIMIT", 0.9)
    monkeypatch.setattr("semstan.inference.chains.ALLOWANCE", 0)  # as for a costly model
    extended = fitted("y1 ~ z", survey()).posterior
    assert extended.notes == (retry.EXTENDED,) and extended.values.shape == first.values.shape
    assert np.array_equal(extended.values[:, :500], first.values[:, np.arange(1000) % 4 < 2])
    assert extended.values[:, 500:].mean(axis=(0, 1)) == pytest.approx(first.values.mean(axis=(0, 1)), abs=0.02)


def test_a_near_miss_by_chance_costs_a_quarter_more(monkeypatch):
    first = fitted("y1 ~ z", survey()).posterior
    verdicts = iter([retry.Retry(None, 2, retry.EXTENDED, extends=True), None])
    monkeypatch.setattr("semstan.inference.chains.retry_for", lambda *arguments: next(verdicts))
    extended = fitted("y1 ~ z", survey()).posterior
    assert np.array_equal(extended.values[:, :800], first.values[:, np.arange(1000) % 10 < 8])
    assert extended.values.shape == first.values.shape


def test_a_metric_in_blocks_gives_the_posterior_of_a_dense_one(monkeypatch):
    options = {"group": "site", "group_equal": ["loadings"], "chains": 2, "draws": 600}
    dense = fitted(F, survey(), **options)
    monkeypatch.setattr(sampler, "MOST_DENSE", 0)
    blocks = fitted(F, survey(), **options)
    assert not np.array_equal(dense.posterior.values, blocks.posterior.values)
    assert blocks.stan_code == dense.stan_code
    assert_same_posterior(dense, blocks)


def test_latents_that_would_fill_the_memory_are_drawn_a_stretch_at_a_time(monkeypatch):
    model, frame, options = "level: 1\ncy1 ~ z\nlevel: 2\ncy1 ~ w1", survey(), {"chains": 2, "draws": 350, "thin": 2}
    options |= {"cluster": "school", "families": {"cy1": "poisson"}}
    whole = fitted(model, frame, **options)
    monkeypatch.setattr(chains, "MOST_VALUES_HELD", 1)
    pieces = fitted(model, frame, **options)
    first, second = whole.posterior.values, pieces.posterior.values
    assert first.shape == second.shape and np.array_equal(first[:, :50], second[:, :50])
    assert not np.array_equal(first[:, 50], second[:, 50])
    assert_same_posterior(whole, pieces)


@pytest.mark.parametrize(("stickiness", "apart", "well"), [(0.3, 0, True), (0.8, 0, False), (0.3, 2, False)])
def test_warmup_ends_early_only_if_chains_move_freely_and_agree(stickiness, apart, well):
    points = np.random.default_rng(1).standard_normal((4, 200, 3))
    points[..., 0] = signal.lfilter([1], [1, -stickiness], points[..., 0]) + apart * np.eye(4, 1)
    assert warmup.mixes_well(points) == well


@pytest.mark.parametrize("options", [{"ordered": ["ox3"]}, {"families": {"ox3": "poisson"}}])
def test_the_conditional_form_takes_an_item_that_one_group_was_not_asked(options):
    frame = survey().query("site != 'west'")
    frame["ox3"] = frame.ox3.where(frame.site == "north")
    equal = (
        ["loadings", "thresholds", "intercepts", "residuals"] if "ordered" in options else ["loadings", "intercepts"]
    )
    options = options | {"group": "site", "group_equal": equal, "chains": 2, "draws": 500}
    marginal, conditional = (
        fitted("f =~ x1 + x2 + x4 + ox3", frame, form=f, **options) for f in ("marginal", "conditional")
    )
    assert_same_posterior(marginal, conditional)


def test_a_start_may_put_an_answer_far_out_through_an_outlying_covariate():
    frame = survey(clusters=12)
    frame.loc[0, ["z", "ox4"]] = -99, 1
    model = "f =~ ox1 + ox4; g =~ om1 + om4; ox4 ~ z"
    options = {"chains": 1, "draws": 20, "warmup": 20, "target_accept": 0.8}
    fit = fitted(model, frame, ordered=True, missing_codes=[], inits={"ox4 ~ z": 0.5}, **options)
    assert np.isfinite(fit.posterior.sample_stats["lp"]).all()
