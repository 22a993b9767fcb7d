"""What a path diagram writes for each row of the table."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.grouping import grouped
from semstan.ir.table import Node, Row, Spec
from semstan.output.document import digits_for, number
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted
from semstan.results.implied import random_mean
from semstan.results.intervals import describe
from semstan.stan.notation import label_of

FEWEST_WAVES = 3  # of a growth curve


def estimate_texts(fit: Fitted, standardized: bool, prob: float) -> list[str]:
    """Posterior medians. Time scores and growth factors' means keep their units, without which they say nothing."""
    spec, growth, raw = fit.spec, growth_factors(fit.spec), fit.values()
    values = fit.values(standardized).copy()
    for index, row in enumerate(spec.rows):
        if row.op in ("=~", "~1") and Node(row.lhs, row.level) in growth:
            values[..., index] = raw[..., index]
        elif row.random:
            is_unknown = has_changed(fit.posterior, Change.LIKELIHOOD)
            values[..., index] = np.nan if is_unknown else random_mean(fit, row, standardized)
    figures = describe(values, prob)[["median", "sd", "lower", "upper"]].to_numpy()
    scaled = [standardized and Node(row.lhs, row.level) not in growth for row in spec.rows]
    return [_text(row, own, *figures[index]) for index, (row, own) in enumerate(zip(spec.rows, scaled, strict=True))]


def without_small(fit: Fitted, texts: Sequence[str], least: float | None) -> tuple[list[str | None], list[str]]:
    """The texts with None for each free loading whose standardized size is below `least`, and a note if any is."""
    if least is None:
        return list(texts), []
    if isinstance(least, bool) or not isinstance(least, Real) or not 0 <= least < 1:
        raise SemstanError(f"min_loading is a standardized loading from 0 to below 1, such as 0.3, not {least!r}.")
    sizes = np.abs(np.median(fit.values(standardized=True), axis=(0, 1)))
    small = [row.op == "=~" and row.free and size < least for row, size in zip(fit.spec.rows, sizes, strict=True)]
    notes = [f"Standardized loadings below {least:g} in size are not drawn."] if any(small) else []
    return [None if left_out else text for text, left_out in zip(texts, small, strict=True)], notes


def symbol_texts(spec: Spec, symbols: Sequence[str]) -> list[str]:
    """`symbols` has the program's name for each row of the table."""
    return [
        row.random or (_fixed(row.value) if row.value is not None else label_of([row]) or symbol)
        for row, symbol in zip(spec.rows, symbols, strict=True)
    ]


def growth_factors(spec: Spec) -> set[Node]:
    """Factors with equal fixed loadings on repeated measures, and beside them those with fixed time scores."""
    loadings = grouped((Node(row.lhs, row.level), row) for row in spec.rows if row.op == "=~" and not row.hidden)
    waves = {factor: {row.rhs for row in rows} for factor, rows in loadings.items()}
    fixed = {factor: [row.value for row in rows if not row.free] for factor, rows in loadings.items()}
    intercepts = [one for one in loadings if len(waves[one]) >= FEWEST_WAVES and fixed[one] == [1] * len(loadings[one])]
    slopes = [one for one in loadings if len({*fixed[one]}) > 1 or None in fixed[one]]
    pairs = [(one, other) for one in intercepts for other in slopes if waves[other] <= waves[one]]
    return {factor for pair in pairs for factor in pair if pair[0].level == pair[1].level}


def _fixed(value: float) -> str:
    return f" {value:g} ".replace("-", "−")


def _text(row: Row, standardized: bool, median: float, sd: float, lower: float, upper: float) -> str:
    if row.random and np.isnan(median):
        return row.random
    if median == row.value and not standardized:
        return _fixed(median)
    star = "*" if (row.free or row.random) and not row.is_variance and (lower > 0 or upper < 0) else ""
    text = number(median, digits_for(max(sd, abs(median)), usual=2)).replace("-", "−") + star
    return f"{row.random}: {text}" if row.random else text
