"""Which runs ended at the same mode, and that mode's labels.

Modes are compared by each unit's density in each class, and not by their parameters. So permutations are one mode, with
mirror images of factors, and with any other way in which a model can say the same twice, such as a factor's mean that
is fixed in class 1 alone.
"""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.inference.mixture.climbing import ROUGH, End
from semstan.inference.mixture.collapse import is_spike
from semstan.inference.mixture.relabelling import assignments
from semstan.ir.classes import exchangeable, relabelled
from semstan.ir.table import Spec
from semstan.numerics.classes import class_log_joint
from semstan.numerics.membership import log_sum

APART = 3.0  # SDs between two modes, were the classes known


@dataclass(eq=False)
class Peak:
    """`joint` and `probabilities` are classes × units."""

    height: float
    values: Floats
    joint: Floats
    probabilities: Floats
    starts: int = 1


class Peaks:
    """The distinct modes so far, the highest first.

    Classes go by size, or else by their likeness to the values `like`. That also picks among a mode's equivalent forms,
    unless the user's priors are `telling` and so their heights do.
    """

    def __init__(self, spec: Spec, dataset: Dataset, like: Floats | None, telling: bool) -> None:
        self.spec, self.dataset, self.telling = spec, dataset, telling
        self.group = dataset.group[dataset.unit_rows(spec.class_level)]
        self._exchanges = exchangeable(spec)
        self.found: list[Peak] = []
        self._like = None if like is None else self._peaks([End(0.0, like)])[0]

    def add(self, ends: list[End]) -> None:
        for peak in self._peaks(ends) if ends else ():
            if is_spike(self.spec, peak.values, peak.probabilities, self.group):
                continue
            self.relabel(peak, self._like)
            same = next((known for known in self.found if self._distance(peak, known) < APART), None)
            if same:
                self.found.remove(same)
                starts, peak = same.starts + 1, max(same, peak, key=self._preference)
                peak.starts = starts
            self.found.append(peak)
        self.found.sort(key=lambda peak: -peak.height)

    def relabel(self, peak: Peak, like: Peak | None) -> None:
        """In place, among the classes that may trade places."""
        for groups, classes in self._exchanges:
            units, own, order = np.isin(self.group, groups), list(classes), np.arange(self.spec.classes)
            shares = peak.probabilities[own][:, units]
            if like:
                order[own] = order[own][assignments(-shares @ like.probabilities[own][:, units].T)]
            else:
                order[own] = order[own][np.argsort(-shares.sum(axis=1))]
            peak.values = relabelled(self.spec, peak.values, order, groups)
            for array in (peak.joint, peak.probabilities):
                array[:, units] = array[order][:, units]

    def _peaks(self, ends: list[End]) -> list[Peak]:
        joint = class_log_joint(self.spec, np.array([end.values for end in ends]), self.dataset, ROUGH**2)
        probabilities = np.exp(joint - log_sum(joint, axis=1)[:, None])
        return [Peak(*end, *own) for end, *own in zip(ends, joint, probabilities, strict=True)]

    def _distance(self, one: Peak, other: Peak) -> float:
        """The expected squared change of the log density is the squared distance under Fisher's information."""
        total = 0.0
        for units in (self.group == group for group in np.unique(self.group)):
            ours, theirs = one.probabilities[:, units], other.probabilities[:, units]
            order: Ints = assignments(-ours @ theirs.T)
            with np.errstate(invalid="ignore"):
                change = np.nan_to_num(one.joint[order][:, units] - other.joint[:, units]).clip(-1e3, 1e3)
            total += ((ours[order] + theirs) / 2 * change**2).sum()
        return float(np.sqrt(total))

    def _preference(self, peak: Peak) -> tuple[float, float]:
        if self._like:
            likeliest = assignments(-peak.probabilities @ self._like.probabilities.T)
            return int((likeliest == np.arange(self.spec.classes)).sum()), peak.height
        sizes = peak.probabilities.sum(axis=1)
        return 0 if self.telling else -np.triu(sizes[:, None] < sizes).sum(), peak.height
