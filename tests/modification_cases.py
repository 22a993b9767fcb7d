"""The models of `lavaan_modifications.json`, which has what lavaan 0.7-2 gave for these data.

Its `estimates` are from `sem`, and its `tests` from `modindices` and, for equalities, `lavTestScore`, with the expected
information. Ordinal items had `parameterization="theta"`, and missing values `missing="ml"`.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from fitting import DEMOCRACY, HOLZINGER, democracy
from made_up_fits import SCHOOLS

import semstan
from semstan.api.fit import Fit
from semstan.inference.posterior import Posterior
from semstan.ir.values import complete

TESTS = [f"x{number}" for number in range(1, 10)]
SCALAR = {"group": "school", "group_equal": ["loadings", "intercepts"]}
TWO_LEVELS = """
level: 1
  f =~ a + b + c + d + e
  f ~ x
level: 2
  g =~ a + b + c + d + e + z
  g ~ w
"""


def with_missing(frame, names):
    return frame.assign(**frame[names].mask(np.random.default_rng(1).random((len(frame), len(names))) < 0.15))


def cut(names, shares):
    return SCHOOLS.assign(**{name: np.digitize(SCHOOLS[name], SCHOOLS[name].quantile(shares)) for name in names})


def clustered(clusters=120):
    """`a` and `b` covary within clusters, `c` depends on `x`, and `d` and `e` covary between."""
    rng = np.random.default_rng(2)
    cluster = np.repeat(np.arange(clusters), rng.integers(2, 9, clusters))
    (x, f, pair, *own), (w, g, both, z, *parts) = rng.normal(size=(8, len(cluster))), rng.normal(size=(9, clusters))
    f, g = f + 0.5 * x, g + 0.5 * w
    added = 0.6 * pair, 0.6 * pair, 0.3 * x, 0.7 * both[cluster], 0.7 * both[cluster]
    items = {name: f + own[i] + (0.7 * g + 0.7 * parts[i])[cluster] + added[i] for i, name in enumerate("abcde")}
    return pd.DataFrame(items | {"x": x, "w": w[cluster], "z": (g + z)[cluster], "id": cluster})


def curves():
    rng = np.random.default_rng(3)
    level, slope, *noise = rng.normal(size=(7, 250))
    return pd.DataFrame({f"t{t}": level + (1 + slope / 2) * t**0.9 + noise[t] * (1 + t / 8) for t in range(5)})


CASES = {
    "factors": (HOLZINGER, SCHOOLS, {}),
    "structural": (DEMOCRACY.replace("y2 +", "a*y2 +").replace("+ y6 + y7", "+ a*y6 + y7"), democracy(), {}),
    "paths": ("x4 ~ x1 + ageyr; x5 ~ x4; x6 ~ x5 + sex; x9 ~ x1 + x6", SCHOOLS, {}),
    "covariates": (HOLZINGER + "visual + textual + speed ~ ageyr + sex", SCHOOLS, {}),
    "second order": (HOLZINGER + "g =~ visual + textual + speed", SCHOOLS, {"identification": "standardized"}),
    "constraints": (
        "f =~ x1 + a*x2 + b*x3; g =~ x4 + c*x5 + d*x6; f ~~ e*g; a + b == 1.6; c == d; e == 0.5*a^2",
        SCHOOLS,
        {},
    ),
    "scalar": (HOLZINGER, SCHOOLS, SCALAR),
    "missing": (HOLZINGER, with_missing(SCHOOLS, TESTS), {}),
    "moments": (HOLZINGER, semstan.Moments(SCHOOLS[TESTS][:156].cov(), 156, mean=SCHOOLS[TESTS][:156].mean()), {}),
    "growth": (
        "i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3 + 1*t4; s =~ 0*t0 + 1*t1 + 2*t2 + 3*t3 + 4*t4\n"
        + "; ".join(f"t{t} ~~ v*t{t}" for t in range(2)),
        curves(),
        {"kind": "growth"},
    ),
    "two levels": (TWO_LEVELS, clustered(), {"cluster": "id"}),
    "ordinal": (HOLZINGER, cut(TESTS, [0.2, 0.5, 0.8]), {"ordered": TESTS}),
    "mixed": (HOLZINGER + "visual + textual + speed ~ ageyr", cut(TESTS[:6], [0.3, 0.7]), {"ordered": TESTS[:6]}),
    "ordinal groups": (
        HOLZINGER,
        cut(TESTS, [0.25, 0.5, 0.75]),
        {"ordered": TESTS, "group": "school", "group_equal": ["thresholds", "loadings"]},
    ),
}


def lavaan(case, part):
    stored = json.loads(Path(__file__).with_name("lavaan_modifications.json").read_text())[case][part]
    return pd.Series(stored) if part == "estimates" else pd.DataFrame.from_dict(stored, "index", columns=["mi", "epc"])


def by_name(table):
    """Indexed as the stored tests are."""
    sides = [sorted((row.lhs, row.rhs)) if row.op == "~~" else (row.lhs, row.rhs) for row in table.itertuples()]
    places = table[[name for name in ("group", "level") if name in table]].astype(str).to_numpy()
    keys = zip(sides, table["op"], places, strict=True)
    return table.set_axis(
        [" ".join([lhs, op, rhs, *place]).replace("  ", " ").strip() for (lhs, rhs), op, place in keys]
    )


@cache
def at_lavaans_estimates(case, moved=0.0):
    """A fit whose draws are all there, or each but the intercepts about so much of itself away."""
    text, data, options = CASES[case]
    model, estimates, rng = semstan.Model(text, data, **options), lavaan(case, "estimates"), np.random.default_rng(4)
    table = by_name(model.parameters.dropna(axis=1, how="all"))
    numbers = [row.parameter for row in model.spec.rows if not row.hidden]
    estimates *= 1 + moved * rng.normal(size=len(estimates)) * ~estimates.index.str.contains("~1")
    return at(model, {n: estimates[key] for n, key in zip(numbers, table.index, strict=True) if n is not None})


def at(model, parameters):
    values = np.tile(complete(model.spec, parameters), (2 * len(model.datasets), 2, 1))
    return Fit(model, Posterior(values, {}, None, 1, "stanli", 0, 0.0), "")
