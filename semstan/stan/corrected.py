"""Tuning: the program with its likelihood weighted by stratum, plus a linear and a quadratic term that are data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.data.patterns import split_rows
from semstan.data.rows import rows_by_group
from semstan.data.subsample import Subsample
from semstan.stan.code import Code, needed
from semstan.stan.expressions import Expression, Name, call
from semstan.stan.groups import Stacking
from semstan.stan.literals import appended
from semstan.stan.parameters.parameterization import Parameterization
from semstan.stan.program import Program
from semstan.stan.templates import macros

POINT = "correction_point"
COVARIANCE_SYMBOLS = ("rho", "cov")


class Correction(NamedTuple):
    """With z = axes @ (point - centre), it adds slope @ z + curvature @ z**2 / 2, and a wall where |z| > reach."""

    centre: Floats
    axes: Floats
    slope: Floats
    curvature: Floats
    reach: float

    @property
    def data(self) -> dict[str, Any]:
        return {f"correction_{name}": value for name, value in self._asdict().items()}

    def distances(self, points: Floats) -> Floats:
        """Of values of `POINT` from the mode, in posterior SDs."""
        return np.linalg.norm((points - self.centre) @ self.axes.T, axis=-1)


class Strata(Stacking):
    count, counter, template = Name("strata"), "stratum", "corrected"


class CorrectedProgram(Program):
    """It has the same parameters as the program that it comes from, which samples no latents."""

    @classmethod
    def of(cls, program: Program) -> "CorrectedProgram":
        return cls(program.likelihood, program.scaled, program.header)

    def subsample_data(self, subsample: Subsample, typical: Typical, adaptation: Any, nodes: int) -> dict[str, Any]:
        """With a correction of 0. `adaptation` is that of the subsample's data set."""
        dataset = self.likelihood.structure.view(subsample.dataset)
        groups, strata = rows_by_group(self.parameters.spec, dataset), subsample.strata
        places = split_rows(subsample.stratum)
        parts = [replace(groups[one.group], places=own) for one, own in zip(strata, places, strict=True)]
        size, dimension = self._sizes
        none = Correction(np.zeros(size), np.zeros((dimension, size)), np.zeros(dimension), np.zeros(dimension), 0.0)
        weights = {"stratum_weight": [one.weight for one in strata], "stratum_group": [one.group + 1 for one in strata]}
        named = [self.likelihood.data(rows, adaptation, nodes) for rows in parts]
        return self._typed(named, typical, {"G": self.parameters.spec.n_groups, **weights, **none.data})

    def _repeated(self, likelihood: Code, kept: Sequence[Code], derived: Sequence[Code], body: Code) -> Code:
        group = self._groups.counter if self._groups else None
        self._stacking = Strata(likelihood, kept, self._common, group=group)
        return Code((self._stacking.code(self._picked, derived, body), self._correction()))

    def _correction(self) -> Code:
        """Its coordinates are variances, covariances, and the other parameters, centred as they are sampled."""
        cells, parameters = self.likelihood.cells, self.parameters
        assert isinstance(self.parameterization, Parameterization)
        vectors = [vector for vector in parameters.vectors if vector.symbol not in COVARIANCE_SYMBOLS]
        pieces = [self.parameterization.as_measured(vector) for vector in vectors]
        length = sum(len(vector.parameters) for vector in vectors)
        blocks = [call("to_vector", cells.sampled_covariance(block)) for block in parameters.blocks]
        width, groups = sum(len(block.nodes) ** 2 for block in parameters.blocks), parameters.spec.n_groups
        dimension = sum(len(vector.parameters) for vector in parameters.vectors)
        self._sizes = length + groups * width, dimension + groups * sum(m.coordinates for m in parameters.matrices)
        picked = needed(cells.group_vectors(), *blocks)
        return macros("corrected").correction(
            *self._sizes, _end_to_end(pieces), length, _end_to_end(blocks), width, picked, cells.grouped
        )


def _end_to_end(vectors: Sequence[Expression]) -> Expression | None:
    return appended("row", vectors) if vectors else None
