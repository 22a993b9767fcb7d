"""The state of adaptive quadrature that is kept from one batch of draws to the next."""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.blocks import Units
from semstan.numerics.grid import Grid
from semstan.numerics.rules import Rule, first_rule
from semstan.numerics.triangular import apply

NODES_AT_ONCE = 2**15  # an array of so many stays in the processor's cache


@dataclass
class Adaptation:
    """The centre and scale of adaptive quadrature: a node x stands at `centre + scale @ x`. Batch axes come last."""

    centre: Floats
    scale: Floats
    log_volume: Floats

    @classmethod
    def standard(cls, dimensions: int, count: int) -> "Adaptation":
        return cls(np.zeros((dimensions, count)), np.eye(dimensions)[..., None].repeat(count, axis=-1), np.zeros(count))

    def __getitem__(self, index: np.ndarray | slice) -> "Adaptation":
        return Adaptation(self.centre[:, index], self.scale[:, :, index], self.log_volume[index])

    def __setitem__(self, index: np.ndarray, other: "Adaptation") -> None:
        self.centre[:, index], self.scale[:, :, index] = other.centre, other.scale
        self.log_volume[index] = other.log_volume

    def points(self, standard: Floats) -> Floats:
        points = apply(self.scale, standard)
        points += np.expand_dims(self.centre, tuple(range(1, 1 + standard.ndim - self.centre.ndim)))
        return points


class Integrator:
    """For one level of a block: each unit's adaptation, and the rule that earlier draws needed.

    Neither is taken on trust, since every integral is checked. Random numbers are seeded.
    """

    def __init__(self, units: Units, tolerance: float, moments: bool) -> None:
        self.tolerance, self.is_sampled = tolerance, units.is_sampled
        self.rule = first_rule(units, moments, tolerance)
        self.adaptation = Adaptation.standard(units.plan.dimensions, len(units))
        self.placed = np.zeros(len(units), dtype=bool)
        self.rng = np.random.default_rng(int(units.places[0]))
        # Rows need be no more exact than their cluster's sampling error lets show.
        for_rows = max(tolerance, self.rule.allowed(tolerance) / 10)
        self.below = {rows: Integrator(rows, for_rows, moments) for rows in units.levels[1:]}
        shares_a_grid = units.plan.method == "grid" and units.patterns.count == 1
        self.grid = Grid(units, tolerance) if shares_a_grid else None

    def learn(self, failures: Floats) -> Rule | None:
        """Start finer from now on along the axes where this large a share failed; returns the rule if it is new."""
        finer = self.rule.finer(failures > 1 / 3) if (failures > 1 / 3).any() else None
        self.rule = finer or self.rule
        return finer
