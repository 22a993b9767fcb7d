"""The non-centred parameterization: latents computed from standard normals, which are easier to sample.

`textbook`, `adaptive` and `from_residuals` each define a block of latents and return their statements.
"""

from collections.abc import Mapping

from semstan.ir.equations import Equations, residual_blocks
from semstan.ir.grouping import reachable
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Atom, Sum, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.conditional.varying_blocks import from_standard_normals
from semstan.stan.expressions import ALL, Expression, Name, at, call, transposed
from semstan.stan.integration.approximation import normal_approximation
from semstan.stan.templates import macros


def textbook(values: UnitValues, block: Block, latent_covariance: str) -> list[Code]:
    """Each latent is its mean plus a residual."""
    if values.columns[block[0].level].varying.in_block(block):
        return from_standard_normals(values, block)
    residuals, statement = _residuals(values, block, latent_covariance)
    for node, residual in zip(block, residuals, strict=True):
        _define(values, node, values.mean(node) + residual)
    return [statement]


def adaptive(values: UnitValues, block: Block) -> list[Code]:
    """As `textbook`, with each standardized residual centred and scaled by its rough posterior given the indicators.

    That leaves no funnel when either a latent's variance or an indicator's residual variance nears zero.
    """
    if len(block) > 1 and _is_circular(values.system, block):
        return textbook(values, block, "cholesky")
    cells, size, write = values.cells, values.size(block[0].level), macros("conditional/adaptive")
    statements, earlier = [], list[Sum]()
    for node in block:
        weights = root_row(values, block, node)
        mean, sd = values.mean(node) + total(w * e for w, e in zip(weights, earlier, strict=False)), weights[-1]
        name = cells.variable(node)
        residual = vector(values.sample(values.write.standardized_residual(name, size)))
        precision, information = _from_indicators(values, node)
        if precision:
            posterior = (ONE + sd * sd * precision).filled(size), (information - precision * mean).nested()
            scale, shifted, jacobian = write.residual(name, node, size, None if sd == ONE else sd, *posterior).split()
            values.define(scale)
            residual = vector(values.define(shifted))
            statements.append(jacobian)
        _define(values, node, mean + sd * residual)
        statements.append(values.write.std_normal(residual))
        earlier.append(residual)
    return statements


def from_residuals(values: UnitValues, block: Block, residuals: Mapping[Node, Sum]) -> list[Code]:
    """As `textbook`, from standardized residuals that are defined already."""
    for node in block:
        own = (weight * residuals[other] for weight, other in zip(root_row(values, block, node), block, strict=False))
        _define(values, node, values.mean(node) + total(own))
    return [values.write.std_normal(residuals[node]) for node in block]


def root_row(values: UnitValues, block: Block, node: Node, random: bool = True) -> list[Sum]:
    """The weights in a latent's residual of its block's standardized residuals, up to its own. See `Varying.sd`."""
    cells, place = values.cells, block.index(node) + 1
    if (varying := values.columns[node.level].varying).in_block(block):
        return varying.root(block, random)[node]
    if not (covariance := cells.block_of(node)):
        return [cells.sd(node)]
    definition = macros("conditional/adaptive").cholesky_factor(
        Name("", block), len(block), cells.block_root(covariance)
    )
    root = values.define(definition)
    return [scalar(at(root, place, j)) for j in range(1, place + 1)]


def _is_circular(system: Equations, block: Block) -> bool:
    """An adaptive residual needs its causes and the earlier residuals of its block, which may in turn need it."""
    earlier = {node: own[:place] for own in residual_blocks(system) for place, node in enumerate(own)}
    needs = {node: (*equation.parents, *earlier[node]) for node, equation in system.items()}
    return any(node in reachable([node], lambda other: needs.get(other, ())) for node in block)


def _define(values: UnitValues, node: Node, value: Sum) -> None:
    values.define(values.write.noncentred(values.cells.variable(node), values.size(node.level), value))


def _residuals(values: UnitValues, block: Block, latent_covariance: str) -> tuple[list[Sum], Code]:
    cells, size, write = values.cells, values.size(block[0].level), values.write
    covariance, own, places = cells.block_of(block[0]), Name("", block), range(1, len(block) + 1)
    if covariance is None:
        z = values.sample(write.standardized_residual(cells.variable(block[0]), size))
        return [cells.sd(block[0]) * vector(z)], write.std_normal(z)
    if (matrix := cells.matrix_of(covariance)) and latent_covariance != "cholesky":
        cov: Expression = cells.matrix_name(matrix)
        if matrix.type != "cov_matrix":
            correlations = cov if matrix.type == "corr_matrix" else call("tcrossprod", cov)
            cov = call("quad_form_diag", correlations, cells.vector([cells.sd(node) for node in block]))
        if cells.is_orthogonalized(covariance):
            cov = call("quad_form_sym", cov, transposed(cells.basis_name(covariance)))
        factors, statement = write.by_multi_normal(own, block, size, cov).split()
        name = values.sample(factors, like=block)
        return [vector(call("to_vector", at(name, ALL, j))) for j in places], statement
    root = cells.block_root(covariance, triangular=False)
    z, correlated, statement = write.by_cholesky_factor(own, block, size, root).split()
    values.sample(z)
    name = values.define(correlated)
    return [vector(at(name, ALL, j)) for j in places], statement


def _from_indicators(values: UnitValues, node: Node) -> tuple[Sum, Sum]:
    """A latent's rough precision and information, from the outcomes of its level that have independent errors."""
    structure = values.structure
    equations = {other: equation for other, equation in structure.system.items() if other.level == node.level}
    children = [child for child, e in equations.items() if node in e.parents and not e.covariances]
    indicators = {
        child: values.predictor(child)
        for child in children
        if structure.is_outcome(child) and structure.has_variance(child) and not structure.has_latent_response(child)
    }
    atoms = {other: Atom(True, values.cells.variable(other)) for other in equations if not values.is_column(other)}
    return normal_approximation(values.columns[node.level], atoms[node], indicators, set(atoms.values()))
