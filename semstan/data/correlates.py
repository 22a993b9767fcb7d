"""Saturated correlates: variables that the text only lets covary with every indicator, to inform the missing values.

Their covariances are usually too large for a positive definite residual matrix. As auxiliary variables they give the
same likelihood without that limit.
"""

from math import inf

from semstan.ir.hidden import row_variables
from semstan.ir.table import Row, Spec


def saturated_correlates(spec: Spec) -> tuple[str, ...]:
    """Of `spec` as the user wrote it. Nothing else in it may refer to their parameters."""
    rows = [row for row in spec.rows if not row.hidden]
    indicators = {(row.rhs, row.group, row.level) for row in rows if row.op == "=~" and row.rhs in spec.observed}
    partners: dict[str, set[tuple[str, int, int]]] = {}
    for row in (row for row in rows if row.is_covariance and row.free):
        for one, other in ((row.lhs, row.rhs), (row.rhs, row.lhs)):
            partners.setdefault(one, set()).add((other, row.group, row.level))

    def is_plain(row: Row, name: str) -> bool:
        if row.op not in ("~~", "~1") and not (row.op == "~" and row.lhs == name and row.rhs in spec.observed):
            return False
        if row.label or row.prior or row.random or row.value or row.lower not in (-inf, 0) or row.upper < inf:
            return False
        return row.parameter not in spec.linked and all(
            name in row_variables(tied) for tied in spec.rows_of(row.parameter)
        )

    return tuple(
        name
        for name in spec.observed
        if indicators and indicators <= partners.get(name, set()) and name not in spec.families
        if all(is_plain(row, name) for row in spec.rows if name in row_variables(row))
    )
