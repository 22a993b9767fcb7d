import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

pytestmark = pytest.mark.filterwarnings("error")

WHITE = 0.05 * np.random.default_rng(3).normal(size=(4, 250))


def test_good_chains_are_said_to_have_converged():
    found = made_up(TWO_FACTORS, SCHOOLS, sd=0.05, posterior={"notes": ("It was run again.",)}).diagnostics
    assert found.converged and found.verdict.startswith("Converged")
    assert found.notes == ("It was run again.",)
    assert len(found.table) == 19 and found.divergences == 0


def test_chains_that_disagree_are_named_in_the_first_lines():
    fit = made_up(TWO_FACTORS, SCHOOLS, {"visual =~ x2": WHITE + np.array([[1], [1], [1], [2]])}, sd=0.05)
    assert not fit.diagnostics.converged
    assert fit.summary().startswith("Not converged")
    assert "visual =~ x2" in fit.diagnostics.verdict and "visual =~ x3" not in fit.diagnostics.verdict


def test_a_slow_chain_is_named_for_its_effective_sample_size():
    slow = 1 + np.repeat(WHITE[:, :50], 5, axis=1)
    problems = made_up(TWO_FACTORS, SCHOOLS, {"x3 ~~ x3": slow}, sd=0.05).diagnostics.problems
    assert any("effective sample size" in problem and "x3 ~~ x3" in problem for problem in problems)


def test_the_samplers_own_alarms():
    fit = made_up(TWO_FACTORS, SCHOOLS, sd=0.05)
    stats = fit.posterior.sample_stats
    stats["diverging"][1, :3], stats["tree_depth"][0, :5] = True, 10
    stats["energy"][2] = stats["energy"][2].cumsum()
    found = fit.diagnostics
    assert "3 of 1,000 transitions diverged" in found.verdict and "In 1 chain E-BFMI" in found.verdict
    assert "5 transitions stopped" in found.notes[0]
    assert found.chains.e_bfmi[0] == pytest.approx(2, abs=0.3)  # independent energies


def test_imputed_frames_are_judged_one_by_one():
    frames = [noise("x y", seed=seed) for seed in (1, 2)]
    apart = WHITE + np.array([[0], [0], [5], [5]])
    assert made_up("y ~ x", frames, {"y ~ x": apart}, sd=0.05).estimates().r_hat.max() < 1.02
    split = WHITE + np.array([[0], [0], [0], [5]])
    assert "in imputed frame 2 " in made_up("y ~ x", frames, {"y ~ x": split}, sd=0.05).diagnostics.verdict


@pytest.mark.parametrize(("chains", "draws"), [(1, 1), (1, 5), (4, 2), (1, 9), (2, 20)])
def test_a_short_run_is_never_called_converged(chains, draws):
    fit = made_up(TWO_FACTORS, SCHOOLS, sd=0.05, chains=chains, draws=draws)
    assert fit.summary().startswith("Not converged") and "draws=" in fit.diagnostics.verdict


def test_a_weak_marker_is_named_with_the_remedy():
    values = {"visual ~~ visual": 0.01, "visual =~ x2": 8.0, "visual =~ x3": -15.0, "visual ~~ textual": 0.0}
    (note,) = made_up(TWO_FACTORS, SCHOOLS, values).diagnostics.notes
    assert "visual =~ x1 is a weak marker" in note and "List x3 first" in note and "standardized" in note
    assert not made_up(TWO_FACTORS, SCHOOLS, {"visual =~ x1": 0.05}, identification="standardized").diagnostics.notes


def test_a_definition_that_is_sometimes_undefined_is_pointed_out():
    fit = made_up("x2 ~ a*x1\nroot := sqrt(a)", SCHOOLS, {"a": 0.0}, sd=0.05)
    assert "root := sqrt(a) is undefined in" in fit.summary() and fit.diagnostics.converged
