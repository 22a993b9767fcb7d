"""Lagged predictors: reading `lag(y, 2)`."""

from semstan.errors import SemstanError
from semstan.language.syntax import Piece, within_limit

USAGE = "A lag is of one variable: lag(y) for the occasion before, or lag(y, 2) for the one before that."


def is_lag(piece: Piece) -> bool:
    return (piece.kind, piece.text) == ("call", "lag")


def read_lag(piece: Piece, op: str) -> Piece:
    """Its variable, marked with the lag."""
    if op != "~":
        raise SemstanError(f"A lag can only be a predictor, after ~; it cannot follow {op}.", piece.span)
    variable, *others = piece.parts
    variable = read_lag(variable, op) if is_lag(variable) else variable
    steps = [one.parts[0] if (one.kind, one.text) == ("keyword", "k=") else one for one in others]
    if not variable.is_name or len(steps) > 1 or any(one.kind != "number" for one in steps):
        raise SemstanError(USAGE, piece.span)
    lag = steps[0].number() if steps else 1
    if lag % 1 or lag < 1:
        raise SemstanError(f"A lag counts occasions, from 1. {USAGE}", piece.span)
    within_limit(int(lag) + variable.lag, "occasions in one lag", piece.span)
    return variable._replace(lag=int(lag) + variable.lag)
