"""The linear equations solved for some target variables: their mean, their slopes and their covariance.

    targets = mu + Pi * known + Delta * inputs + error,    error ~ multi_normal(0, Sigma)

An input is a variable from outside these equations, or the sum of one equation's nonlinear terms.
"""

from collections import defaultdict
from collections.abc import Sequence

from semstan.data.rows import Product
from semstan.ir.equations import Term, ancestors
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum
from semstan.stan.cells import Cells
from semstan.stan.declarations import Declaration
from semstan.stan.literals import indices
from semstan.stan.names import comment, listed
from semstan.stan.part import Line

LARGEST_LITERAL = 120  # cells of a matrix that is written out in full

type Entries = dict[tuple[int, int], Sum]


class Regression:
    """Each target is a sum of variables, which is one variable except for an outcome of two levels."""

    def __init__(
        self, cells: Cells, nodes: Sequence[Node], targets: Sequence[tuple[Node, ...]], suffix: str = ""
    ) -> None:
        self.structure, self.cells, self.system = cells.structure, cells, cells.system
        self.nodes, self.targets, self.suffix = list(nodes), list(targets), suffix
        self.inner = self._inner()
        self.known: list[Product] = []
        self.carried = list(dict.fromkeys(node for target in targets for node in target if node not in self.nodes))
        self.summed: dict[Node, list[Term]] = {}
        for node in self.nodes:
            for term in self.system[node].terms:
                self._classify(node, term)
        self.leaves = [[node for node in target if node in self.nodes and node not in self.inner] for target in targets]

    def name(self, stem: str) -> str:
        return stem + self.suffix

    @property
    def input_names(self) -> list[str]:
        carried = [f"the cluster's {comment(node.name)}" for node in self.carried]
        return carried + [f"the products that act on {comment(node.name)}" for node in self.summed]

    @property
    def factors(self) -> int:
        """The number of inner variables if the targets are independent given them, each with an error; else 0."""
        plain = all(len(own) == 1 and self.structure.has_variance(own[0]) for own in self.leaves)
        return len(self.inner) if plain and not any(self.cells.block_of(own[0]) for own in self.leaves) else 0

    def lines(self, factored: bool = False) -> list[Line]:
        """With `factored`, `common` and `unique` take the place of Sigma = common * common' + diag(unique^2)."""
        p, lines = len(self.targets), self._reach()
        outer = self._coefficients(self.leaves, outside=True)
        inner = self._coefficients([[node] for node in self.inner], outside=False)
        lines += self._covariance(factored)

        intercepts = [[self.cells[self.system[node].intercept] for node in own] for own in self.leaves]
        means = [sum(own, ZERO) for own in intercepts], [self.cells[self.system[node].intercept] for node in self.inner]
        mu = self._combined(*(self.cells.vector(part) if any(part) else "" for part in means))
        lines.append(Declaration(f"vector[{p}]", self.name("mu"), value=mu or f"rep_vector(0, {p})"))
        known = [comment(":".join(node.name for node in product)) for product in self.known]
        for place, (stem, columns) in enumerate((("Pi", known), ("Delta", self.input_names))):
            if columns:
                lines += self._slopes(stem, columns, outer[place], inner[place])
        return lines

    def _inner(self) -> list[Node]:
        """The variables that pass something on, with those whose residuals covary with theirs."""
        once = [node for target in self.targets for node in target]
        paths = {t.factors[0] for n in self.nodes for t in self.system[n].terms if self._is_path(t)}
        if paths and set(once) == set(self.nodes) and all(len(target) == 1 for target in self.targets):
            return once  # a path model, which reads best as one system
        inner = paths | {node for node in self.nodes if once.count(node) != 1}
        inner |= {other for node in inner if (block := self.cells.block_of(node)) for other in block.nodes}
        ends = {node for node in self.nodes if node in once or self.cells.block_of(node)}
        reached = ends.union(*(ancestors(self.system, node) for node in ends))
        return [node for node in self.nodes if node in inner and node in reached]

    def _is_path(self, term: Term) -> bool:
        return len(term.factors) == 1 and term.factors[0] in self.nodes

    def _classify(self, node: Node, term: Term) -> None:
        if self._is_path(term) or not (node in self.inner or any(node in target for target in self.targets)):
            return
        if not self.structure.unknown(term):
            self.known += [tuple(sorted(term.factors))] * (tuple(sorted(term.factors)) not in self.known)
        elif len(term.factors) == 1:
            self.carried += [term.factors[0]] * (term.factors[0] not in self.carried)
        else:
            self.summed.setdefault(node, []).append(term)

    def _coefficients(self, rows: list[list[Node]], outside: bool) -> tuple[Entries, Entries]:
        """The direct effects of the known predictors and of the inputs."""
        known: Entries = defaultdict(Sum)
        inputs: Entries = defaultdict(Sum)
        for row, own in enumerate(rows):
            for node in own:
                for term in self.system[node].terms:
                    if self._is_path(term):
                        continue
                    if not self.structure.unknown(term):
                        known[row, self.known.index(tuple(sorted(term.factors)))] += self.cells.coefficient(term)
                    elif len(term.factors) == 1:
                        inputs[row, self.carried.index(term.factors[0])] += self.cells.coefficient(term)
                if node in self.summed:
                    inputs[row, len(self.carried) + list(self.summed).index(node)] = ONE
            for node in self.targets[row] if outside else ():
                if node not in self.nodes:
                    inputs[row, self.carried.index(node)] += ONE
        return known, inputs

    def _paths(self, rows: Sequence[Sequence[Node]]) -> Entries:
        entries: Entries = defaultdict(Sum)
        for row, own in enumerate(rows):
            for term in (term for node in own for term in self.system[node].terms if self._is_path(term)):
                entries[row, self.inner.index(term.factors[0])] += self.cells.coefficient(term)
        return entries

    def _reach(self) -> list[Line]:
        """Define what a unit added to each inner equation does to each target, and keep its name in `self.reach`."""
        self.reach, lines = "", list[Line]()
        names = [comment(node.name) for node in self.inner]
        paths = self._paths([[node] for node in self.inner])
        if self.inner and not (paths and [(node,) for node in self.inner] == self.targets):
            entries = self._paths(self.leaves)
            for row, target in enumerate(self.targets):
                entries |= {(row, self.inner.index(node)): ONE for node in target if node in self.inner}
            self.reach = self.name("Lambda")
            lines += self._matrix(self.reach, self._target_names, names, entries, "Loadings")
        if paths:
            lines += self._matrix(self.name("B"), names, names, paths, "Paths")
            solve = f"identity_matrix({len(names)}) - {self.name('B')}"
            value = f"{self.reach} / ({solve})" if self.reach else f"inverse({solve})"
            self.reach = self.name("total")
            remark = "effects along all paths"
            lines.append(Declaration(f"matrix[{len(self.targets)}, {len(names)}]", self.reach, remark, value))
        return lines

    def _covariance(self, factored: bool) -> list[Line]:
        p, cells, lines, common = len(self.targets), self.cells, list[Line](), ""
        if any(map(cells.block_of, self.inner)):
            lines += cells.root(self.name("L_Phi"), self.inner, f"Cholesky factor for {listed(self.inner)}")
            common = f"{self.reach} * {self.name('L_Phi')}"
        elif self.inner:
            sds = [cells.sd(node) for node in self.inner]
            common = self.reach if set(sds) == {ONE} else f"diag_post_multiply({self.reach}, {cells.vector(sds)})"
        noisy = [next((node for node in own if cells.sd(node)), None) for own in self.leaves]
        unique = cells.vector([cells.sd(node) if node else ZERO for node in noisy])
        if factored:
            lines.append(Declaration(f"matrix[{p}, {len(self.inner)}]", "common", value=common))
            return [*lines, Declaration(f"vector[{p}]", "unique", "Sigma = common * common' + diag(unique^2)", unique)]
        value = f"tcrossprod({common})" if common else ""
        if any(node and cells.block_of(node) for node in noisy):
            lines += cells.root(self.name("L_Theta"), noisy, "Cholesky factor of the residual covariance")
            value = f"{value} + tcrossprod({self.name('L_Theta')})".removeprefix(" + ")
        elif any(noisy) or not value:
            value = f"add_diag({value}, square({unique}))" if value else f"diag_matrix(square({unique}))"
        return [*lines, Declaration(f"matrix[{p}, {p}]", self.name("Sigma"), "the implied covariance", value)]

    def _slopes(self, stem: str, columns: list[str], outer: Entries, inner: Entries) -> list[Line]:
        if not inner:
            return self._matrix(self.name(stem), self._target_names, columns, outer, "Slopes")
        direct, passed = self.name(f"{stem}_direct"), self.name("Gamma" if stem == "Pi" else "Entry")
        lines = self._matrix(direct, self._target_names, columns, outer, "Direct slopes") if outer else []
        lines += self._matrix(passed, [comment(node.name) for node in self.inner], columns, inner, "Slopes")
        value = self._combined(direct if outer else "", passed)
        return [*lines, Declaration(f"matrix[{len(self.targets)}, {len(columns)}]", self.name(stem), value=value)]

    def _combined(self, direct: str, passed: str) -> str:
        return " + ".join(filter(None, (direct, passed and f"{self.reach} * {passed}")))

    @property
    def _target_names(self) -> list[str]:
        return [comment(target[0].name) if target else "(no part at this level)" for target in self.targets]

    def _matrix(self, name: str, rows: list[str], columns: list[str], entries: Entries, meaning: str) -> list[Line]:
        kind, remark = f"matrix[{len(rows)}, {len(columns)}]", f"// {meaning}. Columns: {', '.join(columns)}"
        if len(rows) * len(columns) <= LARGEST_LITERAL and len(rows) <= 24:
            table = [", ".join(str(entries.get((i, j), ZERO)) for j in range(len(columns))) for i in range(len(rows))]
            ends = [","] * (len(rows) - 1) + ["];"]
            return [
                remark,
                f"{kind} {name} = [",
                *(f"[{t}]{end}  // {r}" for t, end, r in zip(table, ends, rows, strict=True)),
            ]
        lines: list[Line] = [remark, f"{kind} {name} = rep_matrix(0, {len(rows)}, {len(columns)});"]
        for j, column in enumerate(columns):
            if filled := sorted(i for i, place in entries if place == j):
                values = self.cells.vector([entries[i, j] for i in filled])
                lines.append(f"{name}[{indices(filled)}, {j + 1}] = {values};  // {column}")
        return lines
