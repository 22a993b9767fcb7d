"""The second stage: each pair's polychoric, polyserial or Pearson correlation, with the margins held (Olsson, 1979)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, owens_t

from semstan.arrays import Floats, Ints
from semstan.ir.families.continuous import normal_density
from semstan.results.checks.polychoric.margins import TINY, Margin, interval

LARGEST = 0.999  # correlation
MOST_STEPS = 40
CONVERGED = 1e-5
EMPTY_CELL = 0.5  # is moved into the empty cell of a 2 × 2 table, whose correlation would be ±1
SIGNS = np.array([-1.0, 1.0])  # of a lower and an upper bound


class Scores(NamedTuple):
    """The derivatives of each row's log-likelihood: by the correlation, and by either margin's `ends`."""

    correlation: Floats
    first: Floats
    second: Floats


def correlation(one: Margin, other: Margin, covariates: bool) -> tuple[float, Floats]:
    """The estimate from the rows that have both, and each row's share in its error, that of the margins included."""
    if one.codes is not None and other.codes is None:
        one, other = other, one
    rows = np.flatnonzero(one.seen & other.seen)
    cell, examples, weights = np.arange(len(rows)), rows, one.weights[rows]
    if one.codes is not None and other.codes is not None and not covariates:
        width = len(other.cuts) + 1
        cell = one.codes[rows] * width + other.codes[rows]
        weights = np.bincount(cell, weights, width * (len(one.cuts) + 1))
        if len(weights) == 4 and np.count_nonzero(weights) == 3:
            diagonal = np.array([1, -1, -1, 1])
            weights += EMPTY_CELL * min(weights[weights > 0].min(), 1) * diagonal * diagonal[weights.argmin()]
        first, second = np.divmod(np.arange(len(weights)), width)
        examples, others = _example_rows(one)[first], _example_rows(other)[second]
    else:
        others = rows
    score = _polychoric if one.codes is not None else _pearson if other.codes is None else _polyserial
    ends = one.ends[examples], other.ends[others]
    estimate, scores = _solved(lambda value: score(value, *ends), weights)

    # The information is the scores' outer product, which needs no second derivatives.
    weighted, influence = weights * scores.correlation, np.zeros(len(one.seen))
    influence[rows] = one.weights[rows] * scores.correlation[cell]
    for margin, own, by_ends in (one, examples, scores.first), (other, others, scores.second):
        influence -= margin.influence @ np.tensordot(weighted[:, None] * by_ends, margin.jacobian[own], 2)
    return estimate, influence / max(weighted @ scores.correlation, TINY)


def _example_rows(margin: Margin) -> Ints:
    """A row with each answer."""
    assert margin.codes is not None
    rows = np.zeros(len(margin.cuts) + 1, np.intp)
    rows[margin.codes[margin.seen]] = np.flatnonzero(margin.seen)
    return rows


def _solved(scores_at: Callable[[float], Scores], weights: Floats) -> tuple[float, Scores]:
    """The root of the summed score: by secants, and by bisection where one would leave the bracket."""
    low, high, value, before = -LARGEST, LARGEST, 0.0, None
    for _ in range(MOST_STEPS):
        scores = scores_at(value)
        total = float(weights @ scores.correlation)
        low, high = (value, high) if total > 0 else (low, value)
        slope = weights @ scores.correlation**2 if before is None else (before[1] - total) / (value - before[0])
        step = total / slope if slope > 0 else np.inf
        if abs(step) < CONVERGED or high - low < CONVERGED:
            break
        before, value = (value, total), float(value + step if low < value + step < high else (low + high) / 2)
    return value, scores


def bivariate_normal(h: Floats, k: Floats, rho: float) -> Floats:
    """The distribution function, by Owen's (1956) T."""
    if rho == 0:
        return ndtr(h) * ndtr(k)
    h, k, sd = np.where(h == 0, TINY, h), np.where(k == 0, TINY, k), np.sqrt(1 - rho**2)
    wedges = owens_t(h, (k / h - rho) / sd) + owens_t(k, (h / k - rho) / sd)
    return (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - wedges


def _polychoric(rho: float, first: Floats, second: Floats) -> Scores:
    h, k, sd, signs = first[:, :, None], second[:, None, :], np.sqrt(1 - rho**2), np.outer(SIGNS, SIGNS)
    mass = (signs * bivariate_normal(h, k, rho)).sum(axis=(1, 2))
    given_first, given_second = (k - rho * h) / sd, (h - rho * k) / sd
    by_rho = (signs * normal_density(h) * normal_density(given_first)).sum(axis=(1, 2)) / sd
    by_first = SIGNS * normal_density(first) * interval(given_first[:, :, 0], given_first[:, :, 1])
    by_second = SIGNS * normal_density(second) * interval(given_second[:, 0], given_second[:, 1])
    # An answer that this correlation all but rules out must still pull it back.
    by_rho, mass = np.where(mass > TINY, by_rho, -rho * TINY / sd**4), mass.clip(TINY)
    return Scores(by_rho / mass, by_first / mass[:, None], by_second / mass[:, None])


def _polyserial(rho: float, first: Floats, second: Floats) -> Scores:
    z, sd = first[:, :1], np.sqrt(1 - rho**2)
    ends = ((second - rho * z) / sd).clip(-30, 30)
    by_second = SIGNS * normal_density(ends) / interval(*ends.T)[:, None] / sd
    by_rho = (by_second * (rho * second - z)).sum(axis=1) / sd**2
    return Scores(by_rho, _with_log_sd(-z[:, 0] - rho * by_second.sum(axis=1)), by_second)


def _pearson(rho: float, first: Floats, second: Floats) -> Scores:
    a, b, left = first[:, 0], second[:, 0], 1 - rho**2
    by_a, by_b = (rho * b - a) / left, (rho * a - b) / left
    return Scores(rho / left + by_a * by_b, _with_log_sd(by_a), _with_log_sd(by_b))


def _with_log_sd(by_residual: Floats) -> Floats:
    return np.column_stack([by_residual, np.full(len(by_residual), -1.0)])
