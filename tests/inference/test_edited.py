"""Edited programs: how they start, what they are found to change, and how their mistakes are reported."""

import numpy as np
import pytest
from editing import QUICK, adding, line, replaced, robust, with_prior
from made_up_fits import SCHOOLS, noise

import semstan
from semstan import SemstanError
from semstan.inference.edited.changes import with_edit_judged
from semstan.inference.edited.target import EditedTarget
from semstan.inference.posterior import Posterior
from semstan.inference.sampling import printed_target

MODEL = semstan.Model("y ~ b*x", line(), form="conditional")
CODE = str(MODEL.stan_code)
FACTOR = "f =~ x1 + a*x2 + x3"
FOUR = FACTOR + " + x4"
ITEMS = noise("f x1 x2 x3 x4", rows=144).pipe(lambda frame: frame.loc[:, "x1":"x4"].add(frame.f, axis=0))


def target_of(model, code):
    problem = model._problem
    return EditedTarget(printed_target(problem, problem.plain, model.dataset), code, problem.starts)


def change(model, code):
    """Judged at points near the start, in place of draws."""
    target, problem = target_of(model, code), model._problem
    points = target.point(problem.starts) + 0.1 * np.random.default_rng(0).normal(size=(1, 20, target.engine.dimension))
    added = {name: draws for name, draws in target.engine.constrain(points).items() if name in target.added}
    posterior = Posterior(target.values(points), {}, None, 1, "stanli", 0, 0.0, added=added)
    return with_edit_judged(problem, target, posterior).edited


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (adding(CODE, "generated quantities", "real r = normal_rng(b, 1);"), "quantities"),
        (replaced(CODE, r"\by ~ normal\(", "target += normal_lpdf(y | "), "quantities"),
        (with_prior(CODE, "b", "normal(0, 50)"), "priors"),
        (adding(CODE, "model", "if (b < -0.5) target += negative_infinity();"), "priors"),
        (replaced(CODE, "real b;", "real<upper=0> b;"), "priors"),
        (adding(with_prior(CODE, "b", "normal(0, tau)"), "parameters", "real<lower=0> tau;"), "priors"),
        (adding(replaced(CODE, "real b;", ""), "transformed parameters", "real b = 0.3;"), "priors"),
        (robust(CODE), "likelihood"),
        (adding(CODE, "model", "target += -normal_lpdf(y[1] | intercept_y + b * x[1], sd_y);"), "likelihood"),
        (replaced(CODE, r"^  y ~ .*", ""), "likelihood"),
    ],
    ids=range(10),
)
def test_the_densities_tell_what_an_edit_changed(code, expected):
    assert change(MODEL, code) == expected


def test_the_distribution_of_a_latent_belongs_to_the_likelihood():
    model = semstan.Model(FACTOR, SCHOOLS[:20], form="conditional")
    assert change(model, replaced(model.stan_code, r"\bf ~ normal\(", "f ~ student_t(4, ")) == "likelihood"
    assert change(model, with_prior(model.stan_code, "a", "normal(1, 0.1)")) == "priors"


def test_a_new_parameter_comes_before_the_latents_wherever_it_is_declared():
    model = semstan.Model(FACTOR, SCHOOLS[:20], form="conditional")
    code = adding(model.stan_code, "parameters", "simplex[3] w; vector[0] none; vector[N] extra; real wide;")
    target = target_of(model, adding(code, "model", "wide ~ normal(0, 1000); extra ~ normal(0, 1);"))
    point = target.point(model._problem.starts)
    assert target.latents == ["f", "extra"] and len(target.units) == 9 + 2 + 1
    assert target.units[-1] == pytest.approx(1000)
    assert target.values(point) == pytest.approx(model._problem.starts)
    point[11] = 7
    assert target.engine.constrain(point)["wide"] == 7
    assert target.in_stan_order(np.arange(len(point)))[-1] == 11
    assert (target.point(model._problem.starts, latent_offset=1.0) != target.point(model._problem.starts))[12:].all()


def test_only_the_start_that_a_new_bound_excludes_gives_way():
    target, starts = target_of(MODEL, replaced(CODE, "real b;", "real<upper=-1> b;")), MODEL._problem.starts
    found = target.values(target.point(starts))
    assert found[0] == -2 and found[1:] == pytest.approx(starts[1:])


