"""The corrected program: strata add up to the whole, weights count units, and a correction matches two derivatives."""

import numpy as np
import pytest
from densities import target_of
from zoo import zoo_model

from semstan.data.subsample import Stratum, Subsample
from semstan.inference.correction.target import WeightedTarget, correction_for
from semstan.inference.mode import expansion
from semstan.stan.corrected import CorrectedProgram


def in_strata(whole, weight):
    """Each group's first unit is a stratum of its own with that weight, and its others are split in two."""
    dataset = whole.dataset
    unit = dataset.unit(whole.program.plan.unit_level)
    first = np.isin(unit, unit[np.unique(dataset.group, return_index=True)[1]])
    stratum = 3 * dataset.group + np.where(first, 0, 1 + unit % 2)
    strata = [Stratum(group, own) for group in range(dataset.group.max() + 1) for own in (weight, 1.0, 1.0)]
    subsample = Subsample(dataset, stratum, strata, unit.max() + 1)
    return WeightedTarget(CorrectedProgram.of(whole.program), subsample, whole.typical, whole.adaptation, whole.nodes)


SLOW = ["missing", "groups_covariates", "graded_cross_loading", "graded_groups", "latent_slope_missing", "ties"]


@pytest.mark.parametrize("name", ["product", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_strata_add_up_and_a_correction_makes_up_for_their_weights(name):
    model = zoo_model(name)
    whole = target_of(model, nodes=model._problem.plan.first_order)
    start, root = whole.point(model._problem.starts), np.diag(0.01 * whole.units)
    points = start + np.random.default_rng(0).normal(size=(4, len(start))) @ root
    assert np.ptp(in_strata(whole, 1.0).density(points) - whole.density(points)) < 1e-6

    cheap, exact = in_strata(whole, 5.0), expansion(whole, points[0], root)
    before = expansion(cheap, points[0], root)
    after = expansion(cheap.with_correction(correction_for(cheap, exact)), points[0], root)
    for derivative in ("gradient", "hessian"):
        was, left = (np.abs(getattr(one, derivative) - getattr(exact, derivative)).max() for one in (before, after))
        assert left < 1e-3 * was
