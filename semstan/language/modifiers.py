"""What stands before a `*`: fixed values, labels, starts, bounds, priors and random coefficients, read and written."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.expressions import FUNCTIONS
from semstan.ir.text import number_text, quoted, string_text
from semstan.language.distributions import parse_prior
from semstan.language.syntax import REDUCTIONS, Piece, within_limit

# Each modifier function and the setting that it makes. A "value" of None frees the parameter.
_NUMERIC = {"fixed": "value", "start": "start", "lower": "lower", "upper": "upper"}
_TEXTUAL = {"label": "label", "equal": "equal", "rv": "random", "prior": "prior", "data": "column"}
_LONGEST_RUN = 3  # of equal entries in c(); more are written with rep()
EFA_USAGE = 'efa() names the block of a factor on the left of =~, as in efa("b")*f1 + efa("b")*f2 =~ x1 + x2 + ...'

type Setting = tuple[str, Any]


class Modifier(NamedTuple):
    """One setting for all groups, or one for each; None leaves a group as it is."""

    settings: tuple[Setting | None, ...]
    span: Span


def read_modifier(piece: Piece) -> Modifier:
    if piece.kind != "call" or piece.text in FUNCTIONS or piece.text in REDUCTIONS:
        return Modifier((_bare(piece),), piece.span)
    if piece.is_vector:
        settings = [_bare(entry) for entry in _entries(piece)]
        labels_only = {setting[0] for setting in settings if setting and setting[1] is not None} == {"label"}
        return Modifier(tuple(None if labels_only and one == ("value", None) else one for one in settings), piece.span)
    if piece.text == "efa":
        raise SemstanError(EFA_USAGE, piece.span)
    if piece.text not in _NUMERIC and piece.text not in _TEXTUAL:
        hint = did_you_mean(piece.text, [*_NUMERIC, *_TEXTUAL, "c", "rep"])
        raise SemstanError(f"There is no modifier called {piece.text}.{hint}", piece.span)
    entries = _entries(piece._replace(text="c"))
    return Modifier(tuple(_argument(piece.text, entry) for entry in entries), piece.span)


def _entries(vector: Piece) -> list[Piece]:
    if not (entries := vector.entries()):
        raise SemstanError("This modifier lists no value.", vector.span)
    within_limit(len(entries), "groups", vector.span)
    return entries


def _bare(piece: Piece) -> Setting | None:
    if piece.is_na:
        return "value", None
    if piece.is_name or piece.kind == "string":
        return ("label", piece.text) if piece.text else None
    return "value", piece.number()


def _argument(function: str, piece: Piece) -> Setting | None:
    if piece.is_na:
        return ("value", None) if function == "fixed" else None
    if function in _NUMERIC:
        return _NUMERIC[function], piece.number()
    if piece.kind != "string" and not piece.is_name:
        example = "normal(0, 1)" if function == "prior" else "name"
        raise SemstanError(f'{function}() takes text in quotes, as in {function}("{example}").', piece.span)
    if function == "prior":
        return "prior", parse_prior(piece.text, piece.span)
    if function != "label" and not piece.text.strip():
        raise SemstanError(f"{function}() needs a name.", piece.span)
    return (_TEXTUAL[function], piece.text) if piece.text else None


def modifier_text(settings: Sequence[Setting | None], bare_label: bool = True) -> str:
    """One modifier, with a setting for each group. Without `bare_label`, a single label could be read as a variable."""
    keys = {setting[0] for setting in settings if setting}
    if keys <= {"value", "label"}:
        entries = [entry_text(setting) if setting else "NA" if keys == {"label"} else '""' for setting in settings]
        if len(set(entries)) > 1:
            return _vector_text(entries)
        label = settings[0][1] if settings[0] and keys == {"label"} else None
        return entries[0] if bare_label or label is None else f"label({string_text(label)})"
    (key,) = keys
    entries = [_argument_text(setting[1]) if setting else "NA" for setting in settings]
    function = {"random": "rv", "column": "data"}.get(key, key)
    return f"{function}({_vector_text(entries) if len(set(entries)) > 1 else entries[0]})"


def entry_text(setting: Setting) -> str:
    """A value or a label, as an entry of `c()`."""
    key, value = setting
    return "NA" if value is None else quoted(value) if key == "label" else number_text(value)


def _argument_text(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else string_text(str(value))


def _vector_text(entries: list[str]) -> str:
    parts = []
    for entry, run in groupby(entries):
        count = len(list(run))
        parts += [f"rep({entry}, {count})"] if count > _LONGEST_RUN else [entry] * count
    return f"c({', '.join(parts)})"
