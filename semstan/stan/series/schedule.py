"""Sums of products, put into the batches that the Stan function `scheduled_sums` evaluates as vectors.

Equal sums are evaluated once. So whatever persons or stretches of occasions have in common costs nothing more.
Looking up entries is most of the cost. stanli's gradient branches on whether an index repeats the one before, which
is slow where that follows no pattern, so the lists avoid such repeats.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from semstan.arrays import Floats, Ints

BATCH_COST = 100  # in weighted terms; batches are merged if padding the narrower one costs less
PRODUCT_COST = 2  # a product looks up two entries
COMMON = 4  # an entry that one in so many sums of a batch has is cheaper in a dense matrix product
FEWEST_COMMON = 75  # of such sums, to pay for that product


class Then(IntEnum):
    """What is done with a sum."""

    KEEP = 0
    PIVOT = 1
    SCALE = 2
    LOG = 3


class Terms(NamedTuple):
    """Each adds to its `target` the table's entry `left`, times the entry `right` or, where that is -1, a `weight`."""

    target: Ints
    left: Ints
    right: Ints
    weight: Floats

    @classmethod
    def weighted(cls, target: ArrayLike, left: ArrayLike, weight: ArrayLike) -> "Terms":
        return cls(*map(np.ravel, np.broadcast_arrays(target, left, -1, np.asarray(weight, dtype=np.float64))))

    @classmethod
    def products(cls, target: Ints, left: Ints, right: Ints) -> "Terms":
        return cls(target, np.minimum(left, right), np.maximum(left, right), np.ones(len(target)))

    @classmethod
    def joined(cls, parts: Iterable["Terms"]) -> "Terms":
        none = np.empty(0, dtype=np.intp)
        return cls(*map(np.concatenate, zip(cls.weighted(none, none, 0), *parts, strict=True)))

    def take(self, which: NDArray[Any]) -> "Terms":
        return Terms(*(column[which] for column in self))


