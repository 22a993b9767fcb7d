"""Comparisons of models, and any other frame of results, as tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from semstan.data.column import as_text
from semstan.errors import SemstanError
from semstan.ir.grouping import grouped
from semstan.output.document import digits_for
from semstan.output.manuscript.columns import IN_WORDS, INDICES, ORDER, SE, TITLES, Column, known_column, technical
from semstan.output.manuscript.style import Style, stacked
from semstan.output.manuscript.table import Head, JournalTable, Line
from semstan.output.manuscript.text import DASH, italic, literal, number, probability, ratio, sentences, series

ESTIMATE = ["median", "sd", "lower", "upper"]
PLACES = ["group", "level"]
LEVELS = {"1": "within", "2": "between"}
STEPS = {"configural", "thresholds", "metric", "scalar", "strict"}
FOR_THE_ANALYST = re.compile(r'\w[\[(]["\)]|\w=|\bdse\b|not converged')  # it speaks of Python, or is said anyway

type Cells = tuple[Head, list[str]]  # a column


def frame_table(frame: pd.DataFrame, style: Style, notes: Sequence[str] = ()) -> JournalTable:
    """Columns that semstan's results share get the names and the precision that journals give them."""
    if frame.empty:
        raise SemstanError("A table needs rows and columns, and this frame is empty.")
    style = replace(style, prob=frame.attrs.get("prob", style.prob), knows_prob="prob" in frame.attrs)
    notes, compares = [*notes, *frame.attrs.get("notes", ())], "elpd" in frame or "ppp" in frame
    title = next((title for name, title in TITLES.items() if name in frame), "Results")
    if compares and set(frame.index) <= STEPS:
        title, frame = "Measurement Invariance", frame.rename(index=str.capitalize)
    whole, keys = _flat(frame, style, "Model" if compares else "")
    spanners, frame = _by_place(whole.drop(columns=[name for name in technical(list(frame)) if name in whole]), style)
    stubs = list(_leading_text(frame, keys))
    is_estimate, columns, meanings = set(ESTIMATE) <= set(frame), list[Cells](), list[str]()
    ranks = dict.fromkeys(stubs, -1) | ({name: rank for rank, name in enumerate(ORDER)} if compares else {})
    for name in sorted(frame, key=lambda name: ranks.get(name, len(ORDER))):
        if is_estimate and name == "median":
            cells = zip(
                *(style.cells(row, title == TITLES["left_out"]) for row in frame[ESTIMATE].itertuples()), strict=True
            )
            columns += zip(style.heads(), map(list, cells), strict=True)
        elif not (is_estimate and name in (*ESTIMATE, "mean")):
            known = known_column(name, title, compares)
            columns.append(_column(name, frame[name], style, known, name in stubs))
            meanings += [known.meaning] if known else []
    rows = [Line(row) for row in zip(*(cells for _, cells in columns), strict=True)]
    remarks = [*(_remarks(whole, style) if compares else ()), *for_readers(notes), *meanings]
    if "moderator" in frame and "via" in frame:
        remarks.append("Index = index of moderated mediation, the change in an indirect effect with its moderator.")
    note = sentences([*remarks, style.legend() if is_estimate else ""])
    lines = stacked(grouped(zip(spanners, rows, strict=True)))
    return JournalTable(title, [head for head, _ in columns], lines, note, len(stubs))


def for_readers(notes: Sequence[str]) -> list[str]:
    """A result's note opens with its finding, and goes on with advice."""
    findings = (re.split(r"(?<=\.) (?=[A-Z])", literal(note))[0] for note in notes)
    return [finding for finding in findings if not FOR_THE_ANALYST.search(finding)]


def _flat(frame: pd.DataFrame, style: Style, unnamed: str) -> tuple[pd.DataFrame, list[str]]:
    """With one column for a parameter's name, and none that is empty; and the columns that were the index."""
    counts_rows = frame.index.names == [None] and is_numeric_dtype(frame.index) and not unnamed
    keys = [] if counts_rows else [str(name or unnamed or " " * (k + 1)) for k, name in enumerate(frame.index.names)]
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    if len({*keys, *names}) < len(keys) + len(names):
        raise SemstanError(f"A table's columns need different names, but these are {', '.join([*keys, *names])}.")
    frame = frame.set_axis(names, axis=1).rename_axis(keys or None).reset_index(drop=counts_rows)
    if {"lhs", "rhs"} <= set(names):
        sides = frame.assign(op=frame.get("op", "~~"))[["lhs", "op", "rhs"]].fillna("").astype(str).to_numpy()
        written = [style.parameter(lhs, op, [rhs] if rhs in style.labels else rhs.split(":")) for lhs, op, rhs in sides]
        frame = frame.drop(columns=["lhs", "op", "rhs", "parameter"], errors="ignore")
        frame.insert(len(keys), "parameter", written)
    filled = [name for name in frame if name in ESTIMATE or not all(map(_is_blank, frame[name]))]
    return frame[filled or list(frame)], keys


