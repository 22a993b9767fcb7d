"""The two forms define one posterior, and it finds the values that data were simulated from."""

# ruff: noqa: E501 (one model to a line)

import runpy
from pathlib import Path

import pytest
from fitting import assert_recovers, assert_same_posterior, democracy, fitted
from prepared import holzinger
from zoo import levels, zoo_arguments

import semstan

pytestmark = pytest.mark.slow
MULTILEVEL = runpy.run_path(Path(__file__).parents[2] / "examples" / "multilevel.py")["MODELS"]
SHORT = {"draws": 450}  # too few draws to be judged, so that a slow run is not repeated


def assert_forms_agree(model, frame, thin=1, **options):
    marginal = fitted(model, frame, **SHORT, **options)
    assert_same_posterior(marginal, fitted(model, frame, form="conditional", chains=2, draws=700, thin=thin, **options))
    return marginal


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("x4 ~ x1 + x5\nx1 ~ x4 + x3\nx1 ~~ x4", holzinger),
        ("verbal =~ x4 + x5 + x6\ncounting =~ x8", holzinger),
        ("early =~ y1 + y2 + y3 + y4\nlate =~ y5 + y6 + y7 + y8\ny2 ~~ y4; y4 ~~ y8; y8 ~~ y6; y6 ~~ y2", democracy),
    ],
)
def test_the_forms_agree_on_real_data(model, data):
    assert_forms_agree(model, data())


def test_the_forms_agree_on_a_cross_lagged_panel_with_random_intercepts():
    def model(stable, crossed):
        lines = [f"trait_{v} =~ 1*{v}1 + 1*{v}2 + 1*{v}3" for v in "xy"]
        lines += [f"w{v}{t} =~ 1*{v}{t}; {v}{t} ~~ 0*{v}{t}" for v in "xy" for t in (1, 2, 3)]
        lines += [f"w{a}{t + 1} ~ {stable}w{a}{t} + {crossed}w{b}{t}" for a, b in ("xy", "yx") for t in (1, 2)]
        return "\n".join([*lines, "trait_x + trait_y ~~ 0*wx1 + 0*wy1"])

    assert_forms_agree(model("", ""), semstan.simulate(model("0.2*", "0.1*"), 500, seed=1))


@pytest.mark.parametrize(
    "name",
    [
        *("groups_covariates", "square", "product_two_dimensions", "product_missing_groups", "graded_covariates"),
        *("mixed_types", "heavy_tails", "graded_three_factors", "random_loadings", "between_product"),
    ],
)
def test_the_forms_agree_for_each_plan(name):
    model, frame, options = zoo_arguments(name)
    # Weak indicators beside two precise outcomes leave the conditional form only a few effective draws in a thousand.
    # So does a loading with a long tail.
    assert_forms_agree(model, frame, thin={"mixed_types": 8, "graded_covariates": 3}.get(name, 1), **options)


@pytest.mark.parametrize("name", MULTILEVEL)
def test_two_level_models_are_recovered_and_the_forms_agree(name):
    population, model = MULTILEVEL[name]
    frame = semstan.simulate(population, 60, cluster_size=[5, 8, 11], seed=1)
    fit = assert_forms_agree(model, frame, thin=3 if name == "nonlinear" else 1, cluster="cluster")
    assert_recovers(fit, frame.attrs["values"])


def thresholds(*items):
    return "".join(f"\n{item} | -0.6*t1 + 0.7*t2" for item in items)


U = "f =~ 1*u1 + 0.8*u2 + 1.2*u3" + thresholds("u1", "u2", "u3")
V = "g =~ 1*v1 + 0.9*v2 + 1.1*v3" + thresholds("v1", "v2", "v3")
FIT_U, FIT_V = "f =~ u1 + u2 + u3", "g =~ v1 + v2 + v3"
X, FIT_X = "f =~ 1*x1 + 0.8*x2 + 1.2*x3\n", "f =~ x1 + x2 + x3\n"
KINDS = {"k": "poisson", "n": "negative_binomial", "t": "student_t"}
POPULATIONS = {
    "product": (X + "g =~ 1*z1 + 1*z2 + 1*z3\ny ~ 0.4*f + 0.3*g + 0.5*f:g", FIT_X + "g =~ z1 + z2 + z3\ny ~ f*g", {}, {}),
    "logit_items": (U, FIT_U, {"link": "logit"}, {"missing_rate": 0.1}),
    "every_family": (
        X + "f =~ 0.4*k + 0.5*n + 0.8*t + 1*u1\nn | 4*shape\nt | 5*df\nf ~ 0.5*age" + thresholds("u1"),
        FIT_X + "f =~ k + n + t + u1\nf ~ age",
        {"families": KINDS},
        {"missing_rate": 0.1},
    ),
    "outcomes_of_regressions": (
        "k + n + t + u1 ~ 0.4*age\nn | 4*shape\nt | 5*df\ny ~ 0.2*k" + thresholds("u1") + "\nu1 ~~ 0*y",
        "k + n + t + u1 ~ age\ny ~ k\nu1 ~~ 0*y",
        {"families": KINDS},
        {},
    ),
    "items_in_groups": (U + "\nf ~~ c(1, 1.5)*f", FIT_U, {"group": "group"}, {"n": {"a": 300, "b": 300}}),
    "items_with_a_product": (f"{U}\n{V}\ny ~ 0.4*f + 0.3*g + 0.4*f:g", f"{FIT_U}\n{FIT_V}\ny ~ f*g", {}, {"n": 250}),
    "probit_mediator": ("u1 ~ 0.6*age\ny ~ 0.5*u1" + thresholds("u1"), "u1 ~ age\ny ~ u1", {}, {"missing_rate": 0.1}),
    "probit_covariance": (
        "u1 + u2 ~ 0.5*age\nu1 ~~ 0.5*u2" + thresholds("u1", "u2"),
        "u1 + u2 ~ age\nu1 ~~ u2",
        {},
        {},
    ),
    "items_in_two_levels": (
        levels(U + '\nk ~ rv("s")*age + 0.3*f', "b =~ 1*u1 + 1*u2 + 1*u3\nu1 ~~ 0*u1; u2 ~~ 0*u2; u3 ~~ 0*u3\nb ~~ 0.4*b\ns ~ 0.3*1\ns ~~ 0.05*s"),
        levels(FIT_U + '\nk ~ rv("s")*age + f', "b =~ 1*u1 + 1*u2 + 1*u3\nu1 ~~ 0*u1; u2 ~~ 0*u2; u3 ~~ 0*u3"),
        {"families": {"k": "poisson"}, "cluster": "cluster"},
        {"n": 40, "cluster_size": 8},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", POPULATIONS)
def test_simulated_values_are_recovered(name):
    population, model, options, design = POPULATIONS[name]
    frame = semstan.simulate(population, **({"n": 400, "seed": 1} | design), **options)
    ordered = [column for column in frame if column[0] in "uv" and column[1:].isdigit()]
    assert_recovers(fitted(model, frame, ordered=ordered, chains=2, **SHORT, **options), frame.attrs["values"])
