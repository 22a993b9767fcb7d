"""Residuals with a covariance matrix for each row, written one variable after another by its Cholesky factor."""

from semstan.stan.algebra import Sum, applied, total, vector
from semstan.stan.code import Code, lines
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.templates import macros


def in_turn(values: UnitValues, block: Block) -> Code:
    """Each variable's density given the earlier ones."""
    statements, earlier = [], list[Sum]()
    for node, (*shared, sd) in values.columns[block[0].level].varying.root(block).items():
        mean = values.predictor(node) + total(x * y for x, y in zip(shared, earlier, strict=True))
        statements.append(values.write.normal(values.variable(node), mean, sd))
        if node != block[-1]:
            value = vector((values.variable(node) - mean).factor) * applied("inv", sd)
            statements.append(macros("varying").innovation(values.cells.variable(node), values.size(node.level), value))
            earlier.append(vector(statements[-1].name))
    return lines(statements)


def from_standard_normals(values: UnitValues, block: Block) -> list[Code]:
    size = values.size(block[0].level)
    names = [values.sample(values.write.standardized_residual(values.name(node), size)) for node in block]
    for node, weights in values.columns[block[0].level].varying.root(block).items():
        residual = total(weight * vector(name) for weight, name in zip(weights, names, strict=False))
        values.define(values.write.noncentred(values.name(node), size, values.mean(node) + residual))
    return [values.write.std_normal(name) for name in names]
