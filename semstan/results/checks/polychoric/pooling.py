"""The sample moments of all groups, pooled over imputations."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from semstan.arrays import Ints
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.results.checks.chi_square import Frame, completed_frames
from semstan.results.checks.polychoric.moments import Layout, SampleMoments, sample_moments
from semstan.results.checks.statistics import is_selective
from semstan.results.checks.units import own_outcomes, with_outcomes

ENOUGH_COVERAGE = 0.9  # with this share of all pairs of values observed, selection hardly biases pairwise estimates


class Pooled(NamedTuple):
    """If the model filled in missing values, the residuals are only about the share `coverage` of the true ones."""

    groups: list[SampleMoments]
    coverage: float


def pooled_moments(frames: list[Frame], imputed: bool, rng: np.random.Generator) -> Pooled:
    """`imputed` says that the user's data are imputed frames; any other frames were completed by the model.

    Pairwise estimates need values to be missing completely at random. Where they are not, the model fills them in.
    """
    spec, first = frames[0].spec, frames[0].dataset
    coverage = _coverage(spec, first)
    if coverage < ENOUGH_COVERAGE and not imputed and is_selective(spec, first):
        frames = completed_frames(frames, own_outcomes(spec), rng)
    else:
        coverage = 1.0
    # Rubin's rules add the variance between imputations. The model's own instead bring none of the data's noise.
    between = (1 if imputed else -1) + 1 / len(frames)
    datasets, groups = [with_outcomes(spec, frame.dataset) for frame in frames], []
    for group in range(spec.n_groups):
        one = sample_moments(spec, datasets[0], group)
        others = [sample_moments(spec, dataset, group, one.layout.basis) for dataset in datasets[1:]]
        groups.append(_pooled([one, *others], between) if others else one)
    return Pooled(groups, coverage)


def _coverage(spec: Spec, dataset: Dataset) -> float:
    """The share of a group's rows that have a pair of outcomes, on average over the pairs that any have."""
    seen = ~np.isnan(dataset.columns(own_outcomes(spec)))
    shares = [
        np.triu(own.T @ own, 1) / len(own) for g in range(spec.n_groups) if len(own := 1.0 * seen[dataset.group == g])
    ]
    return float(np.sum(shares) / np.count_nonzero(shares)) if np.any(shares) else 1.0


def _pooled(each: list[SampleMoments], between: float) -> SampleMoments:
    first = each[0].layout
    if not all(one.layout.outcomes == first.outcomes and np.array_equal(one.layout.pairs, first.pairs) for one in each):
        raise SemstanError(
            "Fit indices pool the imputations' polychoric correlations, and an item varies in only some of them. "
            "Use fit.ppp() and fit.residuals()."
        )
    cuts = [reduce(np.intersect1d, own) for own in zip(*(one.layout.cuts for one in each), strict=True)]
    layout = replace(first, cuts=cuts)
    kept = [_shared(one.layout, layout) for one in each]
    estimates = np.array([one.estimates[own] for one, own in zip(each, kept, strict=True)])
    within = sum(one.cov[np.ix_(own, own)] for one, own in zip(each, kept, strict=True)) / len(each)
    variances = np.mean([one.variances[own] for one, own in zip(each, kept, strict=True)], axis=0)
    deviations = None if each[0].deviations is None else each[0].deviations[:, kept[0]]
    cov = within + between * np.cov(estimates.T)
    return SampleMoments(layout, each[0].n, estimates.mean(axis=0), cov, variances, deviations)


def _shared(own: Layout, common: Layout) -> Ints:
    """The places of all but the thresholds that some frames lack."""
    kept = np.ones(own.starts[-1] + own.pairs.shape[1], bool)
    for start, cuts, others in zip(own.starts, own.cuts, common.cuts, strict=False):
        kept[start : start + len(cuts)] = np.isin(cuts, others)
    return np.flatnonzero(kept)
