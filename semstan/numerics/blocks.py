"""The data in blocks that share one way of integrating: a group, or its rows that lack the same factors of products."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes, split_rows
from semstan.data.rows import as_predictor
from semstan.data.sample import weights_of
from semstan.data.sufficient import sigma_points
from semstan.errors import SemstanError
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node, Spec
from semstan.numerics.missingness import MissingnessPatterns
from semstan.numerics.series.form import is_series
from semstan.numerics.series.likelihood import Series
from semstan.planning.choice import integrated_plans
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure, structure_of

COMMON = 50  # the rows of a pattern that gets a block of its own
MANY_DRAWS = 8  # from here on it pays to reduce the rows to sufficient statistics


@dataclass(eq=False)
class Units:
    """The rows or the clusters of a block. `places` are their numbers in the dataset.

    `data` has each observed variable's column, and `known` the values by which the complete ones predict. Units count
    `weights` times each: sampling weights, or the rows that a sigma point stands for. With two levels rows are
    sorted by cluster, and `sizes` says how many each cluster has.

    A cluster's density is that of its `members`, or of its `series`. Its `scored` rows are those whose own variables
    are asked for. Where those are completions, `original` has the row that each is a copy of.
    """

    structure: Structure
    plan: Plan
    places: Ints
    data: dict[Node, Floats]
    known: dict[Node, Floats]
    weights: Floats
    sizes: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    members: "Units | None" = None
    scored: "Units | None" = None
    original: Ints | None = None
    series: Series | None = None

    def __post_init__(self) -> None:
        self.level = self.plan.unit_level
        self.linked = [node for node in self.structure.linked if node.level == self.level]
        self.normal = [n for n in self.structure.normal_outcomes(self.level) if not np.isnan(self.data[n]).all()]
        table = np.array([self.data[node] for node in self.normal]).reshape(-1, len(self)).T
        self.patterns, spec = MissingnessPatterns(table), self.structure.spec
        # With moderated variances or covariances, no two rows share a covariance matrix.
        rows = (spec.rows[index] for index in spec.varying if spec.rows[index].group == self.structure.group)
        self.by_row = any(row.op == "~~" and row.outcome not in self.linked for row in rows)
        self.pattern = np.arange(len(self)) if self.by_row else self.patterns.pattern

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Ints) -> "Units":
        """Some rows of a model with one level."""
        data, known = _taken(self.data, rows), _taken(self.known, rows)
        return Units(self.structure, self.plan, self.places[rows], data, known, self.weights[rows])

    @property
    def with_density(self) -> list[Node]:
        """The `linked` outcomes but for logits, whose density is their owners'."""
        return [node for node in self.linked if node.name not in self.structure.spec.owners]

    @property
    def is_sampled(self) -> bool:
        """Whether importance sampling replaces quadrature. It does so sooner where each node holds rows' integrals."""
        return self.plan.dimensions > (2 if self.members and self.members.plan.dimensions else 3)

    @property
    def may_have_modes(self) -> bool:
        """Whether a posterior may be multimodal. It is log-concave but for products of unknowns, mixtures and tails."""
        structure, known = self.structure, {node for units in self.levels for node in units.known}
        is_nonlinear = any(sum(node not in known for node in factors) > 1 for factors in structure.products)
        is_concave = all(one.log_concave and (one.discrete or one.limits) for one in structure.families.values())
        return is_nonlinear or bool(structure.row_categorical) or not is_concave

    @property
    def levels(self) -> list["Units"]:
        return [units for units in dict.fromkeys([self, self.members, self.scored]) if units is not None]


def blocks(
    spec: Spec,
    dataset: Dataset,
    sufficient: bool = False,
    scored: int = 0,
    original: Ints | None = None,
    among: Flags | None = None,
) -> Iterator[Units]:
    """The top-level units of each block. If `sufficient`, sigma points replace the rows wherever that is exact.

    The dataset's first so many rows are `scored`, and are kept as they are. Every cluster has some, or none has.
    Rows of a cluster that have the same `original` are its completions. Only the rows flagged in `among` are used.
    """
    of_rows, of_clusters = dataset.unit_weights(ROW_LEVEL), dataset.unit_weights(spec.top_level)
    for group, rows in enumerate(split_rows(dataset.group)):
        structure, rows = structure_of(spec, group), rows if among is None else rows[among[rows]]
        covariates = [Node(name, number) for number, level in enumerate(spec.levels, 1) for name in level.covariates]
        columns = {node: dataset.column(node.name) for node in (*covariates, *structure.outcomes)}
        if not len(rows):
            continue
        if is_series(spec):
            yield _persons(structure, dataset, columns)
            continue
        if spec.multilevel:
            cluster = dataset.unit(spec.top_level)
            rows = rows[np.argsort(cluster[rows], kind="stable")]
            clusters = _clusters(
                structure, rows, _taken(columns, rows), cluster[rows], weights_of(of_rows, rows), sufficient, scored
            )
            if of_clusters is not None:
                clusters.weights = of_clusters[clusters.places]
            for own in clusters.levels[1:]:
                own.original = None if original is None else original[own.places]
            yield clusters
            continue
        # Rows that lack the same factors of products, or predictors of non-normal outcomes, need the same integral.
        parents = (structure.system[node].parents for node in structure.linked)
        factors = set(structure.linked_predictors).union(*structure.products, *parents)
        given = [columns[node] for node in structure.outcomes if node in factors and is_given(structure, node)]
        # Of those, the rows that lack the same normal outcomes can share a grid.
        normal = [columns[node] for node in structure.normal_outcomes() if structure.linked]
        for part in _by_pattern(given, rows):
            for rows in _by_pattern(normal, part, fewest=COMMON):
                data = _taken(columns, rows)
                yield row_units(
                    structure,
                    rows,
                    data,
                    np.zeros(len(rows), dtype=np.intp),
                    weights_of(of_rows, rows),
                    sufficient and not scored,
                )


