"""A second run, and the starts that it takes from the first."""

import numpy as np
import pandas as pd
import pytest
from densities import target_of
from fitting import fitted
from zoo import LONG, survey

import semstan
from semstan.engines.interface import EngineError
from semstan.inference import chains
from semstan.inference.quadrature_order import TooCoarseError
from semstan.inference.retry import Retry
from semstan.inference.sampler import Sampler
from semstan.inference.warmup import State


def linked_forms():
    """Nobody has both forms, so the data allow their correlation matrix to be singular."""
    truth = [[1, 0.1, 0.7], [0.1, 1, 0.7], [0.7, 0.7, 1]]
    frame = pd.DataFrame(np.random.default_rng(0).multivariate_normal([0, 0, 0], truth, 400), columns=[*"abc"])
    frame.loc[:199, "a"] = frame.loc[200:, "b"] = np.nan
    return semstan.Model("a ~~ b + c; b ~~ c", frame)


@pytest.mark.parametrize("extends", [False, True])
@pytest.mark.parametrize("error", [EngineError("no start"), TooCoarseError(), np.linalg.LinAlgError(), MemoryError()])
def test_the_first_run_stands_if_the_second_fails(monkeypatch, error, extends):
    def fail(*arguments):
        raise error

    def retry_for(*arguments):
        monkeypatch.setattr(Sampler, "run", fail)
        return Retry(0.99, 2, "It was repeated.", extends)

    monkeypatch.setattr(chains, "retry_for", lambda *arguments: None)
    first = fitted("y1 ~ z", survey(), draws=20).posterior
    monkeypatch.setattr(chains, "retry_for", retry_for)
    kept = fitted("y1 ~ z", survey(), draws=20).posterior
    assert np.array_equal(kept.values, first.values)
    assert len(kept.notes) == 1 and "failed" in kept.notes[0] and "()" not in kept.notes[0]


def test_rounding_makes_no_false_peak_near_a_singular_correlation_matrix():
    model = linked_forms()
    target = target_of(model)
    mode = target.engine.maximize(target.point(model._problem.starts))
    rng, points = np.random.default_rng(0), np.tile(mode, (3000, 1))
    points[:, -3:] += 0.05 * rng.normal(size=(3000, 3))
    points[:, -1] = rng.uniform(10, 20, 3000)  # the last partial correlation, as an inverse hyperbolic tangent
    assert target.density(points).max() < target.density(mode[None])[0]


def test_rounding_makes_no_false_peak_near_a_residual_variance_of_zero():
    model = semstan.Model(LONG, survey())
    target = target_of(model)
    mode = target.engine.maximize(target.point(model._problem.starts))
    raw = target.engine.constrain(mode)
    points = np.array(
        [
            target.engine.unconstrain(raw | {"psi_raw": np.r_[at, raw["psi_raw"][1:]]})
            for at in np.linspace(-30, -10, 500)
        ]
    )
    assert target.density(points).max() < target.density(mode[None])[0]


def test_a_chain_that_ended_at_the_edge_of_the_support_does_not_cost_the_others():
    model = linked_forms()
    target = target_of(model)
    points = np.tile(target.point(model._problem.starts), (3, 1))
    points[1, -1] = 25
    draws = Sampler(target, "stanli").run(State(points, 0.01 * np.eye(9), np.empty(0)), 10, 5, 0.8, 1, None)
    assert np.isfinite(draws.sample_stats["lp"]).all() and draws.sample_stats["lp"].shape == (3, 5)


def test_a_divergence_counts_even_if_its_draw_is_thinned_away():
    model, options = linked_forms(), {"seed": 1, "chains": 2, "target_accept": 0.5, "progress": False}
    every, thinned = (model.sample(draws=400 // thin, thin=thin, **options).posterior for thin in (1, 10))
    diverged = every.sample_stats["diverging"].reshape(2, 40, 10)
    assert np.array_equal(thinned.values, every.values[:, ::10])
    assert np.array_equal(thinned.sample_stats["diverging"], diverged.any(axis=2))
    assert diverged.any(axis=2).sum() > diverged[..., 0].sum()
