"""The quantities that a fit reports: the visible rows of the table, then the `:=` definitions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir import expressions
from semstan.ir.expressions import Call, Expression, evaluate
from semstan.ir.table import WITHIN, Node, Row, Spec
from semstan.ir.values import defined
from semstan.language.names import Names
from semstan.language.parser import parse_expression

if TYPE_CHECKING:
    from semstan.api.fit import Fit


def visible(spec: Spec) -> list[int]:
    return [index for index, row in enumerate(spec.rows) if not row.hidden]


def visible_rows(spec: Spec) -> list[Row]:
    return [row for row in spec.rows if not row.hidden]


def kind(row: Row) -> str:
    if row.op == "~~":
        return "variances" if row.is_variance else "covariances"
    if row.op == "|":
        return "thresholds" if row.is_threshold else "shapes"
    return {"=~": "loadings", "~": "regressions", "~1": "intercepts"}[row.op]


def names(spec: Spec) -> list[str]:
    return [spec.row_name(row) for row in visible_rows(spec)] + [definition.name for definition in spec.definitions]


def estimated(spec: Spec) -> list[int]:
    """The places of the quantities that are not fixed."""
    flags = [row.free for row in visible_rows(spec)] + [True] * len(spec.definitions)
    return [place for place, flag in enumerate(flags) if flag]


def reported(spec: Spec, values: Floats, definitions: dict[str, Floats] | None = None) -> Floats:
    """From values of the table's rows to those of the quantities, along the last axis."""
    columns = [draws[..., None] for draws in (definitions or defined(spec, values)).values()]
    return np.concatenate([values[..., visible(spec)], *columns], axis=-1)


def node_name(spec: Spec, node: Node) -> str:
    """A variable's name, with its level where it has two."""
    if spec.two_level and all(node.name in level for level in spec.levels):
        return f"{node.name} [{level_name(node.level)}]"
    return node.name


def level_name(level: int) -> str:
    return "within" if level == WITHIN else "between"


def place(spec: Spec, group: int, level: int) -> dict[str, object]:
    """The `group` and `level` cells of a table, where the model has groups or levels."""
    cells: dict[str, object] = {"group": spec.groups[group]} if spec.groups else {}
    return cells | ({"level": level} if spec.two_level else {})


def place_columns(spec: Spec) -> list[str]:
    return list(place(spec, 0, WITHIN))


def draws_of(fit: "Fit", name: str, standardized: bool = False) -> Floats:
    """Chain × draw, for a label, a definition or a parameter."""
    spec, values = fit.model.spec, fit.values(standardized)
    if not isinstance(name, str):
        raise SemstanError(f'A parameter is named by text, such as "f =~ x2" or a label, not by {name!r}.')
    if name in (definitions := fit.definitions(standardized)):
        return definitions[name].copy()
    first, *others = Names(spec).select(name, others=tuple(definitions))
    # A label means its first holder.
    if spec.rows[first].label != name and not (values[..., others] == values[..., [first]]).all():
        choices = ", ".join(f'"{spec.row_name(spec.rows[index])}"' for index in (first, *others))
        raise SemstanError(f"{name} stands for several parameters. Choose one of {choices}.")
    return values[..., first].copy()


def probability(fit: "Fit", statement: str, standardized: bool = False) -> float:
    expression = parse_expression(str(statement))
    sides = list(_compared(expression, statement))
    known = {name: draws_of(fit, name, standardized) for name in expressions.names(expression)}
    if any(np.isnan(evaluate(side, known)).any() for side in sides):
        raise SemstanError(f"{statement!r} has no probability, since a side of it is undefined in some draws.")
    return float(np.mean(evaluate(expression, known)))


def _compared(expression: Expression, statement: str) -> Iterator[Expression]:
    """The sides of each inequality in a statement, which must hold nothing else."""
    if isinstance(expression, Call) and expression.function in ("&", "|"):
        for argument in expression.arguments:
            yield from _compared(argument, statement)
    elif isinstance(expression, Call) and expression.function in (">", "<", ">=", "<="):
        yield from expression.arguments
    else:
        raise SemstanError(f'A probability is that of an inequality, such as "ab > 0"; {statement!r} is not one.')
