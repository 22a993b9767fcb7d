"""Format 1, which 0.1.0 and 0.2.0 wrote, as format 2. Both are stored JSON here, so no name of today's classes appears.

Format 1 wraps each object as {"Class": {...}} and each mapping as {"mapping": [[key, value], ...]}. It has no
checksums, but it holds the draws twice, and its parts must agree with each other.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semstan.output.saved.netcdf import Group

WRAPPERS = frozenset("Call Constraint Dataset Definition Level Options Posterior Prior Row Similar Span Spec".split())  # noqa: SIM905
RENAMED = {"spec": "table", "datasets": "data", "posterior": "draws"}
OPERATORS = ("=~", "~", "~~", "~1", "|")

type Stored = dict[str, Any]


def from_format_1(contents: Stored) -> Stored:
    stored = {RENAMED.get(key, key): _unwrapped(part) for key, part in contents.items()}
    del stored["draws"]["latents"]
    stored["latents"] = {key: {"name": name, "level": level} for key, (name, level) in stored["latents"].items()}
    for data in stored["data"]:
        of_row, ids = data.pop("cluster"), data.pop("cluster_ids")
        data["clusters"] = [{"of_row": of_row, "ids": ids}] if of_row else []
    return stored


def is_consistent(stored: Stored, own: Group, groups: Mapping[str, Group]) -> bool:
    """Whether a migrated fit is free of such damage as can be seen without checksums."""
    table, values = stored["table"], own.arrays[stored["draws"]["values"]["array"]]
    reported = groups["prior" if stored["draws"]["prior_only"] else "posterior"]
    stats = stored["draws"]["sample_stats"]
    return (
        all(_row_fits(row, table) for row in table["rows"])
        and all(_data_fit(data, table, own) for data in stored["data"])
        and _draws_agree(values, table["rows"], reported)
        and all(
            np.array_equal(own.arrays[stat["array"]], groups["sample_stats"].arrays[name], equal_nan=True)
            for name, stat in stats.items()
        )
    )


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list):
        return [_unwrapped(each) for each in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag in WRAPPERS:
        return {key: _unwrapped(each) for key, each in content.items()}
    if tag == "mapping":
        return {key: _unwrapped(each) for key, each in content}
    return value  # an array or an index, which are stored as they were


def _row_fits(row: Stored, table: Stored) -> bool:
    known = {name for level in table["levels"] for names in level.values() for name in names}
    named = [row["lhs"], *(row["factors"] or [row["rhs"]] if row["op"] in ("=~", "~", "~~") else [])]
    in_range = 0 <= row["group"] < max(len(table["groups"]), 1) and 1 <= row["level"] <= len(table["levels"])
    return row["op"] in OPERATORS and known.issuperset(named) and in_range


def _data_fit(data: Stored, table: Stored, own: Group) -> bool:
    values = own.arrays[data["values"]["array"]]
    numbered = [(own.arrays[data["group"]["array"]], max(len(table["groups"]), 1))]
    numbered += [(own.arrays[level["of_row"]["array"]], len(values)) for level in data["clusters"]]
    observed = {name for level in table["levels"] for name in level["outcomes"] + level["covariates"]}
    return (
        values.shape[1] == len(data["names"])
        and observed.issubset(data["names"])
        and all(len(n) == len(values) and 0 <= n.min() <= n.max() < count for n, count in numbered)
    )


def _draws_agree(values: np.ndarray, rows: list[Stored], reported: Group) -> bool:
    """A fixed row has its value in every draw, and a free one the draws that were written for ArviZ."""
    copies = {
        column.tobytes()
        for array in reported.arrays.values()
        if array.ndim == 3
        for column in np.moveaxis(array, -1, 0)
    }
    return values.shape[-1] == len(rows) and all(
        (column == row["value"]).all() if row["parameter"] is None else row["hidden"] or column.tobytes() in copies
        for row, column in zip(rows, np.moveaxis(values, -1, 0), strict=True)
    )
