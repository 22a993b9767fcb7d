"""Each equation as a regression design, reduced to a small matrix with the same cross-products.

Observed predictors bring their sample moments. Latent ones are taken as normal, and as independent of the data.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from math import prod, sqrt

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import Product, values_as_predictor
from semstan.data.sample import Sample
from semstan.ir.dynamics import lagged_node, lagged_nodes
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node, Spec

ROUNDING = 1e-14  # in an eigenvalue of a correlation matrix
POOLED_WEIGHT = 0.1  # of all rows beside a group's own, where its predictors are constant or collinear


class Design:
    """`loadings` has, group by group, the weights of standard normals in those latents that are not independent."""

    def __init__(self, spec: Spec, dataset: Dataset | None, typical: Typical) -> None:
        self.spec, self.dataset, self.typical = spec, dataset, typical
        self.loadings: dict[Node, list[Mapping[Node, float]]] = {}
        lagged = lagged_nodes(spec).items()
        self.unlagged = {lagged_node(node, lag + 1): node for node, longest in lagged for lag in range(longest)}
        self._sample = cache(self._new_sample)

    def is_observed(self, node: Node) -> bool:
        """Whether a variable predicts by values that are in the data."""
        if self.spec.is_latent(node) or node in self.loadings or node in self.unlagged:
            return False
        return node in self.typical.as_predictor or not self.spec.family(node.name).discrete

    def means(self, node: Node) -> tuple[float, ...]:
        """An observed variable's typical value in each group. That of a split variable differs in its between part."""
        centre, dataset = self.typical.centre(node), self.dataset
        within_part = self.spec.parts_above(node) and node not in self.typical.as_predictor
        if dataset is None or self.spec.n_groups == 1 or within_part or not self.is_observed(node):
            return (centre,) * self.spec.n_groups
        if node in self.typical.as_predictor:
            sample, (place,) = self._sample(((node,),))
        else:
            sample, place = dataset.sample, dataset.names.index(node.name)
        offsets = (own.mean[place] - sample.mean[place] if own.counts[place] else 0 for own in sample.groups)
        return tuple(centre + float(each) for each in offsets)

    def root(self, scores: Sequence[Floats], products: Sequence[Product], group: int | None = None) -> Floats:
        """A matrix whose cross-product is the mean cross-product of the columns: each a product times time scores."""
        observed = [tuple(sorted(f for f in each if self.dataset and self.is_observed(f))) for each in products]
        latent = [tuple(f for f in each if f not in seen) for each, seen in zip(products, observed, strict=True)]
        roots = (
            self._time_root(np.transpose(scores), group),
            self._latent_root(latent, group or 0),
            self._observed_root(observed, group),
        )
        return np.einsum("ak,bk,ck->abck", *roots).reshape(-1, len(products))

    def _time_root(self, scores: Floats, group: int | None) -> Floats:
        """`scores` has a row for each wave of each group. A group with too few waves takes those of all."""
        if group is not None and len(scores) > 1:
            own, lengths = scores[group :: self.spec.n_groups], np.linalg.norm(scores, axis=0)
            if np.linalg.matrix_rank(own / lengths) == np.linalg.matrix_rank(scores / lengths):
                scores = own
        return np.linalg.qr(scores / sqrt(len(scores)), mode="r")

    def _latent_root(self, products: Sequence[Product], group: int) -> Floats:
        unit = Polynomial.of(1.0)
        polynomials = [prod((self._polynomial(node, group) for node in each), start=unit).terms for each in products]
        monomials = list(dict.fromkeys(monomial for each in polynomials for monomial in each))
        moments = [[_normal_moment(one + other) for one in monomials] for other in monomials]
        weights = [[each.get(monomial, 0.0) for each in polynomials] for monomial in monomials]
        return np.linalg.cholesky(moments).T @ np.array(weights)

    def _polynomial(self, node: Node, group: int) -> Polynomial:
        """A latent variable in terms of independent standard normals, each named after a variable."""
        own = self.unlagged.get(node, node)
        loadings = self.loadings[node][group] if node in self.loadings else {node: self.typical.spread(own)}
        return Polynomial([((), self.typical.centre(own)), *(((source,), w) for source, w in loadings.items())])

    def _observed_root(self, products: Sequence[Product], group: int | None) -> Floats:
        distinct = tuple(dict.fromkeys(filter(None, products)))
        if not distinct:
            return np.ones((1, len(products)))
        pooled, places = self._sample(distinct)
        own = pooled if group is None or not pooled.groups[group].counts[places].all() else pooled.groups[group]
        root = _moment_root(own, places)
        if own is not pooled and not _has_full_rank(own, places):
            root = np.vstack([root, POOLED_WEIGHT * _moment_root(pooled, places)]) / np.hypot(1, POOLED_WEIGHT)
        return root[:, [1 + distinct.index(each) if each else 0 for each in products]]

    def _new_sample(self, products: tuple[Product, ...]) -> tuple[Sample, list[int]]:
        """From the rows that have all the predictors, since moments from different rows hide collinearity."""
        dataset = self.dataset
        assert dataset is not None
        if all(len(each) == 1 and self._is_column(each[0]) for each in products):
            places = [dataset.names.index(node.name) for (node,) in products]
            if (dataset.sample.counts[places] == len(dataset)).all():
                return dataset.sample, places
        values = {node: self._values(dataset, node) for node in {node for each in products for node in each}}
        columns = np.array([prod(values[node] for node in each) for each in products]).T
        names, complete = list(map(str, products)), ~np.isnan(columns).any(axis=1, keepdims=True)
        sample = Sample.of(names, np.where(complete, columns, np.nan), dataset.group, dataset.weights)
        if not complete.all() and not (sample.is_regular and sample.sd.all()):
            sample = Sample.of(names, columns, dataset.group, dataset.weights)
        return sample, list(range(len(products)))

    def _is_column(self, node: Node) -> bool:
        return not self.spec.is_split(node.name) and node not in self.typical.as_predictor

    def _values(self, dataset: Dataset, node: Node) -> Floats:
        values = values_as_predictor(self.spec, dataset, node.name)
        if self._is_column(node) or node in self.typical.as_predictor:
            return values
        around = [part for part in self.spec.parts_above(node) if part.level in self.spec.levels_above(node.level)]
        column, parts = dataset.names.index(node.name), (node, *around[:1])
        own, *outer = (dataset.unit_means(level)[dataset.unit(level), column] for _, level in parts)
        part = (values if node.is_row_level else own) - sum(outer)
        return part - np.nanmean(part) + self.typical.mean[node]


def _moment_root(sample: Sample, places: list[int]) -> Floats:
    """For the constant and these columns. Working from covariances keeps the digits of calendar years."""
    values, vectors = np.linalg.eigh(sample.raw_correlation[np.ix_(places, places)])
    spread = (vectors * np.sqrt(np.abs(values))).T * sample.sd[places]
    return np.block([[np.ones((1, 1)), sample.mean[None, places]], [np.zeros((len(places), 1)), spread]])


def _has_full_rank(sample: Sample, places: list[int]) -> bool:
    smallest = np.linalg.eigvalsh(sample.raw_correlation[np.ix_(places, places)])[0]
    return bool(sample.sd[places].all() and smallest > ROUNDING)


def _normal_moment(monomial: Product) -> float:
    return prod(0 if power % 2 else prod(range(1, power, 2)) for power in Counter(monomial).values())
