"""The reduced form of the linear equations: the mean, the slopes and the covariance of some target variables.

    targets = mu + Pi * known + Delta * inputs + error,    error ~ multi_normal(0, Sigma)

An input is an unknown from outside these equations: an effect of the cluster, or the sum of one equation's products.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

from semstan.data.rows import Product
from semstan.ir.equations import Equations, Term, ancestors
from semstan.ir.splines import Hinge
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, total
from semstan.stan.code import Code
from semstan.stan.expressions import Expression
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.coefficients import Coefficients
from semstan.stan.templates import macros, render

type Effects = dict[Hashable, Sum]  # by predictor: a variable, a known product, or the set of one equation's variable


class Regression:
    """Solves the equations of `nodes`. A target is one variable, or the parts of an outcome of several levels.

    The `sources` are the variables whose effects are traced along paths, as factors are. Each of the `sinks` acts on
    its own target alone, as an indicator does.
    """

    def __init__(
        self, cells: Cells, nodes: Sequence[Node], targets: Sequence[tuple[Node, ...]], suffix: str = ""
    ) -> None:
        self.structure, self.cells = cells.structure, cells
        self.nodes, self.targets, self.suffix = list(nodes), list(targets), suffix
        self.sources = self._sources()
        self.sinks = [[node for node in own if node in self.nodes and node not in self.sources] for own in targets]

        parts = [node for target in targets for node in target]
        used = [node for node in nodes if node in self.sources or node in parts]
        terms = [(node, term) for node in used for term in self.system[node].terms if not self._is_path(term)]
        known = (own for _, term in terms if not self.structure.unknown(term) for own, _ in term.regressors)
        unknown = [(node, term) for node, term in terms if self.structure.unknown(term)]
        outside = [node for node in parts if node not in nodes]
        outside += [term.factors[0] for _, term in unknown if len(term.factors) == 1]
        self.known: list[Product] = list(dict.fromkeys(known))
        self.cluster_effects = list(dict.fromkeys(outside))
        self.products: dict[Node, list[Term]] = {}
        for node, term in unknown:
            if len(term.factors) > 1:
                self.products.setdefault(node, []).append(term)

    @cached_property
    def system(self) -> Equations:
        return self.cells.system

    def name(self, stem: str) -> str:
        return stem + self.suffix

    @property
    def known_labels(self) -> list[str]:
        labels, hinges = [], Counter[Node]()
        for product in self.known:
            if isinstance(product, Hinge):
                hinges[product[0]] += 1
                labels.append(f"hinge {hinges[product[0]]} of {product[0].name}")
            else:
                labels.append(":".join(node.name for node in product))
        return labels

    @property
    def input_labels(self) -> list[Code]:
        write = macros("linear/matrices")
        return [*map(write.cluster_effect, self.cluster_effects), *map(write.products_of, self.products)]

    @property
    def factors(self) -> int:
        """The number of sources if the targets are independent given them, each with a residual; otherwise 0."""
        plain = all(len(own) == 1 and self.structure.has_variance(own[0]) for own in self.sinks)
        return len(self.sources) if plain and not any(self.cells.block_of(own[0]) for own in self.sinks) else 0

    def code(self, factored: bool = False) -> Code:
        """With `factored`, `common` and `unique` take the place of Sigma = common * common' + diag(unique^2)."""
        cells, sds = self.cells, [self.cells.sd(node) for node in self.sources]
        parts, residual_root, one_factor = self._coefficients(), self._root("L_Theta", self._residuals), None
        if len(sds) == 1 and not (factored or residual_root):
            loadings = cells.vector([row[0] for row in parts["loadings"].rows])
            one_factor = {"loadings": loadings, "sd": sds[0], "intercept": self._intercept(self.sources[0])}
        return render(
            "linear/regression",
            factored=factored,
            one_factor=one_factor,
            source_root=self._root("L_Phi", self.sources),
            source_sds=cells.vector(sds) if any(sd != ONE for sd in sds) else None,
            residual_root=residual_root,
            unique=cells.vector([cells.sd(node) if node else ZERO for node in self._residuals]),
            any_residual=any(self._residuals),
            **parts,
        )

    @property
    def _residuals(self) -> list[Node | None]:
        """For each target, the variable whose residual acts on it alone."""
        return [next((node for node in own if self.cells.sd(node)), None) for own in self.sinks]

    def _coefficients(self) -> dict[str, Any]:
        """The matrices of direct effects, and the vectors of intercepts."""
        on_sources = [self._direct_effects([node]) for node in self.sources]
        on_targets = [self._direct_effects(own) for own in self.sinks]
        for effects, target, sinks in zip(on_targets, self.targets, self.sinks, strict=True):
            for node in set(target).difference(sinks):
                effects[node] += ONE
        loadings, paths = self._matrix(on_targets, self.sources), self._matrix(on_sources, self.sources)
        is_path_model = bool(paths.columns) and [(node,) for node in self.sources] == self.targets
        inputs: list[Hashable] = [*self.cluster_effects, *(frozenset([node]) for node in self.products)]
        return {
            "regression": self,
            "loadings": loadings if self.sources and not is_path_model else None,
            "paths": paths,
            "intercepts": self._intercepts(self.sinks),
            "source_intercepts": self._intercepts([[node] for node in self.sources]),
            "of_known": (self._matrix(on_targets, self.known), self._matrix(on_sources, self.known)),
            "of_inputs": (self._matrix(on_targets, inputs), self._matrix(on_sources, inputs)),
        }

    def _coefficient(self, term: Term) -> Sum:
        return self.cells.coefficient(term)

    def _intercept(self, node: Node) -> Sum:
        return self.cells[self.system[node].intercept]

    def _sources(self) -> list[Node]:
        """The variables that predict others or enter several targets, and those whose residuals covary with theirs."""
        parts = [node for target in self.targets for node in target]
        predictors = {t.factors[0] for node in self.nodes for t in self.system[node].terms if self._is_path(t)}
        if predictors and set(parts) == set(self.nodes) and all(len(target) == 1 for target in self.targets):
            return parts  # a path model, which reads best as one system
        sources = predictors | {node for node in self.nodes if parts.count(node) != 1}
        sources |= {other for node in sources if (block := self.cells.block_of(node)) for other in block.nodes}
        ends = {node for node in self.nodes if node in parts or self.cells.block_of(node)}
        relevant = ends.union(*(ancestors(self.system, node) for node in ends))
        return [node for node in self.nodes if node in sources and node in relevant]

    def _is_path(self, term: Term) -> bool:
        return len(term.factors) == 1 and term.factors[0] in self.nodes

    def _direct_effects(self, summands: Sequence[Node]) -> Effects:
        """On the sum of these variables."""
        effects: Effects = defaultdict(Sum)
        for node in summands:
            for term in self.system[node].terms:
                if term in self.products.get(node, ()):
                    effects[frozenset([node])] = ONE
                elif self._is_path(term) or self.structure.unknown(term):
                    effects[term.factors[0]] += self._coefficient(term)
                else:
                    for product, weight in term.regressors:
                        effects[product] += self._coefficient(term) * (ONE if weight is None else self.cells[weight])
        return effects

    def _matrix(self, effects: Sequence[Effects], predictors: Sequence[Hashable]) -> Coefficients:
        return Coefficients.of(self.cells, [[own.get(one, ZERO) for one in predictors] for own in effects])

    def _intercepts(self, sums: Sequence[Sequence[Node]]) -> Expression | None:
        values = [total(map(self._intercept, summands)) for summands in sums]
        return self.cells.vector(values) if any(values) else None

    def _root(self, stem: str, nodes: Sequence[Node | None]) -> Code:
        """A root of the covariance matrix of these variables' residuals, if any of them covary."""
        covary = any(node and self.cells.block_of(node) for node in nodes)
        return self.cells.root(self.name(stem), nodes) if covary else Code()
