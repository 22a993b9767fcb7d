"""Fits whose draws are chosen rather than sampled, so that what follows from them can be worked out by hand."""

from pathlib import Path

import numpy as np
import pandas as pd

import semstan
from semstan.api.fit import Fit
from semstan.inference.posterior import Posterior
from semstan.ir.values import complete
from semstan.language.names import Names

SCHOOLS = pd.read_csv(Path(__file__).parents[1] / "examples" / "data" / "holzinger_swineford.csv")
TWO_FACTORS = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6"


def noise(names, rows=120, seed=0):
    """Standard normal columns, with `g` for two groups and `c` for twelve clusters."""
    names = names.split() if isinstance(names, str) else names
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=names)
    return frame.assign(g=np.repeat(["a", "b"], rows // 2), c=np.repeat(np.arange(12), rows // 12))


def _usual(row):
    if row.op == "|":
        return int(row.rhs[1:]) - 2.0 if row.is_threshold else 5.0
    return 1.0 if row.is_variance else {"=~": 0.8, "~": 0.4, "~~": 0.2, "~1": 0.5, ":~": 0.1}[row.op]


def made_up(text, data, values=None, sd=0.0, chains=4, draws=None, posterior=None, **options):
    """`values` maps names to a number, around which there is noise of `sd`, or to the draws themselves."""
    model = semstan.Model(text, data, **options)
    spec, rng = model.spec, np.random.default_rng(1)
    shape = chains, draws or (250 if sd else 10)
    centres = {number: _usual(spec.rows[rows[0]]) for number, rows in spec.holders.items()}
    for name, value in (values or {}).items():
        centres |= {spec.rows[index].parameter: value for index in Names(spec).select(name)}
    drawn = {
        number: value if np.ndim(value) else value + sd * rng.normal(size=shape) for number, value in centres.items()
    }
    stats = {"energy": rng.normal(size=shape), "diverging": np.zeros(shape, bool), "tree_depth": np.full(shape, 3)}
    mode = complete(spec, {number: np.mean(value) for number, value in centres.items()})
    usual = {"sample_stats": stats, "mode": mode, "seed": 7, "backend": "stanli", "warmup": 100, "seconds": 0.5}
    return Fit(model, Posterior(complete(spec, drawn), **usual | (posterior or {})), model.stan_code)


def medians(table):
    """A table of estimates as {"f =~ x2": median}, for a model with one group and one level."""
    return dict(zip((table.lhs + " " + table.op + " " + table.rhs).str.strip(), table["median"], strict=True))
