"""The likelihood-ratio chi-square of a linear model against the saturated one, draw by draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes
from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.numerics.completed import imputations
from semstan.numerics.cost import BUDGET, pattern_cost
from semstan.results.checks.draws import FEWEST_REPLICATES, draw_count, enough, evenly_spaced, generator, thinned
from semstan.results.checks.linear import LinearGroup, linear_groups
from semstan.results.checks.misfit import pooling_excess
from semstan.results.checks.normal import Normal
from semstan.results.checks.predictive_draws import predictive_draws
from semstan.results.checks.units import stacked
from semstan.results.fitted import Fitted

CELLS = 5e6
FEWEST, FEWEST_COSTLY = 500, 150  # draws; the latter for thousands of missingness patterns
POOLED = 5  # imputations of missing categories
FEWEST_PAIRS, MOST_PAIRS = 25, 200
PAIRED_CELLS = 2e6  # in all paired frames together


@dataclass(frozen=True, eq=False)
class Frame:
    """One dataset with its draws. Figures are by group, along the first axis."""

    spec: Spec
    dataset: Dataset
    values: Floats

    @cached_property
    def groups(self) -> list[LinearGroup]:
        return linear_groups(self.spec, self.dataset)

    @cached_property
    def centres(self) -> list[Normal]:
        return [group.centre(self.values) for group in self.groups]

    @cached_property
    def estimates(self) -> list[Normal]:
        """Those of the saturated model."""
        found = []
        for group, centre in zip(self.groups, self.centres, strict=True):
            normal, exists = group.data.saturated(centre)
            if not exists:
                where = self.spec.where(group.group)
                raise SemstanError(
                    f"Fit indices compare the model with a saturated one, and too few rows{where} have values of "
                    "the same variables to estimate that. Use fit.ppp() and fit.residuals()."
                )
            found.append(normal)
        return found

    @cached_property
    def saturated(self) -> Floats:
        """The maximum log-likelihood of the saturated model."""
        return np.array([g.data.log_likelihood(at)[0] for g, at in zip(self.groups, self.estimates, strict=True)])

    def chi_squares(self) -> Floats:
        each = [np.concatenate([g.log_likelihood(normal) for _, normal in g.normals(self.values)]) for g in self.groups]
        return 2 * (self.saturated[:, None] - each)

    def central_chi_square(self) -> Floats:
        """The chi-square at the posterior mean of the implied moments."""
        log_likelihoods = [
            group.log_likelihood(centre)[0] for group, centre in zip(self.groups, self.centres, strict=True)
        ]
        return 2 * (self.saturated - log_likelihoods)

    def baseline_chi_square(self) -> Floats:
        """The chi-square of the independence model, at its maximum likelihood estimates."""
        log_likelihoods = [
            group.baseline_log_likelihood(at) for group, at in zip(self.groups, self.centres, strict=True)
        ]
        return 2 * (self.saturated - log_likelihoods)

    def central_discrepancy(self) -> Floats:
        pairs = zip(self.groups, self.centres, strict=True)
        return np.array([group.data.discrepancy(group.data.residuals(at), at.cov)[0] for group, at in pairs])

    def discrepancies(self, rng: np.random.Generator) -> Floats:
        """The chi-square of the data and of a replicate with the same missing values: 2 × groups × draws."""
        found = np.empty((2, len(self.groups), len(self.values)))
        for group in self.groups:
            for draws, normal in group.normals(self.values):
                both = group.data.residuals(normal), group.data.replicated(normal, rng)
                found[:, group.group, draws] = [group.data.discrepancy(residuals, normal.cov) for residuals in both]
        return found


def frames_of(fit: Fitted, draws: int | None, most: int, paired: bool = False) -> list[Frame]:
    """The imputed frames with thinned draws: fewer for many variables, groups or missingness patterns."""
    spec, first = fit.spec, fit.datasets[0]
    kinds = 1 if first.sample.complete else int(pattern_codes(np.isnan(first.values)).max()) + 1
    fewest = draw_count(None, 1 + 4 * pattern_cost(first), BUDGET, FEWEST_COSTLY, min(FEWEST, most))
    count = draw_count(draws, len(first.names) ** 2 * (spec.n_groups + kinds), CELLS, fewest, most)
    frames = thinned(fit, enough(count, FEWEST_REPLICATES, "This check"))
    if spec.categorical:
        frames = [each for frame in frames for each in _imputed(spec, *frame, paired, generator(fit, None))]
    return [Frame(spec, dataset, values) for dataset, values in frames]


def imputation_excess(frames: Sequence[Frame], statistic: Callable[[Frame], Floats], df: float) -> Floats:
    """By how much each frame's chi-square (frames × groups) exceeds the pooled one."""
    count = len(frames)
    if count == 1:
        return np.zeros((1, len(frames[0].groups)))
    each = np.array([statistic(frame) for frame in frames])
    whole = Frame(frames[0].spec, stacked([f.dataset for f in frames]), np.concatenate([f.values for f in frames]))
    return pooling_excess(each, statistic(whole) / count, df)


def completed_frames(frames: list[Frame], names: list[str], rng: np.random.Generator) -> list[Frame]:
    """Frames in which these variables' missing values are drawn from their posterior. They share out the draws."""
    spec, found = frames[0].spec, []
    for frame in frames:
        dataset, values = frame.dataset, frame.values
        lacking = [name for name in names if not dataset.is_complete(name)]
        if not lacking:
            found.append(frame)
            continue
        count = -(-POOLED // len(frames))
        chosen = values[evenly_spaced(len(values), count)]
        drawn = predictive_draws(spec, chosen, dataset, len(dataset), lacking, rng, means=False)
        for place in range(count):
            table = dataset.values.copy(order="F")
            table[:, [dataset.names.index(name) for name in lacking]] = np.transpose(
                [drawn[n][0, place] for n in lacking]
            )
            found.append(Frame(spec, replace(dataset, values=table), values[place::count][: len(values) // count]))
    return found


def _imputed(
    spec: Spec, dataset: Dataset, values: Floats, paired: bool, rng: np.random.Generator
) -> Iterator[tuple[Dataset, Floats]]:
    """Datasets whose missing categorical covariates are drawn from their posterior, each with draws of the parameters.

    The chi-square conditions on the covariates, and under the model imputed data are distributed as complete data. A
    few datasets share out the draws, and are pooled. If `paired` there are many, each with the one draw that made it.
    """
    wanted = int(np.clip(PAIRED_CELLS / dataset.values.size, FEWEST_PAIRS, MOST_PAIRS)) if paired else POOLED
    count = min(wanted, len(values) if paired else max(len(values) // 4, 1))
    chosen, each = values[evenly_spaced(len(values), count)], len(values) // count
    for place, completed in enumerate(imputations(spec, chosen, dataset, rng)):
        yield completed, np.tile(chosen[place], (each, 1)) if paired else values[place::count][:each]
