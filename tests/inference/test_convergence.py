import numpy as np
import pytest
from arviz_stats.base import array_stats

from semstan.inference.convergence import convergence

pytestmark = pytest.mark.filterwarnings("error")


def autocorrelated(chains, draws, columns):
    noise = np.random.default_rng(1).normal(size=(chains, draws + 3, columns))
    return sum(noise[:, lag : lag + draws] for lag in range(4))


def test_figures_equal_arviz():
    draws = autocorrelated(4, 200, 20)
    draws[0, :, 0] += 3
    np.testing.assert_allclose(convergence(draws).r_hat, array_stats.rhat(draws, 0, 1), rtol=1e-3)
    np.testing.assert_allclose(convergence(draws).ess_bulk[1:], array_stats.ess(draws, 0, 1)[1:], rtol=1e-2)
    tails = array_stats.ess(draws, 0, 1, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(convergence(draws).ess_tail[1:], tails[1:], rtol=1e-2)


def test_units_do_not_matter():
    draws = autocorrelated(4, 200, 3)
    np.testing.assert_allclose(convergence(draws * 1e-20), convergence(draws), rtol=1e-3)


def test_one_chain_is_judged_by_its_halves():
    draws = autocorrelated(1, 1000, 2)
    draws[0, :500, 1] += 5
    steady, drifting = convergence(draws).r_hat
    assert steady < 1.05 < 1.5 < drifting


@pytest.mark.parametrize("draws", [1, 2, 7])
def test_too_few_draws_give_no_figures(draws):
    assert np.isnan(convergence(autocorrelated(2, draws, 2))).all()


def test_constant_and_undefined_columns_give_no_figures():
    draws = autocorrelated(2, 100, 4)
    draws[..., 0], draws[0, 0, 1], draws[0, 0, 2] = 1.0, np.nan, np.inf
    assert np.isnan(convergence(draws)).all(axis=0).tolist() == [True, True, True, False]


def test_frames_are_never_compared_with_each_other():
    draws = autocorrelated(4, 1000, 1)
    draws[2:] += 10
    pooled = convergence(draws, frames=2)
    assert pooled.r_hat[0] < 1.02 < convergence(draws).r_hat[0]
    assert pooled.ess_bulk[0] == pytest.approx(convergence(draws[:2]).ess_bulk[0] + convergence(draws[2:]).ess_bulk[0])


def test_a_chain_that_never_moved_fails():
    draws = autocorrelated(4, 100, 1)
    draws[0] = 0.3
    assert convergence(draws).r_hat[0] > 1.1
