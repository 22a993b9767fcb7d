import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, noise
from scipy import stats

from semstan.results.checks import loo_regression


def conjugate(frame, rng):
    """Exact draws of `y ~ x` under the reference prior, and each row's exact leave-one-out log density."""
    design, y, df = np.column_stack([np.ones(len(frame)), frame.x]), frame.y.to_numpy(), len(frame) - 2
    inverse = np.linalg.inv(design.T @ design)
    best = inverse @ design.T @ y
    gaps, leverage = y - design @ best, ((design @ inverse) * design).sum(axis=1)
    variance = gaps @ gaps / rng.chisquare(df, (4, 1000))
    drawn = best + np.sqrt(variance)[..., None] * rng.multivariate_normal([0, 0], inverse, (4, 1000))
    scale = np.sqrt((gaps @ gaps - gaps**2 / (1 - leverage)) / (df - 1) / (1 - leverage))
    return (drawn[..., 0], drawn[..., 1], variance), stats.t.logpdf(gaps / (1 - leverage), df - 1, scale=scale)


@pytest.fixture
def evaluated(monkeypatch):
    """The number of draws in each pass over the units."""
    counts, at = [], loo_regression._at
    monkeypatch.setattr(loo_regression, "_at", lambda *given: counts.append(len(given[1])) or at(*given))
    return counts


def test_many_rows_agree_with_exact_refits_and_an_influential_one_is_smoothed(evaluated):
    frame = noise("x y", rows=2400)
    frame.loc[5, ["x", "y"]] = 15, 2
    draws, exact = conjugate(frame, np.random.default_rng(1))
    result = made_up("y ~ x", frame, dict(zip(["y ~1", "y ~ x", "y ~~ y"], draws, strict=True)), draws=1000).loo()
    errors = result.pointwise.elpd - exact
    assert evaluated == [25] and result.pointwise.pareto_k.dropna().index.tolist() == [5]
    assert errors.drop(5).abs().max() < 0.02 and abs(errors[5]) < 0.1
    assert abs(errors.sum()) < 3 * result.monte_carlo_error < 0.3 and "Monte Carlo error" in str(result)


def test_each_group_is_regressed_on_its_own_parameters(evaluated):
    frame = noise("x y", rows=2400).sample(frac=1, random_state=0)
    values, exact = {}, pd.Series(0.0, frame.index)
    for name, rows in frame.groupby("g"):
        draws, exact[rows.index] = conjugate(rows, np.random.default_rng(ord(name)))
        values |= {f"{label}_{name}": own for label, own in zip("abv", draws, strict=True)}
    first, second = frame.g.unique()
    text = "y ~ c(a_A, a_B)*1 + c(b_A, b_B)*x\ny ~~ c(v_A, v_B)*y".replace("A", first).replace("B", second)
    result = made_up(text, frame, values, draws=1000, group="g").loo()
    assert evaluated == [25, 25] and (result.pointwise.elpd - exact).abs().max() < 0.02


def test_a_posterior_that_the_regression_misses_gets_more_draws_or_importance_sampling(monkeypatch, evaluated):
    monkeypatch.setattr("semstan.results.checks.loo.MANY_UNITS", 100)
    frame, rng = noise("x y", rows=240), np.random.default_rng(1)
    values = {"y ~1": 0.2 * rng.normal(size=(4, 250)), "y ~ x": 0.0, "y ~~ y": 1.0}
    fit = made_up("y ~ x", frame, values, sd=0.01)
    assert fit.loo().elpd == pytest.approx(fit.loo(1000).elpd, abs=0.5) and evaluated


def test_copies_of_rows_and_whole_clusters_agree_with_importance_sampling(monkeypatch, evaluated):
    monkeypatch.setattr("semstan.results.checks.loo.MANY_UNITS", 100)
    frame = noise("x y", rows=1200).assign(u=lambda rows: 1 * (rows.y > 0), w=lambda rows: 1 * (rows.x > 0))
    frame["c"] = frame.index % 300
    binary = made_up("u ~ w", frame, {"u ~ w": 0, "u | t1": 0}, sd=0.03, ordered=["u"])
    nested = made_up(
        "level: 1\ny ~ x\nlevel: 2\ny ~~ 0.1*y", frame, {"y ~ x": 0, "y ~1 [between]": 0}, sd=0.03, cluster="c"
    )
    for fit in binary, nested:
        ours, theirs = fit.loo().pointwise, fit.loo(1000).pointwise
        assert np.abs(ours.elpd - theirs.elpd).max() < 0.005 and ours.p.sum() == pytest.approx(theirs.p.sum(), abs=0.1)
    assert evaluated
