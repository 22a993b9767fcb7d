"""Names, formulas and inequalities as model text."""

import re
from collections.abc import Callable

from semstan.ir.expressions import Call, Expression
from semstan.ir.table import Inequality, Row, Spec

PLAIN_NAME = re.compile(r"(?!\.\d|NA$)([^\W\d]|\.)[\w.]*")
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4}
_NEGATION, _ATOM = 3, 5


def quoted(name: str) -> str:
    """A name as the model language takes it."""
    return name if PLAIN_NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"


def right_side(row: Row) -> str:
    return "1" if row.op == "~1" else ":".join(row.factor_texts(quoted))


def parameter_name(spec: Spec, parameter: int) -> str:
    rows = [spec.rows[index] for index in spec.holders[parameter]]
    return next((row.label for row in rows if row.label), spec.row_name(rows[0]))


def inequality_text(spec: Spec, inequality: Inequality, quote: Callable[[str], str] = str) -> str:
    return " > ".join(formula_text(spec, side, quote) for side in (inequality.larger, inequality.smaller))


def formula_text(spec: Spec, formula: Expression, quote: Callable[[str], str] = str) -> str:
    """`quote` writes a label, or the name of a parameter that has none."""
    return written(formula, lambda name: quote(parameter_name(spec, int(name))))


def written(expression: Expression, name: Callable[[str], str]) -> str:
    """The text, with no more brackets than its structure needs."""
    return _bound(expression, name)[0]


def _bound(expression: Expression, name: Callable[[str], str]) -> tuple[str, int]:
    """The text, and how tightly it binds."""
    if isinstance(expression, str):
        return name(expression), _ATOM
    if not isinstance(expression, Call):
        return repr(float(expression)).removesuffix(".0"), _NEGATION if expression < 0 else _ATOM
    function, parts = expression.function, [_bound(argument, name) for argument in expression.arguments]
    if function not in _BINDING:
        return f"{function}({', '.join(text for text, _ in parts)})", _ATOM
    binding = _BINDING[function] if len(parts) > 1 else _NEGATION
    texts = [text if inner > binding else f"({text})" for text, inner in parts]
    first = expression.arguments[0]
    if binding < _NEGATION and parts[0][1] == binding and isinstance(first, Call) and first.function != function:
        texts[0] = parts[0][0]
    return (f"-{texts[0]}" if len(parts) == 1 else (f" {function} " if binding == 1 else function).join(texts)), binding
