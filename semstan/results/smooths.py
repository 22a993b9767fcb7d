"""The curve of each smooth term, with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError, one_of
from semstan.ir.table import Node, Row
from semstan.results.conditional_mean import expected_along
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

    @property
    def predictor(self) -> Node:
        return self.fit.spec.node(self.row.factors[0], self.row.level)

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

    def table(self, at: Sequence[float] | None, prob: float) -> pd.DataFrame:
        x = self.grid() if at is None else numbers(at, "at")
        curve = expected_along(self.fit, self.row.group, self.row.outcome, self.predictor, x)
        return pd.DataFrame({**self.key, "at": x}).join(describe(curve, prob))


def curves(fit: Fitted, outcome: str | None, predictor: str | None) -> list[Curve]:
    """All of them, or those of one outcome or predictor. A name of both levels may end in `[within]` or `[between]`."""
    found = all_curves(fit)
    if not found:
        raise SemstanError("This model has no smooth term, such as y ~ s(x).")
    if outcome is not None:
        found = _named(fit, found, [each.row.outcome for each in found], outcome, "an outcome with a smooth")
    if predictor is not None:
        found = _named(fit, found, [each.predictor for each in found], predictor, "the predictor of such a smooth")
    return found


def all_curves(fit: Fitted) -> list[Curve]:
    return [Curve(fit, row) for row in fit.spec.rows if row.is_smooth and not row.is_zero]


def smooth_curves(found: list[Curve], at: Sequence[float] | None, prob: float) -> pd.DataFrame:
    return pd.concat([each.table(at, prob) for each in found], ignore_index=True)


def _named(fit: Fitted, found: list[Curve], nodes: list[Node], name: str, role: str) -> list[Curve]:
    spellings = [(node.name, node_name(fit.spec, node)) for node in nodes]
    name = one_of(name, dict.fromkeys(each for own in spellings for each in own), role)
    return [curve for curve, own in zip(found, spellings, strict=True) if name in own]
