"""The equations of moderated variances, correlations and thresholds."""

from collections.abc import Iterator

from semstan.ir.table import Node, Row
from semstan.output.equations import tex
from semstan.output.equations.symbols import Symbols
from semstan.output.equations.tex import Line


def own_value(symbols: Symbols, index: int | None) -> str:
    """As `Symbols.value`, with a symbol of its own for what differs between rows."""
    if index is None or not symbols.spec.varying.get(index):
        return symbols.value(index)
    row = symbols.spec.rows[index]
    names = dict.fromkeys([row.lhs, row.rhs] if row.op == "~~" else [row.lhs])
    below = [tex.text(name) for name in names] + ([row.rhs[1:]] if row.is_threshold else [])
    letter = r"\sigma" if row.is_variance else r"\rho" if row.is_covariance else r"\tau"
    return rf"\tilde{{{letter}}}_{{{','.join(below)}}}"


def varying_lines(symbols: Symbols) -> Iterator[Line]:
    spec = symbols.spec
    for index, effects in spec.varying.items():
        row, own = spec.rows[index], own_value(symbols, index)
        terms = [_effect(symbols, effect) for effect in effects]
        if row.column:
            yield Line(f"{own}^{{2}}", f"= {symbols.variable(Node(row.column))}")
        elif row.is_variance:
            yield from tex.summed(rf"\log {own}^{{2}}", [rf"\log {symbols.on_table_scale(index)}", *terms])
        elif row.is_threshold:
            yield from tex.summed(own, [symbols.value(index), *terms])
        elif effects:
            base = tex.applied("atanh", correlation(symbols, index, row))
            yield from tex.summed(tex.applied("atanh", own), [base, *terms])


def correlation(symbols: Symbols, index: int, row: Row) -> str:
    """Of a covariance, before it is moderated."""
    block = symbols.cells.block_of(row.outcome)
    if block and index not in block.direct and not symbols.covariances(block):
        return str(symbols.correlation(index))
    sds = tex.product([symbols.value(variance) for variance in symbols.spec.variances_of(row)])
    return rf"\frac{{{symbols.on_table_scale(index)}}}{{{sds}}}"


def _effect(symbols: Symbols, index: int) -> str:
    moderation = symbols.spec.rows[index].moderation
    assert moderation
    x = tex.product([str(symbols.variable(Node(name))) for name in moderation.by])
    return tex.product([symbols.value(index), rf"({x} - \overline{{{x}}})" if moderation.centre else x])
