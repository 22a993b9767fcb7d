"""The curve of each smooth term, with its interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError, one_of
from semstan.ir.equations import Equations, Term, equations
from semstan.ir.table import Node, Row
from semstan.numerics.equations import lookup
from semstan.results.conditional_mean import conditional_mean
from semstan.results.fitted import Fitted
from semstan.results.intervals import describe
from semstan.results.predictor_values import numbers, predictor_values
from semstan.results.quantities import node_name, place

POINTS = 101


@dataclass(frozen=True)
class Curve:
    """One group's smooth: the outcome's linear predictor against one predictor, with the others at their means."""

    fit: Fitted
    row: Row
    system: Equations
    term: Term

    @property
    def predictor(self) -> Node:
        return self.term.factors[0]

    @property
    def key(self) -> dict[str, object]:
        names: dict[str, object] = {"outcome": self.row.lhs, "predictor": self.predictor.name}
        return names | place(self.fit.spec, self.row.group, self.row.level)

    def grid(self) -> Floats:
        limits = predictor_values(self.fit, self.row.group, self.predictor).limits
        if np.isnan(limits).any():  # priors without data
            knots = self.fit.spec.spline(self.predictor, self.row.knots).knots
            limits = knots[0].place, knots[-1].place
        return np.linspace(*limits, POINTS)

    def at(self, x: Floats) -> Floats:
        """Chain × draw × value of the predictor. The bends of other smooths are at their average, 0."""
        fit, values, column = self.fit, self.fit.posterior.values, x[:, None, None]
        mean = conditional_mean(fit.spec, self.system, values, self.row.outcome)
        others = [node for node in mean.variables if node != self.predictor]
        held = {node: np.nan_to_num(fit.scales.mean[self.row.group][node]) for node in others}
        straight = mean.at({**held, self.predictor: column}).constant + np.zeros_like(column)
        return np.moveaxis(straight, 0, -1) + bends(self.term, values, x)

    def table(self, at: Sequence[float] | None, prob: float) -> pd.DataFrame:
        x = self.grid() if at is None else numbers(at, "at")
        return pd.DataFrame({**self.key, "at": x}).join(describe(self.at(x), prob))


def bends(term: Term, values: Floats, x: Floats) -> Floats:
    """What a smooth adds to its linear part: draws × values of its predictor."""
    assert term.smooth
    assert term.row is not None
    row = lookup(values)
    return row(term.row) * term.smooth.at(x, row)


def curves(fit: Fitted, outcome: str | None, predictor: str | None) -> list[Curve]:
    """All of them, or those of one outcome or predictor. A name of both levels may end in `[within]` or `[between]`."""
    found = list(all_curves(fit))
    if not found:
        raise SemstanError("This model has no smooth term, such as y ~ s(x).")
    if outcome is not None:
        found = _named(fit, found, [each.row.outcome for each in found], outcome, "an outcome with a smooth")
    if predictor is not None:
        found = _named(fit, found, [each.predictor for each in found], predictor, "the predictor of such a smooth")
    return found


def all_curves(fit: Fitted) -> Iterator[Curve]:
    for group in range(fit.spec.n_groups):
        system = equations(fit.spec, group)
        for term in (term for equation in system.values() for term in equation.terms if term.smooth):
            yield Curve(fit, fit.spec.rows[term.row or 0], system, term)


def smooth_curves(found: list[Curve], at: Sequence[float] | None, prob: float) -> pd.DataFrame:
    return pd.concat([each.table(at, prob) for each in found], ignore_index=True)


def _named(fit: Fitted, found: list[Curve], nodes: list[Node], name: str, role: str) -> list[Curve]:
    spellings = [(node.name, node_name(fit.spec, node)) for node in nodes]
    name = one_of(name, dict.fromkeys(each for own in spellings for each in own), role)
    return [curve for curve, own in zip(found, spellings, strict=True) if name in own]
