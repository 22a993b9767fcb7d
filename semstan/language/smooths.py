"""Smooth terms: reading `s(x, k=8)`, and the hidden rows that hold the weights of its knots."""

from dataclasses import replace
from itertools import count

from semstan.errors import SemstanError
from semstan.ir.prior import Prior
from semstan.ir.splines import FEWEST_KNOTS, KNOTS, MOST_KNOTS
from semstan.ir.table import Row, Spec
from semstan.language.syntax import Piece, within_limit

ALONE = (
    "A smooth can't be multiplied by a variable. For a curve in each category use group=, and for a slope that "
    "changes with z add x:z to s(x)."
)


def is_smooth(piece: Piece) -> bool:
    return (piece.kind, piece.text) == ("call", "s")


def read_smooth(piece: Piece, op: str) -> tuple[Piece, int]:
    """Its variable and its number of knots."""
    if op != "~":
        raise SemstanError(f"A smooth can only be a predictor, after ~; it cannot follow {op}.", piece.span)
    variable, *others = piece.parts
    if not variable.is_name or len(others) > 1 or any((one.kind, one.text) != ("keyword", "k=") for one in others):
        raise SemstanError("A smooth is of one variable: s(x), or s(x, k=8) for 8 knots.", piece.span)
    knots = others[0].parts[0].number() if others else KNOTS
    if knots % 1 or not FEWEST_KNOTS <= knots <= MOST_KNOTS:
        raise SemstanError(f"k counts knots: a whole number from {FEWEST_KNOTS} to {MOST_KNOTS}.", piece.span)
    return variable, int(knots)


def with_weights(spec: Spec) -> Spec:
    """Smooths of one predictor whose SDs are tied share their weights too, and so bend alike."""
    numbers, parameters, rows = count(max(spec.holders, default=-1) + 1), dict[object, int](), list[Row]()
    knots: dict[object, int] = {}
    for index, row in enumerate(spec.rows):
        if row.knots and knots.setdefault(row.slot, row.knots) != row.knots:
            raise SemstanError(f"{row} must have the same number of knots in every group.", row.span)
        if row.knots and row.random:
            message = f'{row} can\'t be random. Its linear part can: add rv("{row.random}")*{row.factors[0]}.'
            raise SemstanError(message, row.span)
        if row.knots and spec.is_latent(node := spec.node(row.factors[0], row.level)) and node.level != row.level:
            raise SemstanError(f"{node.name} is of the between level, so write {row} there.", row.span)
        owner = (index,) if row.parameter is None else (row.parameter, row.factors, row.level, row.knots)
        for knot in range(1, 1 if row.is_zero else row.knots + 1):
            if (owner, knot) not in parameters:
                parameters[owner, knot] = next(numbers)
            weight = Row(row.lhs, "~", f"{row.rhs}[{knot}]", row.group, row.level, factors=row.factors, hidden=True)
            standard = Prior("normal", (0.0, 1.0))
            rows.append(replace(weight, knots=row.knots, knot=knot, parameter=parameters[owner, knot], prior=standard))
    within_limit(len(spec.rows) + len(rows), "rows in the parameter table")
    return replace(spec, rows=(*spec.rows, *rows)) if rows else spec
