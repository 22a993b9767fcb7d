"""The values that a model's text gives its parameters, with defaults for those it leaves out."""

from math import isclose

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.dynamics import is_dynamic
from semstan.ir.table import Row, Spec
from semstan.ir.text import inequality_text, quoted, right_side
from semstan.ir.values import complete, value_of
from semstan.numerics.validity import covariance, covariance_cells, rising, threshold_runs


def written_values(spec: Spec) -> Floats:
    """The value of every row: its number, else its `start()`, else its default."""
    for row in (row for row in spec.rows if row.is_smooth and not row.is_zero):
        raise SemstanError(
            f"{spec.row_name(row)} does not say which curve to simulate. Write a polynomial, as in 0.3*x:x, or draw a "
            "curve from the priors with from_priors=True.",
            row.span,
        )
    given = {number: _value(spec, rows) for number, rows in spec.holders.items() if number not in spec.derived}
    values = complete(spec, given)
    for row, value in zip(spec.rows, values, strict=True):
        if not max(row.lower, 0 if row.is_variance else -np.inf) <= value <= row.upper:
            raise SemstanError(f"{spec.row_name(row)} would be {value:g}, which is outside its bounds.", row.span)
        if row.start is not None and not isclose(row.start, value, abs_tol=1e-9):
            raise SemstanError(f"A constraint sets {spec.row_name(row)} to {value:g}, not {row.start:g}.", row.span)
    for inequality in spec.inequalities:
        if not value_of(spec, inequality.slack, values) >= 0:
            raise SemstanError(f"The values to simulate from do not satisfy {inequality_text(spec, inequality)}.")
    for rows in threshold_runs(spec):
        if spec.varying.keys().isdisjoint(rows) and not rising(values[rows]):
            raise SemstanError(f"The thresholds of {spec.rows[rows[0]].lhs} must rise.", spec.rows[rows[0]].span)
    for names, cells in covariance_cells(spec):
        matrix = covariance(values, cells)
        if np.linalg.eigvalsh(matrix)[0] < -1e-12 * matrix.trace():
            raise SemstanError(
                f"The variances and covariances of {', '.join(names)} are impossible together: their matrix is not "
                "positive definite. A variance that is not written is 1, or 0 under kind='lavaan'."
            )
    return values


def _value(spec: Spec, holders: list[int]) -> float:
    row = spec.row_of(spec.rows[holders[0]].parameter or 0)
    if row.start is not None:
        return row.start
    if row.is_variance and any(one.random == row.lhs and is_dynamic(spec, one) for one in spec.rows):
        name = quoted(row.lhs)
        raise SemstanError(
            f"{row.lhs} is a random lag, and with the usual variance of 1 many series would explode. Write its "
            f"variance, as in {name} ~~ 0.02*{name}."
        )
    if row.is_variance:
        return 1.0
    if row.op == "~1" or (row.op != "|" and all(spec.rows[index].span is None for index in holders)):
        return 0.0
    raise SemstanError(
        f"{spec.row_name(row)} has no value to simulate from. Write one, as in {_example(row)}, or draw all values "
        "from the priors with from_priors=True.",
        row.span,
    )


def _example(row: Row) -> str:
    value = 0.5 if row.op != "|" else int(row.rhs[1:]) - 1 if row.is_threshold else 5  # thresholds must rise
    return f"{quoted(row.lhs)} {row.op} {value}*{right_side(row)}"
