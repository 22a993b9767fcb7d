"""Which Stan vectors and matrices hold the free parameters, and conversions between their values and the table's."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from semstan.analysis.limits import Limit, limits
from semstan.analysis.priors.coordinates import orthogonal_covariances
from semstan.analysis.priors.covariances import CovarianceBlock, PartlyFreeBlock, covariance_blocks, partly_free_blocks
from semstan.analysis.priors.shrinkage import is_cross_loading
from semstan.arrays import Floats, Ints
from semstan.ir.prior import JOINT, WISHARTS, Prior
from semstan.ir.ranges import sampled_range
from semstan.ir.shared import Shared
from semstan.ir.table import Row
from semstan.ir.values import complete
from semstan.stan.expressions import Name, joined
from semstan.stan.parameters.ordinal_items import Key, OrdinalItems, key_of

SYMBOLS = {
    "loadings": "lambda",
    "regressions": "beta",
    "intercepts": "nu",
    "means": "alpha",
    "thresholds": "tau",
    "residual_sd": "psi",
    "latent_sd": "sigma",
    "correlations": "rho",
    "moderations": "omega",
}
SD_SYMBOLS = ("psi", "sigma")
CROSS = "cross"  # the loadings that `cross_loadings=` frees

NAMELESS = Name("")


@dataclass(frozen=True)
class Vector:
    """Parameters of one kind and range.

    Thresholds come in increasing runs of length `ordered`. The correlations of a `partly_free` block are sampled as
    partial correlations, group after group. A parameter with a `limit` stands alone, and `lower`, `upper` and
    `softplus` then describe its place within its bounds. In the plain program it has a `shape`: none for a scalar,
    and several sizes for an array. Those of ordinal items may be sampled `standardized`.
    """

    symbol: str
    lower: float
    upper: float
    ordered: int = 0
    softplus: bool = False
    partly_free: PartlyFreeBlock | None = None
    limit: Limit | None = None
    name: Name = NAMELESS
    parameters: tuple[int, ...] = ()
    shape: tuple[int, ...] | None = None
    standardized: bool = False

    @property
    def plain_name(self) -> Name:
        """The name under which it is sampled if it is not tuned or orthogonalized."""
        if self.limit:
            return joined(self.name, "_share" if self.limit.is_two_sided else "_gap")
        if self.symbol == CROSS:
            return joined(self.name, "_standardized")
        if self.shape is not None or self.standardized:
            return self.name
        return joined(self.name, "_partial" if self.partly_free else "_ordered" if self.ordered else "")


@dataclass(frozen=True)
class Matrix:
    """A whole block of correlations or covariances under one prior, as Stan's `type`."""

    name: str
    type: str
    block: CovarianceBlock
    prior: Prior

    @property
    def coordinates(self) -> int:
        """Of one group's matrix, on the sampler's scale."""
        k = len(self.block.nodes)
        return k * (k + 1 if self.type == "cov_matrix" else k - 1) // 2


