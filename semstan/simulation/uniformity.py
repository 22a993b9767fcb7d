"""Whether ranks are uniform, for many quantities at once."""

import numpy as np
from scipy.stats import chi2

from semstan.arrays import Floats, Ints

DEGREE = 4


def smooth_test(ranks: Ints, most: int) -> float:
    """The p-value of Neyman's smooth test for ranks from 0 to `most`.

    It looks at the means of the first orthonormal polynomials of the rank, so it spends its power on what a wrong
    posterior does to the histogram: a slope (bias), a bowl (too narrow), a hump (too wide), or wrong tails.
    """
    powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, most + 1), DEGREE)
    polynomials = np.linalg.qr(powers)[0][:, 1:] * np.sqrt(most + 1)
    return float(chi2.sf(len(ranks) * np.square(polynomials[ranks].mean(axis=0)).sum(), DEGREE))


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false alarm is at most the level, however the tests depend on each other."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1)).clip(max=1)
    return adjusted
