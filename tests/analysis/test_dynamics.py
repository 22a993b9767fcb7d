"""Lags and random variances: their table, identification, starts and default priors."""

import numpy as np
import pandas as pd
import pytest

from semstan import SemstanError, fit, simulate
from semstan.analysis.identification.diagnosis import is_identified
from semstan.analysis.priors.coordinates import prior_coordinates
from semstan.analysis.signs import reflections
from semstan.api.reading import read_problem
from semstan.ir.shared import shared
from semstan.language.build import build_spec
from semstan.language.options import checked
from semstan.simulation.experiment import Scenario

NINE = """
level: within
  y ~ rv("a")*lag(y) + rv("b")*lag(z); z ~ rv("c")*lag(y) + rv("d")*lag(z)
  f =~ 1*y + 1*z
  y ~~ rv("vy")*y; z ~~ rv("vz")*z; f ~~ rv("vf")*f
level: between
  y ~~ z
"""


def two(within, between=""):
    return f"level: 1\n{within}\nlevel: 2\n{between}"


def table(text, **options):
    return build_spec(text, checked(**options), None)


def free(text, **options):
    return {str(row) for row in table(text, **options).rows if row.free}


@pytest.mark.parametrize(
    "text",
    [
        "y ~ b*lag(y) + lag(y, 2) + lag(lag(y, 2)) + x*lag(`my z`); x ~ lag(x)",
        "y ~ lag + lag(lag)",
        "y + z ~ x; residual(y) ~ lag(residual(y))",
        NINE,
    ],
)
def test_the_echo_reads_back(text):
    spec = table(text)
    again = table("\n".join(spec.equations))
    assert {(str(r), r.level, r.value, r.random) for r in again.rows} == {
        (str(r), r.level, r.value, r.random) for r in spec.rows
    }


def test_a_lag_takes_no_default_covariance_away():
    assert "y ~~ z" in free("y ~ lag(y); z ~ lag(z)")
    assert "y ~~ z" not in free("y ~ lag(y) + z; z ~ lag(z)")
    assert "f ~~ g" in free("f =~ x1 + x2; g =~ x3 + x4; f ~ lag(f); y ~ f + g")


def test_a_residual_takes_over_the_variance_and_the_covariances():
    found = free("y + z ~ x; residual(y) ~ lag(residual(y))")
    assert {one for one in found if "~~" in one} == {"residual(y) ~~ residual(y)", "residual(y) ~~ z", "z ~~ z"}
    found = free("f =~ y1 + y2 + y3; residual(y1) ~ lag(residual(y1)); residual(y2) ~ lag(residual(y2))")
    assert "residual(y1) ~~ residual(y2)" not in found


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("lag(y) ~ x", {}, "only be a predictor"),
        ("f =~ lag(y) + x", {}, "only be a predictor"),
        ("y ~ lag(y, 0)", {}, "counts occasions"),
        ("y ~ lag(x + z)", {}, "of one variable"),
        (two("y ~ x", "y ~ lag(w)"), {}, "belongs under level: within"),
        (two('y ~ rv("s")*x + lag(s)'), {}, "never changes"),
        (two('y ~~ rv("c")*z'), {}, "common factor"),
        (two('y ~~ rv("v")*y'), {"families": {"y": "poisson"}}, "no variance that could be random"),
        ("y ~ lag(y) + s(x)", {}, r"s\(\) is not supported beside lag"),
        ("y ~ lag(y)", {"classes": 2}, "classes= is not supported beside lag"),
        ("t ~ lag(t)", {"time": "t"}, "only be a predictor, for a trend"),
        ("y ~ lag(y)", {"time_step": 2}, "needs time="),
    ],
)
def test_refusals(text, options, message):
    with pytest.raises(SemstanError, match=message):
        table(text, **options)


@pytest.mark.parametrize(
    ("text", "identified"),
    [
        ("f =~ y; y ~~ y; f ~ lag(f)", True),  # error is told from innovations by the autocovariances
        ("f =~ y; y ~~ y; f ~ 1*lag(f)", True),
        ("f =~ y; y ~~ y; f ~ lag(x)", False),
        ("y ~ " + " + ".join(f"lag(y, {lag})" for lag in range(1, 14)), True),
        ("e =~ 1*y; y ~~ 0*y; y ~ lag(y) + lag(e)", True),  # ARMA(1, 1)
        ("e =~ 1*y; y ~~ y; y ~ lag(e)", False),  # MA(1) with error
        ("y ~ lag(y) + z; z ~ lag(z) + y", True),  # the lags are instruments
        ("y ~ lag(y) + lag(z) + z; z ~ lag(y) + lag(z) + y", False),
        ("y ~ x + lag(x) + lag(x, 2) + lag(y)", True),
        (NINE, True),
        (NINE.replace("1*z", "z"), False),
    ],
)
def test_identification_by_autocovariances(text, identified):
    assert is_identified(table(text)) == identified


def test_a_random_variance_gives_a_standardized_factor_its_scale():
    assert is_identified(table(two('f =~ y1 + y2 + y3; f ~~ rv("v")*f'), identification="standardized"))


def test_a_reflected_factor_keeps_its_autoregression_and_turns_its_other_paths():
    text = two('f =~ y1 + y2 + y3; f ~ lag(f); z ~ lag(f); f ~~ rv("v")*f + z')
    spec = table(text, identification="standardized")
    (flip,) = reflections(spec)
    assert {str(spec.rows[i]) for i in flip.rows} == {"f =~ y1", "f =~ y2", "f =~ y3", "z ~ lag(f)", "f ~~ z"}


