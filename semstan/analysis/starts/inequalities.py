"""Values moved as little as need be to satisfy inequalities and nonlinear equalities."""

from collections.abc import Callable

import numpy as np

from semstan.analysis.limits import Limit, limits
from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import Expression, evaluate, names
from semstan.ir.formulas import call
from semstan.ir.table import Spec
from semstan.ir.text import formula_text

MARGIN = 0.03  # how far inside an inequality a value is put, in its own unit
STEPS = 60


class Projection:
    """Arrays have an entry for each parameter, at the place that `number` gives it."""

    def __init__(self, spec: Spec, number: dict[int, int], units: Floats, freedom: Floats) -> None:
        self.spec, self.number, self.units, self.freedom = spec, number, units, freedom
        self.limits = limits(spec)
        self.equalities = [call("-", str(one.parameter), one.expression) for one in spec.constraints]
        self.needed = bool(self.limits.required) or any(one.formula is not None for one in spec.constraints)

    def apply(self, found: Floats, inside: Callable[[Floats], Floats]) -> Floats:
        """Gauss-Newton steps, after each of which `inside` restores the plain bounds."""
        for _ in range(STEPS):
            if (step := self._step(found)) is None:
                break
            found = inside(found + step)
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
        points = found[places, None] + 1e-7 * np.c_[np.zeros(len(places)), np.diag(self.units[places])]
        values = evaluate(formula, dict(zip(names(formula), points, strict=True)))
        gradient = np.zeros(len(found))
        gradient[places] = (values[1:] - values[0]) / 1e-7
        return gradient

    def _step(self, found: Floats) -> Floats | None:
        """None if every constraint holds."""
        broken = [formula for formula in self.limits.required if self._value(formula, found) <= 0]
        if not (formulas := [*self.equalities, *broken]):
            return None
        with np.errstate(all="ignore"):
            gradients = np.array([self._gradient(formula, found) for formula in formulas])
            lengths = np.linalg.norm(gradients, axis=1)
            distances = np.array([-self._value(formula, found) for formula in formulas]) / lengths
        distances[len(self.equalities) :] += MARGIN
        usable = np.isfinite(distances) & np.isfinite(lengths)
        if not usable.any() or np.abs(distances[usable]).max() < 1e-6:
            return None
        step = (
            self.freedom
            * np.linalg.lstsq(gradients[usable] / lengths[usable, None] * self.freedom, distances[usable])[0]
        )
        return self.units * step / max(1.0, np.abs(step).max())

    def _within(self, limit: Limit, found: Floats) -> float:
        value, unit = found[self.number[limit.parameter]], self.units[self.number[limit.parameter]]
        lower = -np.inf if limit.lower is None else self._value(limit.lower, found)
        upper = np.inf if limit.upper is None else self._value(limit.upper, found)
        if limit.side is not None and self._value(limit.side, found) < 0:
            lower, upper = -np.inf, lower
        margin = MARGIN * min(unit, upper - lower)
        # A value on its bound, to within rounding, is infinitely far out on the sampler's scale.
        clear = lower + 1e-6 * margin < value < upper - 1e-6 * margin
        return value if clear else min(max(value, lower + margin), upper - margin)
