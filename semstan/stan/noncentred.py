"""Latents that are computed from standard normals, where their own values would be harder to sample.

Each function defines a block of latents whose residuals covary, or a single one, and returns their statements.
"""

from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Atom, Sum, scalar, total, vector
from semstan.stan.declarations import Declaration
from semstan.stan.integration.approximation import evidence
from semstan.stan.names import listed
from semstan.stan.unit_values import SIZES, UnitValues

type Block = tuple[Node, ...]


def textbook(values: UnitValues, block: Block, latent_covariance: str) -> list[str]:
    """Each latent is its mean plus a residual."""
    residuals, statement = _residuals(values, block, latent_covariance)
    for node, residual in zip(block, residuals, strict=True):
        values.define(node, values.cells.variable(node), str(values.mean(node) + residual))
    return [statement]


def guided(values: UnitValues, block: Block) -> list[str]:
    """As `textbook`, with each standard normal standardized again by what the latent's own indicators say.

    That leaves no funnel when either a latent's variance or an indicator's residual variance nears zero.
    """
    cells, size, k = values.cells, SIZES[block[0].level], len(block)
    root = cells.names("L_residuals", key=block)
    if covariance := cells.block_of(block[0]):
        values.derive(Declaration(f"matrix[{k}, {k}]", root, value=cells.block_root(covariance)))
    lines, earlier = [], list[Sum]()
    for i, node in enumerate(block, 1):
        weights = [scalar(f"{root}[{i}, {j}]") for j in range(1, i + 1)] if covariance else [cells.sd(node)]
        base, sd = values.mean(node) + total(w * e for w, e in zip(weights, earlier, strict=False)), weights[-1]
        error = vector(values.sample(f"vector[{size}]", cells.variable(node, "_z")))
        precision, pull = _evidence(values, node)
        if precision:
            width = f"inv_sqrt({(ONE + sd * sd * precision).filled(size)})"
            remark = f"of {listed([node])}'s error, given its indicators"
            spread = values.define(node, cells.variable(node, "_spread"), width, remark)
            centre = vector(f"({(pull - precision * base).nested()})") * spread * sd
            error = values.define(node, cells.variable(node, "_error"), f"{spread} .* ({centre + error})")
            lines.append(f"target += sum(log({spread}));  // the Jacobian from {cells.variable(node, '_z')}")
        values.define(node, cells.variable(node), str(base + sd * error))
        lines.append(f"{error} ~ std_normal();")
        earlier.append(error)
    return lines


def _residuals(values: UnitValues, block: Block, latent_covariance: str) -> tuple[list[Sum], str]:
    cells, size, k = values.cells, SIZES[block[0].level], len(block)
    covariance = cells.block_of(block[0])
    if covariance is None:
        z = values.sample(f"vector[{size}]", cells.variable(block[0], "_z"))
        return [cells.sd(block[0]) * vector(z)], f"{z} ~ std_normal();"
    if (matrix := cells.matrix_of(covariance)) and latent_covariance != "cholesky":
        name = values.sample(f"array[{size}] vector[{k}]", cells.names("factors", key=block), listed(block), block)
        cov, sds = cells.matrix_name(matrix), cells.vector([cells.sd(node) for node in block])
        if matrix.type != "cov_matrix":
            cov = f"quad_form_diag({cov if matrix.type == 'corr_matrix' else f'tcrossprod({cov})'}, {sds})"
        if cells.is_orthogonalized(covariance):
            cov = f"quad_form_sym({cov}, {cells.basis_name(covariance)}')"
        residuals = [vector(f"to_vector({name}[, {j}])") for j in range(1, k + 1)]
        return residuals, f"{name} ~ multi_normal(rep_vector(0, {k}), {cov});"
    kind = f"matrix[{size}, {k}]"
    z = values.sample(kind, cells.names("z", key=block), f"standard normals behind {listed(block)}")
    name, remark = cells.names("correlated", key=block), "standard normals times a Cholesky factor"
    values.derive(Declaration(kind, name, remark, f"{z} * {cells.block_root(covariance, triangular=False)}'"))
    return [vector(f"{name}[, {j}]") for j in range(1, k + 1)], f"to_vector({z}) ~ std_normal();"


def _evidence(values: UnitValues, node: Node) -> tuple[Sum, Sum]:
    """From the outcomes of a latent's own level that it acts on, and whose errors stand alone."""
    structure = values.structure
    equations = {other: equation for other, equation in structure.system.items() if other.level == node.level}
    children = [child for child, e in equations.items() if node in e.parents and not e.covariances]
    indicators = {
        child: values.predictor(child)
        for child in children
        if structure.is_outcome(child) and structure.has_variance(child) and not structure.has_latent_response(child)
    }
    atoms = {other: Atom(True, values.cells.variable(other)) for other in equations if not values.is_column(other)}
    return evidence(values.columns[node.level], atoms[node], indicators, set(atoms.values()))
