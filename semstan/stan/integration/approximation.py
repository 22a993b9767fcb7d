"""What indicators say of a sampled latent, roughly, as a function of the parameters.

A latent that is standardized by this moves along with the loadings and thresholds, so that the sampler need not move
them and every person together. How rough it is affects speed alone.
"""

from collections.abc import Mapping

from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Atom, Sum, number, scalar, total, vector
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.names import listed
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import Line

END_WIDTH = 2.0  # an answer in the first or last category is taken to lie in an interval this many noise SDs wide


def evidence(columns: Columns, latent: Atom, predictors: Mapping[Node, Sum], others: set[Atom]) -> tuple[Sum, Sum]:
    """The precision that the indicators add, and that times the value they favour. `others` are the sampled latents."""
    precision, pull = [], []
    for item, predictor in predictors.items():
        slope, rest = (
            Sum(tuple(term for term in part.terms if others.isdisjoint(term[0]))) for part in predictor.divided(latent)
        )
        family, scale = columns.structure.family(item), columns.cells.sd(item)
        if not slope or (family and family.counts):
            continue
        weight = slope * (ONE if scale == ONE else scalar(f"inv_square({scale})"))
        if family and family.ordinal:
            added = _of_answers(columns, item, family.noise_sd, weight, slope, rest)
        else:
            weight *= columns.given(item)
            added = weight * slope, weight * (vector(columns.filled(item)) - rest)
        precision.append(added[0])
        pull.append(added[1])
    return total(precision), total(pull)


def _of_answers(columns: Columns, item: Node, noise: float, weight: Sum, slope: Sum, rest: Sum) -> tuple[Sum, Sum]:
    """An answer is read as a measurement at the middle of its category."""
    last = len(columns.structure.spec.categories[item.name])
    answer = columns.answers(item)
    weights = vector(f"answer_weights({last})") * round(noise**-2, 2)
    middles = vector(f"middles({columns.cells.thresholds(item)}, {number(round(END_WIDTH * noise, 1))})")

    def by_unit(factor: Sum, table: Sum) -> Sum:
        """Scalars go in before the look-up, since there are far fewer answers than units."""
        if not factor or factor.is_vector:
            return factor * vector(f"({table})[{answer}]")
        return vector(f"({factor * table})[{answer}]")

    if rest.is_vector:
        return by_unit(weight * slope, weights), by_unit(weight, weights * middles) - by_unit(weight * rest, weights)
    return by_unit(weight * slope, weights), by_unit(weight, weights * (middles - rest))


def combined(
    cells: Cells, node: Node, prior: tuple[Sum, Sum], added: tuple[Sum, Sum], size: str, lines: list[Line]
) -> tuple[Sum, Sum]:
    """A normal prior's mean and SD, updated by a precision and a precision-weighted mean."""
    (centre, spread), (precision, pull) = prior, added
    mean, sd = (cells.variable(node, suffix) for suffix in ("_mean", "_sd"))
    weight = (vector if spread.is_vector else scalar)(f"inv_square({spread})")
    lines += [
        f"// About where {listed([node])} lies, given all that bears on it",
        Declaration(f"vector[{size}]", sd, value=f"inv_sqrt({(weight + precision).filled(size)})"),
        Declaration(f"vector[{size}]", mean, value=f"square({sd}) .* ({weight * centre + pull})"),
    ]
    return vector(mean), vector(sd)
