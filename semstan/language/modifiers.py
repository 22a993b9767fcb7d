"""What stands before a `*`: fixed values, labels, starts, bounds, priors and random coefficients."""

from typing import Any, NamedTuple

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.expressions import FUNCTIONS
from semstan.language.priors import parse_prior
from semstan.language.syntax import REDUCTIONS, Piece, within_limit

# Each modifier function and the setting that it makes. A "value" of None frees the parameter.
_NUMERIC = {"fixed": "value", "start": "start", "lower": "lower", "upper": "upper"}
_TEXTUAL = {"label": "label", "equal": "equal", "rv": "random", "prior": "prior"}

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
    refuse_efa(piece)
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


def refuse_efa(piece: Piece) -> None:
    if (piece.kind, piece.text) == ("call", "efa"):
        raise SemstanError(
            "efa() is not supported. Write the cross-loadings out, with small-variance priors if there are many.",
            piece.span,
        )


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
