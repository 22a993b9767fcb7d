"""Tuning: the curve from a nearly standardized loading, which is sampled, to an ordinal item's slope."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats

NEWTON_STEPS = 12  # reach the last digit from any slope


class Bend(NamedTuple):
    """An item's slope, its loading on a standardized factor over its noise's SD, from the coordinate x that is sampled.

    Up to 0.9, x is near the standardized loading, in which the likelihood is nearly normal. Beyond that the data say
    little, and a softplus turns the slope into a steep line, along which its normal prior stays normal. Fisher's z
    would leave a long plateau there, with a wall at its end.
    """

    at: float = 1.2
    sharpness: int = 5
    rise: int = 4  # times `sharpness`, the line's slope: it makes the default prior about as wide as a weak likelihood

    def slope(self, x: Floats) -> Floats:
        up, down = (np.logaddexp(0, self.sharpness * (side - self.at)) for side in (x, -x))
        return x + self.rise * (up - down)

    def inverse(self, slope: Floats) -> Floats:
        """By Newton's method, which can't overshoot on a convex curve."""
        x = np.abs(slope)
        for _ in range(NEWTON_STEPS):
            turned = sum(np.tanh(self.sharpness * (side - self.at) / 2) + 1 for side in (x, -x)) / 2
            x = x - (self.slope(x) - np.abs(slope)) / (1 + self.rise * self.sharpness * turned)
        return np.sign(slope) * x
