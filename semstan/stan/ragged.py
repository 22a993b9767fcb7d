"""Ragged arrays as Stan takes them: the pieces end to end, with the first and last index of each."""

from collections.abc import Sequence

import numpy as np

from semstan.arrays import Floats, Ints


def runs(name: str, lengths: Sequence[int] | Ints) -> dict[str, Ints]:
    """Where each piece begins and ends, counted from 1."""
    ends = np.cumsum(lengths, dtype=np.intp)
    return {f"{name}_from": ends - np.array(lengths, dtype=np.intp) + 1, f"{name}_to": ends}


def stack(tables: Sequence[Floats], width: int) -> Floats:
    return np.concatenate([np.empty((0, width)), *tables])
