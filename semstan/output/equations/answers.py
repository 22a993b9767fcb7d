"""How an ordinal answer or a censored value follows from its latent response or linear predictor."""

from collections.abc import Iterator
from math import isfinite

from semstan.ir.table import Node
from semstan.output.equations import tex
from semstan.output.equations.symbols import Symbols
from semstan.output.equations.tex import Line, Symbol
from semstan.output.equations.varying import own_value


def cut_response(symbols: Symbols, node: Node, response: Symbol) -> Line:
    """How the thresholds cut a latent response into categories."""
    rows, own, k = symbols.system[node].thresholds, str(symbols.variable(node)), symbols.category
    if len(rows) == 1:
        labels = symbols.spec.categories.get(node.name, (0, 1))
        low, high = (tex.text(one) if isinstance(one, str) else tex.number(one) for one in labels)
        return Line(own, rf"= {high} \text{{ if }} {response} > {own_value(symbols, rows[0])} \text{{, else }} {low}")
    if upper := _threshold(symbols, rows, k):
        rule = rf"= {k} \text{{ if }} {_threshold(symbols, rows, f'{k}-1')} < {response} \le {upper}"
        return Line(own, rule, rf"{k} = 1, \dots, {len(rows) + 1}")
    cuts = ", ".join(own_value(symbols, row) for row in rows)
    return Line(own, rf"= 1 + \text{{how many of }} ({cuts}) \text{{ lie below }} {response}")


def adjacent_odds(symbols: Symbols, node: Node, predictor: Symbol) -> Iterator[Line]:
    """The log odds of each category against the one before."""
    rows, own, k = symbols.system[node].thresholds, symbols.variable(node), symbols.category

    def line(above: object, below: object, threshold: object, note: str = "") -> Line:
        shown = f"({threshold})" if str(threshold).startswith("-") else threshold
        return Line(rf"\log \frac{{P({own} = {above})}}{{P({own} = {below})}}", f"= {predictor} - {shown}", note)

    if len(rows) > 1 and (threshold := _threshold(symbols, rows, k)):
        yield line(f"{k} + 1", k, threshold, rf"{k} = 1, \dots, {len(rows)}")
    else:
        yield from (line(step + 1, step, own_value(symbols, row)) for step, row in enumerate(rows, 1))


def censoring(symbols: Symbols, node: Node, response: Symbol, limits: tuple[float, float]) -> Line:
    value = str(response)
    for function, limit in zip((r"\max", r"\min"), limits, strict=True):
        value = rf"{function}({value},\, {tex.number(limit)})" if isfinite(limit) else value
    return Line(str(symbols.variable(node)), f"= {value}")


def _threshold(symbols: Symbols, rows: list[int], index: str) -> Symbol | None:
    """With this index, if an item's several thresholds are one symbol's entries."""
    first, second = map(symbols.entry, rows[:2])
    if not (first and second and symbols.spec.varying.keys().isdisjoint(rows)):
        return None
    is_numbered = (first.below[-1:], second.below[-1:]) == (("1",), ("2",))
    return Symbol(first.base, (*first.below[:-1], index), first.above) if is_numbered else None
