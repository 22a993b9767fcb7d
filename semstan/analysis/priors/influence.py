"""Which parameters a default prior influences notably, and wider defaults for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from semstan.analysis.priors.coordinates import prior_coordinates
from semstan.analysis.priors.defaults import normal
from semstan.arrays import Flags, Floats
from semstan.ir.shared import shared
from semstan.ir.table import Row, Spec

NOTABLE_SHIFT = 0.25  # posterior SDs
FAR, VERY_FAR = 0.6, 4.0  # prior SDs from the prior's mean; an SD is not far out until 1
NARROW = 0.5  # a posterior's SD as a share of its prior's


@dataclass(frozen=True, eq=False)
class Influence:
    """The influence of normal priors. `distance` and `spread` are the posterior's mean and SD in prior SDs.

    `shift` is how far, in posterior SDs, all these priors together move each parameter.
    """

    distance: Floats
    spread: Floats
    shift: Floats
    is_sd: Flags

    @classmethod
    def of(cls, spec: Spec, parameters: Sequence[int], mean: Floats, root: Floats) -> "Influence":
        """From the posterior's mean and a root of its covariance, both in `prior_units`."""
        spread = np.linalg.norm(root, axis=1)
        shift = np.abs(root @ (root.T @ mean)) / spread.clip(np.finfo(float).tiny)
        is_sd = np.array([spec.row_of(each).is_variance for each in parameters], dtype=bool)
        return cls(np.abs(mean), spread, shift, is_sd)

    @classmethod
    def of_draws(cls, spec: Spec, parameters: Sequence[int], values: Floats) -> "Influence":
        draws = prior_units(spec, parameters, values.reshape(np.prod(values.shape[:-1]), values.shape[-1]))
        mean = draws.mean(axis=0)
        return cls.of(spec, parameters, mean, (draws - mean).T / np.sqrt(len(draws)))

    def __getitem__(self, chosen: Flags) -> "Influence":
        return Influence(self.distance[chosen], self.spread[chosen], self.shift[chosen], self.is_sd[chosen])

    @property
    def holds(self) -> Flags:
        """Where the prior shrinks the estimate or sets its width. For an SD, limiting its tail is the prior's job."""
        shrunk = (self.shift > NOTABLE_SHIFT) & (self.distance > np.where(self.is_sd, 1.0, FAR))
        return shrunk | (self.distance > VERY_FAR) | ((self.spread > NARROW) & ~self.is_sd)


def prior_units(spec: Spec, parameters: Sequence[int], values: Floats) -> Floats:
    """What each parameter's normal prior is on, from that prior's mean and in its SDs."""
    rows = [spec.row_of(parameter) for parameter in parameters]
    mean, sd = np.reshape([row.prior.arguments for row in rows if row.prior], (-1, 2)).T
    found = prior_coordinates(shared(spec), values)[..., [spec.holders[parameter][0] for parameter in parameters]]
    return (np.where([row.is_variance for row in rows], np.sqrt(np.abs(found)), found) - mean) / sd


def with_wider_priors(spec: Spec, factors: Mapping[int, float]) -> Spec:
    def wider(row: Row) -> Row:
        if row.prior is None or row.parameter is None or row.parameter not in factors:
            return row
        mean, sd = row.prior.arguments
        _, rounded = normal(0, factors[row.parameter] * sd).arguments
        return replace(row, prior=replace(row.prior, arguments=(mean, rounded)))

    return replace(spec, rows=tuple(map(wider, spec.rows)))
