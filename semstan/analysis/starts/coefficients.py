"""Loadings and regressions, by least squares on the standardized moments."""

import numpy as np

from semstan.analysis.starts.moments import LevelMoments
from semstan.analysis.starts.restrictions import Restrictions
from semstan.arrays import Floats
from semstan.ir.table import Node, Spec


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
