import numpy as np
import pytest

from semstan.simulation.analysis_model import departures
from semstan.simulation.experiment import Experiment, Scenario
from semstan.simulation.study import Intervals

TWO_LEVELS = "level: 1; y ~ rv('s')*x; level: 2; y ~~ 0.3*y; s ~ 0*1; s ~~ 0.1*s"
GROUPS = "f =~ 0.8*x1 + 0.7*x2 + 0.6*x3; f ~~ c(1, 2)*f; f ~ c(0, 0.5)*1"
SCALAR = {"group_equal": ["loadings", "intercepts"]}


def dry_run(text, **options):
    model, truth = Experiment(Scenario.of(text, 60, False, **options), Intervals(0.95), seed=1).dry_run()
    names = map(model.spec.row_name, model.spec.rows)
    return (
        model,
        truth,
        {name: (row.free, value) for name, row, value in zip(names, model.spec.rows, truth, strict=True)},
    )


@pytest.mark.parametrize(
    ("text", "options", "free", "fixed"),
    [
        ("f =~ 0.8*x1 + 0.7*x2 + 1*x3; f ~~ 1*f", {}, {"f =~ x3": 1, "f ~~ f": 1}, {"f =~ x1": 0.8}),
        (
            "f =~ 0.8*x1 + 0.7*x2 + 1*x3; f ~~ 2*f",
            {"identification": "standardized"},
            {"f =~ x1": 0.8},
            {"f ~~ f": 2},
        ),
        ("f =~ NA*start(0.8)*x1 + 0.7*x2 + 1*x3; f ~~ 1*f", {}, {"f =~ x1": 0.8}, {"f ~~ f": 1}),
        ("f =~ 1.2*x1 + 0.8*x2 + 1*x3; f ~ 0*1", {"identification": "effects"}, {"f =~ x1": 1.2, "f ~1": 0}, {}),
        ("y ~ 0*x + fixed(2)*z + -1/4*w + 0*1", {}, {"y ~ x": 0, "y ~ w": -0.25, "y ~1": 0}, {"y ~ z": 2}),
        ("a + b ~ 1*x; a ~~ 0*b; a ~ 0", {}, {"a ~ x": 1, "b ~ x": 1}, {"a ~~ b": 0, "a ~1": 0}),
        ("f =~ x; x ~~ 0.2*x; y ~ 0.5*f", {}, {"y ~ f": 0.5}, {"x ~~ x": 0.2}),
        (
            "i =~ 1*a + 1*b + 1*c; s =~ 0*a + 1*b + 2*c; s ~ 0*1; a ~ 0*1",
            {"kind": "growth"},
            {"s ~1": 0, "i ~~ s": 0},
            {"s =~ c": 2, "i =~ b": 1, "a ~1": 0},
        ),
        ("u ~ 0.5*x + 0*1; u | 0*t1 + 1*t2; u ~~ 1*u", {}, {"u | t1": 0}, {"u ~~ u": 1, "u ~1": 0}),
        (TWO_LEVELS, {"cluster_size": 3}, {"s ~1 [between]": 0, "y ~~ y [between]": 0.3}, {}),
        (GROUPS, SCALAR, {"f ~1 [2]": 0.5, "f ~~ f [1]": 1}, {"f ~1 [1]": 0, "f =~ x1 [2]": 0.8}),
        (GROUPS, SCALAR | {"identification": "standardized"}, {"f ~~ f [2]": 2}, {"f ~~ f [1]": 1}),
        ("y ~ c(0, 1)*1", {}, {"y ~1 [1]": 0, "y ~1 [2]": 1}, {}),
        ("`my y` ~ c(0.5,\n 0.7)*`a b`  # two lines", {}, {"my y ~ a b [2]": 0.7}, {}),
    ],
)
def test_values_are_freed_unless_they_shape_or_identify_the_model(text, options, free, fixed):
    model, truth, rows = dry_run(text, **options)
    assert {name: rows[name] for name in free} == {name: (True, value) for name, value in free.items()}
    assert {name: rows[name] for name in fixed} == {name: (False, value) for name, value in fixed.items()}
    assert not list(departures(model.spec, truth))


def test_labels_products_and_arithmetic_survive():
    text = "y ~ 0.3*a*x + b*z + 0.2*z + 0.1*x:z; d := (a - (b - 1)) / (2*a) + (-a)^2 - -b^2; a > -1"
    model, _, _ = dry_run(text)
    assert model.text.splitlines() == ["y ~ a*x + b*z + z + x:z", "d := (a - (b - 1))/(2*a) + (-a)^2 - -b^2", "a > -1"]


def test_another_fitted_model_is_compared_row_by_row():
    text = "f =~ 0.8*x1 + 0.7*x2 + 0.6*x3 + 0.5*x4"
    model, truth, rows = dry_run(text, fitted="f =~ x1 + x2 + x3 + x4; x3 ~~ x2")
    assert rows["x3 ~~ x2"] == (True, 0) and rows["f =~ x4"] == (True, 0.5)
    assert list(departures(model.spec, truth)) == ["f =~ x1 is fixed at 1 but is 0.8"]
    assert np.isnan(dry_run(text, fitted="g =~ x1 + x2 + x3")[2]["g =~ x2"][1])


def test_a_fit_that_ignores_clusters_has_no_true_variance():
    _, _, rows = dry_run("level: 1; y ~ 0.5*x; level: 2; y ~~ 1*y", cluster_size=3, fitted="y ~ x")
    assert rows["y ~ x"][1] == 0.5 and np.isnan(rows["y ~~ y"][1])
