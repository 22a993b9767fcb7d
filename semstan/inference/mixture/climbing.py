"""From a partition of the units uphill to a mode."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.engines.interface import EngineError
from semstan.errors import SemstanError
from semstan.inference.mixture.partitions import Partitions
from semstan.inference.mode import hessian_at
from semstan.inference.target import Target
from semstan.numerics.classes import class_log_joint
from semstan.numerics.membership import log_sum

SHORT_RUN, LONG_RUN = 15, 400  # iterations of L-BFGS
JITTER = 1.0  # SDs of a coordinate given the others: it parts classes whose starts a partition leaves equal
ROUGH_STEPS = 4  # of EM, in a long run
ROUGH = 0.05  # the tolerance of a unit's integral, where it only serves to tell modes apart
FAILURES = EngineError, SemstanError, np.linalg.LinAlgError  # a partition may give values that the model doesn't allow


class End(NamedTuple):
    """Where a run stopped: the log density, and the table's values."""

    height: float
    values: Floats


class ByGradient:
    """L-BFGS on a program. Stan's own can't be told the coordinates' scales, and a short run would depend on them."""

    def __init__(self, target: Target, partitions: Partitions) -> None:
        self.target, self.partitions = target, partitions
        self._scale: Floats | None = None

    def short(self, partitions: Iterable[Ints]) -> list[End]:
        ends = []
        for partition in partitions:
            with suppress(*FAILURES):
                point = self.target.point(self.partitions.values(partition))
                if self._scale is None and self.target.can_start(point):
                    self._scale = scales(self.target, point)
                if self._scale is not None:
                    jitter = JITTER * self._scale * self.partitions.rng.standard_normal(len(point))
                    ends.append(
                        self._end(point + jitter if self.target.can_start(point + jitter) else point, SHORT_RUN)
                    )
        return [end for end in ends if np.isfinite(end.height)]

    def long(self, starts: Iterable[Floats]) -> list[End]:
        ends = []
        for values in starts:
            with suppress(*FAILURES):
                ends.append(self._end(self.target.point(values), LONG_RUN))
        return [end for end in ends if np.isfinite(end.height)]

    def _end(self, point: Floats, steps: int) -> End:
        height, point = climbed(self.target, point, steps, self._scale)
        return End(height, self.target.values(point))


class ByMoments:
    """Where every program samples latents: EM whose M step is that of the starting values, and so only rough."""

    def __init__(self, partitions: Partitions, dataset: Dataset) -> None:
        self.partitions, self.dataset = partitions, dataset

    def short(self, partitions: Iterable[Ints]) -> list[End]:
        ends = []
        for partition in partitions:
            with suppress(*FAILURES):
                ends.append(self._step(self.partitions.values(partition))[0])
        return [end for end in ends if np.isfinite(end.height)]

    def long(self, starts: Iterable[Floats]) -> list[End]:
        ends = []
        for values in starts:
            visited = []
            with suppress(*FAILURES):
                for _ in range(ROUGH_STEPS):
                    end, partition = self._step(values)
                    visited.append(end)
                    values = self.partitions.values(partition)
            ends += sorted(visited, key=lambda end: end.height)[-1:]
        return [end for end in ends if np.isfinite(end.height)]

    def _step(self, values: Floats) -> tuple[End, Ints]:
        joint = class_log_joint(self.partitions.spec, values, self.dataset, ROUGH)
        return End(float(log_sum(joint, axis=0).sum()), values), joint.argmax(axis=0)


def scales(target: Target, point: Floats) -> Floats:
    """About each coordinate's SD given the others."""
    return target.units / np.sqrt(np.maximum(np.abs(np.diag(hessian_at(target, point))), 1.0))


def climbed(target: Target, start: Floats, steps: int = LONG_RUN, scale: Floats | None = None) -> tuple[float, Floats]:
    """The height and the point at which L-BFGS stops."""
    from scipy.optimize import minimize

    origin, unit = target.density(start[None])[0], scales(target, start) if scale is None else scale
    if not np.isfinite(origin):
        return -np.inf, start

    def loss(step: Floats) -> tuple[float, Floats]:
        density, gradient = target.engine.log_density_gradient(start + unit * step)
        return origin - density if np.isfinite(
            density
        ) else 1.0, -gradient * unit  # the line search can't take infinity

    options = {"maxiter": steps, "ftol": 1e-10, "gtol": 1e-3, "maxcor": 20}
    found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return origin - float(found.fun), start + unit * found.x
