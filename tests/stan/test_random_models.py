"""Seeded random models of every kind compile, and agree with the oracle or get a documented refusal."""

from functools import cache

import pytest
from agreement import check

QUICK, IN_CI = 10, 100
outcome_of = cache(check)


@pytest.mark.parametrize(
    "seed", [*range(QUICK), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(QUICK, IN_CI))]
)
def test_every_program_of_a_random_model_has_the_right_likelihood(seed):
    outcome = outcome_of(seed)
    assert outcome.plans or outcome.refusal
