"""Default priors leave the answer to the data, however those are coded."""

import numpy as np
import pandas as pd
import pytest
from fitting import fitted
from scipy import optimize, special
from zoo import survey

import semstan
from semstan.inference.chains import Chains
from semstan.inference.problem import Problem
from semstan.numerics.prior_draws import prior_draws

RANDOM_SLOPE = 'level: 1\ny1 ~ rv("s")*x1 + z\nlevel: 2\ny1 + s ~ w1\ny1 ~~ s'


def least_squares(y, *columns):
    """The last column's coefficient and its standard error."""
    design = np.column_stack([column - column.mean() for column in columns])
    scale = design.std(axis=0)
    inverse = np.linalg.pinv(design / scale)
    residuals = y - y.mean() - design / scale @ (inverse @ y)
    return (inverse @ y)[-1] / scale[-1], residuals.std() * np.linalg.norm(inverse[-1]) / scale[-1]


def assert_agrees(draws, estimate, error):
    assert np.median(draws) == pytest.approx(estimate, abs=0.2 * error)
    assert draws.std() == pytest.approx(error, rel=0.1)


def growth(times, powers="isq"):
    return "\n".join(f"{f} =~ " + " + ".join(f"{t**p}*t{k}" for k, t in enumerate(times)) for p, f in enumerate(powers))


def curves(n=300):
    rng, times = np.random.default_rng(5), np.arange(-2, 3)
    effects = rng.normal([50, 0.5, 0.1], [1, 0.4, 0.2], (n, 3))
    return pd.DataFrame(effects @ times ** np.arange(3)[:, None] + 0.5 * rng.normal(size=(n, 5))).add_prefix("t")


@pytest.mark.parametrize(
    "others", ["year + treated", 'prior("normal(0, 100)")*year + treated', "lower(-50)*year + treated"]
)
def test_a_product_in_a_column_keeps_its_least_squares_coefficient(others):
    rng = np.random.default_rng(0)
    year, treated = rng.integers(2001, 2008, 250), rng.integers(0, 2, 250)
    frame = pd.DataFrame({"year": year, "treated": treated, "both": year * treated})
    frame["y"] = 0.25 * treated * (year - 2004) + rng.normal(size=250)
    fit = fitted(f"y ~ {others} + both", frame)
    assert_agrees(fit.draws("y ~ both"), *least_squares(frame.y, year, treated, frame.both))
    assert fit.diagnostics.converged and not fit.posterior.notes


def test_a_factor_keeps_its_curvature_in_a_predictor_far_from_zero():
    rng = np.random.default_rng(1)
    t = rng.normal(37, 0.5, 400)
    f = 0.4 * (t - 37) ** 2 + 0.3 * rng.normal(size=400)
    frame = pd.DataFrame(f[:, None] + 0.02 * rng.normal(size=(400, 3))).add_prefix("x").assign(t=t)
    assert_agrees(fitted("f =~ x0 + x1 + x2; f ~ t + t:t", frame).draws("f ~ t:t"), *least_squares(f, t, t * t))


@pytest.mark.parametrize("origin", [14, 2010])
def test_growth_in_ages_or_years_keeps_the_variance_of_its_curvature(origin):
    frame, times = curves(), np.arange(-2, 3)
    fit = fitted(growth(times + origin) + "".join(f"\nt{k} ~~ e*t{k}" for k in range(5)), frame, kind="growth")
    # With equal error variances and balanced times, each person's own regression gives the estimate.
    design = times[:, None] ** np.arange(3)
    own, squares = np.linalg.lstsq(design, frame.T)[:2]
    expected = own[2].var() - squares.mean() / 2 * np.linalg.inv(design.T @ design)[2, 2]
    assert np.median(fit.draws("q ~~ q")) == pytest.approx(expected, rel=0.05)
    assert fit.diagnostics.converged


def test_free_time_scores_may_be_calendar_years():
    rng = np.random.default_rng(2)
    effects = rng.normal([10, 1], [1, 0.3], (300, 2))
    frame = pd.DataFrame(effects @ [np.ones(4), [0, 1, 3, 4]] + 0.3 * rng.normal(size=(300, 4))).add_prefix("t")
    fit = fitted("i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3; s =~ 2000*t0 + 2001*t1 + t2 + t3", frame, kind="growth")
    assert np.median(fit.draws("s =~ t3")) == pytest.approx(2004, abs=0.25)
    assert fit.diagnostics.converged


