"""How each block of covarying residuals is parameterized, and the joint priors that it can take."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import inf

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError, counted
from semstan.ir.equations import residual_blocks
from semstan.ir.prior import JOINT, WISHARTS, Prior
from semstan.ir.ranges import sampled_range
from semstan.ir.shared import Shared
from semstan.ir.singular import redundant_residuals
from semstan.ir.table import Node, Row, Spec


@dataclass(frozen=True)
class CovarianceBlock:
    """`pairs` are shared rows. Those in `direct` are tied, bounded or fixed as covariances, and so are sampled as
    covariances; the others are sampled as correlations, even if latent classes share them along with their variances.
    A block is `whole` if all its correlations are unrestricted.
    `redundant` holds the residuals, with their groups, that the block's earlier ones determine exactly.
    """

    nodes: tuple[Node, ...]
    pairs: dict[tuple[Node, Node], int]
    direct: frozenset[int]
    whole: bool
    redundant: frozenset[tuple[int, Node]] = frozenset()

    @property
    def always_valid(self) -> bool:
        """Whether any values of its parameters, taken one by one, make a positive definite matrix."""
        return len(self.nodes) == 2 and not self.direct


def _stands_alone(spec: Spec, row: Row) -> bool:
    """Whether a row is free, and neither tied to another nor linked to one by a constraint."""
    return len(spec.rows_of(row.parameter)) == 1 and row.parameter not in spec.linked


def _is_shared_by_classes(shared: Shared, row: Row) -> bool:
    """Whether a covariance is tied only to itself in other classes, as are its variances, so it has one correlation."""
    spec = shared.full
    rows = spec.rows_of(row.parameter)
    if spec.classes == 1 or row.parameter in spec.linked or {other.slot for other in rows} != {row.slot}:
        return False
    variances = {tuple((spec.rows[i].parameter, spec.rows[i].value) for i in spec.variances_of(one)) for one in rows}
    return len(variances) == 1


def covariance_blocks(shared: Shared) -> list[CovarianceBlock]:
    spec = shared.full
    blocks, redundant = [], redundant_residuals(spec)
    for nodes in residual_blocks(shared.system):
        if len(nodes) == 1:
            continue
        pairs = {(a, b): shared.system[a].covariances.get(b) for a, b in combinations(nodes, 2)}
        present = {pair: index for pair, index in pairs.items() if index is not None}
        rows = [(index, row) for index in present.values() for row in shared.rows(index)]
        bounded = {index for index, row in rows if {row.lower, row.upper} - {-inf, 0, inf}}
        tied = [(index, row) for index, row in rows if not _stands_alone(spec, row)]
        direct = frozenset(bounded | {index for index, row in tied if not _is_shared_by_classes(shared, row)})
        unbounded = all(row.upper == -row.lower == inf for _, row in rows)
        whole = unbounded and not direct and not tied and all(map(shared.everywhere, pairs.values()))
        own = frozenset((group, node) for group, node in redundant if node in nodes)
        blocks.append(CovarianceBlock(nodes, present, direct, whole, own))
    return blocks


def block_priors(
    shared: Shared, block: CovarianceBlock, scales: Mapping[Node, float], latent_covariance: str
) -> dict[int | None, Prior | None]:
    """One joint prior for a whole block; elsewhere `lkj` means what it does for a single correlation."""
    rows = [row for index in block.pairs.values() for row in shared.rows(index)]
    stated = {row.prior for row in rows if row.prior}
    joint = next((prior for prior in stated if prior.family in JOINT), None)
    latent = [shared.spec.is_latent(node) for node in block.nodes]
    if not stated and block.whole:
        if all(latent) and latent_covariance == "covariance":
            diagonal = (float(f"{scales[node] ** 2:.3g}") for node in block.nodes)
            joint = Prior("inv_wishart", (len(block.nodes) + 1.0, *diagonal))
        elif any(latent) or len(block.nodes) > 2:
            joint = Prior("lkj", (1.0,))
    family = joint and ("inv_wishart" if joint.family in WISHARTS else joint.family)
    needs = {"correlation": "lkj", "covariance": "inv_wishart"}.get(latent_covariance)
    if all(latent) and needs and not (family == needs and block.whole and len(stated) <= 1):
        raise SemstanError(
            f'latent_covariance="{latent_covariance}" writes {", ".join(node.name for node in block.nodes)} with one '
            f"matrix under an {needs} prior, so none of their covariances may be fixed, tied, bounded or given another "
            "prior. Leave the option out."
        )
    if joint is None:
        return {}
    if joint.family in WISHARTS:
        variances = _wishart_variances(shared, block, joint, len(stated) > 1)
        return {row.parameter: joint for row in rows + variances}
    if block.whole and len(stated) <= 1:
        return {row.parameter: joint for row in rows}
    lkj = [row for row in rows if row.prior and row.prior.family == "lkj"]
    return {row.parameter: Prior("beta", row.prior.arguments * 2) for row in lkj if row.prior}


def _wishart_variances(shared: Shared, block: CovarianceBlock, prior: Prior, mixed: bool) -> list[Row]:
    indices = [shared.system[node].variance for node in block.nodes]
    rows = [row for index in indices if index is not None for row in shared.rows(index)]
    names = ", ".join(node.name for node in block.nodes)
    span = shared.rows(next(iter(block.pairs.values())))[0].span
    free_variances = all(map(shared.everywhere, indices)) and all(
        _stands_alone(shared.full, row) and row.prior in (None, prior) and row.lower <= 0 and row.upper == inf
        for row in rows
    )
    if mixed or not block.whole or not free_variances:
        raise SemstanError(
            f"{'A' if prior.family == 'wishart' else 'An inverse'} Wishart prior covers all variances and covariances "
            f"of {names} together, so none of them may be fixed, tied, held similar, bounded or given a prior of its "
            "own. Use marker identification, or an lkj prior.",
            span,
        )
    size, given = len(block.nodes), len(prior.matrix)
    if given not in (0, size):
        raise SemstanError(
            f"{prior.family} for {names} needs a {size} × {size} scale matrix, in that order, not {given} × {given}.",
            span,
        )
    if prior.arguments[0] <= size - 1:
        raise SemstanError(
            f"{prior.family} for {names} needs more than {counted(size - 1, 'degree')} of freedom.", span
        )
    return rows


@dataclass(frozen=True)
class PartlyFreeBlock:
    """A block of correlations with some at 0 that is built from partial correlations, and so is always valid.

    Each free pair's entry of the Cholesky factor is set by one partial correlation in (-1, 1). `cells` are those (row,
    column) places below the diagonal, row by row, and `indices` their shared rows. If the free pairs form a chordal
    graph, the factor's other entries are 0. Otherwise it has `fill`: entries that follow from their correlation of 0.
    """

    nodes: tuple[Node, ...]
    cells: tuple[tuple[int, int], ...]
    indices: tuple[int, ...]
    fill: tuple[tuple[int, int], ...]

    @property
    def places(self) -> tuple[list[int], list[int], list[int]]:
        """For Stan: where each row's entries start, their columns, and their places among `cells`, or 0."""
        entries = sorted(self.cells + self.fill)
        starts = [1 + sum(row < i for row, _ in entries) for i in range(len(self.nodes) + 1)]
        numbers = {cell: number for number, cell in enumerate(self.cells, 1)}
        return starts, [column + 1 for _, column in entries], [numbers.get(entry, 0) for entry in entries]

    def partial_correlations(self, correlations: Floats) -> Floats:
        """From the free correlations, which run along the last axis."""
        rows, columns = np.array(self.cells).T
        matrix = np.tile(np.eye(len(self.nodes)), (*correlations.shape[:-1], 1, 1))
        matrix[..., rows, columns] = matrix[..., columns, rows] = correlations
        root = np.linalg.cholesky(matrix)
        for row, column in self.fill:
            root[..., row, column] = 0
        remaining = np.cumsum(np.square(root[..., ::-1]), axis=-1)[..., ::-1]
        return root[..., rows, columns] / np.sqrt(remaining[..., rows, columns])


