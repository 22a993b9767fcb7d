"""`:=` definitions, put in an order in which each can be computed."""

from graphlib import CycleError, TopologicalSorter
from heapq import heapify, heappop, heappush

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.expressions import Call, Expression
from semstan.ir.table import Definition
from semstan.ir.text import quoted
from semstan.language.names import Names
from semstan.language.syntax import Piece, Statement

_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4}
_NEGATION, _ATOM = 3, 5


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
        definitions.append(Definition(statements[place].left.text, expression, _written(expression)[0]))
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


def _written(expression: Expression) -> tuple[str, int]:
    """The text, with no more brackets than its structure needs, and how tightly it binds."""
    if isinstance(expression, str):
        return quoted(expression), _ATOM
    if not isinstance(expression, Call):
        return repr(expression).removesuffix(".0"), _ATOM
    function, parts = expression.function, [_written(argument) for argument in expression.arguments]
    if function not in _BINDING:
        return f"{function}({', '.join(text for text, _ in parts)})", _ATOM
    binding = _BINDING[function] if len(parts) > 1 else _NEGATION
    texts = [text if inner > binding else f"({text})" for text, inner in parts]
    first = expression.arguments[0]
    if binding < _NEGATION and parts[0][1] == binding and isinstance(first, Call) and first.function != function:
        texts[0] = parts[0][0]
    return (f"-{texts[0]}" if len(parts) == 1 else (f" {function} " if binding == 1 else function).join(texts)), binding
