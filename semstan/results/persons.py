"""Posterior draws of the parameters together with each cluster's variables: those that the fit kept, or new ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.inference.posterior import Posterior
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.numerics.cost import draw_cost
from semstan.numerics.generation import generate
from semstan.numerics.latents import plausible_values
from semstan.numerics.series.cost import filter_cost
from semstan.numerics.series.form import all_forms, is_series
from semstan.numerics.series.likelihood import why_no_filter
from semstan.numerics.series.moments import static_spec
from semstan.numerics.series.states import Given, grids
from semstan.planning.searches import Sources
from semstan.planning.structure import structure_of

TOLERANCE = 1e-2
PASSES = 3  # what a draw of the effects costs, against their integral


class Chosen(NamedTuple):
    """Some draws of one imputed frame. `places` count its draws, one chain after another."""

    dataset: Dataset
    places: Ints
    values: Floats
    drawn: dict[Node, Floats]

    def given(self, spec: Spec) -> list[Given]:
        """For each group."""
        return [Given(grid, self.values, self.drawn) for grid in grids(spec, self.dataset)]


@dataclass(frozen=True, eq=False)
class Persons:
    spec: Spec
    datasets: Sequence[Dataset]
    posterior: Posterior

    @property
    def available(self) -> int:
        """The draws of each frame."""
        return self.posterior.values[..., 0].size // len(self.datasets)

    @cached_property
    def inherited(self) -> list[Node]:
        """The modelled cluster-level variables that the rows depend on."""
        nodes = (node for form in all_forms(self.spec) for node in form.structure.inherited)
        return [node for node in dict.fromkeys(nodes) if not self.spec.is_covariate(node)]

    @cached_property
    def in_equations(self) -> list[Node]:
        """The same without the outcomes' cluster parts, which change no variance. Those of counts do, and are kept."""
        parents = {node for form in all_forms(self.spec) for own in form.system.values() for node in own.parents}
        return [node for node in self.inherited if node in parents or why_no_filter(self.spec)]

    @cached_property
    def states(self) -> list[Node]:
        """The rows' latents that must come from the fit's draws, since no smoother can give them."""
        structures = [form.structure for form in all_forms(self.spec)] if why_no_filter(self.spec) else []
        nodes = (node for own in structures for node in (*own.latents, *filter(own.has_latent_response, own.nonnormal)))
        return [node for node in dict.fromkeys(nodes) if node.is_row_level]

    def cost(self, nodes: Iterable[Node]) -> float:
        """Of one draw of these."""
        if self.posterior.prior_only or all(node in self.posterior.latents for node in nodes):
            return 0.0
        if is_series(self.spec) and (why_no_filter(self.spec) or self._has_nonlinear):
            return filter_cost(self.spec, self.datasets[0])
        return PASSES * draw_cost(self.spec, self.datasets[0])

    @cached_property
    def _has_nonlinear(self) -> bool:
        """Whether the fit kept the effects that would need nodes, given which the others are normal."""
        kept = self.posterior.latents
        covariates = [Node(name, BETWEEN) for name in self.spec.covariates]
        needed = (Sources(form.structure, covariates)(form.dynamic) for form in all_forms(self.spec))
        return all(node in kept for nodes in needed for node in nodes)

    def spaced(self, count: int) -> Ints:
        """About so many draws in all frames together."""
        each = min(-(-count // len(self.datasets)), self.available)
        return ((np.arange(each) + 0.5) * self.available / max(each, 1)).astype(np.intp)

    def chosen(self, places: Ints, nodes: Sequence[Node], rng: np.random.Generator) -> list[Chosen]:
        """These draws of each frame, with a joint draw of the `nodes`."""
        found, posterior = [], self.posterior
        for frame, dataset in enumerate(self.datasets):
            own = np.divmod(frame * self.available + places, posterior.values.shape[1])
            values = posterior.values[own]
            kept = {
                node: draws[own] for node, draws in posterior.latents.items() if node in nodes or not node.is_row_level
            }
            found.append(Chosen(dataset, places, values, self._drawn(values, dataset, nodes, kept, rng)))
        return found

    def _drawn(
        self,
        values: Floats,
        dataset: Dataset,
        nodes: Sequence[Node],
        kept: dict[Node, Floats],
        rng: np.random.Generator,
    ) -> dict[Node, Floats]:
        spec, lacking = self.spec, [node for node in nodes if node not in kept]
        if not lacking:
            return {node: kept[node] for node in nodes}
        if self.posterior.prior_only:
            new = generate(static_spec(spec), values, dataset.take(dataset.unit_rows(BETWEEN)), rng).nodes
            return {node: new[node] for node in nodes}
        if not (is_series(spec) and why_no_filter(spec)):
            return plausible_values(spec, values, dataset, nodes, rng, TOLERANCE, kept=kept)
        found = {node: kept[node] for node in nodes if node in kept}
        for node in lacking:
            if not structure_of(spec).is_outcome(node) or node.is_row_level or not dataset.is_complete(node.name):
                raise SemstanError(f"This result needs the draws of {node.name}, and the fit has not kept them.")
            found[node] = np.tile(dataset.column(node.name)[dataset.unit_rows(node.level)], (len(values), 1))
        return found
