"""The model as it was read, in a few lines."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from semstan.ir.table import WITHIN, Node, Row, Spec

PLAIN_NAME = re.compile(r"(?!\.\d|NA$)([^\W\d]|\.)[\w.]*")
LISTED = 4  # groups beyond this many are abbreviated


def quoted(name: str) -> str:
    """A name as the model language takes it."""
    return name if PLAIN_NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"


def right_side(row: Row) -> str:
    return "1" if row.op == "~1" else ":".join(map(quoted, row.factors or (row.rhs,)))


def constraint_lines(spec: Spec, number: Callable[[float], str] = "{:g}".format) -> list[str]:
    def name(parameter: int) -> str:
        rows = [spec.rows[index] for index in spec.holders[parameter]]
        return quoted(next((row.label for row in rows if row.label), spec.row_name(rows[0])))

    lines = []
    for constraint in spec.visible_constraints:
        terms = [number(constraint.constant)] if constraint.constant or constraint.weights[0][1] < 0 else []
        terms += [
            ("- " if weight < 0 else "+ ") + ("" if abs(weight) == 1 else f"{number(abs(weight))}*") + name(parameter)
            for parameter, weight in constraint.weights
        ]
        lines.append(f"{name(constraint.parameter)} == {' '.join(terms).removeprefix('+ ')}")
    return lines


def equation_lines(spec: Spec) -> list[str]:
    """Paths, covariances, and whatever else is labelled or departs from the usual. Groups share their lines."""
    slots: dict[object, dict[int, Row]] = {}
    for row in spec.rows:
        if not row.hidden:
            slots.setdefault(row.slot, {})[row.group] = row
    shown = [rows for rows in slots.values() if not all(_goes_without_saying(spec, row) for row in rows.values())]
    lines = []
    for level in range(1, len(spec.levels) + 1):
        own = _merged(spec, (rows for rows in shown if next(iter(rows.values())).level == level))
        heading = [f"level: {'within' if level == WITHIN else 'between'}"] if spec.two_level else []
        lines += heading + [("  " if spec.two_level else "") + line for line in own]
    lines += _group_lines(spec, slots.values())
    constraints = constraint_lines(spec)
    # A constraint that each group repeats is shown for the first.
    repeats = Counter(spec.rows[spec.holders[one.parameter][0]].slot for one in spec.visible_constraints)
    for constraint, line in zip(spec.visible_constraints, constraints, strict=True):
        row = spec.rows[spec.holders[constraint.parameter][0]]
        if row.label or repeats[row.slot] < max(spec.n_groups, 2):
            lines.append(line)
        elif row.group == 0:
            lines.append(f"{line}  # likewise in each group")
    return lines + [f"{quoted(one.name)} := {one.text}" for one in spec.definitions]


def _goes_without_saying(spec: Spec, row: Row) -> bool:
    if row.label or row.is_coefficient:
        return False
    if row.is_covariance:
        return row.is_zero and row.span is None
    ordinal = row.lhs in spec.categories
    if row.is_variance:
        return row.value == (1 if ordinal and row.level == WITHIN else None)
    if row.op == "~1":
        zero = ordinal or spec.is_latent(Node(row.lhs, row.level)) or (spec.is_split(row.lhs) and row.level == WITHIN)
        return row.value == (0 if zero else None) and row.span is None
    return row.free


def _merged(spec: Spec, slots: Iterable[dict[int, Row]]) -> Iterator[str]:
    """One line for each left side and operator; intercepts that are alike share one, and variances another."""
    terms: dict[tuple[str, str, str], list[str]] = {}
    intercepts: dict[tuple[str, str], list[str]] = {}
    variances = []
    for rows in slots:
        row = next(iter(rows.values()))
        lhs, term = quoted(row.lhs), _modifier(list(rows.values())) + right_side(row)
        only = "" if len(rows) == spec.n_groups else f"  # in {_listed([spec.groups[group] for group in rows])}"
        if row.op == "~1":
            intercepts.setdefault((term, only), []).append(lhs)
        elif row.is_variance and not only:
            variances.append(f"{lhs} ~~ {term}")
        else:
            terms.setdefault((lhs, row.op, only), []).append(term)
    yield from (f"{lhs} {op} {' + '.join(right)}{only}" for (lhs, op, only), right in terms.items())
    yield from ("; ".join(variances[start : start + 4]) for start in range(0, len(variances), 4))
    yield from (f"{' + '.join(left)} ~ {term}{only}" for (term, only), left in intercepts.items())


def _modifier(rows: list[Row]) -> str:
    if rows[0].random:
        return f'rv("{rows[0].random}")*'
    values = ["NA" if row.value is None else f"{row.value:g}" for row in rows]
    labels = [quoted(row.label) if row.label else "NA" for row in rows]
    written = (entries for entries in (values, labels) if set(entries) != {"NA"})
    return "".join(f"{entries[0]}*" if len(set(entries)) == 1 else f"c({_listed(entries)})*" for entries in written)


def _listed(entries: list[str]) -> str:
    return ", ".join(entries if len(entries) <= LISTED else [*entries[: LISTED - 2], "...", entries[-1]])


def _group_lines(spec: Spec, slots: Iterable[dict[int, Row]]) -> Iterator[str]:
    """What the groups share without a label to show it: whole classes by name, with their exceptions."""
    similar = {parameter: one.sd for one in spec.similar for parameter in one.parameters}
    classes: dict[str, dict[str, list[Row]]] = {}
    for rows in slots:
        free = [row for row in rows.values() if row.free and not row.label]
        if len(free) > 1:
            sd = similar.get(free[-1].parameter or 0)
            tied = len({row.parameter for row in free}) == 1
            how = "equal across groups" if tied else f"similar across groups (SD {sd:g})" if sd else ""
            classes.setdefault(spec.prior_class(free[0]), {}).setdefault(how, []).append(free[0])
    for name, kinds in classes.items():
        but = ", ".join(f"{row.lhs} {row.op} {row.rhs}".rstrip() for row in kinds.pop("", []))
        noun = name.replace("_sd", " variances").replace("correlations", "covariances")
        yield from (f"# {noun} {how}" + (f", except {but}" if but else "") for how in kinds)
