"""A normal approximation to a sampled latent's posterior, as a function of the parameters.

A latent that is standardized by it moves along with the loadings and thresholds, so that the sampler need not move
them and every person together. Its accuracy affects speed alone.
"""

from collections.abc import Iterable, Mapping
from itertools import combinations_with_replacement

from semstan.data.logits import linearized
from semstan.ir.grouping import grouped
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Atom, Sum, applied, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, at, call, joined
from semstan.stan.integration.whitening import Whitening
from semstan.stan.templates import macros

END_WIDTH = 2.0  # an answer in the first or last category is taken to lie in an interval this many noise SDs wide

type Canonical = tuple[Sum, Sum]  # a normal density by its precision and its information, which is precision * mean


def normal_approximation(
    columns: Columns, latent: Atom, predictors: Mapping[Node, Sum], sampled: set[Atom]
) -> Canonical:
    """The likelihood of a latent's indicators, given their linear `predictors`, with other `sampled` latents at 0."""
    parts, names = [], {name for atom in sampled for name in atom.value.leaves}

    def is_free_of_them(atoms: tuple[Atom, ...]) -> bool:
        return all(names.isdisjoint(atom.value.leaves) for atom in atoms)  # a spline holds its latent inside

    for item, predictor in predictors.items():
        slope, rest = (
            Sum(tuple(term for term in part.terms if is_free_of_them(term[0]))) for part in predictor.divided(latent)
        )
        family, scale = columns.spec.family_at(item), columns.varying.sd(item)
        if not slope or columns.spec.family(columns.spec.owners.get(item.name, item.name)).counts:
            continue
        weight = slope if scale == ONE or not family.has_scale else slope * applied("inv_square", scale)
        if family.ordinal:
            noise = family.answer_sd(len(columns.spec.categories[item.name]))
            parts.append(_of_answers(columns, item, noise, weight, slope, rest))
        elif item.name in columns.spec.owners or columns.cells.system[item].logits:
            precision, measured = _linearized(columns, item)
            parts.append((weight * precision * slope, weight * precision * (measured - rest)))
        else:
            weight *= columns.given(item)
            if family.limits:  # a censored value may lie anywhere beyond its limit, however small the noise is
                weight *= ONE - applied("abs", columns.side(item))
            parts.append((weight * slope, weight * (vector(columns.filled(item)) - rest)))
    return total(precision for precision, _ in parts), total(information for _, information in parts)


def _linearized(columns: Columns, item: Node) -> tuple[Sum, Sum]:
    """The precision and the value of each row's measurement of one of several predictors."""
    precision, measured = columns.declare(
        macros("columns").linearized,
        item.name,
        lambda rows: linearized(rows.spec, item.name, rows.column)[0],
        lambda rows: linearized(rows.spec, item.name, rows.column)[1],
    )
    return vector(precision), vector(measured)


def _of_answers(columns: Columns, item: Node, noise: float, weight: Sum, slope: Sum, rest: Sum) -> Canonical:
    """An answer is read as a measurement at the middle of its category."""
    answers = columns.answers(item)
    weights = vector(call("answer_weights", len(columns.spec.categories[item.name]))) * round(noise**-2, 2)
    middles = vector(call("middles", columns.cells.thresholds(item), round(END_WIDTH * noise, 1)))

    def by_unit(factor: Sum, table: Sum) -> Sum:
        """Scalars go in before the look-up, since there are far fewer answers than units."""
        if not factor or factor.is_vector:
            return factor * vector(at(table, answers))
        return vector(at(factor * table, answers))

    if rest.is_vector:
        return by_unit(weight * slope, weights), by_unit(weight, weights * middles) - by_unit(weight * rest, weights)
    return by_unit(weight * slope, weights), by_unit(weight, weights * (middles - rest))


def updated(name: Name, prior: tuple[Sum, Sum], likelihood: Canonical, size: str, lines: list[Code]) -> tuple[Sum, Sum]:
    """A latent's posterior mean and SD, from its prior mean and SD and a normal likelihood."""
    (mean, sd), (precision, information) = prior, likelihood
    weight, write = applied("inv_square", sd), macros("integration/integral")
    lines.append(write.posterior(name, size, (weight + precision).filled(size), weight * mean + information))
    scale, centre = lines[-1].variables
    return vector(centre.name), vector(scale.name)


def updated_in_turn(
    names: Mapping[Node, Name], whitening: Whitening, likelihoods: Mapping[Node, Canonical], lines: list[Code]
) -> list[tuple[Sum, Sum]]:
    """Each latent's posterior mean and SD given the earlier ones, so that a correlation near 1 makes no funnel."""
    write, size, nodes = macros("integration/integral"), whitening.size, _in_turn(names, whitening)
    means = {node: whitening.centre(node) for node in nodes}
    cov = {(a, b): whitening.covariance(a, b) for a, b in combinations_with_replacement(nodes, 2)}
    placed = {}
    for place, node in enumerate(nodes, 1):
        name, prior = names[node], (means[node], applied("sqrt", cov[node, node]))
        centre, scale = placed[node] = updated(name, prior, likelihoods[node], size, lines)
        if later := nodes[place:]:
            lines.append(write.departure(name, size, centre + scale * vector(joined(name, "_z")) - means[node]))
            slopes = {other: cov[node, other] * applied("inv", cov[node, node]) for other in later}
            means |= {other: means[other] + slopes[other] * vector(lines[-1].name) for other in later}
            for a, b in combinations_with_replacement(later, 2):
                value = cov[a, b] - slopes[a] * cov[node, b]
                lines.append(write.partial_covariance(names[a], names[b], name, size, value))
                cov[a, b] = (vector if value.is_vector else scalar)(lines[-1].name)
    return [placed[node] for node in names]


def _in_turn(latents: Iterable[Node], whitening: Whitening) -> list[Node]:
    """An equation's random slopes go last to first.

    Each is its orthogonalized effect less multiples of the later ones, so its own variance can vanish by cancellation,
    where conditioning on it would turn the others abruptly.
    """
    system = whitening.regression.structure.system
    outcomes = {term.factors[-1]: node for node in system for term in system[node].terms if term.row is None}
    by_equation = grouped((outcomes.get(latent, latent), latent) for latent in latents)
    return [latent for own in by_equation.values() for latent in reversed(own)]
