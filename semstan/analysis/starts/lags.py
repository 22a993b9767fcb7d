"""Lagged predictors as further variables of the standardized moments, so that the Yule-Walker equations start them."""

import numpy as np

from semstan.analysis.starts.moments import LevelMoments
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.sample import positive_definite
from semstan.ir.dynamics import lagged_node
from semstan.ir.equations import all_causes
from semstan.ir.table import Node

DAMPING = 0.97  # of a correlation, for each occasion that it spans: so the start is stationary even for a random walk
RANDOM_LAG = 0.7  # the SD of a random lag, as a share of its typical scale


def add_lags(all_moments: list[LevelMoments], dataset: Dataset | None) -> None:
    spec = all_moments[0].spec
    by_place = {(moments.group, moments.level): moments for moments in all_moments}
    for moments in all_moments[:: len(spec.levels)]:
        rows = [(i, row) for i, row in enumerate(spec.rows) if row.lags and row.group == moments.group]
        paths = [(i, row) for i, row in rows if len(row.lags) == 1 and not row.is_zero]
        lagged = list(dict.fromkeys((Node(row.factors[0]), row.lags[0]) for _, row in paths))
        _extend(moments, dataset, lagged)
        for index, row in paths:
            moments.paths[row.outcome].append((index, lagged_node(Node(row.factors[0]), row.lags[0])))
        for part in {part for _, row in rows if row.random for part in spec.random_nodes(row)}:
            above = by_place[moments.group, part.level]
            above.sd[above.place[part]] = RANDOM_LAG * above.scales[part]


def _extend(moments: LevelMoments, dataset: Dataset | None, lagged: list[tuple[Node, int]]) -> None:
    scores = _scores(moments)
    longest = max((lag for _, lag in lagged), default=0)
    # Nothing earlier tells of a latent that has no lag among its causes.
    carried = np.array([place < len(moments.observed) or _carries(moments, n) for n, place in moments.place.items()])
    by_lag = [moments.correlation]
    for lag in range(1, longest + 1):
        observed = _autocorrelation(moments, dataset, lag)
        by_lag.append(DAMPING**lag * (carried[:, None] * scores @ observed @ scores.T).clip(-1, 1))
    entries = [*((place, 0) for place in moments.place.values()), *((moments.place[n], lag) for n, lag in lagged)]
    joint = [[by_lag[b - a][i, j] if b >= a else by_lag[a - b][j, i] for j, b in entries] for i, a in entries]
    size, moments.correlation = len(moments.sd), np.array(joint)
    if lagged and np.linalg.eigvalsh(own := moments.correlation[size:, size:])[0] < 0:
        moments.correlation[size:, size:] = positive_definite(own, 0.05)
    moments.sd = np.append(moments.sd, [moments.predictor_sd(node) for node, _ in lagged])
    for place, (node, lag) in enumerate(lagged, size):
        moments.place[lagged_node(node, lag)], moments.unlagged[place] = place, moments.place[node]


def _carries(moments: LevelMoments, node: Node) -> bool:
    causes = (moments.system[one] for one in (node, *all_causes(moments.system, node)) if one in moments.system)
    return any(term.lags for equation in causes for term in equation.terms)


def _scores(moments: LevelMoments) -> Floats:
    """Each variable as a weighted sum of the observed ones. A lagged residual gets its correlations and SD here."""
    count = len(moments.observed)
    scores = np.eye(len(moments.sd), count)
    for node, place in list(moments.place.items())[count:]:
        own = [moments.place[one] for one in moments.observed if node in _measured(moments, one)]
        loadings = moments.correlation[place, own]
        scores[place, own] = loadings / max(loadings @ loadings, 0.1)
    for residual, node in moments.residuals.items():
        place, at = moments.place[residual], moments.place[node]
        parents = [moments.place[parent] for _, parent in moments.paths[node] if parent != residual]
        contrast = np.eye(len(moments.sd))[at]
        contrast[parents] -= moments.regression(parents, moments.correlation[at, parents]) if parents else 0.0
        share = np.sqrt(max(contrast @ moments.correlation @ contrast, 0.05))
        moments.correlation[place] = moments.correlation[:, place] = contrast @ moments.correlation / share
        moments.correlation[place, place], moments.sd[place] = 1.0, share * moments.sd[at]
        scores[place] = contrast @ scores / share
    return scores


def _measured(moments: LevelMoments, node: Node) -> set[Node]:
    """The factors that a variable indicates, at any order."""
    rows = moments.spec.rows
    own = {parent for row, parent in moments.paths.get(node, ()) if rows[row].op == "=~"}
    return own.union(*(all_causes(moments.system, parent) for parent in own))


def _autocorrelation(moments: LevelMoments, dataset: Dataset | None, lag: int) -> Floats:
    """Of each observed variable with each of so many occasions earlier, about the means of their series."""
    names = [node.name for node in moments.observed]
    if dataset is None or dataset.occasion is None:
        return np.zeros((len(names), len(names)))
    means = dataset.unit_means(2) if dataset.clusters else np.array([own.mean for own in dataset.sample.groups])
    values = (dataset.values - means[dataset.series])[:, [dataset.names.index(name) for name in names]]
    if dataset.clusters:  # so that each series counts alike, however much it varies
        spread = np.sqrt([dataset.clusters[0].means(column**2) for column in values.T]).T[dataset.series]
        values = values / np.where(spread > 0, spread, 1.0)
    before, after = (values[rows] for rows in dataset.lagged_rows(lag, moments.group))
    seen_before, seen_after, before, after = ~np.isnan(before), ~np.isnan(after), *map(np.nan_to_num, (before, after))
    sizes = np.sqrt((after.T**2 @ seen_before) * (seen_after.T @ before**2))
    return after.T @ before / np.where(sizes > 0, sizes, 1.0)