def _by_place(frame: pd.DataFrame, style: Style) -> tuple[list[str], pd.DataFrame]:
    """Each row's spanner, and the other columns. Rows that are in some other order keep their group in a column."""
    groups, levels = (
        ["" if _is_blank(value) else as_text(value) for value in frame.get(key, [""] * len(frame))] for key in PLACES
    )
    words = LEVELS if set(levels) <= {"", *LEVELS} else {}
    named = [words.get(level, level) if set(levels) - {"", "1"} else "" for level in levels]
    titles, rest = list(map(style.place, groups, named)), frame.drop(columns=PLACES, errors="ignore")
    if rest.empty or not any(titles):
        return [""] * len(frame), frame if rest.empty else rest
    if len(list(groupby(titles))) == len(set(titles)) and "mi" not in frame:
        return [title or "Whole model" for title in titles], rest
    rest.insert(0 if is_numeric_dtype(rest.iloc[:, 0]) else 1, "Group" if any(groups) else "Level", titles, True)
    return [""] * len(frame), rest


def _leading_text(frame: pd.DataFrame, keys: list[str]) -> Iterator[str]:
    for name in frame:
        if name not in keys and is_numeric_dtype(frame[name]):
            return
        yield str(name)


def _column(name: str, values: pd.Series, style: Style, known: Column | None, is_stub: bool) -> Cells:
    if known or name in style.labels:
        head = known.head if known else (style.name(name),)
    elif name.startswith("at_"):
        head = "At", style.name(name[3:])
    else:
        head = (literal(name.replace("_", " ").capitalize() if re.fullmatch(r"[a-z_]{4,}", name) else name),)
    if is_bool_dtype(values):
        return head, ["" if _is_blank(value) else "Yes" if value else "No" for value in values]
    if is_stub or not is_numeric_dtype(values):
        words = ["" if _is_blank(value) else _words(value, style) for value in values]
        return head, [own[:1].upper() + own[1:] for own in words] if name in IN_WORDS else words
    numbers = values.to_numpy(float, na_value=np.nan)
    finite = numbers[np.isfinite(numbers)]
    digits = 0 if (finite % 1 == 0).all() else digits_for(np.abs(finite).max(), style.digits)
    digits = known.digits if known and known.digits is not None else digits
    if known and known.is_ratio:
        return head, [ratio(value) for value in numbers]
    if known and known.is_probability:
        return head, [probability(value, digits) for value in numbers]
    cells = [number(value, digits, bool(known and known.bounded)) for value in numbers]
    return head, [cell.strip(DASH) for cell in cells] if name.startswith("at_") else cells


def _is_blank(value: Any) -> bool:
    return value == "" if isinstance(value, str) else pd.isna(value) is True


def _words(value: Any, style: Style) -> str:
    """Labels reach the variables in a route such as "x -> m -> y" too."""
    if isinstance(value, float):
        return number(value, style.digits if value % 1 else 0)
    if str(value) in style.labels:
        return style.name(value)
    return " → ".join(map(style.name, re.split(" (?:->|→) ", str(value))))


def _remarks(frame: pd.DataFrame, style: Style) -> Iterator[str]:
    """On a comparison: first what its columns of diagnostics have to say."""
    warnings = {
        "converged": "Not converged, and so not to be relied on",
        "high_k": f"Some Pareto {italic('k')} values are too high for a reliable ELPD",
        "diag_diff": f"With few cases or a small difference, the {SE} of ΔELPD is unreliable",
    }
    first = frame.columns[0]
    for name, warning in warnings.items():
        flags = (not _is_blank(value) and bool(value) != (name == "converged") for value in frame.get(name, ()))
        if models := series(style.name(model) for model, flag in zip(frame[first], flags, strict=False) if flag):
            yield f"{warning}: {models}{f' {first}' if first in ('factors', 'classes') else ''}."
    if changes := [name for name in frame if str(name).endswith("_diff") and name != "diag_diff"]:
        yield f"Δ = difference from the {'row above' if pd.isna(frame[changes[0]].iloc[0]) else 'best model'}."
    if any(name in frame for name in INDICES):
        yield "Fit indices are posterior means."
