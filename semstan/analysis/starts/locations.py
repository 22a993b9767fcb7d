"""Intercepts, means and thresholds that reproduce the sample's, given all the other values."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from semstan.analysis.starts.moments import LevelMoments
from semstan.analysis.starts.restrictions import Restrictions
from semstan.arrays import Floats
from semstan.ir.table import Node

type Moves = dict[int, dict[int, float]]


def estimate_locations(all_moments: list[LevelMoments], restrictions: Restrictions, values: Floats) -> Floats:
    """Least squares over all groups at once, since ties and constraints link them.

    `values` has an estimate in the row of each random coefficient, which becomes the mean of its latent.
    """
    spec, moves = restrictions.spec, _moves(restrictions)
    groups = [all_moments[first : first + len(spec.levels)] for first in range(0, len(all_moments), len(spec.levels))]
    step = _least_squares([_problem(levels, moves, values) for levels in groups])
    for row, own in moves.items():
        values[row] += sum(weight * step.get(unknown, 0.0) for unknown, weight in own.items())
    return restrictions.apply(values)


class _Problem(NamedTuple):
    """One group's equations for a step in its `unknowns`, in SDs: `design @ step = residual`."""

    unknowns: list[int]
    design: Floats
    residual: Floats


def _least_squares(problems: list[_Problem]) -> dict[int, float]:
    """Each group's own unknowns are eliminated first, so that the cost grows no faster than the number of groups."""
    uses = Counter(unknown for problem in problems for unknown in problem.unknowns)
    shared = {unknown: place for place, unknown in enumerate(unknown for unknown in uses if uses[unknown] > 1)}
    eliminated, rest = [], []
    size = np.zeros(len(shared))
    for problem in problems:
        is_own = np.array([unknown not in shared for unknown in problem.unknowns], dtype=bool)
        others = np.zeros((len(problem.residual), len(shared) + 1))
        others[:, [shared[each] for each in problem.unknowns if each in shared]] = problem.design[:, ~is_own]
        others[:, -1] = problem.residual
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


def _moves(restrictions: Restrictions) -> Moves:
    """How far each row moves with each location parameter that is still to be estimated."""
    spec = restrictions.spec
    dependent = {constraint.parameter: constraint.weights for constraint in spec.constraints}
    estimated = {number for number, rows in spec.holders.items() if not restrictions.held[rows[0]]} - dependent.keys()
    unknown = {number for number in estimated if all(row.is_location for row in spec.rows_of(number))}
    moves = {}
    for parameter, rows in spec.holders.items():
        terms = dependent.get(parameter, ((parameter, 1.0),))
        if own := {other: weight for other, weight in terms if other in unknown}:
            moves.update(dict.fromkeys(rows, own))
    return moves


def _problem(levels: list[LevelMoments], moves: Moves, values: Floats) -> _Problem:
    system = levels[0].system
    rows = [row for each in system.values() for row in (each.intercept, *each.thresholds) if row is not None]
    column = {row: index for index, row in enumerate(rows)}
    means = {node: form for moments in levels for node, form in _implied_means(moments, levels, column, values).items()}
    lines = np.reshape(list(_mean_equations(levels, column, means, values)), (-1, len(rows) + 1))
    place = {each: index for index, each in enumerate({each for row in rows for each in moves.get(row, ())})}
    by_row = np.zeros((len(rows), len(place)))
    for weights, row in zip(by_row, rows, strict=True):
        for unknown, weight in moves.get(row, {}).items():
            weights[place[unknown]] = weight
    return _Problem(list(place), lines[:, :-1] @ by_row, -lines @ np.append(values[rows], 1.0))


