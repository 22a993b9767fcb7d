"""The plain program's priors, with their numbers. A default stands on the combination of parameters that has it."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import floor, log10

import numpy as np

from semstan.analysis.priors.centring import Shifts, is_group_difference
from semstan.analysis.priors.coordinates import basis_of, combination_matrix
from semstan.ir.table import Node
from semstan.stan.algebra import ZERO, Sum, constant, product, scalar, solution, total
from semstan.stan.code import Code, lines, needed
from semstan.stan.expressions import Index, Name, Number, at
from semstan.stan.loops import GroupPlace, Place, loops
from semstan.stan.parameters.priors import joint_priors, stated_priors
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import CROSS, Vector
from semstan.stan.plain.cells import PlainCells
from semstan.stan.plain.parameters import NEGLIGIBLE
from semstan.stan.templates import macros

ROUNDING = 1e-3  # how far a printed weight may move a prior, in its SDs


class PlainPriors:
    """`normal` has the mean and SD of each normal prior on a value or an SD, which most defaults are."""

    def __init__(self, cells: PlainCells) -> None:
        self.cells, self.spec = cells, cells.parameters.spec
        self.normal = {
            parameter: row.prior.arguments
            for parameter in self.spec.holders
            if (row := self.spec.row_of(parameter)).prior and not row.is_covariance
            if row.prior.family == "normal" and row.prior.scale in (None, "sd")
        }
        self.basis, self.write = basis_of(self.spec), macros("plain/priors")
        self.combinations = {one.parameter: one for one in self.basis.combinations}
        self.means: dict[Name, Node] = {}
        self.shifts: dict[Name, Code] = {}
        self.groups = [_Shifts(self, group) for group in range(self.spec.n_groups)]
        self.added, self.centred = cache(self._added), cache(self._centred)
        self._sds = self._raw_sds()

    def steps(self) -> Iterator[Step]:
        cells = self.cells
        simple, combined = list[Code](), list[Code]()
        for vector in (vector for vector in cells.parameters.vectors if vector.symbol != CROSS):
            is_combined = any(self.added(parameter) for parameter in vector.parameters)
            (combined if is_combined else simple).extend(self._of_vector(vector))
        shifts = needed([*self.shifts.values()], *combined)
        used = lines([*shifts, *combined]).names
        means = {name: node for name, node in self.means.items() if name in used}
        means |= {one.centre: one.predictor for one in cells.adjusted_intercepts.values() if one.predictor}
        yield Step(self.write.simple(simple))
        yield from joint_priors(cells, written=True)
        rows = [self.spec.row_of(p) for one in cells.parameters.vectors for p in one.parameters if self.added(p)]
        kinds = {"threshold" if row.is_threshold else "intercept" if row.is_location else "slope" for row in rows}
        code = self.write.combined(cells.of_data.type_per_group("real"), means.items(), shifts, combined, kinds)
        yield Step(code, {name: cells.of_data.per_group(self.basis.means[node]) for name, node in means.items()})
        if sets := self.spec.similar:
            yield Step(self.write.similar([(cells.vector([*map(cells.value, s.parameters)]), s.sd) for s in sets]))

    def _of_vector(self, vector: Vector) -> list[Code]:
        """A statement for each innermost vector, in loops where their numbers agree."""
        shape = vector.shape or (1,)
        nested = np.reshape(vector.parameters, (1,) * (3 - len(shape)) + shape).tolist()
        return loops(
            (self._place(inner[0], 2), lines(loops((self._place(own, 1), self._statements(own)) for own in inner)))
            for inner in nested
        )

    def _place(self, parameters: Sequence[int], depth: int) -> Place | None:
        """The index of the array that holds these parameters' vector, or at a `depth` of 2, that array's."""
        value = self.cells.references[parameters[0]]
        for _ in range(depth):
            value = value.base if isinstance(value, Index) else value
        return value.indices[0] if isinstance(value, Index) and isinstance(value.indices[0], Place) else None

    def _statements(self, parameters: list[int]) -> Code:
        cells, normal = self.cells, [p for p in parameters if p in self.normal]
        stated = stated_priors(cells, [p for p in parameters if p not in self.normal], sampled=True)
        by_shift: dict[Sum, list[int]] = {}
        for parameter in normal:
            by_shift.setdefault(self.added(parameter), []).append(parameter)
        own = (self._normal(members, added) for added, members in by_shift.items())
        return lines([*own, *(step.code.block("model") for step in stated)])

    def _normal(self, parameters: list[int], added: Sum) -> Code:
        cells, row = self.cells, self.spec.row_of(parameters[0])
        entries = [cells.references[parameter] for parameter in parameters]
        x = scalar(entries[0] if len(entries) == 1 else cells.vector(entries)) + added
        means, sds = zip(*(self.normal[parameter] for parameter in parameters), strict=True)
        mean, sd = (Number(own[0]) if len(set(own)) == 1 else self.write.numbers(own) for own in (means, sds))
        return self.write.normal(x, mean, sd, (row.is_variance or row.is_smooth) and not any(means))

    def _added(self, parameter: int) -> Sum:
        """What is added to a parameter to give the value that has its prior."""
        row = self.spec.row_of(parameter)
        if not (row.prior and row.prior.on) or row.op == "~~":
            return ZERO
        value = self.centred(parameter)
        if one := self.combinations.get(parameter):
            terms = (self.centred(other) * self._rounded(weight, parameter, other) for other, weight in one.weights)
            value += total(terms) + constant(self._rounded(one.constant or 0, parameter))
        return value - self.cells.value(parameter)

    def shifted(self, parameter: int) -> Sum:
        """An intercept or threshold at the predictors' means; any other parameter as it is."""
        row, value = self.spec.row_of(parameter), self.cells.value(parameter)
        if parameter not in self.groups[0].centrable:
            return value
        shift = self.groups[row.group].of_row(row)
        if is_group_difference(self.cells.shared, row):
            shift -= self.groups[0].of_row(row)
        return value - shift if row.is_threshold else value + shift

    def _centred(self, parameter: int) -> Sum:
        """With a coefficient taken at the means of the latents that it interacts with."""
        products = self.combinations[parameter].products if parameter in self.combinations else ()
        terms = (product(map(self.cells.value, factors)) * float(f"{weight:.7g}") for factors, weight in products)
        return self.shifted(parameter) + total(terms)

    def _rounded(self, weight: float, parameter: int, other: int | None = None) -> float:
        own, spread = self._sd(parameter), 1.0 if other is None else self._sds[other]
        return round(weight, -floor(log10(ROUNDING * own / spread))) if own and spread else float(f"{weight:.7g}")

    def _sd(self, parameter: int) -> float:
        return self.normal[parameter][1] if parameter in self.normal else 0.0

    def _raw_sds(self) -> dict[int, float]:
        """What the defaults imply for the raw coefficients, which is far wider where predictors are collinear."""
        inputs = [p for one in self.combinations.values() for p in (one.parameter, *dict(one.weights))]
        parameters = list(dict.fromkeys(inputs))
        roots = np.linalg.inv(combination_matrix(self.spec, parameters)[0]) * [*map(self._sd, parameters)]
        return dict(zip(parameters, np.linalg.norm(roots, axis=1).tolist(), strict=True))


