"""The likelihood-ratio chi-square of a linear model against the saturated one, draw by draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes
from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.results.checks.condensed import Normal
from semstan.results.checks.draws import FEWEST_REPLICATES, affordable, enough, generator, thinned
from semstan.results.checks.imputed import imputed
from semstan.results.checks.linear import LinearGroup, linear_groups
from semstan.results.checks.units import stacked
from semstan.results.fitted import Fitted

CELLS = 5e6
FEWEST = 500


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
    def saturated(self) -> Floats:
        """The greatest log-likelihood that any means and covariances reach."""
        heights = np.zeros(len(self.groups))
        for group, centre in zip(self.groups, self.centres, strict=True):
            normal, exists = group.data.saturated(centre)
            if not exists:
                where = f" in group {self.spec.groups[group.group]}" if self.spec.groups else ""
                raise SemstanError(
                    f"Fit indices compare the model with a saturated one, and too few rows{where} have values of "
                    "the same variables to estimate that. Use fit.ppp() and fit.residuals()."
                )
            heights[group.group] = group.data.log_likelihood(normal)[0]
        return heights

    def chi_squares(self) -> Floats:
        each = [np.concatenate([g.log_likelihood(normal) for _, normal in g.normals(self.values)]) for g in self.groups]
        return 2 * (self.saturated[:, None] - each)

    def central_chi_square(self) -> Floats:
        heights = [group.log_likelihood(centre)[0] for group, centre in zip(self.groups, self.centres, strict=True)]
        return 2 * (self.saturated - heights)

    def baseline_chi_square(self) -> Floats:
        """Of outcomes that are unrelated to each other and to the covariates, at its maximum likelihood."""
        heights = [group.baseline_log_likelihood(at) for group, at in zip(self.groups, self.centres, strict=True)]
        return 2 * (self.saturated - heights)

    def central_discrepancy(self) -> Floats:
        pairs = zip(self.groups, self.centres, strict=True)
        return np.array([group.data.discrepancy(group.data.residuals(at), at.cov)[0] for group, at in pairs])

    def discrepancies(self, rng: np.random.Generator) -> Floats:
        """Of the data and of a replicate with the same holes: 2 × groups × draws."""
        found = np.empty((2, len(self.groups), len(self.values)))
        for group in self.groups:
            for draws, normal in group.normals(self.values):
                both = group.data.residuals(normal), group.data.replicated(normal, rng)
                found[:, group.group, draws] = [group.data.discrepancy(residuals, normal.cov) for residuals in both]
        return found


def frames_of(fit: Fitted, draws: int | None, most: int, paired: bool = False) -> list[Frame]:
    """With fewer draws for many variables, groups or patterns of holes."""
    spec, first = fit.spec, fit.datasets[0]
    kinds = 1 if first.sample.complete else int(pattern_codes(np.isnan(first.values)).max()) + 1
    count = affordable(draws, len(first.names) ** 2 * (spec.n_groups + kinds), CELLS, min(FEWEST, most), most)
    frames = thinned(fit, enough(count, FEWEST_REPLICATES, "This check"))
    if spec.categorical:
        frames = [each for frame in frames for each in imputed(spec, *frame, paired, generator(fit, None))]
    return [Frame(spec, dataset, values) for dataset, values in frames]


def imputation_excess(frames: Sequence[Frame], statistic: Callable[[Frame], Floats], df: float) -> Floats:
    """By how much each frame's chi-square (frames × groups) exceeds the pooled one, as imputation adds noise to it.

    The pooled one is the chi-square of the stacked frames, less what their disagreement accounts for.
    """
    count = len(frames)
    if count == 1:
        return np.zeros((1, len(frames[0].groups)))
    each = np.array([statistic(frame) for frame in frames])
    whole = Frame(frames[0].spec, stacked([f.dataset for f in frames]), np.concatenate([f.values for f in frames]))
    together = statistic(whole) / count
    increase = (count + 1) / (count - 1) * max((each.mean(axis=0) - together).sum(), 0) / max(df, 1)
    return each - together / (1 + increase)
