"""The result of leave-one-out cross-validation, and how it prints."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from semstan.arrays import Floats
from semstan.errors import counted
from semstan.results.checks.units import OCCASION

USUAL_DRAWS = 500  # at least, by default, unless clusters hold integrals that are too costly for that
OBSERVATION = "observation"  # an element of an edited program's log_lik that is not known to be a row of the data


@dataclass(kw_only=True, repr=False)
class Loo(ELPDDataLOO):
    """ArviZ's result. `pointwise` has `elpd p pareto_k error` for each `unit`: a row, or a cluster of some level.

    `error` is that of integrating out the latent variables, and 0 where that is exact. So is `integration_error`, its
    sum: on the safe side, since errors of either sign are added up. `pareto_k` is NaN where nothing needed smoothing.
    `monte_carlo_error` is about the standard error that the draws leave in `elpd`.

    Under a survey design (`by_psu`) whole PSUs are left out, the units' figures are weighted, and `se` is the design's.
    """

    unit: str
    pointwise: pd.DataFrame
    integration_error: float
    monte_carlo_error: float
    by_psu: bool = False

    def __str__(self) -> str:
        # A column's name has no plural.
        noun = self.unit if self.unit in ("row", "cluster", OBSERVATION, OCCASION) else "unit"
        k, units = self.pointwise["pareto_k"], counted(self.n_data_points, noun)
        left = "PSU" if self.by_psu else self.unit
        lines = [
            f"Leave-one-{left}-out cross-validation of {units}, from {self.n_samples:,} draws.",
            f"  elpd {self.elpd:.2f} (SE {self.se:.2f}); {self.p:.1f} effective parameters.",
            f"  The Monte Carlo error of elpd is about {self.monte_carlo_error:.2f}.",
        ]
        if self.unit == OCCASION:
            lines.append("  Each is predicted from all the others, later ones too. So this is no test of forecasts.")
        if self.integration_error:
            lines.append(
                f"  Integrating out the latent variables adds an error of at most {self.integration_error:.2g}."
            )
        if self.by_psu:
            return "\n".join([*lines, "  It is to first order, and has no Pareto k. The SE is that of the design."])
        if even := int(k.isna().sum()):
            lines.append(f"  The weights of {counted(even, noun)} are nearly equal, and need no Pareto k.")
        if even == len(k):
            return "\n".join(lines)
        if not self.warning:
            return "\n".join([*lines, f"  Every Pareto k is below {self.good_k:.2f}."])
        worst = ", ".join(f"{name} ({value:.2f})" for name, value in k[k > self.good_k].nlargest(5).items())
        lines.append(
            f"  Pareto k is above {self.good_k:.2f} for {counted(int((k > self.good_k).sum()), noun)}, so elpd "
            f"may be too high. The most influential: {worst}."
        )
        if self.n_samples < USUAL_DRAWS:
            lines.append(
                f"  So few draws give a rough Pareto k. Try loo(draws={2 * USUAL_DRAWS}), if the fit has as many."
            )
        return "\n".join(lines)


def pooled_loo(each: Floats, ids: pd.Index, unit: str, count: int) -> Loo:
    """From frames × units × (elpd, p, k, share of the Monte Carlo variance, error of integration)."""
    elpd, p, _, variance, error = each.mean(axis=0).T
    table = pd.DataFrame({"elpd": elpd, "p": p, "pareto_k": np.fmax.reduce(each[..., 2]), "error": error}, ids)
    good_k = min(1 - 1 / np.log10(count), 0.7)
    return Loo(
        elpd=table["elpd"].sum(),
        se=np.sqrt(len(table) * table["elpd"].var()),
        p=table["p"].sum(),
        n_samples=count,
        n_data_points=len(table),
        scale="log",
        warning=bool((table["pareto_k"] > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(table["elpd"].to_numpy(), dims=unit),
        pareto_k=xr.DataArray(table["pareto_k"].to_numpy(), dims=unit),
        unit=unit,
        pointwise=table,
        integration_error=table["error"].sum(),
        monte_carlo_error=float(np.sqrt(variance.sum() / len(each))),
    )
