"""Intercepts, means and thresholds that reproduce the sample's, given all the other values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, pairwise
from math import prod

import numpy as np

from semstan.analysis.starts.coefficients import standardized_paths
from semstan.analysis.starts.restrictions import Restrictions
from semstan.analysis.starts.sketch import Sketch
from semstan.arrays import Floats
from semstan.ir.families import FAMILIES
from semstan.ir.table import BETWEEN, Node, Spec

type Moves = dict[int, dict[int, float]]


def estimate_locations(spec: Spec, sketches: list[Sketch], restrictions: Restrictions, values: Floats) -> Floats:
    """Least squares over all groups at once, since ties and constraints link them.

    `values` has an estimate in the row of each random coefficient, which becomes the mean of its latent.
    """
    moves = _moves(spec, restrictions)
    groups = [sketches[first : first + len(spec.levels)] for first in range(0, len(sketches), len(spec.levels))]
    step = _least_squares([_problem(spec, levels, moves, values) for levels in groups])
    for row, own in moves.items():
        values[row] += sum(weight * step.get(unknown, 0.0) for unknown, weight in own.items())
    return restrictions.apply(values)


@dataclass(frozen=True)
class _Problem:
    """What one group asks of a step in its `unknowns`, in SDs: `design @ step = gap`."""

    unknowns: list[int]
    design: Floats
    gap: Floats


def _least_squares(problems: list[_Problem]) -> dict[int, float]:
    """Each group's own unknowns are eliminated first, so that the cost grows no faster than the number of groups."""
    uses = Counter(unknown for problem in problems for unknown in problem.unknowns)
    shared = {unknown: place for place, unknown in enumerate(unknown for unknown in uses if uses[unknown] > 1)}
    eliminated, rest = [], []
    size = np.zeros(len(shared))
    for problem in problems:
        is_own = np.array([unknown not in shared for unknown in problem.unknowns], dtype=bool)
        others = np.zeros((len(problem.gap), len(shared) + 1))
        others[:, [shared[each] for each in problem.unknowns if each in shared]] = problem.design[:, ~is_own]
        others[:, -1] = problem.gap
        own = problem.design[:, is_own]
        solution = _solved(own, others, np.linalg.norm(own, axis=0))
        eliminated.append((compress(problem.unknowns, is_own), solution))
        rest.append(others - own @ solution)
        size = np.hypot(size, np.linalg.norm(others[:, :-1], axis=0))
    stacked = np.concatenate(rest)
    common = _solved(stacked[:, :-1], stacked[:, -1:], size)[:, 0]
    step = dict(zip(shared, common, strict=True))
    for unknowns, solution in eliminated:
        step.update(zip(unknowns, solution[:, -1] - solution[:, :-1] @ common, strict=True))
    return step


def _solved(design: Floats, targets: Floats, size: Floats) -> Floats:
    """The shortest least-squares solution, in units of `size`: a mean that only its prior identifies stays put."""
    size = np.where(size > 0, size, 1.0)
    left, values, right = np.linalg.svd(design / size, full_matrices=False)
    keep = values > 1e-9
    return (right[keep].T / values[keep]) @ (left[:, keep].T @ targets) / size[:, None]


def _moves(spec: Spec, restrictions: Restrictions) -> Moves:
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


def _problem(spec: Spec, levels: list[Sketch], moves: Moves, values: Floats) -> _Problem:
    system = levels[0].system
    rows = [row for each in system.values() for row in (each.intercept, *each.thresholds) if row is not None]
    column = {row: index for index, row in enumerate(rows)}
    means: dict[Node, Floats] = {}
    for sketch in levels:
        means |= _implied_means(sketch, levels, column, values)
    lines = np.reshape(list(_demands(spec, levels, column, means, values)), (-1, len(rows) + 1))
    place = {each: index for index, each in enumerate({each for row in rows for each in moves.get(row, ())})}
    by_row = np.zeros((len(rows), len(place)))
    for weights, row in zip(by_row, rows, strict=True):
        for unknown, weight in moves.get(row, {}).items():
            weights[place[unknown]] = weight
    return _Problem(list(place), lines[:, :-1] @ by_row, -lines @ np.append(values[rows], 1.0))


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
    for index, coefficient in enumerate(spec.rows if spec.two_level else ()):
        if coefficient.random is not None and coefficient.group == group:
            latent = Node(coefficient.random, BETWEEN)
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
