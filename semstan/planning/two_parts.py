"""A hurdle outcome as the two outcomes that it is: whether it is 0, and the log of a positive value.

Their densities multiply, but for a constant. The second is normal with missing values, so the latents behind it are
integrated exactly, as the growth factors of the amounts in a two-part growth model.
"""

from dataclasses import replace

from semstan.data.dataset import Dataset
from semstan.data.logits import with_stand_ins
from semstan.ir.families import BERNOULLI, WithLogits
from semstan.ir.table import Spec
from semstan.planning.structure import Structure, kept_with_spec, structures_of


class TwoParts(Structure):
    """The `whole` model's structure, with these outcomes taken apart."""

    def __init__(self, whole: Structure, names: list[str]) -> None:
        spec = whole.full
        logits = {logit for name in names for logit in spec.outcome_logits[name]}
        families = {name: family for name, family in spec.families.items() if name not in names}
        apart = replace(
            spec,
            families=families | dict.fromkeys(logits, BERNOULLI.name),
            distributional={node: own for node, own in spec.distributional.items() if node.name not in logits},
        )
        incomplete = whole.incomplete.union(names)
        super().__init__(apart, whole.group, incomplete, whole.from_moments, whole.largest_sd, whole.weighted)
        self._whole, self.outcomes_apart = spec, names

    def view(self, dataset: Dataset) -> Dataset:
        return with_stand_ins(self._whole, dataset, self.outcomes_apart)


def in_two_parts(structure: Structure) -> Structure:
    """For one level, and the hurdle outcomes that depend on an unknown and predict nothing."""
    spec = structure.spec
    names = [
        node.name
        for node, family in structure.families.items()
        if isinstance(family, WithLogits) and family.separable and node not in structure.predictors
        if any(map(structure.unknown, structure.system[node].terms))
    ]
    return TwoParts(structure, names) if names and not (spec.multilevel or spec.varying) else structure


@kept_with_spec
def taken_apart(spec: Spec) -> TwoParts | None:
    """The same for a likelihood of one class, if it has such outcomes and every group has the same."""
    if spec.classes > 1 or spec.categorical or not spec.distributional:
        return None
    found = list(map(in_two_parts, structures_of(spec)))
    apart = [own for own in found if isinstance(own, TwoParts)]
    same = len(apart) == len(found) and all(own.outcomes_apart == apart[0].outcomes_apart for own in apart)
    return apart[0] if same else None
