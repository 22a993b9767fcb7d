"""Lags and random variances in the equations, the diagram, the methods paragraph and a saved fit."""

import pandas as pd
import pytest
from made_up_fits import made_up, noise

import semstan
from semstan.output.diagrams.paths import paths_of
from semstan.output.diagrams.series import across_occasions, thin_covariances
from semstan.output.occasions import random_variance_lines

MODEL = 'level: 1\ny ~ rv("phi")*lag(y); z ~ lag(y, 2) + lag(z); y ~~ rv("v")*y\nlevel: 2\ny ~~ z'


@pytest.fixture(scope="module")
def fit():
    hours = pd.to_timedelta(2 * (pd.RangeIndex(120) % 10), "h")
    data = noise("y z").assign(beep=pd.Timestamp("2024-05-06", tz="Europe/Berlin") + hours).drop(index=4)
    return made_up(MODEL, data, {"phi ~~ phi": 0.01}, sd=0.001, draws=10, cluster="c", time="beep")


def test_the_equations_count_occasions_and_centre_on_the_latent_mean(fit):
    equations = fit.model.equations()
    assert r"\phi_{j}\, (y_{t-1,j} - y_{\text{B},j})" in equations
    assert r"(y_{t-2,j} - y_{\text{B},j})" in equations
    assert r"\text{normal}(0,\, \exp(v_{j} / 2))" in equations


def test_the_diagram_has_a_shape_for_each_lag_with_time_running_right(fit):
    spec = fit.model.spec
    paths = paths_of(spec, [""] * len(spec.rows), 0, 1, False, {"y": "Mood"})
    places = {paths.shapes[key].text: x for key, (x, _) in across_occasions(paths).items()}
    assert places["Mood (t − 2)"] < places["Mood (t − 1)"] == places["z (t − 1)"] < places["Mood"]
    assert "exp(v)" in paths.variances.values()


def test_a_crowd_of_covariances_is_thinned_to_those_with_an_asterisk():
    names = " + ".join("abcdefg")
    spec = semstan.Model(f"level: 1\n{names} ~ lag(a)\nlevel: 2\n{names} ~~ {names}").spec
    texts = [".30*" if str(row).startswith("a ~~ b") else ".10" for row in spec.rows]
    paths = paths_of(spec, texts, 0, 2, True, {})
    (note,) = thin_covariances(paths)
    assert note == "Of the 21 covariances among a, b, c, d, e, f, g, only those with an asterisk are drawn."
    assert [link.text for link in paths.covariances] == [".30*"]


def test_the_tables_do_not_pass_a_random_variance_off_as_1(fit):
    assert fit.model.parameters.query("lhs == 'y' and rhs == 'y' and level == 1")["value"].isna().all()
    assert [*random_variance_lines(fit.model.spec)] == [
        "v is the log of each cluster's residual variance of y.",
        "y ~~ z is a correlation times the residual SD of z, the same in all clusters.",
    ]


def test_the_table_of_paths_does_not_pass_a_correlation_off_as_a_covariance(fit):
    table = " ".join(str(fit.table("paths", standardized=False)).split())
    assert "y ↔ z within clusters is a correlation times the residual standard deviation of z" in table


def test_the_methods_say_how_a_covariate_was_filled_in():
    fit = made_up("y ~ lag(y) + x", noise("y x").assign(day=range(120)), time="day")
    assert "before a series, x followed a first-order autoregression" in str(fit.methods())


def test_the_methods_give_the_series_and_their_step(fit):
    methods = str(fit.methods())
    assert "12 series of 10 occasions, 2 hours apart" in methods
    assert "Skipped occasions, 1 of 120" in methods


def test_a_saved_fit_keeps_its_occasions(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    ours, theirs = fit.model.dataset, semstan.load(tmp_path / "fit.nc").model.dataset
    assert theirs.occasion.tolist() == ours.occasion.tolist()
    assert theirs.clock.later([0, 5], 3).tolist() == ours.clock.later([0, 5], 3).tolist()
