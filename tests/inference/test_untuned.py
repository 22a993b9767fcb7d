import numpy as np
import pytest
import xarray as xr
from fitting import assert_same_posterior, fitted
from made_up_fits import SCHOOLS, made_up, noise

import semstan
from semstan import SemstanError
from semstan.engines.stanli_engine import StanliEngine
from semstan.inference import sampling

FACTOR = "textual =~ x4 + x5 + x6"
SHORT = {"chains": 2, "draws": 20, "warmup": 30, "tuned": False}


@pytest.fixture
def runs(monkeypatch):
    """Each run of the sampler, with its draws."""
    found, sample = [], StanliEngine.sample

    def recorded(engine, run, advance=None):
        found.append((run, sample(engine, run, advance)))
        return found[-1][1]

    monkeypatch.setattr(StanliEngine, "sample", recorded)
    return found


def products():
    frame = noise("x1 x2 x3 y f", rows=60)
    return frame.assign(**{name: 0.6 * frame[name] + frame.f for name in ("x1", "x2", "x3", "y")}).drop(columns="f")


def test_it_is_one_run_of_the_printed_program_under_stan_s_defaults(runs):
    model = semstan.Model("y ~ b*x", noise("x y"))
    fit = model.sample(tuned=False, seed=1)
    ((run, draws),) = runs
    assert fit.stan_code == model.stan_code
    assert (run.warmup, run.target_accept, run.adapt_metric, list(run.inv_metric)) == (1000, 0.8, True, [1, 1, 1])
    assert fit.inits.loc["y ~ x"].abs().max() < 2 and fit.inits.loc["y ~ x"].nunique() == 4
    assert fit.idata["warmup_posterior"]["regressions"].shape == (4, 1000, 1)
    speed = fit.diagnostics.speed
    assert speed.gradients == draws.sample_stats["n_steps"].sum()
    assert speed.ess_per_second == pytest.approx(fit.diagnostics.min_ess / speed.seconds)
    assert f"{speed.gradients:,} gradient evaluations" in " ".join(fit.summary().split())
    assert_same_posterior(fit, model.sample(seed=1))


def test_a_failed_run_is_not_repeated(runs):
    fit = fitted("y ~ x", noise("x y"), tuned=False, warmup=0, draws=20)
    assert len(runs) == 1 and "warmup_posterior" not in fit.idata.children
    assert not fit.diagnostics.converged


