"""Priors made narrower or wider, to show how much of a Bayes factor is their doing."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from semstan.analysis.priors.covariances import covariance_blocks
from semstan.arrays import Floats
from semstan.ir.prior import FLAT, SYMMETRIC, Prior
from semstan.ir.shared import shared
from semstan.ir.table import Row, Spec
from semstan.numerics.unconstrained import own_range
from semstan.results.checks.prior_margins import with_changes

CLEAR = 4.0  # posterior SDs by which a uniform prior's ends must miss the draws, or a wider one would need new draws


def with_width(spec: Spec, numbers: Collection[int], factor: float, values: Floats) -> Spec | None:
    """The model with these parameters' priors so many times as wide, about their centres; None if one can't be.

    A joint prior changes for all that it covers. `values` are the posterior's draws.
    """
    changes: dict[int, Prior] = {}
    for number in numbers:
        row = spec.row_of(number)
        if (prior := _rescaled(spec, row, factor, values[..., spec.holders[number][0]])) is None:
            return None
        changes[number] = prior
        for other in _fellows(spec, row):
            assert other.parameter is not None
            changes[other.parameter] = _rescaled(spec, other, factor, values[..., 0]) or prior
    return with_changes(spec, changes)


def _fellows(spec: Spec, row: Row) -> list[Row]:
    """The rows under the same joint prior."""
    if row.prior and row.prior.members:
        return [other for other in spec.rows if other.prior and other.prior.members == row.prior.members]
    if row.prior and row.prior.family == "lkj":
        structure = shared(spec)
        block = next(block for block in covariance_blocks(structure) if row.outcome in block.nodes)
        return [other for index in block.pairs.values() for other in structure.rows(index)]
    return []


def _rescaled(spec: Spec, row: Row, factor: float, draws: Floats) -> Prior | None:
    assert row.prior is not None
    prior, family, arguments = row.prior, row.prior.family, row.prior.arguments
    if family == FLAT and row.is_covariance:
        prior = Prior(family := "beta", arguments := (1.0, 1.0))
    if family in (*SYMMETRIC, "lognormal"):
        matrix = tuple(tuple(factor**2 * cell for cell in line) for line in prior.matrix)
        return replace(prior, arguments=(*arguments[:-1], factor * arguments[-1]), matrix=matrix)
    if family == "exponential":
        return replace(prior, arguments=(arguments[0] / factor,))
    if family in ("gamma", "inv_gamma"):
        return replace(prior, arguments=(arguments[0] / factor**2, arguments[1] / factor**2))
    if family == "beta":
        total = (sum(arguments) + 1) / factor**2 - 1
        return replace(prior, arguments=tuple(total * one / sum(arguments) for one in arguments)) if total > 0 else None
    if family == "lkj":  # each correlation's variance is 1 / (2 eta + size - 1)
        size = next(len(block.nodes) for block in covariance_blocks(shared(spec)) if row.outcome in block.nodes)
        eta = ((2 * arguments[0] + size - 1) / factor**2 - size + 1) / 2
        return replace(prior, arguments=(eta,)) if eta > 0 else None
    if family in ("uniform", FLAT) and row.op != "~~":
        return _uniform(row, np.array(own_range(spec, row)), factor, draws)
    if family == "uniform" and factor < 1:
        return _uniform(row, np.array(arguments), factor, draws)
    return None


def _uniform(row: Row, ends: Floats, factor: float, draws: Floats) -> Prior | None:
    """About 0 if that is within it, so that a one-sided prior stays so."""
    centre = 0.0 if ends[0] <= 0 <= ends[1] else ends.mean()
    moved = centre + factor * (ends - centre)
    is_cut = (np.abs(ends - draws.mean()) < CLEAR * draws.std()) & (moved != ends)
    if factor > 1 and (is_cut.any() or moved[0] < row.lower or moved[1] > row.upper):
        return None
    return Prior("uniform", tuple(map(float, moved)), row.prior.scale if row.prior else None)
