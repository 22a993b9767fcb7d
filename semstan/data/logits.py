"""The columns of outcomes' logits, such as `zero(y)` and `y[b]`, which follow from the outcomes' own."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.families import StandIn, WithLogits
from semstan.ir.table import Spec


def mark_logits(spec: Spec, names: Sequence[str], columns: Floats) -> None:
    """Fill in the logits' columns. `names` run along the first axis."""
    for name, logits in spec.outcome_logits.items():
        family = spec.family(name)
        assert isinstance(family, WithLogits)
        for place, logit in enumerate(logits):
            columns[names.index(logit)] = family.marks(columns[names.index(name)], place)


def stand_in(spec: Spec, name: str, column: Callable[[str], Floats]) -> StandIn:
    """A family with one predictor and a column for it, which say roughly what the data say of an outcome or logit."""
    owner = spec.owners.get(name, name)
    if not isinstance(family := spec.family(owner), WithLogits):
        return family, column(name)
    return family.stand_in(column(owner), None if name == owner else spec.outcome_logits[owner].index(name))


def linearized(spec: Spec, name: str, column: Callable[[str], Floats]) -> tuple[Floats, Floats]:
    """Each row's weight and working value, as in a first step of iteratively reweighted least squares."""
    family, y = stand_in(spec, name, column)
    seen, y = ~np.isnan(y), np.nan_to_num(y)
    if family.additive:
        return seen.astype(float), y
    share = (y.sum() + 0.5) / (seen.sum() + 1)
    weight = share * (1 - share)
    return seen * weight, np.log(share / (1 - share)) + (y - share) / weight


def with_stand_ins(spec: Spec, dataset: Dataset, names: Collection[str]) -> Dataset:
    """With the columns of these outcomes' or logits' stand-ins in place of their own."""
    if not names:
        return dataset
    values = dataset.values.copy(order="F")
    for name in names:
        values[:, dataset.names.index(name)] = stand_in(spec, name, dataset.column)[1]
    return replace(dataset, values=values)


def logit_notes(spec: Spec, dataset: Dataset) -> Iterator[str]:
    """The groups that have no zeros, or nothing else."""
    for name in (name for name in spec.outcome_logits if spec.groups and name not in spec.categories):
        for group, label in enumerate(spec.groups):
            column = dataset.column(name)[dataset.group == group]
            if (column == 0).any() != (column > 0).any():
                kind = "only" if (column == 0).any() else "no"
                yield f"{name} has {kind} zeros in group {label}, where its estimates rest on their priors or on ties."


def require_logits_seen(spec: Spec, dataset: Dataset, where: str) -> None:
    for name in spec.outcome_logits:
        family, column = spec.family(name), dataset.column(name)
        assert isinstance(family, WithLogits)
        if not np.isnan(column).all() and (problem := family.problem(column[~np.isnan(column)])):
            raise SemstanError(f"{name}{where} {problem}")
