"""The value of every row and definition, from the free parameters or from a frame; and the table as a frame."""

from collections.abc import Iterator, Mapping
from math import isclose, isfinite
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import Expression, evaluate, names
from semstan.ir.table import Row, Spec
from semstan.ir.turning import turning_rows

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = {
    "lhs": "str",
    "op": "str",
    "rhs": "str",
    "group": "str",
    "level": "Int64",
    "latent_class": "Int64",
    "label": "str",
    "free": "bool",
    "value": "float64",
    "prior": "str",
}


def complete(spec: Spec, parameters: Mapping[int, ArrayLike]) -> Floats:
    """The value of every row, given numbers or arrays of draws by parameter number.

    A parameter that a constraint sets is computed, given or not. Any other that is not given is NaN.
    """
    known = {number: np.asarray(value, dtype=float) for number, value in parameters.items()}
    draws = np.broadcast_shapes(*{value.shape for value in known.values()})
    for constraint in spec.constraints:
        inputs = {str(number): known.get(number, np.nan) for number in constraint.inputs}
        known[constraint.parameter] = np.asarray(evaluate(constraint.expression, inputs))
    values = np.empty((*draws, len(spec.rows)))
    values[...] = [np.nan if row.value is None else row.value for row in spec.rows]
    for number, value in known.items():
        values[..., spec.holders[number]] = value[..., None]
    return values


def value_of(spec: Spec, formula: Expression, values: Floats) -> Floats:
    """A formula of parameters' numbers, with the shape of `values` less its last axis."""
    inputs = {name: values[..., spec.holders[int(name)][0]] for name in names(formula)}
    return evaluate(formula, inputs) + np.zeros(values.shape[:-1])


def defined(spec: Spec, values: Floats) -> dict[str, Floats]:
    """The value of each `:=`, with the shape of `values` less its last axis."""
    known = {row.label: values[..., index] for index, row in reversed(list(enumerate(spec.rows))) if row.label}
    for definition in spec.definitions:
        known[definition.name] = evaluate(definition.expression, known) + np.zeros(values.shape[:-1])
    return {definition.name: known[definition.name] for definition in spec.definitions}


def parameter_frame(spec: Spec) -> "pd.DataFrame":
    """The visible rows in the table's order, then the definitions."""
    import pandas as pd

    turning = turning_rows(spec)  # their priors are on the values before rotation
    priors = ("" if index in turning else str(row.prior or "") for index, row in enumerate(spec.rows))
    records: list[tuple[Any, ...]] = [
        (row.lhs, row.op, row.rhs, *_place(spec, row), row.label, row.free, _shown(row), prior)
        for row, prior in zip(spec.rows, priors, strict=True)
        if not row.hidden
    ]
    records += [(one.name, ":=", one.text, None, None, None, one.name, False, None, "") for one in spec.definitions]
    columns = zip(COLUMNS.items(), zip(*records, strict=True), strict=True)
    return pd.DataFrame({name: pd.Series(column, dtype=kind) for (name, kind), column in columns})


def values_from_frame(spec: Spec, frame: "pd.DataFrame") -> Floats:
    """The value of every row, from a frame of `lhs op rhs group level latent_class est`. Free hidden rows are NaN."""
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


def _shown(row: Row) -> float | None:
    return None if row.column or (row.random and row.is_variance) else row.value


def _place(spec: Spec, row: Row) -> tuple[str | None, int | None, int | None]:
    group = spec.user_groups[spec.group_of(row.group)] if spec.user_groups else None
    return group, row.level if spec.multilevel else None, spec.class_of(row.group) + 1 if spec.class_level else None


def _estimates(spec: Spec, frame: "pd.DataFrame") -> Iterator[tuple[int, float]]:
    import pandas as pd

    optional = {"group": spec.user_groups, "level": spec.multilevel, "latent_class": spec.classes > 1}
    needed = ["lhs", "op", "rhs", "est", *(column for column, used in optional.items() if used)]
    if not isinstance(frame, pd.DataFrame) or not set(needed) <= set(frame.columns):
        raise SemstanError(f"The values must be a data frame with the columns {', '.join(needed)}.")
    visible = ((index, row) for index, row in enumerate(spec.rows) if not row.hidden)
    places = {(lhs, row.op, rhs, *_place(spec, row)): index for index, row in visible for lhs, rhs in row.sides()}
    seen: dict[int, float] = {}
    for record in frame.assign(est=pd.to_numeric(frame["est"], errors="coerce")).to_dict("records"):
        lhs, op, est = record["lhs"], record["op"], float(record["est"])
        rhs = "" if op == "~1" else record["rhs"]
        group = str(record["group"]) if spec.user_groups else None
        latent_class = record["latent_class"] if spec.classes > 1 else 1 if spec.class_level else None
        index = places.get((lhs, op, rhs, group, record["level"] if spec.multilevel else None, latent_class))
        if op == ":=" or (index is None and est == 0):
            continue
        if index is None:
            where = "".join(f", {column} {record[column]}" for column in needed[4:])
            raise SemstanError(f"The values name a parameter that the model lacks: {lhs} {op} {rhs}{where}.")
        if spec.rows[index].column:
            continue
        if not isfinite(est) or seen.setdefault(index, est) != est:
            raise SemstanError(f"The values must give one finite number for {spec.row_name(spec.rows[index])}.")
        yield index, est
