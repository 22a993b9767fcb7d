"""Exploratory factor analyses of the same items, with each number of factors in turn."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import Model
from semstan.api.selection import (
    NO_ROWS,
    ComparedCounts,
    checked_counts,
    compared,
    counts_where,
    mean_indices,
    not_converged,
    taken_for_sampling,
)
from semstan.errors import SemstanError
from semstan.ir.exploratory import SALIENT, most_factors, too_many_factors
from semstan.ir.text import quoted
from semstan.ir.turning import loading_rows
from semstan.results.checks.indices import ppp_if_any
from semstan.results.quantities import unused

USUAL_MOST = 5  # factors, unless the items identify fewer
ENOUGH_ITEMS = 3  # a factor is usually taken seriously with so many salient loadings


class FactorComparison(ComparedCounts):
    """`table` has a row for each of `fits`, by its number of factors. `elpd_diff` and `dse` are against the best.

    `fewest_items` counts the standardized loadings beyond 0.3 of the factor that has the fewest.
    """

    digits: ClassVar = {"BRMSEA": 3, "BCFI": 3, "BTLI": 3, "SRMR": 3, "fewest_items": 0}


def compare_factors(
    data: Any, items: Iterable[str], factors: Iterable[int] | int | None = None, **options: Any
) -> FactorComparison:
    """Fit an exploratory model for each number of `factors`: by default 1 to 5, as far as the items identify them.

    The factors are called f1, f2, ... The options are those of `fit`.
    """
    sampling = taken_for_sampling("factors", options)
    if options.get("cluster") is not None:
        raise SemstanError("compare_factors has one level. For two, write efa() blocks under level: and use compare().")
    names = _items(items)
    models = {count: Model(_text(names, count), data, **options) for count in _counts(factors, names)}
    fits = {count: model.sample(**sampling) for count, model in models.items()}
    table, notes = compared("factors", fits, _figures), []
    if next(iter(models.values())).datasets[0].from_moments:
        notes.append(NO_ROWS)
    return FactorComparison(table, fits, (*notes, *_cautions(table)))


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
    if (counts := checked_counts("factors", factors))[-1] > most:
        raise SemstanError(too_many_factors(counts[-1], items))
    return counts


def _text(items: tuple[str, ...], count: int) -> str:
    factors = (f'efa("block")*{unused(f"f{number}", items)}' for number in range(1, count + 1))
    return f"{' + '.join(factors)} =~ {' + '.join(map(quoted, items))}"


def _figures(fit: Fit) -> dict[str, Any]:
    spec, figures = fit.model.spec, dict[str, Any](ppp=ppp_if_any(fit.fitted))
    figures |= mean_indices(fit)[0]
    medians = np.median(fit.fitted.values(standardized=True), axis=(0, 1))
    salient = ((np.abs(medians[loading_rows(spec, block)]) > SALIENT).sum(axis=0) for block in spec.exploratory)
    figures["fewest_items"] = int(min(counts.min() for counts in salient))
    return figures


def _cautions(table: pd.DataFrame) -> Iterator[str]:
    if thin := counts_where((table["fewest_items"] < ENOUGH_ITEMS) & (table.index > 1)):
        yield (
            f"With {thin} factors, one has fewer than {ENOUGH_ITEMS} standardized loadings beyond {SALIENT}. That "
            "suggests too many factors, or a residual covariance in place of one."
        )
    yield from not_converged(table, "loadings")
