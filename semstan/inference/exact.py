"""The exact log density of a program that approximates its likelihood in a way that no finer rule mends."""

import numpy as np

from semstan.arrays import Floats
from semstan.inference.target import Target

TRUSTED = 0.01  # the largest error that it may have itself, as an SD over the points


def exact_density(target: Target, points: Floats, nearby: bool = False) -> Floats | None:
    """Up to a constant; all NaN if it can't be had accurately. None for a plan whose finest rule is exact."""
    if not target.program.plan.sites or target.dataset is None:
        return None
    from semstan.numerics.propagation.exact import exact_log_likelihood  # slow to import

    density = Target(target.program.prior_alone, None, target.typical).density(points)
    valid = np.isfinite(density)
    if not valid.any():
        return density + np.nan
    dataset = target.program.likelihood.structure.view(target.dataset)
    found = exact_log_likelihood(target.program.parameters.spec, target.values(points[valid]), dataset, nearby)
    density[valid] += found.value
    return np.where(valid & (found.error <= TRUSTED), density, np.nan)
