"""Equations without a residual. Each fixes one latent variable, which is then computed rather than sampled."""

from collections.abc import Mapping

from semstan.errors import SemstanError
from semstan.ir.equations import residual_blocks
from semstan.ir.table import Node
from semstan.planning.structure import Structure
from semstan.stan.algebra import ONE, Atom, Sum
from semstan.stan.conditional.unit_values import UnitValues
from semstan.stan.expressions import Name, infix
from semstan.stan.literals import appended, matrix_of
from semstan.stan.templates import macros


def solved_by(structure: Structure) -> dict[Node, Node]:
    """For each latent that is computed, the equation that it is computed from.

    A latent's own equation gives it, unless an indicator without error needs it: then it is solved from that
    indicator, and its own equation is solved for something further up. This is a bipartite matching.
    """
    exact = [node for node, e in structure.system.items() if e.variance is None and node not in structure.nonnormal]
    matched = {node: node for node in exact if not structure.is_outcome(node)}

    def augment(equation: Node, tried: set[Node]) -> bool:
        for latent in _solvable(structure, equation):
            if latent not in tried:
                tried.add(latent)
                if latent not in matched or augment(matched[latent], tried):
                    matched[latent] = equation
                    return True
        return False

    for node in filter(structure.is_outcome, exact):
        if not augment(node, set()):
            raise SemstanError(
                f"{node.name} has no residual variance, and no latent variable of its own either, so the model makes "
                f"it an exact function of other variables. Free its variance: {node.name} ~~ NA*{node.name}."
            )
    return matched


def solve(values: UnitValues, matched: Mapping[Node, Node]) -> None:
    """Define the latents that `solved_by` matched to equations, with the Jacobians of taking them from the data."""
    write = macros("conditional/solving")
    atoms = {latent: Atom(True, values.name(latent)) for latent in matched}
    residuals = {latent: values.residual(equation) for latent, equation in matched.items()}
    needs = {a: {b for b in matched if any(atoms[b] in own for own, _ in residuals[a].terms)} for a in matched}
    for middle in matched:  # the transitive closure, in which latents that need each other are solved together
        needs = {a: above | needs[middle] if middle in above else above for a, above in needs.items()}
    for together in dict.fromkeys(tuple(b for b in matched if b in needs[a] and a in needs[b]) for a in matched):
        size, own = values.size(together[0].level), [atoms[latent] for latent in together]
        equations = [matched[latent] for latent in together]
        for a in together:  # an equation reads better with its latents on the positive side
            if next(weight for atoms, weight in residuals[a].terms if set(atoms) & set(own)) < 0:
                residuals[a] *= -1
        slopes = [[residuals[a].divided(atom)[0] for atom in own] for a in together]
        rests = [Sum(tuple(t for t in residuals[a].terms if not set(t[0]) & set(own))) for a in together]
        if len(together) == 1:
            slope, rest = slopes[0][0], rests[0] * -1
            value = rest.filled(size) if slope == ONE else infix(rest.filled(size), "/", slope)
            code = write.solved(own[0].value, size, value, slope, equations)
        else:
            known, names = appended("col", [(rest * -1).filled(size) for rest in rests]), [atom.value for atom in own]
            code = write.solved_together(Name("", together), names, size, known, matrix_of(slopes), equations)
        *definitions, jacobian = code.split()
        for definition in definitions:
            values.define(definition)
        if any(slope.names for row in slopes for slope in row):  # else it is a constant
            values.jacobians.append(jacobian)


def _solvable(structure: Structure, equation: Node) -> list[Node]:
    """The latents that enter an equation by a plain coefficient, those in the fewest equations first."""
    terms = structure.system[equation].terms
    multiplied = {factor for term in terms if len(term.factors) > 1 for factor in term.factors}
    parents = [term.factors[0] for term in terms if structure.is_path(equation, term)]
    found = [node for node in (equation, *parents) if not structure.is_outcome(node) and node not in multiplied]
    # A singular block has no density, so its latents must come from standard normals.
    singular = {node for _, node in structure.redundant}
    blocks = [block for block in residual_blocks(structure.system) if singular.intersection(block)]
    found = [node for node in found if not any(node in block for block in blocks)]
    return sorted(found, key=lambda node: sum(node in other.parents for other in structure.system.values()))
