"""Short ways to fit a model and to compare posteriors."""

from pathlib import Path

import numpy as np
import pandas as pd

import semstan

HOLZINGER = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9\n"
DEMOCRACY = """
industry =~ x1 + x2 + x3
early =~ y1 + y2 + y3 + y4
late =~ y5 + y6 + y7 + y8
early ~ industry
late ~ early + industry
y1 ~~ y5; y2 ~~ y4 + y6; y3 ~~ y7; y8 ~~ y4 + y6
"""


def democracy():
    return pd.read_csv(Path(__file__).parents[1] / "examples" / "data" / "political_democracy.csv")


def fitted(model, data, **options):
    return semstan.fit(model, data, **({"seed": 1, "progress": False} | options))


def by_row(fit, standardized=False):
    """The free and defined rows' estimates, under their names."""
    table = fit.estimates(standardized=standardized)
    spec = fit.model.spec
    names = [spec.row_name(row) for row in spec.rows if not row.hidden] + [one.name for one in spec.definitions]
    return table.set_axis(names).query("free or op == ':='")


def assert_same_posterior(first, second, standardized=False, rows=None):
    """Means and widths of intervals within Monte Carlo error."""
    a, b = (by_row(fit, standardized).query("sd > 1e-9") for fit in (first, second))
    a = a if rows is None else a.query(rows)
    b = b.loc[a.index]
    z = (a["mean"] - b["mean"]) / np.sqrt(a.sd**2 / a.ess_bulk + b.sd**2 / b.ess_bulk)
    assert z.abs().max() < 4.5, z.abs().nlargest(3)
    widths = (a.upper - a.lower) / (b.upper - b.lower)
    allowed = np.maximum(0.25, 4.5 * np.sqrt(1 / a.ess_tail + 1 / b.ess_tail))
    assert (np.log(widths).abs() < allowed).all(), widths.sort_values()


def assert_recovers(fit, truth):
    """No true value far out in its posterior, and most of them well inside."""
    table = by_row(fit)
    table = table[table.index.isin(list(truth))]
    z = ((table["median"] - pd.Series(truth)[table.index]) / table.sd).abs()
    assert len(z) >= fit.model.n_parameters * 0.8
    assert z.max() < 4 and z.median() < 1.3, z.nlargest(3)
    assert table.r_hat.max() < 1.05
