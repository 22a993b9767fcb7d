"""What every engine owes inference."""

import numpy as np
import pytest
from toy_program import CENTRE, DIMENSION, PROGRAM, START, exact_density, run

from semstan.engines.choice import BACKENDS
from semstan.engines.cores import limit_cores
from semstan.engines.interface import EngineError


@pytest.fixture(scope="module", params=["stanli", pytest.param("cmdstan", marks=pytest.mark.cmdstan)])
def engine(request):
    return BACKENDS[request.param](PROGRAM)


def test_draws_have_the_declared_shapes_and_the_known_posterior(engine):
    draws = engine.sample(run()).variables
    assert set(draws) == {"M", "v", "s", "doubled"}
    assert draws["M"].shape == (2, 500, 2, 3)
    np.testing.assert_allclose(draws["M"].mean((0, 1)), CENTRE, atol=0.15)
    np.testing.assert_allclose(draws["v"].mean((0, 1)), -CENTRE, atol=0.15)
    assert np.log(draws["s"]).std() == pytest.approx(1, abs=0.1)
    np.testing.assert_array_equal(draws["doubled"], 2 * draws["M"].swapaxes(2, 3))  # not even a digit is lost


def test_statistics_have_arviz_names(engine):
    stats = engine.sample(run(max_depth=2, target_accept=0.95)).sample_stats
    assert set(stats) == {"diverging", "lp", "energy", "tree_depth", "n_steps", "step_size", "acceptance_rate"}
    assert {values.shape for values in stats.values()} == {(2, 500)}
    assert stats["diverging"].dtype == bool
    assert (stats["tree_depth"].max(), stats["n_steps"].max()) == (2, 3)
    assert stats["acceptance_rate"].mean() > 0.9
    assert (stats["energy"] >= -stats["lp"]).all()


def test_density_and_gradient_are_exact(engine):
    first, second = np.random.default_rng(1).normal(size=(2, DIMENSION))
    lp, gradient = engine.log_density_gradient(first)
    np.testing.assert_allclose(gradient, exact_density(first)[1], rtol=1e-12)
    difference = exact_density(first)[0] - exact_density(second)[0]
    assert lp - engine.log_density_gradient(second)[0] == pytest.approx(difference, rel=1e-10)


def test_a_rejected_point_has_no_density(engine):
    assert engine.log_density_gradient(np.full(DIMENSION, 20.0))[0] == -np.inf


def test_the_seed_alone_decides_the_draws(engine):
    first = engine.sample(run(warmup=200, draws=20)).variables["s"]
    with limit_cores(1):
        again = engine.sample(run(warmup=200, draws=20), lambda _: None).variables["s"]
    np.testing.assert_array_equal(first, again)
    assert (first[0] != first[1]).all()
    assert (first != engine.sample(run(warmup=200, draws=20, seed=2**32 - 1)).variables["s"]).all()


@pytest.mark.parametrize("warmup", [100, 149, 150, 151, 400])
@pytest.mark.parametrize("metric", [np.eye(DIMENSION), np.ones(DIMENSION)], ids=["dense", "diagonal"])
def test_a_fixed_metric_is_kept_through_any_warmup(engine, warmup, metric):
    # A metric that is 10,000 times too small is made up for by a step 100 times as long.
    stats = engine.sample(run(warmup=warmup, draws=5, inv_metric=metric / 1e4)).sample_stats
    assert stats["step_size"].min() > 20


def test_an_adapted_metric_replaces_the_given_one(engine):
    stats = engine.sample(run(warmup=300, draws=5, inv_metric=np.ones(DIMENSION) / 1e4, adapt_metric=True)).sample_stats
    assert stats["step_size"].max() < 2


def test_each_chain_leaves_from_its_own_start(engine):
    starts = [START | {"s": 3.0}, START | {"s": 5.0}]
    draws = engine.sample(run(starts=starts, warmup=0, draws=1, step_size=1e-9, max_depth=1))
    np.testing.assert_allclose(draws.variables["s"][:, 0], [3, 5], rtol=1e-6)


@pytest.mark.parametrize("warmup", [0, 33, 400])
def test_progress_adds_up_to_the_iterations_and_nothing_is_printed(engine, capfd, warmup):
    heard = []
    draws = engine.sample(run(warmup=warmup, draws=101, thin=3), heard.append)
    assert draws.variables["s"].shape == (2, 101)
    assert sum(heard) == 2 * (warmup + 303)
    assert capfd.readouterr() == ("", "")


def test_a_chain_that_cannot_start_is_an_error(engine):
    with pytest.raises(EngineError, match="could not sample"):
        engine.sample(run(starts=[START, START | {"s": 1e7}]))
