"""The columns' SDs and correlations at each level, for starting values."""

import numpy as np

from semstan.arrays import Floats
from semstan.data.components import components
from semstan.data.dataset import Dataset
from semstan.data.sample import correlation_of
from semstan.ir.table import ROW_LEVEL, Node, Spec

STRONGEST_PART = 0.9  # correlation of a cluster part, with more than two levels
LEAST_SD = 0.03  # of a split variable at one level, as a share of its total SD

# Correlations and SDs of all columns at one level, and the number of cases behind each.
type SampleMoments = tuple[Floats, Floats, Floats]


def moments_by_level(spec: Spec, dataset: Dataset, group: int) -> list[SampleMoments]:
    if spec.multilevel:
        return (_of_two_levels if len(spec.levels) == 2 else _of_more_levels)(spec, dataset, group)
    total = dataset.sample.groups[group]
    return [(total.correlation, total.sd, total.pairs)]


def _of_two_levels(spec: Spec, dataset: Dataset, group: int) -> list[SampleMoments]:
    """From the clusters' means, which need no more than the data set has at hand, and can be weighted."""
    total = dataset.sample.groups[group]
    within, means = dataset.within_sample.groups[group], dataset.level_sample(spec.top_level).groups[group]
    within_sd = within.sd * np.sqrt(total.counts / (total.counts - means.counts).clip(1))
    is_split, least = np.array([spec.is_split(name) for name in dataset.names]), 1e-6 * total.sd
    is_whole = np.array([name in spec.level(ROW_LEVEL).outcomes for name in dataset.names]) & ~is_split
    # Part of the variance of the clusters' means is sampling error; never put more than most of it down to that.
    error = np.minimum(is_split * within_sd * np.sqrt(means.counts / total.counts.clip(1)), 0.85 * means.sd)
    cov = means.raw_cov - within.raw_correlation * np.outer(error, error)
    cov += np.diag(is_split * (LEAST_SD * total.sd) ** 2)
    return [
        (correlation_of(within.raw_cov, least), np.where(is_whole, total.sd, within_sd), within.pairs),
        (correlation_of(cov, least), np.sqrt(np.diag(cov).clip(0)), means.pairs),
    ]


def _of_more_levels(spec: Spec, dataset: Dataset, group: int) -> list[SampleMoments]:
    """A level also takes over an outcome's variance at the levels above that don't name it."""
    total, covs = dataset.sample.groups[group], components(spec, dataset, group)
    variances = {level: np.diag(cov).clip(0) for level, cov in covs.items()}
    found = []
    for level, cov in covs.items():
        units, least = dataset.level_sample(level).groups[group], (LEAST_SD * total.sd) ** 2
        if level != ROW_LEVEL:  # an estimate near 0 is no better than a fraction of its sampling error
            least = np.maximum(least, variances[ROW_LEVEL] * units.counts / total.counts.clip(1) / 4)
        variance = np.maximum(variances[level], least)
        # A covariate that varies only above its level is correlated as its means are.
        flat = (variances[level] < least) & [spec.is_covariate(Node(name, level)) for name in dataset.names]
        correlation = correlation_of(cov - np.diag(np.diag(cov) - variance))
        # What is left of a difference can correlate by anything. Columns of the level's own may be truly collinear.
        is_part = np.array([spec.is_cluster_part(Node(name, level)) for name in dataset.names])
        limit = np.where((is_part | is_part[:, None]) & ~np.eye(len(cov), dtype=bool), STRONGEST_PART, 1.0)
        correlation = correlation.clip(-limit, limit)
        correlation = np.where(flat | flat[:, None], units.raw_correlation, correlation)
        for place, name in enumerate(dataset.names):
            naming = [part.level for part in spec.parts(name)]
            for above in spec.levels_above(level) if level in naming else ():
                inside = [at for at in naming if above in spec.levels_above(at)]
                variance[place] += variances[above][place] * (above not in naming and inside[-1] == level)
        found.append((correlation, np.where(flat, units.sd, np.sqrt(variance)), units.pairs))
    return found
