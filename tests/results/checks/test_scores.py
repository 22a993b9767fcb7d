import tracemalloc

import numpy as np
import pandas as pd
import pytest
from made_up_fits import SCHOOLS, made_up, noise
from scipy import special, stats
from three_factors import quick_fit
from zoo import survey, zoo_arguments

import semstan
from semstan.ir.table import WITHIN
from semstan.results.checks import units
from semstan.results.checks.draws import balanced

FACTOR = "f =~ a + b + d"
LOADINGS = np.array([1, 0.8, 0.8])
MIXED = "level: 1\ny1 ~ x1\nlevel: 2\ny1 ~ 1"
SLOPES = 'level: 1\nf =~ y1 + y2 + y3\ny1 ~ rv("s")*x1\nlevel: 2\ny1 ~~ s'


def test_scores_are_the_regression_formulas_on_the_frames_index():
    frame = noise("a b d", rows=1200).rename(index="p{}".format)
    table = made_up(FACTOR, frame).scores()
    variance = 1 / (1 + LOADINGS @ LOADINGS)
    assert table.index.equals(frame.index) and list(table) == ["f", "f_sd", *(f"f_pv{k}" for k in range(1, 6))]
    assert table.f.to_numpy() == pytest.approx((frame[["a", "b", "d"]] - 0.5).to_numpy() @ LOADINGS * variance)
    assert table.f_sd.to_numpy() == pytest.approx(variance**0.5)
    assert stats.kstest((table.f_pv2 - table.f) / table.f_sd, "norm").pvalue > 0.01


def forms_agree(text, frame, **options):
    conditional, marginal = (quick_fit(text, frame, form=form, **options) for form in ("conditional", "marginal"))
    assert conditional.posterior.latents
    for node, draws in conditional.posterior.latents.items():
        table = marginal.scores(level=node.level, plausible=0)
        if node.name in table:
            mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
            assert np.sqrt(np.mean(((table[node.name] - mean) / sd) ** 2)) < 0.12
            assert (table[f"{node.name}_sd"] / sd).mean() == pytest.approx(1, abs=0.06)
        else:
            assert node.level == WITHIN and node.name in frame


def test_scores_match_the_latents_that_the_conditional_form_samples():
    forms_agree("f =~ x4 + x5 + x6", SCHOOLS.iloc[:100])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["graded", "random_slope", "square"])
def test_scores_of_other_kinds_match_the_sampled_latents(name):
    text, frame, options = zoo_arguments(name, clusters=20)
    forms_agree(text, frame.assign(age=frame.age - 40), draws=1500, **options)


def test_shuffling_rows_changes_no_score(monkeypatch):
    frame = survey(["y2"], clusters=15).assign(school=lambda own: "s" + own.school.astype(str))
    first = made_up(SLOPES, frame, sd=0.02, draws=5, cluster="school")
    second = made_up(SLOPES, frame.sample(frac=1, random_state=1), sd=0.02, draws=5, cluster="school")
    whole = {level: first.scores(level=level, plausible=0) for level in ("within", "between")}
    assert set(whole["between"].index) == set(frame.school) and {"s", "y1", "s_sd"} <= set(whole["between"])
    monkeypatch.setattr(units, "NUMBERS_AT_ONCE", 200)
    for level, table in whole.items():
        pd.testing.assert_frame_equal(second.scores(level=level, plausible=0).loc[table.index], table)


def test_cluster_effects_are_shrunken_means():
    frame = survey(clusters=15)
    table = made_up(MIXED, frame, cluster="school").scores()
    gaps = (frame.y1 - 0.4 * frame.x1).groupby(frame.school)
    assert table.y1.sort_index().to_numpy() == pytest.approx((0.5 + gaps.sum()) / (1 + gaps.size()))


def test_scores_turn_with_their_factor():
    frame = SCHOOLS.assign(x4=-SCHOOLS.x4)
    fit = quick_fit("f =~ x4 + x5 + x6\nx1 ~ f", frame, identification="standardized")
    table = fit.scores()
    assert fit.draws("x1 ~ f").mean() < 0
    assert table.corrwith(frame.x4).drop("f_sd").min() > 0.6 and table.f.corr(frame.x1) < -0.3


