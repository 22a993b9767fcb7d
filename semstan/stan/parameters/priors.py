"""The prior statements. Numbers that came from the data go through the data block; the user's own are written out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.ir.prior import Prior
from semstan.ir.table import Node, Row
from semstan.stan.algebra import ONE, Sum, number, scalar
from semstan.stan.declarations import Declaration
from semstan.stan.literals import indices
from semstan.stan.parameters.parameterization import Unknowns
from semstan.stan.parameters.vectors import Matrix, Vector
from semstan.stan.part import Line, Part, render

# What has the stated distribution, and the log Jacobian from the SD, less a constant.
FROM_SD = {"var": ("square({})", "+ sum(log({}))"), "prec": ("inv_square({})", "- 3 * sum(log({}))")}


class PriorStatements:
    def __init__(self, unknowns: Unknowns, scaled: frozenset[int]) -> None:
        self.unknowns, cells = unknowns, unknowns.cells
        self.cells, self.parameters, self.spec = cells, cells.parameters, cells.parameters.spec
        self.part = Part()
        self.data: dict[str, Any] = {}
        for vector in self.parameters.vectors:
            self._defaults(vector, [parameter for parameter in vector.parameters if parameter in scaled])
            self._stated([parameter for parameter in vector.parameters if parameter not in scaled])
        for constraint in self.spec.constraints:
            self._stated([constraint.parameter], sampled=False)
        self.part.model += map(self._joint, self.parameters.matrices)
        if self.spec.similar:
            self._similar()

    def checks(self, with_likelihood: bool) -> Iterator[Line]:
        """For one group, the limits that no declaration enforces: thresholds in order, and valid covariances."""
        loose = {
            rows[0].outcome
            for rows in self.parameters.thresholds()
            if len(rows) > 1 and any(row.free and row.parameter not in self.parameters.ordered_runs for row in rows)
        }
        yield from (f"require_increasing({self.cells.thresholds(node)});" for node in sorted(loose))
        for place, block in enumerate([] if with_likelihood else self.parameters.blocks, 1):
            if not block.always_valid and not self.cells.matrix_of(block):
                remark = "rejects what is not positive definite"
                yield f"target += 0 * sum({self.cells.block_root(block)});  // {remark} in block {place}"

    def _target(self, parameters: Sequence[int]) -> str:
        return str(self.cells.vector([self._entry(parameter) for parameter in parameters]))

    def _entry(self, parameter: int) -> Sum:
        if reference := self.cells.references[parameter]:
            return scalar(reference)
        value = self.cells.value(parameter)
        return scalar(f"sqrt({value})") if self.parameters.row(parameter).is_variance else value

    def _defaults(self, vector: Vector, parameters: list[int]) -> None:
        """A default sits on what is sampled, unless something holds it to the raw value."""
        priors = {parameter: prior for parameter in parameters if (prior := self.parameters.row(parameter).prior)}
        raw = [p for p, prior in priors.items() if not prior.on and self.unknowns.is_on_basis(p)]
        others = [parameter for parameter in priors if parameter not in raw]
        if others:
            target, places = self.unknowns.as_sampled(vector), [vector.parameters.index(p) for p in others]
            target += f"[{indices(places)}]" if len(places) < len(vector.parameters) else ""
            moved = any(map(self.unknowns.is_on_basis, others))
            self._normal(target if moved else self._target(others), vector.name, vector, [priors[p] for p in others])
        if raw:
            self._normal(self._target(raw), f"{vector.name}_raw", vector, [priors[parameter] for parameter in raw])

    def _normal(self, target: str, name: str, vector: Vector, priors: list[Prior]) -> None:
        mean, sd = np.array([prior.arguments for prior in priors]).T
        located = vector.symbol == "nu" or mean.any()
        numbers = ({f"{name}_prior_mean": mean} if located else {}) | {f"{name}_prior_sd": sd}
        self.data |= numbers
        self.part.data += [Declaration(f"vector[{len(priors)}]", name) for name in numbers]
        self.part.model.append(f"{target} ~ normal({'' if located else '0, '}{', '.join(numbers)});")

    def _stated(self, parameters: list[int], sampled: bool = True) -> None:
        """What a constraint sets is not `sampled`: its prior only weights the others', and so has no Jacobian."""
        by_prior: dict[Prior, list[int]] = {}
        for parameter in parameters:
            if prior := self.parameters.row(parameter).prior:
                by_prior.setdefault(prior, []).append(parameter)
        for prior, members in by_prior.items():
            rows = [self.parameters.row(parameter) for parameter in members]
            single = len(members) == 1
            target = str(self._entry(members[0])) if single else self._target(members)
            if rows[0].is_covariance:
                statement = self._on_covariance(prior, rows, target, sampled)
            else:
                statement = _statement(prior, target, sampled)
            self.part.model.append(
                statement.replace("sum(log(" + target + "))", f"log({target})") if single else statement
            )

    def _on_covariance(self, prior: Prior, rows: list[Row], target: str, sampled: bool) -> str:
        jacobian = ""
        if self._is_direct(rows[0]):
            variances = [self._variance(row, row.lhs) * self._variance(row, row.rhs) for row in rows]
            sds = f"sqrt({variances[0] if len(rows) == 1 else self.cells.vector(variances)})"
            if set(variances) != {ONE}:
                target = f"{target} {'/' if len(rows) == 1 else './'} {sds}"
                jacobian = (f" - log({sds})" if len(rows) == 1 else f" - sum(log({sds}))") * sampled
        if (prior.family, prior.arguments) == ("beta", (1.0, 1.0)):
            prior = Prior("uniform", (-1.0, 1.0))
        if prior.family == "beta":
            return f"target += {_density(prior, f'({target} + 1) / 2')}{jacobian};  // stretched to (-1, 1)"
        if jacobian:
            return f"target += {_density(prior, target)}{jacobian};  // on the correlation, with its Jacobian"
        return _statement(prior, target, sampled)

    def _is_direct(self, row: Row) -> bool:
        return self.cells.system[row.outcome].covariances[Node(row.rhs, row.level)] in self.parameters.direct

    def _variance(self, row: Row, name: str) -> Sum:
        return self.cells.global_variance(self.cells.system[Node(name, row.level)].variance, row.group)

    def _joint(self, matrix: Matrix) -> str:
        first, *diagonal = matrix.prior.arguments
        if matrix.type != "cov_matrix":
            family = "lkj_corr" if matrix.type == "corr_matrix" else "lkj_corr_cholesky"
            distribution = f"{family}({number(first)})"
        elif diagonal:
            self.data[f"{matrix.name}_scale"] = np.diag(diagonal)
            self.part.data.append(Declaration(f"cov_matrix[{len(diagonal)}]", f"{matrix.name}_scale"))
            distribution = f"inv_wishart({number(first)}, {matrix.name}_scale)"
        else:
            distribution = f"inv_wishart({number(first)}, identity_matrix({len(matrix.block.nodes)}))"
        statement = f"{self.cells.matrix_name(matrix)} ~ {distribution};"
        return f"for (g in 1:G) {{\n{statement}\n}}" if self.cells.grouped else statement

    def _similar(self) -> None:
        sets = self.spec.similar
        members = [self.cells.pool[parameter] for similar in sets for parameter in similar.parameters]
        self.data |= {
            "similar_at": members,
            "similar_from": 1 + np.cumsum([0, *(len(similar.parameters) for similar in sets)]),
            "similar_sd": [similar.sd for similar in sets],
        }
        self.part.data += [
            Declaration(f"array[{len(members)}] int", "similar_at", "sets of similar parameters, end to end"),
            Declaration(f"array[{len(sets) + 1}] int", "similar_from"),
            Declaration(f"vector[{len(sets)}]", "similar_sd"),
        ]
        self.part.model.append(render("similar", sets=len(sets)))


def _density(prior: Prior, target: str) -> str:
    return f"{prior.family}_lpdf({target} | {', '.join(map(number, prior.arguments))})"


def _statement(prior: Prior, target: str, sampled: bool) -> str:
    if prior.scale not in FROM_SD:
        return f"{target} ~ {prior.family}({', '.join(map(number, prior.arguments))});"
    stated, jacobian = (part.format(target) for part in FROM_SD[prior.scale])
    if not sampled:
        return f"target += {_density(prior, stated)};"
    scale = "variance" if prior.scale == "var" else "precision"
    return f"target += {_density(replace(prior, scale=None), stated)} {jacobian};  // on the {scale}, with its Jacobian"