def test_groups_whose_predictors_lie_apart_keep_their_least_squares_curvature():
    rng, group = np.random.default_rng(6), np.arange(300) % 2
    t = rng.uniform(-2, 2, 300)
    frame = pd.DataFrame({"y": 0.3 * t**2 + rng.normal(size=300), "t": t + 500 * group, "group": group})
    fit = fitted("y ~ t + t:t", frame, group="group")
    for number, own in frame.groupby("group"):
        assert_agrees(fit.draws(f"y ~ t:t [{number}]"), *least_squares(own.y, own.t, own.t**2))
    assert fit.diagnostics.converged and not fit.posterior.notes


def test_cohorts_keep_the_variance_of_their_slopes():
    frame, times = curves(200).assign(cohort=np.arange(200) % 2), np.arange(-2, 3)

    def variances(ages):
        slope = " + ".join(f"c({t + ages[0]}, {t + ages[1]})*t{k}" for k, t in enumerate(times))
        fit = fitted(f"{growth(times, 'i')}\ns =~ {slope}", frame, kind="growth", group="cohort")
        return [np.median(fit.draws(f"s ~~ s [{cohort}]")) for cohort in (0, 1)]

    assert variances([10, 800]) == pytest.approx(variances([0, 0]), rel=0.05)


def mediated(origin):
    """A factor that a covariate predicts, in a product with that covariate."""
    rng = np.random.default_rng(7)
    t = rng.normal(size=200)
    f = 0.3 * t + rng.normal(size=200)
    frame = pd.DataFrame(f[:, None] + 0.02 * rng.normal(size=(200, 3))).add_prefix("x")
    return frame.assign(f=f, t=t + origin, y=0.3 * f + 0.3 * f * t + rng.normal(size=200), half=np.arange(200) % 2)


MEDIATED = "g =~ x0 + x1 + x2; g ~ t; y ~ g + t + g:t"


def test_a_latent_product_is_kept_where_calendar_years_predict_its_factor():
    frame = mediated(2000)
    fit = fitted(MEDIATED, frame)
    assert_agrees(fit.draws("y ~ g:t"), *least_squares(frame.y, frame.f, frame.t, frame.f * frame.t))
    assert fit.diagnostics.converged


def test_the_priors_numbers_do_not_depend_on_the_origin():
    frame = survey()
    near, far = (semstan.Model(RANDOM_SLOPE, frame.assign(x1=frame.x1 + by), cluster="school") for by in (0, 2000))
    assert near.priors.prior.tolist() == far.priors.prior.tolist()
    assert near._problem.program.code == far._problem.program.code


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RANDOM_SLOPE, {"cluster": "school"}),
        (RANDOM_SLOPE, {"cluster": "school", "group": "site"}),
        (RANDOM_SLOPE, {"cluster": "school", "priors": {"means": "normal(1, 2)", "y1 ~ z": "normal(3, 1)"}}),
        (MEDIATED, {"group": "half"}),
    ],
)
def test_stan_and_numpy_draw_alike_from_priors_on_the_basis(text, options):
    frame = mediated(20) if text == MEDIATED else survey().assign(z=survey().z + 20)
    fit = fitted(text, frame, prior_only=True, **options)
    free = [row.free for row in fit.model.spec.rows]
    stan = fit.posterior.values.reshape(-1, len(free))[:, free]
    numpy = prior_draws(fit.model.spec, np.random.default_rng(0), 4000)[:, free]
    quartiles = np.quantile(numpy, [0.25, 0.5, 0.75], axis=0)
    assert np.abs((stan[:, None] < quartiles).mean(axis=0) - [[0.25], [0.5], [0.75]]).max() < 0.05


def skewed_predictor():
    """Its SD comes from a few huge values, and the outcome turns within a sliver of that."""
    rng = np.random.default_rng(3)
    x = rng.lognormal(0, 2.5, 600)
    return pd.DataFrame({"x": x, "y": 2 * x - 2 + rng.logistic(size=600) > 0})


