"""The likelihood against which a program with pseudo-observations is checked. Only its variation over points counts."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.numerics.blocks import blocks
from semstan.numerics.integrand import integrands
from semstan.numerics.integration import integrate
from semstan.numerics.propagation.choice import block_sites
from semstan.numerics.propagation.integral import AT_ONCE, LONGEST_MOVE, Integral, Integrals

TOLERANCE = 1e-4  # of a row's quadrature; such estimates are far on the safe side
SETTLED_NEARBY = 2e-3  # the last move of a cavity, in its SDs
PROBED = 12  # the points at which the terms that the series leaves out are estimated


class Exact(NamedTuple):
    """`error` estimates the SD, over the points, of what `value` is off by."""

    value: Floats
    error: float


def exact_log_likelihood(spec: Spec, values: Floats, dataset: Dataset, nearby: bool = False) -> Exact:
    """Of all modelled variables, at each point. It has no random numbers, and so is smooth in the values.

    Differences between `nearby` points need cavities that have settled further.
    """
    settled = SETTLED_NEARBY if nearby else LONGEST_MOVE
    distinct, which = dataset.distinct_rows()
    copies = np.bincount(which, dataset.weights)
    probed = np.linspace(0, len(values), min(PROBED, len(values)), endpoint=False).astype(np.intp)
    order = np.concatenate([probed, np.setdiff1d(np.arange(len(values)), probed)])
    value, left_out, middle = np.zeros(len(values)), np.zeros((3, len(values))), values.mean(axis=0, keepdims=True)
    for units in blocks(spec, dataset.take(distinct)):
        if not (sites := block_sites(units)):
            for draws, integrand in integrands(units, values, {}, TOLERANCE):
                value[draws] += np.nan if units.is_sampled else integrate(integrand)[0] @ copies[units.places]
            continue
        for part in chunks(len(units), 1, AT_ONCE):
            integrals = Integrals(
                units.take(np.arange(len(units))[part]), sites, (), middle, TOLERANCE, settled=settled
            )
            weights = copies[integrals.units.places]
            for draws in integrals.runs(len(values)):
                found = Integral(integrals, values[order[draws]])
                value[order[draws]] += found.log_integral @ weights
                if draws.start < len(probed):
                    left_out[:, order[draws]] += found.next_terms @ weights
    usable = probed[np.isfinite(value[probed])]
    if len(usable) < 2:  # one value can't vary, but the error of several is then unknown
        return Exact(value, 0.0 if np.isfinite(value).sum() < 2 else np.inf)
    # Where the terms of fifth and sixth degree cancel, later ones need not.
    fifth, sixth, last = left_out[:, usable]
    return Exact(value, float(np.std([fifth + sixth + last, sixth], axis=1, ddof=1).max()))
