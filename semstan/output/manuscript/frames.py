"""Tables of fit indices, of model comparisons, and of any other frame of results."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from semstan.data.column import as_text
from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.grouping import grouped
from semstan.output.document import digits_for
from semstan.output.manuscript.columns import COMPARED, INDICES, KNOWN, ORDER, PPP, SE, TECHNICAL, Column
from semstan.output.manuscript.style import Style, Subject, stacked
from semstan.output.manuscript.table import Head, JournalTable, Line
from semstan.output.manuscript.text import italic, literal, number, probability, sentences, series
from semstan.results.checks.indices import fit_indices, ppp
from semstan.results.edits import require_unchanged

ESTIMATE = ["median", "sd", "lower", "upper"]
PLACES = ["group", "level"]
FOR_THE_ANALYST = re.compile(r'\w[\[(]["\)]|\w=|\bdse\b')  # a note that speaks of Python
LEVELS = {"1": "within", "2": "between"}

type Cells = tuple[Head, list[str]]  # a column


def indices(subject: Subject) -> JournalTable:
    """With their means, as comparisons have them."""
    fit, style = subject.fit, replace(subject.style, digits=max(subject.style.digits, 3))
    require_unchanged(fit.posterior, Change.LIKELIHOOD, "A table of fit indices")
    p, lines, notes = ppp(fit, None, None), [], []
    with suppress(SemstanError):  # the indices are given only where they are valid
        found = fit_indices(fit, style.prob, None)
        notes += _for_readers(found.attrs.get("notes", ()))
        for name, figures in found.iterrows():
            values = (number(figures[key], style.digits, True) for key in ("mean", "lower", "upper"))
            lines.append(Line([literal(name), *values]))
            notes += [f"{index} = {meaning}." for index, meaning in INDICES.items() if index in str(name)]
    lines.append(Line(["PPP", probability(p), *[""] * (2 if lines else 0)]))
    if len(lines) == 1:
        return JournalTable("Model Fit", [("Index",), ("Estimate",)], lines, subject.note(PPP))
    note = subject.note("The estimate of an index is its posterior mean.", *notes, PPP, style.limits)
    return JournalTable("Model Fit", [("Index",), *style.heads(sd=False, centre="Estimate")], lines, note)


def frame_table(frame: pd.DataFrame, style: Style, notes: Sequence[str] = ()) -> JournalTable:
    """Columns that semstan's results share get the names and the precision that journals give them."""
    style = replace(style, prob=frame.attrs.get("prob", style.prob), knows_prob="prob" in frame.attrs)
    compares = not {"elpd", "ppp"}.isdisjoint(frame.columns)
    if frame.empty:
        raise SemstanError("A table needs rows and columns, and this frame is empty.")
    title = literal(frame.attrs.get("title", "Model Comparison" if compares else "Results"))
    frame, stubs = _flat(frame, style, "Model" if compares else "")
    cautions = _cautions(frame, stubs, style) if compares else []
    places = _places(frame, style)
    is_estimate = set(ESTIMATE) <= set(frame.columns)
    known, columns = KNOWN | (COMPARED if compares else {}), list[Cells]()
    ranks = dict.fromkeys(stubs, -1) | ({name: k for k, name in enumerate(ORDER)} if compares else {})
    for name in sorted(frame.columns, key=lambda name: ranks.get(name, len(ORDER))):
        if is_estimate and name == "median":
            cells = zip(*(style.cells(row) for row in frame[ESTIMATE].itertuples()), strict=True)
            columns += zip(style.heads(), map(list, cells), strict=True)
        elif name not in (*PLACES, *(TECHNICAL if compares or is_estimate else ()), *(ESTIMATE if is_estimate else ())):
            columns.append(_column(name, frame[name], style, known.get(name), name in stubs))
    columns = [own for own in columns if any(own[1])] or columns
    rows = [Line(row) for row in zip(*(cells for _, cells in columns), strict=True)]
    meanings = [own.meaning for name in frame.columns if (own := known.get(name))]
    if "elpd_diff" in frame:
        against = "row above" if pd.isna(frame["elpd_diff"].iloc[0]) else "best model"
        meanings.append(f"ΔELPD = difference from the {against}.")
    note = sentences(
        [
            *cautions,
            *_for_readers([*notes, *frame.attrs.get("notes", ())]),
            *meanings,
            style.legend() if is_estimate else "",
        ]
    )
    lines = stacked(grouped(zip(places, rows, strict=True)))
    return JournalTable(title, [head for head, _ in columns], lines, note, max(len(stubs), 1))


