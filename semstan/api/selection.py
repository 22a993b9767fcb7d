"""Models that differ in one number, of factors or of classes, fitted in turn and compared."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import SAMPLING_DEFAULTS, Model, pop_sampling
from semstan.errors import SemstanError, whole
from semstan.language.options import require_known
from semstan.output.document import Block, Document, Paragraph, Section, Summarized, Table, number
from semstan.results.checks.comparison import comparison

DIGITS = {"parameters": 0, "elpd": 1, "elpd_diff": 1, "dse": 1, "high_k": 0, "ppp": 3}
NO_ROWS = "Cross-validation is left out, since it needs the rows of data."


@dataclass(frozen=True, eq=False, repr=False)
class ComparedCounts(Summarized):
    """The index of `table` is named for what is counted. `digits` lists the further columns that are printed."""

    table: pd.DataFrame
    fits: dict[int, Fit]
    notes: tuple[str, ...]

    digits: ClassVar[Mapping[str, int]] = {}

    def summary(self) -> Document:
        counted, digits = str(self.table.index.name), {**DIGITS, **self.digits, "r_hat": 3}
        shown = [name for name in digits if name in self.table]
        rows = [[str(count), *(number(row[key], digits[key]) for key in shown)] for count, row in self.table.iterrows()]
        blocks: list[Block] = [Table([counted, *shown], rows), *map(Paragraph, self.notes)]
        return Document.of([Section(f"Number of {counted}", blocks)])


def taken_for_sampling(counted: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options of `sample`, which leave `options`."""
    require_known(options, SAMPLING_DEFAULTS)
    sampling = pop_sampling(options)
    if sampling.get("prior_only"):
        raise SemstanError(f"compare_{counted} compares posteriors. Drop prior_only=True.")
    return sampling


def checked_counts(counted: str, given: Any) -> list[int]:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not (counts := sorted({whole(counted, count) for count in listed})):
        raise SemstanError(f"{counted} is empty. Give the numbers to compare, such as range(1, 6).")
    return counts


def compared(counted: str, fits: Mapping[int, Fit[Model]], figures: Callable[[Fit], dict[str, Any]]) -> pd.DataFrame:
    """A row for each fit: its size, its cross-validation if it has rows, its own `figures`, and its convergence."""
    table = pd.DataFrame({"parameters": {count: fit.model.n_parameters for count, fit in fits.items()}})
    if len(fits) > 1 and not next(iter(fits.values())).model.datasets[0].from_moments:
        found = comparison({str(count): fit.fitted for count, fit in fits.items()}).rename(index=int)
        table = table.join(found.drop(columns=["weight", "p_worse"]))
    rows = {
        count: figures(fit) | {"r_hat": fit.diagnostics.max_r_hat, "converged": fit.diagnostics.converged}
        for count, fit in fits.items()
    }
    return table.join(pd.DataFrame.from_dict(rows, orient="index")).rename_axis(counted)


def mean_indices(fit: Fit) -> tuple[dict[str, float], list[str]]:
    """The posterior means of the fit indices, and the cautions on them. Where they aren't valid there are none."""
    try:
        indices = fit.fit_indices()
    except SemstanError:
        return {}, []
    return {str(name): mean for name, mean in indices["mean"].items()}, list(indices.attrs.get("notes", ()))


def counts_where(rows: "pd.Series[bool]") -> str:
    return ", ".join(map(str, rows.index[rows]))


def not_converged(table: pd.DataFrame, estimates: str) -> list[str]:
    if not (failed := counts_where(~table["converged"])):
        return []
    return [
        f"With {failed} {table.index.name} the chains have not converged, as is common when the data have fewer. Take "
        f"such a row as rough, and do not report its {estimates}. Each fit's diagnostics say more."
    ]
