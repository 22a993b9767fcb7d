"""Each equation by least squares on the standardized moments: coefficients, then residual (co)variances."""

from dataclasses import dataclass

import numpy as np

from semstan.analysis.starts.moments import LevelMoments
from semstan.analysis.starts.restrictions import Restrictions
from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError
from semstan.ir.equations import residual_blocks
from semstan.ir.singular import ROUNDING, redundant_residuals
from semstan.ir.table import Node, Row, Spec

LEAST_EIGENVALUE = 0.04  # with which a block of correlations should start


def shape_curves(spec: Spec, all_moments: list[LevelMoments], given: Floats) -> None:
    """Give the free loadings of a growth curve the shape of the means, which is what mostly determines them."""
    by_place = {(moments.group, moments.level): moments for moments in all_moments}
    curves: dict[tuple[int, Node], list[int]] = {}
    for index, row in enumerate(spec.rows):
        if row.op == "=~":
            curves.setdefault((row.group, Node(row.lhs, row.level)), []).append(index)
    for (group, latent), rows in curves.items():
        moments, nodes = by_place[group, latent.level], [spec.rows[row].outcome for row in rows]
        if not all(node in moments.mean and moments.system[node].intercept is None for node in nodes):
            continue
        loadings, means = given[rows], np.array([moments.mean[node] for node in nodes])
        known = ~np.isnan(loadings)
        if known.all() or len(set(loadings[known])) < 2:
            continue
        slope, intercept = np.polyfit(loadings[known], means[known], 1)
        if abs(slope) * np.ptp(loadings[known]) > 0.2 * moments.sd[moments.place[nodes[0]]]:
            shape = (means - intercept) / slope
        else:
            shape = np.interp(np.arange(len(rows)), np.flatnonzero(known), loadings[known])
        given[rows] = np.where(known, loadings, shape)


def estimate_coefficients(moments: LevelMoments, given: Floats, values: Floats) -> None:
    """Write each equation's free coefficients into `values`. Products, and paths from the level above, stay at 0."""
    for node, paths in moments.paths.items():
        place = moments.place[node]
        free = [(row, parent) for row, parent in paths if np.isnan(given[row])]
        if not free:
            continue
        parents = [moments.place[parent] for _, parent in free]
        target = moments.correlation[place, parents]
        for row, parent in paths:
            if not np.isnan(given[row]):
                weight = given[row] * moments.predictor_sd(parent) / moments.sd[place]
                target = target - weight * moments.correlation[moments.place[parent], parents]
        for (row, parent), weight in zip(free, moments.regression(parents, target), strict=True):
            values[row] = weight * moments.sd[place] / moments.predictor_sd(parent)


def standardized_paths(moments: LevelMoments, values: Floats) -> Floats:
    paths = np.zeros_like(moments.correlation)
    for node, own in moments.paths.items():
        place = moments.place[node]
        for row, parent in own:
            paths[place, moments.place[parent]] += values[row] * moments.predictor_sd(parent) / moments.sd[place]
    return paths


def damp_feedback(moments: LevelMoments, restrictions: Restrictions, values: Floats) -> None:
    """Least squares overstates the paths of a loop; shrink them until it is clear of the point where it explodes."""
    paths = standardized_paths(moments, values)
    reach = (paths != 0).astype(float)
    for _ in range(len(paths).bit_length()):
        reach = np.sign(reach + reach @ reach)
    if not reach.diagonal().any():
        return
    in_loop = [
        row
        for node, own in moments.paths.items()
        for row, parent in own
        if reach[moments.place[parent], moments.place[node]] and not restrictions.held[row]
    ]
    for _ in range(30):
        if np.abs(np.linalg.eigvals(standardized_paths(moments, values))).max() < 0.6:
            break
        values[in_loop] *= 0.8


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
        failing = [block for block in blocks if block.improve(moved, LEAST_EIGENVALUE * 0.98**attempt)]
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
