"""The normal posterior of z in crossed levels: the largest is eliminated, and the rest share one dense matrix."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError
from semstan.numerics.batches import root
from semstan.numerics.levels.hierarchy import Hierarchy
from semstan.numerics.levels.nested import Gaussian, Inverses, Nested, Signs, Stage, Terms, stage_of
from semstan.numerics.levels.quadratic import Normal, times

MOST_DENSE = 12_000  # coordinates, whose matrix takes over a gigabyte
SPARSE = 30  # entries for each one that is not 0, from which on sparse products are the faster


def gaussian(hierarchy: Hierarchy, terms: Terms, signs: Signs) -> Gaussian:
    return (Crossed if hierarchy.spec.is_crossed else Nested)(hierarchy, terms, signs)


def by_size(hierarchy: Hierarchy) -> dict[int, int]:
    """Each level's coordinates in all, the largest first."""
    sizes = {level: hierarchy.count(level) * hierarchy.width(level) for level in hierarchy.columns}
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


class Crossed(Gaussian):
    """For one draw. All z stand in one vector, in which the `largest` level has the first `split` places."""

    def __init__(self, hierarchy: Hierarchy, terms: Terms, signs: Signs) -> None:
        self.hierarchy, sizes, inverses = hierarchy, by_size(hierarchy), Inverses(hierarchy, signs)
        self.places = dict(zip(sizes, pairwise(accumulate(sizes.values(), initial=0)), strict=True))
        (self.largest, self.split), self.size = next(iter(sizes.items())), sum(sizes.values())
        if self.size - self.split > MOST_DENSE:
            raise SemstanError(
                f"The crossed levels besides {hierarchy.spec.level_name(self.largest)} have {self.size - self.split:,} "
                f"latent values, and at most {MOST_DENSE:,} can be integrated out together."
            )
        gradient, blocks, cross, rest = self._assembled(terms, signs)
        self._cov, log_dets = inverses(blocks[None])
        centre = times(self._cov, gradient[: self.split].reshape(blocks.shape[:2])).ravel()
        self._gain = _block_diagonal(self._cov[0]) @ cross
        rest, pull = rest - _dense(cross.T @ self._gain), gradient[self.split :] - cross.T @ centre
        if inverses.is_definite:
            from scipy.linalg import cho_solve

            self._root = np.linalg.cholesky(rest)
            mean = cho_solve((self._root, True), pull)
            log_det: Floats | float = 2 * np.log(np.diag(self._root)).sum()
        else:
            inverse, log_det = inverses(rest[None, None])
            mean = inverse[0, 0] @ pull
        inverses.require_proper()
        self.mean = np.concatenate([centre - self._gain @ mean, mean])
        constant = sum(term.constant.sum() for term in terms.values())
        self.log_integral = np.full((1, 1), constant + (gradient @ self.mean - log_dets.sum() - log_det) / 2)

    def index(self, level: int) -> Ints:
        """The places of each cell's z."""
        above, width = self.hierarchy.cells[level], self.hierarchy.width
        return np.hstack([self.places[k][0] + above[k][:, None] * width(k) + np.arange(width(k)) for k in above])

    def _assembled(self, terms: Terms, signs: Signs) -> tuple[Floats, Floats, Any, Floats]:
        """The gradient, and the precision: the largest level's blocks, their links with the rest, and the rest."""
        from scipy.sparse import csr_array

        hierarchy, split, size = self.hierarchy, self.split, self.size - self.split
        own, width = hierarchy.columns[self.largest], hierarchy.width(self.largest)
        others = np.delete(np.arange(hierarchy.size), own)
        index = np.vstack([self.index(level) for level in terms])
        gradient = np.vstack([term.gradient[0] for term in terms.values()])
        precision = np.vstack([term.precision[0] for term in terms.values()])
        rows, columns = index[:, own, None], index[:, None, others] - split
        prior = np.concatenate(
            [np.broadcast_to(signs[k][0], (hierarchy.count(k), hierarchy.width(k))).ravel() for k in self.places]
        )
        shape = hierarchy.count(self.largest), width, width
        blocks = _added(rows * width + np.arange(width), precision[:, own, own], shape)
        blocks += prior[:split].reshape(*shape[:2], 1) * np.eye(width)
        rest = _added(columns.mT * size + columns, precision[:, others[:, None], others], (size, size))
        links = precision[:, own][..., others]
        if split * size > SPARSE * links.size:
            cells = tuple(np.broadcast_to(axis, links.shape).ravel() for axis in (rows, columns))
            cross = csr_array((links.ravel(), cells), shape=(split, size))
        else:
            cross = _added(rows * size + columns, links, (split, size))
        return _added(index, gradient, (self.size,)), blocks, cross, rest + np.diag(prior[split:])

    @cached_property
    def stages(self) -> list[Stage]:
        hierarchy = self.hierarchy
        owner = {level: np.zeros_like(above[self.largest]) for level, above in hierarchy.cells.items()}
        inner = stage_of(hierarchy, self.largest, np.zeros(hierarchy.count(self.largest), dtype=np.intp))
        return [Stage(1, self.size - self.split, owner, np.zeros(1, dtype=np.intp)), inner]

    @cached_property
    def _with_rest(self) -> Floats:
        """The covariances of all z with the rest."""
        from scipy.linalg import cho_solve

        cov = cho_solve((self._root, True), np.eye(len(self._root)))
        return np.vstack([-(self._gain @ cov), cov])

    @cached_property
    def _own_blocks(self) -> Floats:
        """The covariance matrix of each unit of the largest level."""
        found, width = self._cov[0].copy(), self._cov.shape[-1]
        for i, j in product(range(width), repeat=2):
            found[:, i, j] -= (self._gain[i::width] * self._with_rest[j : self.split : width]).sum(axis=1)
        return found

    @cached_property
    def _whole(self) -> Floats:
        found = np.vstack([-(self._gain @ self._with_rest.T), self._with_rest.T])
        places = np.arange(self.split).reshape(self._cov.shape[1:3])
        found[places[..., None], places[:, None]] += self._cov[0]
        return found

    def moments_at(self, index: Ints, one_unit: bool = True) -> Normal:
        """Of the z in each row of `index`. That is quicker if none has more than `one_unit` of the largest level."""
        rows, columns = index[:, :, None], index[:, None, :]
        if not one_unit:
            return self.mean[index][None], self._whole[rows, columns][None]
        low, high, width = np.minimum(rows, columns), np.maximum(rows, columns), max(self._cov.shape[-1], 1)
        cov, inner = np.empty(low.shape), high < self.split
        cov[~inner] = self._with_rest[low[~inner], high[~inner] - self.split]
        low, high = low[inner], high[inner]
        cov[inner] = self._own_blocks[low // width, low % width, high % width]
        return self.mean[index][None], cov[None]

    def moments(self, level: int) -> Normal:
        return self.moments_at(self.index(level))

    def points(self, noise: Sequence[Floats]) -> dict[int, Floats]:
        from scipy.linalg import solve_triangular

        (outer, inner), hierarchy = noise, self.hierarchy
        front = outer.shape[:-2]
        rest = solve_triangular(self._root.T, outer.reshape(np.prod(front), outer.shape[-1]).T)
        whole = (self.mean + np.vstack([-(self._gain @ rest), rest]).T).reshape(*front, self.size)
        found = {
            level: whole[..., slice(*ends)].reshape(*front, hierarchy.count(level), hierarchy.width(level))
            for level, ends in self.places.items()
        }
        return found | {self.largest: found[self.largest] + times(root(self._cov), inner)}


def _added(places: Ints, numbers: Floats, shape: tuple[int, ...]) -> Floats:
    return np.bincount(places.ravel(), numbers.ravel(), int(np.prod(shape))).astype(float).reshape(shape)


def _block_diagonal(blocks: Floats) -> Any:
    from scipy.sparse import csr_array

    places = np.arange(blocks[..., 0].size).reshape(blocks.shape[:2])
    cells = tuple(np.broadcast_to(axis, blocks.shape).ravel() for axis in (places[..., None], places[:, None]))
    return csr_array((blocks.ravel(), cells), shape=(places.size, places.size))


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
