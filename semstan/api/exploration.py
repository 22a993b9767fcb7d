"""Exploratory factor analyses of the same items, with each number of factors in turn."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import SAMPLING_DEFAULTS, Model
from semstan.errors import SemstanError, whole
from semstan.ir.exploratory import SALIENT, most_factors, too_many_factors
from semstan.ir.text import quoted
from semstan.ir.turning import loading_rows
from semstan.language.options import require_known
from semstan.output.document import Block, Document, Paragraph, Section, Summarized, Table, number
from semstan.results.checks.comparison import comparison
from semstan.results.quantities import unused

USUAL_MOST = 5  # factors, unless the items identify fewer
ENOUGH_ITEMS = 3  # a factor is usually taken seriously with so many salient loadings
DIGITS = {
    "parameters": 0, "elpd": 1, "elpd_diff": 1, "dse": 1, "high_k": 0, "ppp": 3, "BRMSEA": 3, "BCFI": 3, "BTLI": 3,
    "SRMR": 3, "fewest_items": 0, "r_hat": 3,
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class FactorComparison(Summarized):
    """`table` has a row for each of `fits`, by its number of factors. `elpd_diff` and `dse` are against the best.

    `fewest_items` counts the standardized loadings beyond 0.3 of the factor that has the fewest.
    """

    table: pd.DataFrame
    fits: dict[int, Fit]
    notes: tuple[str, ...]

    def summary(self) -> Document:
        shown = [name for name in DIGITS if name in self.table]
        rows = [[str(count), *(number(row[key], DIGITS[key]) for key in shown)] for count, row in self.table.iterrows()]
        blocks: list[Block] = [Table(["factors", *shown], rows), *map(Paragraph, self.notes)]
        return Document.of([Section("Number of factors", blocks)])


def compare_factors(
    data: Any, items: Iterable[str], factors: Iterable[int] | int | None = None, **options: Any
) -> FactorComparison:
    """Fit an exploratory model for each number of `factors`: by default 1 to 5, as far as the items identify them.

    The factors are called f1, f2, ... The options are those of `fit`.
    """
    require_known(options, SAMPLING_DEFAULTS)
    sampling = {name: options.pop(name) for name in SAMPLING_DEFAULTS if name in options}
    if sampling.get("prior_only"):
        raise SemstanError("compare_factors compares posteriors. Drop prior_only=True.")
    if options.get("cluster") is not None:
        raise SemstanError("compare_factors has one level. For two, write efa() blocks under level: and use compare().")
    names = _items(items)
    models = {count: Model(_text(names, count), data, **options) for count in _counts(factors, names)}
    fits = {count: model.sample(**sampling) for count, model in models.items()}
    table = pd.DataFrame({"parameters": {count: model.n_parameters for count, model in models.items()}})
    notes = []
    if next(iter(models.values())).datasets[0].from_moments:
        notes.append("Cross-validation is left out, since it needs the rows of data.")
    elif len(fits) > 1:
        found = comparison({str(count): fit.fitted for count, fit in fits.items()}).rename(index=int)
        table = table.join(found.drop(columns=["weight", "p_worse"]))
    table = table.join(pd.DataFrame.from_dict({count: _figures(fit) for count, fit in fits.items()}, orient="index"))
    return FactorComparison(table.rename_axis("factors"), fits, (*notes, *_cautions(table)))


def _items(items: Any) -> tuple[str, ...]:
    names = tuple(items) if isinstance(items, Iterable) and not isinstance(items, str) else ()
    if not names or not all(isinstance(name, str) and name for name in names):
        raise SemstanError(f'items takes a list of columns\' names, such as ["x1", "x2", "x3"], not {items!r:.80}.')
    for name in (name for place, name in enumerate(names) if name in names[:place]):
        raise SemstanError(f"items lists {name} twice.")
    return names


def _counts(factors: Any, items: tuple[str, ...]) -> list[int]:
    most = most_factors(len(items))
    if factors is None:
        factors = range(1, max(min(USUAL_MOST, most), 1) + 1)
    listed = factors if isinstance(factors, Iterable) and not isinstance(factors, str) else [factors]
    if not (counts := sorted({whole("factors", count) for count in listed})):
        raise SemstanError("factors is empty. Give the numbers to compare, such as range(1, 6).")
    if counts[-1] > most:
        raise SemstanError(too_many_factors(counts[-1], items))
    return counts


def _text(items: tuple[str, ...], count: int) -> str:
    factors = (f'efa("block")*{unused(f"f{number}", items)}' for number in range(1, count + 1))
    return f"{' + '.join(factors)} =~ {' + '.join(map(quoted, items))}"


def _figures(fit: Fit) -> dict[str, Any]:
    spec, figures = fit.model.spec, dict[str, Any](ppp=float(fit.ppp()))
    with suppress(SemstanError):  # the indices are given only where they are valid
        figures |= {str(name): mean for name, mean in fit.fit_indices()["mean"].items()}
    medians = np.median(fit.fitted.values(standardized=True), axis=(0, 1))
    salient = ((np.abs(medians[loading_rows(spec, block)]) > SALIENT).sum(axis=0) for block in spec.exploratory)
    figures["fewest_items"] = int(min(counts.min() for counts in salient))
    return figures | {"r_hat": fit.diagnostics.max_r_hat, "converged": fit.diagnostics.converged}


def _cautions(table: pd.DataFrame) -> Iterator[str]:
    def listed(rows: "pd.Series[bool]") -> str:
        return ", ".join(map(str, table.index[rows]))

    if thin := listed((table["fewest_items"] < ENOUGH_ITEMS) & (table.index > 1)):
        yield (
            f"With {thin} factors, one has fewer than {ENOUGH_ITEMS} standardized loadings beyond {SALIENT}. That "
            "suggests too many factors, or a residual covariance in place of one."
        )
    if failed := listed(~table["converged"]):
        yield (
            f"With {failed} factors the chains have not converged, as is common when the data have fewer. Take such a "
            "row as rough, and do not report its loadings. Each fit's diagnostics say more."
        )
