"""Residual variances and covariances: what the coefficients leave unexplained, made positive definite."""

from dataclasses import dataclass

import numpy as np

from semstan.analysis.starts.coefficients import standardized_paths
from semstan.analysis.starts.moments import LevelMoments
from semstan.analysis.starts.restrictions import Restrictions
from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError
from semstan.ir.equations import residual_blocks
from semstan.ir.singular import ROUNDING, redundant_residuals
from semstan.ir.table import Node, Row, Spec

MARGIN = 0.04  # the smallest eigenvalue that a block of correlations should start with


def estimate_residuals(spec: Spec, moments: LevelMoments, values: Floats) -> None:
    unexplained = np.eye(len(moments.sd)) - standardized_paths(moments, values)
    cov = unexplained @ moments.correlation @ unexplained.T
    # What involves a latent rests on estimated correlations, so is kept further from 0.
    involves_latent = unexplained[:, len(moments.mean) + len(moments.cuts) :].any(axis=1)
    shares = np.maximum(np.diag(cov), np.where(involves_latent, 0.1, 1e-6))
    correlation = (cov / np.sqrt(np.outer(shares, shares))).clip(-0.95, 0.95) * np.sign(
        np.outer(moments.sd, moments.sd)
    )
    sd = np.sqrt(shares) * np.abs(moments.sd)
    own = [(moments.place[node], moments.system[node]) for node in moments.paths]
    for place, equation in own:
        row = equation.variance
        if row is not None and (fixed := spec.rows[row].value) is not None:
            sd[place] = np.sqrt(fixed)
        elif row is not None:
            values[row] = (sd[place] / spec.family_at(equation.node).noise_sd) ** 2
    for place, equation in own:
        for node, row in equation.covariances.items():
            other = moments.place[node]
            values[row] = correlation[place, other] * sd[place] * sd[other]


@dataclass(frozen=True)
class _Block:
    """Variables with linked residuals: the row of each entry of their covariance matrix, or -1 for a zero."""

    nodes: tuple[Node, ...]
    rows: Ints
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, spec: Spec, moments: LevelMoments, nodes: tuple[Node, ...]) -> "_Block":
        entries = [moments.system[node].covariances | {node: moments.system[node].variance} for node in nodes]
        rows = np.array([[each.get(node, -1) for node in nodes] for each in entries])
        bounds = np.array([[_correlation_bounds(spec.rows[row] if row >= 0 else None) for row in own] for own in rows])
        return cls(nodes, rows, bounds[..., 0], bounds[..., 1])

    def correlation(self, values: Floats) -> tuple[Floats, Floats]:
        cov = np.where(self.rows >= 0, values[self.rows], 0.0)
        sd = np.sqrt(np.diag(cov))
        return cov / np.outer(sd, sd), sd

    def improve(self, values: Floats, margin: float) -> bool:
        """Move `values` towards a valid matrix, unless they give one already; says whether they had to move."""
        correlation, sd = self.correlation(values)
        eigenvalues, vectors = np.linalg.eigh(correlation)
        outside = (correlation <= self.lower) | (correlation >= self.upper)
        if eigenvalues[0] > margin and not outside.any():
            return False
        raised = (vectors * eigenvalues.clip(3 * margin)) @ vectors.T
        step = 0.1 * (self.upper.clip(-1, 1) - self.lower.clip(-1, 1))
        target = np.where(outside, raised.clip(self.lower + step, self.upper - step), raised) * np.outer(sd, sd)
        values[self.rows[self.rows >= 0]] = target[self.rows >= 0]
        return True


def _correlation_bounds(row: Row | None) -> tuple[float, float]:
    if row is not None and row.is_covariance and row.prior is not None and row.prior.family != "beta":
        return row.prior.support
    return -np.inf, np.inf


def made_positive_definite(
    spec: Spec, all_moments: list[LevelMoments], restrictions: Restrictions, values: Floats
) -> Floats:
    """Project by turns on the valid matrices and on the table's restrictions, with a margin that shrinks."""
    blocks, redundant = [], redundant_residuals(spec)
    for moments in all_moments:
        linked = {node: moments.system[node] for node in moments.paths if moments.system[node].covariances}
        for nodes in residual_blocks(linked):
            own = (node for node in nodes if (moments.group, node) not in redundant)
            varying = tuple(node for node in own if linked[node].variance is not None)
            blocks += [_Block.of(spec, moments, varying)] if varying else []
    for attempt in range(400):
        moved = values.copy()
        failing = [block for block in blocks if block.improve(moved, MARGIN * 0.98**attempt)]
        if not failing:
            return values
        values = restrictions.apply(moved)
    for block in failing:
        if np.linalg.eigvalsh(block.correlation(values)[0])[0] < ROUNDING:
            raise SemstanError(
                f"The variances and covariances of {', '.join(node.name for node in block.nodes)} can't be positive "
                "definite with the fixed values, bounds and starting values that the model gives them."
            )
    return values
