import copy
import os
import pickle
import signal
from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pytest
from toy_program import CENTRE, DATA, DIMENSION, PROGRAM, START, exact_density, run

from semstan.engines.interface import BoundProgram, EngineError
from semstan.engines.stanli_engine import StanliEngine


@pytest.fixture(scope="module")
def engine():
    return StanliEngine(PROGRAM)


def test_constrain_undoes_unconstrain_and_adds_transformed_parameters(engine):
    q = engine.unconstrain(START)
    values = engine.constrain(np.stack([q, q + 1, q + 2]))
    np.testing.assert_allclose(values["M"], [CENTRE + 1, CENTRE + 2, CENTRE + 3])
    np.testing.assert_allclose(values["v"][1], 1 - CENTRE)
    np.testing.assert_allclose(values["s"], 2 * np.exp([0, 1, 2]))
    np.testing.assert_allclose(values["doubled"][0], 2 * (CENTRE + 1).T)
    np.testing.assert_allclose(engine.unconstrain(engine.constrain(q)), q)


def test_constrain_gives_nan_for_a_rejected_point_alone():
    code = "parameters { real a; } transformed parameters { real<lower=0> b = a; } model { a ~ std_normal(); }"
    np.testing.assert_array_equal(
        StanliEngine(BoundProgram(code, {}, ["a"])).constrain(np.array([[-1.0], [2.0]]))["b"], [np.nan, 2]
    )


def test_constrain_refuses_points_of_another_size(engine):
    with pytest.raises(ValueError, match="13 coordinates"):
        engine.constrain(np.zeros((2, DIMENSION - 1)))


@pytest.mark.parametrize(
    ("start", "message"),
    [(START | {"M": CENTRE.T}, r"M has shape \(3, 2\)"), (START | {"s": -1}, "refused"), ({"M": CENTRE}, "v, s")],
)
def test_a_bad_start_is_named(engine, start, message):
    with pytest.raises(EngineError, match=message):
        engine.unconstrain(start)


def test_the_mode_is_found(engine):
    mode = engine.maximize(np.zeros(DIMENSION))
    np.testing.assert_allclose(exact_density(mode)[1], 0, atol=1e-4)


def test_a_start_that_stan_rejects_stops_the_optimizer(engine):
    with pytest.raises(EngineError, match="no mode"):
        engine.maximize(np.full(DIMENSION, 20.0))


def test_a_program_that_would_lose_variables_is_refused():
    code = "parameters { real a; } model { a ~ std_normal(); } generated quantities { matrix[2, 2] R = %s; }"
    with pytest.raises(EngineError, match="lkj_corr_rng"):
        StanliEngine(BoundProgram(code % "lkj_corr_rng(2, 1)", {}, ["a"]))
    assert "STANLI_NO_INTERPRETER" not in os.environ


def test_failed_generated_quantities_are_an_error_not_nan():
    code = "parameters { real a; } model { a ~ std_normal(); } generated quantities { real b = normal_rng(0, a); }"
    with pytest.raises(EngineError, match="generated quantities"):
        StanliEngine(BoundProgram(code, {}, ["a"])).sample(run(starts=[{"a": 1}], inv_metric=np.ones(1)))


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_an_engine_is_never_duplicated(engine, duplicate):
    with pytest.raises(TypeError, match="code and data"):
        duplicate(engine)


def test_ctrl_c_stops_the_run_and_leaves_the_engine_usable(engine, capsys):
    with pytest.raises(KeyboardInterrupt):
        engine.sample(run(draws=1, thin=10**8), lambda _: signal.raise_signal(signal.SIGINT))
    print("mine")
    assert capsys.readouterr().out == "mine\n"
    assert engine.sample(run(draws=5)).variables["s"].shape == (2, 5)


def test_a_program_is_compiled_once_for_any_data(engine, monkeypatch):
    StanliEngine(PROGRAM)
    monkeypatch.delattr("stanli.stan_to_mir")
    moved = StanliEngine(replace(PROGRAM, data=DATA | {"centre": CENTRE + 1}))
    q = engine.unconstrain(START)
    np.testing.assert_allclose(engine.log_density_gradient(q)[1][:6], -1)
    np.testing.assert_allclose(moved.log_density_gradient(q)[1][:6], 0)


def test_building_leaves_alone_the_environment_that_other_threads_copy(monkeypatch):
    monkeypatch.setattr(os, "environ", MappingProxyType(dict(os.environ)))
    try:
        assert StanliEngine(PROGRAM).dimension == DIMENSION
    finally:
        monkeypatch.undo()
