"""The results of time series, against Yule and Walker's equations, dense normals and brute force."""

import numpy as np
import pandas as pd
import pytest
from dense_series import Dense, diary
from made_up_fits import made_up
from scipy.linalg import solve_discrete_lyapunov
from scipy.stats import norm

import semstan
from semstan import SemstanError
from semstan.cli import main
from semstan.ir.table import Node

PERSONS = {"cluster": "id", "time": "day"}
CROSS_LAGS = """level: 1
    y ~ rv("a")*lag(y) + b*lag(z); z ~ rv("c")*lag(y) + lag(z)
    y ~~ rv("v")*y + z
    level: 2
    a ~ k*w; y ~ m*a; y ~~ z
    twice := 2*b; through := k*m"""
RANDOM_LAG = 'level: 1\n y ~ rv("phi")*lag(y)\n level: 2\n y ~~ 0*phi'


def kept(shape, **effects):
    """A posterior whose persons' effects are the same at every draw."""
    return {"latents": {Node(name, 2): np.broadcast_to(own, (*shape, len(own))) for name, own in effects.items()}}


def first(fit):
    return fit.posterior.values[0, 0]


def test_estimates_are_standardized_within_persons_and_averaged():
    a, c, v = np.array([0.1, 0.5, 0.8, 1.3]), np.array([0.3, -0.2, 0.0, 0.1]), np.array([0.0, 1.0, -1.0, 0.0])
    fit = made_up(CROSS_LAGS, diary("y z", 4, 12), posterior=kept((4, 10), a=a, c=c, v=v), **PERSONS)
    each = []
    for j in range(3):  # the fourth is not stationary
        sd = np.exp(v[j] / 2)
        cov = solve_discrete_lyapunov([[a[j], 0.4], [c[j], 0.4]], np.array([[sd**2, 0.2 * sd], [0.2 * sd, 1]]))
        ratio = np.sqrt(cov[1, 1] / cov[0, 0])
        each.append([0.4 * ratio, c[j] / ratio, sd**2 / cov[0, 0], cov[0, 0]])
    b, cross, residual, variance = np.mean(each, axis=0)
    found = fit.estimates(standardized=True).query("level == 1").set_index(["lhs", "op", "rhs"])["mean"]
    keys = [("y", "~", "lag(z)"), ("z", "~", "lag(y)"), ("y", "~~", "y"), ("y", "~~", "z")]
    np.testing.assert_allclose(found[keys], [b, cross, residual, 0.2])
    assert fit.draws("twice", standardized=True)[0] == pytest.approx(2 * b)
    assert fit.r_squared().query("level == 1 & name == 'y'")["mean"].item() == pytest.approx(1 - residual)
    assert fit.implied().cov.loc[(1, "y"), "y"] == pytest.approx(variance)
    between = fit.implied().cov.loc[(2, "y"), "y"]
    assert fit.icc()["mean"][0] == pytest.approx(between / (between + variance))

    own = fit.random_coefficients(by_cluster=True, standardized=True).query("name == 'c'")
    np.testing.assert_allclose(own["mean"][:3], np.array(each)[:, 1], atol=1e-12)
    np.testing.assert_allclose(fit.random_coefficients(by_cluster=True).query("name == 'v'")["mean"], np.exp(v))
    assert fit.stationarity()["mean"].item() == 0.25
    assert list(fit.stationarity(by_cluster=True)["p_not_stationary"]) == [0, 0, 0, 1]
    summary = str(fit.summary())
    assert "not stationary is 25.0%" in summary
    assert f"{cross:.3f}" in next(line for line in summary.splitlines() if "rv(c)" in line)
    assert fit.effects("y", "w").query("effect == 'total'")["mean"].item() == pytest.approx(0.16)


def test_one_series_with_a_trend_and_a_covariate():
    frame = diary("y", 1, 30, missing=0)
    fit = made_up("y ~ x + day; residual(y) ~ lag(residual(y))", frame, {"y ~ day": 0.05}, time="day")
    variance = (0.4 * frame.x + 0.05 * frame.day).var(ddof=0) + 1 / (1 - 0.4**2)
    assert fit.draws("y ~ x", standardized=True)[0] == pytest.approx(0.4 * frame.x.std(ddof=0) / np.sqrt(variance))

    lags = np.linspace(0.81, 1.2, 40).reshape(4, 10)
    assert made_up("y ~ lag(y)", frame, {"y ~ lag(y)": lags}, time="day").stationarity()["p_not_stationary"][0] == 0.525


