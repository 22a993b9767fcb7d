"""Standardized `:=` parameters against the raw value times SDs that are worked out by hand."""

from math import sqrt

import numpy as np
import pytest
from made_up_fits import made_up, noise

DATA = noise("x w m y z a1 a2 a3").assign(
    x=lambda f: f.x * np.where(f.g == "a", 2, 7), w=lambda f: f.w / 3 + 2, z=lambda f: f.z * 11
)
MODERATED = "m ~ a*x + e*w + c*x:w + k*1\ny ~ b*m + d*x + h*z\nm ~~ vm*m"


def sd(fit, name, *place):
    return sqrt(fit.implied(latents=True).cov.loc[(*place, name) if place else name, name])


def factor(fit):
    """What the definition `it` is multiplied by."""
    return np.median(fit.draws("it", standardized=True) / fit.draws("it"))


@pytest.mark.parametrize(
    ("expression", "powers"),
    [
        ("a*b + d", {"x": 1, "y": -1}),
        ("(a + 2*c)*b", {"x": 1, "y": -1}),
        ("a*b + c*b*2 + d", {"x": 1, "y": -1}),
        ("(a + 3*c)*b - (a + c)*b", {"x": 1, "y": -1}),
        ("c*b", {"x": 1, "w": 1, "y": -1}),
        ("k + 2*a + 3*e + 6*c", {"m": -1}),
        ("-a/c", {"w": -1}),
        ("abs(a*b)/2", {"x": 1, "y": -1}),
        ("b^2*vm", {"y": -2}),
        ("b*sqrt(vm)", {"y": -1}),
        ("1 - a*b/(a*b + d)", {}),
        ("log(a*b/d)", {}),
    ],
)
def test_a_definition_is_scaled_by_its_dimensions(expression, powers):
    fit = made_up(f"{MODERATED}\nit := {expression}", DATA.drop(columns="c"), {"d": 0.7})
    expected = np.prod([sd(fit, name) ** power for name, power in powers.items()])
    assert factor(fit) == pytest.approx(expected)
    table = fit.estimates(standardized=True, mode=True).iloc[-1]
    assert [table["median"], table["mode"]] == pytest.approx([fit.draws("it")[0] * expected] * 2)


@pytest.mark.parametrize("expression", ["d - h", "a + b", "a - 0.5", "exp(b)", "1 - b^2", "3*a + 9*c", "a*h", "b^a"])
def test_an_expression_without_a_unit_is_blank(expression):
    fit = made_up(f"{MODERATED}\nit := {expression}\ntwice := 2*it", DATA.drop(columns="c"), sd=0.01)
    assert fit.estimates(standardized=True)["median"].tail(2).isna().all()
    assert fit.estimates()["median"].notna().all()
    assert "Std.all is blank" in fit.summary()


def test_a_difference_of_unlike_terms_is_compared_by_its_standardized_terms():
    fit = made_up(f"{MODERATED}\nit := d - h", DATA.drop(columns="c"), sd=0.5, draws=200)
    d, h = (np.asarray(fit.draws(name, standardized=True)) for name in "dh")
    assert 0 < fit.probability("it > 0", standardized=True) == np.mean(d > h) < 1


def test_a_tied_label_counts_in_the_group_of_the_rest():
    text = "m ~ c(a, a)*x\ny ~ c(b1, b2)*m\nit := a*b2\ngap := b1 - b2\nratio := b1/b2\nown := 2*a"
    fit = made_up(text, DATA, {"b2": 0.3}, group="g")
    assert factor(fit) == pytest.approx(sd(fit, "x", "b") / sd(fit, "y", "b"))
    assert all(np.isnan(fit.draws(name, standardized=True)).all() for name in ("gap", "ratio", "own"))


def test_tied_paths_count_along_the_chain():
    fit = made_up("m ~ a*x\ny ~ a*m\nit := a^2", DATA)
    assert factor(fit) == pytest.approx(sd(fit, "x") / sd(fit, "y"))
    longer = made_up("m ~ a*x\ny ~ a*m\nz ~ a*y\nit := a^2", DATA)
    assert np.isnan(factor(longer))


def test_terms_with_equal_sds_add_up():
    text = "A =~ a*a1 + a2 + x + z\nC =~ c*a1 + a3 + y + z\nA ~~ 0*C\nit := a^2 + c^2\nshare := a^2/it"
    fit = made_up(text, DATA, {"c": 0.3}, identification="standardized")
    assert factor(fit) == pytest.approx(sd(fit, "a1") ** -2)
    assert fit.draws("share", standardized=True) == pytest.approx(0.64 / 0.73)


def test_a_covariance_alone_is_its_residual_correlation():
    fit = made_up("m + y ~ x\nm ~~ c*y + v*m\ny ~~ u*y\nit := c\nr := c/sqrt(u*v)", DATA, {"v": 4.0})
    assert [fit.draws(name, standardized=True)[0] for name in ("it", "r")] == pytest.approx([0.1, 0.1])


def test_the_mean_of_a_random_slope_is_scaled_as_its_path():
    text = 'level: 1\nm ~ rv("s")*x\ny ~ b*m\nlevel: 2\ns ~ a*1\nm ~~ y\nit := a*b'
    fit = made_up(text, DATA, {"s ~~ s": 0.001}, cluster="c")
    assert factor(fit) == pytest.approx(sd(fit, "x", 1) / sd(fit, "y", 1))
