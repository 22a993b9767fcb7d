"""The completely standardized solution, draw by draw."""

from functools import cache

import numpy as np

from semstan.arrays import Floats
from semstan.ir.expressions import names
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Node, Row, Spec
from semstan.ir.values import defined
from semstan.planning.structure import structure_of
from semstan.results.dimensions import SD, Dimensions, Unit, Units, raised, unit_of
from semstan.results.scales import Scales


def standardize(spec: Spec, values: Floats, scales: Scales) -> Floats:
    """Each row as if every variable had variance 1 in its group and at its level.

    A product's coefficient is scaled by the SD of each factor, not of the product. A covariance becomes the
    correlation of the two residuals. A row that needs a variable without variance is NaN, unless it is 0.
    """
    result = np.zeros_like(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        for index, row in enumerate(spec.rows):
            if index in scales.rows:
                result[..., index] = scales.rows[index]
            elif not row.is_zero or index in spec.moderations:
                result[..., index] = standardized_row(spec, index, values, scales, values[..., index])
    result[np.isinf(result)] = np.nan
    return result


def coefficient_unit(spec: Spec, row: Row, scales: Scales) -> Floats:
    """What a coefficient of 1 is when standardized."""
    predictors = [scales.of_predictor(row, spec.node(name, row.level)) for name in row.predictors]
    return np.sqrt(np.prod(predictors, axis=0) / scales.variance[row.group][row.outcome])


def standard_unit(spec: Spec, row: Row, scales: Scales) -> Floats:
    """What a change of 1 in a row is when standardized, with the SDs as they are; NaN where one of them is 0."""
    variance, residual = scales.variance[row.group], scales.residual[row.group]
    with np.errstate(divide="ignore", invalid="ignore"):
        if row.is_coefficient:
            unit = coefficient_unit(spec, row, scales)
        else:
            own = residual if row.is_covariance else variance
            unit = np.ones_like(own[row.outcome])
            for node, power in spec.unit_powers(row):
                unit = unit * own[node] ** (-power / 2)
    return np.where(np.isfinite(unit), unit, np.nan)


def standardized_row(spec: Spec, index: int, values: Floats, scales: Scales, value: Floats) -> Floats:
    row = spec.rows[index]
    variance, residual = scales.variance[row.group], scales.residual[row.group]
    if row.is_coefficient:
        return value * coefficient_unit(spec, row, scales)
    if row.moderation:
        unit = np.prod([np.sqrt(scales.of_predictor(row, Node(name))) for name in row.moderation.by], axis=0)
        return value * unit / (np.sqrt(variance[row.outcome]) if row.moderation.op == "|" else 1)
    if row.is_variance:
        return residual[row.outcome] / variance[row.outcome]
    if row.is_covariance:
        system = structure_of(spec, row.group).system
        own = [system[Node(name, row.level)].variance for name in (row.lhs, row.rhs)]
        return value / np.sqrt(np.prod([0 * value if k is None else values[..., k] for k in own], axis=0))
    if row.op == "~1" or row.is_threshold:
        return value / np.sqrt(variance[row.outcome])
    return value


def standardized_definitions(spec: Spec, values: Floats, standardized: Floats, scales: Scales) -> dict[str, Floats]:
    """Each `:=` as its raw value times the SDs that its dimensions call for, or NaN if there are none."""
    rows = _RowUnits(spec, scales)
    labelled = grouped((row.label, index) for index, row in enumerate(spec.rows) if row.label)
    used = {name for definition in spec.definitions for name in names(definition.expression)} & labelled.keys()
    known: dict[str, Units] = {name: frozenset(rows.unit(spec.rows[k]) for k in labelled[name]) for name in used}

    @cache
    def draws(sd: SD) -> Floats:
        if sd.kind == "row":
            return standardized[..., int(sd.name)] / values[..., int(sd.name)]
        if scales.by_person and sd.level == ROW_LEVEL:  # no one SD stands for all persons
            return np.full(values.shape[:-1], np.nan)
        return np.sqrt(getattr(scales, sd.kind)[sd.group][Node(sd.name, sd.level)])

    dimensions, found = Dimensions(draws, known), defined(spec, values)
    for definition in spec.definitions:
        units = known[definition.name] = dimensions.of(definition.expression)
        if len(own := names(definition.expression)) == 1 and own[0] in labelled:
            # A multiple of one parameter follows its row, which for a covariance is a residual correlation.
            by_row = [SD(str(k), spec.rows[k].level, spec.rows[k].group, "row") for k in labelled[own[0]]]
            if any(
                spec.rows[k].op == "~~" or k in scales.rows or rows.is_random(spec.rows[k].outcome)
                for k in labelled[own[0]]
            ):
                alone = Dimensions(draws, {own[0]: frozenset(unit_of([(sd, 1)]) for sd in by_row)})
                units = alone.of(definition.expression)
        unit = dimensions.chosen(units)
        with np.errstate(invalid="ignore"):
            value = found[definition.name] * (np.nan if unit is None else dimensions.factor(unit))
        found[definition.name] = np.where(np.isinf(value), np.nan, value)
    return found


class _RowUnits:
    """The units of the table's rows. A random coefficient has those of the path that it stands on."""

    def __init__(self, spec: Spec, scales: Scales) -> None:
        self.spec, self.scales = spec, scales
        rows = (row for row in spec.rows if row.random and row.is_coefficient and not scales.by_person)
        self.paths = {(row.group, part): row for row in rows for part in spec.random_nodes(row)}

    def is_random(self, node: Node) -> bool:
        return any(node == own for _, own in self.paths)

    def unit(self, row: Row) -> Unit:
        powers: list[tuple[SD, float]] = []
        for node, power in self.spec.unit_powers(row):
            variance = self.scales.of_predictor(row, node) if power < 0 else None
            powers += raised(self._sd(row.group, node, variance), -power)
        return unit_of(powers)

    def _sd(self, group: int, node: Node, variance: Floats | None = None) -> Unit:
        if path := self.paths.get((group, node)):
            return raised(self.unit(path), -1)
        own = variance is None or np.allclose(variance, self.scales.variance[group][node], 1e-9, 0, equal_nan=True)
        return unit_of([(SD(*node, group, "variance" if own else "predicting"), 1)])
