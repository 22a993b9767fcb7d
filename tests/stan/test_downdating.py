"""Nonlinear models of many outcomes, whose missingness patterns are corrections to the complete rows' density."""

import numpy as np
import pytest
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of

import semstan

A, B = "a =~ a1 + a2 + a3 + a4", "b =~ b1 + b2 + b3"
POPULATION = "a =~ 1*a1 + 1*a2 + 1*a3 + 1*a4; b =~ 1*b1 + 1*b2 + 1*b3; y ~ 0.4*a + 0.4*b + 0.2*x"


def incomplete():
    """Far from 0. Site 1 lacks a few values, y among them, and site 0 most of a row's or none."""
    frame = semstan.simulate(POPULATION, 60, seed=1) + 1e4
    frame = frame.assign(site=frame.index // 30, school=frame.index // 5, x=frame.x - 1e4)
    for row, names in enumerate(["a1", "a1", "y", "y b2", "b1 b2 b3", "a2 a3 b1 y", "a1 a2 a3 b1 b2 y"], 30):
        frame.loc[row, names.split()] = np.nan
    frame.loc[:1, ["a1", "a2", "a3", "a4", "b1", "y"]] = np.nan
    return frame


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"{A}; {B}; y ~ a*b + x", {"group": "site"}),
        pytest.param(
            f"level: 1; {A}; {B}; y ~ a + b + x; level: 2; y ~~ y", {"cluster": "school"}, marks=pytest.mark.slow
        ),
        pytest.param(f"{A}; {B}; y ~ a + b + x; y ~ c(p, q)*1", {"classes": 2}, marks=pytest.mark.slow),
    ],
    ids=["product", "two levels", "mixture"],
)
def test_the_program_computes_the_likelihood(text, options):
    model = semstan.Model(text, incomplete(), **options)
    target = target_of(model, 45 if model.plan.orders else 0)
    values = nearby_values(model, target)
    assert "gram_terms" in target.program.code
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-4
