"""Draws of any quantity as a table of means, SDs and central intervals."""

from numbers import Real

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.inference.convergence import varies

COLUMNS = ["mean", "median", "sd", "lower", "upper"]


def tails(prob: float) -> tuple[float, float]:
    """The quantiles that bound a central interval."""
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise SemstanError(f"prob must lie between 0 and 1, such as 0.95 for a 95% interval, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


def describe(draws: Floats, prob: float) -> pd.DataFrame:
    """A row for each entry of the last axis; every other axis counts draws."""
    flat = draws.reshape(int(np.prod(draws.shape[:-1])), draws.shape[-1])
    with np.errstate(invalid="ignore"):
        median, lower, upper = np.quantile(flat, (0.5, *tails(prob)), axis=0)
        mean = flat.mean(axis=0)
        sd = np.sqrt(np.square(flat - mean).sum(axis=0) / (len(flat) - 1))
    table = pd.DataFrame(np.column_stack([mean, median, sd, lower, upper]), columns=COLUMNS)
    constant = ~varies(flat[None])
    table.loc[constant, "mean"], table.loc[constant, "sd"] = median[constant], 0.0
    return table


def labelled(keys: list[dict[str, object]], draws: list[Floats], prob: float, columns: list[str]) -> pd.DataFrame:
    """`describe` for a list of quantities, each led by the `columns` of its key."""
    stacked = np.stack(np.broadcast_arrays(*draws), axis=-1) if draws else np.empty((1, 0))
    return with_prob(pd.DataFrame(keys, columns=columns).join(describe(stacked, prob)), prob)


def with_prob(table: pd.DataFrame, prob: float) -> pd.DataFrame:
    """So that a journal's table can say what its intervals are."""
    table.attrs["prob"] = prob
    return table