def test_scores_have_the_implied_mean_when_a_covariate_is_a_calendar_year():
    frame = SCHOOLS.assign(year=1939 - SCHOOLS.ageyr)
    fit = quick_fit("f =~ x4 + x5 + x6\nf ~ year", frame)
    centred = quick_fit("f =~ x4 + x5 + x6\nf ~ year", frame.assign(year=frame.year - frame.year.mean())).scores()
    table, implied = fit.scores(draws=1000), fit.implied(latents=True).mean["f"]
    assert implied > 100 and table.f.mean() == pytest.approx(implied, abs=0.02)
    assert (table.f - implied).to_numpy() == pytest.approx(centred.f, abs=0.06)


def test_new_rows_are_scored_as_fitted_ones_and_losses_are_announced():
    frame = noise("a b d x")
    fit = made_up(FACTOR + "\nf ~ x", frame, sd=0.02, draws=20, group="g")
    new = frame.iloc[[100, 3, 70]]
    pd.testing.assert_frame_equal(fit.scores(new, plausible=0), fit.scores(plausible=0).loc[new.index])
    with pytest.warns(UserWarning, match="1 for missing x"), pytest.warns(UserWarning, match="no values of a, b, d"):
        table = fit.scores(new[["x", "g"]].assign(x=[1, np.nan, 2]))
    assert table.f.to_dict() == pytest.approx({100: 0.4, 70: 0.8}, abs=0.01)


def test_imputed_frames_add_their_disagreement_to_the_sd():
    frame = noise("a b d")
    table = made_up(FACTOR, [frame, frame.assign(a=frame.a + 3)]).scores(plausible=2)
    variance = 1 / (1 + LOADINGS @ LOADINGS)
    assert table.f_sd.to_numpy() == pytest.approx(np.sqrt(variance + (1.5 * variance) ** 2))
    assert (table.f_pv2 - table.f_pv1).mean() == pytest.approx(3 * variance, abs=0.3)


@pytest.mark.slow
def test_memory_does_not_grow_with_rows_times_draws():
    fit = made_up(FACTOR, noise("a b d", rows=60_000), sd=0.01)
    tracemalloc.start()
    fit.scores(draws=300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60_000 * 300 * 8


def test_a_prediction_is_the_conditional_normal():
    frame = noise("a b d", rows=24)
    table = made_up(FACTOR, frame).predict(frame, "d")
    cov = np.outer(LOADINGS, LOADINGS) + np.eye(3)
    weights = np.linalg.solve(cov[:2, :2], cov[:2, 2])
    mean, sd = 0.5 + (frame[["a", "b"]] - 0.5).to_numpy() @ weights, np.sqrt(cov[2, 2] - cov[2, :2] @ weights)
    assert table.d.to_numpy() == pytest.approx(mean) and table.d_sd.to_numpy() == pytest.approx(sd)
    assert table.d_upper.to_numpy() == pytest.approx(mean + 1.96 * sd, abs=1e-3)


def test_an_uncertain_variance_gives_the_interval_of_students_t():
    variances = stats.invgamma(2.5, scale=2.5).ppf((np.arange(1000) + 0.5) / 1000).reshape(4, 250)
    table = made_up("a ~ b", noise("a b"), {"a ~~ a": variances}, draws=250).predict({"b": [0.0]}, prob=0.99)
    assert table.a_upper[0] == pytest.approx(0.5 + stats.t(5).ppf(0.995), abs=0.02)


def test_by_default_only_what_is_missing_is_predicted():
    frame = noise("a b d", rows=12)
    fit = made_up(FACTOR, frame)
    table = fit.predict(frame.assign(b=frame.b.mask(frame.index < 2)))
    assert list(table) == ["b", "b_sd", "b_lower", "b_upper"]
    assert table.b[2:].tolist() == pytest.approx(frame.b[2:].tolist()) and (table.b_sd > 0).sum() == 2
    with pytest.raises(semstan.SemstanError, match="lack no outcome"):
        fit.predict(frame)
    with pytest.raises(semstan.SemstanError, match="f is not an observed outcome"):
        fit.predict(frame, "f")


def test_categories_and_counts_are_predicted_on_their_own_scales():
    answers = pd.Categorical.from_codes(np.arange(120) % 3, ["no", "maybe", "yes"], ordered=True)
    frame = noise("x").assign(u=answers, n=np.arange(120) % 4)
    fit = made_up("u + n ~ x", frame, link="logit", families={"n": "poisson"})
    table = fit.predict(pd.DataFrame({"x": [-5.0, 2.0]}))
    assert table.u.tolist() == ["no", "yes"]
    assert table.u_p_no.tolist() == pytest.approx(special.expit(-1 - 0.4 * np.array([-5, 2])))
    assert table.n.tolist() == pytest.approx(np.exp(0.5 + 0.4 * np.array([-5, 2])))


def test_a_missing_answer_gets_its_probabilities_given_the_other_answers():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (60, 3)), columns=["a", "b", "c"])
    values = {f"f =~ {item}": 1.5 for item in frame} | {f"{item} | t1": 0.3 for item in frame}
    fit = made_up("f =~ a + b + c", frame, values, draws=1000, ordered=True, identification="standardized")
    f = np.linspace(-8, 8, 801)
    yes = special.ndtr(1.5 * f - 0.3)
    expected = np.average(yes, weights=stats.norm.pdf(f) * yes**2)
    assert fit.predict(pd.DataFrame({"a": [1], "b": [1]})).c_p_1[0] == pytest.approx(expected, abs=0.015)