def _flat(frame: pd.DataFrame, style: Style, unnamed: str) -> tuple[pd.DataFrame, list[str]]:
    """With the index as columns, one column for a parameter's name, and the names of the leading columns of text."""
    counts_rows = frame.index.names == [None] and is_numeric_dtype(frame.index) and not unnamed
    keys = [] if counts_rows else [str(name or unnamed or " " * (k + 1)) for k, name in enumerate(frame.index.names)]
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    frame = (
        frame.set_axis(names, axis=1).rename_axis(keys or [None]).reset_index(drop=counts_rows, allow_duplicates=True)
    )
    if not frame.columns.is_unique:
        raise SemstanError(f"A table's columns need different names, but these are {', '.join(frame.columns)}.")
    if {"lhs", "op", "rhs"} <= set(names):
        sides = frame[["lhs", "op", "rhs"]].fillna("").astype(str).itertuples(index=False)
        written = [style.parameter(lhs, op, [rhs] if rhs in style.labels else rhs.split(":")) for lhs, op, rhs in sides]
        frame = frame.drop(columns=["lhs", "op", "rhs", "parameter"], errors="ignore")
        frame.insert(len(keys), "parameter", written)
    stubs = []
    for name in (name for name in frame.columns if name not in (*PLACES, *TECHNICAL)):
        if name not in keys and is_numeric_dtype(frame[name]):
            break
        stubs.append(name)
    return frame, [name for name in stubs if frame[name].notna().any() and (frame[name] != "").any()]


def _places(frame: pd.DataFrame, style: Style) -> list[str]:
    """Each row's spanner."""
    groups, levels = (
        ["" if pd.isna(value) else as_text(value) for value in frame.get(key, [""] * len(frame))] for key in PLACES
    )
    levels = [LEVELS.get(level, level) if len(set(levels) - {""}) > 1 or "2" in levels else "" for level in levels]
    titles = list(map(style.place, groups, levels))
    return [title or "Whole model" for title in titles] if any(titles) else titles


def _for_readers(notes: Sequence[str]) -> list[str]:
    return [literal(note) for note in notes if not FOR_THE_ANALYST.search(note)]


def _column(name: str, values: pd.Series, style: Style, known: Column | None, is_stub: bool) -> Cells:
    words = (
        name if name in style.labels or not re.fullmatch(r"[a-z_]{4,}", name) else name.replace("_", " ").capitalize()
    )
    head = known.head if known else (style.name(words),)
    if is_bool_dtype(values):
        return head, ["" if pd.isna(value) else "Yes" if value else "No" for value in values]
    if is_stub or not is_numeric_dtype(values):
        return head, [
            "" if value is None or value is pd.NA or value != value else _words(value, style) for value in values
        ]
    numbers = values.to_numpy(float, na_value=np.nan)
    finite = numbers[np.isfinite(numbers)]
    digits = 0 if (finite % 1 == 0).all() else digits_for(np.abs(finite).max(), style.digits)
    if known and known.digits is not None:
        digits = known.digits
    if known and known.is_probability:
        return head, [probability(value, digits) for value in numbers]
    return head, [number(value, digits, bool(known and known.bounded)) if len(finite) else "" for value in numbers]


def _words(value: Any, style: Style) -> str:
    """Labels reach the variables in a route such as "x -> m -> y" too."""
    if str(value) in style.labels or not isinstance(value, str):
        return style.name(f"{value:g}" if isinstance(value, float) else value)
    return " → ".join(map(style.name, re.split(" (?:->|→) ", value)))


def _cautions(frame: pd.DataFrame, stubs: list[str], style: Style) -> list[str]:
    """What the columns that are left out have to say."""

    def models(flags: pd.Series) -> str:
        return series(style.name(name) for name in frame.loc[flags, stubs[0] if stubs else frame.columns[0]])

    found = []
    if "converged" in frame and (failed := models(~frame["converged"].astype(bool))):
        found.append(f"Not converged, and so not to be relied on: {failed}.")
    if "high_k" in frame and (doubtful := models(frame["high_k"] > 0)):
        found.append(f"Some Pareto {italic('k')} values are too high for a reliable ELPD: {doubtful}.")
    if "diag_diff" in frame and (doubtful := models(frame["diag_diff"].fillna("") != "")):
        found.append(f"With few cases or a small difference, the {SE} of ΔELPD is unreliable: {doubtful}.")
    return found
