from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from densities import nearby_values, stan_log_likelihood, target_of
from fitting import fitted
from scipy import stats

import semstan
from semstan import SemstanError
from semstan.numerics.likelihood import log_likelihood

MODEL = "f =~ y1 + y2 + y3 + y4; f ~ x"


def survey(n=800):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    f = 0.5 * x + rng.normal(size=n)
    frame = pd.DataFrame({f"y{number}": 0.8 * f + 0.6 * rng.normal(size=n) for number in range(1, 5)})
    frame = frame.assign(x=x, aux=0.5 * f + 0.5 * frame.y1 + 0.5 * rng.normal(size=n), site=np.arange(n) % 2)
    return frame.assign(band=pd.cut(frame.aux, [-np.inf, -0.5, 0.5, np.inf], labels=["low", "middle", "high"]))


def with_dropout(frame):
    """Missing at random given `aux`, and not without it. Some rows lose every outcome."""
    frame = frame.copy()
    frame.loc[frame.band == "high", ["y1", "y2", "y3"]] = np.nan
    frame.loc[frame.aux > 1.2, "y4"] = np.nan
    return frame


@cache
def dropout_fit(*auxiliary):
    return fitted(MODEL, with_dropout(survey()), auxiliary=auxiliary, chains=2)


def test_an_auxiliary_variable_removes_the_bias():
    for name, truth in {"y1 ~1": 0.0, "f ~ x": 0.4, "f ~~ f": 0.64}.items():
        plain, informed = dropout_fit().draws(name), dropout_fit("aux").draws(name)
        assert abs(plain.mean() - truth) > 3.5 * plain.std()
        assert abs(informed.mean() - truth) < 2.5 * informed.std()
    assert dropout_fit("aux").diagnostics.converged


def test_the_model_and_its_checks_stay_those_of_the_users_variables():
    plain, fit = dropout_fit(), dropout_fit("aux")
    columns = ["lhs", "op", "rhs", "free"]
    pd.testing.assert_frame_equal(plain.model.parameters[columns], fit.model.parameters[columns])
    assert fit.model.n_parameters == plain.model.n_parameters
    assert len(fit.model.dataset) > len(plain.model.dataset)
    estimates = fit.estimates().rename(columns={"median": "est"})
    assert fit.model.log_likelihood(estimates) == pytest.approx(plain.model.log_likelihood(estimates))
    assert fit.loo(draws=200).pointwise.index.equals(plain.model.dataset.index)
    figures = fit.fit_indices(draws=1000).attrs
    assert figures["baseline_df"] == 10 and figures["df"] == pytest.approx(5, abs=0.7)
    assert figures["chi_square"] < stats.chi2.isf(0.001, 5)
    shown = [fit.implied().cov, fit.residuals(draws=100), fit.predict(survey(5)[["x", "y1"]])]
    assert not any("aux" in table.to_string() for table in shown)


def test_with_complete_data_nothing_changes():
    frame = survey(100)
    frame.loc[:9, "aux"] = np.nan
    plain, model = semstan.Model(MODEL, frame), semstan.Model(MODEL, frame, auxiliary=["aux", "band"])
    assert (model.spec, model.stan_code) == (plain.spec, plain.stan_code)
    assert "are not used" in model.dataset.notes[-1]


@pytest.mark.parametrize("form", ["marginal", "conditional"])
def test_the_program_has_the_joint_likelihood_also_where_a_group_lacks_a_category(form):
    frame = with_dropout(survey(60)).assign(kind=np.random.default_rng(2).choice(list("abc"), 60))
    frame.loc[(frame.site == 0) & (frame.kind == "c"), "kind"] = "b"
    frame.loc[:5, "aux"] = frame.loc[4:8, "x"] = frame.loc[7:12, "kind"] = np.nan
    model = semstan.Model(MODEL, frame, auxiliary=["aux", "kind"], group="site", form=form)
    assert model.spec.absent == ((0, "kind_c"),)
    target = target_of(model)
    values = nearby_values(model, target)
    joint = replace(model.spec, rows=tuple(replace(row, hidden=False) for row in model.spec.rows))
    expected = log_likelihood(joint, values, model.dataset).value
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < 1e-5


