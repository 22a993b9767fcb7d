"""Estimates standardized within each person, by that person's stationary SDs, and then averaged over persons.

This follows Schuurman, Ferrer, de Boer-Sonnenschein and Hamaker (2016). A person who is not stationary at a draw has no
such SDs, and is left out of that draw's averages unless nobody is.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import chunks
from semstan.numerics.cost import BUDGET
from semstan.numerics.moments import ImpliedMoments, implied_moments
from semstan.numerics.series.form import all_forms
from semstan.numerics.series.moments import PersonMoments, moment_nodes, person_moments, simulated_copies, static_spec
from semstan.numerics.series.states import Given, grids
from semstan.results.persons import Chosen, Persons
from semstan.results.scales import ByGroup, Scales
from semstan.results.standardized import standardized_row

FEWEST_DRAWS = 200
SHARE = 0.7  # of the budget, since a summary has more to do
FIELDS = "mean", "variance", "residual", "predicting"


@dataclass(frozen=True, eq=False)
class Batch:
    """One group's persons at a run of draws. `above` has the variances of cluster-level predictors, as draws × 1."""

    given: Given
    moments: PersonMoments
    above: Mapping[Node, Floats]

    @property
    def group(self) -> int:
        return self.given.grid.form.structure.group or 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.given.values), len(self.given.grid.persons)

    def raw(self, index: int) -> Floats:
        """Each person's value of a row of the table: draws × persons, or 1 for all."""
        spec, value = self.given.grid.form.structure.spec, self.given.values[:, index, None]
        if not (row := spec.rows[index]).random:
            return value
        own = np.sum([self.given.effects[part] for part in spec.random_nodes(row)], axis=0)
        return np.exp(own) if row.is_variance else own

    def standardized(self, index: int) -> Floats:
        spec, own = self.given.grid.form.structure.spec, self.moments
        fields = own.mean, own.variance, own.residual, {**self.above, **own.predicting}
        mean, variance, residual, predicting = ([each] * spec.n_groups for each in fields)
        scales = Scales(mean, variance, residual, predicting, [set()] * spec.n_groups)
        with np.errstate(divide="ignore", invalid="ignore"):
            found = standardized_row(spec, index, self.given.values[:, None], scales, self.raw(index))
        return np.where(np.isinf(found), np.nan, found)

    @cached_property
    def _counted(self) -> Flags:
        stationary = self.moments.radius < 1
        return stationary | ~stationary.any(axis=-1, keepdims=True)

    def averaged(self, own: Floats) -> Floats:
        counted = self._counted & np.isfinite(own)
        with np.errstate(invalid="ignore"):
            return np.broadcast_to(np.where(counted, own, 0).sum(axis=-1) / counted.sum(axis=-1), self.shape[:1])