def test_states_and_forecasts_are_those_of_a_dense_normal():
    frame = diary("y z", 1, 20, missing=0.4)
    fit = made_up("f =~ y + z; f ~ lag(f) + lag(f, 2) + day", frame, {"f ~ lag(f,2)": 0.2}, time="day")
    dataset = fit.model.dataset
    dense = Dense(fit.model.spec, first(fit), dataset, np.arange(len(dataset)), ahead=3)
    states, ahead = fit.states(), fit.forecast(3, seed=1)
    last = dataset.clock.times.max()
    assert list(ahead.index) == [last + 1, last + 2, last + 3]
    assert (states["has_row"].sum(), len(states)) == (len(dataset), np.ptp(dataset.occasion) + 1)
    for name in ("f", "z"):
        mean, cov = dense.smoothed(name)
        sd = np.sqrt(np.diag(cov).clip(0))
        np.testing.assert_allclose(states[[name, f"{name}_sd"]], np.c_[mean, sd][:-3], atol=1e-4)
        np.testing.assert_allclose(ahead[f"{name}_upper"], (mean + 1.96 * sd)[-3:], atol=0.25)
        np.testing.assert_allclose(ahead[f"{name}_sd"], sd[-3:], rtol=0.1)
    scores = fit.scores()
    assert scores.index.equals(dataset.index)
    np.testing.assert_allclose(scores["f"], states["f"][frame.day[scores.index]])

    new = pd.DataFrame({"day": [last + 2], "y": np.nan, "z": np.nan})
    assert fit.predict(new)["z"].item() == pytest.approx(dense.smoothed("z")[0][-2], abs=1e-4)


def test_forecasts_take_future_covariates():
    frame = diary("y", 2, 10, missing=0).assign(x=lambda own: own.x + 5)
    text = "level: 1\n y ~ x; residual(y) ~ lag(residual(y))\n level: 2\n y ~~ 0*y"
    fit = made_up(text, frame, centre={"x": "grand"}, **PERSONS)
    with pytest.raises(SemstanError, match="needs the future values of x"):
        fit.forecast()
    with pytest.raises(SemstanError, match="1 rows for id 11"):
        fit.forecast(2, pd.DataFrame({"id": [10, 10, 11], "x": 0}))
    found = fit.forecast(2, pd.DataFrame({"id": [11, 10, 11, 10], "x": [20, 0, 30, 0]}), clusters=11, seed=1)
    end, centre = frame.query("id == 11 & day == 12").iloc[0], frame.x.mean()
    left = end.y - 0.5 - 0.4 * (end.x - centre)
    expected = 0.5 + 0.4 * (np.array([20, 30]) - centre) + left * 0.4 ** np.array([1, 2])
    np.testing.assert_allclose(found["y"], expected, atol=0.05)


