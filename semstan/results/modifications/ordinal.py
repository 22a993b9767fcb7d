"""Scores for a model with ordinal items, from its thresholds and polychoric correlations.

The fit function is that of diagonally weighted least squares. The score's variance comes from the statistics' whole
sampling covariance, which puts each test on the chi-square scale.
"""

from dataclasses import replace

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import Spec
from semstan.results.checks.directions import jacobian
from semstan.results.checks.polychoric.moments import SampleMoments
from semstan.results.modifications.score_test import Block


def ordinal_block(spec: Spec, sample: SampleMoments, values: Floats, places: Ints, sizes: Floats) -> Block:
    """For the rows at `places`, which are those of the sample's group."""
    implied = replace(sample.layout, spec=spec).implied
    derivatives, variances = jacobian(implied, values, places, sizes), sample.variances
    weighted = derivatives.T / np.where(variances > 0, variances, np.inf)
    score = weighted @ (sample.estimates - implied(values[None])[0])
    if sample.deviations is not None:
        return Block(places, score, weighted @ derivatives, deviations=sample.deviations @ weighted.T)
    return Block(places, score, weighted @ derivatives, weighted @ sample.cov @ weighted.T)
