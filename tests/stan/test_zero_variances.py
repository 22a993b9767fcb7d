"""Two-level models with variances fixed at 0: each program's density against a plain grid or against NumPy's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from brute_force import by_grid
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of
from zoo import NO_RESIDUALS, H, levels, survey

import semstan
from semstan.data.dataset import Clusters
from semstan.inference.target import Target

BETWEEN = "hb =~ y1 + y2 + y3\n" + NO_RESIDUALS
SLOPE = H + 'h ~ rv("s")*z'
MODELS = {
    "random slope": (levels(SLOPE, BETWEEN + "hb + s ~ w1\nhb ~~ s"), ()),
    "missing values": (levels(H, BETWEEN), ("y1", "y2")),
    "both, and a within residual at 0": (levels(SLOPE + "\ny1 ~~ 0*y1", BETWEEN + "hb ~~ s"), ("y2",)),
    "one residual at 0": (levels(H, "hb =~ y1 + y2 + y3\ny2 ~~ 0*y2"), ("y1",)),
    "two factors": (
        levels(
            "h =~ y1 + y2\nf =~ x1 + x2", "hb =~ y1 + y2\nfb =~ x1 + x2\ny1 ~~ 0*y1; y2 ~~ 0*y2; x1 ~~ 0*x1; x2 ~~ 0*x2"
        ),
        ("y1",),
    ),
}


@pytest.mark.parametrize("form", ["marginal", "conditional"])
@pytest.mark.parametrize("name", MODELS)
def test_the_program_computes_the_likelihood(name, form):
    text, incomplete = MODELS[name]
    model = semstan.Model(text, survey(incomplete, clusters=12), cluster="school", form=form)
    target = target_of(model)
    values = nearby_values(model, target)
    expected = numpy_log_likelihood(model, values)
    assert np.ptp(expected) > 0.01 and np.ptp(stan_log_likelihood(model, target, values) - expected) < 1e-6


def test_a_between_factor_without_residuals_and_a_random_slope_agree_with_a_plain_grid():
    model = semstan.Model(MODELS["random slope"][0], survey(clusters=12), cluster="school")
    data, problem = model.dataset, model._problem
    rows = np.flatnonzero(data.cluster == np.abs(np.bincount(data.cluster) - 2).argmin())
    zeros = np.zeros(len(rows), dtype=np.intp)
    one = replace(
        data,
        values=data.values[rows],
        group=zeros,
        clusters=(Clusters(zeros, pd.RangeIndex(zeros.max() + 1)),),
        index=data.index[rows],
    )
    target = Target(problem.program, one, problem.typical)
    values = nearby_values(model, target, distance=0.2)
    expected = np.array([by_grid(model.spec, point, one, points=121)[0].sum() for point in values])
    assert np.ptp(expected) > 0.1 and np.ptp(stan_log_likelihood(model, target, values) - expected) < 1e-4
