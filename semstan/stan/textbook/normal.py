"""The multivariate normal density of a row's continuous outcomes, or of those that it has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import patterns
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import Sum
from semstan.stan.expressions import Name
from semstan.stan.parameters.cells import Cells
from semstan.stan.ragged import runs
from semstan.stan.textbook.implied import ImpliedMoments

X, Y = Name("x", "predictors"), Name("y", "outcomes")  # with owners, since a user's column may be called so too


def as_declared(predictors: Floats) -> Floats:
    """A single predictor is a vector."""
    return predictors.ravel() if predictors.shape[1] == 1 else predictors


class NormalRows:
    """Any `factor` that is integrated by quadrature stands last among the jointly normal variables."""

    x, y = X, Y

    def __init__(self, cells: Cells, given: Mapping[Node, Sum], factor: Node | None) -> None:
        structure = cells.structure
        self.outcomes, self.factor = structure.normal_outcomes(), factor
        targets = [(node,) for node in (*self.outcomes, factor) if node]
        self.moments = ImpliedMoments(cells, structure.normal(), targets, given=given)
        self.has_missing = any(node.name in structure.incomplete for node in self.outcomes)

    def data(self, rows: Rows) -> tuple[dict[Any, Any], Ints]:
        """The data, and the order in which they have the rows."""
        y, x = rows.outcomes(self.outcomes), rows.design(self.moments.known)
        found, width = patterns(y), len(self.moments.targets)
        order = np.concatenate([pattern.rows for pattern in found])
        places = [1 + np.flatnonzero(np.r_[pattern.observed, np.ones(width - y.shape[1])]) for pattern in found]
        kept = [len(own) > 0 for own in places]  # a row may be there for its non-normal outcomes alone
        of_patterns = {
            "n_observed": [*map(len, places)],
            "observed": [np.pad(own, (0, width - len(own))) for own in places],
            **runs("pattern", [len(pattern.rows) for pattern in found]),
        }
        values: dict[Any, Any] = {
            Y: np.nan_to_num(y[order]),
            X: as_declared(x[order]),
            "P": sum(kept),
        }
        return values | {name: np.array(own)[kept] for name, own in of_patterns.items()}, order