def test_a_default_that_holds_what_the_data_determine_is_widened(tmp_path):
    frame = skewed_predictor()
    model = semstan.Model("y ~ x", frame, link="logit")
    fit = model.sample(seed=1, progress=False, draws=500)
    signs = np.where(frame.y, 1, -1)
    best = optimize.minimize(lambda b: -special.log_expit(signs * (b[0] + b[1] * frame.x)).sum(), [0, 1])
    assert np.median(fit.draws("y ~ x")) == pytest.approx(best.x[1], abs=0.3 * fit.draws("y ~ x").std())
    assert "y ~ x" in fit.posterior.notes[0] and "widened" in str(fit.summary())
    assert "widened" in fit.model.priors.note[0] and "widened" not in model.priors.note[0]

    fit.save(tmp_path / "fit.nc")
    saved = semstan.load(tmp_path / "fit.nc")
    assert saved.model.priors.equals(fit.model.priors)
    again = saved.model.sample(seed=2, progress=False, draws=200)
    assert again.model.spec == fit.model.spec and "widened" not in " ".join(again.posterior.notes)


def test_a_default_that_the_mode_shows_to_be_narrow_costs_no_second_run(monkeypatch):
    runs, result = [], Chains.result
    monkeypatch.setattr(Chains, "result", lambda self, reference: runs.append(self.problem) or result(self, reference))
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    fit = semstan.fit("y ~ x", {"x": x, "y": 20 * x + noise > 0}, seed=1, progress=False, draws=200)
    assert [bool(problem.widened) for problem in runs] == [True] and "widened" in fit.model.priors.note[0]


def test_a_wider_run_that_fails_leaves_the_first(monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(Problem, "with_wider_priors", fail)
    model = semstan.Model("y ~ x", skewed_predictor(), link="logit")
    fit = model.sample(seed=1, progress=False, draws=100)
    assert fit.model.priors.equals(model.priors) and "depend on the default priors" in fit.posterior.notes[-1]


def test_the_long_tail_of_a_loading_in_a_small_sample_is_left_to_its_prior():
    rng = np.random.default_rng(1)
    answers = 0.8 * rng.normal(size=(60, 1)) + 0.6 * rng.normal(size=(60, 5)) > 0
    model = semstan.Model("f =~ u0 + u1 + u2 + u3 + u4", pd.DataFrame(answers).add_prefix("u"))
    fit = model.sample(seed=1, progress=False, draws=300)
    assert fit.model.priors.equals(model.priors) and "do not determine f =~ u4" in fit.posterior.notes[-1]


def test_random_effects_share_their_outcomes_variance_whatever_the_origin():
    frame, text = survey(), 'level: 1\ny1 ~ rv("s")*x1\nlevel: 2\ny1 ~~ s'
    for origin in (0, 2000):
        model = semstan.Model(text, frame.assign(x1=frame.x1 - frame.x1.mean() + origin), cluster="school")
        intercept, slope = (row.prior.arguments[1] for row in model.spec.rows if row.is_variance and row.level == 2)
        assert np.hypot(intercept, slope * frame.x1.std()) == pytest.approx(frame.y1.std(), rel=0.02)


def test_a_users_prior_is_never_widened():
    fit = fitted("y1 ~ x1", survey(), priors={"regressions": "normal(-3, 0.01)"})
    assert np.median(fit.draws("y1 ~ x1")) == pytest.approx(-3, abs=0.02)
    assert str(fit.model.spec.rows[0].prior) == "normal(-3, 0.01)"


def test_under_separation_the_default_stays_and_the_summary_says_so():
    x = np.random.default_rng(4).normal(size=40)
    model = semstan.Model("y ~ x", pd.DataFrame({"x": x, "y": x > 0}))
    fit = model.sample(seed=1, progress=False, draws=400)
    assert fit.model.priors.equals(model.priors)
    assert "do not determine y ~ x" in str(fit.summary())


@pytest.mark.parametrize("name", ["stan_code", "text", "priors"])
def test_what_would_be_ignored_cannot_be_assigned(name):
    with pytest.raises(AttributeError, match=name):
        setattr(semstan.Model("y1 ~ x1", survey()), name, "edited")
