"""Pseudo-observations of the discrete outcomes of multilevel data, by which a Stan program standardizes its latents.

Each is a normal measurement of one linear predictor in one row, found by expectation propagation. They affect how fast
the chains mix, and not the posterior.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semstan.analysis.priors.centring import NumericShifts
from semstan.analysis.priors.coordinates import basis_of
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.logits import stand_in
from semstan.data.rows import Rows, rows_by_group
from semstan.ir.equations import Term
from semstan.ir.matrices import linear_system
from semstan.ir.shared import shared
from semstan.ir.table import Node, Spec
from semstan.numerics.batches import root
from semstan.numerics.effect_sites import EffectSites
from semstan.numerics.propagation.fixed_point import Moments, Step, propagate
from semstan.numerics.propagation.tilted import measure
from semstan.planning.linearization import SHORT, Expansion, Linearization, unseen_effects
from semstan.planning.plan import Site
from semstan.planning.structure import Structure, structure_of

SETTLED = 0.05  # the last move of a cavity, in its SDs; rough pseudo-observations serve as well as exact ones
LEAST_VARIANCE = 1e-6  # of a predictor, which in some rows may depend on no latent
SWEEPS = 4  # over several levels of clusters, each of which is fitted to what the others leave


class Measurement(NamedTuple):
    """An outcome's pseudo-observations, for the units of its level in the order of their clusters.

    An ordinal item's are counted from the middles of their categories, so that they can move with the thresholds. They
    were found where its latent response had this `variance` in a cluster; the item's noise is `noise_share` of theirs.
    Of its `cluster_variance`, the other rows leave `unknown_share` undetermined.
    """

    precision: Floats
    information: Floats
    variance: float = 1.0
    noise_share: float = 1.0
    cluster_variance: float = 0.0
    unknown_share: float = 0.0


type Sites = list[dict[Node, Measurement]]  # for each group; one that lacks an outcome has no entry


def has_site(structure: Structure, node: Node) -> bool:
    """Whether an outcome is read by pseudo-observations, and not as it stands."""
    family = structure.spec.family_at(node)
    return not family.additive and not structure.has_latent_response(node)


def cluster_sites(spec: Spec, values: Floats, dataset: Dataset) -> Sites:
    """At the mean of these draws, which must all point the same way."""
    values = np.atleast_2d(values).mean(axis=0)
    groups = (rows.by_cluster for rows in rows_by_group(spec, dataset))
    return [_Group(structure_of(spec, rows.group), values, rows).sites() for rows in groups]


class _Group(Linearization):
    """Each cluster's rows are together, and the clusters' variables are repeated on them."""

    def __init__(self, structure: Structure, values: Floats, rows: Rows) -> None:
        super().__init__(structure)
        self.values, self.rows = values, rows
        predictors = {node: self.predictor(node) for node in structure.outcomes}
        predictors = {node: own for node, own in predictors.items() if any(own)}
        self.discrete = [node for node in predictors if has_site(structure, node)]
        self.normal = [node for node in predictors if node not in self.discrete]

        def table(keys: list[Node | None]) -> Floats:
            """Rows × outcomes × keys."""
            found = np.zeros((len(rows), len(predictors), len(keys)))
            for i, node in enumerate([*self.discrete, *self.normal]):
                for k, key in enumerate(keys):
                    found[:, i, k] = predictors[node].get(key, 0)
            return found

        residuals = list(dict.fromkeys(key for own in predictors.values() for key in own if key))
        self.at_zero = table([None])
        self.of_rows = [node for node in residuals if node.is_row_level]
        self.within = table([*self.of_rows])
        levels = structure.spec.cluster_levels
        self.between = {level: table([node for node in residuals if node.level == level]) for level in levels}
        self.measured = np.array([self._measured(node) for node in self.normal]).reshape(-1, 2, len(rows))

    def sites(self) -> dict[Node, Measurement]:
        found, precision = self._of_outcomes() if self.discrete else ({}, np.zeros((0, len(self.rows))))
        if unseen_effects(self.structure):
            weighted = np.vstack([precision, self.measured[:, 0]]).T[..., None] * self.within
            cov = np.linalg.inv(np.eye(len(self.of_rows)) + self.within.mT @ weighted)
            effects = EffectSites(self, self.rows, self.of_rows, cov, dict(zip(self.discrete, precision, strict=True)))
            found |= {part: Measurement(*own) for part, own in effects.of_all().items()}
        return found

    def _of_outcomes(self) -> tuple[dict[Node, Measurement], Floats]:
        """The discrete ones' measurements, and their precisions in each row."""
        stand_ins = {node: stand_in(self.structure.spec, node.name, self.rows.column) for node in self.discrete}
        data = {node: self._once(node, column) for node, (_, column) in stand_ins.items()}
        separate = copy(self.structure)  # in which every outcome has one predictor
        separate.families = {node: family for node, (family, _) in stand_ins.items()}
        measures = [measure(separate, Site((node,), ()), data, {}, self.values) for node in data]
        step = propagate(self._marginals, measures, settled=SETTLED)
        found = {node: self._measurement(place, step) for place, node in enumerate(data)}
        return found, np.nan_to_num(step.precision[:, 0])

    def number(self, row: int | None) -> float:
        return 1.0 if row is None else self.values[row]

    def residual(self, node: Node) -> Expansion:
        system = self.structure.system
        if system[node].variance is None:
            return {}
        block = next(own for own in self.structure.residual_blocks if node in own)
        cov = linear_system({other: system[other] for other in block}, self.values, node.level).residual_cov
        return dict(zip(block, root(cov)[block.index(node)], strict=True))

    def column(self, node: Node) -> Floats:
        """With a rough value for each that the program samples."""
        own = self._middles(node) if self.structure.has_latent_response(node) else self.rows.predictor(node.name)
        known = np.isfinite(own)
        return np.where(known, own, own[known].mean() if known.any() else 0)

    def smooth(self, term: Term) -> Floats:
        assert term.smooth
        return self.number(term.row) * term.smooth.at(self.column(term.factors[0]), self.values.__getitem__)

    def repeated(self, of_clusters: Floats, level: int, above: int) -> Floats:
        return of_clusters

    def centre(self, node: Node) -> float:
        return float(self._shifts.centre(node, node)[self.rows.group])

    @cached_property
    def _shifts(self) -> NumericShifts:
        spec = self.structure.full
        shifts = NumericShifts(shared(spec), basis_of(spec).means, self.values)
        shifts.centrable = set()  # the values are on the user's scale
        return shifts

    def exponential(self, value: Floats) -> Floats:
        return np.exp(value)

    def magnified(self, persistence: Floats) -> tuple[Floats, Floats]:
        return ((1 - persistence) ** 2 + SHORT) ** -0.5, ((1 - persistence**2) ** 2 + SHORT) ** -0.25

    def _measurement(self, place: int, step: Step) -> Measurement:
        node, precision, information = self.discrete[place], step.precision[place, 0], step.information[place, 0]
        family, units = self.structure.families[node], self.rows.first_of(node.level)
        if family.ordinal:
            information = information - precision * self._middles(node)
        usable = np.isfinite(self.rows.column(node.name) + precision + information)
        precision, information = np.where(usable, [precision, information], 0)[:, units]
        if not family.ordinal or not precision.any():
            return Measurement(precision, information)
        noise = family.noise_sd**2 * self.number(self.structure.system[node].variance)
        share = min(noise * np.average(precision, weights=precision), 1)
        within, *parts = (np.square(own[:, place]).sum(axis=1).mean() for own in (self.within, *self.between.values()))
        between = sum(parts)
        unknown = (step.cavity_variance[place, 0][usable].mean() - within) / max(between, LEAST_VARIANCE)
        return Measurement(precision, information, noise + within, share, between, np.clip(unknown, 0, 1))

    def _middles(self, node: Node) -> Floats:
        """Of each row's category, where the first and the last are taken to lie at their thresholds."""
        ends = np.pad(self.values[self.structure.system[node].thresholds], 1, mode="edge")
        return np.append((ends[:-1] + ends[1:]) / 2, np.nan)[self.rows.answers(node.name) - 1]

    def _once(self, node: Node, column: Floats) -> Floats:
        """A cluster's value counts in its first row alone."""
        first, found = self.rows.first_of(node.level), np.full(len(column), np.nan)
        found[first] = column[first]
        return found

    def _measured(self, node: Node) -> tuple[Floats, Floats]:
        """The precision and the information of an outcome that is read as it stands."""
        variance = max(self.number(self.structure.system[node].variance), np.finfo(float).eps) * self.scale(node) ** 2
        precision = np.isfinite(self._once(node, self.rows.column(node.name))) / variance
        return precision, precision * self.column(node)

    def _marginals(self, precision: Floats, information: Floats) -> Moments:
        """The mean and variance of each discrete outcome's predictor, given all measurements in its clusters.

        With several levels of clusters, the variance leaves out the covariances between them.
        """
        count, rows, within = len(self.discrete), self.rows, self.within
        precision, information = (
            np.vstack([np.broadcast_to(own[:, 0], (count, len(rows))), self.measured[:, k]]).T[..., None]
            for k, own in enumerate((precision, information))
        )
        # Given its cluster's residuals, a row's predictors have this mean and these slopes on them.
        gain = within @ np.linalg.inv(np.eye(within.shape[-1]) + within.mT @ (precision * within))
        mean = self.at_zero + gain @ (within.mT @ (information - precision * self.at_zero))
        slopes = {level: own - gain @ (within.mT @ (precision * own)) for level, own in self.between.items()}
        variance, cov, shifts = (gain * within).sum(axis=-1), {}, dict.fromkeys(slopes, np.zeros(()))
        for level, own in self.between.items():
            cov[level] = np.linalg.inv(
                np.eye(own.shape[-1]) + self._summed(own.mT @ (precision * slopes[level]), level)
            )
            variance = variance + (slopes[level] @ cov[level][rows.unit(level)] * slopes[level]).sum(axis=-1)
        for level in [*slopes] * (SWEEPS if len(slopes) > 1 else 1):
            mean = mean - shifts[level]
            residuals = cov[level] @ self._summed(self.between[level].mT @ (information - precision * mean), level)
            shifts[level] = slopes[level] @ residuals[rows.unit(level)]
            mean = mean + shifts[level]
        return mean[..., 0].T[:count, None], variance.T[:count, None].clip(LEAST_VARIANCE)

    def _summed(self, terms: Floats, level: int) -> Floats:
        """Over the rows of each cluster."""
        order = np.argsort(unit := self.rows.unit(level), kind="stable")
        return np.add.reduceat(terms[order], np.flatnonzero(np.diff(unit[order], prepend=-1)))
