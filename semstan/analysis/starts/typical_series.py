"""Where variances or lags are random, a few persons can have nearly all the variance. Starts follow the median one."""

import numpy as np

from semstan.analysis.starts.moments import LevelMoments
from semstan.data.dataset import Dataset
from semstan.ir.table import BETWEEN, Node

FEWEST_ROWS = 4  # from which a cluster's variance says something
OUTLYING = 3.0  # times their robust SD: the clusters' means then have outliers
MAD_TO_SD = 1.4826


def follow_median_cluster(all_moments: list[LevelMoments], dataset: Dataset) -> None:
    spec = all_moments[0].spec
    group = dataset.group[dataset.unit_rows(BETWEEN)]
    for name in (name for name in spec.outcomes if spec.is_split(name) and name not in spec.families):
        column, means = dataset.column(name), dataset.unit_means(BETWEEN)[:, dataset.names.index(name)]
        counts = np.bincount(dataset.series, ~np.isnan(column))
        squares = np.bincount(dataset.series, np.nan_to_num(column - means[dataset.series]) ** 2)
        for within, between in zip(*(all_moments[level :: len(spec.levels)] for level in (0, 1)), strict=True):
            own = (group == within.group) & (counts >= FEWEST_ROWS) & (squares > 0)
            if own.sum() < FEWEST_ROWS or Node(name) not in within.place:
                continue
            within.sd[within.place[Node(name)]] = np.sqrt(np.median(squares[own] / (counts[own] - 1)))
            centre = float(np.median(means[own]))
            spread, part = MAD_TO_SD * np.median(np.abs(means[own] - centre)), Node(name, BETWEEN)
            if part in between.place and 0 < OUTLYING * spread < between.sd_of(part):
                between.sd[between.place[part]], within.mean[Node(name)] = spread, centre