def _mean_equations(
    levels: list[LevelMoments], column: dict[int, int], means: dict[Node, Floats], values: Floats
) -> Iterator[Floats]:
    """Linear forms that should be 0: a weight for each location row, and then a constant."""
    constant, spec, group = np.eye(1, len(column) + 1, len(column))[0], levels[0].spec, levels[0].group
    for name in spec.outcomes:
        parts = [(moments, node) for moments in levels if (node := Node(name, moments.level)) in means]
        mean = np.sum([means[node] for _, node in parts], axis=0)
        variances = [moments.sd_of(node) ** 2 for moments, node in parts]
        sd, (moments, node) = sum(variances) ** 0.5, parts[0]
        weight = (1e-3 if (group, name) in spec.absent else 1.0) / sd
        if node in moments.cuts:
            for row, cut in zip(moments.system[node].thresholds, moments.cuts[node], strict=False):
                yield weight * (mean + cut * sd * constant - np.eye(1, len(constant), column[row])[0])
            continue
        wanted = moments.mean[node]
        if spec.family(name).counts:
            wanted -= (moments.explained(node) * variances[0] + sum(variances[1:])) / 2  # the mean of a lognormal
        yield weight * (mean - wanted * constant)
    for index, coefficient in enumerate(spec.rows):
        if coefficient.random is not None and coefficient.group == group:
            effects = spec.random_nodes(coefficient)
            mean = np.sum([means[part] for part in effects], axis=0)
            yield (mean - values[index] * constant) / levels[effects[-1].level - 1].sd_of(effects[-1])


def _implied_means(
    moments: LevelMoments, levels: list[LevelMoments], column: dict[int, int], values: Floats
) -> dict[Node, Floats]:
    """Each modelled variable's mean, as a linear form. Covariates, products and observed counts are constants in it."""
    paths = moments.standardized_paths(values)
    for lagged, place in moments.unlagged.items():  # which has the same mean
        paths[:, place], paths[:, lagged] = paths[:, place] + paths[:, lagged], 0.0
    forms = np.zeros((len(paths), len(column) + 1))
    for node, place in moments.place.items():
        if node not in moments.paths or node in moments.as_predictor:
            forms[:, -1] += paths[:, place] * _seen_mean(levels, node) / moments.predictor_sd(node)
            paths[:, place] = 0.0
    for node, own in moments.paths.items():
        equation, place, linear = moments.system[node], moments.place[node], {row for row, _ in own}
        if equation.intercept is not None:
            forms[place, column[equation.intercept]] = 1 / moments.sd[place]
        for term in equation.polynomial_terms:
            if term.row is not None and term.row not in linear:
                mean = prod(_seen_mean(levels, factor) for factor in term.factors)
                forms[place, -1] += values[term.row] * mean / moments.sd[place]
    system = np.eye(len(paths)) - paths
    means = np.linalg.solve(system, forms) if np.linalg.det(system) else forms
    return {node: means[moments.place[node]] * moments.sd_of(node) for node in moments.paths}


def _seen_mean(levels: list[LevelMoments], node: Node) -> float:
    moments = levels[node.level - 1]
    return moments.as_predictor[node][0] if node in moments.as_predictor else moments.mean.get(node, 0.0)


def with_rising_thresholds(all_moments: list[LevelMoments], restrictions: Restrictions, values: Floats) -> Floats:
    """Push free thresholds up and then down until each item's are in order, with ever smaller spacing."""
    spec = restrictions.spec
    items = [
        own.system[node].thresholds for own in all_moments for node in own.cuts if spec.family(node.name).cumulative
    ]
    for attempt in range(200):
        disordered = [rows for rows in items if (np.diff(values[rows]) <= 0).any()]
        if not disordered:
            break
        for rows in disordered:
            spacing = 0.2 * 0.9**attempt * restrictions.units[rows[0]]
            for order, sign in ((rows, 1), (rows[::-1], -1)):
                for before, row in pairwise(order):
                    parameter = spec.rows[row].parameter
                    if parameter is not None and not restrictions.held[row]:
                        pushed = max(sign * values[row], sign * values[before] + spacing)
                        values[spec.holders[parameter]] = sign * pushed
        values = restrictions.apply(values)
    return values
