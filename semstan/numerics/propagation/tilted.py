"""A site's tilted distribution: a normal cavity times the likelihood of the site's items, for all rows at once.

A site's variable is a factor with items that depend on no other unknown, or one item's linear predictor, or one item's
latent response. Arrays end in draws × rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil, factorial
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.expressions import special
from semstan.ir.families import Response
from semstan.ir.table import Node
from semstan.numerics.equations import linear_predictor, lookup, response_of
from semstan.numerics.rules import trapezoid
from semstan.planning.plan import Site
from semstan.planning.structure import Structure

REACH, STEP = 7.0, 0.8  # of the first grid, in SDs of the tilted distribution
ROUGH, AT_ENDS = 1e-4, 1e-7  # limits on a grid's estimated error, which is far on the safe side, and on its ends' share
MOST_NODES = 400
MOST_MOVES = 60  # of the grid; each doubles or halves its width, so these reach any outlier
LOOKUP = 0.1  # the cost of looking a density up, and of weighting it, against that of evaluating it
PAIR_REACH = 7.0  # in SDs of what two items' residuals share

type Columns = Mapping[Node, Floats]


def variable(site: Site) -> Node:
    """The site's one latent, or else its item, which stands for its whole linear predictor."""
    return site.latents[0] if len(site.latents) == 1 else site.items[0]


class Tilted(NamedTuple):
    """`shape[j]` is the mean of the Hermite polynomial He_j, over j!, of the standardized variable: 0 for a normal."""

    log_mass: Floats
    mean: Floats
    variance: Floats
    shape: Floats


class Measure(ABC):
    """A site's items with their data, `at` some parameter values."""

    def __init__(self, structure: Structure, site: Site, data: Columns, known: Columns) -> None:
        self.structure, self.node, self.data, self.known = structure, variable(site), data, known
        self.items = [item for item in site.items if item in data]  # a group may lack some

    def at(self, values: Floats) -> "Measure":
        self.row = lookup(np.atleast_2d(values))
        return self

    @abstractmethod
    def tilted(self, mean: Floats, variance: Floats, degree: int = 2) -> Tilted:
        """From the cavity's moments. The `shape` goes up to this degree."""


def measure(structure: Structure, site: Site, data: Columns, known: Columns, values: Floats) -> Measure:
    """`data` has the items' columns, and `known` those of their observed predictors."""
    node = variable(site)
    is_probit = node in site.items and node in data and structure.families[node].latent_response
    return (Interval if is_probit else OnGrid)(structure, site, data, known).at(values)


