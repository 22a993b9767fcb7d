"""Weak, proper priors on the scale of the data for every parameter that the user gave none."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from math import floor, hypot, log10

import numpy as np

from semstan.analysis.priors import classes
from semstan.analysis.priors.basis import Orthogonalization
from semstan.analysis.priors.centring import NumericShifts, centrable
from semstan.analysis.priors.coordinates import coefficient_coordinates, orthogonalized_effects
from semstan.analysis.priors.covariances import block_priors, covariance_blocks
from semstan.analysis.priors.effects import fixed_values, loadings_of
from semstan.analysis.scales import LAG_SCALE, Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.dynamics import is_dynamic
from semstan.ir.prior import CENTRED, ORTHOGONALIZED, Prior
from semstan.ir.shared import shared
from semstan.ir.table import Node, Row, Spec

# Prior SDs, as multiples of what would be 1 if all variables were standardized and predictors were orthogonal.
LOADING, REGRESSION, INTERCEPT, THRESHOLD, SD = 3.0, 5.0, 10.0, 4.0, 2.5
LAG = 1.0  # of an autoregressive or cross-lagged effect, which in a stable series is seldom larger
LOG_VARIANCE = 3.0  # around its start, so that the variance is within a factor of 400 of that
MODERATION = 1.0  # of a log variance or Fisher's z, for one SD of the moderator
REACH = 3.0  # a prior that can't be centred where its parameter lies is so many times as wide as the distance


def with_priors(spec: Spec, dataset: Dataset | None, typical: Typical, starts: Floats, latent_covariance: str) -> Spec:
    """The model with a prior on every sampled parameter, and with the basis that the defaults sit on."""
    spec = classes.with_variance_floors(spec, dataset, starts)
    defaults = _Defaults(spec, dataset, typical, starts)
    structure, chosen = defaults.shared, dict[int | None, Prior | None]()
    scales = {**typical.scale, **{node: float(units.max()) for node, units in defaults.sd_units.items()}}
    for block in covariance_blocks(structure):
        found = block_priors(structure, block, scales, latent_covariance)
        on = ORTHOGONALIZED if defaults.effects.intersection(block.nodes) else None
        chosen |= {number: prior and replace(prior, on=on) for number, prior in found.items()}
    for parameter, holders in spec.holders.items():
        row = spec.row_of(parameter)
        if row.prior is None and parameter not in spec.derived and parameter not in chosen:
            chosen[parameter] = defaults.prior(next(index for index in holders if spec.rows[index] is row))
    rows = tuple(replace(row, prior=chosen[row.parameter]) if row.parameter in chosen else row for row in spec.rows)
    return replace(structure.full, rows=rows)


def normal(mean: float, sd: float, on: str | None = None) -> Prior:
    """Rounded, so that the numbers printed are the numbers used."""
    digits = 2 - floor(log10(sd))
    return Prior("normal", (round(float(mean), digits) + 0.0, round(float(sd), digits)), on=on)


def with_wider_priors(spec: Spec, factors: Mapping[int, float]) -> Spec:
    def wider(row: Row) -> Row:
        if row.prior is None or row.parameter is None or row.parameter not in factors:
            return row
        mean, sd = row.prior.arguments
        _, rounded = normal(0, factors[row.parameter] * sd).arguments
        return replace(row, prior=replace(row.prior, arguments=(mean, rounded)))

    return replace(spec, rows=tuple(map(wider, spec.rows)))


def with_prior_units(spec: Spec, typical: Typical, scaled: frozenset[int]) -> Typical:
    """With the units and scales of the coordinates that are sampled, which their default priors show."""
    units, scale = typical.units.copy(), dict(typical.scale)
    for parameter in scaled:
        holders = spec.holders[parameter]
        row = spec.row_of(parameter)
        assert row.prior is not None
        sd = row.prior.arguments[1]
        if row.is_coefficient:
            units[holders] = sd / (LOADING if row.op == "=~" else REGRESSION)
        elif row.is_variance:
            units[holders], scale[row.outcome] = (sd / SD) ** 2, sd / SD
        elif row.op == "~1":
            units[holders] = min(units[holders[0]], sd / INTERCEPT)
    return replace(typical, units=units, scale=scale)


class _Defaults:
    def __init__(self, spec: Spec, dataset: Dataset | None, typical: Typical, starts: Floats) -> None:
        found = Orthogonalization(shared(spec), dataset, typical, starts)
        basis, self.narrowing = classes.symmetric_logits(spec, found.basis)
        self.spec, self.typical, self.starts = replace(spec, basis=basis), typical, starts
        self.shared, self.means = shared(self.spec), basis.means
        self.units, self.sd_units, self.sharing = found.units, found.sd_units, found.sharing
        self.combined = {combination.parameter for combination in basis.combinations}
        self.effects = orthogonalized_effects(self.spec)
        self.growth = {member.node for each in found.sets if len(each.outcomes) > 1 for member in each.members}

    def prior(self, index: int) -> Prior:
        row = self.spec.rows[index]
        if row.is_covariance:
            on_basis = {row.outcome, Node(row.rhs, row.level)} & self.effects
            return Prior("beta", (1.0, 1.0), on=ORTHOGONALIZED if on_basis else None)
        if row.outcome not in self.effects and classes.can_collapse(self.spec, row):
            return classes.sd_prior(self.typical.scale[row.outcome])
        if row.is_variance:
            units = self.sd_units.get(row.outcome)
            unit = self.typical.scale[row.outcome] if units is None else units[row.group]
            # Effects that can't together exceed their outcome's variance are expected to add up to it.
            width = self.sharing[row.outcome] ** -0.5 if row.outcome in self.sharing else SD
            return replace(normal(0, width * unit, ORTHOGONALIZED if row.outcome in self.effects else None), scale="sd")
        if row.moderation and not row.is_coefficient:
            return normal(0, (THRESHOLD if row.moderation.op == "|" else MODERATION) * self._unit(index))
        if row.is_extra:
            return Prior(*self.spec.family(row.lhs).extra_prior)
        if row.op == "=~" and Node(row.lhs, row.level) in self.growth and row.parameter not in self.combined:
            return self._time_score(index)
        if row.is_coefficient:
            width = LOADING if row.op == "=~" else REGRESSION * self.spec.family(row.outcome.name).slope_width
            width = LAG if is_dynamic(self.spec, row) else width
            return normal(0, width * self._unit(index), ORTHOGONALIZED if row.parameter in self.combined else None)
        return self._location(index)

    def _unit(self, index: int) -> float:
        parameter = self.spec.rows[index].parameter or 0
        return self.units.get(parameter, self.typical.units[index]) * self.narrowing.get(parameter, 1.0)

    def _time_score(self, index: int) -> Prior:
        """For a free time score: around the fixed ones, with room for a step of their size at every wave."""
        row = self.spec.rows[index]
        loadings = loadings_of(self.shared)[Node(row.lhs, row.level)].values()
        fixed = np.concatenate([fixed_values(self.shared, each) for each in loadings])
        return normal(fixed.mean(), LOADING * len(loadings) * (fixed.std() or abs(fixed.mean())))

    def _location(self, index: int) -> Prior:
        row = self.spec.rows[index]
        width = self._location_width(row) * self._unit(index)
        on = ORTHOGONALIZED if row.parameter in self.combined else None
        if self._generic_shifts.of_row(row).any():  # it has predictors
            if row.parameter in self._centred:
                on = on or CENTRED
            else:
                width = hypot(width, REACH * abs(self._largest_shifts.of_row(row)[row.group]))
        if row.is_threshold or self.spec.is_membership(row):
            return normal(0, width, on)
        if not self.spec.is_latent(row.outcome):
            return normal(sum(self.typical.mean[part] for part in self.spec.parts(row.lhs)), width, on)
        starts = self._start_coordinates if on else self.starts
        if row.lhs in self._log_variances:  # which other units shift
            return normal(starts[index], width, on)
        if row.lhs in self._random_lags:
            return normal(0, width, on)
        if not classes.is_class_specific(self.spec, row.parameter):
            return normal(0, hypot(width, REACH * starts[index]), on)  # so that reflecting the latent changes nothing
        start = classes.mean_over_classes(self.spec, row, starts)
        is_signed = any(one.lhs == row.lhs and one.op == "=~" and one.value for one in self.spec.rows)
        return normal(start, width, on) if is_signed else normal(0, hypot(width, REACH * start), on)

    def _location_width(self, row: Row) -> float:
        if self.spec.is_membership(row):
            return REGRESSION  # as its slopes
        if row.lhs in self._log_variances | self._random_lags:
            return LOG_VARIANCE if row.lhs in self._log_variances else LAG / LAG_SCALE
        if not classes.is_class_specific(self.spec, row.parameter):
            return THRESHOLD if row.is_threshold else INTERCEPT * self.spec.family(row.lhs).location_width
        if not row.is_threshold and row.lhs not in self.spec.owners:
            return classes.CLASS_MEAN
        is_plain = classes.is_class_probability(self.spec, row)
        return classes.CLASS_THRESHOLD if is_plain else classes.CLASS_THRESHOLD_PREDICTED

    @cached_property
    def _log_variances(self) -> set[str | None]:
        return {row.random for row in self.spec.random_variances}

    @cached_property
    def _random_lags(self) -> set[str | None]:
        return {row.random for row in self.spec.rows if row.random and is_dynamic(self.spec, row)}

    @cached_property
    def _generic_shifts(self) -> NumericShifts:
        """The shifts at values that make nothing vanish by chance."""
        values = np.array([np.pi if row.value is None else row.value for row in self.spec.rows])
        return NumericShifts(self.shared, dict.fromkeys(self.means, np.exp(1)), values)

    @cached_property
    def _start_coordinates(self) -> Floats:
        return coefficient_coordinates(self.shared, self.starts)

    @cached_property
    def _largest_shifts(self) -> NumericShifts:
        """The shifts if each coefficient were large, and all worked in one direction."""
        units = [self._unit(index) * (row.is_coefficient and row.free) for index, row in enumerate(self.spec.rows)]
        is_coefficient = [row.is_coefficient for row in self.spec.rows]
        values = np.maximum(np.abs(np.where(is_coefficient, self.starts, self._start_coordinates)), units)
        # Lags that all were large would have no stationary mean.
        lags = [bool(row.lags) or (row.op == "~1" and row.lhs in self._random_lags) for row in self.spec.rows]
        values = np.where(lags, self.starts, values)
        return NumericShifts(self.shared, {node: np.abs(mean) for node, mean in self.means.items()}, values)

    @cached_property
    def _centred(self) -> set[int | None]:
        """An item's thresholds are centred all by one shift or not at all, since their order truncates their priors."""
        spec, first = self.spec, {number: self.spec.rows[rows[0]] for number, rows in self.spec.holders.items()}
        found: set[int | None] = {number for number in centrable(spec) - spec.linked if first[number].prior is None}
        runs: dict[tuple[str, int], set[int | None]] = {}
        for row in (row for row in spec.rows if row.is_threshold):
            runs.setdefault((row.lhs, row.group), set()).add(row.parameter)

        def is_whole(run: set[int | None]) -> bool:
            return run <= found and len({(first[number or 0].lhs, first[number or 0].group) for number in run}) == 1

        while broken := [run for run in runs.values() if run & found and not is_whole(run)]:
            found.difference_update(*broken)
        return found
