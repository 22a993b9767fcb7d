"""The coordinates in which draws are stretched, and the way back into the valid region for those that leave it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from semstan.analysis.priors.coordinates import from_stated_values, stated_values
from semstan.analysis.priors.stated import normal_sets
from semstan.arrays import Flags, Floats
from semstan.data.dataset import Dataset
from semstan.ir.moderation import by_unit, moderators_from
from semstan.ir.shared import shared
from semstan.ir.table import Row, Spec
from semstan.ir.values import complete
from semstan.numerics.batches import chunks
from semstan.numerics.unconstrained import Unconstrained
from semstan.numerics.validity import covariance, covariance_cells, rising, threshold_runs

RETREAT = 0.7  # the share of a move that is kept each time that it proves too long
MOST_RETREATS = 30  # after which nothing is left of it
TANGENT = 1e-3  # of a step, for its direction in the variances and covariances
EXTREME_ROWS = 30  # with the least usual moderators, at which moderated parameters must be valid


class Coordinates(Unconstrained):
    """SDs, correlations, and all else as its prior has it, so with centred and orthogonal predictors.

    Logs would have no bounds, but an SD that may be 0 has a long tail in its log, and stretching that gives absurd
    upper limits. So bounds stay, and a draw that crosses one moves less far in just the parameters concerned.
    """

    def __init__(self, spec: Spec, dataset: Dataset) -> None:
        self._table, self._dataset = shared(spec), dataset
        super().__init__(spec, raw=frozenset(spec.holders))
        self.ranges = [
            (-np.inf, np.inf) if self._is_covariance(row) else own
            for row, own in zip(self.rows, self.ranges, strict=True)
        ]

    def of_table(self, values: Floats) -> Floats:
        return self.points(stated_values(self._table, values))

    def table_values(self, points: Floats) -> Floats:
        return from_stated_values(self._table, self.values(points))

    def moved(self, points: Floats, moves: Floats) -> Floats:
        """Valid points (draws × coordinates), each moved as far as it stays valid."""
        moves, waiting = moves.copy(), np.arange(len(points))
        for _ in range(MOST_RETREATS):
            faults = self.faults(points[waiting] + moves[waiting])
            moves[waiting] *= np.where(faults, RETREAT, 1)
            if not len(waiting := waiting[faults.any(axis=1)]):
                break
        moves[waiting] = 0
        return points + moves

    def steps(self, centre: Floats, directions: Floats, length: float) -> Floats:
        """For each direction, that length, or one at which twice the step is valid both ways."""
        lengths, waiting = np.full(len(directions), length), np.arange(len(directions))
        for _ in range(MOST_RETREATS):
            twice = 2 * lengths[waiting, None] * directions[waiting]
            ends = np.vstack([centre + twice, centre - twice, self.along(centre, twice), self.along(centre, -twice)])
            if not len(waiting := waiting[self.faults(ends).any(axis=1).reshape(4, -1).any(axis=0)]):
                break
            lengths[waiting] /= 2
        return lengths

    def along(self, centre: Floats, moves: Floats) -> Floats:
        """The points that these moves reach on lines that are straight in the variances and covariances.

        On a line in an SD, a likelihood that pulls the variance below 0 would seem curved by information.
        """
        slopes = (self.values(centre + TANGENT * moves) - self.values(centre - TANGENT * moves)) / (2 * TANGENT)
        ends = self.values(centre) + slopes
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.points(complete(self.spec, {n: ends[:, self.spec.holders[n][0]] for n in self.numbers}))

    @np.errstate(all="ignore")
    def faults(self, points: Floats) -> Flags:
        """For each point and coordinate, whether it takes part in a condition that fails."""
        low, high = np.transpose(self.ranges)
        found, values = ~((low <= points) & (points <= high)), np.nan_to_num(self.values(points))
        for rows, holds in (*self.conditions(values), *self._at_moderators(points)):
            if not holds.all():
                found[np.ix_(~holds, self._columns_behind(rows))] = True
        return found

    def prior_information(self, centre: Floats, sds: Floats) -> Floats:
        """Minus the Hessian of the log prior, over about half an SD. Only joint normal priors tie coordinates."""
        sets = (*normal_sets(self.spec), *(one.parameters for one in self.spec.similar))
        tied = [self._columns_behind([self.spec.holders[number][0] for number in own]) for own in sets]
        i, j = np.array([(a, b) for own in tied for a in own for b in own if a < b], np.intp).reshape(-1, 2).T
        lengths = sds * self.steps(centre, np.diag(sds), 0.5)
        steps, size = np.diag(lengths), len(centre)
        heights = self.log_prior(centre + np.vstack([np.zeros(size), steps, -steps, steps[i] + steps[j]]))
        with np.errstate(invalid="ignore"):
            ahead, behind, both = np.split(heights[1:] - heights[0], [size, 2 * size])
            found = np.diag(-(ahead + behind).clip(max=0))
            found[i, j] = found[j, i] = ahead[i] + ahead[j] - both
        return np.where(np.isfinite(found), found, 0) / np.outer(lengths, lengths)

    def _is_covariance(self, row: Row) -> bool:
        """Whether it stays one, since a tie or a constraint could make its SDs depend on it."""
        return row.is_covariance and (len(self.spec.rows_of(row.parameter)) > 1 or row.parameter in self.spec.linked)

    def _sds(self, row: Row, values: Floats) -> Floats:
        return np.ones(values.shape[:-1]) if self._is_covariance(row) else super()._sds(row, values)

    def _columns_behind(self, rows: list[int]) -> list[int]:
        """A matrix whose covariances are all correlations here is valid whatever its SDs, so they aren't to blame."""
        own = [self.spec.rows[index] for index in rows if not self.spec.rows[index].is_zero]
        covariances = [row for row in own if row.is_covariance]
        if len(own) > 1 and covariances and all(row.op == "~~" for row in own):
            own = covariances if all(row.free and not self._is_covariance(row) for row in covariances) else own
        if len(own) == 1 and own[0].is_covariance and {own[0].lower, own[0].upper} - {-np.inf, 0, np.inf}:
            own += [self.spec.rows[index] for index in self.spec.variances_of(own[0])]
        numbers = {row.parameter for row in own}
        for constraint in reversed(self.spec.constraints):
            if constraint.parameter in numbers:
                numbers.update(constraint.inputs)
        return [column for column, number in enumerate(self.numbers) if number in numbers]

    @cached_property
    def _extremes(self) -> Dataset:
        spec, dataset = self._table.full, self._dataset
        effects = (spec.rows[index].moderation for own in spec.varying.values() for index in own)
        table = np.column_stack([dataset.columns(one.by).prod(axis=1) for one in dict.fromkeys(effects) if one])
        distinct, rows = np.unique(table - table.mean(axis=0), axis=0, return_index=True)
        leverage = np.einsum("ij,ji->i", distinct, np.linalg.pinv(distinct))
        chosen = [*np.argsort(leverage)[-EXTREME_ROWS:], *distinct.argmin(axis=0), *distinct.argmax(axis=0)]
        return dataset.take(rows[np.unique(chosen)])

    def _at_moderators(self, points: Floats) -> Iterator[tuple[list[int], Flags]]:
        """Moderated thresholds must be in order, and moderated correlations fit together, in every row of the data."""
        spec = self._table.full
        runs = [rows for rows in threshold_runs(spec) if len(rows) > 1 and spec.varying.keys() & rows]
        blocks = [own for _, own in covariance_cells(spec) if len(own) > 2 and spec.varying.keys() & set(own.flat)]
        if not runs and not blocks:
            return
        values, data = np.nan_to_num(self.table_values(points)), self._extremes
        sets = [*runs, *(cells[cells >= 0].tolist() for cells in blocks)]
        holds = np.empty((len(sets), len(points)), dtype=bool)
        for part in chunks(len(points), len(data) * len(spec.rows), 2**22):
            row = by_unit(spec, values[part].T[..., None].__getitem__, moderators_from(data.column))
            each = np.nan_to_num(np.stack(np.broadcast_arrays(*map(row, range(len(spec.rows)))), axis=-1))
            ordered = [rising(each[..., rows]) for rows in runs]
            definite = [np.linalg.eigvalsh(covariance(each, cells))[..., 0] > 0 for cells in blocks]
            holds[:, part] = np.all([*ordered, *definite], axis=-1)
        for rows, own in zip(sets, holds, strict=True):
            yield [*rows, *(effect for index in rows for effect in spec.varying.get(index, ()))], own