def test_forecasts_take_categories_and_continue_a_weekend():
    frame = diary("y", 1, 40, missing=0).assign(place=lambda own: np.where(own.x > 0, "work", "home"))
    fit = made_up("y ~ lag(y) + place + weekend", frame.assign(weekend=frame.day % 7 // 2 == 1), time="day")
    one = 0.5 + 0.4 * frame.query("day == 42").y.item() + 0.4
    for future in ({"place": ["work", "home"]}, pd.DataFrame({"place": ["work", "home"]})):
        np.testing.assert_allclose(fit.forecast(2, future, seed=1)["y"], [one, 0.5 + 0.4 * one + 0.4], atol=0.05)
    with pytest.raises(SemstanError, match="wrok is not a category of place"):
        fit.forecast(2, {"place": "wrok"})
    with pytest.raises(SemstanError, match="no column for any of"):
        fit.forecast(2, pd.DataFrame({"plcae": ["work", "home"]}))


def test_a_persons_mean_is_drawn_given_the_kept_lag():
    phi, frame = np.array([0.2, 0.7, -0.3]), diary("y", 3, 10)
    fit = made_up(RANDOM_LAG, frame, chains=1, draws=3000, posterior=kept((1, 3000), phi=phi), **PERSONS)
    dataset, scores = fit.model.dataset, fit.scores(level="between")
    dense = Dense(fit.model.spec, first(fit), dataset, np.flatnonzero(dataset.cluster == 1), {"phi": 0.7, "y": 0.5})
    weights = np.linalg.inv(dense.cov[np.ix_(dense.seen, dense.seen)]).sum(axis=0)
    variance = 1 / (1 + weights.sum())
    expected = [0.7, 0.5 + variance * weights @ dense.data[dense.seen], np.sqrt(variance)]
    np.testing.assert_allclose(scores[["phi", "y", "y_sd"]].iloc[1], expected, atol=0.05)


def test_an_ordinal_series_is_forecast_from_its_kept_states():
    frame = diary("", 1, 12, missing=0).sort_values("day").assign(y=[0, 1, 2] * 4)
    states = {"latents": {Node("y"): np.broadcast_to(np.linspace(-1, 1.5, 12), (4, 10, 12))}}
    fit = made_up("y ~ lag(y)", frame, posterior=states, time="day", ordered=["y"])
    assert fit.forecast(seed=1)["y_p_2"].item() == pytest.approx(norm.cdf(0.4 * 1.5), abs=0.02)
    assert fit.states()["y"].iloc[-1] == pytest.approx(1.5)
    with pytest.raises(SemstanError, match="lags and the ordinal outcome y"):
        fit.predict(frame.assign(y=np.nan))


def test_what_does_not_hold_is_refused_by_name():
    fit = made_up("f =~ y + z + u; f ~ lag(f)", diary("y z u", 1, 20), time="day")
    for method in (fit.fit_indices, fit.modifications, fit.reliability, fit.item_parameters):
        with pytest.raises(SemstanError, match=r"is not available for a model with lags\. .*fit\."):
            method()
    with pytest.raises(SemstanError, match="label its coefficients"):
        fit.effects()
    with pytest.raises(SemstanError, match="time= and lag"):
        made_up("y ~ x", diary("y", 1, 20)).forecast()


@pytest.mark.slow
def test_leaving_out_an_occasion_agrees_with_the_dense_normal():
    frame = diary("y", 1, 25, missing=0.3)
    fit = made_up("y ~ lag(y) + lag(x)", frame, draws=30, sd=1e-7, time="day")
    dataset, found = fit.model.dataset, fit.loo()
    dense = Dense(fit.model.spec, first(fit), dataset, np.arange(len(dataset)))
    row = dataset.index.get_loc(found.pointwise.index[0])
    others = dense.seen[dense.seen != dense.cells("y")[dense.at[row]]]
    assert found.pointwise["elpd"].iloc[0] == pytest.approx(dense.log_density() - dense.log_density(others), abs=1e-4)
    assert "Leave-one-occasion-out" in str(found)
    assert found.n_data_points == frame.y.count()
    assert len(semstan.compare(lagged=fit, plain=made_up("y ~ 1", frame, draws=30, sd=0.01))) == 2


@pytest.mark.slow
def test_checks_find_a_missing_lag_and_pictures_keep_names(tmp_path):
    truth = "level: 1\n y ~ 0.4*lag(y); z ~ 0.4*lag(z) + 0.4*lag(y); y ~~ 0.2*z\n level: 2\n y ~~ 0.2*z"
    frame = semstan.simulate(truth, 1200, cluster_size=40, missing_rate={"day": 0.2}, seed=1, **PERSONS)
    means = {"y ~1 [between]": 0.0, "z ~1 [between]": 0.0}
    right = made_up(truth.replace("0.4*", "").replace("0.2*", ""), frame, means, sd=0.01, draws=50, **PERSONS)
    text = "level: 1\n y ~ lag(y); z ~ lag(z)\n level: 2\n y ~~ z"
    wrong = made_up(text, frame, means, sd=0.01, draws=50, **PERSONS)
    p = [fit.ppp(100).parts.set_index("check")["p"]["lagged correlations"] for fit in (right, wrong)]
    assert p[0] > 0.02 > p[1]
    assert list(wrong.residuals(100).loc[0, ["lhs", "rhs"]]) == ["z", "lag(y)"]

    network = right.plot_network(labels={"y": "$a$ <b>"})
    assert r"\$a\$ <b>" in [text.get_text() for text in network.axes[0].texts]
    for figure in (network, right.plot_series(steps=3), right.plot_predictive(kind="lags", draws=30)):
        figure.savefig(tmp_path / "figure.svg")


@pytest.mark.slow
def test_the_command_writes_the_results_of_time_series(tmp_path, capsys):
    text = "level: 1\n y ~ x; residual(y) ~ lag(residual(y))\n level: 2\n y ~~ y"
    diary("y", 6, 15).to_csv(tmp_path / "diary.csv", index=False)
    pd.DataFrame({"x": [0, 1]}).to_csv(tmp_path / "future.csv", index=False)
    command = ["fit", text, str(tmp_path / "diary.csv"), "--cluster", "id", "--time", "day", "--seed", "1"]
    command += ["--chains", "2", "--draws", "200", "--steps", "2", "--person", "11"]
    for name in ("states.csv", "forecast.csv", "stationarity.csv", "plot-network.svg"):
        command += [f"--{name[:-4]}", str(tmp_path / name)]
    assert main(command) == 1
    assert "needs the future values of x" in capsys.readouterr().err
    assert main([*command, "--future", str(tmp_path / "future.csv")]) in (0, 3)
    assert pd.read_csv(tmp_path / "forecast.csv")[["id", "step"]].to_numpy().tolist() == [[11, 1], [11, 2]]
    assert len(pd.read_csv(tmp_path / "stationarity.csv")) == 6
