"""A model with its data, taken through the stages that lead to a Stan program."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from semstan.analysis.anchors import anchored
from semstan.analysis.limits import with_weakest_factors
from semstan.analysis.moderation import with_centres, with_columns, with_typical_columns
from semstan.analysis.priors.classes import is_class_probability
from semstan.analysis.priors.coordinates import plausible_starts
from semstan.analysis.priors.defaults import with_prior_units, with_priors, with_wider_priors
from semstan.analysis.scales import Typical, typical
from semstan.analysis.signs import Reflection, reflections, with_sign_bounds
from semstan.analysis.smooths import with_splines
from semstan.analysis.starts.values import start_values
from semstan.arrays import Floats
from semstan.data.cells import by_cell
from semstan.data.dataset import Dataset
from semstan.data.schedules import grid_places
from semstan.errors import SemstanError
from semstan.inference.found import Search
from semstan.ir.classes import slots_of
from semstan.ir.table import Spec
from semstan.ir.turning import with_rotation
from semstan.options import Options
from semstan.planning.choice import PRIOR, plans
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.planning.two_parts import in_two_parts
from semstan.stan.header import header
from semstan.stan.likelihoods.choice import likelihood_of
from semstan.stan.mixture.choice import mixture_of
from semstan.stan.program import Program


@dataclass(frozen=True, eq=False)
class Problem:
    """`spec` has every prior filled in.

    Those in `stated` are the user's, or a saved fit's. Those in `scaled` are normal and have the data's scale, and
    those in `widened` are defaults that proved too narrow. A model with `efa()` blocks is kept as `written`, and
    `spec` is then its unrotated model. A mixture has its modes in `search`, once they have been looked for.
    """

    spec: Spec
    options: Options
    datasets: tuple[Dataset, ...]
    starts: Floats
    typical: Typical
    stated: frozenset[int | None]
    scaled: frozenset[int]
    unidentified: SemstanError | None
    widened: frozenset[int] = frozenset()
    with_auxiliaries: "Problem | None" = None  # the same, with its saturated correlates as auxiliary variables
    written: Spec | None = None
    search: Search | None = None

    @classmethod
    def of(
        cls, spec: Spec, options: Options, datasets: tuple[Dataset, ...], unidentified: SemstanError | None = None
    ) -> "Problem":
        first, written = by_cell(spec, datasets[0]) if datasets else None, None
        if spec.exploratory:
            written, spec = anchored(spec, first)
        stated = frozenset(row.parameter for row in spec.rows if row.prior)
        spec = with_sign_bounds(spec) if options.orient else spec
        of_rows, spec = spec, with_typical_columns(spec, first)
        starts = start_values(spec, first)
        sizes = typical(spec, first, starts)
        if spec.basis is None:  # a saved fit keeps its priors
            spec = with_splines(with_centres(spec, first), first, sizes, starts)
            spec = with_weakest_factors(spec, starts, sizes.units)
            spec = with_priors(spec, first, sizes, starts, options.latent_covariance)
        spec, starts = with_columns(spec, of_rows, starts)
        normal = (row for row in spec.rows if row.prior and row.prior.family == "normal")
        scaled = frozenset(
            row.parameter or 0 for row in normal if row.parameter not in stated or (row.prior and row.prior.on)
        )
        sizes = with_prior_units(spec, sizes, scaled)
        starts = plausible_starts(spec, starts, sizes)
        return cls(spec, options, datasets, starts, sizes, stated, scaled, unidentified, written=written)

    @cached_property
    def reported(self) -> Spec:
        """The table that the user sees."""
        return self.spec if self.written is None else with_rotation(self.spec, self.written)

    @cached_property
    def widenable(self) -> list[int]:
        """The parameters whose default priors may be widened: the scaled ones, except for logits and classes' items."""
        spec, logits = self.spec, {node.name for node in self.spec.distributional}
        rows = {p: spec.rows[spec.holders[p][0]] for p in sorted(self.scaled - self.stated)}
        return [p for p, row in rows.items() if row.lhs not in logits and not is_class_probability(spec, row)]

    def with_wider_priors(self, factors: Mapping[int, float]) -> "Problem":
        factors = self._in_every_class(factors)
        spec = with_wider_priors(self.spec, factors)
        sizes = with_prior_units(spec, self.typical, frozenset(factors))
        return replace(self, spec=spec, typical=sizes, widened=self.widened.union(factors))

    def _in_every_class(self, factors: Mapping[int, float]) -> Mapping[int, float]:
        """A prior that was wider in one class alone would tell the classes apart."""
        spec, found = self.spec, dict(factors)
        for rows in slots_of(spec, range(spec.n_user_groups)) if spec.classes > 1 else ():
            own = [p for p in self.widenable if not set(spec.holders[p]).isdisjoint(rows)]
            if largest := max((factors.get(p, 0.0) for p in own), default=0.0):
                found |= dict.fromkeys(own, largest)
        return found

    def starting_from(self, search: Search) -> "Problem":
        """From the best mode of a search. It keeps its programs, which don't depend on the starts."""
        found = replace(self, starts=search.modes[0].values, search=search)
        vars(found).update(vars(self) | vars(found))
        return found

    @cached_property
    def structure(self) -> Structure:
        """That of the tuned programs."""
        return in_two_parts(self._as_written) if self.options.form == "marginal" else self._as_written

    @cached_property
    def _as_written(self) -> Structure:
        incomplete = frozenset(
            name
            for dataset in self.datasets
            for name, count in zip(dataset.names, dataset.sample.counts, strict=True)
            if count < len(dataset)
        )
        from_moments = any(dataset.from_moments for dataset in self.datasets)
        largest_sd = max(self.typical.scale.values())
        weighted = self.options.weights is not None
        counts = {at: len(one.unit_ids(at)) for one in self.datasets[:1] for at in self.spec.level_numbers}
        skips = self.spec.has_lags and any(grid_places(one).max() >= len(one) for one in self.datasets)
        counted = [name for name in self.spec.families if self.spec.family(name).counts]
        means = [np.nanmean(one.column(name)) for one in self.datasets[:1] for name in counted if name in one.names]
        largest_count = float(max(means, default=np.inf))
        return Structure(self.spec, None, incomplete, from_moments, largest_sd, weighted, counts, skips, largest_count)

    @cached_property
    def plan(self) -> Plan:
        """The fastest plan that suits the model."""
        return next(plans(self.structure, self.options.form))

    @cached_property
    def program(self) -> Program:
        return self._program(self.plan, self.unidentified)

    @cached_property
    def plain(self) -> Program:
        """The program that is printed."""
        return self._program(next(plans(self._as_written, self.options.form)), self.unidentified, plain=True)

    @cached_property
    def reflections(self) -> list[Reflection]:
        return reflections(self.spec)

    def programs(self, plain: bool = False) -> Iterator[Program]:
        """The fastest program, then slower ones that define the same posterior."""
        yield self.plain if plain else self.program
        for plan in islice(plans(self._as_written if plain else self.structure, self.options.form), 1, None):
            yield self._program(plan, self.unidentified, plain)

    def prior_program(self, plain: bool = False) -> Program:
        return self._program(PRIOR, None, plain)

    def __getstate__(self) -> dict[str, object]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("structure", "_as_written", "program", "plain")
        }

    def _program(self, plan: Plan, unidentified: SemstanError | None, plain: bool = False) -> Program:
        opening = header(
            self.spec, self.reflections, unidentified, plain, self.reported.exploratory, self.options.is_survey
        )
        writer = mixture_of if plan.classes > 1 else likelihood_of
        return Program(
            writer(plan, self._as_written if plain else self.structure, self.options, plain), self.scaled, opening
        )