def partly_free_blocks(shared: Shared, blocks: Sequence[CovarianceBlock]) -> Iterator[PartlyFreeBlock]:
    """Those in which some pairs are zero, and all others are free to be any correlation in every group."""
    for block in blocks:
        indices = block.pairs.values()
        if block.direct or len(indices) == len(list(combinations(block.nodes, 2))):
            continue
        ranges = {sampled_range(shared.full, row) for index in indices for row in shared.rows(index)}
        alone = all(_stands_alone(shared.full, row) for index in indices for row in shared.rows(index))
        if ranges != {(-1, 1)} or not alone or not all(map(shared.everywhere, indices)):
            continue
        free = {node: shared.system[node].covariances for node in block.nodes}
        later = _eliminated({node: set(others) for node, others in free.items()})
        order = tuple(later)
        entries = [(i, j) for i, node in enumerate(order) for j in range(i) if node in later[order[j]]]
        cells = {(i, j): free[order[i]][order[j]] for i, j in entries if order[j] in free[order[i]]}
        yield PartlyFreeBlock(order, (*cells,), (*cells.values(),), tuple(one for one in entries if one not in cells))


def _eliminated(neighbours: dict[Node, set[Node]]) -> dict[Node, set[Node]]:
    """The variables in an order that needs little fill, and none in a chordal graph, with their later neighbours."""
    left, later = dict(neighbours), dict[Node, set[Node]]()
    while left:
        node = min(left, key=lambda one: sum(b not in left[a] for a, b in combinations(left[one], 2)))
        later[node] = left.pop(node)
        left |= {other: (left[other] | later[node]) - {node, other} for other in later[node]}
    return later
