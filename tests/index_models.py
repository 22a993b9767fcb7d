"""Models of many kinds with their data, for holding the fit indices against lavaan's."""

from functools import cache

import numpy as np
import pandas as pd
from made_up_fits import SCHOOLS
from three_factors import THREE_FACTORS, with_missing

ITEMS = [f"x{number}" for number in range(1, 10)]
ONE = "f =~ y1 + y2 + y3 + y4 + y5 + y6"
TWO = "f =~ y1 + y2 + y3\ng =~ y4 + y5 + y6"
MODERATED = "x4 ~ x1\nx5 ~ x4 + x2 + x4:x2\nx6 ~ x5"


def cut(frame, shares, names=ITEMS):
    return frame.assign(**{name: pd.qcut(frame[name], [0, *shares, 1], labels=False) for name in names})


def levels(within, between):
    return f"level: 1\n{within}\nlevel: 2\n{between}"


@cache
def pupils(missing=False):
    """100 schools of 4 to 12, with two factors at each level, a covariate of each, and an outcome `z` of the school."""
    rng = np.random.default_rng(1)
    school = np.repeat(np.arange(100), rng.integers(4, 13, 100))

    def level(n, correlation, noise):
        covariate = rng.normal(size=n)
        factors = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n) + 0.4 * covariate[:, None]
        return covariate, factors, 0.7 * np.repeat(factors, 3, axis=1) + noise * rng.normal(size=(n, 6))

    (x, _, within), (w, factors, between) = level(len(school), 0.7, 0.8), level(100, 0.5, 0.5)
    frame = pd.DataFrame(within + between[school], columns=[f"y{k}" for k in range(1, 7)])
    z = factors[:, 0] + rng.normal(size=100)
    if missing:
        frame, z = frame.mask(rng.random(frame.shape) < 0.1), np.where(rng.random(100) < 0.1, np.nan, z)
    return frame.assign(x=x + 10, w=w[school], z=z[school], school=school, sector=school % 2)


FOUR = cut(SCHOOLS, [0.2, 0.5, 0.8])
ORDINAL = {
    "four categories": (THREE_FACTORS, FOUR, {}),
    "binary": (THREE_FACTORS, cut(SCHOOLS, [0.5]), {}),
    "one factor too few": ("f =~ x4 + x5 + x6 + x1 + x2 + x3", FOUR, {}),
    "logit": (THREE_FACTORS, FOUR, {"link": "logit"}),
    "groups": (THREE_FACTORS, FOUR, {"group": "school"}),
    "missing answers": (THREE_FACTORS, cut(with_missing(), [0.2, 0.5, 0.8]), {}),
    "structural": (THREE_FACTORS + "\ntextual ~ visual\nspeed ~ textual\nx7 ~~ x8", FOUR, {}),
    "equal loadings": ("f =~ x1 + a*x2 + a*x3\ng =~ x4 + b*x5 + b*x6\nh =~ x7 + x8 + x9", FOUR, {}),
    "exploratory": ('efa("a")*f + efa("a")*g =~ ' + " + ".join(ITEMS[:7]), FOUR, {"values": {"g =~ x1": -0.3}}),
    "mixed": (THREE_FACTORS, cut(SCHOOLS, [0.2, 0.5, 0.8], ITEMS[:6]), {"ordered": ITEMS[:6]}),
    "covariates": (THREE_FACTORS + "\nvisual + textual + speed ~ sex + ageyr", FOUR, {"ordered": ITEMS}),
}
NORMAL = {
    "continuous": (THREE_FACTORS, SCHOOLS, {}),
    "scalar invariance": (THREE_FACTORS, SCHOOLS, {"group": "school", "group_equal": ["loadings", "intercepts"]}),
    "covariates and missing values": (THREE_FACTORS + "\nvisual + textual + speed ~ sex + ageyr", with_missing(), {}),
    "product": (MODERATED, SCHOOLS, {}),
}
TWO_LEVELS = {
    "wrong within": (ONE, TWO, False),
    "wrong between": (TWO, ONE, False),
    "with covariates": (ONE + "\nf ~ x", ONE + "\nf ~ w", False),
    "with missing values": (ONE, ONE + " + z", True),
}
