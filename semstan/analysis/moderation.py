"""What starts and default priors need of moderated parameters: typical values for `data()`, and moderators' centres."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.expressions import names
from semstan.ir.grouping import grouped
from semstan.ir.moderation import rescaled_rows
from semstan.ir.prior import WISHARTS
from semstan.ir.table import Row, Spec

# A moderator's mean in its SDs, beyond which the table's value at 0 would lose its digits: a correlation rounds to 1
# at a z of 18, and the square of a variance overflows at a log of 350.
FARTHEST = {"covariance": 25.0, "variance": 700.0}
FAR = 10.0  # likewise: beyond it, a value at 0 follows its slope along a ridge that is sharply curved


def with_typical_columns(spec: Spec, dataset: Dataset | None) -> Spec:
    """With each `data()` parameter fixed at its column's mean, so that a growth curve has time scores.

    Without data the scores are arbitrary. Where they differ more within waves than between, they show that spread.
    """
    places = [index for index, row in enumerate(spec.rows) if row.column]
    rows, rng = list(spec.rows), np.random.default_rng(0)
    for own in grouped(((rows[i].lhs, rows[i].op, rows[i].group), i) for i in places).values():
        if dataset is None:
            scores = np.sort(rng.uniform(0.5, 3.0, len(own))).round(3)
        else:
            columns = dataset.columns([rows[index].column or "" for index in own])
            scores, spread = np.nanmean(columns, axis=0), np.nanstd(columns, axis=0)
            if rows[own[0]].is_coefficient and scores.std() < spread.mean() / 2:
                scores = scores + spread * (-1.0) ** np.arange(len(own))
        for index, score in zip(own, scores, strict=True):
            rows[index] = replace(rows[index], value=float(score))
            for effect in spec.moderations[index]:
                rows[effect] = replace(rows[effect], value=0.0)
    return replace(spec, rows=tuple(rows)) if places else spec


def with_columns(typical: Spec, spec: Spec, starts: Floats) -> tuple[Spec, Floats]:
    """Undoes `with_typical_columns(spec)`, in a table that has gained its priors and in its starts."""
    places = [k for index, row in enumerate(spec.rows) if row.column for k in (index, *spec.moderations[index])]
    rows, starts = list(typical.rows), starts.copy()
    for index in places:
        rows[index], starts[index] = spec.rows[index], spec.rows[index].value
    return replace(typical, rows=tuple(rows)) if places else typical, starts


def with_centres(spec: Spec, dataset: Dataset | None) -> Spec:
    """With varying rows sampled at their moderators' means, unless the user has said something of their raw values.

    A variance at year 0 depends on its slope along a curved ridge, and no default prior would suit it.
    """
    if dataset is None or not spec.varying:
        return spec
    _require_near_factors(spec, dataset)
    centred = {index for index, effects in spec.varying.items() if effects and not spec.rows[index].column}
    while held := set(_held(spec, centred)) & centred:
        centred -= held
    rows = list(spec.rows)
    for index, effects in spec.varying.items():
        for effect in effects if not spec.rows[index].column else ():
            moderation = rows[effect].moderation
            assert moderation
            column = dataset.columns(moderation.by).prod(axis=1)
            _require_near(spec, spec.rows[index], rows[effect], abs(column.mean()) / (column.std() or inf))
            if index in centred:
                rows[effect] = replace(rows[effect], moderation=moderation._replace(centre=float(column.mean())))
    return replace(spec, rows=tuple(rows))


def _require_near(spec: Spec, row: Row, effect: Row, distance: float) -> None:
    if not row.is_threshold and distance > FARTHEST["variance" if row.is_variance else "covariance"]:
        raise SemstanError(
            f"{spec.row_name(row)} is reported where {effect.rhs} is 0, which is {distance:.0f} SDs from its mean: too "
            f"far for that value to be computed. Subtract a typical value from {effect.rhs}, as centre= does.",
            effect.span,
        )


def _require_near_factors(spec: Spec, dataset: Dataset) -> None:
    """A threshold's slope has to cancel the loading's slope times the factor's mean, and no coordinate follows that."""
    effects = [row for row in spec.rows if row.moderation]
    of_thresholds = {(row.outcome, row.rhs) for row in effects if row.moderation and row.moderation.op == "|"}
    for effect in (row for row in effects if row.factors and (row.outcome, row.rhs) in of_thresholds):
        paths = (row for row in spec.rows if row.is_coefficient and row.outcome.name == effect.factors[0])
        for name in {name for row in paths for name in row.predictors}.intersection(spec.covariates):
            column = dataset.column(name)
            if abs(np.nanmean(column)) > FAR * np.nanstd(column):
                raise SemstanError(
                    f"{name} lies far from 0 and predicts {effect.factors[0]}, so the loading and thresholds of "
                    f"{effect.outcome.name} can't both be moderated. Subtract a typical value from {name}, as centre= "
                    "does.",
                    effect.span,
                )


def _held(spec: Spec, centred: set[int]) -> Iterator[int]:
    """The centred rows that would move a row that must keep its value, or move tied rows apart."""
    moves: dict[int, Counter[object]] = {index: Counter() for index in range(len(spec.rows))}
    causes: dict[int, set[int]] = {index: set() for index in moves}

    def move(index: int, cause: int, power: int) -> None:
        effects = (spec.rows[effect] for effect in spec.varying[cause])
        key = frozenset((one.parameter, one.value, one.rhs) for one in effects)
        moves[index][key, index == cause and not spec.rows[index].is_variance] += power
        causes[index].add(cause)

    for index in centred:
        row = spec.rows[index]
        if row.is_variance and not row.free:
            if not (spec.is_latent(row.outcome) or spec.family(row.lhs).ordinal) or any(r.knots for r in spec.rows):
                yield index
            for other, power in rescaled_rows(spec, row):
                if other != index:
                    move(other, index, power)
        else:
            move(index, index, 2)
    for index in spec.varying:
        for variance in spec.variances_of(spec.rows[index]) if spec.rows[index].is_covariance else ():
            if variance in centred and spec.rows[variance].free:
                move(index, variance, 1)
    defined = {name for definition in spec.definitions for name in names(definition.expression)}
    for index, row in enumerate(spec.rows):
        holders = spec.holders[row.parameter] if row.parameter is not None else [index]
        apart = any(moves[other] != moves[index] for other in holders)
        if moves[index] and (apart or row.label in defined or not _may_move(spec, row, index in centred)):
            yield from causes[index]
    # An item's thresholds are in order at one point.
    for run in grouped(((row.lhs, row.group), i) for i, row in enumerate(spec.rows) if row.is_threshold).values():
        if any(index in spec.varying and index not in centred for index in run):
            yield from run


def _may_move(spec: Spec, row: Row, is_shifted: bool) -> bool:
    """A change of scale alone keeps a sign, and a prior on a correlation."""
    keeps_sign = row.is_variance or not is_shifted
    bounds = {row.lower, row.upper} - {-inf, inf} - ({0} if keeps_sign else set())
    on_correlation = row.is_covariance and not is_shifted and row.prior and row.prior.family not in WISHARTS
    return row.free and row.parameter not in spec.linked and not bounds and (row.prior is None or bool(on_correlation))
