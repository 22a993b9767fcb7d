"""The textbook program: every latent variable is there for each person or cluster, with one statement per equation."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from semstan.errors import SemstanError
from semstan.ir.equations import ancestors, causal_order, residual_blocks
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.priors.typical import Typical
from semstan.stan.algebra import ONE, ZERO, Atom, Sum, appended, matrix_of, product, scalar, total, vector
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.evidence import evidence
from semstan.stan.names import identifiers, listed
from semstan.stan.part import text
from semstan.stan.plans.plan import Plan
from semstan.stan.rows import Rows
from semstan.stan.solving import solutions, solved_by
from semstan.stan.structure import Structure

SIZES = {WITHIN: "N", BETWEEN: "J"}
SAMPLES_ALL = "This model has no faster plan than to sample its latent variables, each in standardized form."


class ConditionalPlan(Plan):
    description = (
        "This is the conditional form: latent variables are sampled, for each row of the data or each cluster."
    )

    def __init__(self, structure: Structure, latent_covariance: str, for_teaching: bool) -> None:
        self.structure, self.cells, self.system = structure, structure.cells, structure.system
        if not for_teaching:
            self.description = SAMPLES_ALL
        self.latent_covariance, self.for_teaching = latent_covariance, for_teaching
        self.columns = {level: Columns(structure, size) for level, size in SIZES.items()}
        self.solved = solved_by(structure)
        self.loops = [loop for loop in causal_order(self.system) if len(loop) > 1]
        self._unknowns: dict[str, Declaration] = {}
        self._typical: dict[str, tuple[Node, ...] | tuple[float, float]] = {}
        self._derived: dict[str, Declaration] = {}
        self._values: dict[Node, Sum] = {}
        self._jacobians: list[str] = []

        order = [node for loop in causal_order(self.system) for node in loop]
        blocks = sorted(
            residual_blocks(self.system), key=lambda block: (structure.is_outcome(block[0]), order.index(block[0]))
        )
        hidden = [line for block in blocks if not structure.is_outcome(block[0]) for line in self._block(block)]
        seen = [
            line
            for block in sorted(blocks, key=self._place)
            if structure.is_outcome(block[0])
            for line in self._block(block)
        ]
        for declarations, jacobian in solutions(structure, self.solved, self._residual, SIZES):
            self._derived |= {declaration.name: declaration for declaration in declarations}
            self._jacobians += [f"{jacobian}  // for computing {declarations[-1].name} from the data"] * bool(jacobian)
        self._jacobians += map(self._loop, self.loops)
        sections = {"// Latent variables": hidden, "// Observed variables": seen, "// Jacobians": self._jacobians}
        self.code = text(line for title, lines in sections.items() if lines for line in (title, *lines, ""))

        uses = {name: sorted(identifiers(d.value) & set(self._derived)) for name, d in self._derived.items()}
        self.derived = [self._derived[name] for name in TopologicalSorter(uses).static_order()]
        self.parameters = list(self._unknowns.values())
        clusters = [
            Declaration("int<lower=1>", "J", "clusters"),
            Declaration("array[N] int<lower=1>", "cluster", "of each row"),
        ]
        self.declarations = [
            Declaration("int<lower=1>", "N", "rows"),
            *clusters * structure.spec.two_level,
            *(declaration for columns in self.columns.values() for declaration in columns.declarations.values()),
        ]

    def data(self, rows: Rows, guide: None, nodes: int) -> dict[str, Any]:
        values = {"N": len(rows), **self.columns[WITHIN].data(rows)}
        if self.structure.spec.two_level:
            clusters = rows.one_per_cluster
            values |= {"J": len(clusters), "cluster": rows.cluster + 1, **self.columns[BETWEEN].data(clusters)}
        return values

    def typical(self, typical: Typical) -> Mapping[str, tuple[Any, Any]]:
        found: dict[str, tuple[Any, Any]] = {}
        for name, like in self._typical.items():
            nodes = [node for node in like if isinstance(node, Node)]
            if len(nodes) == 1:
                parts = (
                    [n for n in self.system if n.name == nodes[0].name]
                    if self.structure.is_outcome(nodes[0])
                    else nodes
                )
                found[name] = sum(typical.mean[part] for part in parts), typical.scale[nodes[0]] / 2
            else:
                found[name] = (
                    (0.0, np.array([typical.scale[node] / 2 for node in nodes])) if nodes else (like[0], like[1])
                )
        return found

    @property
    def latents(self) -> Mapping[Node, str]:
        kept = [node for node in self.system if not self.structure.is_outcome(node)] if self.for_teaching else []
        return {node: self.cells.variable(node) for node in kept}

    def _place(self, block: tuple[Node, ...]) -> int:
        return list(self.system).index(block[0])

    def _sample(
        self, kind: str, name: str, remark: str, like: tuple[Node, ...] | tuple[float, float] = (0.0, 1.0)
    ) -> str:
        self._unknowns[name], self._typical[name] = Declaration(kind, name, remark), like
        return name

    def _define(self, node: Node, name: str, value: str, remark: str = "") -> Sum:
        self._derived[name] = Declaration(f"vector[{SIZES[node.level]}]", name, remark, value)
        return vector(name)

    def _value(self, node: Node, level: int) -> Sum:
        """A variable as it enters an equation of `level`."""
        if node not in self._values:
            self._values[node] = self._outcome(node) if self._is_column(node) else vector(self.cells.variable(node))
        value = self._values[node]
        return vector(f"{value}[cluster]") if node.level != level else value - self._between_part(node)

    def _is_column(self, node: Node) -> bool:
        return self.structure.is_outcome(node) or self.structure.spec.is_covariate(node)

    def _between_part(self, node: Node) -> Sum:
        family = self.structure.family(node)
        by_value = family and family.discrete and not self.structure.has_latent_response(node)
        return ZERO if by_value else self._offset(node)

    def _outcome(self, node: Node) -> Sum:
        """A whole column: a probit item's latent response, or the data with a parameter in each hole."""
        columns, name, size = self.columns[node.level], node.name, SIZES[node.level]
        if self.structure.has_latent_response(node):
            missing = len(self.system[node].thresholds) + 2
            codes = lambda rows: np.nan_to_num(rows.column(name), nan=missing).astype(int)  # noqa: E731
            y = columns.declare(
                f"array[{size}] int", name, "", codes, f"{missing} where missing" * (name in self.structure.incomplete)
            )
            remark = "where the latent response lies within its category"
            position = self._sample(
                f"vector<lower=0, upper=1>[{size}]", self.cells.variable(node, "_position"), remark, (0.5, 0.2)
            )
            arguments = f"{position}, {y}, {self.cells.thresholds(node)}"
            self._jacobians.append(f"target += latent_response_log_slope({arguments});")
            return self._define(node, self.cells.names(f"{name}_star", key=node), f"latent_response({arguments})")
        if name not in self.structure.incomplete:
            return columns.known(node)
        seen, count, order = columns.without_holes(node)
        holes = self._sample(f"vector[{count}]", self.cells.names(f"{name}_missing", key=node), "", (node,))
        return self._define(node, self.cells.names(name, key=(size, name)), f"append_row({seen}, {holes})[{order}]")

    def _mean(self, node: Node) -> Sum:
        equation = self.system[node]
        terms = (
            self.cells.coefficient(term) * product(self._factor(factor, node.level) for factor in term.factors)
            for term in equation.terms
        )
        return self.cells[equation.intercept] + total(terms)

    def _factor(self, node: Node, level: int) -> Sum:
        value = self._value(node, level)
        return value if value.is_simple else vector(f"({value})")

    def _residual(self, node: Node) -> Sum:
        return self._value(node, node.level) - self._mean(node)

    def _block(self, block: tuple[Node, ...]) -> list[str]:
        """The statements for variables whose residuals covary, or for a single one."""
        structure, first = self.structure, block[0]
        if structure.family(first) and not structure.has_latent_response(first):
            mean = self._mean(first) + self._offset(first)
            columns = self.columns[first.level]
            return [(columns.statement if self.for_teaching else columns.fast_statement)(first, mean)]
        if self.system[first].variance is None:
            return []
        if self._builds_from_residuals(block):
            return [self._built(block)] if self.for_teaching else self._guided(block)
        for node in block:
            self._require_variance(node)
            if not structure.is_outcome(node) and node not in self.solved:
                self._sample(f"vector[{SIZES[node.level]}]", self.cells.variable(node), "", (node,))
        if covariance := self.cells.block_of(first):
            residuals = appended("col", [str(self._residual(node)) for node in block])
            return [
                f"target += normal_rows_lpdf({residuals} | {self.cells.block_root(covariance)});  // {listed(block)}"
            ]
        mean, sd = self._mean(first) + self._between_part(first), self.cells.sd(first)
        leaf = structure.is_outcome(first) and first not in structure.predictors
        y, index = (
            self.columns[first.level].observed(first)
            if leaf
            else (str(self._value(first, first.level) + self._between_part(first)), "")
        )
        return [f"{y} ~ normal({f'({mean}){index}' if index and mean.is_vector else mean}, {sd});"]

    def _builds_from_residuals(self, block: tuple[Node, ...]) -> bool:
        """Whether latents are computed from standard normals. A lone factor reads better as `theta ~ normal(...)`."""
        above = set(block).union(*(ancestors(self.system, node) for node in block))
        from_data = {latent for latent, equation in self.solved.items() if latent != equation}
        if (
            any(map(self.structure.is_outcome, block))
            or above & from_data
            or any(set(block) & set(loop) for loop in self.loops)
        ):
            return False
        lone = len(block) == 1 and block[0].level == WITHIN and self.structure.has_variance(block[0])
        return not (lone and self.for_teaching) or any(map(self._is_column, above))

    def _built(self, block: tuple[Node, ...]) -> str:
        size, cells, k = SIZES[block[0].level], self.cells, len(block)
        covariance = cells.block_of(block[0])
        if covariance is None:
            z = self._sample(f"vector[{size}]", cells.variable(block[0], "_z"), "")
            residuals, statement = [cells.sd(block[0]) * vector(z)], f"{z} ~ std_normal();"
        elif (matrix := cells.matrix_of(covariance)) and self.latent_covariance != "cholesky":
            name = self._sample(f"array[{size}] vector[{k}]", cells.names("factors", key=block), listed(block), block)
            cov, sds = cells.matrix_name(matrix), cells.vector([cells.sd(node) for node in block])
            if matrix.type != "cov_matrix":
                cov = f"quad_form_diag({cov if matrix.type == 'corr_matrix' else f'tcrossprod({cov})'}, {sds})"
            residuals = [vector(f"to_vector({name}[, {j}])") for j in range(1, k + 1)]
            statement = f"{name} ~ multi_normal(rep_vector(0, {k}), {cov});"
        else:
            z = self._sample(
                f"matrix[{size}, {k}]", cells.names("z", key=block), f"standard normals behind {listed(block)}"
            )
            name, remark = cells.names("correlated", key=block), "standard normals times a Cholesky factor"
            self._derived[name] = Declaration(
                f"matrix[{size}, {k}]", name, remark, f"{z} * {cells.block_root(covariance)}'"
            )
            residuals, statement = (
                [vector(f"{name}[, {j}]") for j in range(1, k + 1)],
                f"to_vector({z}) ~ std_normal();",
            )
        for node, residual in zip(block, residuals, strict=True):
            self._define(node, cells.variable(node), str(self._mean(node) + residual))
        return statement

    def _guided(self, block: tuple[Node, ...]) -> list[str]:
        """As `_built`, with each standard normal standardized again by what the latent's own indicators say.

        That leaves no funnel when either a latent's variance or an indicator's residual variance nears zero.
        """
        cells, size, level = self.cells, SIZES[block[0].level], block[0].level
        root = cells.names("L_residuals", key=block)
        if covariance := cells.block_of(block[0]):
            self._derived[root] = Declaration(
                f"matrix[{len(block)}, {len(block)}]", root, value=cells.block_root(covariance)
            )
        latents = {Atom(True, cells.variable(n)) for n in self.system if n.level == level and not self._is_column(n)}
        lines, earlier = [], list[Sum]()
        for i, node in enumerate(block, 1):
            weights = [scalar(f"{root}[{i}, {j}]") for j in range(1, i + 1)] if covariance else [cells.sd(node)]
            base, sd = self._mean(node) + total(w * e for w, e in zip(weights, earlier, strict=False)), weights[-1]
            error = vector(self._sample(f"vector[{size}]", cells.variable(node, "_z"), ""))
            indicators = {child: self._mean(child) + self._offset(child) for child in self._indicators(node)}
            precision, pull = evidence(self.columns[level], Atom(True, cells.variable(node)), indicators, latents)
            if precision:
                width = f"inv_sqrt({(ONE + sd * sd * precision).filled(size)})"
                spread = self._define(
                    node, cells.variable(node, "_spread"), width, f"of {listed([node])}'s error, given its indicators"
                )
                centre = vector(f"({(pull - precision * base).nested()})") * spread * sd
                error = self._define(node, cells.variable(node, "_error"), f"{spread} .* ({centre + error})")
                lines.append(f"target += sum(log({spread}));  // the Jacobian from {cells.variable(node, '_z')}")
            self._define(node, cells.variable(node), str(base + sd * error))
            lines.append(f"{error} ~ std_normal();")
            earlier.append(error)
        return lines

    def _indicators(self, node: Node) -> list[Node]:
        """The outcomes of a latent's own level that it acts on, and whose errors stand alone."""
        structure = self.structure
        children = [
            n for n, e in self.system.items() if node in e.parents and n.level == node.level and not e.covariances
        ]
        plain = (n for n in children if structure.is_outcome(n) and structure.has_variance(n))
        return [child for child in plain if not structure.has_latent_response(child)]

    def _offset(self, node: Node) -> Sum:
        """What the between level adds to the equation of an outcome of both levels."""
        split = node.level == WITHIN and self.structure.spec.is_split(node.name)
        return self._value(Node(node.name, BETWEEN), WITHIN) if split else ZERO

    def _require_variance(self, node: Node) -> None:
        if not self.structure.has_variance(node):
            raise SemstanError(
                f"The variance of {node.name} is 0 in some groups only, which the conditional form can't write. Fix it "
                "to 0 in all groups or in none."
            )

    def _loop(self, loop: tuple[Node, ...]) -> str:
        def entry(node: Node, parent: Node) -> Sum:
            paths = (self.cells.coefficient(term) for term in self.system[node].terms if term.factors == (parent,))
            return (ONE if node == parent else ZERO) - total(paths)

        matrix = matrix_of([[entry(node, parent) for parent in loop] for node in loop])
        remark = f"log|det(I - B)| for the feedback loop of {listed(loop)}"
        return f"target += {SIZES[loop[0].level]} * log_determinant({matrix});  // {remark}"
