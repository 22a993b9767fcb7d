"""The chi-squares of a random-intercept model: of the whole, and of each level with the others saturated.

The rows outweigh the clusters in the first, so only the others show misfit between clusters (Ryu and West, 2009).
"""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Spec
from semstan.results.checks.chi_square import Frame
from semstan.results.checks.informative import held_parameters
from semstan.results.checks.misfit import Assessment, Misfit, has_df, pooling_excess, saturated_model, srmr
from semstan.results.checks.nested.group import NestedGroup
from semstan.results.checks.nested.likelihood import Level, Levels
from semstan.results.checks.normal import Normal


def _parts(count: int) -> list[tuple[int, ...]]:
    """The levels that each chi-square tests: all, and then each."""
    return [tuple(range(count)), *((k,) for k in range(count))]


class _ChiSquares(NamedTuple):
    """One group's, by part: at the posterior mean of the moments, of the baseline, and of each draw."""

    central: Floats
    baseline: Floats
    by_draw: Floats
    residuals: list[Floats]


def assess_levels(frames: list[Frame]) -> Assessment:
    spec, draws = frames[0].spec, np.concatenate([frame.values for frame in frames])
    levels, parts = range(len(spec.levels)), _parts(len(spec.levels))
    groups = [[NestedGroup(spec, number, [frame.dataset]) for number in range(spec.n_groups)] for frame in frames]
    moments, fewest = (
        np.sum([[g.count(k, bare) for k in levels] for g in groups[0]], axis=0) for bare in (False, True)
    )
    counts, held = _parameters(spec, groups[0][0]), held_parameters(spec, draws)
    testable = [
        len(own := set().union(*(counts[k] for k in part))) < moments[list(part)].sum() or bool(own & held)
        for part in parts
    ]
    if not testable[0]:
        raise saturated_model(len(set().union(*counts)), int(moments.sum()))

    found = [[_chi_squares(group, frame.values) for group in own] for own, frame in zip(groups, frames, strict=True)]
    central, baseline, by_draw = (np.array([np.sum([one[k] for one in own], 0) for own in found]) for k in range(3))
    spread = by_draw - by_draw.mean(axis=2, keepdims=True)
    effective = (by_draw.mean(axis=2) - central).mean(axis=0)
    # With the other levels held still, each counts the parameters that they share in part.
    effective[1:] *= effective[0] / effective[1:].sum() if effective[1:].sum() > 0 else 1
    dfs = np.array([moments.sum(), *moments]) - effective
    baseline_dfs = np.array([(moments - fewest).sum(), *(moments - fewest)])
    if len(frames) > 1:
        datasets = [frame.dataset for frame in frames]
        stacked = [_chi_squares(NestedGroup(spec, number, datasets), draws, 0) for number in range(spec.n_groups)]
        for k, (each, own_dfs) in enumerate([(central, dfs), (baseline, baseline_dfs)]):
            together = np.sum([one[k] for one in stacked], 0) / len(frames)
            for place, df in enumerate(own_dfs):
                each[:, place] -= pooling_excess(each[:, [place]], together[[place]], df)[:, 0]

    names, sizes = ["", *map(spec.level_name, spec.level_numbers)], np.array([group.sizes for group in groups[0]])
    misfits = {}
    for k, part in enumerate(parts):
        if testable[k] and has_df(dfs[k], sum(len(counts[level]) for level in part), int(moments[list(part)].sum())):
            chi_square = (central[:, k, None] + spread[:, k]).ravel()
            n = float(sizes[:, part[0]].sum())
            misfits[names[k]] = Misfit(chi_square, dfs[k], baseline[0, k], baseline_dfs[k], effective[k], n)
    if not misfits:
        raise saturated_model(len(set().union(*counts)), int(moments.sum()))
    residuals = {
        names[1 + k]: np.average(
            [srmr([own[number].residuals[k] for own in found]) for number in range(spec.n_groups)], 0, sizes[:, 0]
        )
        for k in levels
        if moments[k]
    }
    notes = (f"The {name} level is saturated, and has no chi-square." for name in names[1:] if name not in misfits)
    return Assessment(misfits, residuals, tuple(notes))


def _parameters(spec: Spec, group: NestedGroup) -> list[set[int]]:
    """Those of each level's moments."""
    hidden = {name for names in group.names for name in names}
    rows = [row for row in spec.rows if row.parameter not in spec.derived and (not row.hidden or row.lhs in hidden)]
    return [
        {row.parameter for row in rows if row.level == level and row.parameter is not None}
        for level in spec.level_numbers
    ]


def _chi_squares(group: NestedGroup, values: Floats, count: int | None = None) -> _ChiSquares:
    """With those of the first `count` draws, or of all."""
    implied, data = group.implied(values), group.data
    centre = _levels([Normal(*(array.mean(axis=0, keepdims=True) for array in own)) for own in implied], 0)
    top, saturated = group.saturated(centre)
    central, baseline, by_draw = [], [], []
    levels = range(len(implied))
    for part in _parts(len(levels)):
        others = [None if k in part else group.free(k) for k in levels]
        start = _mixed(centre, saturated, part)
        value, best = data.evaluate(centre) if len(part) > 1 else data.maximum(start, others)
        central.append(value)
        baseline.append(data.maximum(saturated, [group.free(k, k in part) for k in levels])[0])
        by_draw.append([data.evaluate(_mixed(_levels(implied, d), best, part))[0] for d in range(len(values))[:count]])
    residuals = group.residuals(saturated, implied)
    return _ChiSquares(
        2 * (top - np.array(central)), 2 * (top - np.array(baseline)), 2 * (top - np.array(by_draw)), residuals
    )


def _levels(implied: list[Normal], draw: int) -> Levels:
    return [Level(own.slopes[draw], own.cov[draw]) for own in implied]


def _mixed(tested: Levels, other: Levels, part: tuple[int, ...]) -> Levels:
    return [(tested if k in part else other)[k] for k in range(len(tested))]
