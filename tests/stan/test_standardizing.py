"""Ordinal items are sampled standardized: the same posterior, in coordinates where it is nearly normal."""

import numpy as np
import pandas as pd
import pytest
from densities import nearby_values, on_table_scale, prior_part, target_of

import semstan
from semstan.inference.mode import newton, optimized
from semstan.inference.warmup import departure
from semstan.stan.parameters.bend import Bend

ONE = "f =~ u1 + u2 + u3\n"
TWO = ONE + "h =~ u4 + u5 + u6\n"


def answers(rows, loading, cuts):
    rng = np.random.default_rng(1)
    responses = loading * rng.normal(size=(rows, 1)) + np.sqrt(1 - loading**2) * rng.normal(size=(rows, 6))
    return pd.DataFrame(np.searchsorted(cuts, responses), columns=[f"u{i}" for i in range(1, 7)])


def test_the_bend_is_undone_at_any_slope():
    slopes = np.r_[0, np.geomspace(1e-4, 1e6, 50), -np.geomspace(1e-4, 1e6, 50)]
    assert Bend().slope(Bend().inverse(slopes)) == pytest.approx(slopes, rel=1e-9)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TWO + "h =~ u1\nh ~ f", {"link": "logit"}),
        (TWO + "h ~ f", {"group": "half", "group_equal": ["loadings", "thresholds"]}),
    ],
)
def test_the_jacobians_leave_the_plain_prior(text, options):
    frame = answers(80, 0.7, [-0.5, 0.5]).assign(half=np.arange(80) % 2)
    model = semstan.Model(text, frame, ordered=True, **options)
    tuned, plain = (prior_part(model, program) for program in (model._problem.program, model._problem.plain))
    values = nearby_values(model, tuned, distance=0.5)
    assert tuned.values(np.array([*map(tuned.point, values)])) == pytest.approx(values)
    assert np.ptp(on_table_scale(plain, values) - on_table_scale(tuned, values)) < 1e-3


@pytest.mark.parametrize(
    ("rows", "loading", "cuts"), [(80, 0.7, np.linspace(-1.8, 1.8, 10)), (300, 0.97, [-1.2, -0.4, 0.4, 1.2])]
)
def test_rare_answers_and_steep_items_are_nearly_normal(rows, loading, cuts):
    frame = answers(rows, loading, cuts)
    model = semstan.Model("f =~ " + " + ".join(frame), frame, ordered=True)
    target = target_of(model, nodes=51)
    mode = newton(target, optimized(target, target.point(model._problem.starts)))
    assert departure(target, mode, np.random.default_rng(0)) < 0.55  # raw loadings and ordered thresholds have over 1
