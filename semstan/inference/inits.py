"""The user's starting values: read from `inits=`, and put in the place of those that a chain would otherwise have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.equations import all_equations, equations
from semstan.ir.ranges import prior_range, sampled_range
from semstan.ir.table import Node, Row, Spec
from semstan.ir.values import complete
from semstan.language.names import Names
from semstan.language.priors import CLASS, SD_CLASSES, covered

type Start = Mapping[str, float | Sequence[float]]  # what the user gives for one chain

NO_DENSITY = (
    "The model has no density at these inits: with the other starting values they must leave covariance matrices "
    "positive definite, thresholds in order and constrained parameters within their bounds."
)


@dataclass(frozen=True)
class Inits:
    """One chain's starts by parameter number: `values` on the table's scale, and covariances as `correlations`."""

    values: Mapping[int, float] = field(default_factory=dict)
    correlations: Mapping[int, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.values or self.correlations)

    def over(self, spec: Spec, values: Floats) -> Floats:
        """The table's values with these starts put in. A covariance without a start keeps its correlation."""
        parameters = {number: values[rows[0]] for number, rows in spec.holders.items()} | dict(self.values)
        changed = complete(spec, parameters)
        for number, variances in _variances_of_covariances(spec):
            before, after = (np.sqrt(each[variances].prod()) for each in (values, changed))
            if number in self.correlations:
                parameters[number] = self.correlations[number] * after
            elif number not in self.values and before > 0:
                parameters[number] *= after / before
        return complete(spec, parameters)


def checked_inits(spec: Spec, inits: Any, chains: int) -> tuple[Inits, ...]:
    """One for each chain, or none if the user gave none."""
    if inits is None:
        return ()
    each = [inits] * chains if isinstance(inits, Mapping) else inits
    if not isinstance(each, Sequence) or not all(isinstance(one, Mapping) for one in each):
        raise SemstanError(
            'inits must map parameters or classes to values, as in {"f =~ x2": 0.8, "residual_sd": 1}, '
            "or be a list of such mappings."
        )
    if len(each) != chains:
        raise SemstanError(f"inits has {len(each)} mappings for {chains} chains.")
    names = Names(spec)
    return tuple(_one_chain(names, one) for one in each)


def _one_chain(names: Names, given: Start) -> Inits:
    """As with priors, a parameter beats its label, and both beat its class."""
    spec = names.spec
    best: dict[int, tuple[int, str, Row]] = {}
    for key, value in given.items():
        _check_numbers(key, value)
        rank, indices = covered(key, names)
        free = [
            (row.parameter, row) for row in map(spec.rows.__getitem__, indices) if row.parameter not in spec.derived
        ]
        if not any(number is not None for number, _ in free):
            why = "has no free parameter in this model" if rank == CLASS else "is fixed or set by a constraint"
            raise SemstanError(f"{key} {why}, so it takes no start.")
        for number, row in free:
            if number is None:
                continue
            other_rank, other, _ = best.setdefault(number, (rank, key, row))
            if rank > other_rank:
                best[number] = rank, key, row
            elif rank == other_rank and other != key and not np.array_equal(given[other], value):
                raise SemstanError(f"{spec.row_name(row)} is one parameter with two starts: as {other} and as {key}.")
    starts = {number: _start(spec, row, key, given[key]) for number, (_, key, row) in best.items()}
    correlations = {number: starts.pop(number) for number, (_, key, _) in best.items() if key == "correlations"}
    return Inits(starts, correlations)


def _check_numbers(key: str, value: Any) -> None:
    several = key == "thresholds" and isinstance(value, list | tuple | np.ndarray) and np.ndim(value) == 1
    if not all(isinstance(each, Real) and isfinite(each) for each in (value if several else [value])):
        raise SemstanError(f"The start of {key} must be a number, not {value!r}.")


def _start(spec: Spec, row: Row, key: str, given: Any) -> float:
    """Within its range. The classes of SDs and of correlations are on the scales that their names say."""
    value = _threshold(spec, row, given) if key == "thresholds" else float(given)
    low, high = sampled_range(spec, row, as_covariance=row.is_covariance)
    if key == "correlations":
        low, high = prior_range(row)
    elif row.is_variance and key not in SD_CLASSES:
        low, high = low**2, high**2
    if not low < value < high:
        name = spec.row_name(row)
        what = name if key in (name, str(row)) else f"{key} (for {name})"
        raise SemstanError(f"The start of {what} must lie between {low:g} and {high:g}, not at {value:g}.")
    return value**2 if key in SD_CLASSES else value


def _threshold(spec: Spec, row: Row, given: Any) -> float:
    """Each item takes the first so many of the numbers."""
    numbers, own = np.atleast_1d(given), equations(spec, row.group)[row.outcome].thresholds
    if not spec.is_cut(row):
        numbers = np.resize(numbers, len(own)) if len(numbers) == 1 else numbers
        if len(numbers) < len(own):
            raise SemstanError(f"{row.lhs} has {len(own)} thresholds, so their start is one number or {len(own)}.")
    elif len(numbers) < len(own) or (np.diff(numbers) <= 0).any():
        example = [place - (len(own) - 1) / 2 for place in range(len(own))]
        raise SemstanError(
            f"{row.lhs} has {len(own)} thresholds, which must be in order, so their start is a list of as many "
            f"increasing numbers, such as {example}, not {given!r}."
        )
    return float(numbers[[spec.rows[index] for index in own].index(row)])


def _variances_of_covariances(spec: Spec) -> Iterator[tuple[int, list[int]]]:
    """Each free covariance's parameter, with the rows of its two variances."""
    systems = all_equations(spec)
    for number in spec.holders:
        if (row := spec.row_of(number)).is_covariance:
            pair = (systems[row.group][Node(name, row.level)].variance for name in (row.lhs, row.rhs))
            yield number, [index for index in pair if index is not None]
