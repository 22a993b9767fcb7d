"""Short real fits, for the checks that need a true posterior."""

from functools import cache

import numpy as np
from made_up_fits import SCHOOLS

import semstan

THREE_FACTORS = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"


def quick_fit(text, data, **options):
    return semstan.fit(text, data, **{"chains": 2, "draws": 500, "seed": 1, "progress": False} | options)


@cache
def schools_fit():
    return quick_fit(THREE_FACTORS, SCHOOLS)


def with_missing():
    rows = np.arange(len(SCHOOLS))
    return SCHOOLS.assign(**{f"x{j}": SCHOOLS[f"x{j}"].mask((rows + j) % (j + 3) == 0) for j in range(1, 10)})
