"""What one replication does: draw values and data, fit a model, and measure the fit against the truth."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from hashlib import sha256
from importlib.metadata import version
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import SAMPLING_DEFAULTS, Model
from semstan.api.reading import ModelText, text_of
from semstan.arrays import Floats
from semstan.engines.cores import limit_cores
from semstan.errors import SemstanError, mapped
from semstan.inference.settings import checked_settings
from semstan.language.options import checked, require_known
from semstan.language.parser import parse
from semstan.language.syntax import Header
from semstan.results.fitted import Fitted
from semstan.simulation.analysis_model import analysis_model, true_values
from semstan.simulation.design import Design, named_groups, read_covariates
from semstan.simulation.population import Population
from semstan.simulation.results_file import FIT_OPTIONS, POPULATION_OPTIONS, RELEASE, SAMPLING_OPTIONS, Record
from semstan.simulation.simulate import draw_frame

OF_THE_FIT = (
    *("priors", "group_equal", "group_partial", "group_similar", "missing"),
    *("form", "latent_covariance", "centred", "rotation"),
)
DRY_RUNS = 10

type Label = int | str


class Task(NamedTuple):
    n: Label
    replication: int


class Measure(ABC):
    """What is kept of a fit. It is a dataclass, whose fields go into the study's description."""

    def check(self, population: Population, model: Model) -> None:  # noqa: B027
        """Refuse a model that this measure would mislead about. By default even a wrong one may be studied."""

    def accepts(self, population: Population, data: pd.DataFrame) -> bool:
        """Whether to use these data, or to draw values and data again."""
        return True

    @abstractmethod
    def __call__(self, fit: Fitted, truth: Floats, rng: np.random.Generator) -> Record: ...


