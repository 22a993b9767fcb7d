"""Coordinates without bounds for a model's free parameters, and the density of the priors in them."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, log

import numpy as np
from scipy.special import expit, log_expit, logit

from semstan.analysis.priors.covariances import covariance_blocks
from semstan.analysis.priors.density import POWERS, log_prior
from semstan.arrays import Flags, Floats
from semstan.ir.prior import WISHARTS
from semstan.ir.ranges import prior_range, sampled_range
from semstan.ir.shared import shared
from semstan.ir.singular import redundant_residuals
from semstan.ir.table import Node, Row, Spec
from semstan.ir.values import complete, value_of
from semstan.numerics.validity import covariance, covariance_cells, rising, threshold_runs


class Unconstrained:
    """A point has a coordinate for each parameter that no constraint sets: its SD, correlation or value, with its range
    stretched to the whole line unless it is `raw`. Conditions on several parameters remain, as a density of 0.

    Values here are what the priors are on: the basis, and standardized cross-loadings. `spec` takes those as its own.
    """

    def __init__(self, spec: Spec, raw: frozenset[int] = frozenset()) -> None:
        self.spec, self.raw = replace(spec, rows=tuple(map(_plain, spec.rows)), basis=None), raw
        self.shared = shared(self.spec)
        self.numbers = [number for number in spec.holders if number not in spec.derived]
        self.rows = [self.spec.row_of(number) for number in self.numbers]
        self.ranges = [own_range(self.spec, row) for row in self.rows]
        self.ends = [(-inf, inf) if n in raw else ends for n, ends in zip(self.numbers, self.ranges, strict=True)]

    def columns(self, numbers: list[int]) -> list[int]:
        return [self.numbers.index(number) for number in numbers]

    def points(self, values: Floats) -> Floats:
        found = []
        for number, row, ends in zip(self.numbers, self.rows, self.ends, strict=True):
            own = values[..., self.spec.holders[number][0]]
            if row.op == "~~":
                own = np.sqrt(own) if row.is_variance else own / self._sds(row, values)
            found.append(_stretched(own, *ends))
        return np.stack(found, axis=-1)

    def values(self, points: Floats) -> Floats:
        return self._values(self._bounded(points)[0])

    def log_prior(self, points: Floats) -> Floats:
        """Priors on one number are normalized but for their truncation; joint ones lack their constants."""
        with np.errstate(all="ignore"):
            bounded, density = self._bounded(points)
            values = self._values(bounded)
            valid = np.isfinite(values).all(axis=-1)
            for own, (low, high) in zip(bounded, self.ranges, strict=True):
                valid &= (low <= own) & (own <= high)
            for _, holds in self.conditions(np.where(valid[..., None], values, 0.0)):
                valid &= holds
            density = density + sum(self._jacobians(bounded, values))
            density[valid] += log_prior(self.shared, values[valid])
        return np.where(valid & ~np.isnan(density), density, -inf)

    def _bounded(self, points: Floats) -> tuple[list[Floats], Floats]:
        """Each SD, correlation or value, and the log Jacobian."""
        pairs = [_shrunk(points[..., column], *ends) for column, ends in enumerate(self.ends)]
        return [own for own, _ in pairs], sum((slope for _, slope in pairs), np.zeros(points.shape[:-1]))

    def _values(self, bounded: list[Floats]) -> Floats:
        each = list(zip(self.numbers, self.rows, bounded, strict=True))
        known = {number: own**2 if row.is_variance else own for number, row, own in each}
        values = complete(self.spec, known)
        scaled = {number: own * self._sds(row, values) for number, row, own in each if row.is_covariance}
        return complete(self.spec, known | scaled) if scaled else values

    def _sds(self, row: Row, values: Floats) -> Floats:
        cells = self.shared.covariance_rows([row.outcome, Node(row.rhs, row.level)], row.group)
        return np.sqrt(values[..., cells.diagonal()]).prod(axis=-1)

    def _jacobians(self, bounded: list[Floats], values: Floats) -> Iterator[Floats | float]:
        """From SDs and correlations to what each prior was stated on."""
        for row, own in zip(self.rows, bounded, strict=True):
            family = row.prior.family if row.prior else ""
            if row.is_variance:
                power = sd_power(row)
                yield log(abs(power)) + (power - 1) * np.log(own)
            elif row.is_covariance and family in WISHARTS:
                yield np.log(self._sds(row, values))
            elif row.is_covariance and family == "beta":
                yield -log(2)
        for block in covariance_blocks(self.shared):
            prior = self.shared.rows(next(iter(block.pairs.values())))[0].prior
            for group in range(self.spec.n_groups) if prior and prior.family in WISHARTS and prior.scale else ():
                cov = values[..., self.shared.covariance_rows(block.nodes, group)]
                yield -(len(block.nodes) + 1) * np.linalg.slogdet(cov)[1] if prior and prior.scale == "prec" else 0.0

    def conditions(self, values: Floats) -> Iterator[tuple[list[int], Flags]]:
        """The rows that each is about, and where it holds."""
        spec, redundant = self.spec, redundant_residuals(self.spec)
        yield from ((rows, rising(values[..., rows])) for rows in threshold_runs(spec))
        for one in spec.inequalities:
            yield [spec.holders[number][0] for number in one.inputs], value_of(spec, one.slack, values) > 0
        for _, cells in covariance_cells(spec):
            own = [spec.rows[index] for index in cells.diagonal()]
            regular = np.flatnonzero([(row.group, row.outcome) not in redundant for row in own])
            least = np.linalg.eigvalsh(covariance(values, cells[np.ix_(regular, regular)]))[..., 0]
            yield cells[cells >= 0].tolist(), least > 0
        for number, holders in spec.holders.items():
            row, value = spec.row_of(number), values[..., holders[0]]
            yield [holders[0]], (max(row.lower, 0 if row.is_variance else -inf) <= value) & (value <= row.upper)


def own_range(spec: Spec, row: Row) -> tuple[float, float]:
    """Of a parameter's SD, correlation or value. Of a covariance's bounds, only the sign carries over."""
    if not row.is_covariance:
        return sampled_range(spec, row)
    low, high = prior_range(row)
    return max(low, 0.0) if row.lower >= 0 else low, min(high, 0.0) if row.upper <= 0 else high


def sd_power(row: Row) -> float:
    """The power of the SD that a variance's prior is on."""
    if row.prior is None or row.prior.family in WISHARTS:
        return 2.0
    return 2 * POWERS[row.prior.scale or "var"]


def _plain(row: Row) -> Row:
    if row.moderation:
        row = replace(row, moderation=row.moderation._replace(centre=0.0))
    if row.prior is None:
        return row
    return replace(row, prior=replace(row.prior, on=None, scale=None if row.shrunk else row.prior.scale))


def _stretched(own: Floats, low: float, high: float) -> Floats:
    tiny = np.finfo(float).eps  # rounding can put a draw on its bound
    if low > -inf and high < inf:
        return logit(((own - low) / (high - low)).clip(tiny, 1 - tiny))
    if low > -inf or high < inf:
        return np.log((own - low if low > -inf else high - own).clip(1e-150))
    return own


def _shrunk(point: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """The inverse of `_stretched`, and the log of its slope."""
    if low > -inf and high < inf:
        return low + (high - low) * expit(point), log(high - low) + log_expit(point) + log_expit(-point)
    if low > -inf or high < inf:
        return low + np.exp(point) if low > -inf else high - np.exp(point), point
    return point, np.zeros(point.shape)
