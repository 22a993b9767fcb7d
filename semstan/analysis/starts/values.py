"""Starting values from the sample moments, near enough to the posterior's main mode for an optimizer to find it.

Each equation is fitted by least squares on the standardized moments: coefficients, then residual (co)variances.
"""

from dataclasses import replace

import numpy as np

from semstan.analysis.scales import predictor_scales, row_units, variable_scales
from semstan.analysis.starts.lags import add_lags
from semstan.analysis.starts.latents import place_latents
from semstan.analysis.starts.locations import estimate_locations, with_rising_thresholds
from semstan.analysis.starts.moments import LevelMoments, standardized_moments
from semstan.analysis.starts.restrictions import Restrictions
from semstan.analysis.starts.typical_series import follow_median_cluster
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.equations import residual_blocks
from semstan.ir.grouping import grouped, reachable
from semstan.ir.singular import ROUNDING, redundant_residuals
from semstan.ir.table import Node, Spec

LEAST_EIGENVALUE = 0.04  # with which a block of correlations should start


def start_values(spec: Spec, dataset: Dataset | None) -> Floats:
    """A value for each row that meets all the model's restrictions, and changes with the data's units as it should."""
    if (shrunk := np.array([row.shrunk for row in spec.rows], dtype=bool)).any():  # which start at 0
        values = np.zeros(len(spec.rows))
        values[~shrunk] = start_values(spec.without_shrunk, dataset)
        return values
    spec = _with_similar_tied(spec)
    scales = variable_scales(spec, dataset)
    restrictions = Restrictions(spec, row_units(spec, scales, predictor_scales(spec, dataset)))
    parts = standardized_moments(spec, dataset, scales)
    if dataset is not None and any(row.random and (row.lags or row.is_variance) for row in spec.rows):
        follow_median_cluster(parts, dataset)
    _shape_curves(spec, parts, restrictions.given)
    place_latents(spec, parts, restrictions)
    if spec.has_lags:
        add_lags(parts, dataset)

    extras = [spec.family(row.lhs).extra_start if row.is_extra else 0.0 for row in spec.rows]
    neutral = np.where([row.is_variance or row.is_smooth for row in spec.rows], restrictions.units / 2, extras)
    values = np.where(np.isnan(restrictions.given), neutral, restrictions.given)
    for moments in parts:
        _estimate_coefficients(moments, restrictions.given, values)
        _damp_feedback(moments, restrictions, values)
    # A random coefficient's row is 0 in the end, but holds the average coefficient while the rest is worked out.
    random = [index for index, row in enumerate(spec.rows) if row.random is not None]
    averages = values[random]

    values = restrictions.apply(values)
    values[random] = averages
    for moments in parts:
        _estimate_residuals(spec, moments, values)
    averages = values[random]  # now with the log of each random variance
    values = _made_positive_definite(parts, restrictions, restrictions.apply(values))

    values[random] = averages
    return with_rising_thresholds(parts, restrictions, estimate_locations(parts, restrictions, values))


def _with_similar_tied(spec: Spec) -> Spec:
    """Parameters that a prior holds close together start equal, unless each has restrictions of its own."""
    if not spec.similar:
        return spec
    own = (row for row in spec.rows if row.start is not None or np.isfinite([row.lower, row.upper]).any())
    restricted = spec.constrained | {row.parameter for row in own}
    sets = [similar for similar in spec.similar if restricted.isdisjoint(similar.parameters)]
    first: dict[int | None, int] = {each: similar.parameters[0] for similar in sets for each in similar.parameters}
    rows = tuple(replace(row, parameter=first[row.parameter]) if row.parameter in first else row for row in spec.rows)
    return replace(spec, rows=rows, similar=tuple(similar for similar in spec.similar if similar not in sets))


def _shape_curves(spec: Spec, all_moments: list[LevelMoments], given: Floats) -> None:
    """Give the free loadings of a growth curve the shape of the means, which is what mostly determines them."""
    by_place = {(moments.group, moments.level): moments for moments in all_moments}
    curves = grouped(((row.group, Node(row.lhs, row.level)), i) for i, row in enumerate(spec.rows) if row.op == "=~")
    for (group, latent), rows in curves.items():
        moments, nodes = by_place[group, latent.level], [spec.rows[row].outcome for row in rows]
        if not all(node in moments.mean and moments.system[node].intercept is None for node in nodes):
            continue
        loadings, means = given[rows], np.array([moments.mean[node] for node in nodes])
        known = ~np.isnan(loadings)
        if known.all() or len(set(loadings[known])) < 2:
            continue
        slope, intercept = np.polyfit(loadings[known], means[known], 1)
        if abs(slope) * np.ptp(loadings[known]) > 0.2 * moments.sd_of(nodes[0]):
            shape = (means - intercept) / slope
        else:
            shape = np.interp(np.arange(len(rows)), np.flatnonzero(known), loadings[known])
        given[rows] = np.where(known, loadings, shape)


