"""A model, its data and its draws: what every result is a function of."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Clusters, Dataset
from semstan.inference.convergence import Convergence, convergence
from semstan.inference.posterior import Change, Posterior
from semstan.inference.rotated import unrotated_posterior
from semstan.ir.table import Spec
from semstan.ir.turning import unrotated
from semstan.ir.values import defined
from semstan.numerics.series.form import is_series
from semstan.numerics.varying import averaged
from semstan.options import Options
from semstan.results import added, quantities
from semstan.results.cells import as_groups
from semstan.results.edits import require_unchanged
from semstan.results.persons import Persons
from semstan.results.scales import Scales, by_frame
from semstan.results.standardized import standardize, standardized_definitions
from semstan.results.within import Within


@dataclass(frozen=True, eq=False)
class Fitted:
    """Caches what results share. `datasets` has the imputed frames, and is empty for priors without data."""

    spec: Spec
    options: Options
    datasets: tuple[Dataset, ...]
    posterior: Posterior
    _convergence: dict[bool, Convergence] = field(default_factory=dict, init=False, repr=False)

    @property
    def frames(self) -> int:
        """How many imputed frames were pooled."""
        return max(len(self.datasets), 1)

    @property
    def n_draws(self) -> int:
        return self.posterior.values[..., 0].size

    @cached_property
    def warmup(self) -> "Fitted | None":
        """The same, with the warmup's draws in place of the posterior's, if the run kept them."""
        if (kept := self.posterior.warmup_draws) is None:
            return None
        return replace(self, posterior=replace(self.posterior, **kept._asdict(), warmup_draws=None))

    @cached_property
    def unscaled(self) -> "Fitted":
        """With the draws as they were sampled, whose spread is that of the weighted likelihood and not the design's."""
        if self.posterior.unscaled is None:
            return self
        return replace(self, posterior=replace(self.posterior, values=self.posterior.unscaled, unscaled=None))

    @cached_property
    def unrotated(self) -> "Fitted":
        """The identified model that was sampled for `efa()` blocks, with its draws. The priors are this model's."""
        if not self.spec.exploratory:
            return self
        posterior = unrotated_posterior(self.spec, self.datasets, self.posterior)
        return replace(self, spec=unrotated(self.spec), posterior=posterior)

    @cached_property
    def with_added(self) -> "Fitted":
        """With the quantities that an edited program added after the `:=`. For what rests on the draws alone."""
        return self.showing(()) if self.posterior.added else self

    def showing(self, names: Sequence[str]) -> "Fitted":
        """The same, and with these added quantities even if they are too long to be listed."""
        if not self.posterior.added:
            return self
        return replace(self, spec=added.with_rows(self.spec, self.posterior, names))

    @cached_property
    def datasets_or_blank(self) -> Sequence[Dataset]:
        """Without data, an empty row for each group, so that whatever rests on a covariate's variance is NaN."""
        count = self.spec.n_user_groups
        names, groups, index = self.spec.observed, np.arange(count), pd.RangeIndex(count)
        clusters = tuple(Clusters(groups, index) for _ in self.spec.cluster_levels)
        return self.datasets or [Dataset(names, np.full((len(groups), len(names)), np.nan), groups, index, clusters)]

    @cached_property
    def by_cell(self) -> list[tuple[Dataset, Floats]]:
        """Each frame with its chains, for implied moments, which take each class of a mixture for a group."""
        frames = by_frame(self.datasets_or_blank, self.posterior.values)
        return [as_groups(self.spec, dataset, values) for dataset, values in frames]

    @cached_property
    def scales(self) -> Scales:
        advice = "Use the raw estimates (standardized=False), or standardize in the program's generated quantities."
        require_unchanged(self.posterior, Change.LIKELIHOOD, "A standardized estimate", advice)
        if is_series(self.spec):
            return self.within.scales
        return Scales.of(self.spec, self.datasets_or_blank, self.posterior.values, self.by_cell)

    @cached_property
    def persons(self) -> Persons:
        return Persons(self.spec, self.datasets_or_blank, self.posterior)

    @cached_property
    def within(self) -> Within:
        """Each person's own moments, for a model with lags or random variances."""
        return Within(self.persons, bool(self.datasets))

    @cached_property
    def averaged(self) -> Floats:
        """The draws, with each moderated parameter's mean over its group's rows in place of its value at 0."""
        if not self.spec.moderations:
            return self.posterior.values
        frames = by_frame(self.datasets_or_blank, self.posterior.values)
        return np.concatenate([averaged(self.spec, own, dataset, linear=True) for dataset, own in frames])

    def values(self, standardized: bool = False) -> Floats:
        """Chain × draw × row of `spec`."""
        return self._standardized if standardized else self.posterior.values

    def definitions(self, standardized: bool = False) -> dict[str, Floats]:
        """Chain × draw for each `:=`."""
        if standardized:
            return self._standardized_definitions
        found = defined(self.spec, self.posterior.values)
        return found | {name: own for name in found if (own := added.find(self.posterior, name)) is not None}

    def reported(self, standardized: bool = False) -> Floats:
        """Chain × draw × row of the table of estimates."""
        return quantities.reported(self.spec, self.values(standardized), self.definitions(standardized))

    def convergence(self, standardized: bool = False) -> Convergence:
        """R-hat and ESS for each row of the table of estimates."""
        if standardized not in self._convergence:
            self._convergence[standardized] = convergence(self.reported(standardized), self.frames)
        return self._convergence[standardized]

    @cached_property
    def _standardized(self) -> Floats:
        return standardize(self.spec, self.averaged, self.scales)

    @cached_property
    def _standardized_definitions(self) -> dict[str, Floats]:
        return standardized_definitions(self.spec, self.posterior.values, self._standardized, self.scales)