class Interval(Measure):
    """One probit item, which truncates a normal: its latent response, with or without the noise in the variable."""

    def tilted(self, mean: Floats, variance: Floats, degree: int = 2) -> Tilted:
        response = response_of(self.structure.system[self.node], self.row, mean)
        noise = 0.0 if self.node in self.structure.latent_responses else response.scale**2
        cuts = np.pad(response.thresholds[:, 0], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        y, sd = self.data[self.node], np.sqrt(variance + noise)
        below, above = (np.where(np.isnan(y), end, y + k).astype(np.intp) for k, end in ((-1, 0), (0, -1)))
        log_mass, raw = _truncated_moments((cuts[:, below] - mean) / sd, (cuts[:, above] - mean) / sd, degree)
        explained, spread = variance / sd**2, (raw[2] - raw[1] ** 2).clip(1e-12, 1)
        kept = 1 - explained + explained * spread
        shape, share = _shape(raw, spread), np.sqrt(explained * spread / kept)
        shape[3:] *= np.cumprod(np.broadcast_to(share, shape[1:].shape), axis=0)[2:]  # normal noise has no shape
        return Tilted(log_mass, mean + explained * sd * raw[1], variance * kept, shape)


class OnGrid(Measure):
    """Any items, by a trapezoid rule that moves, widens and narrows until every row passes. It lasts between calls."""

    def __init__(self, structure: Structure, site: Site, data: Columns, known: Columns) -> None:
        super().__init__(structure, site, data, known)
        self._answers: dict[tuple[Node, ...], Answers] = {}  # of each item, and of each pair with a residual covariance
        for item in self.items:
            columns = [data[item], *(known[node] for node in self._observed(item))]
            self._answers[item,] = _distinct([np.nan_to_num(column, nan=np.inf) for column in columns])
        blocks = (tuple(node for node in block if node in self.items) for block in structure.residual_blocks)
        pairs = [block for block in blocks if len(block) == 2]
        self._answers |= {pair: _distinct([self._answers[item,].of_row for item in pair]) for pair in pairs}
        self._parts = [*pairs, *((item,) for item in self.items if not any(item in pair for pair in pairs))]
        self._reach, self._step = REACH, STEP
        self._guess: tuple[Floats, Floats] | None = None  # the tilted mean and SD for which the nodes were placed
        self._log_p: Floats | None = None

    def at(self, values: Floats) -> Measure:
        self._log_p = None
        if self._guess is not None and len(self._guess[0]) > 1:
            self._place(*(own[:1] for own in self._guess))
        return super().at(values)

    def tilted(self, mean: Floats, variance: Floats, degree: int = 2) -> Tilted:
        if self._guess is None:
            self._place(mean, np.sqrt(variance))
        for _ in range(MOST_MOVES):
            assert self._guess is not None
            found, rough, at_ends = self._moments(mean, variance, degree)
            if not (rough > ROUGH).any() and not (at_ends > AT_ENDS).any():
                break
            (centre, scale), sd = self._guess, np.maximum(np.sqrt(found.variance), self._spacing / 2)
            sd = np.where(at_ends > 0.1, 2 * scale, sd)
            if not ((np.abs(found.mean - centre) > sd / 2) | (np.abs(sd / scale - 1) > 0.1)).any():
                if 2 * self._reach / self._step > MOST_NODES:
                    break
                self._reach *= 1.3 if (at_ends > AT_ENDS).any() else 1
                self._step *= 0.75 if (rough > ROUGH).any() else 1
            usable = np.isfinite(found.mean + sd)  # not where the values make the data impossible
            self._place(np.where(usable, found.mean, centre), np.where(usable, sd, scale))
        return found

    def _observed(self, node: Node) -> list[Node]:
        parents = [] if node == self.node else self.structure.system[node].parents
        return [own for parent in parents for own in ([parent] if parent in self.known else self._observed(parent))]

    def _place(self, mean: Floats, sd: Floats) -> None:
        self._guess, self._log_p, half = (mean, sd), None, ceil(self._reach / self._step)
        low, high, spacing = (mean - self._reach * sd).min(), (mean + self._reach * sd).max(), self._step * sd.min()
        self._centre, self._spacing = mean, self._step * sd
        answers = [self._answers[part] for part in self._parts]
        shared_cost = sum(len(own.examples) + LOOKUP * len(own.of_row) for own in answers)
        if (high - low) / spacing * shared_cost <= 2 * half * sum(len(own.of_row) for own in answers):
            half = ceil((high - low) / 2 / spacing)
            self._centre, self._spacing = np.full((1, 1), (low + high) / 2), np.full((1, 1), spacing)
        self._axis = trapezoid(2 * half + 1, half)

    def _moments(self, mean: Floats, variance: Floats, degree: int) -> tuple[Tilted, Floats, Floats]:
        """With each row's estimated error, and the share of its mass at the grid's ends."""
        steps, spacing, gap = self._axis.nodes, self._spacing, self._centre - mean
        if self._log_p is None:
            self._log_p = self._log_likelihood(self._centre + spacing * steps[:, None, None])
        powers = np.vander(steps, degree + 1, increasing=True).T
        cavity = np.array(np.broadcast_arrays(-gap * spacing / variance, -(spacing**2) / (2 * variance)))
        weights = np.tensordot(powers[1:3].T, cavity, 1) + self._log_p
        top = weights.max(axis=0)
        with np.errstate(invalid="ignore"):
            weights -= top
        sums = np.tensordot(np.vstack([self._axis.probes, self._axis.ends, powers]), np.exp(weights, out=weights), 1)
        log_mass = top + np.log(sums[3] * spacing / np.sqrt(2 * np.pi * variance)) - gap**2 / (2 * variance)
        (cosine, sine, at_ends), raw = np.split(sums / sums[3], [3])
        spread = (raw[2] - raw[1] ** 2).clip(1e-12)
        found = Tilted(log_mass, self._centre + spacing * raw[1], spacing**2 * spread, _shape(raw, spread))
        return found, cosine**2 + sine**2, at_ends

    def _log_likelihood(self, nodes: Floats) -> Floats:
        """Nodes × draws × rows."""
        found, shared = np.zeros(()), nodes.shape[-1] == 1
        for part in self._parts:
            table = (self._single if len(part) == 1 else self._pair)(part, nodes, shared)
            found = found + (table.take(self._answers[part].of_row, axis=-1) if shared else table)
        return found

    def _single(self, part: tuple[Node, ...], nodes: Floats, shared: bool) -> Floats:
        return self._log_density(part[0], *self._response(part[0], nodes, shared))

    def _pair(self, pair: tuple[Node, ...], nodes: Floats, shared: bool) -> Floats:
        """Two probit items are independent given a specific factor, which is summed out."""
        given = [self._response(item, nodes, shared) for item in pair]
        covariance = self.row(self.structure.system[pair[0]].covariances[pair[1]])
        correlation = covariance / (given[0][1].scale * given[1][1].scale)
        common = np.abs(correlation).clip(0, 0.999)
        step = np.sqrt((1 - common) / (1 + common)).min()  # the SD given two answers at its sharpest
        axis = trapezoid(2 * ceil(PAIR_REACH / step) + 1, PAIR_REACH)
        specific = np.sqrt(common) * axis.nodes[:, None, None, None]
        found = np.exp(axis.log_weights - axis.nodes**2 / 2)[:, None, None, None]
        for item, (y, own), sign in zip(pair, given, (1, np.sign(correlation)), strict=True):
            predictor, scale = own.predictor + sign * own.scale * specific, own.scale * np.sqrt(1 - common)
            table = np.exp(self._log_density(item, y, replace(own, predictor=predictor, scale=scale)))
            found = found * (table[..., self._answers[item,].of_row[self._answers[pair].examples]] if shared else table)
        return np.log(found.sum(axis=0).clip(np.finfo(float).tiny))

    def _response(self, item: Node, nodes: Floats, shared: bool) -> tuple[Floats, Response]:
        """The item's value and distribution: for each distinct answer on a shared grid, and else for each row."""
        system, rows = self.structure.system, self._answers[item,].examples if shared else slice(None)

        def value(node: Node) -> Floats:
            if node == self.node:
                return nodes
            return self.known[node][rows] if node in self.known else linear_predictor(system[node], self.row, value)

        predictor = nodes if item == self.node else linear_predictor(system[item], self.row, value) + 0 * nodes
        return self.data[item][rows], response_of(system[item], self.row, predictor)

    def _log_density(self, item: Node, y: Floats, response: Response) -> Floats:
        with np.errstate(over="ignore"):
            found = self.structure.families[item].log_density(np.nan_to_num(y, nan=1), response)
        return np.where(np.isnan(y), 0, found)


class Answers(NamedTuple):
    """An answer is an item's value with those of its observed predictors."""

    examples: Ints  # a row with each
    of_row: Ints


def _distinct(columns: Sequence[np.ndarray]) -> Answers:
    examples = codes = np.zeros(len(columns[0]), dtype=np.intp)
    for column in columns:
        own = np.unique(column, return_inverse=True)[1]
        _, examples, codes = np.unique(codes * len(codes) + own, return_index=True, return_inverse=True)
    return Answers(examples, codes)


def _truncated_moments(low: Floats, high: Floats, degree: int) -> tuple[Floats, Floats]:
    """The log mass of a standard normal between two bounds, and the means of its powers there."""
    # Mirrored into the lower tail, where the difference of two probabilities keeps its digits.
    lower, upper = special().log_ndtr(np.minimum(low, -high)), special().log_ndtr(np.minimum(high, -low))
    log_mass = upper + np.log(-np.expm1(lower - upper))
    ends = np.array([low, high])
    heights = np.exp(-(ends**2) / 2 - log_mass) / np.sqrt(2 * np.pi)
    ends[np.isinf(ends)] = 0
    raw = [np.ones_like(log_mass), heights[0] - heights[1]]
    for power in range(2, degree + 1):
        heights *= ends
        raw.append((power - 1) * raw[-2] + heights[0] - heights[1])
    return log_mass, np.array(raw)


def _shape(raw: Floats, variance: Floats) -> Floats:
    """From the means of a variable's powers. The Hermite polynomials' generating function makes it a convolution."""
    found = np.zeros_like(raw)
    if len(raw) > 3:
        inverse = variance**-0.5
        origin, scaled = -raw[1] * inverse, np.ones_like(raw)
        hermite = [np.ones_like(origin), origin]  # over their degrees' factorials, at the variable's origin
        for degree in range(1, len(raw)):
            scaled[degree] = scaled[degree - 1] * inverse
            hermite.append((origin * hermite[-1] - hermite[-2]) / (degree + 1))
        scaled *= raw
        for degree in range(3, len(raw)):
            found[degree] = sum(scaled[k] / factorial(k) * hermite[degree - k] for k in range(degree + 1))
    return found
