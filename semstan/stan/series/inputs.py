"""The known predictors of a series: their means, their values, and the polynomials in time that drive the states."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.rows import Rows
from semstan.ir.equations import Lagged
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, scalar
from semstan.stan.code import Code
from semstan.stan.expressions import at
from semstan.stan.series.equations import Input
from semstan.stan.templates import macros

type Factors = tuple[Lagged, ...]


class Inputs:
    """Declares the mean of each product, and the change per occasion of each covariate, that the program asks for."""

    def __init__(self) -> None:
        self._centred: list[Factors] = []
        self._trends: list[Node] = []

    def centre(self, *factors: Lagged) -> Sum:
        return _listed(self._centred, factors, "series_centre")

    def expanded(self, one: Input, later: int) -> dict[Input, Sum]:
        """An input `later` occasions on, in products of the covariates' present distances from their means."""
        return self._polynomial(one, (self.centre(Lagged(v.node)) + self._change(v, later) for v in one.factors))

    def advanced(self, one: Input) -> dict[Input, Sum]:
        """Such a product at the next occasion."""
        return self._polynomial(one, (self._change(value, 1) for value in one.factors))

    def declarations(self) -> Code:
        return macros("series/density").inputs(list(map(label, self._centred)), self._trends)

    def data(self, rows: Rows) -> dict[str, Any]:
        trends = [rows.dataset.trends[node.name] for node in self._trends]
        return {"series_centre": [mean_of(rows, factors) for factors in self._centred], "series_trend": trends}

    def _change(self, value: Lagged, later: int) -> Sum:
        steps = later - value.lag
        return _listed(self._trends, value.node, "series_trend") * steps if steps and value.node.is_row_level else ZERO

    @staticmethod
    def _polynomial(one: Input, shifts: Iterable[Sum]) -> dict[Input, Sum]:
        found: dict[Factors, Sum] = {(): ONE}
        for value, shift in zip(one.factors, shifts, strict=True):
            raised = {tuple(sorted((*factors, Lagged(value.node)))): x for factors, x in found.items()}
            found = {key: raised.get(key, ZERO) + found.get(key, ZERO) * shift for key in (*found, *raised)}
        return {Input(factors, one.effect): x for factors, x in found.items() if x}


def basis_of(inputs: Iterable[Input]) -> list[Input]:
    """All products that these come to at other occasions, from the constant up."""
    found = {
        Input(tuple(sorted(Lagged(value.node) for value in part)), one.effect): None
        for one in inputs
        for size in range(len(one.factors) + 1)
        for part in combinations(one.factors, size)
    }
    return sorted(found, key=lambda one: (len(one.factors), one.effect is not None))


def product_of(rows: Rows, factors: Factors) -> Floats:
    """For each row. Only a straight line in time is lagged."""
    found = np.ones(len(rows))
    for value in factors:
        name = value.node.name
        found *= rows.dataset.trend_at(name, rows.places, -value.lag) if value.lag else rows.predictor(name)
    return found


def mean_of(rows: Rows, factors: Factors) -> float:
    """That of a single column is the model's own, on which the start of a series depends."""
    if rows.spec.sample_means and len(factors) == 1 and not factors[0].lag:
        return rows.spec.sample_means[factors[0].node.name][rows.group]
    values = product_of(rows, factors)
    return float(np.nansum(values) / max(int(np.isfinite(values).sum()), 1))


def basis_values(rows: Rows, one: Input, row: Ints, back: Ints) -> Floats:
    """A product of the basis, so many occasions `back` from each `row`."""
    found = np.ones(len(row))
    for value in one.factors:
        change = rows.dataset.trends[value.node.name] if value.node.is_row_level else 0
        found *= product_of(rows, (value,))[row] - mean_of(rows, (value,)) - change * back
    return found


def label(atoms: Lagged | Input | Sequence[Lagged]) -> str:
    """For comments."""
    if isinstance(atoms, Lagged):
        name = atoms.node.name
        return name if not atoms.lag else f"lag({name})" if atoms.lag == 1 else f"lag({name},{atoms.lag})"
    if isinstance(atoms, Input):
        return label([*atoms.factors, *([Lagged(atoms.effect)] if atoms.effect else [])])
    return ":".join(map(label, atoms)) or "1"


def _listed[T](known: list[T], one: T, name: str) -> Sum:
    if one not in known:
        known.append(one)
    return scalar(at(name, known.index(one) + 1))