def test_a_count_that_predicts_is_carried_forward_or_refused():
    frame = noise("x y").assign(n=np.arange(120) % 4)
    fit = made_up("n ~ x\ny ~ n", frame, draws=1000, families={"n": "poisson"})
    assert fit.predict(pd.DataFrame({"x": [1.0]})).y[0] == pytest.approx(0.5 + 0.4 * np.exp(0.9), abs=0.06)
    with pytest.raises(semstan.SemstanError, match="needs n in every row"):
        fit.predict(frame, "n")


def test_a_new_row_of_a_known_cluster_gets_that_clusters_effect():
    fit = made_up(MIXED, survey(clusters=15), cluster="school")
    new, effect = pd.DataFrame({"school": [99, 4], "x1": [1.0, 2.0]}), fit.scores().y1[4]
    assert fit.predict(new).y1.tolist() == pytest.approx([0.9, effect + 0.8])
    assert fit.predict(new, clusters="new").y1.tolist() == pytest.approx([0.9, 1.3])


@pytest.mark.parametrize("clusters", ["fitted", "new"])
def test_many_rows_of_two_normal_levels_get_what_a_simulation_gives(clusters, monkeypatch):
    frame = survey(["y1"], clusters=15)
    text = 'level: 1\ny1 ~ rv("s")*x1\ny2 ~ y1\nlevel: 2\nw1 ~ y1 + s\ny2 ~~ y2'
    fit, new = made_up(text, frame, draws=2000, cluster="school"), frame.head(12).assign(school=[1, 4, 99] * 4)
    new = new[["school", "x1", "y2"]]
    simulated = fit.predict(new, clusters=clusters)
    monkeypatch.setattr("semstan.results.checks.prediction.MANY_ROWS", 10)
    monkeypatch.delattr("semstan.results.checks.prediction._simulated")
    found = fit.predict(new, clusters=clusters, draws=10)
    assert list(found) == list(simulated)
    assert found[["y1", "w1"]].to_numpy() == pytest.approx(simulated[["y1", "w1"]].to_numpy())
    assert found.to_numpy() == pytest.approx(simulated.to_numpy(), abs=0.25)


def test_a_known_clusters_own_value_stands_unless_it_is_asked_for():
    frame = survey(clusters=15)
    fit = made_up("level: 1\ny1 ~ x1\nlevel: 2\nw1 ~ y1", frame, cluster="school")
    new = frame.iloc[[0]][["school", "x1"]]
    assert fit.predict(new).w1[0] == pytest.approx(frame.w1[0])
    assert fit.predict(new, "w1").w1_sd[0] > 0.6


