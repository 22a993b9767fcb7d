"""A `Spec` back to model text, with nothing left to the defaults."""

from math import inf

from semstan.ir.table import Row, Spec
from semstan.ir.text import formula_text, inequality_text, parameter_name, quoted, right_side, string_text


def model_text(spec: Spec) -> str:
    """One line for each visible row. Read with the same families and `group_similar`, it gives the same `Spec`.

    A dummy is written under its own name, as if it were a column.
    """
    places: dict[tuple[int, int], list[str]] = {}
    for row in spec.rows:
        if not row.hidden:
            line = f"{quoted(row.lhs)} {'~' if row.op == '~1' else row.op} {_modifiers(spec, row)}{right_side(row)}"
            places.setdefault((row.group, row.level), []).append(line)
    lines = []
    for group in range(spec.n_groups):
        lines += [f"group: {string_text(spec.groups[group])}"] if spec.groups else []
        for level in range(1, len(spec.levels) + 1):
            lines += [f"level: {spec.level_name(level)}"] if spec.multilevel else []
            lines += places.get((group, level), []) + [f"{quoted(name)} =~ 0" for name in _phantoms(spec, group, level)]
    lines += constraint_lines(spec)
    return "\n".join(lines + [f"{quoted(one.name)} := {one.text}" for one in spec.definitions])


def _phantoms(spec: Spec, group: int, level: int) -> list[str]:
    rows = [row for row in spec.rows if row.group == group and not row.hidden]
    present = {row.lhs for row in rows if row.level == level}
    defined = {row.lhs for row in rows if row.op == "=~" and row.level == level} | {row.random for row in rows}
    return [name for name in spec.level(level).latents if name in present - defined]


def _modifiers(spec: Spec, row: Row) -> str:
    if row.random:
        return f"rv({string_text(row.random)})*"
    written = ["NA" if row.value is None else repr(row.value)]
    if row.label:
        written.append(f"label({string_text(row.label)})")
    if row.parameter is not None:
        first = spec.rows[spec.holders[row.parameter][0]]
        if first is not row and not (row.label and row.label == first.label):
            written.append(f"equal({string_text(spec.row_name(first))})")
    numbers = {"start": row.start, "lower": row.lower, "upper": row.upper}
    written += [f"{name}({number!r})" for name, number in numbers.items() if number not in (None, -inf, inf)]
    if row.prior and all(row.parameter != constraint.parameter for constraint in spec.constraints):
        written.append(f'prior("{row.prior}")')
    return "".join(f"{modifier}*" for modifier in written)


def constraint_lines(spec: Spec) -> list[str]:
    def name(parameter: int) -> str:
        return quoted(parameter_name(spec, parameter))

    lines = []
    for constraint in spec.visible_constraints:
        if constraint.formula is not None:
            lines.append(f"{name(constraint.parameter)} == {formula_text(spec, constraint.formula, quoted)}")
            continue
        terms = [repr(constraint.constant)] if constraint.constant or constraint.weights[0][1] < 0 else []
        terms += [
            ("- " if weight < 0 else "+ ") + ("" if abs(weight) == 1 else f"{abs(weight)!r}*") + name(parameter)
            for parameter, weight in constraint.weights
        ]
        lines.append(f"{name(constraint.parameter)} == {' '.join(terms).removeprefix('+ ')}")
    return lines + [inequality_text(spec, one, quoted) for one in spec.inequalities]