def test_a_covariate_that_is_missing_by_the_outcome_leaves_the_chi_square_alone():
    frame = survey(1500)
    fit = fitted(MODEL, frame.assign(x=frame.x.mask(frame.y1 > 0.3)), chains=2)
    figures = fit.fit_indices(draws=1000).attrs
    assert figures["df"] == pytest.approx(5, abs=0.7)
    assert stats.chi2.ppf(0.001, 5) < figures["chi_square"] < stats.chi2.isf(0.001, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"auxiliary": ["auxx"]}, "no column auxx"),
        ({"auxiliary": ["x"]}, "x is a variable of the model"),
        ({"auxiliary": ["site"], "group": "site"}, "group= column"),
        ({"auxiliary": ["aux"], "missing": "listwise"}, "listwise"),
        ({"auxiliary": ["aux"], "ordered": ["y4"], "link": "logit"}, 'y4, a logit outcome. Use link="probit"'),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, message):
    frame = with_dropout(survey(100))
    with pytest.raises(SemstanError, match=message):
        semstan.Model(MODEL, frame.assign(y4=np.sign(frame.y4)), **options)


@pytest.mark.slow
def test_a_categorical_one_and_a_probit_outcome():
    frame = survey(300)
    lost = np.random.default_rng(3).random(300) < 0.85 * (frame.band == "high")
    frame = frame.assign(u=(frame.y1 > 0) * 1.0)
    complete = fitted("u ~ x", frame, ordered=["u"], chains=2).draws("u | t1").mean()
    frame["u"] = frame.u.mask(lost)
    plain, informed = (
        fitted("u ~ x", frame, ordered=["u"], auxiliary=names, chains=2).draws("u | t1").mean()
        for names in ([], ["band"])
    )
    assert abs(plain - complete) > 0.25 and abs(informed - complete) < 0.1


@pytest.mark.slow
def test_two_levels():
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(120), 6)
    x, effect = rng.normal(size=720), rng.normal(size=120)
    y = 0.5 * x + effect[cluster] + rng.normal(size=720)
    aux = y + 0.4 * rng.normal(size=120)[cluster] + 0.6 * rng.normal(size=720)
    frame = pd.DataFrame({"x": x, "y": np.where(aux > 0.6, np.nan, y), "aux": aux, "cluster": cluster})
    frame["rating"] = (effect + rng.normal(size=120))[cluster]
    model = "level: 1\ny ~ x\nlevel: 2\ny ~~ y"
    plain, informed = (
        fitted(model, frame, cluster="cluster", auxiliary=names, chains=2) for names in ([], ["aux", "rating"])
    )
    assert plain.draws("y ~1 [between]").mean() < y.mean() - 0.4
    assert informed.draws("y ~1 [between]").mean() == pytest.approx(y.mean(), abs=0.12)
    assert informed.draws("y ~ x").mean() == pytest.approx(0.5, abs=0.1)
    assert informed.icc().name.tolist() == ["y"]


def test_a_published_matrix_has_no_missing_values_to_inform():
    moments = semstan.Moments(survey(100).drop(columns=["site", "band"]).cov(), n=100)
    assert semstan.Model(MODEL, moments, auxiliary=["aux"]).spec == semstan.Model(MODEL, moments).spec


def test_the_origin_of_an_incomplete_within_covariate_does_not_matter():
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(40), 6)
    x = 2 * rng.normal(size=40)[cluster] + rng.normal(size=240)
    y = rng.normal(size=40)[cluster] + 0.5 * x + rng.normal(size=240)
    aux = y + rng.normal(size=40)[cluster] + rng.normal(size=240)
    frame = pd.DataFrame({"y": y, "x": np.where(rng.random(240) < 0.2, np.nan, x), "aux": aux, "school": cluster})
    options = {"cluster": "school", "auxiliary": ["aux"], "chains": 1, "draws": 200, "seed": 1, "progress": False}
    near, far = (
        semstan.fit("level: 1\ny ~ x\nlevel: 2\ny ~~ y", frame.assign(x=frame.x + origin), **options)
        for origin in (0, 2000)
    )
    assert far.posterior.sample_stats["tree_depth"].mean() < 5
    assert far.draws("y ~ x").mean() == pytest.approx(near.draws("y ~ x").mean(), abs=0.5 * near.draws("y ~ x").std())