class Within:
    """Where persons differ and are many, the figures are those of every `step`th draw, each repeated."""

    def __init__(self, persons: Persons, has_data: bool = True) -> None:
        self.persons, self.spec, self.has_data = persons, persons.spec, has_data

    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.persons.posterior.seed, 2])

    @cached_property
    def differs(self) -> bool:
        """Whether persons have variances of their own."""
        has_covariates = bool(self.spec.level(ROW_LEVEL).covariates) and self.spec.multilevel
        return bool(self.persons.in_equations) or has_covariates or any(form.nonlinear for form in all_forms(self.spec))

    def cost(self, nodes: Sequence[Node]) -> float:
        """Of one draw's moments, with a draw of these cluster-level variables."""
        found = self.persons.cost(nodes)
        for grid in grids(self.spec, self.persons.datasets[0]):
            size, count = len(grid.form.state), len(grid.form.measured)
            found += simulated_copies(grid) * len(grid) * count
            found += len(grid.persons) * (size**3 + count * (2 + size * len(grid.form.inputs)) / 2) * self.differs
        return max(found, 1.0)

    @cached_property
    def step(self) -> int:
        affordable = max(SHARE * BUDGET / self.cost(self.persons.in_equations), FEWEST_DRAWS)
        return int(np.ceil(self.persons.posterior.values[..., 0].size / affordable))

    @cached_property
    def chosen(self) -> list[Chosen]:
        places = np.arange(self.persons.available).reshape(-1, self.persons.posterior.values.shape[1])
        return self.persons.chosen(places[:, :: self.step].ravel(), self.persons.in_equations, self.rng())

    @cached_property
    def upper(self) -> Scales:
        """Right for the levels above the rows."""
        spec, persons = self.spec, self.persons
        if spec.multilevel:
            return Scales.of(static_spec(spec), persons.datasets, persons.posterior.values)
        none: ByGroup = [{}] * spec.n_groups
        return Scales(none, none, none, none, [set()] * spec.n_groups)

    def batches(self, chosen: Sequence[Chosen], covariances: bool = False, rows: Ints | None = None) -> Iterator[Batch]:
        """Frame after frame and group after group, for the persons that have these `rows`, or for all."""
        rng = self.rng()
        for frame, own in enumerate(chosen):
            places = frame * self.persons.available + own.places
            for grid in grids(self.spec, own.dataset, rows=rows):
                whole, count = Given(grid, own.values, own.drawn), len(moment_nodes(grid.form))
                numbers = max(len(grid.persons), simulated_copies(grid) * len(grid) / 8) * count ** (1 + covariances)
                above = {
                    n: v for n, v in self.upper.predicting[grid.form.structure.group or 0].items() if not n.is_row_level
                }
                for draws in chunks(len(places), numbers, 2**18):
                    given = whole.run(draws)
                    variances = {node: each.ravel()[places[draws], None] for node, each in above.items()}
                    yield Batch(given, person_moments(given, rng, covariances), variances)

    def gathered[K: Hashable](
        self, chosen: Sequence[Chosen], figures: Callable[[Batch], Mapping[K, Floats]], rows: Ints | None = None
    ) -> dict[K, Floats]:
        """Each batch's figures, joined along the draws. Their keys must tell groups apart."""
        found: dict[K, list[Floats]] = {}
        for batch in self.batches(chosen, rows=rows):
            for key, own in figures(batch).items():
                found.setdefault(key, []).append(own)
        return {key: np.concatenate(parts) for key, parts in found.items()}

    def _figures(self, batch: Batch) -> dict[tuple[str, int, Node | int], Floats]:
        own, group = batch.moments, batch.group
        found: dict[tuple[str, int, Node | int], Floats] = {}
        for node in own.mean:
            found |= {(field, group, node): getattr(own, field)[node] for field in FIELDS}
            with np.errstate(divide="ignore", invalid="ignore"):
                found["explained", group, node] = 1 - own.residual[node] / own.variance[node]
        for index, row in enumerate(self.spec.rows):
            if (row.group, row.level) == (group, ROW_LEVEL) and not row.is_zero and not row.hidden:
                found["rows", group, index] = batch.standardized(index)
        blank = 0.0 if self.has_data or not self.spec.covariates else np.nan
        found = {key: batch.averaged(each) + blank for key, each in found.items()}
        return found | {("unstable", group, 0): np.broadcast_to((own.radius >= 1).mean(axis=-1), batch.shape[:1])}

    @cached_property
    def _averages(self) -> dict[tuple[str, int, Node | int], Floats]:
        chains, draws = self.persons.posterior.values.shape[:2]
        found = self.gathered(self.chosen, self._figures)
        return {key: own.reshape(chains, -1).repeat(self.step, axis=1)[:, :draws] for key, own in found.items()}

    def not_stationary(self, group: int) -> Floats:
        """Chain × draw: the share of the group's persons."""
        return self._averages["unstable", group, 0]

    @cached_property
    def scales(self) -> Scales:
        """With the within level's moments averaged over persons."""
        fields = {name: [dict(own) for own in getattr(self.upper, name)] for name in FIELDS}
        rows, explained = dict[int, Floats](), dict[tuple[int, Node], Floats]()
        for (name, group, key), own in self._averages.items():
            if isinstance(key, Node) and name in fields:
                fields[name][group][key] = own
            elif isinstance(key, Node):
                explained[group, key] = own
            elif name == "rows":
                rows[key] = own
        mean, variance, residual, predicting = fields.values()
        return Scales(mean, variance, residual, predicting, self.upper.moved, rows, explained, self.differs)

    def implied(self) -> Iterator[tuple[Floats, dict[tuple[int, int], ImpliedMoments]]]:
        """As `moments_in_batches` gives them, with the within level's averaged over persons."""
        for chosen in self.chosen:
            stride = -(-len(chosen.places) // (5 * FEWEST_DRAWS)) if self.differs else 1
            own = Chosen(
                chosen.dataset,
                chosen.places[::stride],
                chosen.values[::stride],
                {n: d[::stride] for n, d in chosen.drawn.items()},
            )
            found = implied_moments(static_spec(self.spec), own.values, own.dataset) if self.spec.multilevel else {}
            parts: dict[int, list[list[Floats]]] = {}
            for batch in self.batches([own], covariances=True):
                nodes, cov = list(batch.moments.mean), {k: batch.averaged(v) for k, v in batch.moments.cov.items()}
                figures = [
                    np.array([batch.averaged(getattr(batch.moments, name)[n]) for n in nodes]).T for name in FIELDS
                ]
                matrix = np.array([[cov.get((a, b), cov.get((b, a))) for b in nodes] for a in nodes])
                parts.setdefault(batch.group, []).append([*figures, matrix.T])
            for group, each in parts.items():
                arrays = (np.concatenate(arrays) for arrays in zip(*each, strict=True))
                found[group, ROW_LEVEL] = ImpliedMoments(tuple(moment_nodes(all_forms(self.spec)[group])), *arrays)
            yield own.values, found


def has_dynamics(spec: Spec) -> bool:
    """Whether the user's own lags carry something on, so that a series may fail to be stationary."""
    written = {row.outcome.name for row in spec.rows if not row.hidden}
    return any(
        lag and name in written
        for row in spec.rows
        if not row.hidden
        for name, lag in zip(row.factors, row.lags, strict=False)
    )
