"""Columns of the data under their own names, and the densities of the non-normal outcomes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import ROW_LEVEL, Node
from semstan.stan.algebra import ONE, Sum, total, vector
from semstan.stan.code import Code, lines
from semstan.stan.expressions import Expression, Name, Operand, array_of, at, call, expression, infix, joined, span
from semstan.stan.functions import functions_called
from semstan.stan.parameters.cells import Cells
from semstan.stan.splines import term_value
from semstan.stan.templates import macros
from semstan.stan.varying import Varying

type Source = Callable[[Rows], Any]


def size_of(level: int) -> str:
    """The name of a level's number of units."""
    return {ROW_LEVEL: "N", ROW_LEVEL + 1: "J"}.get(level, f"J_{level}")


class Columns:
    """Declares each column when the program first asks for it, with `suffix` at the end of its name.

    `size` names the number of units: rows, clusters, or their completions.
    """

    def __init__(self, cells: Cells, size: Name | str, suffix: Name | str = "") -> None:
        self.structure, self.spec, self.cells, self.size, self.suffix = cells.structure, cells.spec, cells, size, suffix
        self.declarations: dict[Name, Code] = {}
        self._sources: dict[Name, Source] = {}
        self._write = macros("columns")
        self.varying = Varying(cells, self.declare, self.known)
        self.weight = ONE  # of each unit in the statements

    def data(self, rows: Rows) -> dict[Any, Any]:
        return {name: source(rows) for name, source in self._sources.items()}

    def name(self, column: str) -> Name:
        return Name(column, (self.size, column))

    def declare(self, macro: Callable[..., Code], column: str, *sources: Source, **more: Any) -> list[Name]:
        """Data made from a column: one variable for each source, and for each line of `macro(name, size, suffix)`."""
        declarations = macro(self.name(column), self.size, self.suffix, **more).split()
        for declaration, source in zip(declarations, sources, strict=True):
            self.declarations[declaration.name], self._sources[declaration.name] = declaration, source
        return [declaration.name for declaration in declarations]

    def weigh(self, level: int) -> None:
        """Declare the sampling weights of a level's units, and put them into the statements."""
        declaration = macros("weights").declaration(self.size)
        self.weight = vector(*self.declare(lambda *_: declaration, "", lambda rows: rows.unit_weights(level)))

    def known(self, node: Node) -> Sum:
        """A complete column as it enters equations."""
        macro = self._write.values if self.spec.family_at(node).discrete else self._write.reals
        if node.name in self.structure.incomplete:  # only at skipped occasions, where nothing depends on it
            return vector(*self.declare(macro, node.name, lambda rows: np.nan_to_num(rows.predictor(node.name))))
        return vector(*self.declare(macro, node.name, lambda rows: rows.predictor(node.name)))

    def observed(self, node: Node, predictor: Sum) -> tuple[Expression, Expression]:
        """An outcome's values and their predictor, for the units that have a value."""
        name, family = node.name, self.spec.family_at(node)
        mean = predictor.filled(self.size) if family.ordinal else predictor
        if name not in self.structure.incomplete:
            macro = self._write.integers if family.discrete else self._write.reals
            return self.declare(macro, name, lambda rows: rows.column(name))[0], mean
        y, places = self._observed(node, lambda rows: np.flatnonzero(_has(rows, name)) + 1)
        return y, at(mean, places) if predictor.is_vector or family.ordinal else mean

    def to_impute(self, node: Node) -> list[Name]:
        """A column's observed values, its number of missing ones, and the index that merges the two in row order."""
        return self._observed(
            node,
            lambda rows: (~_has(rows, node.name)).sum(),
            lambda rows: np.argsort(np.argsort(~_has(rows, node.name), kind="stable")) + 1,
            imputed=True,
        )

    def filled(self, node: Node) -> Expression:
        """An outcome with its smallest value, which has a finite density, in place of each missing one."""
        name, ordinal, write = node.name, self.spec.family_at(node).ordinal, self._write

        def values(rows: Rows) -> Any:
            smallest = np.nan_to_num(np.fmin.reduce(rows.dataset.column(name)), nan=1)
            return np.nan_to_num(rows.column(name), nan=smallest)

        if name in self.structure.incomplete:
            return self.declare(write.filled_integers if ordinal else write.filled_reals, name, values)[0]
        return self.declare(write.categories if ordinal else write.reals, name, values)[0]

    def given(self, node: Node) -> Sum:
        """1 where an outcome is observed, and 0 where it is missing."""
        if node.name not in self.structure.incomplete:
            return ONE
        return vector(*self.declare(self._write.given, node.name, lambda rows: _has(rows, node.name)))

    def side(self, node: Node) -> Sum:
        """-1 where an outcome is censored at its lower limit, 1 at its upper, and else 0."""
        family = self.spec.family_at(node)
        declared = self.declare(self._write.side, node.name, lambda rows: family.side(rows.column(node.name)))
        return vector(*declared)

    def lacking(self, node: Node) -> Sum:
        return vector(*self.declare(self._write.lacking, node.name, lambda rows: ~_has(rows, node.name)))

    def observed_sd(self, node: Node) -> Operand:
        """A continuous outcome's scale, for the units that have a value."""
        sd = self.varying.sd(node)
        return self.observed(node, sd)[1] if sd.is_vector else sd

    def is_moderated(self, node: Node) -> bool:
        """Whether an outcome's scale or thresholds differ between rows."""
        return self.varying.in_block([node]) or self.varying.has_thresholds(node)

    def answers(self, node: Node) -> Expression:
        """An ordinal item's categories, with one past the last where it is missing."""
        if node.name not in self.structure.incomplete:
            return self.filled(node)
        missing = len(self.spec.categories[node.name]) + 1
        return self.declare(self._write.answers, node.name, lambda rows: rows.answers(node.name), missing=missing)[0]

    def predictor(self, node: Node, values: Mapping[Node, Sum]) -> Sum:
        """Given a value for each of its variables that is not known."""
        return linear_predictor(self.cells, node, lambda factor: values.get(factor) or self.known(factor))

    def logits(self, node: Node, values: Mapping[Node, Sum]) -> list[Sum]:
        """The predictors of an outcome's logits, likewise."""
        return [self.predictor(own.node, values) for own in self.cells.system[node].logits]

    def named_logits(self, node: Node, logits: Sequence[Sum], code: list[Code]) -> list[Sum]:
        """Each under a name that is defined in `code`, since stanli evaluates an argument at each use."""
        write, found = macros("families").logit_predictor, []
        for own, value in zip(self.cells.system[node].logits, logits, strict=True):
            code.append(write(self.cells.variable(own.node), self.size, self.suffix, value.filled(self.size)))
            found.append(vector(code[-1].name))
        return found

    def statement(self, node: Node, predictor: Sum, imputed: Sum | None = None, logits: Sequence[Sum] = ()) -> Code:
        """A non-normal outcome's sampling statement: for its observed values, or else for its `imputed` column."""
        family, write = self.spec.family_at(node), macros("families")
        if self.weight != ONE or not hasattr(write, family.name) or (family.ordinal and self.is_moderated(node)):
            return self._sum_of_log_p(node, predictor, imputed, logits)
        y, mean = (imputed, predictor) if imputed else self.observed(node, predictor)
        arguments: Sequence[object]
        arguments = self._standardized(node, mean) if family.ordinal else (mean, *family_parameters(self.cells, node))
        if self.is_moderated(node):
            arguments = (mean, self.varying.sd(node) if imputed else self.observed_sd(node), *arguments[2:])
        return self._finished(node, y, getattr(write, family.name)(y, *arguments))

    def fast_statement(self, node: Node, predictor: Sum, logits: Sequence[Sum] = ()) -> Code:
        """The same density. Stan's ordered distributions work row by row, at three times the cost of our functions."""
        name, family = node.name, self.spec.family_at(node)
        if not family.ordinal:
            return self.statement(node, predictor, logits=logits)
        # An outlying covariate can put an answer so far out that only the slower `_log_p` has a density for it.
        # A logit has no such limit, which the large data of extended models make use of.
        only_latents = all(map(self.spec.is_latent, self.structure.system[node].parents))
        is_in_reach = only_latents or (self.structure.is_extended and family.name == "logit")
        if (
            self.weight != ONE
            or self.is_moderated(node)
            or not (is_in_reach and functions_called([joined(family.name, "_answers")]))
        ):
            return self._sum_of_log_p(node, predictor)
        answers = np.arange(1, len(self.spec.categories[name]) + 1)
        order, ends = self.declare(
            self._write.by_answer,
            name,
            lambda rows: np.argsort(rows.column(name), kind="stable") + 1,
            lambda rows: (rows.column(name)[:, None] <= answers).sum(axis=0),
            categories=len(answers),
        )
        standardized = self._standardized(node, predictor.filled(self.size))
        return macros("families").by_answer(family.name, *standardized, order, ends)

    def known_statement(self, node: Node) -> Code:
        """The same for an outcome whose predictors are all known."""
        return self.fast_statement(node, self.predictor(node, {}), self.logits(node, {}))

    def log_p(self, node: Node, predictor: Operand, imputed: Sum | None = None, logits: Sequence[Sum] = ()) -> Sum:
        """An outcome's log density for each unit, which is 0 where it is missing; or else that of `imputed`."""
        family, y = self.spec.family_at(node), imputed or self.filled(node)
        function = f"{family.name}_log_p"
        if self._has_binary_form(node):
            function = f"{family.name}_binary_log_p"
            above = infix(predictor, "-", self.cells[self.structure.system[node].thresholds[0]])
            arguments = [y, self._scaled(node, above)]
        elif family.cumulative:
            cuts = call("padded", self.cells.thresholds(node))
            limits: list[Expression] = [at(ends, y) for ends in (cuts, at(cuts, span(2)))]
            if self.varying.has_thresholds(node):
                limits = [vector(one) + shift for one, shift in zip(limits, self.varying.around(node, y), strict=True)]
            arguments = [self._scaled(node, infix(limit, "-", predictor)) for limit in limits]
        elif family.ordinal and self.varying.has_thresholds(node):
            by_row = (self.varying.threshold(row).filled(self.size) for row in self.structure.system[node].thresholds)
            function, arguments = f"{family.name}_moderated_log_p", [y, expression(predictor), array_of(by_row)]
        elif family.ordinal:
            arguments = [y, expression(predictor), self.cells.thresholds(node)]
        else:
            own = family_parameters(self.cells, node)
            if family.has_scale and not family.additive:
                own[0] = self.varying.sd(node)
            assert len(logits) == len(self.cells.system[node].logits)
            others = [one if family.additive else one.filled(self.size) for one in (*own, *logits)]
            arguments = [y, *([self.side(node)] if family.limits else [])]
            arguments += [expression(predictor), *others] if family.has_equation else [array_of(others)]
        return (ONE if imputed else self.given(node)) * vector(call(function, *arguments))

    def _has_binary_form(self, node: Node) -> bool:
        """With one threshold a link's cdf is the probability itself, at a third of the cost of an interval's."""
        family = self.spec.family_at(node)
        is_binary = family.cumulative and len(self.spec.categories[node.name]) == 2
        has_function = is_binary and functions_called([joined(family.name, "_binary_log_p")])
        return bool(has_function) and not self.varying.has_thresholds(node)

    def _sum_of_log_p(self, node: Node, predictor: Sum, imputed: Sum | None = None, logits: Sequence[Sum] = ()) -> Code:
        name, write = self.cells.variable(node, "_predictor"), macros("families")
        before = [*self.varying.order_checks(node)]
        log_p = self.weight * self.log_p(node, name, imputed, self.named_logits(node, logits, before))
        if self.spec.family_at(node).has_equation:
            code = write.sum_of_log_p(name, self.size, predictor.filled(self.size), log_p)
        else:
            code = write.added(log_p)
        return lines([*before, code]) if before else code

    def _observed(self, node: Node, *sources: Source, imputed: bool = False) -> list[Name]:
        name, discrete = node.name, self.spec.family_at(node).discrete
        sources = lambda rows: _has(rows, name).sum(), lambda rows: self._coded(rows, name)[_has(rows, name)], *sources
        return self.declare(self._write.observed, name, *sources, discrete=discrete, imputed=imputed)[1:]

    def _coded(self, rows: Rows, name: str) -> Any:
        """A column as its sampling statement takes it."""
        return rows.column(name)

    def _may_be_empty(self, node: Node) -> bool:
        return node.name in self.structure.incomplete

    def _finished(self, node: Node, y: Expression, statement: Code) -> Code:
        """A sampling statement with the remark and the condition that it may need."""
        family, write = self.spec.family_at(node), macros("families")
        if family.ordinal and self.cells.sd(node) != ONE:
            statement = write.rescaled(statement)
        guarded = self.cells.grouped and family.discrete and self._may_be_empty(node)
        return write.unless_empty(y, statement) if guarded else statement

    def _standardized(self, node: Node, predictor: Operand) -> tuple[Expression, Expression]:
        """An ordinal item's predictor and thresholds, in units of its scale."""
        return self._scaled(node, predictor), self._scaled(node, self.cells.thresholds(node))

    def _scaled(self, node: Node, value: Operand) -> Expression:
        scale = self.varying.sd(node)
        return expression(value) if scale == ONE else infix(value, "./" if scale.is_vector else "/", scale)


def linear_predictor(cells: Cells, node: Node, value: Callable[[Node], Sum]) -> Sum:
    """An equation without its residual."""
    equation = cells.system[node]
    terms = (term_value(cells, term, value) for term in equation.terms)
    return cells[equation.intercept] + total(terms)


def family_parameters(cells: Cells, node: Node) -> list[Sum]:
    """The arguments of a family's Stan function after the outcome and its predictor: any scale, and any `extra`."""
    family = cells.spec.family_at(node)
    scale = [cells.sd(node)] if family.has_scale else []
    return [*scale, cells[cells.system[node].extra]] if family.extra else scale


def _has(rows: Rows, name: str) -> Any:
    return np.isfinite(rows.column(name))
