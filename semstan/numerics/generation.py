"""New data from the equations at parameter values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.rows import as_predictor
from semstan.ir.families import Ordinal
from semstan.ir.grouping import reachable
from semstan.ir.matrices import linear_system
from semstan.ir.moderation import by_unit, moderators_from
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import root, span
from semstan.numerics.equations import linear_predictor, lookup, response_of
from semstan.numerics.series.generation import new_rows
from semstan.planning.structure import Structure, structure_of, structures_of


@dataclass(frozen=True)
class Generated:
    """`nodes` are (..., rows) within and (..., clusters) between; `columns` are (..., rows), coded as in a `Dataset`.

    The node of a probit outcome is its latent response, that of another non-normal outcome its linear predictor; both
    without any between part. What a group's block leaves out is NaN in `columns`, which has no logits.
    """

    nodes: dict[Node, Floats]
    columns: dict[str, Floats]


def generate(
    spec: Spec, values: Floats, design: Dataset, rng: np.random.Generator, given: Mapping[Node, Floats] | None = None
) -> Generated:
    """One draw of every modelled variable for each vector of `values`, at the design's covariates, groups and clusters.

    The variables in `given` keep those values, shaped like `Generated.nodes`. Their residuals must not covary with
    those of the others. A covariate among them takes the place of the design's. In a mixture, the node of
    `spec.membership` is each unit's class, counted from 1.
    """
    if spec.membership is None:
        return _in_cells(spec, values, design, rng, rng, given or {})
    node, given, seed = spec.membership, dict(given or {}), rng.integers(2**63)
    classes, each = given.pop(node, None), list[Generated]()
    for k in range(spec.classes):
        # A cluster's residuals are the same whichever classes its rows fall into, and so are modelled covariates.
        cells = replace(design, group=design.group * spec.classes + k)
        each.append(_in_cells(spec, values, cells, rng, np.random.default_rng(seed), given))
        given |= {cause: each[0].nodes[cause] for cause in _causes_of_class(spec)}
    if classes is None:
        logits = np.array([one.nodes[node] for one in each])
        classes = 1.0 + (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    of_rows = np.asarray(classes)[..., design.unit(node.level)] - 1

    def chosen(options: list[Floats], level: int) -> Floats:
        own = of_rows[..., design.unit_rows(level)]
        return np.select([own == k for k in range(spec.classes)], options)

    nodes = {other: chosen([one.nodes[other] for one in each], other.level) for other in each[0].nodes}
    columns = {name: chosen([one.columns[name] for one in each], ROW_LEVEL) for name in each[0].columns}
    return Generated(nodes | {node: np.broadcast_to(classes, nodes[node].shape)}, columns)


def _causes_of_class(spec: Spec) -> set[Node]:
    """The modelled covariates that membership depends on, with those that they covary with."""
    assert spec.membership is not None
    systems = [structure.system for structure in structures_of(spec)]

    def linked(node: Node) -> list[Node]:
        equations = [system[node] for system in systems if node in system]
        return [other for one in equations for other in (*one.parents, *one.covariances) if other in systems[0]]

    return reachable([spec.membership], linked)


def _in_cells(
    spec: Spec,
    values: Floats,
    design: Dataset,
    rng: np.random.Generator,
    cluster_rng: np.random.Generator,
    given: Mapping[Node, Floats],
) -> Generated:
    units = {level: design.unit_rows(level) for level in spec.level_numbers}
    draws = values.shape[:-1]
    nodes = {node: np.empty((*draws, len(units[node.level]))) for node in structure_of(spec).system}
    columns = {name: np.full((*draws, len(design)), np.nan) for name in spec.outcomes if name not in spec.owners}
    for group in range(spec.n_groups):
        own = {level: np.flatnonzero(design.group[rows] == group) for level, rows in units.items()}
        if spec.classes > 1 and not len(own[ROW_LEVEL]):
            continue
        run = _Run(structure_of(spec, group), values, own, design, rng, cluster_rng)
        places = {level: span(members) for level, members in own.items()}
        for level, members in places.items():
            for name in spec.level(level).covariates:
                run.predicting[Node(name, level)] = design.column(name)[units[level][members]]
        run.forward({node: value[..., places[node.level]] for node, value in given.items()})
        for node, value in run.nodes.items():
            nodes[node][..., places[node.level]] = value
        for node, value in run.observed.items():
            columns[node.name][..., places[ROW_LEVEL]] = run.on_rows(node, value)
    return Generated(nodes, columns)


class _Run:
    """One group's pass through the equations. `units` are its rows and clusters."""

    def __init__(
        self,
        structure: Structure,
        values: Floats,
        units: dict[int, Ints],
        design: Dataset,
        rng: np.random.Generator,
        cluster_rng: np.random.Generator,
    ) -> None:
        self.structure, self.values, self.rng, self.cluster_rng = structure, values, rng, cluster_rng
        self.design = design
        self.shapes = {level: (*values.shape[:-1], len(members)) for level, members in units.items()}
        self.clusters = {  # each row's, counted within the group
            level: (np.bincount(units[level]).cumsum() - 1)[design.unit(level)[units[ROW_LEVEL]]]
            for level in structure.spec.cluster_levels
        }
        self.nodes: dict[Node, Floats] = {}
        self.predicting: dict[Node, Floats] = {}
        self.observed: dict[Node, Floats] = {}
        self.moderators = moderators_from(lambda name: self.predicting[Node(name)])
        self.row = by_unit(structure.spec, lookup(values), self.moderators)

    def on_rows(self, node: Node, value: Floats) -> Floats:
        return self._on_units(ROW_LEVEL, node, value)

    def _on_units(self, level: int, node: Node, value: Floats) -> Floats:
        """For each unit of a level, the value of the unit that it is in."""
        if node.level == level:
            return value
        above = self.clusters[node.level]
        if level != ROW_LEVEL:
            above = above[np.unique(self.clusters[level], return_index=True)[1]]
        return value.take(above, axis=-1)

    def forward(self, given: Mapping[Node, Floats]) -> None:
        self.predicting |= given
        residuals, outcomes = self._residuals(), set(self.structure.outcomes)
        for loop in filter(self._is_static, self.structure.order):
            found = [given[node] for node in loop] if loop[0] in given else self._solve(loop, residuals)
            for node, value in zip(loop, found, strict=True):
                self.nodes[node] = self.predicting[node] = np.broadcast_to(value, self.shapes[node.level])
                if node in outcomes and node.name not in self.structure.spec.owners:
                    self._observe(node)
        if self.structure.spec.has_lags:
            series = new_rows(self.structure, self.values, self.design, self._in_rows, given, self.rng)
            self.nodes |= series.nodes
            self.observed |= series.observed
            for node in self.structure.outcomes:
                if node not in self.observed and node.name not in self.structure.spec.owners:
                    self._observe(node)

    def _is_static(self, nodes: tuple[Node, ...]) -> bool:
        return not (self.structure.spec.has_lags and nodes[0].is_row_level)

    def _in_rows(self, node: Node) -> Floats:
        return self.on_rows(node, self.predicting[node])

    def _residuals(self) -> dict[Node, Floats]:
        found: dict[Node, Floats] = {}
        for block in filter(self._is_static, self.structure.residual_blocks):
            equation, shape = self.structure.system[block[0]], self.shapes[block[0].level]
            spec, system = self.structure.spec, {node: self.structure.system[node] for node in block}
            rng = self.rng if block[0].is_row_level else self.cluster_rng
            if any(row in spec.varying for own in system.values() for row in own.covariances.values()):
                cells = [[system[a].residual_row(b) for b in block] for a in block]
                rows = [[np.broadcast_to(0.0 if k is None else self.row(k), shape) for k in own] for own in cells]
                each = root(np.moveaxis(np.array(rows), (0, 1), (-2, -1)))
                noise = each @ rng.standard_normal((*shape, len(block), 1))
                found.update(zip(block, np.moveaxis(noise[..., 0], -1, 0), strict=True))
            elif len(block) > 1:
                cov = linear_system(system, self.values, block[0].level)
                noise = root(cov.residual_cov) @ rng.standard_normal((*shape[:-1], len(block), shape[-1]))
                found.update(zip(block, np.moveaxis(noise, -2, 0), strict=True))
            elif equation.variance is not None and self.structure.spec.family_at(block[0]).normal_residual:
                found[block[0]] = np.sqrt(self.row(equation.variance)) * rng.standard_normal(shape)
        return found

    def _solve(self, loop: tuple[Node, ...], residuals: dict[Node, Floats]) -> list[Floats]:
        level = loop[0].level

        def value(node: Node) -> Floats | float:
            if node in loop:
                return 0.0
            return self._on_units(level, node, self.predicting[node])

        system, row = self.structure.system, lookup(self.values)
        own = {node: residuals.get(node, 0.0) for node in loop}
        for node, part in [(one, log) for one in loop for log in system[one].log_variance_parts]:
            own[node] = own[node] * np.exp(value(part) / 2)
        found = [linear_predictor(system[node], row, value) + own[node] for node in loop]
        if loop[0] not in system[loop[0]].parents and len(loop) == 1:
            return found
        linear = linear_system({node: system[node] for node in loop}, self.values, level)
        added = np.stack([np.broadcast_to(part, self.shapes[level]) for part in found], axis=-2)
        return list(np.moveaxis(linear.spread(added), -2, 0))

    def _with_parts_above(self, node: Node, own: Floats) -> Floats:
        parts = self.structure.spec.parts_above(node)
        return sum((self._on_units(node.level, part, self.nodes[part]) for part in parts), own)

    def _observe(self, node: Node) -> None:
        whole = self._with_parts_above(node, self.nodes[node])
        family = self.structure.families.get(node)
        if family is None:
            self.observed[node] = whole
            return
        equation = self.structure.system[node]
        logits = [
            self._with_parts_above(one, self.nodes[one] if one in self.nodes else self._solve((one,), {})[0])
            for one in (own.node for own in equation.logits)
        ]
        effects = {part: self._in_rows(part) for part in equation.log_variance_parts}
        response = response_of(equation, self.row, whole, logits, effects)
        if family.latent_response:
            self.observed[node] = Ordinal.category(whole, response.thresholds)
        else:
            self.observed[node] = family.draw(self.rng, response)
            self.predicting[node] = as_predictor(self.structure.spec, node.name, self.observed[node])
