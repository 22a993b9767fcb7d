"""The table's restrictions on any set of values: fixed rows, ties, constraints and bounds."""

from math import nan

import numpy as np

from semstan.analysis.limits import Limit, limits
from semstan.arrays import Flags, Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import Expression, evaluate, names
from semstan.ir.formulas import call
from semstan.ir.prior import SYMMETRIC
from semstan.ir.ranges import value_range
from semstan.ir.table import Row, Spec
from semstan.ir.text import formula_text

MARGIN = 0.1  # how far inside a bound a value is put, in its own unit
SLACK = 0.03  # how far inside an inequality a value is put, in its own unit
STEPS = 60  # of Gauss-Newton, at most


class Restrictions:
    """Arrays by row. `given` is NaN where a value is to be estimated; `held` marks those that must not be moved.

    `_starts`, `_units` and `found` have an entry for each parameter instead, at the place that `number` gives it.
    """

    def __init__(self, spec: Spec, units: Floats) -> None:
        self.spec, self.units = spec, units
        self.fixed = np.array([nan if row.value is None else row.value for row in spec.rows])
        self.free = np.flatnonzero([row.free for row in spec.rows])
        self.number = {parameter: number for number, parameter in enumerate(spec.holders)}
        self.owner = np.array([self.number[row.parameter] for row in spec.rows if row.parameter is not None], np.intp)
        self._n_holders = np.bincount(self.owner)

        self._starts = self._by_parameter([nan if row.start is None else row.start for row in spec.rows], np.fmax)
        self.given = self._by_row(self._starts, self.fixed)
        self.held = ~np.isnan(self.given)
        centres = self._by_parameter(list(map(_narrow_centre, spec.rows, units)), np.fmax)
        self.given = np.where(self.held, self.given, self._by_row(centres, self.fixed))
        self.given[[row.random is not None for row in spec.rows]] = nan

        self._lower, self._upper = np.reshape([value_range(spec, parameter) for parameter in spec.holders], (-1, 2)).T
        self.lower, self.upper = self._by_row(self._lower, self.fixed), self._by_row(self._upper, self.fixed)
        self._units = self._by_parameter(list(units), np.fmin)

        self.limits = limits(spec)
        linear = [constraint for constraint in spec.constraints if constraint.formula is None]
        self._equalities = np.zeros((len(linear), len(self.number)))
        self._constants = np.array([constraint.constant for constraint in linear])
        self._dependent = [self.number[constraint.parameter] for constraint in linear]
        for equality, constraint in zip(self._equalities, linear, strict=True):
            equality[self.number[constraint.parameter]] = 1.0
            for parameter, weight in constraint.weights:
                equality[self.number[parameter]] -= weight

    def _by_parameter(self, by_row: list[float], choose: np.ufunc) -> Floats:
        found = np.full(len(self.number), nan)
        choose.at(found, self.owner, np.array(by_row)[self.free])
        return found

    def _by_row(self, by_parameter: Floats, others: Floats) -> Floats:
        values = others.copy()
        values[self.free] = by_parameter[self.owner]
        return values

    def apply(self, values: Floats) -> Floats:
        """Nearby values that meet every restriction. Tied rows get their average."""
        found = np.bincount(self.owner, values[self.free]) / self._n_holders
        found = self._inside(np.where(np.isnan(self._starts), found, self._starts), MARGIN)
        if len(self._constants):
            found = self._constrained(found)
        if self.limits.required or any(one.formula is not None for one in self.spec.constraints):
            found = self._projected(found)
        return self._by_row(found, self.fixed)

    def _is_outside(self, found: Floats) -> Flags:
        return (found <= self._lower) | (found >= self._upper)

    def _inside(self, found: Floats, margin: float) -> Floats:
        step = np.minimum(margin * self._units, margin * (self._upper - self._lower))
        return np.where(self._is_outside(found), found.clip(self._lower + step, self._upper - step), found)

    def _constrained(self, found: Floats) -> Floats:
        """Project on the equalities and into the bounds by turns.

        A parameter that meets its bound leaves more of the next move to the others; a `start()` leaves all it can.
        """
        freedom = self._units**2 * np.where(np.isnan(self._starts), 1.0, 1e-12)
        for attempt in range(200):
            weighted = self._equalities * freedom
            residuals = self._equalities @ found - self._constants
            found = found - np.linalg.solve(weighted @ self._equalities.T, residuals) @ weighted
            found = np.where(np.abs(found - self._starts) < 1e-9 * self._units, self._starts, found)
            found[self._dependent] -= self._equalities @ found - self._constants
            outside = self._is_outside(found)
            if not outside.any():
                break
            found = self._inside(found, MARGIN * 0.9**attempt)
            freedom[outside] /= 2 if attempt < 60 else 1  # further, and the system would turn singular
        return found

    def _projected(self, found: Floats) -> Floats:
        """Move as little as need be to satisfy inequalities and nonlinear equalities, by Gauss-Newton steps."""
        for _ in range(STEPS):
            if (step := self._step(found)) is None:
                break
            found = self._inside(found + step, MARGIN)
        found = found.copy()
        for limit in self.limits.bounded:
            found[self.number[limit.parameter]] = self._within(limit, found)
        for one in self.spec.constraints:
            found[self.number[one.parameter]] = self._value(one.expression, found)
        for formula in self.limits.required:
            if not self._value(formula, found) > 0:
                raise SemstanError(
                    f"No starting values were found at which {formula_text(self.spec, formula)} is positive, as the "
                    "constraints require. If they can all hold, give values that satisfy them with start()."
                )
        return found

    def _value(self, formula: Expression, found: Floats) -> float:
        return float(evaluate(formula, {name: found[self.number[int(name)]] for name in names(formula)}))

    def _gradient(self, formula: Expression, found: Floats) -> Floats:
        """In each parameter's unit."""
        places = [self.number[int(name)] for name in names(formula)]
        points = found[places, None] + 1e-7 * np.c_[np.zeros(len(places)), np.diag(self._units[places])]
        values = evaluate(formula, dict(zip(names(formula), points, strict=True)))
        gradient = np.zeros(len(found))
        gradient[places] = (values[1:] - values[0]) / 1e-7
        return gradient

    def _step(self, found: Floats) -> Floats | None:
        """None if every constraint holds."""
        broken = [formula for formula in self.limits.required if self._value(formula, found) <= 0]
        equalities = [call("-", str(one.parameter), one.expression) for one in self.spec.constraints]
        if not (formulas := [*equalities, *broken]):
            return None
        with np.errstate(all="ignore"):
            gradients = np.array([self._gradient(formula, found) for formula in formulas])
            lengths = np.linalg.norm(gradients, axis=1)
            distances = np.array([-self._value(formula, found) for formula in formulas]) / lengths
        distances[len(equalities) :] += SLACK
        usable = np.isfinite(distances) & np.isfinite(lengths)
        freedom = np.where(np.isnan(self._starts), 1.0, 1e-6)
        if broken and not usable.any():  # a saddle, as a*b has at 0, where no slope shows the way
            named = [self.number[int(name)] for formula in broken for name in names(formula)]
            return SLACK * self._units * freedom * np.isin(np.arange(len(found)), named)
        if not usable.any() or np.abs(distances[usable]).max() < 1e-6:
            return None
        step = freedom * np.linalg.lstsq(gradients[usable] / lengths[usable, None] * freedom, distances[usable])[0]
        return self._units * step / max(1.0, np.abs(step).max())

    def _within(self, limit: Limit, found: Floats) -> float:
        value, unit = found[self.number[limit.parameter]], self._units[self.number[limit.parameter]]
        lower = -np.inf if limit.lower is None else self._value(limit.lower, found)
        upper = np.inf if limit.upper is None else self._value(limit.upper, found)
        if limit.side is not None and self._value(limit.side, found) < 0:
            lower, upper = -np.inf, lower
        margin = SLACK * min(unit, upper - lower)
        # A value on its bound, to within rounding, is infinitely far out on the sampler's scale.
        clear = lower + 1e-6 * margin < value < upper - 1e-6 * margin
        return value if clear else min(max(value, lower + margin), upper - margin)


def _narrow_centre(row: Row, unit: float) -> float:
    """Where a prior all but fixes a coefficient, as one does a minor cross-loading."""
    prior = row.prior
    if prior is None or not row.is_coefficient or prior.family not in SYMMETRIC or prior.arguments[-1] > 0.25 * unit:
        return nan
    return prior.arguments[-2]
