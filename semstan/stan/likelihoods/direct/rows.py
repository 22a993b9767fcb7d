"""Models of one level: each row's density, summed over any missing categories and over the grid of one factor."""

from dataclasses import replace
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.data.sample import weights_of
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.rules import grid_rule
from semstan.planning.marginal import GRID_ORDERS
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.algebra import ONE, Sum, scalar, vector
from semstan.stan.categories.completions import copies_of
from semstan.stan.categories.logits import log_probability
from semstan.stan.code import Code
from semstan.stan.conditional.plain_columns import PlainColumns
from semstan.stan.expressions import Name, at
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.plain.cells import PlainCells
from semstan.stan.ragged import runs
from semstan.stan.templates import macros, render
from semstan.stan.textbook.normal import NormalRows
from semstan.stan.textbook.outcomes import log_densities
from semstan.stan.textbook.row_cells import RowCells

FIRST_ORDER = 41  # of the grid that takes the place of nodes for each person


def suits_rows(structure: Structure, plan: Plan) -> bool:
    """Not where each row would need a covariance matrix of its own at every node or for every category."""
    if (
        plan.method not in ("moments", "moderated", "grid", "persons", "mixture")
        or plan.sampled
        or plan.pairs
        or len(plan.quadrature) > 1
    ):
        return False
    if not plan.quadrature:
        return not (moderators_of(structure, None) and structure.spec.categorical)
    (factor,) = plan.quadrature
    terms = structure.system[factor].terms
    if not structure.has_variance(factor) or any(map(structure.unknown, terms)):
        return False
    if _are_separate(structure, factor) or not structure.nonlinear(structure.normal()):
        return True
    return not (terms or _has_spline(structure, structure.nonnormal, factor) or moderators_of(structure, factor))


class RowsLikelihood(Likelihood):
    common = ("Q", "node", "spacing")

    def __init__(self, cells: Cells, plan: Plan) -> None:
        if plan.method == "persons" and plan.quadrature:
            plan = replace(plan, orders=GRID_ORDERS, first_order=FIRST_ORDER)
        super().__init__(cells, plan)
        structure, self.factor = self.structure, next(iter(plan.quadrature), None)
        self.size = "M" if structure.spec.categorical else "N"
        self.columns, self.values = PlainColumns(cells, self.size), dict[Node, Sum]()
        separate, moderators = _are_separate(structure, self.factor), moderators_of(structure, self.factor)
        separate &= not (self.weighted and structure.spec.varying)  # normal_log_p takes one SD for all rows
        self.separate = [*(structure.normal_outcomes() if separate else ()), *structure.with_density]
        value = None
        if factor := self.factor:
            value = self.columns.predictor(factor, {}) + cells.sd(factor) * scalar(at("node", "q"))
            if _has_spline(structure, [*self.separate, *structure.nonnormal], factor) and not value.is_vector:
                value = vector(value.filled(self.size))
            self.values[factor] = (vector if value.is_vector else scalar)(cells.variable(factor))
        given = {} if separate else {node: scalar(at(self.columns.known(node), "n")) for node in moderators}
        if structure.spec.varying and isinstance(cells, PlainCells):
            cells, moderators = (
                RowCells(cells, self.columns.varying),
                [*dict.fromkeys(moderators + _of_rows(structure))],
            )
        self.normal = None if separate else NormalRows(cells, given | self.values, self.factor)
        self.code = self._summed(value) if factor or structure.spec.categorical else self._statements(moderators)

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        values: dict[Any, Any] = {"N": len(rows)}
        weights = rows.weights
        if self.size == "M":
            rows, original, _ = copies_of(rows, ROW_LEVEL, incomplete_only=False)
            values |= runs("completion", np.bincount(original)) | {"M": len(rows)}
        normal, order = self.normal.data(rows) if self.normal else ({}, np.arange(len(rows)))
        values["sampling_weight"] = weights if self.size == "M" else weights_of(weights, order)
        if self.factor:
            values |= dict(zip(self.common, (nodes, *grid_rule(nodes)), strict=True))
        return values | normal | self.columns.data(rows.take(order)) | {"completion": np.argsort(order) + 1}

    def _statements(self, moderators: list[Node]) -> Code:
        if self.weighted:
            statements = log_densities(self.columns, self.separate, {})
        else:
            statements = self.columns.in_loops((node, self._statement(node)) for node in self.separate)
        context: dict[str, Any] = {
            "plan": self.plan,
            "weighted": self.weighted,
            "normal": self.normal,
            "moderators": moderators,
            "statements": statements,
        }
        for node in self.structure.system if self.normal else ():  # defined ahead of the loop that reads them
            self.columns.varying.sd(node)
            for other in self.structure.system[node].covariances if self.columns.varying.in_block([node]) else ():
                self.columns.varying.correlation(node, other)
        context["varying"] = self.columns.varying.definitions.values()
        return render("textbook/rows", columns=self.columns.declarations.values(), **context)

    def _summed(self, value: Sum | None) -> Code:
        """`value` is that of the factor at one node."""
        columns, factor, logits = self.columns, self.factor, list[Code]()
        of_categories = log_probability(columns, ROW_LEVEL, lambda node: columns.predictor(node, {}), logits)
        statements = log_densities(columns, self.separate, self.values)
        return render(
            "textbook/summed",
            size=self.size,
            weighted=self.weighted,
            factor=factor and self.cells.variable(factor),
            value=value,
            sd=self.cells.sd(factor) if factor else ONE,
            for_each_row=factor and self.values[factor].filled(self.size),
            exact=self.plan.exact,
            categorical=self.structure.spec.categorical,
            logits=logits,
            of_categories=of_categories,
            normal=self.normal,
            statements=statements,
            has_limits=any(Name("padded") in statement.names for statement in statements),
            columns=columns.declarations.values(),
        )

    def _statement(self, node: Node) -> Code:
        predictor = self.columns.predictor(node, {})
        if node in self.structure.nonnormal:
            return self.columns.statement(node, predictor, logits=self.columns.logits(node, {}))
        y, mean = self.columns.observed(node, predictor)
        statement = macros("textbook/normal").univariate(y, mean, self.columns.observed_sd(node))
        return self.columns.with_rows(node, statement)


def _are_separate(structure: Structure, factor: Node | None) -> bool:
    """Whether each normal outcome is a regression of its own on known variables and the factor."""
    equations = [structure.system[node] for node in structure.normal_outcomes()]
    parents = {parent for equation in equations for parent in equation.parents}
    return (
        all(parent == factor or structure.is_known(parent) for parent in parents)
        and all(structure.has_variance(equation.node) and not equation.covariances for equation in equations)
        and all(len(loop) == 1 for loop in structure.order)
    )


def moderators_of(structure: Structure, factor: Node | None) -> list[Node]:
    """The known variables that multiply a latent other than the factor."""
    terms = [term for term in structure.nonlinear(structure.normal()) if set(structure.unknown(term)) != {factor}]
    return list(dict.fromkeys(node for term in terms for node in term.factors if structure.is_known(node)))


def _of_rows(structure: Structure) -> list[Node]:
    """The moderators of variances and covariances."""
    effects = (structure.spec.rows[index].moderation for own in structure.spec.varying.values() for index in own)
    return [Node(name) for one in effects if one for name in one.by]


def _has_spline(structure: Structure, nodes: list[Node], factor: Node) -> bool:
    """Whether these equations hold a smooth of the factor, which needs it as a vector."""
    return any(term.smooth and factor in term.factors for node in nodes for term in structure.system[node].terms)
