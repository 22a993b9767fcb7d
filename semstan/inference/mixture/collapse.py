"""A class whose own covariances let it shrink onto a line or a plane, where its likelihood has no limit."""

import numpy as np

from semstan.analysis.priors.classes import is_class_specific
from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError, abridged
from semstan.ir.table import Spec
from semstan.numerics.validity import covariance, covariance_cells

SINGULAR = 1e-6  # the least eigenvalue of a class's residual correlations
BY_CHANCE = 2  # rows for each variable. Any few rows lie in a plane, but such a spike has no mass.
INVOLVED = 0.05  # a variable's weight in the plane's equation
NAMED = 6


class CollapseError(SemstanError):
    """This number of classes has no posterior, though another may."""


def is_spike(spec: Spec, values: Floats, probabilities: Floats, group: Ints) -> bool:
    """Whether a class has collapsed onto a few rows. If it holds many, the posterior is improper, which is an error.

    `probabilities` are classes × units, and `group` has each unit's.
    """
    for _, cells in covariance_cells(spec):
        rows = [spec.rows[index] for index in cells[cells >= 0]]
        if not any(row.is_covariance and is_class_specific(spec, row.parameter) for row in rows):
            continue
        variances, cov = [spec.rows[index] for index in np.diag(cells)], covariance(values, cells)
        if any(spec.is_latent(row.outcome) for row in variances) or (sd := np.sqrt(np.diag(cov))).min() <= 0:
            continue
        sizes, axes = np.linalg.eigh(cov / np.outer(sd, sd))
        if sizes[0] > SINGULAR:
            continue
        cell = variances[0].group
        members = probabilities[spec.class_of(cell), group == spec.group_of(cell)]
        if members.sum() <= BY_CHANCE * len(cells):
            return True
        weights = np.linalg.norm(axes[:, sizes <= SINGULAR], axis=1)
        names = [row.lhs for row, weight in zip(variances, weights, strict=True) if weight > INVOLVED]
        raise CollapseError(
            f"With classes={spec.classes}, a class shrinks onto the {members.mean():.0%} of the rows in which "
            f"{abridged(names, NAMED)} determine one another exactly, as equal answers to rating scales do. Its "
            "likelihood has no limit there, so there is no posterior. Hold the covariances equal across classes, give "
            "them an inv_wishart prior, or treat rating scales as ordinal."
        )
    return False
