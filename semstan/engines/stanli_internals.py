"""All that semstan takes from stanli beyond its public interface. The bound on its version keeps these in place."""

import ctypes
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.engines.loading import stanli

_DOUBLES = ctypes.POINTER(ctypes.c_double)


def column_names(model: Any) -> list[str]:
    """Of a whole draw. The public `constrained_names` lacks the transformed parameters."""
    return model._column_names()[0]


def write_draw(model: Any, point: Floats, draw: Floats) -> bool:
    """Fill `draw` from an unconstrained point, unless Stan rejects it. No public call does that."""
    return stanli._lib.stanli_wa_row(model._m, point.ctypes.data_as(_DOUBLES), draw.ctypes.data_as(_DOUBLES)) == 0


def r_hat_and_ess(draws: Floats) -> Floats:
    """Stan's R-hat, bulk ESS and tail ESS of chain × draw × column, which stanli gives only for a `Fit`.

    ArviZ computes them as fast, but takes 1.2 s to import, which is four times a whole fit of a factor model.
    """
    names = [f"column{index}" for index in range(draws.shape[2])]
    summary = stanli.Fit(names, draws, sampler_stats=None, max_depth=0, seed=0).summary()
    return np.array([summary.r_hat, summary.ess_bulk, summary.ess_tail])
