"""The corrected program bound to a subsample, and the correction that makes it agree with another target."""

from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.data.subsample import Subsample
from semstan.inference.mode import Expansion, expansion
from semstan.inference.target import Target
from semstan.stan.corrected import POINT, CorrectedProgram, Correction

STEP = 1e-3  # posterior SDs, for the slopes of the correction's coordinates
ROUNDING = 1e-10  # of a coordinate's value: a smaller slope is none
BEYOND_TYPICAL = 15.0  # posterior SDs from a typical draw's distance to the wall


class WeightedTarget(Target):
    """`dataset` is the subsample's."""

    def __init__(
        self,
        program: CorrectedProgram,
        subsample: Subsample,
        typical: Typical,
        adaptation: Any,
        nodes: int,
        data: dict[str, Any] | None = None,
    ) -> None:
        self.corrected, self.subsample = program, subsample
        data = data or program.subsample_data(subsample, typical, adaptation, nodes)
        super().__init__(program, subsample.dataset, typical, adaptation, nodes, data)

    def with_rule(self, adaptation: Any, nodes: int) -> "WeightedTarget":
        return WeightedTarget(self.corrected, self.subsample, self.typical, adaptation, nodes)

    def with_correction(self, correction: Correction) -> "WeightedTarget":
        data = self.data | correction.data
        return WeightedTarget(self.corrected, self.subsample, self.typical, self.adaptation, self.nodes, data)


def correction_for(cheap: WeightedTarget, exact: Expansion) -> Correction:
    """What gives an uncorrected target the same expansion.

    The correction's coordinates are not the sampler's, so its linear term has a curvature of its own. That term is
    therefore put in first, and the quadratic one makes up the rest.
    """
    point, root = exact.point, exact.root
    centre, ahead, behind = (cheap.engine.constrain(point + side * STEP * root.T)[POINT] for side in (0, 1, -1))
    slopes = (ahead - behind).T / (2 * STEP)
    sizes = np.linalg.norm(slopes, axis=1, keepdims=True)
    sizes[sizes <= ROUNDING * np.abs(centre[:1].T)] = np.inf  # a fixed variance or covariance
    axes = np.linalg.pinv(slopes / sizes) / sizes.T
    slope = exact.gradient - cheap.engine.log_density_gradient(point)[1] @ root
    reach = np.sqrt(len(point)) + BEYOND_TYPICAL
    linear = cheap.with_correction(Correction(centre[0], axes, slope, np.zeros(len(point)), reach))
    curvature, turn = np.linalg.eigh(exact.hessian - expansion(linear, point, root).hessian)
    return Correction(centre[0], turn.T @ axes, slope @ turn, curvature, reach)
