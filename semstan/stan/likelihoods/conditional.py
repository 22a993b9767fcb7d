"""The textbook program: every latent variable is there for each person or cluster, with one statement per equation."""

from collections.abc import Mapping, Sequence
from typing import Any

from semstan.analysis.priors.typical import Typical
from semstan.data.rows import Rows
from semstan.errors import SemstanError
from semstan.ir.equations import ancestors, causal_order, residual_blocks
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.planning.plan import Plan
from semstan.stan.algebra import ONE, ZERO, Sum, total
from semstan.stan.conditional_sums import ConditionalSums
from semstan.stan.declarations import Declaration
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.literals import appended, matrix_of
from semstan.stan.names import listed
from semstan.stan.noncentred import Block, guided, textbook
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import Line, text
from semstan.stan.solving import solutions, solved_by
from semstan.stan.unit_values import SIZES, UnitValues


class ConditionalLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan, latent_covariance: str, for_teaching: bool) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.system = structure.system
        self.latent_covariance, self.for_teaching = latent_covariance, for_teaching
        self.values, self.solved = UnitValues(cells), solved_by(structure)
        self.loops = [loop for loop in causal_order(self.system) if len(loop) > 1]
        self.sums = ConditionalSums(self.values, self.solved)
        self.code = self._code()
        self.derived, self.parameters = self.values.derived(), list(self.values.sampled.values())
        clusters = [
            Declaration("int<lower=1>", "J", "clusters"),
            Declaration("array[N] int<lower=1>", "cluster", "of each row"),
        ]
        self.declarations = [
            Declaration("int<lower=1>", "N", "rows"),
            *clusters * structure.spec.two_level,
            *(declaration for columns in self.values.columns.values() for declaration in columns.declarations.values()),
            *self.sums.declarations(),
        ]

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        columns = self.values.columns
        found = {"N": len(rows), **columns[WITHIN].data(rows)}
        if self.structure.spec.two_level:
            clusters = rows.one_per_cluster
            found |= {"J": len(clusters), "cluster": rows.cluster + 1, **columns[BETWEEN].data(clusters)}
        return found | self.sums.data(rows)

    def typical(self, typical: Typical) -> Mapping[str, tuple[Any, Any]]:
        return self.values.typical(typical)

    @property
    def latents(self) -> Mapping[Node, str]:
        kept = [node for node in self.system if not self.structure.is_outcome(node)] if self.for_teaching else []
        return {node: self.cells.variable(node) for node in kept if node not in self.structure.logits}

    def _code(self) -> str:
        """Latents come in causal order, and outcomes in the model's own."""
        blocks = {block[0]: block for block in residual_blocks(self.system)}
        causal = [node for loop in causal_order(self.system) for node in loop]
        hidden = [blocks[node] for node in causal if node in blocks and not self.structure.is_outcome(node)]
        seen = [blocks[node] for node in self.system if node in blocks and self.structure.is_outcome(node)]
        sections: dict[str, Sequence[Line]] = {
            "// Latent variables": [line for block in hidden for line in self._block(block)],
            "// Observed variables": [line for block in seen for line in self._block(block)],
            "// Categorical covariates with missing values": self.sums.lines(),
        }
        solved = self._solve()
        sections["// Jacobians"] = [*self.values.jacobians, *solved, *map(self._loop, self.loops)]
        return text(line for title, lines in sections.items() if lines for line in (title, *lines, ""))

    def _block(self, block: Block) -> list[str]:
        """The statements for variables whose residuals covary, or for a single one."""
        structure, values, first = self.structure, self.values, block[0]
        if structure.family(first) and not structure.has_latent_response(first):
            return [self._item(first)]
        if self.system[first].variance is None:
            return []
        if self._is_noncentred(block):
            return textbook(values, block, self.latent_covariance) if self.for_teaching else guided(values, block)
        for node in block:
            self._require_variance(node)
            if not structure.is_outcome(node) and node not in self.solved:
                values.sample(f"vector[{SIZES[node.level]}]", self.cells.variable(node), like=(node,))
        if covariance := self.cells.block_of(first):
            if covariance.redundant:
                raise SemstanError(
                    f"The residuals of {', '.join(node.name for node in block)} have a singular covariance matrix. "
                    "Such latent variables can be sampled only if they covary with no observed variable, are in no "
                    "feedback loop, and depend on none that the data determine exactly. Make them one variable."
                )
            residuals = appended("col", [str(values.residual(node)) for node in block])
            root = self.cells.block_root(covariance)
            return [f"target += normal_rows_lpdf({residuals} | {root});  // {listed(block)}"]
        mean = values.predictor(first)
        leaf = structure.is_outcome(first) and first not in structure.predictors
        y, mean = values.columns[first.level].observed(first, mean) if leaf else (values.whole(first), mean)
        return [f"{y} ~ normal({mean}, {self.cells.sd(first)});"]

    def _item(self, node: Node) -> str:
        columns, predictor = self.values.columns[node.level], self.values.predictor(node)
        if node in self.structure.predictors and node.name in self.structure.incomplete:
            # Its holes are parameters, which need their density like the other values.
            return columns.statement(node, predictor, imputed=self.values.whole(node))
        return columns.statement(node, predictor) if self.for_teaching else columns.fast_statement(node, predictor)

    def _is_noncentred(self, block: Block) -> bool:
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
        return not (lone and self.for_teaching) or any(map(self.values.is_column, above))

    def _require_variance(self, node: Node) -> None:
        if not self.structure.has_variance(node):
            raise SemstanError(
                f"The variance of {node.name} is 0 in some groups only, which the conditional form can't write. Fix it "
                "to 0 in all groups or in none."
            )

    def _solve(self) -> list[str]:
        """Compute the latents that equations without a residual fix, and return the Jacobians for that."""
        jacobians = []
        for declarations, jacobian in solutions(self.cells, self.solved, self.values.residual, SIZES):
            for declaration in declarations:
                self.values.derive(declaration)
            if jacobian:
                jacobians.append(f"{jacobian}  // for computing {declarations[-1].name} from the data")
        return jacobians

    def _loop(self, loop: Block) -> str:
        def entry(node: Node, parent: Node) -> Sum:
            paths = (self.cells.coefficient(term) for term in self.system[node].terms if term.factors == (parent,))
            return (ONE if node == parent else ZERO) - total(paths)

        matrix = matrix_of([[entry(node, parent) for parent in loop] for node in loop])
        remark = f"log|det(I - B)| for the feedback loop of {listed(loop)}"
        return f"target += {SIZES[loop[0].level]} * log_determinant({matrix});  // {remark}"
