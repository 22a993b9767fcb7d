"""Names, constraints and equations as model text."""

import re
from collections.abc import Callable

from semstan.ir.formula_text import formula_text, inequality_text, parameter_name
from semstan.ir.table import Row, Spec

PLAIN_NAME = re.compile(r"(?!\.\d|NA$)([^\W\d]|\.)[\w.]*")


def quoted(name: str) -> str:
    """A name as the model language takes it."""
    return name if PLAIN_NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"


def right_side(row: Row) -> str:
    return "1" if row.op == "~1" else ":".join(row.factor_texts(quoted))


def constraint_lines(spec: Spec, number: Callable[[float], str] = "{:g}".format) -> list[str]:
    def name(parameter: int) -> str:
        return quoted(parameter_name(spec, parameter))

    lines = []
    for constraint in spec.visible_constraints:
        if constraint.formula is not None:
            lines.append(f"{name(constraint.parameter)} == {formula_text(spec, constraint.formula, quoted)}")
            continue
        terms = [number(constraint.constant)] if constraint.constant or constraint.weights[0][1] < 0 else []
        terms += [
            ("- " if weight < 0 else "+ ") + ("" if abs(weight) == 1 else f"{number(abs(weight))}*") + name(parameter)
            for parameter, weight in constraint.weights
        ]
        lines.append(f"{name(constraint.parameter)} == {' '.join(terms).removeprefix('+ ')}")
    return lines + [inequality_text(spec, one, quoted) for one in spec.inequalities]


def equation_lines(spec: Spec) -> list[str]:
    """The model as it was read, in a few lines that read back as the same model."""
    return list(spec.equations)
