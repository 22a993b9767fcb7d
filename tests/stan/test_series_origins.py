"""Near and beyond a unit root, every likelihood has the same start, and that moves with the data."""

import numpy as np
import pytest
from conditional_zoo import MANY, ONE, blocks, conditional_programs, diary
from densities import stan_log_likelihood, target_of
from scipy.stats import norm

import semstan
from semstan.ir.values import complete
from semstan.numerics.likelihood import log_likelihood

ROOTS = np.array([0.5, 0.995, 1.0, 1.02])
ALONE = diary((12,), (1, 6, 7))
TWO = diary((7, 6), (1,))
FACTOR = "f =~ y + z; f ~ a*lag(f)"
# Each has the root `a`, and says how its intercepts follow if y and day both gain 1.
MODELS = {
    "one": ("y ~ a*lag(y)", ONE, {"y ~1": lambda v: 1 - v["a"]}),
    "trend": ("y ~ a*lag(y) + s*day", ONE, {"y ~1": lambda v: 1 - v["a"] - v["s"]}),
    "vector": (
        "y ~ a*lag(y) + 0*lag(z); z ~ s*lag(y) + lag(z)",
        ONE,
        {"y ~1": lambda v: 1 - v["a"], "z ~1": lambda v: -v["s"]},
    ),
    "groups": ("y ~ a*lag(y) + x", ONE | {"group": "person"}, {"y ~1": lambda v: 1 - v["a"]}),
    "factor": (FACTOR, ONE, {"y ~1": lambda v: 1}),
    "factor with a mean": (
        "f =~ 1*y + 1*z; f ~ a*lag(f) + NA*1; y ~ 0*1",
        ONE,
        {"f ~1": lambda v: 1 - v["a"], "z ~1": lambda v: -1},
    ),
    "factor with a trend": (
        "f =~ 1*y + 1*z; f ~ a*lag(f) + s*day",
        ONE,
        {"y ~1": lambda v: 1 - v["s"] / (1 - v["a"]), "z ~1": lambda v: -v["s"] / (1 - v["a"])},
    ),
    "residual": ("y ~ s*day; residual(y) ~ a*lag(residual(y))", ONE, {"y ~1": lambda v: 1 - v["s"]}),
    "both lags": ("y ~ a*lag(y); residual(y) ~ lag(residual(y))", ONE, {"y ~1": lambda v: 1 - v["a"]}),
    "within part": (blocks("y ~ a*lag(y) + s*day", "y ~ w"), MANY, {"y ~1": lambda v: 1 - v["s"] / (1 - v["a"])}),
}


def at_roots(model, roots):
    """The same values whatever the data are, with `a` at each root."""
    spec = model.spec
    own = {n: 1.0 if spec.row_of(n).is_variance else 0.02 for n in spec.holders}
    (root,) = {row.parameter for row in spec.rows if row.label == "a"}
    return np.array([complete(spec, own | {root: one}) for one in roots])


def frame_for(options):
    return ALONE if options == ONE else TWO


def test_a_random_walk_begins_near_its_mean():
    frame = diary((12,), ()).sort_values("day").assign(y=lambda own: own.y.cumsum() + 1000)
    model, y = semstan.Model("y ~ 1*lag(y) + 0*1", frame, **ONE), frame.y.to_numpy()
    found = log_likelihood(model.spec, complete(model.spec, {0: 1.0}), model.dataset).value
    assert found == pytest.approx(norm.logpdf(y[0], y.mean(), 10) + norm.logpdf(np.diff(y)).sum())


@pytest.mark.parametrize("name", MODELS)
def test_the_likelihood_is_the_same_at_another_origin(name):
    text, options, follows = MODELS[name]
    frame = frame_for(options)
    near, far = (semstan.Model(text, frame.assign(y=frame.y + by, day=frame.day + by), **options) for by in (0, 500))
    values, rows = at_roots(near, ROOTS[ROOTS != 1]), near.spec.rows
    moved, labelled = values.copy(), {row.label: values[:, place] for place, row in enumerate(rows)}
    for place, row in enumerate(rows):
        if row.free and (rule := follows.get(f"{row.lhs} {row.op}")):
            moved[:, place] += 500 * rule(labelled)
    expected = log_likelihood(near.spec, values, near.dataset).value
    assert log_likelihood(far.spec, moved, far.dataset).value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", [n if n == "one" else pytest.param(n, marks=pytest.mark.slow) for n in MODELS])
def test_all_programs_start_as_numpy_does(name):
    text, options, _ = MODELS[name]
    frame = frame_for(options)
    model = semstan.Model(text, frame.assign(y=frame.y + 5), **options)
    values = at_roots(model, ROOTS[ROOTS != 1])
    expected = log_likelihood(model.spec, values, model.dataset).value
    for program in (model._problem.program, *conditional_programs(model)):
        found = stan_log_likelihood(model, target_of(model, program=program), values)
        assert np.ptp(found - expected) < 1e-3, found - expected
