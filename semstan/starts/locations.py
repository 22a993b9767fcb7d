"""Intercepts, means and thresholds that reproduce the sample's, given all the other values."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np

from semstan.arrays import Floats
from semstan.families import FAMILIES
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.starts.coefficients import standardized_paths
from semstan.starts.restrictions import Restrictions
from semstan.starts.sketch import Sketch


@dataclass(frozen=True)
class _Targets:
    """What one group asks for, in SDs: `design @ values[rows] = wanted`."""

    rows: list[int]
    design: Floats
    wanted: Floats


def estimate_locations(spec: Spec, sketches: list[Sketch], restrictions: Restrictions, values: Floats) -> Floats:
    """Least squares over all groups at once, since ties and constraints link them.

    `values` has an estimate in the row of each random coefficient, which becomes the mean of its latent.
    """
    moves = _moves(spec, restrictions)
    size = 1 + max((unknown for own in moves.values() for unknown in own), default=-1)
    if not size:
        return restrictions.apply(values)
    systems = []
    normal = np.zeros((size, size))
    for first in range(0, len(sketches), len(spec.levels)):
        targets = _targets(spec, sketches[first : first + len(spec.levels)], values)
        unknowns = sorted({unknown for row in targets.rows for unknown in moves.get(row, ())})
        by_row = [[moves.get(row, {}).get(unknown, 0.0) for unknown in unknowns] for row in targets.rows]
        design = targets.design @ np.reshape(by_row, (len(targets.rows), len(unknowns)))
        normal[np.ix_(unknowns, unknowns)] += design.T @ design
        systems.append((targets, unknowns, design))

    # A slight ridge covers means that only priors identify; a second and a third step undo its pull on the others.
    length = np.sqrt(np.where(normal.diagonal() > 0, normal.diagonal(), 1.0))
    inverse = np.linalg.inv(normal / np.outer(length, length) + 1e-9 * np.eye(size))
    values = restrictions.apply(values)
    for _ in range(3):
        gradient = np.zeros(size)
        for targets, unknowns, design in systems:
            gradient[unknowns] += (targets.wanted - targets.design @ values[targets.rows]) @ design
        step = inverse @ (gradient / length) / length
        for row, own in moves.items():
            values[row] += sum(weight * step[unknown] for unknown, weight in own.items())
    return restrictions.apply(values)


def _moves(spec: Spec, restrictions: Restrictions) -> dict[int, dict[int, float]]:
    """How far each row moves with each location parameter that is still open, numbered from 0."""
    dependent = {constraint.parameter: constraint.weights for constraint in spec.constraints}
    unknown: dict[int, int] = {}
    for parameter, rows in spec.holders.items():
        is_location = all(spec.rows[row].op == "~1" or spec.rows[row].is_threshold for row in rows)
        if is_location and parameter not in dependent and not restrictions.held[rows[0]]:
            unknown[parameter] = len(unknown)
    moves = {}
    for parameter, rows in spec.holders.items():
        terms = dependent.get(parameter, ((parameter, 1.0),))
        if own := {unknown[other]: weight for other, weight in terms if other in unknown}:
            moves.update(dict.fromkeys(rows, own))
    return moves


def _targets(spec: Spec, levels: list[Sketch], values: Floats) -> _Targets:
    system = levels[0].system
    rows = [row for each in system.values() for row in (each.intercept, *each.thresholds) if row is not None]
    column = {row: index for index, row in enumerate(rows)}
    means: dict[Node, Floats] = {}
    for sketch in levels:
        means |= _implied_means(sketch, levels, column, values)
    lines = np.reshape(list(_demands(spec, levels, column, means, values)), (-1, len(rows) + 1))
    return _Targets(rows, lines[:, :-1], -lines[:, -1])


def _demands(
    spec: Spec, levels: list[Sketch], column: dict[int, int], means: dict[Node, Floats], values: Floats
) -> Iterator[Floats]:
    """Linear forms that should be 0: a weight for each location row, and then a constant."""
    constant, group = np.eye(1, len(column) + 1, len(column))[0], levels[0].group
    for name in dict.fromkeys(name for level in spec.levels for name in level.outcomes):
        parts = [(sketch, node) for sketch in levels if (node := Node(name, sketch.level)) in means]
        mean = np.sum([means[node] for _, node in parts], axis=0)
        variances = [sketch.sd[sketch.place[node]] ** 2 for sketch, node in parts]
        sd, (sketch, node) = sum(variances) ** 0.5, parts[0]
        weight = (1e-3 if (group, name) in spec.absent else 1.0) / sd
        if node in sketch.cuts:
            for row, cut in zip(sketch.system[node].thresholds, sketch.cuts[node], strict=False):
                yield weight * (mean + cut * sd * constant - np.eye(1, len(constant), column[row])[0])
            continue
        wanted = sketch.mean[node]
        if name in spec.families and FAMILIES[spec.families[name]].counts:
            wanted -= (sketch.explained(node) * variances[0] + sum(variances[1:])) / 2  # the mean of a lognormal
        yield weight * (mean - wanted * constant)
    for index, row in enumerate(spec.rows if spec.two_level else ()):
        if row.random is not None and row.group == group:
            latent = Node(row.random, BETWEEN)
            yield (means[latent] - values[index] * constant) / levels[1].sd[levels[1].place[latent]]


def _implied_means(sketch: Sketch, levels: list[Sketch], column: dict[int, int], values: Floats) -> dict[Node, Floats]:
    """Each modelled variable's mean, as a linear form. Covariates, products and observed counts are constants in it."""
    paths = standardized_paths(sketch, values)
    forms = np.zeros((len(paths), len(column) + 1))
    for node, place in sketch.place.items():
        if node not in sketch.paths or node in sketch.as_predictor:
            forms[:, -1] += paths[:, place] * _seen_mean(levels, node) / sketch.predictor_sd(node)
            paths[:, place] = 0.0
    for node, own in sketch.paths.items():
        equation, place, linear = sketch.system[node], sketch.place[node], {row for row, _ in own}
        if equation.intercept is not None:
            forms[place, column[equation.intercept]] = 1 / sketch.sd[place]
        for term in equation.terms:
            if term.row is not None and term.row not in linear:
                mean = prod(_seen_mean(levels, factor) for factor in term.factors)
                forms[place, -1] += values[term.row] * mean / sketch.sd[place]
    system = np.eye(len(paths)) - paths
    means = np.linalg.solve(system, forms) if np.linalg.det(system) else forms
    return {node: means[sketch.place[node]] * sketch.sd[sketch.place[node]] for node in sketch.paths}


def _seen_mean(levels: list[Sketch], node: Node) -> float:
    sketch = levels[node.level - 1]
    return sketch.as_predictor[node][0] if node in sketch.as_predictor else sketch.mean.get(node, 0.0)


def with_rising_thresholds(sketches: list[Sketch], restrictions: Restrictions, values: Floats) -> Floats:
    """Push open thresholds up and then down until each item's are in order, with ever smaller gaps."""
    items = [rows for sketch in sketches for node in sketch.cuts if len(rows := sketch.system[node].thresholds) > 1]
    spec = restrictions.spec
    for attempt in range(200):
        disordered = [rows for rows in items if (np.diff(values[rows]) <= 0).any()]
        if not disordered:
            break
        for rows in disordered:
            gap = 0.2 * 0.9**attempt * restrictions.units[rows[0]]
            for order, sign in ((rows, 1), (rows[::-1], -1)):
                for before, row in pairwise(order):
                    parameter = spec.rows[row].parameter
                    if parameter is not None and not restrictions.held[row]:
                        values[spec.holders[parameter]] = sign * max(sign * values[row], sign * values[before] + gap)
        values = restrictions.apply(values)
    return values
