"""Which values of a predictor are worth looking at."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.coding import dummy_origins
from semstan.errors import SemstanError
from semstan.ir.table import Node
from semstan.results.scales import observed_values

if TYPE_CHECKING:
    from semstan.results.fit import Fit

LATENT_REACH = 3  # SDs on either side of the mean


@dataclass(frozen=True)
class Spread:
    """`typical` is the mean and one SD to either side, or the two values of a two-valued variable."""

    node: Node
    typical: Floats
    limits: tuple[float, float]


def spread_of(fit: "Fit", group: int, node: Node) -> Spread:
    mean = float(np.median(fit.scales.mean[group][node]))
    sd = float(np.sqrt(np.median(fit.scales.predicting[group][node])))
    typical = mean + sd * np.array([-1.0, 0.0, 1.0])
    seen = _distinct_values(fit, group, node)
    if not len(seen):
        return Spread(node, typical, (mean - LATENT_REACH * sd, mean + LATENT_REACH * sd))
    return Spread(node, seen if len(seen) <= 2 else typical, (seen[0], seen[-1]))


def _distinct_values(fit: "Fit", group: int, node: Node) -> Floats:
    """The distinct values; none for what predicts by a latent part or a latent response."""
    spec = fit.model.spec
    if spec.is_latent(node) or spec.is_split(node.name) or spec.families.get(node.name) == "probit":
        return np.empty(0)
    return np.unique(observed_values(spec, fit.datasets, group, node))


def excluded_by(fit: "Fit", node: Node) -> list[Node]:
    """The other dummies of the same column. They are held at 0, so that the reference level is compared with."""
    spec = fit.model.spec
    columns = {name: column for name, (column, _) in dummy_origins(spec, fit.datasets[0].levels).items()}
    siblings = [name for name in columns if name != node.name and columns[name] == columns.get(node.name)]
    return [Node(name, node.level) for name in siblings]


def numbers(given: Any, option: str) -> Floats:
    try:
        values = np.array(given, dtype=float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or not np.isfinite(values).all():
        raise SemstanError(f"{option}= takes finite numbers, not {given!r}.")
    return values
