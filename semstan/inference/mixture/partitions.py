"""Ways to divide the units among the classes, and the starting values that a division gives."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from semstan.analysis.starts.values import start_values
from semstan.arrays import Floats, Ints
from semstan.data.cells import by_cell
from semstan.data.dataset import Dataset
from semstan.ir.classes import exchangeable
from semstan.ir.table import Spec
from semstan.ir.values import complete

LLOYD_STEPS = 5  # of k-means; more would only make the starts more alike


class Partitions:
    """A partition has each unit's class. It goes by the outcomes' standardized residuals on the covariates."""

    def __init__(self, spec: Spec, dataset: Dataset, rng: np.random.Generator) -> None:
        self.spec, self.dataset, self.rng = spec, dataset, rng
        self.group = dataset.group[dataset.unit_rows(spec.class_level)]
        table = dataset.unit_means(spec.class_level)
        is_outcome = np.isin(dataset.names, spec.outcomes)
        columns = _standardized(table, self.group)
        outcomes, self.covariates = columns[:, is_outcome], columns[:, ~is_outcome]
        # What predicts the class carries its signal, so only the equations' own covariates are taken out.
        named = {name for row in spec.rows if row.op == "~" and not spec.is_membership(row) for name in row.predictors}
        given = columns[:, np.isin(dataset.names, list(named)) & ~is_outcome]
        self.residuals = outcomes - given @ np.linalg.lstsq(given, outcomes)[0]

    def fresh(self, number: int) -> Ints:
        """Kinds take turns: k-means++, the same on some columns more than others, a few random centres, and chance."""
        classes, residuals, rng = self.spec.classes, self.residuals, self.rng
        if number % 4 == 0:
            return _k_means(residuals, classes, rng)
        if number % 8 == 7:
            return rng.integers(classes, size=len(residuals))
        features = residuals * rng.exponential(size=residuals.shape[1])
        if number % 4 == 1:
            return _k_means(features, classes, rng)
        if number % 4 == 3:  # for classes that differ in a slope or a spread, and not in their means
            columns = np.hstack([self.covariates, residuals])
            first, second = (own @ rng.standard_normal(own.shape[1]) for own in (residuals, columns))
            features = np.c_[0.2 * features, first * second / ((first * second).std() or 1.0)]
        return _nearest(features, features[rng.choice(len(features), classes)])

    def split_and_merged(self, probabilities: Floats) -> Iterator[Ints]:
        """From a mode: one class is given up to the others, and takes half of another. The smallest go first."""
        classes, order = self.spec.classes, np.argsort(probabilities.sum(axis=1)).tolist()
        pairs = sorted(permutations(order, 2), key=lambda pair: order.index(pair[0]) - order.index(pair[1]))
        for gone, split in pairs if classes > 2 else ():
            found = np.where(np.arange(classes)[:, None] == gone, -1.0, probabilities).argmax(axis=0)
            if len(members := np.flatnonzero(found == split)) > 1:
                found[members[_k_means(self.residuals[members], 2, self.rng) == 1]] = gone
                yield found

    def regrouped(self, probabilities: Floats) -> Iterator[Ints]:
        """From a mode: one group is divided anew, since the modes of groups that share little combine freely."""
        for group in self.rng.permutation(self.spec.n_user_groups) if self.spec.n_user_groups > 1 else ():
            found, members = probabilities.argmax(axis=0), self.group == group
            found[members] = _k_means(self.residuals[members], self.spec.classes, self.rng)
            yield found

    def swapped(self, probabilities: Floats) -> Iterator[Ints]:
        """From a mode: classes that the text tells apart trade their members, or all go by size."""
        likeliest, everywhere = probabilities.argmax(axis=0), set(combinations(range(self.spec.classes), 2))
        exchanges = exchangeable(self.spec)
        for group in range(self.spec.n_user_groups):
            sets = (one.classes for one in exchanges if group in one.groups)
            everywhere &= {pair for own in sets for pair in combinations(own, 2)}
        pairs = [pair for pair in combinations(range(self.spec.classes), 2) if pair not in everywhere]
        if len(pairs) > 1:
            yield np.argsort(np.argsort(-probabilities.sum(axis=1)))[likeliest]
        for one, other in pairs:
            yield np.where(likeliest == one, other, np.where(likeliest == other, one, likeliest))

    def values(self, partition: Ints) -> Floats:
        """Each class also sees one unit's worth of all the data, so that none is empty or has a constant column."""
        spec, dataset = self.spec, self.dataset
        shares = np.eye(spec.classes)[partition] + 1 / len(partition)
        values = start_values(spec, by_cell(spec, dataset, shares[dataset.unit(spec.class_level)]))
        parameters = {number: values[rows[0]] for number, rows in spec.holders.items()}
        for row in (row for row in spec.rows if spec.is_membership(row) and row.start is None):
            counts = shares[self.group == spec.group_of(row.group)].sum(axis=0)
            logit = np.log(counts[spec.class_of(row.group)] / counts[0]) if row.op == "~1" else 0.0
            if row.parameter is not None and row.parameter not in spec.constrained and row.lower < logit < row.upper:
                parameters[row.parameter] = logit
        return complete(spec, parameters)


def _standardized(table: Floats, group: Ints) -> Floats:
    """Around each group's means, with 0 for a missing value."""
    seen, member = ~np.isnan(table), 1.0 * (group == np.unique(group)[:, None])
    means = member @ np.nan_to_num(table) / (member @ seen).clip(1)
    centred = np.nan_to_num(table - member.T @ means)
    sd = np.sqrt(np.square(centred).sum(axis=0) / seen.sum(axis=0).clip(1))
    return centred / np.where(sd > 0, sd, 1.0)


def _nearest(features: Floats, centres: Floats) -> Ints:
    return (features @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)


def _k_means(features: Floats, classes: int, rng: np.random.Generator) -> Ints:
    """From the seeds of k-means++. Unlike SciPy's, it bears fewer distinct rows than classes."""
    centres, distance = np.empty((classes, features.shape[1])), np.full(len(features), np.inf)
    for k in range(classes):
        chances = distance / distance.sum() if 0 < distance.sum() < np.inf else None
        centres[k] = features[rng.choice(len(features), p=chances)]
        distance = np.minimum(distance, np.square(features - centres[k]).sum(axis=1))
    for _ in range(LLOYD_STEPS):
        member = 1.0 * (_nearest(features, centres) == np.arange(classes)[:, None])
        counts = member.sum(axis=1, keepdims=True)
        centres = np.where(counts > 0, member @ features / counts.clip(1), centres)
    return _nearest(features, centres)
