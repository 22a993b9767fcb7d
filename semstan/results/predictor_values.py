"""The values of a predictor or moderator at which slopes are probed and plotted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.coding import dummy_origins
from semstan.errors import SemstanError
from semstan.ir.table import Node
from semstan.results.fitted import Fitted
from semstan.results.scales import observed_values

LATENT_REACH = 3  # SDs on either side of the mean


@dataclass(frozen=True)
class PredictorValues:
    """`typical` is the mean and one SD to either side, or the two values of a two-valued variable.

    The values of a categorical column are places among its `levels`, and each of its `dummies` marks one place.
    """

    node: Node
    typical: Floats
    limits: tuple[float, float]
    levels: tuple[Any, ...] = ()
    dummies: Mapping[Node, int] = field(default_factory=dict)

    def point(self, values: Floats | float) -> dict[Node, Floats | float]:
        """The model's variables at these values."""
        return {dummy: 1.0 * (values == place) for dummy, place in self.dummies.items()} or {self.node: values}

    def chosen(self, at: Any, option: str = "at") -> Floats:
        if at is None:
            return self.typical
        if not self.levels:
            return numbers(at, option)
        known, asked = [str(level) for level in self.levels], [str(level) for level in np.ravel(at)]
        if not asked or not set(asked) <= set(known):
            levels = ", ".join(known)
            raise SemstanError(f"{option}= takes levels of {self.node.name}, not {at!r}. There are {levels}.")
        return np.array([known.index(level) for level in asked], dtype=float)

    def shown(self, values: Floats) -> list[Any]:
        return [self.levels[int(value)] if self.levels else value for value in values]


def predictor_values(fit: Fitted, group: int, node: Node) -> PredictorValues:
    if dummies := dummies_of(fit, node):
        levels = tuple(fit.datasets_or_blank[0].dummy_levels[node.name])
        return PredictorValues(node, np.arange(len(levels), dtype=float), (0, len(levels) - 1), levels, dummies)
    mean = float(np.median(fit.scales.mean[group][node]))
    sd = float(np.sqrt(np.median(fit.scales.predicting[group][node])))
    mean = 0.0 if abs(mean) < 1e-9 * sd else mean  # what centring leaves by rounding
    typical = mean + sd * np.array([-1.0, 0.0, 1.0])
    seen = _distinct_values(fit, group, node)
    if not len(seen):
        return PredictorValues(node, typical, (mean - LATENT_REACH * sd, mean + LATENT_REACH * sd))
    return PredictorValues(node, seen if len(seen) <= 2 else typical, (seen[0], seen[-1]))


def _distinct_values(fit: Fitted, group: int, node: Node) -> Floats:
    """The distinct values; none for what predicts by a latent part or a latent response."""
    spec = fit.spec
    if spec.is_latent(node) or spec.is_split(node.name) or spec.family(node.name).latent_response:
        return np.empty(0)
    return np.unique(observed_values(spec, fit.datasets_or_blank, group, node))


def column_of(fit: Fitted, node: Node) -> Node:
    """The categorical column that a dummy stands for; any other variable is its own."""
    origins = dummy_origins(fit.spec, fit.datasets_or_blank[0].dummy_levels)
    return Node(origins[node.name][0], node.level) if node.name in origins else node


def dummies_of(fit: Fitted, column: Node) -> dict[Node, int]:
    """Each dummy of a categorical column, with the place of its level."""
    origins = dummy_origins(fit.spec, fit.datasets_or_blank[0].dummy_levels)
    return {Node(name, column.level): place for name, (own, place) in origins.items() if own == column.name}


def excluded_by(fit: Fitted, node: Node) -> list[Node]:
    """The other dummies of the same column. They are held at 0, so that the reference level is compared with."""
    return [dummy for dummy in dummies_of(fit, column_of(fit, node)) if dummy != node]


def numbers(given: Any, option: str) -> Floats:
    try:
        values = np.array(given, dtype=float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or not np.isfinite(values).all():
        raise SemstanError(f"{option}= takes finite numbers, not {given!r}.")
    return values
