"""The implied mean and covariance in a textbook's matrices: Sigma = Lambda * Phi * Lambda' + Theta."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from semstan.ir.equations import Equations, Term
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, product, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at, call, row_of
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import indices
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.coefficients import Coefficients
from semstan.stan.plain.cells import PlainCells
from semstan.stan.splines import term_value
from semstan.stan.templates import macros, render

LARGE_SD = 1000  # Stan calls a matrix symmetric to within 1e-8, which rounding exceeds from covariances of about 1e7


class ImpliedMoments(Regression):
    """The targets have the mean `mu + Pi * known` and the covariance matrix `Sigma`.

    In a product with an unknown, each `given` variable counts as a number, so that the product becomes a slope or an
    intercept. A matrix of one column is a vector, and one of one entry a real.
    """

    def __init__(
        self,
        cells: Cells,
        nodes: Sequence[Node],
        targets: Sequence[tuple[Node, ...]],
        suffix: str = "",
        given: Mapping[Node, Sum] | None = None,
    ) -> None:
        self.given = given or {}
        super().__init__(cells, nodes, targets, suffix)

    @cached_property
    def system(self) -> Equations:
        return {
            node: replace(equation, terms=[term for term in map(self._reduced, equation.terms) if term.factors])
            for node, equation in self.cells.system.items()
        }

    @property
    def has_mean(self) -> bool:
        """Whether `mu` is other than 0."""
        return any(self._intercept(node) for own in (self.sources, *self.sinks) for node in own)

    def code(self, factored: bool = False, with_mean: bool = True) -> Code:
        cells, parts, write = self.cells, self._coefficients(), macros("textbook/matrices")
        p, m, q = len(self.targets), len(self.sources), len(self.known)
        direct, indirect = parts["of_known"]
        sources, names = [(node,) for node in self.sources], [node.name for node in self.sources]
        loadings = cells.vector([row[0] for row in parts["loadings"].rows]) if m == 1 else None
        on_targets = "Pi_direct" if indirect.columns else "Pi"

        def matrix(stem: str, values: Coefficients, rows: Sequence[tuple[Node, ...]], columns: list[str]) -> Code:
            name, is_row = self.name(stem), rows is sources and m == 1
            if len(columns) == 1:
                column = [row[0] for row in values.rows]
                return write.real(name, column[0]) if is_row else write.vector(name, len(rows), cells.vector(column))
            if is_row:
                return write.row_vector(name, len(columns), row_of(values.rows[0]))
            return write.matrix(name, values, rows, columns)

        sds = [cells.sd(node) for node in self._residuals if node]
        is_named = isinstance(loadings, Name)
        return render(
            "textbook/implied",
            regression=self,
            s=self.suffix,
            p=p,
            sources=names,
            predictors=self.known_labels,
            loadings=loadings if is_named else parts["loadings"] and self.name("Lambda"),
            Lambda=parts["loadings"] and not is_named and matrix("Lambda", parts["loadings"], self.targets, names),
            B=parts["paths"].columns and matrix("B", parts["paths"], sources, names),
            Phi=m > 1 and covariance_matrix(cells, self.name("Phi"), self.sources),
            variance=cells.sd(self.sources[0]) * cells.sd(self.sources[0]) if m == 1 else ONE,
            Theta=any(self._residuals)
            and covariance_matrix(cells, self.name("Theta" if m else "Sigma"), self._residuals),
            unique=m == 1 and all(node and not cells.block_of(node) for node in self._residuals) and cells.vector(sds),
            in_Phi=[node for target in self.targets for node in target if node in self.sources],
            symmetrize=m > 0 and self.structure.largest_sd > LARGE_SD,
            with_mean=with_mean,
            intercepts=parts["intercepts"],
            source_intercepts=self._intercept(self.sources[0]) if m == 1 else parts["source_intercepts"],
            Gamma=indirect.columns and matrix("Gamma", indirect, sources, self.known_labels),
            Pi=q
            and (direct.columns or not indirect.columns)
            and matrix(on_targets, direct, self.targets, self.known_labels),
        )

    def _reduced(self, term: Term) -> Term:
        """Without its given factors."""
        if len(term.factors) == 1 or not self.structure.unknown(term):
            return term
        return replace(term, factors=tuple(factor for factor in term.factors if factor not in self.given))

    def _coefficient(self, term: Term) -> Sum:
        """Its row's value times the factors that it has lost."""
        if not self.given:
            return super()._coefficient(term)
        whole = next(one for equation in self.cells.system.values() for one in equation.terms if one.row == term.row)
        given = [self.given[factor] for factor in whole.factors if factor not in self._reduced(whole).factors]
        if given and term.smooth:  # a spline takes a vector
            return scalar(at(term_value(self.cells, whole, lambda _: vector(given[0].filled(1))), 1))
        return super()._coefficient(term) * product(given)

    def _intercept(self, node: Node) -> Sum:
        numbers = (term for term in self.cells.system[node].terms if not self._reduced(term).factors)
        return super()._intercept(node) + total(map(self._coefficient, numbers))


def covariance_matrix(cells: Cells, name: str, nodes: Sequence[Node | None]) -> Code:
    """Declares that of these variables' residuals."""
    assert isinstance(cells, PlainCells)
    write = macros("textbook/matrices").covariance
    blocks = list({id(block): block for node in nodes if node and (block := cells.block_of(node))}.values())
    if len(blocks) == 1 and blocks[0].nodes == tuple(nodes):
        return write(name, len(nodes), cells.block_covariance(blocks[0]), ())
    sds = [cells.sd(node) if node else ZERO for node in nodes]
    diagonal: Expression = call("diag_matrix", call("square", cells.vector(sds)))
    filled = [
        (block.nodes, indices([*map(nodes.index, block.nodes)]), cells.block_covariance(block)) for block in blocks
    ]
    return write(name, len(nodes), call("identity_matrix", len(nodes)) if set(sds) == {ONE} else diagonal, filled)