def test_thinning_keeps_every_nth_transition_and_counts_all():
    whole, thinned = (fitted("y ~ x", noise("x y"), **SHORT | {"thin": n, "draws": 60 // n}).posterior for n in (1, 3))
    np.testing.assert_array_equal(thinned.values, whole.values[:, ::3])
    np.testing.assert_array_equal(thinned.warmup_draws.values, whole.warmup_draws.values[:, ::3])
    assert (thinned.gradients, thinned.warmup) == (whole.gradients, 30)


def test_signs_are_not_turned_and_mirror_modes_are_named():
    inits = [{"loadings": 1, "intercepts": 3}, {"loadings": -1, "intercepts": 3}]
    fit = fitted(FACTOR, SCHOOLS[:40], identification="standardized", inits=inits, **SHORT | {"warmup": 100})
    assert list(np.sign(fit.draws("textual =~ x4"))) == [1] * 20 + [-1] * 20
    assert "mirror modes of textual: textual =~ x4 is positive in chain 0; negative in chain 1" in str(fit.diagnostics)


def test_chains_that_all_found_the_mirror_image_have_converged():
    values = {f"textual =~ x{item}": -0.8 for item in (4, 5, 6)}
    fit = made_up(FACTOR, SCHOOLS, values, 0.05, posterior={"tuned": False}, identification="standardized", draws=1000)
    assert fit.diagnostics.converged and "mirror image of textual" in fit.diagnostics.notes[0]


def test_chains_that_are_stuck_or_still_are_named():
    rng = np.random.default_rng(0)
    loading = np.array([[1], [1], [-9], [1]]) + 0.1 * rng.normal(size=(4, 250))
    lp = np.array([[0], [1], [-50], [0]]) + rng.normal(size=(4, 250))
    fit = made_up(FACTOR, SCHOOLS, {"textual =~ x5": loading}, 0.05, posterior={"tuned": False})
    fit.posterior.sample_stats["lp"] = lp
    fit.posterior.values[3] = fit.posterior.values[3, 0]
    still, turned, stuck, advice, *_ = fit.diagnostics.problems
    assert "No draw differs from the first in chain 3" in still
    assert "nearly mirror textual: textual =~ x5 is positive in chains 0, 1; negative in chain 2" in turned
    assert "failed in chain 2," in stuck and "below that of chain 1" in stuck and "local mode" in advice


def test_a_chain_that_cannot_start_is_an_error():
    with pytest.raises(SemstanError, match=r"Chain 1 could not start.*these inits"):
        fitted("y ~~ x", noise("x y"), inits=[{}, {"y ~~ x": 5, "residual_sd": 1}], **SHORT)
    with pytest.raises(SemstanError, match=r"Chain 0 could not start.*between -2 and 2"):
        fitted("y ~~ 1000*x", noise("x y") * [100, 100, 1, 1], **SHORT)


@pytest.mark.parametrize("inequality", ["a*b > 0", "sin(a) > sin(b)"])
def test_every_draw_obeys_a_nonlinear_inequality(inequality, runs):
    fit = fitted(f"y ~ a*x + b*z\n{inequality}", noise("x z y"), **SHORT)
    a, b = fit.draws("a"), fit.draws("b")
    assert len(runs) == 1 and (a * b > 0 if "*" in inequality else np.sin(a) > np.sin(b)).all()


def test_imputed_frames_each_get_a_run(runs):
    fit = fitted("y ~ x", [noise("x y", seed=seed) for seed in (0, 1)], **SHORT)
    assert len(runs) == 2 and fit.inits.shape[1] == 4
    assert list(fit.idata["warmup_posterior"]["frame"]) == [0, 0, 1, 1]


def test_the_priors_alone():
    fit = fitted("y ~ b*x", None, priors={"b": "normal(5, 1)"}, prior_only=True, tuned=False, chains=2)
    assert fit.draws("b").mean() == pytest.approx(5, abs=0.2)
    assert "warmup_prior" in fit.idata.children


@pytest.mark.slow
@pytest.mark.parametrize("edited", [False, True])
def test_a_default_prior_that_is_too_narrow_is_reported_and_kept(edited):
    rng = np.random.default_rng(3)
    x = rng.lognormal(0, 2.5, 600)  # its SD comes from a few huge values, so the default prior of its slope is narrow
    model = semstan.Model("y ~ x", {"x": x, "y": 2 * x - 2 + rng.logistic(size=600) > 0}, link="logit")
    how = {"code": model.stan_code + "generated quantities { real one = 1; }"} if edited else {"tuned": False}
    fit = model.sample(**how, seed=1, chains=2, draws=300, warmup=300)
    assert fit.model.priors.equals(model.priors)
    assert any("does not widen" in note for note in fit.diagnostics.notes)


@pytest.mark.slow
def test_the_warmup_and_the_starts_are_saved(tmp_path):
    fit = fitted(FACTOR, SCHOOLS[:30], form="conditional", **SHORT)
    fit.save(tmp_path / "fit.nc")
    loaded = semstan.load(tmp_path / "fit.nc")
    assert loaded.idata.equals(fit.idata) and loaded.inits.equals(fit.inits)
    assert str(loaded.diagnostics) == str(fit.diagnostics)
    assert xr.load_datatree(tmp_path / "fit.nc", engine="h5netcdf")["warmup_latents"]["textual"].shape == (2, 30, 30)


@pytest.mark.slow
def test_quadrature_that_is_too_coarse_is_reported_and_not_mended(runs, monkeypatch):
    model = semstan.Model("f =~ x1 + x2 + x3\ny ~ f + f:f", products(), identification="standardized")
    options = {"tuned": False, "seed": 1, "chains": 2, "draws": 300, "warmup": 300}
    fine = model.sample(inits={"loadings": 1, "y ~ f": 1, "y ~ f:f": 0, "residual_sd": 0.6, "intercepts": 0}, **options)
    rule = sampling._printed_rule
    monkeypatch.setattr(sampling, "_printed_rule", lambda *arguments: (rule(*arguments)[0], 3))
    coarse = model.sample(inits={"loadings": -1, "y ~ f": -1}, **options)
    assert len(runs) == 2 and not fine.posterior.problems
    assert any("quadrature is too coarse" in problem for problem in coarse.diagnostics.problems)
    assert_same_posterior(fine, model.sample(seed=1))


@pytest.mark.cmdstan
def test_cmdstan_starts_at_the_same_places_and_keeps_its_warmup():
    ours, theirs = (fitted("y ~ x", noise("x y"), tuned=False, backend=one) for one in ("stanli", "cmdstan"))
    assert theirs.inits.equals(ours.inits)
    assert theirs.posterior.warmup_draws.values.shape == ours.posterior.warmup_draws.values.shape
    assert_same_posterior(ours, theirs)
    cold = fitted("y ~ x", noise("x y"), backend="cmdstan", **SHORT | {"warmup": 0, "thin": 2})
    assert cold.posterior.values.shape[:2] == (2, 20) and cold.posterior.warmup_draws is None
