"""Starting values that are plausible on the basis too."""

import numpy as np

from semstan.analysis.priors.coordinates import orthogonal_covariances, orthogonalized_effects
from semstan.analysis.priors.typical import Typical
from semstan.arrays import Floats
from semstan.ir.shared import shared
from semstan.ir.table import Node, Spec


def plausible_starts(spec: Spec, starts: Floats, typical: Typical) -> Floats:
    """Far from the origin, raw effects correlate almost perfectly, and a rough guess at that is wild on the basis.

    The orthogonalized effects then start uncorrelated, unless the user gave them starts.
    """
    effects, structure = orthogonalized_effects(spec), shared(spec)
    own = np.array([r.op == "~~" and not effects.isdisjoint({r.outcome, Node(r.rhs, r.level)}) for r in spec.rows])
    variances = own & [row.is_variance for row in spec.rows]
    found = orthogonal_covariances(structure, starts)
    if not (found > typical.units)[variances].any() or any(spec.rows[i].start is not None for i in np.flatnonzero(own)):
        return starts
    found = np.where(own, 0.0, found) + variances * np.minimum(np.minimum(found, starts), typical.units / 2)
    return orthogonal_covariances(structure, found, inverse=True)
