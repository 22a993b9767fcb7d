"""The option `missing_codes`: numbers that stand for a missing value."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from semstan.data.column import Column
from semstan.errors import SemstanError, did_you_mean
from semstan.options import Options


def codes_of(name: str, options: Options) -> Sequence[float] | None:
    """None if nothing was said about the column."""
    given = options.missing_codes
    if not isinstance(given, Mapping):
        return given
    return given.get(name)


def has_all_codes_listed(name: str, options: Options) -> bool:
    """Whether the user has said that the column has no other codes. One list for all columns may have missed some."""
    codes = codes_of(name, options)
    return codes is not None and (not codes or isinstance(options.missing_codes, Mapping))


def check_named(options: Options, columns: Sequence[str]) -> None:
    for name in options.missing_codes if isinstance(options.missing_codes, Mapping) else ():
        if name not in columns:
            hint = did_you_mean(name, columns)
            raise SemstanError(f"missing_codes names {name}, which is not a column of the data.{hint}")


def without(column: Column, codes: Sequence[float], options: Options) -> tuple[pd.Series, int] | None:
    """The column's values with the codes missing, and how many those were; None if it has none."""
    numbers, series = column.numerals, column.series
    if column.name == options.cluster and not isinstance(options.missing_codes, Mapping):
        highest = np.nanmax(numbers, where=~np.isin(numbers, codes), initial=0)
        codes = [code for code in codes if not 0 <= code <= 2 * highest]  # school 99 of 120 is a school
    stored = [*codes, *(float(np.float32(code)) for code in codes if abs(code) < 1e38)]  # as Stata has 99.9
    coded = np.isin(numbers, stored)
    if not coded.any():
        return None
    if column.is_declared:
        return series.cat.remove_categories(list(series[coded].unique())), int(coded.sum())
    # Long ids would lose digits as floats.
    return (series.convert_dtypes() if series.dtype.kind in "iu" else series).mask(coded), int(coded.sum())
