"""The parameter table as a pandas frame, and back."""

from collections.abc import Iterator
from itertools import permutations
from math import isclose, isfinite
from typing import TYPE_CHECKING, Any

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.table import Row, Spec
from semstan.ir.values import complete

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = {
    "lhs": "str",
    "op": "str",
    "rhs": "str",
    "group": "str",
    "level": "Int64",
    "label": "str",
    "free": "bool",
    "value": "float64",
    "prior": "str",
}


def parameter_frame(spec: Spec) -> "pd.DataFrame":
    """The visible rows in the table's order, then the definitions."""
    import pandas as pd

    records: list[tuple[Any, ...]] = [
        (row.lhs, row.op, row.rhs, *_place(spec, row), row.label, row.free, row.value, str(row.prior or ""))
        for row in spec.rows
        if not row.hidden
    ]
    records += [(one.name, ":=", one.text, None, None, one.name, False, None, "") for one in spec.definitions]
    columns = zip(COLUMNS.items(), zip(*records, strict=True), strict=True)
    return pd.DataFrame({name: pd.Series(column, dtype=kind) for (name, kind), column in columns})


def values_from_frame(spec: Spec, frame: "pd.DataFrame") -> Floats:
    """The value of every row, from a frame of `lhs op rhs group level est`. Free hidden rows are NaN."""
    given = dict(_estimates(spec, frame))
    values = complete(
        spec, {number: est for index, est in given.items() if (number := spec.rows[index].parameter) is not None}
    )
    for index, row in enumerate(spec.rows):
        if not row.hidden and not isfinite(values[index]):
            raise SemstanError(f"The values hold no estimate for {spec.row_name(row)}.")
    for index, est in given.items():
        if not isclose(est, values[index], rel_tol=1e-4, abs_tol=1e-4):
            name = spec.row_name(spec.rows[index])
            raise SemstanError(f"The values give {name} as {est:g}, but the model holds it at {values[index]:g}.")
    return values


def _place(spec: Spec, row: Row) -> tuple[str | None, int | None]:
    return spec.groups[row.group] if spec.groups else None, row.level if spec.multilevel else None


def sides(row: Row) -> list[tuple[str, str]]:
    """Each way round that a row may be written."""
    if row.is_covariance:
        return [(row.lhs, row.rhs), (row.rhs, row.lhs)]
    return [(row.lhs, rhs) for rhs in dict.fromkeys(map(":".join, permutations(row.factor_texts())))]


def _estimates(spec: Spec, frame: "pd.DataFrame") -> Iterator[tuple[int, float]]:
    import pandas as pd

    optional = {"group": spec.groups, "level": spec.multilevel}
    needed = ["lhs", "op", "rhs", "est", *(column for column, used in optional.items() if used)]
    if not isinstance(frame, pd.DataFrame) or not set(needed) <= set(frame.columns):
        raise SemstanError(f"The values must be a data frame with the columns {', '.join(needed)}.")
    visible = ((index, row) for index, row in enumerate(spec.rows) if not row.hidden)
    places = {(lhs, row.op, rhs, *_place(spec, row)): index for index, row in visible for lhs, rhs in sides(row)}
    seen: dict[int, float] = {}
    for record in frame.assign(est=pd.to_numeric(frame["est"], errors="coerce")).to_dict("records"):
        lhs, op, est = record["lhs"], record["op"], float(record["est"])
        rhs = "" if op == "~1" else record["rhs"]
        group = str(record["group"]) if spec.groups else None
        index = places.get((lhs, op, rhs, group, record["level"] if spec.multilevel else None))
        if op == ":=" or (index is None and est == 0):
            continue
        if index is None:
            where = "".join(f", {column} {record[column]}" for column in needed[4:])
            raise SemstanError(f"The values name a parameter that the model lacks: {lhs} {op} {rhs}{where}.")
        if not isfinite(est) or seen.setdefault(index, est) != est:
            raise SemstanError(f"The values must give one finite number for {spec.row_name(spec.rows[index])}.")
        yield index, est
