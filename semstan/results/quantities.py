"""The quantities that a fit reports: the visible rows of the table, then the `:=` definitions."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.errors import SemstanError, did_you_mean
from semstan.ir.table import ROW_LEVEL, Node, Row, Spec
from semstan.ir.values import defined


def visible(spec: Spec) -> list[int]:
    return [index for index, row in enumerate(spec.rows) if not row.hidden]


def visible_rows(spec: Spec) -> list[Row]:
    return [row for row in spec.rows if not row.hidden]


def kind(row: Row) -> str:
    if row.op == "~~":
        return "variances" if row.is_variance else "covariances"
    if row.op == "|":
        return "thresholds" if row.is_threshold else "shapes"
    return {"=~": "loadings", "~": "regressions", "~1": "intercepts", ":~": "moderations"}[row.op]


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
    """A variable's name, with its level where several levels have that name."""
    if sum(node.name in level for level in spec.levels) > 1:
        return f"{node.name} [{spec.level_name(node.level)}]"
    return node.name


def place(spec: Spec, group: int, level: int) -> dict[str, object]:
    """The `group`, `level` and `latent_class` of a table's line, where the model has them. `group` counts cells."""
    cells: dict[str, object] = {"group": spec.user_groups[spec.group_of(group)]} if spec.user_groups else {}
    cells |= {"level": level} if spec.multilevel else {}
    return cells | ({"latent_class": spec.class_of(group) + 1} if spec.classes > 1 else {})


def cell_name(line: Mapping[Any, Any]) -> str:
    """The group and the class of a table's line in words, as far as it has them."""
    words = (f"{word}{line[key]}" for word, key in (("", "group"), ("class ", "latent_class")) if key in line)
    return ", ".join(words)


def place_columns(spec: Spec) -> list[str]:
    return list(place(spec, 0, ROW_LEVEL))


def group_number(spec: Spec, group: object) -> int | None:
    """From the argument `group=`, if it is given."""
    if group is None:
        return None
    if (name := as_text(group)) not in spec.groups:
        advice = did_you_mean(name, spec.groups) or f" It has {', '.join(spec.groups) or 'no groups'}."
        raise SemstanError(f"The model has no group {name}.{advice}")
    return spec.groups.index(name)


def unused(name: str, taken: Container[str]) -> str:
    """The name, with underscores added until it is not taken."""
    while name in taken:
        name += "_"
    return name