def test_what_has_no_scores_says_so():
    frame = noise("a b d")
    with pytest.raises(semstan.SemstanError, match="no latent variables to score"):
        made_up("a ~ b", frame).scores()
    with pytest.raises(semstan.SemstanError, match="at the between level"):
        made_up(FACTOR, frame).scores(level="between")
    published = made_up(FACTOR, semstan.Moments(frame[["a", "b", "d"]].cov(), n=120))
    with pytest.raises(semstan.SemstanError, match="not enough for scores"):
        published.scores()
    with pytest.warns(UserWarning, match="must be centred"):
        assert len(published.scores(frame)) == 120


def test_a_misspelt_column_of_new_data_is_not_passed_over_in_silence():
    fit = made_up("f =~ x1 + x2 + x3", SCHOOLS)
    with pytest.warns(UserWarning, match="no values of x2;"):
        fit.scores(SCHOOLS.head().rename(columns={"x2": "X2"}))


def test_a_few_draws_are_chosen_so_that_their_errors_cancel():
    fit = made_up("f =~ x1 + x2 + x3", noise("x1 x2 x3"), sd=0.1)
    few, every = fit.scores(draws=8, plausible=0), fit.scores(draws=1000, plausible=0)
    error = np.sqrt(np.square((few.f - every.f) / every.f_sd).mean())
    assert error < few.attrs["monte_carlo_error"] < 0.05
    ((_, chosen),) = balanced(fit.fitted, 8)
    gaps = (chosen.mean(axis=0) - fit.posterior.mode) / 0.1
    assert gaps @ gaps < fit.model.n_parameters / 8 / 3  # a third of what eight random draws leave
    assert few.f_sd.mean() == pytest.approx(every.f_sd.mean(), rel=0.03)


@pytest.mark.parametrize(("product", "is_normal"), [(0.05, True), (2.0, False)])
def test_many_new_rows_get_normal_intervals_only_where_a_simulation_agrees(monkeypatch, product, is_normal):
    monkeypatch.setattr("semstan.results.checks.prediction.MANY_ROWS", 100)
    monkeypatch.setattr("semstan.results.checks.prediction.CHECKED_ROWS", 100)
    frame = noise("x1 x2 x3 y")
    fit = made_up("f =~ x1 + x2 + x3\ny ~ f + f:f", frame, {"y ~ f:f": product}, sd=0.01)
    new = frame.assign(x1=frame.x1.mask(frame.index < 3))
    found, simulated = fit.predict(new, "y"), fit.predict(new.head(10), "y", draws=1000)
    asymmetry = (found.y_upper + found.y_lower - 2 * found.y).abs() / found.y_sd
    assert (asymmetry[3:].max() < 0.01) == is_normal and asymmetry[:3].max() > 0.01
    assert found.y.head(10).to_numpy() == pytest.approx(simulated.y.to_numpy(), abs=0.02)


@pytest.mark.parametrize(
    ("text", "options"),
    [("f =~ x1 + x2 + x3\nf ~ x", {}), ("level: 1\nx1 ~ x2\nlevel: 2\nx1 ~ x", {"cluster": "c"})],
)
def test_the_few_units_that_owe_much_to_the_parameters_get_more_draws(monkeypatch, text, options):
    monkeypatch.setattr("semstan.results.checks.scores.affordable", lambda _, __, draws, *rest, **more: draws or 8)
    frame = noise("x1 x2 x3", rows=240).assign(c=np.arange(240) // 2)
    slope = np.random.default_rng(0).normal(size=(4, 250))
    name = "x1 ~ x" if options else "f ~ x"
    fit = made_up(text, frame.assign(x=(frame.c == 7) * 1.0), {name: slope}, sd=0.01, **options)
    few, every = (fit.scores(draws=draws, plausible=0).iloc[:, 1].to_numpy() for draws in (None, 1000))
    assert few == pytest.approx(every, rel=0.04)