@dataclass(frozen=True, eq=False)
class Scenario:
    """A population with a design for each sample size, and the model that is fitted with its keywords."""

    population: Population
    designs: Mapping[Label, Design]
    fitted: str
    options: Mapping[str, Any]
    sampling: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        model: ModelText,
        n: Any,
        from_priors: bool,
        fitted: ModelText | None = None,
        fit_options: Mapping[str, Any] | None = None,
        cluster_size: Any = None,
        covariates: Any = None,
        missing_rate: Any = 0.0,
        **options: Any,
    ) -> "Scenario":
        require_known(options, [*SAMPLING_DEFAULTS, *signature(cls.of).parameters, "replications", "workers"])
        fit_options = mapped("fit_options", fit_options, '{"missing": "listwise"}')
        sampling = {name: options.pop(name, one) for name, one in SAMPLING_DEFAULTS.items()} | {"progress": False}
        if sampling["code"] is not None:
            raise SemstanError("Each simulated data set gets a program of its own, so code= can't stand for them.")
        sizes = list(n) if isinstance(n, list | tuple | range | np.ndarray) and len(n) else [n]
        source = read_covariates(covariates, options)
        own = {name: value for name, value in options.items() if from_priors or name not in OF_THE_FIT}
        groups = next(filter(None, map(named_groups, sizes)), ())
        population = Population.read(model, own, groups, source, from_priors)
        designs = {}
        for size in sizes:
            design = Design.of(population, size, cluster_size, source, missing_rate)
            designs[design.label] = design
        text = text_of(fitted) if fitted is not None else population.text if from_priors else analysis_model(population)
        has_levels = any(isinstance(item, Header) and item.kind == "level" for item in parse(text))
        columns = {"group": population.options.group, "cluster": population.options.cluster if has_levels else None}
        columns["time"] = population.options.time if has_levels or not population.spec.multilevel else None
        if fitted is None:  # the population's reading, which a text without its values might leave in doubt
            options["kind"] = options.get("kind") or "sem"
        return cls(population, designs, text, asdict(checked(**{**options, **columns, **fit_options})), sampling)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Runs replications, whose random numbers depend only on the seed, the sample size and their number."""

    scenario: Scenario
    measure: Measure
    seed: int

    def __call__(self, task: Task) -> Record:
        began, record = time.perf_counter(), task._asdict()
        try:
            with limit_cores(1):
                fit, truth, rng = self.fit(task)
                found = fit.diagnostics
                record |= self.measure(fit.fitted, truth, rng) | {
                    "converged": found.converged,
                    "notes": fit.posterior.notes,
                }
                record |= {"r_hat": found.max_r_hat, "ess": found.min_ess, "divergences": found.divergences}
        except Exception as error:  # whatever went wrong, it is this replication's result
            record["error"] = str(error) if isinstance(error, SemstanError) else f"{type(error).__name__}: {error}"
        return record | {"seconds": time.perf_counter() - began}

    def draw(self, task: Task) -> tuple[Floats, pd.DataFrame, np.random.Generator]:
        """The population's values, the data, and the generator from there on."""
        design, population = self.scenario.designs[task.n], self.scenario.population
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(*(design.counts or ()), task[1])))
        for _ in range(1000):
            values = population.draw_values(rng)
            if self.measure.accepts(population, data := draw_frame(design, values, rng)):
                return values, data, rng
        raise SemstanError("These priors almost never give data that hold every category. Narrow them, or raise n.")

    def model(self, task: Task) -> tuple[Model, Floats, np.random.Generator]:
        values, data, rng = self.draw(task)
        options = {**self.scenario.options, "missing_codes": []}  # every simulated value is real
        population, model = self.scenario.population, Model(self.scenario.fitted, data, **options)
        for name, categories in model.spec.categories.items():
            if categories != population.spec.categories.get(name, categories):
                raise SemstanError(f"A category of {name} does not occur, so its thresholds are not the population's.")
        self.measure.check(population, model)
        columns = model.options.id_columns(data.columns), population.id_columns
        return model, true_values(population.spec, values, model.spec, *columns), rng

    def fit(self, task: Task) -> tuple[Fit, Floats, np.random.Generator]:
        model, truth, rng = self.model(task)
        fit = model.sample(**{**self.scenario.sampling, "seed": int(rng.integers(2**31))})
        if fit.model.n_parameters != model.n_parameters:
            raise SemstanError("The covariances with every indicator gave way to auxiliary=. Pass that option instead.")
        return fit, truth, rng

    def dry_run(self) -> tuple[Model, Floats]:
        """A model and its truth, without sampling. What fails on every data set is a mistake, and is raised now."""
        errors = []
        for replication in range(1, DRY_RUNS + 1):
            for n in self.scenario.designs:
                try:
                    model, truth, _ = self.model(Task(n, replication))
                except SemstanError as error:
                    errors.append(error)
                else:
                    checked_settings(model.spec, **self.scenario.sampling)
                    return model, truth
        if self.scenario.fitted == self.scenario.population.text or self.scenario.fitted != analysis_model(
            self.scenario.population
        ):
            raise errors[0]
        raise SemstanError(
            f"{errors[0]}\nThe model to fit, with the written values freed, was:\n{self.scenario.fitted}\n"
            "Write fixed(0.5)*x for a value that stays, or give the model to fit as fitted=."
        )

    def description(self) -> Record:
        """All that the results depend on, but for the sample sizes and the number of replications."""
        scenario, design = self.scenario, next(iter(self.scenario.designs.values()))
        table, sizes = design.covariates.stacked if design.covariates else None, design.cluster_sizes
        content = None if table is None else f"{table.to_csv(index=False)}{dict(design.levels)}"
        return {
            "kind": type(self.measure).__name__.lower(),
            **vars(self.measure),
            "seed": self.seed,
            "population model": scenario.population.text,
            POPULATION_OPTIONS: asdict(scenario.population.options)
            | {"from_priors": scenario.population.values is None},
            "groups": scenario.population.spec.groups,
            "cluster sizes": sizes if len(sizes) > 1 else next(iter(sizes.values()), ()),
            "layout": "n" if design.counts else "covariates",
            "covariates": content and sha256(content.encode()).hexdigest(),
            "missing rates": design.missing_rates,
            "fitted model": scenario.fitted,
            FIT_OPTIONS: scenario.options,
            SAMPLING_OPTIONS: scenario.sampling,
            RELEASE: version("semstan"),
        }
