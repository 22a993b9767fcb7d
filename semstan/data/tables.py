"""What the user passes as a table, or as a list of imputed ones, as one frame."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from semstan.data.column import Codebook, as_text
from semstan.data.moments import Moments
from semstan.data.selection import Selection
from semstan.errors import SemstanError


def is_table(item: Any) -> bool:
    """As opposed to one row of a table."""
    if isinstance(item, Mapping):
        return all(isinstance(column, list | np.ndarray | pd.Series) for column in item.values())
    return isinstance(item, str | os.PathLike | Moments) or len(getattr(item, "shape", ())) == 2


def table(data: Any, selection: Selection) -> tuple[pd.DataFrame, Codebook]:
    if isinstance(data, str | os.PathLike):
        from semstan.data.files.tables import read_table

        frame, codebook = read_table(data, selection)
    else:
        frame = _frame(data)
        names = [name if isinstance(name, str) else as_text(name) for name in frame.columns]
        frame, codebook = frame.set_axis(names, axis="columns").iloc[:, selection.places(names)], Codebook(tuple(names))
    if not codebook.columns or (frame.empty and len(frame.columns)):
        raise SemstanError(f"The data have no {'rows' if codebook.columns else 'columns'}.")
    return frame, codebook


def _frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data  # pandas copies on write, so later changes to it stay with the user
    try:
        return data.to_pandas() if hasattr(data, "to_pandas") else pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise SemstanError(
            "The data must be a table, a file's path, a list of imputed tables, semstan.Moments, or a dict of Moments "
            f"by group. Pandas makes no table of this {type(data).__name__}: {error}"
        ) from None


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    first = frames[0]
    for number, frame in enumerate(frames[1:], 2):
        ours, theirs = Counter(first.columns), Counter(frame.columns)
        if odd := [*(ours - theirs), *(theirs - ours)]:
            raise SemstanError(f"Imputed frames must have the same columns, but 1 and {number} differ in {odd[0]}.")
        if len(frame) != len(first):
            raise SemstanError(
                f"Imputed frames must have the same rows, but frame 1 has {len(first)} and {number} has {len(frame)}."
            )
        if not frame.index.equals(first.index) and frame.index.isin(first.index).any():
            raise SemstanError(
                f"Imputed frames must have the same rows in the same order, but the index of frame {number} differs "
                "from that of frame 1."
            )
        if first.columns.has_duplicates and not frame.columns.equals(first.columns):
            raise SemstanError(f"The data have several columns called {ours.most_common(1)[0][0]}. Rename them.")
    if len(frames) == 1:
        return first
    stacked = pd.concat(frames, ignore_index=True)
    for name, before, after in zip(first.columns, first.dtypes, stacked.dtypes, strict=True):
        if isinstance(before, pd.CategoricalDtype) and before != after:
            raise SemstanError(f"The imputed frames declare different categories for {name}. Give them the same.")
    return stacked