class _Shifts(Shifts[Sum]):
    """In one group."""

    def __init__(self, priors: PlainPriors, group: int) -> None:
        super().__init__(priors.cells.shared)
        self.priors, self.cells, self.group = priors, priors.cells, group

    def number(self, value: float) -> Sum:
        return constant(value)

    def value(self, index: int) -> Sum:
        key = self.cells.parameters.key(index, self.group)
        if isinstance(key, tuple):
            return constant(key[0])
        if self.spec.rows[index].is_location:
            return self.priors.shifted(key)
        return scalar(self.cells.in_group(self.cells[index], self.group))

    def mean(self, node: Node) -> Sum:
        if max(map(abs, self.priors.basis.means[node])) < NEGLIGIBLE:
            return ZERO
        name = self.cells.variable(node, "_bar")
        self.priors.means[name] = node
        return scalar(at(name, GroupPlace(str(self.group + 1))) if self.cells.of_data.grouped else name)

    def solved(self, matrix: list[list[Sum]], vector: list[Sum]) -> list[Sum]:
        return solution(matrix, vector)

    def named(self, node: Node, shift: Sum) -> Sum:
        if len(shift.terms) < 2 or not any(node in equation.parents for equation in self.system.values()):
            return shift
        name = self.cells.variable(node, f"_shift_{self.group + 1}" if self.cells.grouped else "_shift")
        self.priors.shifts[name] = self.priors.write.shift(name, shift, node)
        return scalar(name)

    def in_first_group(self, node: Node, shift: Sum) -> Sum:
        return self.priors.groups[0].of_node(node) if self.group else shift
