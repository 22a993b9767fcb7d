"""Clusters whose values never change, which a random variance fits ever better as it goes to 0."""

import numpy as np

from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, abridged, counted
from semstan.ir.equations import Equations, equations
from semstan.ir.table import BETWEEN, Node, Spec

NAMED = 5


def require_variation(spec: Spec, dataset: Dataset) -> None:
    """A constant series of n values multiplies the likelihood by exp((n - 1)^2 s^2 / 8), if log variances have an SD s.

    J clusters keep a mode against that only while J exceeds the sum of (n - 1)^2 s^2. That is judged at s = 1, so a
    few short series may be constant by chance.
    """
    if not spec.random_variances or len(spec.levels) != BETWEEN:
        return
    system, unit, ids = equations(spec), dataset.unit(BETWEEN), dataset.unit_ids(BETWEEN)
    for name in spec.level(1).outcomes:
        if name in spec.families or not _can_vanish(spec, system, Node(name), ()):
            continue
        values, (low, high) = dataset.column(name), np.full((2, len(ids)), np.nan)
        np.fmin.at(low, unit, values)
        np.fmax.at(high, unit, values)
        repeats = np.where(low == high, np.bincount(unit, ~np.isnan(values)) - 1, 0)
        if repeats @ repeats > len(ids):
            longest = np.argsort(-repeats, kind="stable")[: np.count_nonzero(repeats)]
            raise SemstanError(
                f"{name} never changes within {counted(len(longest), 'cluster')} "
                f"({abridged([str(one) for one in ids[longest]], NAMED)}), in up to {repeats.max() + 1:.0f} rows. A "
                "random variance fits such values ever better as it goes to 0, so there is no posterior. Leave those "
                f"clusters out, give {name} one variance for all, or name it in ordered= if it has a few categories."
            )


def _can_vanish(spec: Spec, system: Equations, node: Node, seen: tuple[Node, ...]) -> bool:
    """Whether some values of a cluster's effects leave a variable of the rows without any variation."""
    equation, seen = system[node], (*seen, node)
    causes = {f for term in equation.terms if term.row is not None for f in term.factors if f.is_row_level}
    return (equation.variance is None or bool(equation.log_variance_parts)) and all(
        spec.is_latent(cause) and _can_vanish(spec, system, cause, seen) for cause in causes.difference(seen)
    )