class Schedule:
    """The table starts with so many `coefficients`, a 1 and two 0s. Its places are counted from 0 until `data`."""

    def __init__(self, coefficients: int) -> None:
        self.coefficients, self.size = coefficients, coefficients + 3
        self.one, self.zero = coefficients, coefficients + 1
        self._batches: list[tuple[int, ...]] = []
        self._lists: dict[str, list[NDArray[Any]]] = {
            name: [] for name in ("weighted", "weight", "left", "right", "by")
        }

    def sums(self, terms: Terms, count: int, then: Then = Then.KEEP, by: Ints | None = None) -> Ints:
        """The places of the sums for `count` targets. One without terms is 0."""
        weighted, products = self._collected(terms.take(terms.right < 0)), terms.take(terms.right >= 0)
        code = np.zeros(count, dtype=np.uint64) if by is None else _scrambled(by)
        for own in (weighted, products):
            np.add.at(code, own.target, _scrambled(own.left, own.right, own.weight))
        _, distinct, same = np.unique(code, return_index=True, return_inverse=True)
        parts = [_Rows(own, count) for own in (weighted, products)]
        places = np.full(count, self.zero)
        counts = np.column_stack([part.counts for part in parts])
        squares = np.bincount(products.target[products.left == products.right], minlength=count)
        of_squares = (squares == counts[:, 1]) & (squares > 0)
        for alike in (distinct[~of_squares[distinct]], distinct[of_squares[distinct]]):
            for targets in (alike[members] for members in _batches(counts[alike])):
                places[targets] = self.size + np.arange(len(targets))
                self._add_batch(len(targets), parts[0].of(targets), parts[1].of(targets), then)
                self._lists["by"] += [] if by is None else [by[targets]]
        return places[distinct][same]

    def products(self, left: Ints, right: Ints) -> Ints:
        return self.sums(Terms.products(np.arange(len(left)), left, right), len(left))

    def counted(self, terms: Terms) -> Terms:
        """The same sums, in which a product that recurs is made once and weighted by its count."""
        products = terms.take(terms.right >= 0)
        _, same, count = np.unique(_scrambled(products.left, products.right), return_inverse=True, return_counts=True)
        once, recurring = products.take(count[same] == 1), products.take(count[same] > 1)
        made = Terms.weighted(recurring.target, self.products(recurring.left, recurring.right), 1)
        return Terms.joined([terms.take(terms.right < 0), once, made])

    def data(self) -> dict[str, NDArray[Any]]:
        """Each list ends with a spare entry, since stanli takes an empty one for reals."""
        lists = {name: np.concatenate([*parts, [0]]) + (name != "weight") for name, parts in self._lists.items()}
        return lists | {"batch": np.array(self._batches)}

    def _add_batch(self, n: int, weighted: Terms, products: Terms, then: Then) -> None:
        entries, which, uses = np.unique(weighted.left, return_inverse=True, return_counts=True)
        is_common = uses >= max(n / COMMON, FEWEST_COMMON)
        common, dense = weighted.take(is_common[which]), np.zeros((n, is_common.sum()))
        dense[common.target, np.searchsorted(entries[is_common], common.left)] = common.weight
        own, pairs = (_Rows(terms, n).padded(self.zero) for terms in (weighted.take(~is_common[which]), products))
        are_squares = bool((pairs.left == pairs.right).all())
        self._batches.append((n, dense.shape[1], len(own.left) // n, len(pairs.left) // n, then, are_squares))
        self.size += n
        self._lists["weighted"] += [entries[is_common], own.left]
        self._lists["weight"] += [dense.T.ravel(), own.weight]
        swapped = np.arange(len(pairs.left)) % 2 == 1  # successive products often share a factor
        self._lists["left"].append(np.where(swapped, pairs.right, pairs.left))
        self._lists["right"].append(np.where(swapped, pairs.left, pairs.right))

    def _collected(self, weighted: Terms) -> Terms:
        keys, same = np.unique(weighted.target * self.size + weighted.left, return_inverse=True)
        return Terms.weighted(*np.divmod(keys, self.size), np.bincount(same, weighted.weight, len(keys)))


class _Rows:
    """The terms of each target, one after the other."""

    def __init__(self, terms: Terms, count: int) -> None:
        self.terms = terms.take(np.argsort(terms.target, kind="stable"))
        self.counts = np.bincount(terms.target, minlength=count)
        self.starts = np.cumsum(self.counts) - self.counts

    def of(self, targets: Ints) -> Terms:
        """Those of some targets, which are numbered anew."""
        counts = self.counts[targets]
        own = np.repeat(np.arange(len(targets)), counts)
        places = (self.starts[targets] - np.cumsum(counts) + counts)[own] + np.arange(len(own))
        return self.terms.take(places)._replace(target=own)

    def padded(self, zero: int) -> Terms:
        """With as many for each target. The two zeros take turns in the padding."""
        is_real = (np.arange(self.counts.max()) < self.counts[:, None]).ravel()
        target, left, right = np.tile(zero + np.arange(len(is_real)) % 2, (3, 1))
        found = Terms(target, left, right, np.zeros(len(is_real)))
        for column, values in zip(found, self.terms, strict=True):
            column[is_real] = values
        return found


def _batches(counts: Ints) -> Iterator[Ints]:
    """Sums with about as many weighted terms and products as each other."""
    cost, base = np.array([1, PRODUCT_COST]), counts.max(initial=0) + 1
    keys, kind, sizes = np.unique(counts @ [1, base], return_inverse=True, return_counts=True)
    batches: list[tuple[list[int], Ints, int]] = []
    for place, (key, size) in enumerate(zip(keys, sizes.tolist(), strict=True)):
        shape = np.array([key % base, key // base])
        wastes = [(np.maximum(own, shape) * (n + size) - own * n - shape * size) @ cost for _, own, n in batches]
        if wastes and min(wastes) < BATCH_COST:
            kinds, own, n = batches.pop(int(np.argmin(wastes)))
            batches.append(([*kinds, place], np.maximum(own, shape), n + size))
        elif key:
            batches.append(([place], shape, size))
    return (np.flatnonzero(np.isin(kind, kinds)) for kinds, _, _ in batches)


def _scrambled(*columns: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of each row, by the steps of SplitMix64. Sums of such hashes tell sets of terms apart."""
    code = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        code += column.astype(np.float64).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            code = (code ^ (code >> np.uint64(shift))) * np.uint64(factor)
    return code
