"""Where each unit's latent variables lie, for placing nodes and standardizing. It affects speed alone."""

from collections.abc import Sequence

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec

TOLERANCE = 1e-3


def posterior_of(spec: Spec, values: Floats, dataset: Dataset, nodes: Sequence[Node]) -> tuple[Floats, Floats]:
    """For each draw and unit, the mean and covariance of some latents of one level."""
    from semstan.numerics.latents import latent_posterior

    found = latent_posterior(spec, np.atleast_2d(values), dataset, nodes, tolerance=TOLERANCE)[nodes[0].level]
    assert found.cov is not None
    return found.mean, found.cov
