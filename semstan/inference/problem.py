"""A model with its data, taken through the stages that lead to a Stan program."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from semstan.analysis.priors.defaults import with_prior_units, with_priors
from semstan.analysis.priors.influence import with_wider_priors
from semstan.analysis.priors.limits import with_weakest_factors
from semstan.analysis.priors.starts import plausible_starts
from semstan.analysis.priors.typical import Typical, typical
from semstan.analysis.signs import Reflection, reflections, with_sign_bounds
from semstan.analysis.starts.values import start_values
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.shared import shared
from semstan.ir.table import Spec
from semstan.options import Options
from semstan.stan.header import header
from semstan.stan.plans.choice import plans, prior_plan
from semstan.stan.program import Program


@dataclass(frozen=True, eq=False)
class Problem:
    """`spec` has every prior filled in.

    Those in `stated` are the user's, or a saved fit's. Those in `scaled` are normal and have the data's scale, and
    those in `widened` are defaults that proved too narrow.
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

    @classmethod
    def of(
        cls, spec: Spec, options: Options, datasets: tuple[Dataset, ...], unidentified: SemstanError | None = None
    ) -> "Problem":
        stated = frozenset(row.parameter for row in spec.rows if row.prior)
        spec = with_sign_bounds(spec) if options.orient else spec
        first = datasets[0] if datasets else None
        starts = start_values(spec, first)
        sizes = typical(spec, first, starts)
        if spec.basis is None:  # a saved fit keeps its priors
            spec = with_weakest_factors(spec, starts, sizes.units)
            spec = with_priors(spec, first, sizes, starts, options.latent_covariance)
        normal = (row for row in spec.rows if row.prior and row.prior.family == "normal")
        scaled = frozenset(
            row.parameter or 0 for row in normal if row.parameter not in stated or (row.prior and row.prior.on)
        )
        sizes = with_prior_units(spec, sizes, scaled)
        return cls(spec, options, datasets, plausible_starts(spec, starts, sizes), sizes, stated, scaled, unidentified)

    @cached_property
    def widenable(self) -> list[int]:
        """The parameters whose default priors are meant to be weak; an incomplete covariate's logits' are not."""
        logits = {logit for covariate in self.spec.categorical for logit in covariate.logits}
        return [
            p for p in sorted(self.scaled - self.stated) if self.spec.rows[self.spec.holders[p][0]].lhs not in logits
        ]

    def with_wider_priors(self, factors: Mapping[int, float]) -> "Problem":
        spec = with_wider_priors(self.spec, factors)
        sizes = with_prior_units(spec, self.typical, frozenset(factors))
        return replace(self, spec=spec, typical=sizes, widened=self.widened.union(factors))

    @cached_property
    def program(self) -> Program:
        """The fastest program that suits the model."""
        return next(self._programs())

    @cached_property
    def reflections(self) -> list[Reflection]:
        return reflections(self.spec)

    def programs(self) -> Iterator[Program]:
        """That one, then slower ones that define the same posterior."""
        yield self.program
        yield from (program for program in self._programs() if program.code != self.program.code)

    def prior_program(self) -> Program:
        lines = list(header(self.spec, self.reflections, None))
        return Program(*prior_plan(shared(self.spec), self.options), self.scaled, lines)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "program"}

    def _programs(self) -> Iterator[Program]:
        incomplete = frozenset(
            name
            for dataset in self.datasets
            for name, count in zip(dataset.names, dataset.sample.counts, strict=True)
            if count < len(dataset)
        )
        lines = list(header(self.spec, self.reflections, self.unidentified))
        for cells, plan in plans(shared(self.spec), self.options, incomplete):
            yield Program(cells, plan, self.scaled, lines)
