"""A parameter whose bounds depend on others. What is sampled is its distance from its one bound, or its share of the
way from the lower to the upper. Stan's own bounds can't serve, since those of one vector may not depend on each other.
"""

from collections.abc import Callable

import numpy as np

from semstan.analysis.limits import Limit
from semstan.arrays import Floats
from semstan.ir.expressions import Expression
from semstan.ir.formulas import call, simplified
from semstan.ir.table import Spec
from semstan.ir.values import value_of
from semstan.stan.parameters.formulas import stan_formula, stan_operand


def is_share(limit: Limit) -> bool:
    return limit.lower is not None and limit.upper is not None


def within_limit(spec: Spec, limit: Limit, values: Floats) -> Floats:
    """The distance or the share at the table's values."""
    origin, step = _line(limit)
    return np.atleast_1d(value_of(spec, call("/", call("-", str(limit.parameter), origin), step), values))


def from_place(limit: Limit, sampled: str, name: Callable[[str], str]) -> tuple[str, str]:
    """The parameter's value on the table's scale, and the log Jacobian of that if it isn't 0."""
    origin, step = _line(limit)
    if step in (1, -1):
        return f"{stan_formula(origin, name)} {'+' if step == 1 else '-'} {sampled}", ""
    value = f"{stan_formula(origin, name)} + {stan_operand(step, name)} * {sampled}"
    return value, f"log({stan_formula(step, name)})" if is_share(limit) else ""


def _line(limit: Limit) -> tuple[Expression, Expression]:
    """The parameter is the first of these, plus the second times what is sampled."""
    if limit.lower is None:
        assert limit.upper is not None
        return limit.upper, -1.0
    if limit.side is not None:
        return limit.lower, call("/", limit.side, call("abs", limit.side))
    return limit.lower, 1.0 if limit.upper is None else simplified(call("-", limit.upper, limit.lower))