def _by_pattern(columns: list[Floats], rows: Ints, fewest: int = 1) -> list[Ints]:
    """The rows by their missingness pattern in these columns. Patterns with too few rows stay together."""
    if not columns:
        return [rows]
    codes = pattern_codes(np.array([np.isnan(column[rows]) for column in columns]).T)
    return [rows[part] for part in split_rows(np.where(np.bincount(codes)[codes] < fewest, 0, codes + 1)) if len(part)]


def is_given(structure: Structure, node: Node) -> bool:
    """Whether a value in the data is the value by which the variable predicts."""
    return node in structure.linked or not (node in structure.latent_responses or structure.spec.parts_above(node))


def known_values(structure: Structure, data: dict[Node, Floats]) -> dict[Node, Floats]:
    for node in structure.linked_predictors:
        if node in data and not structure.families[node].additive and np.isnan(data[node]).any():
            raise SemstanError(f"{node.name} predicts other variables by its value, so it can't have missing values.")
    complete = (node for node, column in data.items() if is_given(structure, node) and not np.isnan(column).any())
    return {node: as_predictor(structure.spec, node.name, data[node]) for node in complete}


def row_units(
    structure: Structure, rows: Ints, data: dict[Node, Floats], cluster: Ints, given: Floats | None, sufficient: bool
) -> Units:
    plan = integrated_plans(structure, known_values(structure, data))[ROW_LEVEL]
    weights = np.ones(len(rows)) if given is None else given
    if sufficient and is_quadratic(structure):
        varying = [node for node in data if node.is_row_level]
        kept, table, weights = sigma_points(np.array([data[node] for node in varying]).T, cluster, given)
        rows, cluster = rows[kept], cluster[kept]
        data = _taken(data, kept) | dict(zip(varying, table.T.copy(), strict=True))
    return Units(structure, plan, rows, data, known_values(structure, data), weights, np.bincount(cluster))


def _clusters(
    structure: Structure,
    rows: Ints,
    data: dict[Node, Floats],
    cluster: Ints,
    given: Floats | None,
    sufficient: bool,
    scored: int,
) -> Units:
    places, first, cluster = np.unique(cluster, return_index=True, return_inverse=True)
    plan = integrated_plans(structure, known_values(structure, data))[BETWEEN]
    sufficient = sufficient or bool(plan.dimensions)  # the nodes repeat the rows, as many draws do
    members, kept = row_units(structure, rows, data, cluster, given, sufficient), np.flatnonzero(rows < scored)
    asked = members if len(kept) else None
    if len(kept) and not len(kept) == len(rows) == len(members):
        own = _taken(data, kept)
        known = {node: column for node, column in known_values(structure, own).items() if node in members.known}
        asked = Units(structure, members.plan, rows[kept], own, known, np.ones(len(kept)), np.bincount(cluster[kept]))
    data = {node: column[first] for node, column in data.items() if node.level == BETWEEN}
    weights = np.ones(len(places))
    return Units(structure, plan, places, data, known_values(structure, data), weights, members=members, scored=asked)


def _persons(structure: Structure, dataset: Dataset, columns: dict[Node, Floats]) -> Units:
    """Clusters whose rows a filter integrates, so that to their plan those are known."""
    series = Series(structure.full, dataset, structure.group or 0)
    first = dataset.unit_rows(BETWEEN)[series.persons]
    data = {node: column[first] for node, column in columns.items() if node.level == BETWEEN}
    known, rows = known_values(structure, data), (node for node in (*columns, *structure.system) if node.is_row_level)
    plan = integrated_plans(structure, [*known, *rows], nonlinear=series.dynamic)[BETWEEN]
    return Units(structure, plan, series.persons, data, known, np.ones(len(first)), series=series)


def _taken(columns: dict[Node, Floats], rows: Ints) -> dict[Node, Floats]:
    return {node: column[rows] for node, column in columns.items()}


def is_quadratic(structure: Structure) -> bool:
    """Whether a row's log density, given its cluster's variables, is a quadratic in the row's data."""
    is_normal = not structure.row_categorical and not any(node.is_row_level for node in structure.nonnormal)
    return (
        is_normal
        and not structure.spec.varying
        and all(sum(node.is_row_level for node in factors) < 2 for factors in structure.products)
    )
