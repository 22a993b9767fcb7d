"""Groups whose weights are small beside the others', as a small country's are beside a large one's.

Weights are scaled over all groups together, so such a group counts as a few rows. Its own parameters get the skewed,
prior-laden posterior of a small sample. Rescaling narrows that, but around a centre that is then too far off.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np

from semstan.errors import SemstanError, abridged
from semstan.inference.problem import Problem

# A median's bias is about this many SDs of one unit's estimate, over the number of units that the group counts as. It
# was measured on one-factor models of 145 and of 897 rows.
BIAS = 2.5
NOTED, REFUSED = 0.25, 1.0  # the bias that the weights add, in standard errors
NOTED_SHARE, REFUSED_SHARE = 0.5, 0.25  # with a higher mean weight than this, the trouble is the group's small size
NAMED = 5  # groups in a message


@dataclass(frozen=True)
class _Group:
    """`mass` is the sum of the scaled weights of its `units`."""

    name: str
    units: int
    mass: float

    def exceeds(self, bias: float, share: float) -> bool:
        return self.mass < share * self.units and BIAS * sqrt(self.units) * (1 / self.mass - 1 / self.units) > bias


def require_no_light_group(problem: Problem) -> None:
    if light := [group for group in _groups(problem) if group.exceeds(REFUSED, REFUSED_SHARE)]:
        raise SemstanError(_message(problem, light, "would be far off"))


def light_group_notes(problem: Problem) -> Iterator[str]:
    if light := [group for group in _groups(problem) if group.exceeds(NOTED, NOTED_SHARE)]:
        yield _message(problem, light, "may be off by up to a standard error")


def _groups(problem: Problem) -> list[_Group]:
    """Those with a parameter that no other group informs."""
    spec, dataset = problem.spec, problem.datasets[0]
    if spec.n_user_groups == 1 or (weights := dataset.unit_weights(spec.top_level)) is None:
        return []
    informing = [{spec.group_of(spec.rows[index].group) for index in rows} for rows in spec.holders.values()]
    of_unit = dataset.group[dataset.unit_rows(spec.top_level)]
    sizes = zip(spec.user_groups, np.bincount(of_unit), np.bincount(of_unit, weights), strict=True)
    return [_Group(name, int(n), float(mass)) for at, (name, n, mass) in enumerate(sizes) if {at} in informing]


def _message(problem: Problem, light: list[_Group], verdict: str) -> str:
    unit, lightest = "clusters" if problem.spec.multilevel else "rows", min(light, key=lambda own: own.mass / own.units)
    names = abridged([group.name for group in light], NAMED)
    return (
        f"The weights are small in {names} beside those of other groups: the {lightest.units:,} {unit} of "
        f"{lightest.name} count as {lightest.mass:,.1f}, so the estimates there {verdict}. Dividing each weight by its "
        "group's mean weight mends that. Groups then count by their sample sizes in any parameter that they share."
    )