@pytest.fixture(scope="module")
def diary():
    rng = np.random.default_rng(1)
    x, y, z = rng.normal(size=(3, 80, 20))
    for t in range(1, 80):
        y[t] += 0.5 * y[t - 1] + 0.4 * x[t]
        z[t] += 0.3 * z[t - 1] - 0.3 * y[t - 1]
    columns = {"x": x, "y": y + rng.normal(size=20), "z": z + rng.normal(size=20), "f1": y + rng.normal(size=y.shape)}
    frame = pd.DataFrame({name: own[20:].T.ravel() for name, own in columns.items()})
    return frame.assign(id=frame.index // 60, t=frame.index).sample(frac=0.85, random_state=1)


def analysed(text, data):
    """Each free row's start, and where that lies in its prior."""
    problem = read_problem(text, data, {"time": "t"} | ({"cluster": "id"} if "level" in text else {}))[1]
    rows = zip(problem.spec.rows, problem.starts, prior_coordinates(shared(problem.spec), problem.starts), strict=True)
    return {
        str(row): (start, (at - row.prior.arguments[0]) / row.prior.arguments[1])
        for row, start, at in rows
        if row.free and row.op != "~~"
    }


def test_lags_start_near_the_truth(diary):
    starts = analysed(two("y + z ~ lag(y) + lag(z) + x"), diary)
    truth = {"y ~ lag(y)": 0.5, "y ~ lag(z)": 0, "y ~ x": 0.4, "z ~ lag(y)": -0.3, "z ~ lag(z)": 0.3}
    assert {name: starts[name][0] for name in truth} == pytest.approx(truth, abs=0.12)


@pytest.mark.parametrize(
    "text", ["y ~ lag(y) + x + t", "f =~ y + f1; f ~ lag(f) + x + t", two("y + z ~ lag(y) + lag(z) + x + t"), NINE]
)
def test_units_and_origins_move_no_start_in_its_prior(diary, text):
    moved = diary.assign(y=100 * diary["y"] + 500, z=100 * diary["z"], x=diary["x"] + 300, t=diary["t"] + 10**6)
    before, after = ({name: z for name, (_, z) in analysed(text, data).items()} for data in (diary, moved))
    assert after == pytest.approx(before, abs=0.01)


def test_one_explosive_person_sets_no_start(diary):
    wild = diary.assign(y=diary["y"] + (diary["id"] == 0) * 1.2 ** (diary["t"] % 60))
    text = two('y ~ rv("phi")*lag(y); y ~~ rv("v")*y')
    before, after = ({name: start for name, (start, _) in analysed(text, data).items()} for data in (diary, wild))
    assert after == pytest.approx(before, abs=0.3)


def test_a_lag_needs_time(diary):
    with pytest.raises(SemstanError, match=r"lag\(\) needs time="):
        read_problem("y ~ lag(y)", diary, {})


def test_a_simulation_keeps_its_covariates_and_skips_occasions():
    data = simulate("y ~ 0.5*lag(y) + 0.4*x + 0.3*lag(x)", 1500, missing_rate={"time": 0.2}, seed=1)
    assert len(data) == pytest.approx(1200, abs=70)
    whole = data.set_index("time").reindex(range(1, 1501))
    table = pd.concat([whole["y"], whole["y"].shift(), whole["x"], whole["x"].shift()], axis=1).dropna().to_numpy()
    assert np.linalg.lstsq(table[:, 1:], table[:, 0])[0] == pytest.approx([0.5, 0.4, 0.3], abs=0.13)


def test_a_study_frees_lags_and_residuals_but_not_a_common_factor_s_loadings():
    text = two('y ~~ 2*y; residual(y) ~ 0.6*lag(residual(y)); f =~ 1*y + -1*z; f ~~ rv("c")*f', "y ~~ y")
    fitted = Scenario.of(text, 5, False, cluster_size=5).fitted.splitlines()
    assert fitted[1:4] == ["y ~~ y", "residual(y) ~ lag(residual(y))", "f =~ 1*y + -1*z"]


SHORT = {"chains": 2, "draws": 300, "seed": 1, "time": "time"}


@pytest.mark.slow
def test_ten_occasions_leave_the_autoregression_unbiased():
    """Centring on observed means would give about 0.4 - 1.4 / 10."""
    data = simulate(two("y ~ 0.4*lag(y)", "y ~~ y"), 600, cluster_size=10, seed=2)
    draws = fit(two("y ~ lag(y)"), data, cluster="cluster", **SHORT).draws("y ~ lag(y)")
    assert draws.mean() == pytest.approx(0.4, abs=0.06)


@pytest.mark.slow
def test_a_calendar_year_and_other_units_change_no_standardized_estimate():
    population = two("y ~ 0.4*lag(y) + 0.2*lag(z) + 0.5*x + 0.03*time; z ~ 0.3*lag(z) + -0.2*lag(y)", "y ~~ 0.3*z")
    data = simulate(population, 40, cluster_size=20, missing_rate={"time": 0.15}, seed=1)
    moved = data.assign(time=data["time"] + 2000, x=data["x"] + 500, y=100 * data["y"] + 500)
    text = two("y + z ~ lag(y) + lag(z); y ~ x + time")
    fits = [fit(text, own, cluster="cluster", **SHORT) for own in (data, moved)]
    one, other = (each.estimates(standardized=True).query("op == '~'")["median"].to_numpy() for each in fits)
    assert other == pytest.approx(one, abs=0.02)
    assert fits[1].diagnostics.min_ess > 150