def _estimate_coefficients(moments: LevelMoments, given: Floats, values: Floats) -> None:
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
                weight = moments.standardized(given[row], parent, node)
                target = target - weight * moments.correlation[moments.place[parent], parents]
        for (row, parent), weight in zip(free, moments.regression(parents, target), strict=True):
            values[row] = weight * moments.sd[place] / moments.predictor_sd(parent)


def _damp_feedback(moments: LevelMoments, restrictions: Restrictions, values: Floats) -> None:
    """Least squares overstates the paths of a loop; shrink them until it is clear of the point where it explodes."""
    parents = {node: [parent for row, parent in own if values[row]] for node, own in moments.paths.items()}
    above = {node: reachable([node], lambda one: parents.get(one, ())) for node in moments.place}
    paths = ((row, parent, node) for node, own in moments.paths.items() for row, parent in own)
    in_loop = [row for row, parent, node in paths if node in above[parent] and not restrictions.held[row]]
    for _ in range(30 if any(node in above[node] for node in above) else 0):
        if np.abs(np.linalg.eigvals(moments.standardized_paths(values))).max() < 0.6:
            break
        values[in_loop] *= 0.8


def _estimate_residuals(spec: Spec, moments: LevelMoments, values: Floats) -> None:
    unexplained = np.eye(len(moments.sd)) - moments.standardized_paths(values)
    cov = unexplained @ moments.correlation @ unexplained.T
    # What involves a latent rests on estimated correlations, so is kept further from 0.
    is_latent = [moments.unlagged.get(place, place) >= len(moments.observed) for place in range(len(cov))]
    involves_latent = unexplained[:, is_latent].any(axis=1)
    shares = np.maximum(np.diag(cov), np.where(involves_latent, 0.1, 0.01 if moments.unlagged else 1e-6))
    signs = np.sign(np.outer(moments.sd, moments.sd))
    correlation = (cov / np.sqrt(np.outer(shares, shares))).clip(-0.95, 0.95) * signs
    sd = np.sqrt(shares) * np.abs(moments.sd)
    own = [(moments.place[node], moments.system[node]) for node in moments.paths]
    for place, equation in own:
        row = equation.variance
        if row is not None and spec.rows[row].random:
            values[row], sd[place] = 2 * np.log(sd[place] / spec.family_at(equation.node).noise_sd), 1.0
        elif row is not None and (fixed := spec.rows[row].value) is not None:
            sd[place] = np.sqrt(fixed)
        elif row is not None:
            values[row] = (sd[place] / spec.family_at(equation.node).noise_sd) ** 2
    for place, equation in own:
        for node, row in equation.covariances.items():
            other = moments.place[node]
            values[row] = correlation[place, other] * sd[place] * sd[other]


class _Block:
    """Variables with linked residuals: the row of each entry of their covariance matrix, or -1 for a zero."""

    def __init__(self, moments: LevelMoments, nodes: tuple[Node, ...]) -> None:
        entries = [[moments.system[node].residual_row(other) for other in nodes] for node in nodes]
        self.nodes, self.rows = nodes, np.array([[-1 if row is None else row for row in own] for own in entries])
        self.lower, self.upper = np.full(self.rows.shape, -np.inf), np.full(self.rows.shape, np.inf)
        for cell in map(tuple, np.argwhere(self.rows >= 0)):
            row = moments.spec.rows[self.rows[cell]]
            if row.is_covariance and row.prior is not None and row.prior.family != "beta":
                self.lower[cell], self.upper[cell] = row.prior.support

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


def _made_positive_definite(all_moments: list[LevelMoments], restrictions: Restrictions, values: Floats) -> Floats:
    """Project by turns on the valid matrices and on the table's restrictions, with a margin that shrinks."""
    blocks, redundant = [], redundant_residuals(restrictions.spec)
    for moments in all_moments:
        linked = {node: moments.system[node] for node in moments.paths if moments.system[node].covariances}
        for nodes in residual_blocks(linked):
            own = (node for node in nodes if (moments.group, node) not in redundant)
            varying = tuple(node for node in own if linked[node].variance is not None)
            blocks += [_Block(moments, varying)] if varying else []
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
