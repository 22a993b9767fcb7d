"""Exact draws from a model's joint prior, made without Stan so that each can check the other.

Each prior proposes values on its own. Conditions that span parameters, such as thresholds in order, then accept or
reject them, separately for each set of parameters that conditions link. No condition bears on a
parameter in a way that the basis changes, so the draws are taken from there to the table's scale at the end.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from semstan.analysis.priors.coordinates import from_prior_coordinates
from semstan.analysis.priors.density import POWERS, distribution
from semstan.analysis.priors.shrinkage import CrossLoadings
from semstan.analysis.priors.stated import normal_sets, require_proper
from semstan.analysis.signs import reflected, reflections
from semstan.arrays import Flags, Floats, Ints
from semstan.errors import SemstanError, abridged
from semstan.ir.prior import FLAT, JOINT, MULTI_NORMAL, WISHARTS, Prior
from semstan.ir.ranges import prior_range, sampled_range
from semstan.ir.shared import shared
from semstan.ir.singular import redundant_residuals
from semstan.ir.table import Row, Spec
from semstan.ir.values import complete, value_of
from semstan.numerics.validity import covariance, covariance_cells, rising, threshold_runs

MOST_NUMBERS = 2**22  # in one batch of proposals
MOST_TRIES = 2**20  # for one draw

_distribution = lru_cache(256)(distribution)


def prior_draws(
    spec: Spec, rng: np.random.Generator, count: int, orient: bool = True, least_share: float = 0.0
) -> Floats:
    """`count` × rows, for a `spec` with every prior filled in. Gives up if under `least_share` of proposals pass."""
    require_proper(spec)
    prior = _JointPrior(spec, rng)
    values, have = np.empty((count, len(spec.rows))), np.zeros(prior.sets.max() + 1, dtype=np.intp)
    size, tries = count, 0
    while (have < count).any():
        proposed = prior.propose(size)
        accepted = np.ones((len(have), size), dtype=bool)
        for row, holds in prior.conditions(proposed):
            accepted[prior.sets[row]] &= holds
        for number in np.flatnonzero(have < count):
            rows, found = prior.sets == number, np.flatnonzero(accepted[number])[: count - have[number]]
            values[have[number] : have[number] + len(found), rows] = proposed[np.ix_(found, rows)]
            have[number] += len(found)
        size, tries = min(8 * size, max(MOST_NUMBERS // len(spec.rows), 1)), tries + size
        if (tries > MOST_TRIES and not have.all()) or have.min() < min(least_share * tries, count):
            names = [spec.row_name(spec.rows[index]) for index in np.flatnonzero(prior.sets == have.argmin())]
            raise SemstanError(
                f"The priors of {abridged(names, 6)} almost never give "
                "values that are possible together. Make them narrower, or closer to what the model allows."
            )
    structure = shared(spec)
    if (cross_loadings := CrossLoadings(structure)).sources:  # their units rest on no intercept, but intercepts on them
        values = values * cross_loadings.units(from_prior_coordinates(structure, values))
    values = from_prior_coordinates(structure, values)
    return oriented(spec, values) if orient else values


def oriented(spec: Spec, values: Floats) -> Floats:
    """The values with each factor whose sign is open reflected so that its first loading is positive."""
    turns = reflections(spec)
    return reflected(values, turns, [np.where(values[..., turn.anchor] < 0, -1.0, 1.0) for turn in turns])


class _JointPrior:
    def __init__(self, spec: Spec, rng: np.random.Generator) -> None:
        self.spec, self.rng = spec, rng
        self.rows = {number: spec.row_of(number) for number in spec.holders}
        self.runs = [rows for rows in threshold_runs(spec) if len(rows) > 1]
        self.blocks = [cells for _, cells in covariance_cells(spec)]
        self.redundant = redundant_residuals(spec)
        self.led = [similar for similar in spec.similar if spec.derived.isdisjoint(similar.parameters)]
        # These follow from others, so their own priors weigh a proposal.
        self.followers = spec.derived | {number for similar in self.led for number in similar.parameters[1:]}
        self.normal_sets = normal_sets(spec)
        self.sets = self._linked_sets()
        self.variances = {
            spec.rows[cells[i, j]]: cells[[i, j], [i, j]]
            for cells in self.blocks
            for i, j in combinations(range(len(cells)), 2)
            if cells[i, j] >= 0
        }

    def propose(self, size: int) -> Floats:
        own = {number: row for number, row in self.rows.items() if number not in self.followers}
        drawn = {number: self._single(row, size) for number, row in own.items() if _prior(row).family not in JOINT}
        for cells in self.blocks:
            drawn |= self._joint(cells, size)
        for members, prior in self.normal_sets.items():
            together = self.rng.multivariate_normal(prior.means, prior.matrix, size, method="cholesky")
            drawn |= dict(zip(members, together.T, strict=True))
        for run in self._exchangeable_runs():
            drawn |= dict(zip(run, np.sort([drawn[number] for number in run], axis=0), strict=True))
        for similar in self.led:
            offsets = self.rng.normal(0, similar.sd / np.sqrt(2), (len(similar.parameters), size))
            drawn |= dict(zip(similar.parameters, drawn[similar.parameters[0]] + offsets - offsets[0], strict=True))
        values = complete(self.spec, drawn)
        for number, row in own.items():
            if row.is_covariance and _prior(row).family not in WISHARTS:
                drawn[number] = drawn[number] * np.sqrt(values[:, self.variances[row]].prod(axis=1).clip(0))
        return np.broadcast_to(complete(self.spec, drawn), (size, len(self.spec.rows)))

    def conditions(self, values: Floats) -> Iterator[tuple[int, Flags]]:
        """Which proposals pass each condition, with one of the rows that it concerns."""
        for rows in self.runs:
            yield rows[0], rising(values[:, rows])
        for cells in self.blocks:
            own = [(self.spec.rows[index].group, self.spec.rows[index].outcome) for index in cells.diagonal()]
            regular = np.flatnonzero([residual not in self.redundant for residual in own])
            cov = np.nan_to_num(covariance(values, cells[np.ix_(regular, regular)]))
            yield cells[0, 0], np.linalg.eigvalsh(cov)[:, 0] > 0
        for inequality in self.spec.inequalities:
            yield self.spec.holders[inequality.inputs[0]][0], value_of(self.spec, inequality.slack, values) > 0
        for similar in (similar for similar in self.spec.similar if similar not in self.led):
            rows = [self.spec.holders[number][0] for number in similar.parameters]
            yield rows[0], self.rng.exponential(size=len(values)) > len(rows) * values[:, rows].var(1) / similar.sd**2
        for number, row in self.rows.items():
            index = self.spec.holders[number][0]
            value = values[:, index]
            yield index, (max(row.lower, 0 if row.is_variance else -np.inf) <= value) & (value <= row.upper)
            if number in self.followers and row.prior and row.prior.family != FLAT:
                yield index, self.rng.random(len(value)) < self._relative_density(row, value)

    def _single(self, row: Row, size: int) -> Floats:
        """A value, or for a covariance its correlation, from the prior within its range."""
        prior = _prior(row)
        ends = np.array(prior_range(row) if row.is_covariance else sampled_range(self.spec, row))
        stretched = row.is_covariance and prior.family == "beta"
        power = POWERS[prior.scale or "var"] if row.is_variance else 1.0
        with np.errstate(divide="ignore"):
            low, high = np.sort(ends ** (2 * power) if row.is_variance else (ends + 1) / 2 if stretched else ends)
        law = _distribution(Prior("uniform", (low, high)) if prior.family == FLAT else prior)
        stated = _truncated(law, low, high, self.rng.random(size))
        return 2 * stated - 1 if stretched else stated ** (1 / power)

    def _joint(self, cells: Ints, size: int) -> dict[int, Floats]:
        prior = self.spec.rows[cells[0, 1]].prior if cells[0, 1] >= 0 else None
        if prior is None or prior.family not in JOINT:
            return {}
        if prior.family == "lkj":
            matrices = _lkj(self.rng, prior.arguments[0], len(cells), size)
        else:
            family, df, scale = prior.on_covariance(len(cells))
            law = stats.wishart if family == "wishart" else stats.invwishart
            matrices = law.rvs(df, scale, size, self.rng).reshape(size, *cells.shape)
        pairs = zip(*np.triu_indices(len(cells), k=int(prior.family == "lkj")), strict=True)
        return {self._number(cells[i, j]): matrices[:, i, j] for i, j in pairs}

    def _exchangeable_runs(self) -> Iterator[tuple[int, ...]]:
        """Thresholds with one prior can be sorted, which spares all but one in K! proposals their rejection."""
        free = (rows for rows in self.runs if all(self.spec.rows[index].free for index in rows))
        for run, copies in Counter(tuple(map(self._number, rows)) for rows in free).items():
            kinds = {(self.rows[number].prior, self.rows[number].lower, self.rows[number].upper) for number in run}
            if len(kinds) == 1 and all(len(self.spec.holders[n]) == copies and n not in self.followers for n in run):
                yield run

    def _relative_density(self, row: Row, value: Floats) -> Floats:
        law = _distribution(_prior(row))
        densities = law.pdf(law.ppf(np.linspace(0, 1, 4001)[int(law.support()[0] == -np.inf) : -1]))
        if row.op == "~~" or _prior(row).family == MULTI_NORMAL or np.isinf(densities).any():
            raise SemstanError(
                f"{self.spec.row_name(row)} can't be drawn from {row.prior} while a constraint or group_similar also "
                "ties it to other parameters. Write values into the model instead.",
                row.span,
            )
        return law.pdf(value) / np.nanmax(densities)

    def _number(self, index: int) -> int:
        number = self.spec.rows[index].parameter
        assert number is not None
        return number

    def _linked_sets(self) -> Ints:
        """A number for each row; rows with different numbers are independent."""
        spec = self.spec
        tied = spec.related + [similar.parameters for similar in spec.similar] + list(self.normal_sets)
        links = [*spec.holders.values(), *self.runs, *(cells[cells >= 0].tolist() for cells in self.blocks)]
        links += [[spec.holders[number][0] for number in numbers] for numbers in tied]
        ends = np.array([(0, 0), *((rows[0], index) for rows in links for index in rows)]).T
        graph = coo_array((np.ones(ends.shape[1]), (ends[0], ends[1])), shape=(len(spec.rows), len(spec.rows)))
        return connected_components(graph, directed=False)[1].astype(np.intp)


def _prior(row: Row) -> Prior:
    assert row.prior is not None
    return row.prior


def _truncated(law: Any, low: float, high: float, uniform: Floats) -> Floats:
    """Draws from a truncated distribution, by inversion in whichever tail keeps its digits."""
    probability, quantile = (law.sf, law.isf) if law.cdf(low) > 0.5 else (law.cdf, law.ppf)
    return quantile(probability(low) + uniform * (probability(high) - probability(low)))


def _lkj(rng: np.random.Generator, eta: float, dimension: int, size: int) -> Floats:
    """LKJ correlation matrices. A Cholesky row has a beta-distributed squared length and a uniform direction."""
    factor = np.tile(np.eye(dimension), (size, 1, 1))
    for k in range(1, dimension):
        squared, direction = rng.beta(k / 2, eta + (dimension - 1 - k) / 2, size), rng.standard_normal((size, k))
        factor[:, k, :k] = direction * (np.sqrt(squared) / np.linalg.norm(direction, axis=1))[:, None]
        factor[:, k, k] = np.sqrt(1 - squared)
    return factor @ factor.mT
