"""What ordinal answers say of a sampled latent, roughly, as a function of the parameters.

A latent that is standardized by this moves along with the loadings and thresholds, so that the sampler need not move
them and every person together. How rough it is affects speed alone.
"""

from collections.abc import Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.stan.algebra import Atom, Sum, constant, number, scalar, total, vector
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
    """The precision that the answers add, and that times the value they favour. `others` are the sampled latents."""
    cells, precision, pull = columns.cells, [], []
    for item, predictor in predictors.items():
        family, (slope, rest) = columns.structure.family(item), predictor.divided(latent)
        if not (family and family.ordinal and slope) or slope.is_vector:
            continue
        rest = Sum(tuple(term for term in rest.terms if others.isdisjoint(term[0])))
        noise, scale = noise_sd(family), cells.sd(item)
        per_unit = constant(1.0) if str(scale) == "1" else scalar(f"inv_square({scale})")
        weight = vector(_weights(columns, item, noise))
        middle = vector(
            f"middles({cells.thresholds(item)}, {number(round(END_WIDTH * noise, 1))})[{columns.filled(item)}]"
        )
        precision.append(weight * slope * slope * per_unit)
        pull.append(weight * slope * per_unit * (middle - rest))
    return total(precision), total(pull)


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
