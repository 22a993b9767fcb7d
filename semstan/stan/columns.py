"""Columns of the data under their own names, and the statements for outcomes that are not normal."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, product, total, vector
from semstan.stan.cells import Cells
from semstan.stan.declarations import Declaration


class Columns:
    """Declares each column when the program first asks for it, with `suffix` at the end of its name.

    `size` is the number of units: rows, clusters, or their completions.
    """

    def __init__(self, cells: Cells, size: str, suffix: str = "") -> None:
        self.structure, self.cells, self.size, self.suffix = cells.structure, cells, size, suffix
        self.declarations: dict[str, Declaration] = {}
        self._sources: dict[str, Callable[[Rows], Any]] = {}

    def data(self, rows: Rows) -> dict[str, Any]:
        return {name: source(rows) for name, source in self._sources.items()}

    def declare(self, kind: str, column: str, suffix: str, source: Callable[[Rows], Any], remark: str = "") -> str:
        name = self.cells.names(column + suffix + self.suffix, key=(self.size, column))
        self.declarations.setdefault(name, Declaration(kind, name, remark))
        self._sources[name] = source
        return name

    def known(self, node: Node) -> Sum:
        """A complete column as it enters equations."""
        family = self.structure.family(node)
        suffix = "_value" if family and family.discrete else ""
        return vector(self.declare(f"vector[{self.size}]", node.name, suffix, lambda rows: rows.predictor(node.name)))

    def observed(self, node: Node) -> tuple[str, str]:
        """An outcome's values without its holes, and the index of their rows, which is empty if there are no holes."""
        name, size, index = node.name, self.size, ""
        if name in self.structure.incomplete:
            size = self.declare("int<lower=0>", name, "_n", lambda rows: int(np.isfinite(rows.column(name)).sum()))
            places = lambda rows: np.flatnonzero(np.isfinite(rows.column(name))) + 1  # noqa: E731
            index = f"[{self.declare(f'array[{size}] int', name, '_rows', places, 'where it was observed')}]"
        family = self.structure.family(node)
        kind = f"array[{size}] int" if family and family.discrete else f"vector[{size}]"

        def present(rows: Rows) -> Any:
            column = rows.column(name)
            return column[np.isfinite(column)].astype(int if kind.startswith("array") else float)

        return self.declare(kind, name, "_seen" * bool(index), present), index

    def without_holes(self, node: Node) -> tuple[str, str, str]:
        """A column's values, the number of its holes, and the order that puts values and then holes in their rows."""
        name = node.name
        holes = lambda rows: np.isnan(rows.column(name))  # noqa: E731
        seen = self.declare("int<lower=0>", name, "_n", lambda rows: int((~holes(rows)).sum()))
        order = lambda rows: np.argsort(np.argsort(holes(rows), kind="stable")) + 1  # noqa: E731
        return (
            self.declare(f"vector[{seen}]", name, "_seen", lambda rows: rows.column(name)[~holes(rows)]),
            self.declare("int<lower=0>", name, "_holes", lambda rows: int(holes(rows).sum())),
            self.declare(f"array[{self.size}] int", name, "_order", order),
        )

    def predictor(self, node: Node, values: Mapping[Node, Sum]) -> Sum:
        """An equation without its residual, given a value for each of its factors that is not known."""
        equation = self.structure.system[node]
        terms = (
            self.cells.coefficient(term) * product(values.get(f) or self.known(f) for f in term.factors)
            for term in equation.terms
        )
        return self.cells[equation.intercept] + total(terms)

    def statement(self, node: Node, predictor: Sum, whole: Sum | None = None) -> str:
        """The sampling statement of an outcome with a family: for its observed values, or else for `whole`."""
        family, scale = self.structure.family(node), self.cells.sd(node)
        assert family is not None
        y, index = (str(whole), "") if whole else self.observed(node)
        mean = predictor.filled(self.size) if family.ordinal else str(predictor)
        mean = f"({mean}){index}" if index and (predictor.is_vector or family.ordinal) else mean
        mean, thresholds = self._standardized(node, mean) if family.ordinal else (mean, "")
        extra = self.cells[self.structure.system[node].extra]
        statement = family.statement.format(y=y, predictor=mean, thresholds=thresholds, scale=scale, extra=extra) + ";"
        # A group may lack the variable altogether, and stanli takes an empty slice of integers for reals.
        return (
            f"if (size({y}) > 0) {{\n{statement}\n}}" if index and self.cells.grouped and family.discrete else statement
        )

    def fast_statement(self, node: Node, predictor: Sum) -> str:
        """Stan's ordered distributions work row by row, at three times the cost of our vector functions."""
        family = self.structure.family(node)
        if not (family and family.ordinal):
            return self.statement(node, predictor)
        if all(self.structure.spec.is_latent(parent) for parent in self.structure.system[node].parents):
            return f"target += {self._by_answer(node, family.name, predictor)};"
        # An outlying covariate can put an answer so far out that only this slower way has a density for it.
        name = self.cells.variable(node, "_predictor")
        return f"vector[{self.size}] {name} = {predictor.filled(self.size)};\ntarget += sum({self.log_p(node, name)});"

    def _by_answer(self, node: Node, link: str, predictor: Sum) -> str:
        """With the units sorted by their answer, thresholds are scalars and the outer categories need only one."""
        name, last = node.name, len(self.structure.spec.categories[node.name])
        by_answer = lambda rows: np.argsort(rows.column(name), kind="stable") + 1  # noqa: E731
        up_to = lambda rows: (rows.column(name)[:, None] <= np.arange(1, last + 1)).sum(axis=0)  # noqa: E731
        order = self.declare(f"array[{self.size}] int", name, "_sorted", by_answer, "rows by their answer, holes last")
        ends = self.declare(f"array[{last}] int", name, "_ends", up_to, "where each answer's rows end")
        return f"{link}_answers({', '.join(map(str, self._standardized(node, predictor.filled(self.size))))}, {order}, {ends})"

    def _standardized(self, node: Node, predictor: str) -> tuple[str, str]:
        """An ordinal item's predictor and thresholds, in units of its scale."""
        scale, thresholds = self.cells.sd(node), self.cells.thresholds(node)
        if scale == ONE:
            return predictor, thresholds
        return f"({predictor}) / {scale.factor}", f"{thresholds} / {scale.factor}"

    def filled(self, node: Node) -> str:
        """An outcome with a harmless value in each hole."""
        family, name = self.structure.family(node), node.name
        holes, ordinal = name in self.structure.incomplete, family and family.ordinal
        kind, number = (f"array[{self.size}] int", int) if ordinal else (f"vector[{self.size}]", float)

        def values(rows: Rows) -> Any:
            column = rows.column(name)
            harmless = np.nan_to_num(np.fmin.reduce(rows.dataset.column(name)), nan=1)
            return np.where(np.isnan(column), harmless, column).astype(number)

        return self.declare(kind, name, "_filled" * holes, values, "holes hold any value" * holes)

    def log_p(self, node: Node, predictor: str, whole: Sum | None = None) -> str:
        """An outcome's log probability for each unit, which is 0 where it is missing; or else that of `whole`."""
        family, scale = self.structure.family(node), self.cells.sd(node)
        assert family is not None
        y = str(whole) if whole else self.filled(node)
        extra = self.cells[self.structure.system[node].extra]
        fields = {"y": y, "predictor": predictor, "scale": scale, "extra": extra, "extras": extra.filled(self.size)}
        if family.ordinal:
            cuts = f"padded({self.cells.thresholds(node)})"
            ends = {"low": f"{cuts}[{y}] - {predictor}", "high": f"{cuts}[2:][{y}] - {predictor}"}
            fields = {side: end if scale == ONE else f"({end}) / {scale.factor}" for side, end in ends.items()}
        return str((ONE if whole else self.given(node)) * vector(family.log_p.format(**fields)))

    def given(self, node: Node) -> Sum:
        """1 where an outcome has a value, and 0 in its holes."""
        name = node.name
        if name not in self.structure.incomplete:
            return ONE
        return vector(
            self.declare(f"vector[{self.size}]", name, "_given", lambda rows: 1.0 * np.isfinite(rows.column(name)))
        )
