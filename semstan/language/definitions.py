"""`:=` definitions, put in an order in which each can be computed."""

from graphlib import CycleError, TopologicalSorter
from heapq import heapify, heappop, heappush

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.constraints import Definition
from semstan.ir.text import quoted, written
from semstan.language.names import Names
from semstan.language.syntax import Piece, Statement


def ordered_definitions(statements: list[Statement], names: Names) -> tuple[Definition, ...]:
    """In the order written, except that one which refers forward waits for what it needs."""
    places: dict[str, int] = {}
    for place, (left, *_) in enumerate(statements):
        if not left.is_name:
            raise SemstanError("One new name stands on the left of :=.", left.span)
        if left.text in names.labels or places.setdefault(left.text, place) != place:
            what = "a label. To constrain it, use ==" if left.text in names.labels else "defined"
            raise SemstanError(f"{left.text} is already {what}.", left.span)
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for place, statement in enumerate(statements):
        used = list(statement.right.names())
        for piece in used:
            if piece.text not in places and piece.text not in names.labels:
                raise unknown_label(piece, names, list(places))
        sorter.add(place, *(places[piece.text] for piece in used if piece.text in places))
    try:
        sorter.prepare()
    except CycleError as error:
        circle = [statements[place].left for place in reversed(error.args[1])]
        path = " needs ".join(piece.text for piece in circle)
        raise SemstanError(f"A definition cannot depend on itself: {path}.", circle[0].span) from None
    definitions = []
    heapify(ready := list(sorter.get_ready()))
    while ready:
        sorter.done(place := heappop(ready))
        expression = statements[place].right.expression()
        definitions.append(Definition(statements[place].left.text, expression, written(expression, quoted)))
        for freed in sorter.get_ready():
            heappush(ready, freed)
    return tuple(definitions)


def unknown_label(piece: Piece, names: Names, defined: list[str]) -> SemstanError:
    name = piece.text
    if any(name in level for level in names.spec.levels):
        hint = f' {name} is a variable; to use that name as a label, write label("{name}")*.'
    else:
        hint = did_you_mean(name, [*names.labels, *defined])
    return SemstanError(f"No parameter is labelled {name}.{hint}", piece.span)