def test_a_quantity_that_is_now_computed_otherwise_counts_as_added():
    model = semstan.Model("y ~ b*x; twice := 2*b; half := b/2", line())
    assert target_of(model, replaced(model.stan_code, "real twice = ", "real twice = 1 + ")).added == ["twice"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (replaced(CODE, "real b;", "real b"), r"(?s)Syntax error in line \d+.*real b .*\^"),
        (replaced(CODE, r"\by ~ normal", "y ~ nromal"), "nromal"),
        (CODE.replace("sd_y", "sigma"), "no variable sd_y.*transformed parameters"),
        (replaced(CODE, "real<lower=0> sd_y", "vector<lower=0>[N] sd_y"), "sd_y is 40 numbers.*a single number"),
        (adding(CODE, "data", "vector[N] z;"), "declares z as data, but the model supplies only N, "),
        (replaced(CODE, r"vector\[N\] y", "vector<lower=9>[N] y"), "must be greater than or equal to 9"),
        (adding(CODE, "model", "b ~ normal(0, -sd_y);"), "no density"),
        (adding(CODE, "generated quantities", "real r = normal_rng(0, -sd_y);"), "generated quantities"),
        (adding(CODE, "generated quantities", "matrix[2, 2] r = lkj_corr_rng(2, 1);"), "lkj_corr_rng.*model.read"),
        (adding(CODE, "parameters", "real short;"), "can't be called short"),
        ("nowhere.stan", "There is no file nowhere.stan"),
        ("b ~ normal(0, 1);\n", "whole Stan program"),
        (3, "whole Stan program"),
    ],
    ids=range(13),
)
def test_mistakes_are_named(code, message):
    with pytest.raises(SemstanError, match=message):
        MODEL.sample(code=code, **QUICK)


def test_what_code_cannot_be_combined_with_is_refused():
    with pytest.raises(SemstanError, match="prior_only"):
        MODEL.sample(code=CODE, prior_only=True)
    with pytest.raises(SemstanError, match="does not admit the start of y ~ x"):
        MODEL.sample(code=replaced(CODE, "real b;", "real<upper=0> b;"), inits={"b": 1})


@pytest.mark.slow
def test_runs_of_several_programs_refuse_code():
    with pytest.raises(SemstanError, match="code="):
        semstan.invariance(FACTOR, SCHOOLS, "school", code=CODE)
    with pytest.raises(SemstanError, match="code="):
        semstan.study("y ~ 0.3*x", n=50, code=CODE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_printed_program_saved_on_windows_is_not_an_edit(tmp_path, encoding):
    (path := tmp_path / "café.stan").write_bytes(CODE.replace("\n", "\r\n").encode(encoding))
    fit = MODEL.sample(code=path, **QUICK)
    assert not fit.posterior.edited and fit.stan_code == CODE and fit.model is MODEL


def test_a_copy_of_the_tuned_program_is_recognized():
    fit = MODEL.sample(code=adding(MODEL._problem.program.code, "model", "beta ~ normal(3, 0.01);"), **QUICK)
    assert fit.posterior.edited == "priors" and fit.draws("b").mean() == pytest.approx(3, abs=0.05)


def test_imputed_frames_and_the_untuned_warmup_keep_added_quantities(tmp_path):
    model = semstan.Model("y ~ b*x", [line(), line().assign(y=lambda frame: frame.y + frame.x)], form="conditional")
    code = adding(model.stan_code, "generated quantities", "real twice = 2 * b;")
    fit = model.sample(code=code, tuned=False, warmup=50, **QUICK)
    assert fit.draws("twice") == pytest.approx(2 * fit.draws("b")) and len(fit.draws("b")) == 400
    assert fit.idata["warmup_posterior"]["twice"].shape == (4, 50)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "data", "options", "name", "prior"),
    [
        ("y ~ b*x", line(), {}, "b", "normal(-1, 0.2)"),
        (FOUR, ITEMS, {}, "a", "normal(0.3, 0.1)"),
        (FOUR, ITEMS, {"form": "conditional"}, "a", "normal(0.3, 0.1)"),
        (FOUR, (ITEMS > 0).astype(int), {"ordered": True}, "a", "normal(0.2, 0.05)"),
    ],
    ids=["regression", "factor", "sampled latents", "quadrature"],
)
def test_an_edited_prior_moves_the_estimate_as_the_same_prior_in_priors_does(text, data, options, name, prior):
    run, model = (
        {"seed": 1, "chains": 2, "draws": 600, "target_accept": 0.85, "progress": False},
        semstan.Model(text, data, **options),
    )
    edited = model.sample(code=with_prior(model.stan_code, name, prior), **run)
    ours, theirs = edited.draws(name), semstan.fit(text, data, priors={name: prior}, **options, **run).draws(name)
    assert edited.posterior.edited == "priors"
    assert abs(ours.mean() - theirs.mean()) < 0.4 * theirs.std() and ours.std() == pytest.approx(theirs.std(), rel=0.3)
    assert abs(model._problem.starts[[row.label for row in model.spec.rows].index(name)] - ours.mean()) > 2 * ours.std()


@pytest.mark.slow
def test_draws_are_not_turned_away_from_what_was_computed_of_them():
    model = semstan.Model("f =~ a*x1 + x2 + x3", noise("x1 x2 x3"), identification="standardized")
    fit = model.sample(code=adding(model.stan_code, "generated quantities", "real same = a;"), **QUICK)
    assert (fit.draws("same") == fit.draws("a")).all()
    assert any("points the other way" in note for note in fit.diagnostics.notes)
