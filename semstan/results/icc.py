"""Intraclass correlations: the share of a variable's variance that the members of a cluster have in common."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.hidden import without_auxiliaries
from semstan.ir.matrices import linear_system
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.cluster_means import within_effects
from semstan.numerics.moments import ImpliedMoments
from semstan.numerics.series.form import is_series
from semstan.planning.structure import structure_of
from semstan.results.fitted import Fitted
from semstan.results.implied import moments_in_batches
from semstan.results.intervals import labelled
from semstan.results.quantities import place, place_columns
from semstan.results.series.coefficients import series_icc
from semstan.results.variance_shares import VarianceShares

SIGNIFICANCE = 0.001  # of the F test that a covariate differs between clusters


class _Clustered(NamedTuple):
    """Within-level covariates that differ between clusters, which the implied moments count as within-level variance.

    `cov` is their covariance between clusters, and `across` that with the between level's covariates.
    """

    within: list[Node]
    between: list[Node]
    cov: Floats
    across: Floats


def icc(fit: Fitted, prob: float) -> pd.DataFrame:
    spec = without_auxiliaries(fit.spec)
    if not spec.multilevel:
        raise SemstanError("Intraclass correlations need a multilevel model, with cluster= and level: blocks.")
    if is_series(spec):
        return series_icc(fit, prob)
    if len(spec.levels) > 2:
        return _by_level(fit, prob)
    keys, draws, top = [], [], spec.top_level
    for group, variance in enumerate(fit.scales.variance):
        names = [name for name in spec.observed if spec.is_split(name) and (group, name) not in spec.absent]
        clustered = _clustered(spec, fit.datasets_or_blank[0], spec.group_of(group))
        moved, added = np.zeros((2, fit.n_draws, len(names)))
        if names and clustered.cov.any():
            parts = [
                _through_covariates(spec, group, names, clustered, values, each[group, ROW_LEVEL], each[group, top])
                for values, each in moments_in_batches(fit)
            ]
            moved, added = np.concatenate(parts, axis=1)
        for k, name in enumerate(names):
            within, between = (variance[part].ravel() for part in spec.parts(name))
            keys.append({"name": name} | place(spec, group, top))
            draws.append(((between + moved[:, k] + added[:, k]) / (within + between + added[:, k])).clip(0, 1))
    return labelled(keys, draws, prob, ["name", *(key for key in place_columns(spec) if key != "level")])


def _by_level(fit: Fitted, prob: float) -> pd.DataFrame:
    """A line for each part of a variable above the level where it is observed."""
    spec, keys, draws = fit.spec, [], []
    for group in range(spec.n_groups):
        names = [name for name in spec.observed if spec.is_split(name) and (group, name) not in spec.absent]
        shares = VarianceShares(spec, fit.datasets_or_blank[0], group, names)
        found = np.concatenate([shares(*batch) for batch in moments_in_batches(fit)], axis=1)
        for k, name in enumerate(names):
            keys += [{"name": name} | place(spec, group, part.level) for part in spec.parts(name)[1:]]
            draws += [found[part.level - 1, :, k] for part in spec.parts(name)[1:]]
    return labelled(keys, draws, prob, ["name", *place_columns(spec)])


def _clustered(spec: Spec, dataset: Dataset, group: int) -> _Clustered:
    """The covariates' between-cluster covariances, by analysis of variance. Only its test ignores any weights."""
    from scipy.special import fdtrc

    explained = {row.outcome.name for row in spec.rows if not row.hidden}
    given = [name for name in spec.observed if name not in explained and not spec.is_split(name)]
    lower = [name for name in given if name in spec.level(ROW_LEVEL)]
    upper, rows = [name for name in given if name not in lower], dataset.group == group
    table = pd.DataFrame(dataset.columns(given)[rows], columns=given)
    clusters = table.groupby(dataset.unit(spec.top_level)[rows])
    means, sizes = clusters.mean(), clusters.count()[lower]
    deviations, count, total = (table - clusters.transform("mean"))[lower], (sizes > 0).sum(), sizes.sum()
    inside = deviations.pow(2).sum() / (total - count)
    among = (sizes * (means[lower] - table[lower].mean()) ** 2).sum() / (count - 1)
    differs = fdtrc(*(each.to_numpy(float) for each in (count - 1, total - count, among / inside))) < SIGNIFICANCE
    # The variance between clusters is what is left of the whole.
    samples = dataset.sample, dataset.within_sample, dataset.level_sample(spec.top_level)
    whole, within, between = (sample.groups[group].raw_cov for sample in samples)
    low, high = ([dataset.names.index(name) for name in names] for names in (lower, upper))
    unbiased = np.sqrt((total / (total - count).clip(lower=1)).to_numpy(float))
    pooled = within[np.ix_(low, low)] * np.outer(unbiased, unbiased)
    cov = (whole[np.ix_(low, low)] - pooled) * np.outer(differs, differs)
    across = between[np.ix_(low, high)] * differs[:, None]
    return _Clustered(list(map(spec.node, lower)), list(map(spec.node, upper)), cov, across)


def _through_covariates(
    spec: Spec,
    group: int,
    names: list[str],
    clustered: _Clustered,
    values: Floats,
    within: ImpliedMoments,
    between: ImpliedMoments,
) -> Floats:
    """2 × draws × outcomes: the variance that moves to the between level, and what correlated covariates add there."""
    low = within.slopes([Node(name) for name in names], clustered.within)
    high = between.slopes([Node(name, spec.top_level) for name in names], clustered.between)
    moved = (low @ clustered.cov * low).sum(axis=-1)

    linear = linear_system(structure_of(spec, group).system, values)
    pairs = [(x, s) for x in clustered.within for s in between.nodes if tuple(sorted((x, s))) in linear.regressors]
    if pairs:  # random slopes and cross-level products vary about those mean slopes
        effects = within_effects(linear, [tuple(sorted(pair)) for pair in pairs])
        effects = effects[:, [linear.place[Node(name)] for name in names]]
        own, slopes = [clustered.within.index(x) for x, _ in pairs], [s for _, s in pairs]
        products = clustered.cov[np.ix_(own, own)] * between.block(slopes, slopes)
        moved += (effects @ products * effects).sum(axis=-1)
    return np.array([moved, 2 * (low @ clustered.across * high).sum(axis=-1)])
