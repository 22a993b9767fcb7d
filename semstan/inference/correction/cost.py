"""What a gradient costs, in values of the data times nodes, each of which takes about 3 ns.

It is predicted and never timed, so that a seed gives the same draws on a busy machine.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure

OF_A_STRATUM = 1500  # for each node: the statements that cost the same for any number of units
OF_A_PRODUCT = 0.2  # for each entry of the correction's matrix
OF_A_CAVITY = 4  # for each value of the data of pseudo-observations, most of which belong to one node
# A grid reads its values in one matrix product. Each one of missingness patterns or of links takes several steps.
OF_A_VALUE = {"grid": 0.2, "moments": 3}
# Rules that are too coarse for any model unless they are corrected.
ROUGH_ORDERS = {"persons": (2,), "clusters": (2,), "grid": (11, 13)}


def grows_with_units(plan: Plan, structure: Structure) -> bool:
    """Whether a subsample could be cheaper. Sampled latents leave no mode, and complete normal data are summarized."""
    if plan.method == "moments":
        return bool(structure.incomplete or structure.nonnormal or structure.spec.categorical)
    return plan.method != "intercepts" and not (plan.sampled or plan.crossed)


def share_of_cost(plan: Plan, structure: Structure, dataset: Dataset, share: float) -> float:
    """What is left of it in that share of the units. Normal outcomes cost by missingness pattern, and those recur."""
    if plan.method != "moments" or structure.nonnormal or structure.spec.categorical or share == 1:
        return share
    counts = np.bincount(pattern_codes(np.isnan(dataset.values)))
    return float(np.mean(1 - (1 - share) ** counts))


def rule_size(plan: Plan, order: int) -> int:
    """The nodes at which a unit is evaluated."""
    if not plan.orders:
        return 1
    if plan.sites:
        return order
    return order ** (1 + bool(plan.bifactor) if plan.method == "grid" else max(plan.dimensions, 1))


def data_size(plan: Plan, data: Mapping[str, Any], order: int) -> float:
    """The values of a program's data that are read at each node."""
    size = sum(np.size(value) for name, value in data.items() if "_node" not in name and "correction_" not in name)
    if plan.sites:
        return OF_A_CAVITY * size / order
    passes = 1 if plan.method == "mixture" else plan.classes  # that method reads its data in one inner product
    return OF_A_VALUE.get(plan.method, 1) * passes * size


def gradient_cost(plan: Plan, values: float, order: int, strata: int, corrected: int = 0) -> float:
    """For data of that many values, and with that many parameters corrected."""
    return (
        values * rule_size(plan, order)
        + OF_A_STRATUM * strata * min(rule_size(plan, order), 5)
        + OF_A_PRODUCT * corrected**2
    )
