"""A typical mean and SD for every variable, and a unit for every parameter: the scale of priors and starts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import log, prod, sqrt
from operator import mul

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import values_as_predictor
from semstan.ir.dynamics import is_dynamic
from semstan.ir.equations import equations
from semstan.ir.prior import SYMMETRIC
from semstan.ir.table import Node, Row, Spec

type Scales = dict[Node, float]

RESPONSE_TO_NOISE = 1.4  # a latent response of which half the variance is explained
# Of an incomplete covariate's log odds, whose empty cells leave the priors to hold its model. A random intercept has 1.
LOGIT_SCALE = 0.5
LAG_SCALE = 0.2  # of a random lag, in its units: about how much persons differ, since a stable series keeps it within 1


@dataclass(frozen=True, eq=False)
class Typical:
    """`mean` and `scale` are on the scale of an outcome's link; `as_predictor` has the pair where that differs.

    `units` holds the size that each row of the table would have if its standardized value were 1. `counts` has the
    number of each level's rows or clusters in an average group, and is empty without data.
    """

    mean: Mapping[Node, float]
    scale: Mapping[Node, float]
    as_predictor: Mapping[Node, tuple[float, float]]
    units: Floats
    counts: Mapping[int, float]

    def centre(self, node: Node) -> float:
        return self.as_predictor[node][0] if node in self.as_predictor else self.mean[node]

    def spread(self, node: Node) -> float:
        return self.as_predictor[node][1] if node in self.as_predictor else self.scale[node]


def typical(spec: Spec, dataset: Dataset | None, starts: Floats) -> Typical:
    scales, discrete = variable_scales(spec, dataset), predictor_scales(spec, dataset)
    centres = {node: np.nanmean(values_as_predictor(spec, dataset, node.name)) if dataset else 0 for node in discrete}
    as_predictor = {node: (float(centres[node]), sd) for node, sd in discrete.items()}
    seen = {} if dataset is None else dict(zip(dataset.names, map(float, dataset.sample.mean), strict=True))
    system, means = equations(spec), dict[Node, float]()

    def mean(node: Node) -> float:
        if node not in means:
            means[node] = 0.0  # ends a feedback loop
            means[node] = implied(node) if spec.is_latent(node) or spec.parts_above(node) else observed(node)
        return means[node]

    def implied(node: Node) -> float:
        equation, terms = system[node], system[node].polynomial_terms
        weights = (1.0 if term.row is None else starts[term.row] for term in terms)
        factors = (prod(centres[f] if f in centres else mean(f) for f in term.factors) for term in terms)
        return float(
            sum(map(mul, weights, factors)) + (0.0 if equation.intercept is None else starts[equation.intercept])
        )

    def observed(node: Node) -> float:
        family, value = spec.family(node.name), seen.get(node.name, 0.0)
        if family.discrete:
            value = log(value) if family.counts and value > 0 else 0.0
        elif dataset and (linear := family.linear_moments(dataset.column(node.name))):
            value = linear[0]
        return value - sum(map(mean, spec.parts(node.name)[:-1]))

    levels, units = range(1, len(spec.levels) + 1), row_units(spec, scales, discrete)
    counts = {level: len(dataset.unit_ids(level)) / spec.n_groups for level in levels} if dataset else {}
    return Typical({node: mean(node) for node in scales}, scales, as_predictor, units, counts)


def variable_scales(spec: Spec, dataset: Dataset | None) -> Scales:
    """Observed variables have their SD over all rows; a latent has the SD that follows from what fixes its scale."""
    scales = {
        Node(name, number): _observed_scale(spec, dataset, name)
        for number, level in enumerate(spec.levels, 1)
        for name in level.outcomes + level.covariates
    }
    logits = dict.fromkeys(filter(spec.is_latent, spec.distributional), LOGIT_SCALE)
    intercepts = (row for row in spec.rows if row.outcome in logits and row.op == "~" and row.value)
    scales |= logits | {spec.node(row.rhs, row.level): 1.0 for row in intercepts}
    by = _ScaleRules(spec, scales, predictor_scales(spec, dataset))
    rules = (by.own_variances, by.fixed_loadings, by.fixed_sums, by.random_coefficients)
    last_resorts = (by.fixed_rows, by.tied_rows, by.priors)
    while unknown := [node for node in spec.latent_nodes if node not in scales]:
        found = next(filter(None, (rule() for rule in rules + last_resorts)), None)
        scales.update(found or {unknown[0]: 1.0})
    return scales


def predictor_scales(spec: Spec, dataset: Dataset | None) -> Scales:
    """The SDs of the discrete outcomes that predict by their observed value, not on the scale of their link."""
    return {
        spec.node(name): 1.0 if dataset is None else float(np.nanstd(values_as_predictor(spec, dataset, name))) or 1.0
        for name in spec.families
        if spec.family(name).discrete_predictor
    }


def row_units(spec: Spec, scales: Scales, as_predictors: Scales) -> Floats:
    """The size that each row would have if its standardized value were 1."""
    return np.array([_unit(spec, row, scales, as_predictors) for row in spec.rows])


def _observed_scale(spec: Spec, dataset: Dataset | None, name: str) -> float:
    family = spec.family(name)
    if family.ordinal:
        return RESPONSE_TO_NOISE * family.noise_sd
    if name in spec.owners:
        return family.noise_sd
    if dataset is None or family.counts:
        return 1.0
    if linear := family.linear_moments(dataset.column(name)):
        return linear[1]
    return float(dataset.sample.sd[dataset.names.index(name)]) or 1.0


def _unit(spec: Spec, row: Row, scales: Scales, as_predictors: Scales) -> float:
    powers = spec.unit_powers(row)
    return prod(scales[node] if power > 0 else 1 / as_predictors.get(node, scales[node]) for node, power in powers)


def _root_mean_square(values: list[float]) -> float:
    return sqrt(sum(value**2 for value in values) / len(values))


class _ScaleRules:
    """Rules that derive the scales of more latents from the known ones. Each returns all that it determines."""

    def __init__(self, spec: Spec, scales: Scales, as_predictors: Scales) -> None:
        self.spec, self.scales, self.as_predictors = spec, scales, as_predictors
        self.rows = [row for row in spec.rows if row.op in ("=~", "~", "~~")]
        self.fixed = [(row, row.value) for row in self.rows if row.value]

    def _unit(self, row: Row) -> float | None:
        known = all(node in self.scales for node, _ in self.spec.unit_powers(row))
        return _unit(self.spec, row, self.scales, self.as_predictors) if known else None

    def _solve(self, units: Iterable[tuple[Row, float]]) -> Scales:
        """The scales that give these rows these units, from each row that has just one unknown variable."""
        found = defaultdict(list)
        for row, unit in units:
            unknown = [(node, power) for node, power in self.spec.unit_powers(row) if node not in self.scales]
            if unit and len({node for node, _ in unknown}) == 1 and (power := sum(power for _, power in unknown)):
                node = unknown[0][0]
                rest = _unit(self.spec, row, self.scales | {node: 1.0}, self.as_predictors)
                found[node].append((abs(unit) / rest) ** (1 / power))
        return {node: _root_mean_square(each) for node, each in found.items()}

    def own_variances(self) -> Scales:
        """The fixed variance of a latent that nothing predicts is its whole variance."""
        predicted = {row.outcome for row in self.rows if row.is_coefficient and not row.is_zero}
        return self._solve((row, size) for row, size in self.fixed if row.is_variance and row.outcome not in predicted)

    def fixed_loadings(self) -> Scales:
        """A marker gives its scale over its loading; a growth factor, over its loadings' residual on others'."""
        loadings: dict[Node, dict[Node, float]] = defaultdict(dict)
        for row, value in self.fixed:
            if row.op == "=~":
                loadings[self.spec.node(row.lhs, row.level)].setdefault(row.outcome, value)
        ready = {node: own for node, own in loadings.items() if all(indicator in self.scales for indicator in own)}
        return {node: self._sized_by(node, ready) for node in ready if node not in self.scales}

    def _sized_by(self, latent: Node, loadings: Mapping[Node, Mapping[Node, float]]) -> float:
        own = loadings[latent]
        overlapping = [other for node, other in loadings.items() if node != latent and len(other.keys() & own) > 1]
        factors = (own, *overlapping)
        indicators = dict.fromkeys(indicator for each in factors for indicator in each)
        weights = np.array([[each.get(node, 0) / self.scales[node] for each in factors] for node in indicators])
        length = float(np.linalg.norm(weights[:, 0]))
        if overlapping:
            others = weights[:, 1:] / np.linalg.norm(weights[:, 1:], axis=0)
            residual = float(np.linalg.norm(weights[:, 0] - others @ np.linalg.lstsq(others, weights[:, 0])[0]))
            length = residual if residual > 1e-9 * length else length
        return sqrt(len(own)) / length

    def fixed_sums(self) -> Scales:
        """Effects coding: the loadings of one latent, weighted, add up to a constant."""
        found = {}
        for constraint in self.spec.constraints:
            terms = [(constraint.parameter, 1.0), *constraint.weights]
            rows = [(self.spec.rows[self.spec.holders[parameter][0]], weight) for parameter, weight in terms]
            latents = {self.spec.node(row.lhs, row.level) for row, _ in rows}
            is_ready = all(row.op == "=~" and row.outcome in self.scales for row, _ in rows)
            if constraint.constant and is_ready and len(latents) == 1 and not latents <= self.scales.keys():
                total = sum(abs(weight) * self.scales[row.outcome] for row, weight in rows)
                found[latents.pop()] = total / abs(constraint.constant)
        return found

    def random_coefficients(self) -> Scales:
        units = {part: self._unit(row) for row in self.rows if row.random for part in self.spec.random_nodes(row)}
        lags = {
            part
            for row in self.rows
            if row.random and is_dynamic(self.spec, row)
            for part in self.spec.random_nodes(row)
        }
        units = {node: unit and unit * (LAG_SCALE if node in lags else 1.0) for node, unit in units.items()}
        return {node: unit for node, unit in units.items() if unit and node not in self.scales}

    def fixed_rows(self) -> Scales:
        """A fixed disturbance variance; failing that, a fixed path or covariance."""
        return self._solve((row, value) for row, value in self.fixed if row.is_variance) or self._solve(self.fixed)

    def tied_rows(self) -> Scales:
        """Rows that are equal, nearly equal or in proportion have their units so."""
        spec = self.spec
        sets = [[(parameter, 1.0)] for parameter, holders in spec.holders.items() if len(holders) > 1]
        sets += [[(parameter, 1.0) for parameter in similar.parameters] for similar in spec.similar]
        sets += [[(constraint.parameter, 1.0), *constraint.weights] for constraint in spec.constraints]
        units = []
        for members in sets:
            rows = [(spec.rows[index], weight) for parameter, weight in members for index in spec.holders[parameter]]
            if known := [unit * weight for row, weight in rows if (unit := self._unit(row))]:
                units += [(row, _root_mean_square(known) / weight) for row, weight in rows if weight]
        return self._solve(pair for pair in units if pair[0].op == "=~") or self._solve(units)

    def priors(self) -> Scales:
        """Where only an informative prior sets the scale, a loading is about as large as that says."""
        loadings = [(row, row.prior) for row in self.rows if row.op == "=~" and row.prior]
        return self._solve((row, prior.arguments[-2]) for row, prior in loadings if prior.family in SYMMETRIC)
