"""What indicators say of a sampled latent, roughly, as a function of the parameters.

A latent that is standardized by this moves along with the loadings and thresholds, so that the sampler need not move
them and every person together. How rough it is affects speed alone.
"""

from collections.abc import Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Atom, Sum, number, scalar, total, vector
from semstan.stan.cells import Cells
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.names import listed
from semstan.stan.part import Line
from semstan.stan.rows import Rows
from semstan.starts.scales import noise_sd

END_WEIGHT = 0.5  # an answer in the first or last category says less than one in between
END_WIDTH = 2.0  # and is taken to lie in an interval this many noise SDs wide


def evidence(columns: Columns, latent: Atom, predictors: Mapping[Node, Sum], others: set[Atom]) -> tuple[Sum, Sum]:
    """The precision that the indicators add, and that times the value they favour. `others` are the sampled latents."""
    precision, pull = [], []
    for item, predictor in predictors.items():
        slope, rest = (
            Sum(tuple(term for term in part.terms if others.isdisjoint(term[0]))) for part in predictor.divided(latent)
        )
        if slope and (reading := _reading(columns, item)):
            weight, value = reading
            precision.append(weight * slope * slope)
            pull.append(weight * slope * (value - rest))
    return total(precision), total(pull)


def _reading(columns: Columns, item: Node) -> tuple[Sum, Sum] | None:
    """An indicator as a measurement of its linear predictor: the precision, which is 0 in a hole, and the value."""
    cells, family = columns.cells, columns.structure.family(item)
    if family and family.counts:
        return None
    scale = cells.sd(item)
    weight = ONE if scale == ONE else scalar(f"inv_square({scale})")
    if not (family and family.ordinal):
        return weight * columns.given(item), vector(columns.filled(item))
    noise = noise_sd(family)
    middles = f"middles({cells.thresholds(item)}, {number(round(END_WIDTH * noise, 1))})[{columns.filled(item)}]"
    return weight * vector(_weights(columns, item, noise)), vector(middles)


def combined(
    cells: Cells, node: Node, prior: tuple[Sum, Sum], added: tuple[Sum, Sum], size: str, lines: list[Line]
) -> tuple[Sum, Sum]:
    """A normal prior's mean and SD, updated by a precision and a precision-weighted mean."""
    (centre, spread), (precision, pull) = prior, added
    mean, sd = (cells.variable(node, suffix) for suffix in ("_mean", "_sd"))
    weight = (vector if spread.is_vector else scalar)(f"inv_square({spread})")
    lines += [
        f"// About where {listed([node])} lies, given all that bears on it",
        Declaration(f"vector[{size}]", sd, value=f"inv_sqrt({weight + precision})"),
        Declaration(f"vector[{size}]", mean, value=f"square({sd}) .* ({weight * centre + pull})"),
    ]
    return vector(mean), vector(sd)


def _weights(columns: Columns, item: Node, noise: float) -> str:
    last = len(columns.structure.spec.categories[item.name])

    def weights(rows: Rows) -> Floats:
        answers = rows.column(item.name)
        return np.where(np.isin(answers, (1, last)), END_WEIGHT, 1.0) * np.isfinite(answers) / noise**2

    return columns.declare(f"vector[{columns.size}]", item.name, "_weight", weights)
