"""The echo's comments on what groups and classes share without a label to show it."""

from collections.abc import Callable, Iterator

from semstan.ir.grouping import grouped
from semstan.ir.table import Row, Spec


def sharing_lines(spec: Spec) -> Iterator[str]:
    """Whole kinds of parameters by name, with their exceptions."""
    yield from _lines(spec, "groups", spec.class_of)
    if spec.classes > 1:
        yield from _lines(spec, "classes", spec.group_of)


def _lines(spec: Spec, across: str, within: Callable[[int], int]) -> Iterator[str]:
    """Cells are compared with those for which `within` is the same."""
    similar = {parameter: one.sd for one in spec.similar for parameter in one.parameters if across == "groups"}
    rows = (row for row in spec.rows if row.free and not (row.label or row.hidden or row.moderation))
    slots = grouped(
        ((row.slot, within(row.group)), row) for row in rows if across == "groups" or not spec.is_membership(row)
    )
    kinds: dict[str, dict[str, dict[str, Row]]] = {}
    for free in (free for free in slots.values() if len(free) > 1):
        sd = similar.get(free[-1].parameter or 0)
        tied = len({row.parameter for row in free}) == 1
        how = f"equal across {across}" if tied else f"similar across {across} (SD {sd:g})" if sd else ""
        kinds.setdefault(spec.prior_class(free[0]), {}).setdefault(how, {})[str(free[0].slot)] = free[0]
    for name, ways in kinds.items():
        but = ", ".join(map(str, ways.pop("", {}).values()))
        noun = name.replace("_sd", " variances").replace("correlations", "covariances")
        yield from (f"# {noun} {how}" + (f", except {but}" if but else "") for how in ways)
