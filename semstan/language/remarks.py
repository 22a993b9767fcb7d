"""What options did to a model, as lines for its echoed equations."""

from collections import Counter
from collections.abc import Iterator

from semstan.ir.table import Row, Spec
from semstan.ir.text import quoted
from semstan.language.draft import Draft
from semstan.language.spelling import number_text


def sharing_lines(spec: Spec) -> Iterator[str]:
    """What the groups share without a label to show it: whole classes by name, with their exceptions."""
    similar = {parameter: one.sd for one in spec.similar for parameter in one.parameters}
    slots: dict[object, list[Row]] = {}
    for row in spec.rows:
        if row.free and not row.label and not row.hidden:
            slots.setdefault(row.slot, []).append(row)
    classes: dict[str, dict[str, list[Row]]] = {}
    for free in (free for free in slots.values() if len(free) > 1):
        sd = similar.get(free[-1].parameter or 0)
        tied = len({row.parameter for row in free}) == 1
        how = "equal across groups" if tied else f"similar across groups (SD {sd:g})" if sd else ""
        classes.setdefault(spec.prior_class(free[0]), {}).setdefault(how, []).append(free[0])
    for name, kinds in classes.items():
        but = ", ".join(f"{row.lhs} {row.op} {row.rhs}".rstrip() for row in kinds.pop("", []))
        noun = name.replace("_sd", " variances").replace("correlations", "covariances")
        yield from (f"# {noun} {how}" + (f", except {but}" if but else "") for how in kinds)


def effects_lines(draft: Draft) -> Iterator[str]:
    """The sums that effects coding fixes. One that each group repeats is shown for the first."""
    sums = [([draft.rows[index] for index in weights], total) for weights, total in draft.equalities if weights]
    repeats = Counter(rows[0].slot for rows, _ in sums)
    for rows, total in sums:
        names = " + ".join(quoted(row.label or draft.spec.row_name(row)) for row in rows)
        if repeats[rows[0].slot] < max(draft.spec.n_groups, 2):
            yield f"{names} == {number_text(total)}"
        elif rows[0].group == 0:
            yield f"{names} == {number_text(total)}  # likewise in each group"
