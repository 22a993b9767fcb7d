"""Variances beside random slopes: against closed forms, and under a shift of the predictor."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up, noise

from semstan.numerics.total import fill_hidden

DATA = noise("x y y1 y2 y3").assign(x=lambda f: f.x - f.x.mean(), w=lambda f: f.c / 4)


def shifted(text, name, origin, extra=None):
    """The same population with `origin` added to x: the intercept of `name` loses the slope times that."""
    intercept, covariance, slope = 0.6, 0.1, 0.2
    values = {
        "s ~~ s": slope,
        f"{name} ~~ {name} [between]": intercept - 2 * origin * covariance + origin**2 * slope,
        f"{name} ~~ s": covariance - origin * slope,
        "s ~ w": 0.3,
        f"{name} ~ w": 0.5 - origin * 0.3,
    }
    return made_up(text, DATA.assign(x=DATA.x + origin), values | (extra or {}), cluster="c")


@pytest.mark.parametrize("origin", [0, 3, 2000])
def test_icc_and_r_squared_are_those_at_the_predictors_mean(origin):
    fit = shifted('level: 1\ny ~ rv("s")*x\nlevel: 2\ny + s ~ w\ny ~~ s', "y", origin)
    w = np.arange(12) / 4
    between = 0.25 * w.var() + 0.6
    within = (np.mean((0.5 + 0.3 * w) ** 2) + 0.2) * DATA.x.var(ddof=0) + 1
    assert fit.icc()["median"].item() == pytest.approx(between / (between + within))
    assert fit.implied().cov.loc[(2, "y"), ["y", "w"]].tolist() == pytest.approx([between, 0.5 * w.var()])
    shares = fit.r_squared().set_index(["name", "level"])["median"]["y"]
    assert shares.tolist() == pytest.approx([1 - 1 / within, 1 - 0.6 / between])
    assert fit.draws("y ~~ y [between]", standardized=True) == pytest.approx(0.6 / between)
    assert abs(fit.draws("y ~~ s", standardized=True)[0]) < 1


def test_a_random_slope_of_a_factor_leaves_the_between_solution_as_it_is():
    factor = "f =~ y1 + a*y2 + b*y3"
    text = f'level: 1\n{factor}\nf ~ rv("s")*x\nlevel: 2\n{factor}\nf + s ~ w\nf ~~ s'
    centred, moved = (shifted(text, "f", origin, {"a": 1.7}) for origin in (0, 40))
    for table in (
        lambda fit: fit.icc(),
        lambda fit: fit.r_squared(),
        lambda fit: fit.reliability(),
        lambda fit: fit.estimates(standardized=True).query("op == '=~' or lhs == rhs"),
    ):
        pd.testing.assert_series_equal(table(centred)["median"], table(moved)["median"])


def test_a_cross_level_product_adds_to_the_between_variance():
    fit = made_up("level: 1\ny ~ x + x:w\nlevel: 2\ny ~ w", DATA.assign(x=DATA.x + 5), cluster="c")
    assert fit.implied().cov.loc[(2, "y"), "y"] == pytest.approx((0.4 + 5 * 0.4) ** 2 * np.var(np.arange(12) / 4) + 1)


def test_an_outcome_without_a_between_part_keeps_all_its_variance():
    data = DATA.assign(x=DATA.x + 3)
    fit = made_up('level: 1\ny ~ rv("s")*x\ny1 ~ y\nlevel: 2\ny1 ~~ s', data, {"s ~~ s": 0.2}, cluster="c")
    variance = fit.implied().cov["y"].xs("y", level="name").sum()
    assert variance == pytest.approx(0.25 * data.x.var(ddof=0) + 0.2 * np.mean(data.x**2) + 1)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_icc_counts_a_covariates_cluster_differences(missing):
    rng, cluster = np.random.default_rng(0), np.repeat(np.arange(4000), 4)
    centre = rng.normal(size=4000)[cluster]
    x, w = 3 + centre + rng.normal(size=16000), 0.8 * centre + rng.normal(0, 0.6, 4000)[cluster]
    y = rng.normal(0.5, 0.3, 4000)[cluster] * x + 0.4 * w + rng.normal(0, 0.5, 4000)[cluster] + rng.normal(size=16000)
    frame = pd.DataFrame({"c": cluster, "x": np.where(rng.random(16000) < missing, np.nan, x), "w": w, "y": y})
    values = {"s ~~ s": 0.09, "y ~~ y [between]": 0.25, "y ~~ s": 0.0}
    fit = made_up('level: 1\ny ~ rv("s")*x\nlevel: 2\ny ~ w\ny ~~ s', frame, values, cluster="c")
    fit.posterior.values[:] = fill_hidden(fit.model.spec, fit.posterior.values[0, 0], fit.model.dataset)
    assert fit.icc()["median"].item() == pytest.approx(1 - frame.groupby("c").y.var().mean() / y.var(), abs=0.012)
