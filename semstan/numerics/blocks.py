"""The data in blocks that share one way of integrating: a group, or its rows that lack the same factors of products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes, split_rows
from semstan.data.sufficient import sigma_points
from semstan.errors import SemstanError
from semstan.ir.table import BETWEEN, WITHIN, Node, Spec
from semstan.numerics.conditioning import Conditioning, conditioning
from semstan.numerics.holes import Holes
from semstan.numerics.structure import Structure, structure

COMMON = 50  # the rows of a pattern that gets a block of its own
MANY_DRAWS = 8  # from here on it pays to condense the rows


@dataclass(eq=False)
class Units:
    """The rows or the clusters of a block. `places` are their numbers in the dataset.

    `data` has each observed variable's column, and `known` the values by which those without holes predict. Rows count
    `weights` times each. With two levels they are sorted by cluster, and `sizes` says how many each cluster has.

    A cluster's density is that of its `members`. Its `subjects` are the rows whose own variables are asked for.
    Where those are completions, `original` has the row that each is a copy of.
    """

    model: Structure
    level: int
    plan: Conditioning
    places: Ints
    data: dict[Node, Floats]
    known: dict[Node, Floats]
    weights: Floats
    sizes: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    members: "Units | None" = None
    subjects: "Units | None" = None
    original: Ints | None = None

    def __post_init__(self) -> None:
        own = [node for node in self.model.outcomes if node.level == self.level]
        self.linked = [node for node in own if node in self.model.linked]
        self.normal = [node for node in own if node not in self.model.families and not np.isnan(self.data[node]).all()]
        self.holes = Holes(np.array([self.data[node] for node in self.normal]).reshape(-1, len(self)).T)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def is_sampled(self) -> bool:
        """Whether there are too many dimensions for quadrature. A node that holds its rows' integrals is dear."""
        return self.plan.dimensions > (2 if self.members and self.members.plan.dimensions else 3)

    @property
    def levels(self) -> list["Units"]:
        return [units for units in dict.fromkeys([self, self.members, self.subjects]) if units is not None]


def blocks(
    spec: Spec,
    dataset: Dataset,
    condensed: bool = False,
    subjects: int = 0,
    original: Ints | None = None,
    among: Flags | None = None,
) -> Iterator[Units]:
    """The top-level units of each block. If `condensed`, weighted stand-ins replace the rows wherever that is exact.

    The dataset's first so many rows are `subjects`, and are kept as they are. Every cluster has some, or none has.
    Rows of a cluster that have the same `original` are its completions. Only the rows flagged in `among` are used.
    """
    for group, rows in enumerate(split_rows(dataset.group)):
        model, rows = structure(spec, group), rows if among is None else rows[among[rows]]
        covariates = [Node(name, number) for number, level in enumerate(spec.levels, 1) for name in level.covariates]
        columns = {node: dataset.column(node.name) for node in (*covariates, *model.outcomes)}
        if not len(rows):
            continue
        if spec.two_level and dataset.cluster is not None:
            rows = rows[np.argsort(dataset.cluster[rows], kind="stable")]
            clusters = _clusters(model, rows, _taken(columns, rows), dataset.cluster[rows], condensed, subjects)
            for own in clusters.levels[1:]:
                own.original = None if original is None else original[own.places]
            yield clusters
            continue
        for part in _by_missing_factors(model, columns, rows):
            for rows in _by_common_pattern(model, columns, part) if model.linked else [part]:
                data = _taken(columns, rows)
                yield _rows(model, rows, data, np.zeros(len(rows), dtype=np.intp), condensed and not subjects)


def _by_missing_factors(model: Structure, columns: dict[Node, Floats], rows: Ints) -> list[Ints]:
    factors = {node for product in model.products for node in product} | model.causes.intersection(model.linked)
    factors.update(parent for node in model.linked for parent in model.system[node].parents)
    flags = [np.isnan(columns[node][rows]) for node in model.outcomes if node in factors and _is_given(model, node)]
    return [rows[part] for part in split_rows(pattern_codes(np.array(flags).T))] if flags else [rows]


def _by_common_pattern(model: Structure, columns: dict[Node, Floats], rows: Ints) -> list[Ints]:
    """Rows that lack the same normal outcomes can share a grid. The rare patterns stay together."""
    flags = [np.isnan(columns[node][rows]) for node in model.outcomes if node not in model.families]
    if not flags:
        return [rows]
    codes = pattern_codes(np.array(flags).T)
    return [rows[part] for part in split_rows((codes + 1) * (np.bincount(codes)[codes] >= COMMON)) if len(part)]


def _is_given(model: Structure, node: Node) -> bool:
    """Whether a value in the data is the value by which the variable predicts."""
    return node in model.linked or not (node in model.latent_responses or model.between_part(node))


def _known(model: Structure, data: dict[Node, Floats]) -> dict[Node, Floats]:
    for node in model.causes.intersection(model.linked).difference(model.continuous_causes).intersection(data):
        if np.isnan(data[node]).any():
            raise SemstanError(f"{node.name} predicts other variables by its value, so it can't have missing values.")
    complete = (node for node, column in data.items() if _is_given(model, node) and not np.isnan(column).any())
    return {node: model.predicting(node, data[node]) if node in model.linked else data[node] for node in complete}


def _rows(model: Structure, rows: Ints, data: dict[Node, Floats], cluster: Ints, condensed: bool) -> Units:
    plan, weights = conditioning(model, _known(model, data))[WITHIN], np.ones(len(rows))
    if condensed and is_quadratic(model):
        varying = [node for node in data if node.level == WITHIN]
        kept, table, weights = sigma_points(np.array([data[node] for node in varying]).T, cluster)
        rows, cluster = rows[kept], cluster[kept]
        data = _taken(data, kept) | dict(zip(varying, table.T.copy(), strict=True))
    return Units(model, WITHIN, plan, rows, data, _known(model, data), weights, np.bincount(cluster))


def _clusters(
    model: Structure, rows: Ints, data: dict[Node, Floats], cluster: Ints, condensed: bool, subjects: int
) -> Units:
    places, first, cluster = np.unique(cluster, return_index=True, return_inverse=True)
    members, kept = _rows(model, rows, data, cluster, condensed), np.flatnonzero(rows < subjects)
    asked = members if len(kept) else None
    if len(kept) and not len(kept) == len(rows) == len(members):
        own = _taken(data, kept)
        known = {node: column for node, column in _known(model, own).items() if node in members.known}
        asked = Units(
            model, WITHIN, members.plan, rows[kept], own, known, np.ones(len(kept)), np.bincount(cluster[kept])
        )
    data = {node: column[first] for node, column in data.items() if node.level == BETWEEN}
    plan, weights = conditioning(model, members.known)[BETWEEN], np.ones(len(places))
    return Units(model, BETWEEN, plan, places, data, _known(model, data), weights, members=members, subjects=asked)


def _taken(columns: dict[Node, Floats], rows: Ints) -> dict[Node, Floats]:
    return {node: column[rows] for node, column in columns.items()}


def is_quadratic(model: Structure) -> bool:
    """Whether a row's log density, given its cluster's variables, is a quadratic in the row's data."""

    def within(nodes: Sequence[Node]) -> int:
        return sum(node.level == WITHIN for node in nodes)

    is_normal = not within(list(model.families)) and not model.row_categorical
    return is_normal and all(within(factors) < 2 for factors in model.products)
