"""Equations without a residual. Each fixes one latent variable, which is then computed rather than sampled."""

from collections.abc import Callable, Iterator, Mapping

from semstan.errors import SemstanError
from semstan.ir.equations import residual_blocks
from semstan.ir.table import Node
from semstan.planning.structure import Structure
from semstan.stan.algebra import Atom, Sum
from semstan.stan.declarations import Declaration
from semstan.stan.literals import appended, matrix_of
from semstan.stan.names import listed
from semstan.stan.parameters.cells import Cells


def solved_by(structure: Structure) -> dict[Node, Node]:
    """For each latent that is computed, the equation that it is computed from.

    A latent's own equation gives it, unless an indicator without error needs it: then it is solved from that
    indicator, and its own equation is solved for something further up.
    """
    exact = [
        node for node, equation in structure.system.items() if equation.variance is None and not structure.family(node)
    ]
    matched = {node: node for node in exact if not structure.is_outcome(node)}

    def claim(equation: Node, tried: set[Node]) -> bool:
        for latent in _solvable(structure, equation):
            if latent not in tried:
                tried.add(latent)
                if latent not in matched or claim(matched[latent], tried):
                    matched[latent] = equation
                    return True
        return False

    for node in filter(structure.is_outcome, exact):
        if not claim(node, set()):
            raise SemstanError(
                f"{node.name} has no residual variance, and no latent variable of its own either, so the model makes "
                f"it an exact function of other variables. Free its variance: {node.name} ~~ NA*{node.name}."
            )
    return matched


def solutions(
    cells: Cells, matched: Mapping[Node, Node], residual: Callable[[Node], Sum], sizes: Mapping[int, str]
) -> Iterator[tuple[list[Declaration], str]]:
    """The declarations that compute the latents, set by set, each with the Jacobian of taking them out."""
    atoms = {latent: Atom(True, cells.variable(latent)) for latent in matched}
    residuals = {latent: residual(equation) for latent, equation in matched.items()}
    needs = {a: {b for b in matched if any(atoms[b] in own for own, _ in residuals[a].terms)} for a in matched}
    for middle in matched:
        needs = {a: above | needs[middle] if middle in above else above for a, above in needs.items()}
    for together in dict.fromkeys(tuple(b for b in matched if b in needs[a] and a in needs[b]) for a in matched):
        size, own = sizes[together[0].level], [atoms[latent] for latent in together]
        slopes = [[residuals[a].divided(atom)[0] for atom in own] for a in together]
        rests = [Sum(tuple(t for t in residuals[a].terms if not set(t[0]) & set(own))) for a in together]
        remark = f"no residual in the equation of {listed([matched[latent] for latent in together])}"
        if len(together) == 1:
            slope, rest = slopes[0][0], rests[0]
            slope, rest = (slope * -1, rest) if slope.terms[0][1] < 0 else (slope, rest * -1)
            value = rest.filled(size) if str(slope) == "1" else f"({rest.filled(size)}) / {slope.factor}"
            jacobian = f"target += -{size} * log(abs({slope}));" * any(atoms for atoms, _ in slope.terms)
            yield [Declaration(f"vector[{size}]", str(own[0].value), remark, value)], jacobian
            continue
        name, known = cells.names("solved", key=together), appended("col", [(rest * -1).filled(size) for rest in rests])
        found = [Declaration(f"matrix[{size}, {len(own)}]", name, remark, f"{known} / {matrix_of(slopes)}'")]
        found += [
            Declaration(f"vector[{size}]", str(atom.value), value=f"{name}[, {k}]") for k, atom in enumerate(own, 1)
        ]
        yield found, f"target += -{size} * log_determinant({matrix_of(slopes)});"


def _solvable(structure: Structure, equation: Node) -> list[Node]:
    """The latents that enter an equation by a plain coefficient, those with the fewest other duties first."""
    terms = structure.system[equation].terms
    multiplied = {factor for term in terms if len(term.factors) > 1 for factor in term.factors}
    parents = [term.factors[0] for term in terms if structure.is_path(equation, term)]
    found = [node for node in (equation, *parents) if not structure.is_outcome(node) and node not in multiplied]
    # A singular block has no density, so its latents must come from standard normals.
    singular = {node for _, node in structure.redundant}
    blocks = [block for block in residual_blocks(structure.system) if singular.intersection(block)]
    found = [node for node in found if not any(node in block for block in blocks)]
    return sorted(found, key=lambda node: sum(node in other.parents for other in structure.system.values()))
