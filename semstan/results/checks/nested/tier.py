"""One level of clusters in the likelihood of random intercepts."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from semstan.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Tier:
    """A level of clusters. Its variables are the parts of those of the level below that are `split`, then its own.

    Its `members` are the units of the level below, or the rows' cells. Clusters of one `kind` have the same numbers of
    members of each kind, which are in `makeup`, and lack the same `outcomes` of their own.
    """

    split: Ints
    design: Floats
    outcomes: Floats
    owner: Ints
    members: csr_array
    kind: Ints
    makeup: csr_array
    kind_seen: Flags

    @classmethod
    def of(cls, split: Ints, design: Floats, outcomes: Floats, owner: Ints, below: Ints, counts: Floats) -> Self:
        """Each member has an `owner`, is of the kind `below`, and stands for so many `counts`."""
        makeup, known, kinds = csr_array((counts, (owner, below))), ~np.isnan(outcomes), dict[bytes, int]()
        own = (slice(*ends) for ends in pairwise(makeup.indptr))
        keys = (np.r_[known[j], makeup.indices[at], makeup.data[at]].tobytes() for j, at in enumerate(own))
        kind = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
        examples = np.unique(kind, return_index=True)[1]
        members = csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))))
        return cls(split, design, outcomes, owner, members, kind, makeup[examples], known[examples])

    def below(self, array: Floats, size: int) -> Floats:
        """From clusters × variables, what each member's variables get of it."""
        found = np.zeros((len(self.owner), size))
        found[:, self.split] = array[self.owner, : len(self.split)]
        return found

    def eliminated(
        self, cov: Floats, expected: Floats, scores: Floats, precision: Floats
    ) -> tuple[float, Floats, Floats]:
        """What it adds to the deviance, and its own scores and each kind's precision, from those of its members."""
        # What a cluster's members say of its parts is a normal observation; its own outcomes are ones without error.
        split, k, pulls = self.split, len(self.split), self.members @ scores[:, self.split]
        known = np.pad(self.kind_seen, [(0, 0), (k, 0)])[:, None, :] * np.eye(len(cov))
        information, own = known.copy(), precision[:, split][:, :, split].reshape(len(precision), -1)
        information[:, :k, :k] = (self.makeup @ own).reshape(len(known), k, k)
        system = np.eye(len(cov)) - known + information @ cov
        inverse = np.linalg.inv(system)
        scores = by_kind(inverse, self.kind, np.hstack([pulls, np.nan_to_num(self.outcomes - expected[:, k:])]))
        effects = scores @ cov
        squares = np.sum(scores[:, k:] * effects[:, k:]) - np.sum(pulls * effects[:, :k])
        return squares + np.bincount(self.kind) @ np.linalg.slogdet(system)[1], scores, inverse @ information

    def unknown_below(self, unknown: Floats, size: int) -> Floats:
        """From the posterior covariances of the effects, summed over each kind, the same for the members' kinds."""
        k, found = len(self.split), np.zeros((self.makeup.shape[1], size, size))
        own = self.makeup.T @ unknown[:, :k, :k].reshape(len(unknown), k * k)
        found[:, self.split[:, None], self.split] = own.reshape(len(found), k, k)
        return found


def by_kind(matrices: Floats, which: Ints, vectors: Floats) -> Floats:
    return vectors @ matrices[0].T if len(matrices) == 1 else np.einsum("nij,nj->ni", matrices[which], vectors)
