"""A corrected subsample stands in for large data only while it holds."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from fitting import assert_same_posterior, fitted

import semstan
from semstan.engines.interface import Draws
from semstan.inference import chains, sampling, warmup
from semstan.inference.correction import candidates, start
from semstan.inference.correction.start import initialize_run, replacement
from semstan.inference.exact import exact_density
from semstan.inference.quadrature_order import error_between
from semstan.planning.sites import sites

MODEL = "f =~ x1 + x2 + x3\ny ~ f + z + f:z + f:f"
SETTINGS = SimpleNamespace(inits=(), chains=4, draws=1000, thin=1)
SHORT = {"chains": 2, "draws": 400}


@cache
def rows(n=2500):
    return semstan.simulate("f =~ 1*x1 + 1.2*x2 + 1.5*x3\ny ~ 0.4*f + 0.2*z + 0.1*f:z + 0.1*f:f", n, seed=1)


@cache
def initialized():
    model = semstan.Model(MODEL, rows())
    return initialize_run(model._problem, model._problem.program, model.dataset, SETTINGS, np.random.default_rng(1))


def draws_at(target, points):
    return Draws(target.engine.constrain(points[None]), {"lp": np.zeros((1, len(points)))})


def test_a_subsample_has_the_density_of_the_whole_data_and_says_so():
    initial, cheap = initialized()
    points = initial.modes[0].draws(np.random.default_rng(2), 32)
    whole = cheap.reference.target
    assert np.std(cheap.target.density(points) - whole.with_rule(whole.adaptation, 19).density(points)) < 0.05
    assert len(cheap.target.dataset) <= 1000 and "of the 2,500 rows" in cheap.notes[0]
    assert cheap.checked(draws_at(cheap.target, points)).error < 0.05


@pytest.mark.slow
def test_one_that_is_wrong_over_the_draws_is_replaced_by_a_larger_one(monkeypatch):
    (initial, cheap), rng = initialized(), np.random.default_rng(2)
    tilted = cheap.correction._replace(slope=cheap.correction.slope + 0.1)
    wrong = replace(cheap, target=cheap.target.with_correction(tilted))
    draws = draws_at(wrong.target, initial.modes[0].draws(rng, 32))
    assert wrong.checked(draws) is None
    assert len(replacement(wrong, draws, rng)[0].dataset) >= 2 * len(cheap.target.dataset)
    monkeypatch.setattr(start, "LARGER", 1000)
    monkeypatch.setattr(candidates, "RULE_SHARES", ())
    target, none = replacement(wrong, draws, rng)
    assert none is None and len(target.dataset) == 2500 and "correction" not in target.bound.code


def test_a_correction_that_bends_upwards_meets_a_wall_and_a_draw_near_it_fails():
    initial, cheap = initialized()
    mode, bent = initial.modes[0], cheap.correction._replace(curvature=cheap.correction.curvature + 3)
    target = cheap.target.with_correction(bent)
    near, beyond = target.density(mode.point + np.outer([0, 60], mode.root[:, -1]))
    assert beyond < near - 1000
    points = np.vstack([np.tile(mode.point, (199, 1)), mode.point + 60 * mode.root[:, -1]])
    assert cheap.checked(draws_at(cheap.target, points)) is None


def test_chains_with_their_own_starts_and_small_data_get_the_exact_likelihood():
    for frame, inits in (rows().head(60), ()), (rows(), [{}]):
        model, settings = semstan.Model(MODEL, frame), SimpleNamespace(**vars(SETTINGS) | {"inits": inits})
        problem = model._problem
        assert initialize_run(problem, problem.program, model.dataset, settings, np.random.default_rng(1))[1] is None


@pytest.mark.slow
def test_the_posterior_is_that_of_the_whole_data(monkeypatch):
    fit = fitted(MODEL, rows(), **SHORT)
    assert "stratum_weight" in fit.stan_code and "stratum_weight" not in fit.model.stan_code
    assert "weighted subsample" in str(fit.summary())
    assert np.array_equal(fitted(MODEL, rows(), **SHORT).posterior.values, fit.posterior.values)

    def spoilt(*arguments):
        initial, cheap = initialize_run(*arguments)
        target = cheap.target.with_correction(cheap.correction._replace(slope=cheap.correction.slope + 1))
        return replace(initial, target=target), replace(cheap, target=target)

    monkeypatch.setattr(sampling, "initialize_run", spoilt)
    monkeypatch.setattr(start, "LARGER", 1000)
    monkeypatch.setattr(candidates, "RULE_SHARES", ())
    monkeypatch.setattr(warmup, "regime", lambda initial, rng: warmup.NORMAL)
    exact = fitted(MODEL, rows(), **SHORT)
    assert exact.posterior.notes[0] == chains.TOO_SMALL and "stratum_weight" not in exact.stan_code
    assert_same_posterior(fit, exact)


@pytest.mark.slow
def test_a_correction_removes_the_bias_of_pseudo_observations():
    items = "".join(f"{f} =~ 1*{f}1 + 1*{f}2 + 1*{f}3\n{f}1 + {f}2 + {f}3 | 0.3*t1\n" for f in "abc")
    frame = semstan.simulate(items + "a ~~ 0.6*b + 0.6*c\nb ~~ 0.6*c", 10_000, seed=1)
    text = "\n".join(f"{f} =~ {f}1 + {f}2 + {f}3" for f in "abc")
    model, rng = semstan.Model(text, frame, ordered=True, identification="standardized"), np.random.default_rng(1)
    plan = replace(next(sites(model._problem.structure)), skewed=False)  # which leaves a bias to remove
    program = model._problem._program(plan, None)
    initial, cheap = initialize_run(model._problem, program, model.dataset, SETTINGS, rng)
    points, whole = initial.modes[0].draws(rng, 32), cheap.reference.target
    exact = exact_density(whole, points)
    assert np.std(cheap.target.density(points) - exact) < 0.03 < np.std(whole.density(points) - exact)


@pytest.mark.cmdstan
def test_cmdstan_samples_the_corrected_program():
    ours, theirs = (fitted(MODEL, rows(), backend=backend, **SHORT) for backend in ("stanli", "cmdstan"))
    assert "stratum_weight" in theirs.stan_code and len(theirs.posterior.notes) == 1
    assert_same_posterior(ours, theirs)


def test_a_check_needs_most_of_its_points():
    coarse, fine = np.zeros(64), np.r_[np.zeros(8), np.full(56, np.nan)]
    assert error_between(coarse, fine) == np.inf
    assert error_between(fine, fine) == 0  # the model itself has no density at the others
    initial, cheap = initialized()
    tilted = cheap.target.with_correction(cheap.correction._replace(slope=cheap.correction.slope + 1))
    few = draws_at(tilted, initial.modes[0].draws(np.random.default_rng(2), 4))
    assert replace(cheap, target=tilted).checked(few) is None
