from math import pi, sqrt

import numpy as np
import pandas as pd
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, medians, noise

from semstan import SemstanError

INTERACTION = "X =~ x1 + x2 + x3\nZ =~ z1 + z2 + z3\ny ~ X*Z"
LEVELS = "level: within\nf =~ y1 + y2 + y3\nlevel: between\nf =~ y1 + y2 + y3"


def test_a_factor_model_by_hand():
    values = {"visual ~~ visual": 4.0, "x2 ~~ x2": 2.0, "visual ~~ textual": 1.0, "x2 ~~ x4": 0.5}
    found = medians(made_up(TWO_FACTORS + "\nx2 ~~ x4", SCHOOLS, values).estimates(standardized=True))
    total = 0.8**2 * 4 + 2
    expected = {
        "visual =~ x1": 2 / sqrt(5),
        "visual =~ x2": 0.8 * 2 / sqrt(total),
        "x2 ~~ x2": 2 / total,
        "x2 ~1": 0.5 / sqrt(total),
        "visual ~~ visual": 1,
        "visual ~~ textual": 0.5,
        "x2 ~~ x4": 0.5 / sqrt(2),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_least_squares_estimates_give_the_correlation_and_its_square():
    slope, intercept = np.polyfit(SCHOOLS.x1, SCHOOLS.x3, 1)
    residual = np.var(SCHOOLS.x3 - slope * SCHOOLS.x1)
    fit = made_up("x3 ~ b*x1\ntwice := 2*b", SCHOOLS, {"b": slope, "x3 ~1": intercept, "x3 ~~ x3": residual})
    r = SCHOOLS.x1.corr(SCHOOLS.x3)
    assert fit.draws("twice", standardized=True) == pytest.approx(2 * r)
    assert fit.r_squared()["median"].item() == pytest.approx(r**2)
    implied, sample = fit.implied(), SCHOOLS[["x3", "x1"]]
    pd.testing.assert_frame_equal(implied.cov, sample.cov(ddof=0))
    pd.testing.assert_frame_equal(implied.correlation, sample.corr())
    np.testing.assert_allclose(implied.mean, sample.mean())


def test_a_product_is_scaled_by_the_sd_of_each_factor():
    values = {"X ~~ X": 4.0, "Z ~~ Z": 2.25, "X ~~ Z": 1.5, "y ~ X:Z": 0.3}
    fit = made_up(INTERACTION, noise("x1 x2 x3 z1 z2 z3 y"), values)
    variance = 0.4**2 * (4 + 2.25 + 2 * 1.5) + 0.3**2 * (4 * 2.25 + 1.5**2) + 1
    assert fit.draws("y ~ X:Z", standardized=True) == pytest.approx(0.3 * 2 * 1.5 / sqrt(variance))
    assert fit.r_squared().set_index("name")["median"]["y"] == pytest.approx(1 - 1 / variance)


@pytest.mark.parametrize(("link", "noise_variance"), [("probit", 1), ("logit", pi**2 / 3)])
def test_ordinal_items_are_standardized_on_the_latent_response(link, noise_variance):
    data = noise("u v w")[["u", "v", "w"]].clip(-1, 1).round()
    fit = made_up("f =~ u + v + w", data, ordered=True, link=link)
    found, variance = medians(fit.estimates(standardized=True)), 0.64 + noise_variance
    assert found["f =~ v"] == pytest.approx(0.8 / sqrt(variance))
    assert found["v | t1"] == pytest.approx(-1 / sqrt(variance))
    assert found["v ~~ v"] == pytest.approx(noise_variance / variance)


def test_each_level_has_its_own_solution():
    fit = made_up(LEVELS, noise("y1 y2 y3"), {"f ~~ f [between]": 0.3, "y1 ~~ y1 [between]": 0.1}, cluster="c")
    assert fit.draws("f =~ y1 [within]", standardized=True) == pytest.approx(sqrt(1 / 2))
    assert fit.draws("f =~ y1 [between]", standardized=True) == pytest.approx(sqrt(0.3 / 0.4))
    assert fit.icc().set_index("name")["median"]["y1"] == pytest.approx(0.4 / 2.4)
    assert fit.implied().cov.loc[(2, "y1"), "y2"] == pytest.approx(0.3 * 0.8)
    assert fit.implied(latents=True).cov.loc[(1, "f"), "y2"] == pytest.approx(0.8)


def test_one_level_has_no_icc():
    with pytest.raises(SemstanError, match="multilevel"):
        made_up(TWO_FACTORS, SCHOOLS).icc()


def test_a_random_slope_is_reported_by_its_mean_over_clusters():
    data = noise("x y").assign(w=lambda frame: frame.c / 4)
    fit = made_up('level: within\ny ~ rv("s")*x\nlevel: between\ns ~ w', data, {"s ~~ s": 0.1}, cluster="c")
    w = np.arange(12) / 4
    mean, variance = 0.5 + 0.4 * w.mean(), 0.16 * w.var() + 0.1
    within = mean**2 * data.x.var(ddof=0) + variance * np.mean(data.x**2) + 1
    expected = [mean, sqrt(variance), mean * data.x.std(ddof=0) / sqrt(within)]
    assert list(fit.random_coefficients()["median"]) == pytest.approx(expected, rel=1e-2)


def test_each_group_and_each_imputed_frame_has_its_own_covariates():
    def expected(x):
        return 0.4 * x.std(ddof=0) / sqrt(0.16 * x.var(ddof=0) + 1)

    data = noise("x y")
    wide = data.assign(x=data.x * np.where(data.g == "b", 5, 1))
    by_group = made_up("y ~ x", wide, group="g")
    assert by_group.draws("y ~ x [b]", standardized=True) == pytest.approx(expected(wide.x[60:]))
    draws = made_up("y ~ x", [data, wide]).draws("y ~ x", standardized=True)
    assert [draws[0], draws[-1]] == pytest.approx([expected(data.x), expected(wide.x)])
