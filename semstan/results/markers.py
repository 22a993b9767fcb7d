"""Markers that are too weak to give their factor a scale."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from semstan.ir.table import Spec

if TYPE_CHECKING:
    from semstan.results.fit import Fit

WEAK = 0.3  # a standardized loading
BETTER = 1.5  # times the marker's loading: an indicator worth moving to


def weak_markers(fit: "Fit") -> Iterator[str]:
    spec = fit.model.spec
    factors = list(_marked_factors(spec))
    if fit.posterior.prior_only or not factors:
        return
    values = fit.values(standardized=True)
    for fixed, free in factors:
        # The size in each draw, since a weak marker lets the other loadings swing between signs.
        size = {index: float(np.median(np.abs(values[..., index]))) for index in fixed + free}
        marker, best = max(fixed, key=size.__getitem__), max(free, key=size.__getitem__)
        if size[marker] < WEAK and size[best] > BETTER * size[marker]:
            row, other = spec.rows[marker], spec.rows[best].rhs
            yield (
                f"{spec.row_name(row)} is a weak marker (standardized loading {size[marker]:.2f}), so the scale of "
                f"{row.lhs} is poorly determined. List {other} first ({size[best]:.2f}), or use "
                'identification="standardized".'
            )


def _marked_factors(spec: Spec) -> Iterator[tuple[list[int], list[int]]]:
    """The fixed and the free loadings of each factor that takes its scale from the fixed ones."""
    scaled = {(row.lhs, row.group, row.level) for row in spec.rows if row.is_variance and row.free}
    loadings: dict[tuple[str, int, int], tuple[list[int], list[int]]] = {}
    for index, row in enumerate(spec.rows):
        if row.op == "=~" and row.value != 0 and (factor := (row.lhs, row.group, row.level)) in scaled:
            loadings.setdefault(factor, ([], []))[row.free].append(index)
    return (each for each in loadings.values() if all(each))
