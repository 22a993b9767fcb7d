"""Names, formulas and the statements that messages offer, as model text that can be used as it stands."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import count

from semstan.ir.constraints import Inequality
from semstan.ir.expressions import Call, Expression
from semstan.ir.splines import KNOTS
from semstan.ir.table import Row, Spec

PLAIN_NAME = re.compile(r"(?!\.\d|NA$)([^\W\d]|\.)[\w.]*")
_LOGIT_NAME = re.compile(rf"(zero|residual)\({PLAIN_NAME.pattern}\)|{PLAIN_NAME.pattern}\[[\w.-]+( [\w.-]+)*\]")
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4}
_NEGATION, _ATOM = 3, 5


def quoted(name: str) -> str:
    """A name as the model language takes it."""
    is_bare = PLAIN_NAME.fullmatch(name) or _LOGIT_NAME.fullmatch(name)
    return name if is_bare else "`" + name.replace("`", "``") + "`"


def residual_owner(name: str) -> str | None:
    """The y of `residual(y)`."""
    return name[len("residual(") : -1] if name.startswith("residual(") and name.endswith(")") else None


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def category_text(category: str | float) -> str:
    return category if isinstance(category, str) else number_text(category)


def string_text(text: str) -> str:
    return quoted(text) if '"' in text else f'"{text}"'


def right_side(row: Row) -> str:
    if row.is_smooth and row.knots != KNOTS:
        return f"s({quoted(row.factors[0])}, k={row.knots})"
    return "1" if row.op == "~1" else ":".join(row.factor_texts(quoted))


def parameter_name(spec: Spec, parameter: int) -> str:
    rows = spec.rows_of(parameter)
    return next((row.label for row in rows if row.label), spec.row_name(rows[0]))


def inequality_text(spec: Spec, inequality: Inequality, quote: Callable[[str], str] = str) -> str:
    return " > ".join(formula_text(spec, side, quote) for side in (inequality.larger, inequality.smaller))


def formula_text(spec: Spec, formula: Expression, quote: Callable[[str], str] = str) -> str:
    """`quote` writes a label, or the name of a parameter that has none."""
    return written(formula, lambda name: quote(parameter_name(spec, int(name))))


def written(expression: Expression, name: Callable[[str], str]) -> str:
    """The text, with no more brackets than its structure needs."""
    return _text_and_binding(expression, name)[0]


def _text_and_binding(expression: Expression, name: Callable[[str], str]) -> tuple[str, int]:
    """The text, and how tightly it binds."""
    if isinstance(expression, str):
        return name(expression), _ATOM
    if not isinstance(expression, Call):
        return number_text(expression), _NEGATION if expression < 0 else _ATOM
    function, parts = expression.function, [_text_and_binding(argument, name) for argument in expression.arguments]
    if function not in _BINDING:
        return f"{function}({', '.join(text for text, _ in parts)})", _ATOM
    binding = _BINDING[function] if len(parts) > 1 else _NEGATION
    texts = [text if inner > binding else f"({text})" for text, inner in parts]
    first = expression.arguments[0]
    if binding < _NEGATION and parts[0][1] == binding and isinstance(first, Call) and first.function != function:
        texts[0] = parts[0][0]
    return (f"-{texts[0]}" if len(parts) == 1 else (f" {function} " if binding == 1 else function).join(texts)), binding


def statement(spec: Spec, terms: Sequence[tuple[Row, Mapping[int, str]]]) -> str:
    """One line for rows with the same left side, each with its modifier by group, and where that line belongs."""
    first, groups = terms[0][0], sorted({group for _, modifiers in terms for group in modifiers})
    blocks, lines = spec.has_group_blocks, []
    for listed in [[group] for group in groups] if blocks else [list(range(spec.n_groups))]:
        right = " + ".join(_modifier(spec, row, modifiers, listed) + right_side(row) for row, modifiers in terms)
        places = [f"group {spec.groups[listed[0]]}"] if blocks else []
        if spec.multilevel:
            places.append(f"level {spec.level_name(first.level)}")
        where = f" under {', '.join(places)}" if places else ""
        lines.append(f"{quoted(first.lhs)} {'~' if first.op == '~1' else first.op} {right}{where}")
    return "; ".join(lines)


def _modifier(spec: Spec, row: Row, modifiers: Mapping[int, str], groups: list[int]) -> str:
    """A group without a modifier keeps what it has."""
    values = {other.group: other.value for other in spec.rows if other.slot == row.slot}
    entries = [modifiers.get(g, "NA" if values.get(g) is None else f"{values[g]:.15g}") for g in groups]
    return f"{entries[0]}*" if len(set(entries)) == 1 else f"c({', '.join(entries)})*"


def fresh_labels(spec: Spec, number: int) -> list[str]:
    """Labels that tie nothing else in the model."""
    taken = {row.label for row in spec.rows} | {one.name for one in spec.definitions}
    names = (f"a{place}" if place else "a" for place in count(1 if number > 1 else 0))
    unused = (name for name in names if name not in taken and not any(name in level for level in spec.levels))
    return [next(unused) for _ in range(number)]


def outcome_advice(names: Sequence[str], *specs: Spec) -> str:
    """The lines that make each variable an outcome of the model in which it is not, and change nothing else."""
    offers = []
    for name in names:
        has, lacks = sorted(specs, key=lambda spec: all(row.hidden for row in spec.rows if row.lhs == name))
        for number in lacks.level_numbers:
            if number > len(has.levels) or name not in has.level(number).outcomes:
                continue
            # Given the other covariates, as it was; and given one another where several change sides.
            given = [one for one in _predictors(lacks, number) if one not in names[names.index(name) :]]
            line = f"{quoted(name)} ~ {' + '.join(map(quoted, given)) or ('0*1' if name in has.categories else '1')}"
            if not given and lacks.multilevel and name not in has.families:
                line = f"{quoted(name)} ~~ {quoted(name)}"
            offers.append(f"{line} under level {lacks.level_name(number)}" if lacks.multilevel else line)
    return f"Add {'; '.join(offers)} to the model that lacks it, with the same ordered= and families=."


def _predictors(spec: Spec, level: int) -> list[str]:
    """The observed variables that only predict at a level, whether or not they have a hidden model."""
    rows = [row for row in spec.rows if row.level == level and not row.hidden]
    modelled = {row.lhs for row in rows} | set(spec.level(level).latents)
    names = (name for row in rows if row.op == "~" for name in row.predictors if spec.node(name, level).level == level)
    return [name for name in dict.fromkeys(names) if name not in modelled]
