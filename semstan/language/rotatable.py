"""Whether a model stays the same model when its exploratory factors are rotated."""

from typing import NoReturn

import numpy as np

from semstan.errors import SemstanError
from semstan.ir.prior import FLAT, MULTI_NORMAL, SYMMETRIC
from semstan.ir.table import Row, Spec
from semstan.ir.turning import ABSENT, RowSet, covariance_rows, leader, row_sets


def require_rotatable(spec: Spec) -> None:
    """Each set of rows that mix must be all 0 or all free, and tied only to a set that turns in the same way."""
    sets = row_sets(spec)
    factors = {(block.group, node) for block in spec.exploratory for node in block.nodes}
    for row in spec.rows if factors else ():
        if row.random and (row.group, spec.random_node(row)) in factors:
            _refuse(spec, row, f"can't be {row.random}, which is an exploratory factor.")
        if row.op == "=~" and (row.group, row.outcome) in factors:
            _refuse(spec, row, "is not possible: an exploratory factor can't be the indicator of another factor.")
    signatures = {index: signature for each in sets for signature in [_signature(spec, each)] for index in each.rows}
    for each in sets:
        rows = [spec.rows[index] for index in each.rows]
        for index, row in zip(each.rows, rows, strict=True):
            if index in spec.moderations:
                _refuse(spec, row, "can't be moderated, since it changes with the rotation of an efa() block.")
            _check_row(spec, row, rows)
        if not all(row.is_zero for row in rows) or rows[0].is_variance:
            _check_free(spec, each, rows)
        for index in each.rows:
            number = spec.rows[index].parameter
            for other in () if number is None else spec.holders[number]:
                if other != index and (other in each.rows or signatures.get(other) != signatures[index]):
                    _refuse(
                        spec,
                        spec.rows[index],
                        f"can't be tied to {spec.row_name(spec.rows[other])}, since a rotation would undo that. Such "
                        "ties must cover all factors of two blocks or groups alike, and their loadings too.",
                    )


def _signature(spec: Spec, each: RowSet) -> object:
    """Equal for two sets that hold the same values under any rotation."""
    rows = (None if index == ABSENT else spec.rows[index] for index in each.cells.flat)
    axes = [(axis.predicts, leader(spec, axis.block)) for axis in each.axes]
    return axes, [row and (row.parameter, row.value) for row in rows]


def _check_row(spec: Spec, row: Row, others: list[Row]) -> None:
    features = {
        "be a smooth": row.knots,
        "be random": row.random,
        "be a moderator's effect": row.moderation,
        "have a bound": np.isfinite([row.lower, row.upper]).any(),
        "have a start()": row.start is not None,
        "be in a constraint or under group_similar": row.parameter in spec.linked,
    }
    for feature in (feature for feature, has in features.items() if has):
        _refuse(spec, row, f"can't {feature}, since it changes with the rotation of an efa() block.")
    if prior := row.prior:
        is_centred = prior.family in SYMMETRIC and prior.family != MULTI_NORMAL and prior.arguments[-2] == 0
        if row.op == "~~" or not (is_centred or prior.family == FLAT) or any(one.prior != prior for one in others):
            _refuse(
                spec,
                row,
                f"can't have the prior {prior}, since the factors of an efa() block are rotated after sampling. Their "
                "loadings, paths and means may have one that is centred on 0 and alike for all the block's factors.",
            )


def _check_free(spec: Spec, each: RowSet, rows: list[Row]) -> None:
    number = each.axes[0].block
    block, first = spec.exploratory[number], spec.exploratory[leader(spec, number)]
    listed = ", ".join(block.factors)
    if rows[0].op != "~~" or len(each.axes) == 1 or each.axes[0] != each.axes[1]:
        if (each.cells == ABSENT).any() or not all(row.free for row in rows):
            row = next((row for row in rows if not row.free), rows[0])
            how = "can't be fixed" if not row.free else "can't stand alone"
            _refuse(spec, row, f"{how}, since a rotation mixes {listed}. Write it for all of them, and leave it free.")
    elif block is first:
        for row in rows:
            if row.is_variance and row.value != 1:
                _refuse(spec, row, "must be 1, as the variance of an exploratory factor.")
            if row.is_covariance and block.oblique and not row.free:
                _refuse(spec, row, "follows from the rotation. For uncorrelated factors, pass orthogonal=True.")
            if row.is_covariance and not block.oblique and not row.is_zero:
                _refuse(spec, row, f"is 0 under {block.method} rotation. Delete it, or choose an oblique rotation.")
    elif not all(row.free for row in rows) and not _has_leaders_covariances(spec, each):
        _refuse(
            spec,
            next(row for row in rows if not row.free),
            f"can't be fixed alone, since a rotation mixes the variances and covariances of {listed}. Leave all "
            'free, or hold both "lv.variances" and "lv.covariances" equal.',
        )


def _has_leaders_covariances(spec: Spec, each: RowSet) -> bool:
    first = spec.exploratory[leader(spec, each.axes[0].block)]
    return _signature(spec, each) == _signature(spec, RowSet(each.axes, covariance_rows(spec, first)))


def _refuse(spec: Spec, row: Row, message: str) -> NoReturn:
    raise SemstanError(f"{spec.row_name(row)} {message}", row.span)