class Parameters:
    """With `softplus`, SDs and distances from bounds are sampled through one, and ordinal items standardized.

    If a likelihood makes them `informed`, smooths' weights are sampled in units of their posterior SDs.
    """

    def __init__(
        self, shared: Shared, latent_covariance: str = "cholesky", softplus: bool = False, informed: bool = False
    ) -> None:
        self.shared, self.spec, self.informed, self.tuned = shared, shared.full, informed, softplus
        self.grouped = self.spec.n_groups > 1
        self.blocks = covariance_blocks(shared)
        self.direct = {index for block in self.blocks for index in block.direct}
        self.matrices = list(self._matrices(latent_covariance))
        self.in_matrices = {index for matrix in self.matrices for index in matrix.block.pairs.values()} | {
            shared.system[node].variance for m in self.matrices if m.type == "cov_matrix" for node in m.block.nodes
        }
        self.runs = self._runs_of_thresholds()
        self.ordered_runs = {
            p: run for p, run in self.runs.items() if any(map(self.spec.is_cut, self.spec.rows_of(p or 0)))
        }
        self.limits = limits(self.spec)
        self.items = OrdinalItems(self.spec, {row.parameter for i in self.in_matrices for row in shared.rows(i or 0)})
        self.vectors = list(self._vectors(softplus))

    def symbol(self, index: int) -> str:
        """The name of the vector in which a shared row would stand."""
        row = self.shared.spec.rows[index]
        kind = CROSS if is_cross_loading(row) else self.spec.prior_class(row)
        return "cov" if index in self.direct else SYMBOLS.get(kind, kind)

    def key(self, index: int | None, group: int) -> Key:
        """What a shared row is in one group."""
        place = None if index is None else self.shared.places[index][group]
        row = None if place is None else self.spec.rows[place]
        return (0.0,) if row is None else key_of(row)

    def thresholds(self) -> Iterator[list[Row]]:
        """Each item's thresholds in each group."""
        for equation in self.shared.system.values():
            for places in zip(*(self.shared.places[index] for index in equation.thresholds), strict=True):
                yield [self.spec.rows[place] for place in places if place is not None]

    def to_stan(self, values: Floats) -> dict[Any, Any]:
        """One set of the table's values as the vectors and matrices of the program."""
        values = self._times_sds(orthogonal_covariances(self.shared, values), power=-1)
        stan: dict[Any, Any] = {}
        for vector in self.vectors:
            own = values[[self.spec.holders[parameter][0] for parameter in vector.parameters]]
            own = own if vector.shape is None else own.reshape(vector.shape)
            stan[vector.name] = np.sqrt(own) if vector.symbol in SD_SYMBOLS else own
        for matrix in self.matrices:
            full = values[self._rows(matrix)]
            full = full if matrix.type == "cov_matrix" else np.where(np.eye(full.shape[-1]), 1.0, full)
            full = np.linalg.cholesky(full) if matrix.type == "cholesky_factor_corr" else full
            stan[matrix.name] = full if self.grouped else full[0]
        return stan

    def from_stan(self, stan: Mapping[Any, Floats]) -> Floats:
        """Any number of draws of the program's variables as the table's values."""
        found: dict[Any, Floats] = {}
        for vector in self.vectors:
            draws = stan[vector.name] ** 2 if vector.symbol in SD_SYMBOLS else stan[vector.name]
            if vector.shape is not None:
                draws = np.reshape(draws, (*np.shape(draws)[: np.ndim(draws) - len(vector.shape)], -1))
            found |= dict(zip(vector.parameters, np.moveaxis(draws, -1, 0), strict=True))
        for matrix in self.matrices:
            full = stan[matrix.name] if self.grouped else stan[matrix.name][..., None, :, :]
            full = full @ full.mT if matrix.type == "cholesky_factor_corr" else full
            for (group, i, j), place in np.ndenumerate(self._rows(matrix)):
                if i < j or (i == j and matrix.type == "cov_matrix"):
                    found[self.spec.rows[place].parameter] = full[..., group, i, j]
        return orthogonal_covariances(self.shared, self._times_sds(complete(self.spec, found), power=1), inverse=True)

    def _rows(self, matrix: Matrix) -> Ints:
        """The full table's row for each group and each entry."""
        return np.array([self.shared.covariance_rows(matrix.block.nodes, group) for group in range(self.spec.n_groups)])

    def _times_sds(self, values: Floats, power: int) -> Floats:
        """With the correlations that Stan samples turned into covariances, or with a power of -1, the reverse."""
        as_covariances = {index for m in self.matrices if m.type == "cov_matrix" for index in m.block.pairs.values()}
        triples = [
            (place, *(self.shared.places[self.shared.system[node].variance or 0][group] for node in pair))
            for block in self.blocks
            for pair, index in block.pairs.items()
            if index not in self.direct and index not in as_covariances
            for group, place in enumerate(self.shared.places[index])
            if place is not None and self.spec.rows[place].free
        ]
        rows, first, second = np.array(triples, dtype=np.intp).reshape(-1, 3).T
        values = values.copy()
        values[..., rows] *= np.sqrt(values[..., first] * values[..., second]) ** power
        return values

    def _matrices(self, latent_covariance: str) -> Iterator[Matrix]:
        counts: Counter[str] = Counter()
        for block in self.blocks:
            rows = [row for index in block.pairs.values() for row in self.shared.rows(index)]
            prior, suffix = rows[0].prior, ""
            unbounded = block.whole and all(sampled_range(self.spec, row) == (-1, 1) for row in rows)
            if unbounded and len(block.nodes) > 2 and any(row.shrunk for row in rows):
                prior, suffix = Prior("lkj", (1.0,)), "_residual"  # uniform, so that its entries' own priors decide
            if prior and prior.family in JOINT and (found := self._matrix_type(block, prior, latent_covariance)):
                yield Matrix(_numbered(found[1] + suffix, counts), found[0], block, prior)

    def _matrix_type(self, block: CovarianceBlock, prior: Prior, latent_covariance: str) -> tuple[str, str] | None:
        """Stan's type for a block under one prior, and its name."""
        latent = all(map(self.shared.spec.is_latent, block.nodes))
        if prior.family in WISHARTS:
            return "cov_matrix", "Phi_cov" if latent else "Theta_cov"
        if latent and latent_covariance == "correlation":
            return "corr_matrix", "Omega"
        return "cholesky_factor_corr", "L_Omega"

    def _runs_of_thresholds(self) -> dict[int | None, tuple[int | None, ...]]:
        """For each threshold that can live in a vector of its item, the parameters of that vector."""
        runs = [tuple(row.parameter for row in rows) for rows in self.thresholds()]
        copies, constrained = Counter(runs), self.spec.constrained

        def fits(parameter: int | None, run: tuple[int | None, ...]) -> bool:
            if parameter is None or parameter in constrained:
                return False
            unbounded = sampled_range(self.spec, self.spec.row_of(parameter)) == (-inf, inf)
            return unbounded and len(self.spec.holders[parameter]) == copies[run]

        return {p: run for run in copies if len(run) > 1 and all(fits(p, run) for p in run) for p in run}

    def _vectors(self, softplus: bool) -> Iterator[Vector]:
        members: dict[Vector, dict[Any, None]] = {}  # of each vector, which is as yet nameless and empty
        for block in partly_free_blocks(self.shared, self.blocks):
            by_group = zip(*map(self.shared.rows, block.indices), strict=True)
            members[Vector("rho", -1, 1, partly_free=block)] = {
                row.parameter: None for rows in by_group for row in rows
            }
        placed = set(self.spec.derived).union(*members.values())
        bounded = {one.parameter: one for one in self.limits.bounded}
        for index in range(len(self.shared.spec.rows)):
            for row in [] if index in self.in_matrices else self.shared.rows(index):
                if row.parameter is None or row.parameter in placed or self.spec.row_of(row.parameter) is not row:
                    continue
                lower, upper = sampled_range(self.spec, row, as_covariance=index in self.direct)
                if limit := bounded.get(row.parameter):
                    lower, upper = 0, 1 if limit.is_two_sided else inf
                run = self.ordered_runs.get(row.parameter, ())
                tuned = softplus and (row.is_variance or limit is not None) and (lower, upper) == (0, inf)
                kind = Vector(self.symbol(index), lower, upper, len(run), tuned, limit=limit)
                if softplus and (run or row.parameter in self.items):
                    kind = replace(kind, softplus=False, standardized=True)
                members.setdefault(kind, {}).update(dict.fromkeys(run or [row.parameter]))
        counts: Counter[str] = Counter()
        order = [*SYMBOLS.values(), *(kind.symbol for kind in members)]
        for kind in sorted(members, key=lambda kind: (order.index(kind.symbol), -len(members[kind]))):
            name = _numbered(f"{kind.symbol}_free" if self.grouped else kind.symbol, counts)
            yield replace(kind, name=Name(name), parameters=tuple(members[kind]))


def _numbered(name: str, counts: Counter[str]) -> str:
    counts[name] += 1
    return name if counts[name] == 1 else f"{name}_{counts[name]}"
