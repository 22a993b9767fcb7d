"""More classes than the data have: one is empty, or two are halves of one.

Such a posterior has ridges that no sampler crosses quickly, so a longer run would be wasted. Each chain is judged by
itself and the middle one counts, so that neither a stuck chain nor a rival mode is taken for a surplus class.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.inference.mixture.numbering import drawn_sizes
from semstan.inference.mixture.relabelling import class_features
from semstan.inference.problem import Problem
from semstan.ir.classes import linked_groups
from semstan.ir.expressions import special
from semstan.ir.table import ROW_LEVEL, Spec

FEWEST_UNITS, OFTEN = 2.0, 0.1  # a class is empty if it expects fewer units than this in that share of the draws
CREDIBLE = 0.01  # two classes differ if a Wald test of their parameters has a smaller tail probability
DRAWS_PER_FEATURE = 5  # in a chain, for that test
# An empty class makes a funnel, in which trajectories take hundreds of steps. Once warmup shows one, they stop here.
SURPLUS_DEPTH = 6


def has_surplus(problem: Problem, values: Floats) -> bool:
    return bool(problem.datasets and surplus_classes(problem.spec, values, problem.datasets[0]))


def surplus_classes(spec: Spec, values: Floats, dataset: Dataset) -> list[str]:
    """A sentence for each empty class and each split one. `values` are relabelled, and chain × draw × row."""
    if spec.classes == 1:
        return []
    return [sentence for groups in linked_groups(spec) for sentence in _in_groups(spec, values, dataset, groups)]


def _in_groups(spec: Spec, values: Floats, dataset: Dataset, groups: tuple[int, ...]) -> Iterator[str]:
    where = f" of group {spec.user_groups[groups[0]]}" if len(groups) < spec.n_user_groups else ""
    sizes, count = drawn_sizes(spec, values, dataset, groups)
    fewest = count * np.median(np.quantile(sizes, OFTEN, axis=1), axis=0)
    units = "rows" if spec.class_level == ROW_LEVEL else "clusters"
    for k in np.flatnonzero(fewest < FEWEST_UNITS):
        yield (
            f"Class {k + 1}{where} may be empty: it holds about {count * np.median(sizes[..., k]):.0f} of "
            f"the {count:,} {units}, but fewer than {FEWEST_UNITS:g} in many draws."
        )
    features = class_features(spec, values, groups).equations
    for one, other in combinations(np.flatnonzero(fewest >= FEWEST_UNITS), 2):
        if _are_alike(features[:, :, one] - features[:, :, other]):
            yield f"Classes {one + 1} and {other + 1}{where} are one class, split in two: the data don't part them."


def _are_alike(differences: Floats) -> bool:
    """From chain × draw × feature."""
    is_constant = np.ptp(differences, axis=1).max(axis=0, initial=0) == 0
    if differences[..., is_constant].any():  # the text fixes a difference
        return False
    differences = differences[..., ~is_constant]
    _, draws, count = differences.shape
    if not 0 < count <= draws / DRAWS_PER_FEATURE:
        return False
    differences = differences / differences.std(axis=(0, 1))
    mean = differences.mean(axis=1, keepdims=True)
    cov = (differences - mean).mT @ (differences - mean) / draws
    wald = (mean @ np.linalg.pinv(cov, 1e-10, hermitian=True) @ mean.mT)[:, 0, 0]
    return bool(np.median(wald) < special().chdtri(np.linalg.matrix_rank(cov, 1e-10).max(initial=1), CREDIBLE))
