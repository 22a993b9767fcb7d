"""Tables as CSV or xlsx, in which text such as `=~` is never taken for a formula."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.output.classes import has_classes
from semstan.output.files import PathLike, replacing, table_format
from semstan.results.classes.membership import class_sizes
from semstan.results.classes.profiles import class_profiles
from semstan.results.edits import has_changed
from semstan.results.estimates import estimates
from semstan.results.fitted import Fitted
from semstan.results.icc import icc
from semstan.results.implied import r_squared
from semstan.results.intervals import COLUMNS

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

type Table = pd.DataFrame | pd.Series


def write_table(table: Table | Mapping[str, Table], path: PathLike) -> None:
    """Write a frame to .csv or .xlsx, or several to the sheets of an .xlsx file.

    CSV has no types, so there a cell that a spreadsheet would run starts with an apostrophe.
    """
    tables = table if isinstance(table, Mapping) else {"table": table}
    if not tables or not all(isinstance(each, pd.DataFrame | pd.Series) for each in tables.values()):
        raise SemstanError("write_table takes a pandas frame or series, or a mapping from sheet names to those.")
    suffix = table_format(path)
    if suffix == "csv" and len(tables) != 1:
        raise SemstanError("A CSV file holds one table. Use .xlsx for several.")
    flat = {name: _flat(pd.DataFrame(each)) for name, each in tables.items()}
    with replacing(path) as scratch:
        (_write_csv if suffix == "csv" else _write_xlsx)(flat, scratch)


def save_tables(fit: Fitted, priors: pd.DataFrame, path: PathLike, prob: float) -> None:
    if has_changed(fit.posterior, Change.LIKELIHOOD):
        write_table({"estimates": estimates(fit, False, prob, mode=False)}, path)
        return
    raw, standardized = (estimates(fit, scaled, prob, mode=False) for scaled in (False, True))
    if table_format(path) == "csv":
        write_table(raw.join(standardized[COLUMNS].add_prefix("std_")), path)
        return
    derived = {"r_squared": r_squared(fit, prob)}
    with suppress(SemstanError):  # the model has none
        derived["icc"] = icc(fit, prob)
    if has_classes(fit):
        derived |= {"class_sizes": class_sizes(fit, prob), "class_profiles": class_profiles(fit, None, prob)}
    write_table({"estimates": raw, "standardized": standardized, **derived, "priors": priors}, path)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """One row of headers, and the index as columns unless it only counts rows."""
    counts_rows = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
    table = table.set_axis([" ".join(map(str, name)) if isinstance(name, tuple) else name for name in table], axis=1)
    return table.reset_index(drop=counts_rows, allow_duplicates=True)


def _write_csv(tables: Mapping[str, pd.DataFrame], path: Path) -> None:
    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell

    (table,) = tables.values()
    # The byte order mark is what makes Excel read accents rightly.
    table.astype(object).map(inert).rename(columns=inert).to_csv(path, index=False, encoding="utf-8-sig")


def _write_xlsx(tables: Mapping[str, pd.DataFrame], path: Path) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    # Closing a writer that has no sheet yet raises an error of its own, so the file is opened apart from it.
    with path.open("wb") as file:
        writer = pd.ExcelWriter(file, engine="openpyxl")
        for name, table in tables.items():
            try:
                table.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
            except (ValueError, IllegalCharacterError) as error:
                raise SemstanError(f"An xlsx file can't hold the sheet {name!r}: {error}") from error
            for cell in (cell for row in writer.sheets[name].iter_rows() for cell in row):
                if isinstance(cell.value, str):
                    cell.data_type = "s"
        writer.close()
