"""Missing categories, summed out: a unit's density is a mixture over its completions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import indicators, run_starts
from semstan.ir.table import Categorical, Node


def log_probability(
    covariates: Mapping[Categorical, Sequence[Node]], column: Callable[[Node], Floats], logit: Callable[[Node], Any]
) -> Any:
    """Of each unit's categories under their multinomial logit models."""
    found: Any = 0.0
    for covariate, nodes in covariates.items():
        table = np.column_stack([column(Node(name, covariate.level)) for name in covariate.columns])
        logits = [logit(node) for node in nodes]
        chosen = sum(own * value for own, value in zip(indicators(covariate, table), logits, strict=True))
        found = found + chosen - reduce(np.logaddexp, logits, np.zeros(()))
    return found


@dataclass(frozen=True, eq=False)
class Runs:
    """Completions along an array's last axis, in runs of one `original` each."""

    original: Ints

    @cached_property
    def starts(self) -> Ints:
        return run_starts(self.original)

    @cached_property
    def counts(self) -> Ints:
        return np.diff(self.starts, append=len(self.original))

    def repeated(self, array: Floats) -> Floats:
        return np.repeat(array, self.counts, axis=-1)

    def sum(self, array: Floats) -> Floats:
        return np.add.reduceat(array, self.starts, axis=-1)

    def log_sum(self, log_densities: Floats) -> Floats:
        return np.logaddexp.reduceat(log_densities, self.starts, axis=-1)

    def shares(self, log_densities: Floats) -> Floats:
        """Each completion's probability; all alike where the data have no density."""
        with np.errstate(invalid="ignore"):
            shares = np.exp(log_densities - self.repeated(self.log_sum(log_densities)))
        return np.where(np.isnan(shares), self.repeated(1 / self.counts), shares)

    def drawn(self, shares: Floats, rng: np.random.Generator) -> Floats:
        """1 for one completion of each run, drawn by its share, and 0 for the others."""
        race = shares / rng.exponential(size=shares.shape)
        return 1.0 * (race == self.repeated(np.maximum.reduceat(race, self.starts, axis=-1)))

    def mixed(self, shares: Floats, each: dict[str, Floats]) -> dict[str, Floats]:
        """The `mean`, `variance` and any `cov` of mixtures, from arrays of draws × completions × variables."""

        def average(array: Floats) -> Floats:
            return self.average(shares, array)

        mean = average(each["mean"])
        gaps = each["mean"] - np.repeat(mean, self.counts, axis=1)
        found = {"mean": mean, "variance": average(each["variance"] + gaps**2)}
        if "cov" in each:
            found["cov"] = average(each["cov"] + gaps[..., None] * gaps[..., None, :])
        return found

    def average(self, shares: Floats, array: Floats) -> Floats:
        weights = shares.reshape(*shares.shape, *(1 for _ in array.shape[2:]))
        return np.add.reduceat(weights * array, self.starts, axis=1)
