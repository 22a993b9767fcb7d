"""What a path diagram writes for each row of the table."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.exploratory import SALIENT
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
        if spec.is_membership(row) or (row.op in ("=~", "~1") and Node(row.lhs, row.level) in growth):
            values[..., index] = raw[..., index]
        elif row.random and row.is_coefficient:
            is_unknown = has_changed(fit.posterior, Change.LIKELIHOOD)
            values[..., index] = np.nan if is_unknown else random_mean(fit, row, standardized)
    figures = describe(values, prob)[["median", "sd", "lower", "upper"]].to_numpy()
    scaled = [standardized and Node(row.lhs, row.level) not in growth for row in spec.rows]
    return [_text(row, own, *figures[index]) for index, (row, own) in enumerate(zip(spec.rows, scaled, strict=True))]


def without_small(
    fit: Fitted, texts: Sequence[str], least: float | None, prob: float
) -> tuple[list[str | None], list[str]]:
    """The texts with None for each row that is too small to be drawn, and notes that say which those are."""
    rows, blocks = fit.spec.rows, fit.spec.exploratory
    if least is not None and (isinstance(least, bool) or not isinstance(least, Real) or not 0 <= least < 1):
        raise SemstanError(f"min_loading is a standardized loading from 0 to below 1, such as 0.3, not {least!r}.")
    small = {}
    if least or (least is None and blocks):
        factors = {node for block in blocks for node in block.nodes}
        loadings = [
            row.op == "=~" and row.free and (bool(least) or Node(row.lhs, row.level) in factors) for row in rows
        ]
        sizes, limit = np.abs(np.median(fit.values(standardized=True), axis=(0, 1))), least or SALIENT
        what = "loadings" if least else "exploratory loadings"
        small[f"Standardized {what} below {limit:g} in size are not drawn."] = loadings & (sizes < limit)
    if any(shrunk := [row.shrunk for row in rows]):
        figures = describe(fit.values(), prob)
        note = "Paths under a shrinkage prior are drawn only where their interval excludes zero."
        small[note] = shrunk & (figures["lower"] * figures["upper"] <= 0).to_numpy()
    shown = [None if any(own[index] for own in small.values()) else text for index, text in enumerate(texts)]
    return shown, [note for note, own in small.items() if own.any()]


def with_moderators(spec: Spec, texts: Sequence[str | None], labels: Mapping[str, str]) -> list[str | None]:
    """A moderator's effect stands in brackets after what it changes; that on an intercept is a path of its own."""
    shown = [f" {row.column} " if row.column else text for row, text in zip(spec.rows, texts, strict=True)]
    for index, own in spec.moderations.items():
        if spec.rows[index].op == "~1":
            continue
        estimated = [(spec.rows[one], texts[one] or "") for one in own if not spec.rows[index].column]
        effects = [f"{labels.get(row.rhs, row.rhs)}: {text.strip()}" for row, text in estimated]
        if effects and shown[index] is not None:
            shown[index] = f"{shown[index]} ({', '.join(effects)})"
        for one in own:
            shown[one] = None
    return shown


def symbol_texts(spec: Spec, symbols: Sequence[str]) -> list[str | None]:
    """`symbols` has the program's name for each row of the table. Rows under a shrinkage prior are left out."""
    texts = (
        row.random or (_fixed(row.value) if row.value is not None else label_of([row]) or symbol)
        for row, symbol in zip(spec.rows, symbols, strict=True)
    )
    return [None if row.shrunk else text for row, text in zip(spec.rows, texts, strict=True)]


def growth_factors(spec: Spec) -> set[Node]:
    """Factors with equal fixed loadings on repeated measures, and beside them those with fixed time scores."""
    loadings = grouped((Node(row.lhs, row.level), row) for row in spec.rows if row.op == "=~" and not row.hidden)
    waves = {factor: {row.rhs for row in rows} for factor, rows in loadings.items()}
    fixed = {factor: [row.column or row.value for row in rows if not row.free] for factor, rows in loadings.items()}
    intercepts = [one for one in loadings if len(waves[one]) >= FEWEST_WAVES and fixed[one] == [1] * len(loadings[one])]
    slopes = [one for one in loadings if len({*fixed[one]}) > 1]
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
