"""Statements that the plain and the tuned conditional program share, and the refusals of what neither can write."""

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.errors import SemstanError
from semstan.ir.table import Node
from semstan.planning.plan import listed
from semstan.planning.structure import Structure
from semstan.stan.algebra import ONE, ZERO, Sum, total
from semstan.stan.code import Code
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.literals import matrix_of


def nonnormal_statement(values: UnitValues, node: Node, for_teaching: bool) -> Code:
    columns, predictor = values.columns[node.level], values.predictor(node)
    if node in values.structure.predictors and values.structure.is_imputed(node):
        # Its missing values are parameters, which need their density like the observed ones.
        return columns.statement(node, predictor, imputed=values.variable(node))
    write = columns.statement if for_teaching else columns.fast_statement
    return write(node, predictor, logits=values.logits(node))


def feedback_jacobian(values: UnitValues, loop: Block) -> Code:
    def entry(node: Node, parent: Node) -> Sum:
        terms = (term for term in values.system[node].terms if term.factors == (parent,) and not term.lags)
        return (ONE if node == parent else ZERO) - total(map(values.cells.coefficient, terms))

    matrix = matrix_of([[entry(node, parent) for parent in loop] for node in loop])
    return values.write.feedback(loop, values.size(loop[0].level), matrix)


def require_variance(structure: Structure, node: Node) -> None:
    if not structure.has_variance(node):
        raise SemstanError(
            f"The variance of {node.name} is 0 in some groups only, which the conditional form can't write. Fix it "
            "to 0 in all groups or in none."
        )


def require_regular(block: Block, covariance: CovarianceBlock, centred: bool | None) -> None:
    """Variables that are sampled as they are need a density."""
    if covariance.redundant and centred:
        raise SemstanError(
            f"{listed(block)} have a singular covariance matrix, and so no density of their own. Leave out "
            "centred=True."
        )
    if covariance.redundant:
        raise SemstanError(
            f"The residuals of {', '.join(node.name for node in block)} have a singular covariance matrix. "
            "Such latent variables can be sampled only if they covary with no observed variable, are in no "
            "feedback loop, and depend on none that the data determine exactly. Make them one variable."
        )
