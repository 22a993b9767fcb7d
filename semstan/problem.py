"""A model with its data, taken through the stages that lead to a Stan program."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.shared import shared
from semstan.ir.table import Spec
from semstan.options import Options
from semstan.priors.defaults import with_prior_units, with_priors
from semstan.priors.starts import plausible_starts
from semstan.priors.typical import Typical, typical
from semstan.signs import Reflection, reflections, with_sign_bounds
from semstan.stan.header import header
from semstan.stan.plans.choice import plans, prior_plan
from semstan.stan.program import Program
from semstan.starts.values import start_values


@dataclass(frozen=True, eq=False)
class Problem:
    """`spec` has every prior filled in. Those in `stated` are the user's; those in `scaled` have the data's scale."""

    spec: Spec
    options: Options
    datasets: tuple[Dataset, ...]
    starts: Floats
    typical: Typical
    stated: frozenset[int | None]
    scaled: frozenset[int]
    unidentified: SemstanError | None
    widened: frozenset[int] = frozenset()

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
            spec = with_priors(spec, first, sizes, starts, options.latent_covariance)
        normal = (row for row in spec.rows if row.prior and row.prior.family == "normal")
        scaled = frozenset(
            row.parameter or 0 for row in normal if row.parameter not in stated or (row.prior and row.prior.on)
        )
        sizes = with_prior_units(spec, sizes, scaled)
        return cls(spec, options, datasets, plausible_starts(spec, starts, sizes), sizes, stated, scaled, unidentified)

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
