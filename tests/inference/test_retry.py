"""A second run, and the starts that it takes from the first."""

import numpy as np
import pandas as pd
import pytest
from densities import target_of
from fitting import fitted
from zoo import LONG, survey

import semstan
from semstan.engines.interface import EngineError
from semstan.inference import chains, retry
from semstan.inference.convergence import Convergence
from semstan.inference.quadrature_order import TooCoarseError
from semstan.inference.retry import DOUBLED, STILL_SLOW, Effort, Retry, retry_for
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

    def failing_retry(*arguments):
        monkeypatch.setattr(Sampler, "run", fail)
        return Retry(0.99, 2, "It was repeated.", extends)

    monkeypatch.setattr(chains, "retry_for", lambda *arguments: None)
    first = fitted("y1 ~ z", survey(), draws=20).posterior
    monkeypatch.setattr(chains, "retry_for", failing_retry)
    kept = fitted("y1 ~ z", survey(), draws=20).posterior
    assert np.array_equal(kept.values, first.values)
    assert len(kept.notes) == 1 and "failed" in kept.notes[0] and "()" not in kept.notes[0]


def run_with(memory=1, divergences=0):
    """Four chains of one parameter, whose ESS is about 4,000 over `memory`."""
    values = np.random.default_rng(0).normal(size=(4, 1000 // memory, 1)).repeat(memory, axis=1)
    return values, (np.arange(4000) < divergences).reshape(4, 1000)


def test_a_costly_model_gets_one_modest_retry_and_a_cheap_one_what_it_needs():
    costly, cheap = (retry_for(*run_with(memory=40), Effort(0.9, room, first=True)) for room in (0.1, 200))
    assert (costly.accept, costly.longer, costly.affordable) == (None, 5, False)
    assert cheap.accept == 0.99 and cheap.longer > 8 and cheap.affordable
    assert retry_for(*run_with(divergences=1), Effort(0.9, 0.1, first=True)).accept == 0.97
    assert retry_for(*run_with(), Effort(0.9, 200, first=True)) is None


def test_a_run_with_nearly_enough_draws_is_doubled_once_before_it_is_repeated(monkeypatch):
    monkeypatch.setattr(retry, "convergence", lambda draws: Convergence(*np.array([[1.004], [360.0], [900.0]])))
    assert retry_for(*run_with(), Effort(0.8, 10, first=True)) == Retry(None, 2, DOUBLED, extends=True)
    assert not retry_for(*run_with(divergences=1), Effort(0.8, 10, first=True)).extends
    monkeypatch.setattr(retry, "JUDGED_FROM", 0)
    monkeypatch.setattr(chains, "ALLOWANCE", 0)
    posterior = fitted("y1 ~ z", survey(), draws=20).posterior
    assert posterior.notes[0] == DOUBLED and "was repeated" in posterior.notes[1] and len(posterior.notes) == 2
    assert posterior.values.shape[1] == 20


def test_a_later_retry_needs_room_and_hope():
    def later(accept=0.99, room=10, **run):
        return retry_for(*run_with(**run), Effort(accept, room, first=False))

    assert later(divergences=1).accept == 0.998 and later(divergences=1).affordable
    assert later(memory=20).extends and later(memory=20).affordable
    assert later(accept=0.998, divergences=1) is None and later(accept=None, divergences=1) is None
    hopeless = [later(divergences=100), later(memory=500), later(accept=None, memory=20, divergences=1)]
    assert not any(one.affordable for one in [*hopeless, later(room=1, divergences=1)])


def test_each_retry_is_told_and_they_end_with_the_allowance(monkeypatch):
    def always_diverging(values, diverging, effort):
        return retry_for(values, np.arange(1000) < 1, effort)

    monkeypatch.setattr(chains, "retry_for", always_diverging)
    first, second = fitted("y1 ~ z", survey(), draws=20).posterior.notes
    assert "A first run had 1 divergent" in first and "That run" in second and "0.998" in second
    monkeypatch.setattr(chains, "ALLOWANCE", 0)
    assert len(fitted("y1 ~ z", survey(), draws=20).posterior.notes) == 1


def test_slow_chains_that_went_on_are_checked_again(monkeypatch):
    retries, checked = iter([Retry(None, 2, STILL_SLOW, extends=True)]), []
    monkeypatch.setattr(chains, "retry_for", lambda *arguments: next(retries, None))
    monkeypatch.setattr(chains.Chains, "_improve_rule", lambda self, draws: checked.append(draws))
    posterior = fitted("y1 ~ z", survey(), draws=20).posterior
    assert np.array_equal(checked[-1].sample_stats["lp"], posterior.sample_stats["lp"])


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
