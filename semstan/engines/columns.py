"""Stan's flat output columns as arrays of their declared shapes."""

import math
from collections.abc import Sequence

import numpy as np

from semstan.arrays import Floats
from semstan.engines.interface import Draws, EngineError

type Shapes = dict[str, tuple[int, ...]]

_TO_DOTS = str.maketrans("[,", "..", "]")
_STATISTICS = {
    "lp__": ("lp", np.float64),
    "accept_stat__": ("acceptance_rate", np.float64),
    "stepsize__": ("step_size", np.float64),
    "treedepth__": ("tree_depth", np.int64),
    "n_leapfrog__": ("n_steps", np.int64),
    "divergent__": ("diverging", np.bool_),
    "energy__": ("energy", np.float64),
}


def shapes_of(columns: Sequence[str]) -> Shapes:
    """Each variable's shape, from names such as `L[2,1]` or `L.2.1`. A variable of size zero has no column."""
    parts = (column.translate(_TO_DOTS).split(".") for column in columns)
    last_index = {name: index for name, *index in parts}
    return {name: tuple(map(int, index)) for name, index in last_index.items()}


def unflatten(shapes: Shapes, table: Floats) -> dict[str, Floats]:
    """Views of `table`, whose last axis holds the variables one after another, first index fastest."""
    lead = table.shape[:-1]
    variables, start = {}, 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        backwards = table[..., start:stop].reshape(lead + shape[::-1])
        variables[name] = backwards.transpose([*range(len(lead)), *reversed(range(len(lead), backwards.ndim))])
        start = stop
    return variables


def draws_from(shapes: Shapes, table: Floats, statistic_names: Sequence[str], statistics: Floats) -> Draws:
    """`table` and `statistics` are chain × draw × column."""
    if np.isnan(table[..., :1]).any():  # Stan blanks the whole draw, and goes on.
        raise EngineError("Stan could not compute the generated quantities of some draws.")
    by_name = dict(zip(statistic_names, np.moveaxis(statistics, -1, 0), strict=True))
    renamed = {ours: by_name[stans].astype(kind) for stans, (ours, kind) in _STATISTICS.items()}
    return Draws(unflatten(shapes, table), renamed)
