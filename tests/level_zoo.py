"""Simulated pupils in classes, schools and districts, crossed with raters, and models of three or more levels."""

# ruff: noqa: E501 (one model to a line)

from functools import cache

import numpy as np
import pandas as pd

import semstan

LEVEL_OF = {"c": "room", "w": "school", "r": "rater"}  # by a column's first letter


@cache
def _pupils(schools):
    rng = np.random.default_rng(1)
    school_of = np.repeat(np.arange(schools), rng.integers(1, 4, schools))
    room = rng.permutation(np.repeat(np.arange(len(school_of)), rng.integers(1, 6, len(school_of))))
    school, n = school_of[room], len(room)
    units = {"room": room, "school": school, "district": school // 2}
    units |= {"rater": rng.integers(4, size=n) * 2 + school // 2 % 2, "day": rng.integers(3, size=n)}

    def effect(level):
        return rng.normal(size=n)[units[level]]

    columns = {f"{stem}{item}": effect(level) for stem, level in LEVEL_OF.items() for item in (1, 2)}
    columns |= {"x": rng.normal(size=n), "z": rng.normal(size=n), "year": rng.uniform(1990, 2020, n)}
    factor = rng.normal(size=n) + 0.4 * columns["x"] + 0.6 * sum(map(effect, units))
    columns |= {f"y{item}": item + factor + 0.5 * sum(map(effect, units)) + rng.normal(size=n) for item in (1, 2, 3)}
    return pd.DataFrame(units | columns | {"site": np.array(["north", "south"])[school // 2 % 2]})


def pupils(missing=(), schools=12):
    frame, rng = _pupils(schools).copy(), np.random.default_rng(2)
    for name in missing:
        unit = frame[LEVEL_OF[name[0]]] if name[0] in LEVEL_OF else frame.index
        frame[name] = frame[name].mask((rng.random(len(frame)) < 0.25)[unit])
    return frame


def blocks(*texts):
    return "\n".join(f"level: {level}\n{text}" for level, text in enumerate(texts, 1))


FACTORS = [f"{name} =~ y1 + y2 + y3" for name in ("f", "g", "h")]
NO_RESIDUALS, ALONE, SLOPE = "\ny1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3", "y1 ~~ y1", 'y1 ~ rv("s")*x'
NESTED, FOUR, CROSSED = "school/room", "district/school/room", ["room", "rater"]
# name: text, cluster=, other options, columns with missing values
LEVEL_ZOO = {
    "three_levels": (blocks("y1 ~ x", "y1 ~ c1", "y1 ~ w1"), NESTED, {}, ()),
    "three_factors": (blocks(*FACTORS), NESTED, {}, ()),
    "singular": (blocks(FACTORS[0], FACTORS[1] + NO_RESIDUALS, FACTORS[2] + NO_RESIDUALS + "\nh ~ w1"), NESTED, {}, ("y1", "y3")),
    "three_level_slopes": (blocks(SLOPE + " + z", "y1 ~~ s\ns ~ c1", "y1 ~~ s"), NESTED, {}, ()),
    "slope_of_slope": (blocks(SLOPE, 'y1 ~~ s\ns ~ rv("t")*c1', "y1 + t ~ w1"), NESTED, {}, ("y1",)),
    "slope_of_rooms": (blocks("y1 ~ x", 'y1 ~ rv("t")*c1', "y1 ~~ t"), NESTED, {}, ()),
    "mediator": (blocks('y2 ~ x\ny1 ~ rv("s")*y2', "y1 ~ c2\nc2 ~ c1", "y1 ~~ s"), NESTED, {}, ()),
    "outcomes_above": (blocks("y1 + y2 ~ x", "y1 ~~ y2\nc1 ~ y1", "y1 + c1 ~ w2\nw1 ~ y1"), NESTED, {}, ("y2", "c1", "w1")),
    "missing_covariates": (blocks("y1 ~ x", "y1 ~ c1", "y1 ~ w1"), NESTED, {}, ("x", "c1", "w1")),
    "skipped_level": (blocks(SLOPE, "y1 ~~ 0*y1", "y1 ~~ s"), NESTED, {}, ()),
    "four_levels": (blocks("y1 + y2 ~ x", "y1 ~~ y2", ALONE, "y1 ~~ y2"), FOUR, {}, ()),
    "four_level_slopes": (blocks(SLOPE, "y1 ~~ s", ALONE, "y1 ~~ s"), FOUR, {}, ()),
    "level_groups": (blocks("y1 + y2 ~ x", "y1 ~~ c(0, NA)*y1\ny2 ~~ 0*y1", "y1 ~ y2"), NESTED, {"group": "site"}, ("y2",)),
    "crossed": (blocks("y1 ~ x", "y1 ~ c1", "y1 ~ r1"), CROSSED, {}, ()),
    "crossed_slopes": (blocks(SLOPE, "y1 ~~ s", "y1 ~~ s\nr1 ~ y1"), CROSSED, {}, ("y1", "r1")),
    "crossed_factors": (blocks(FACTORS[0], FACTORS[1] + NO_RESIDUALS, FACTORS[2]), ["day", "room"], {}, ("y2",)),
    "nested_and_crossed": (blocks(SLOPE, ALONE, "y1 ~~ s", ALONE, ALONE), [NESTED, "rater", "day"], {}, ()),
    "crossed_in_a_parent": (blocks("y1 ~ x", ALONE, ALONE, "y1 ~ w1"), [NESTED, "school/day"], {}, ()),
    "crossed_groups": (blocks("y1 ~ x", ALONE, ALONE), CROSSED, {"group": "site"}, ()),
}  # fmt: skip


def level_model(name, **overrides):
    text, cluster, options, missing = LEVEL_ZOO[name]
    return semstan.Model(text, pupils(missing), cluster=cluster, **options | overrides)
