"""What the plain program reports beside its parameters: covariances, labelled rows and definitions."""

from collections.abc import Iterator
from functools import partial

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.moderation import centred_rows
from semstan.ir.table import Node
from semstan.stan.algebra import scalar
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at, infix, joined, transposed
from semstan.stan.notation import label_of
from semstan.stan.parameters.formulas import Real, definitions
from semstan.stan.plain.cells import PlainCells, reported_matrix
from semstan.stan.templates import macros


def generated(cells: PlainCells) -> Code:
    spec, write = cells.parameters.spec, macros("plain/generated")
    covariances = [code for block in cells.parameters.blocks for code in _covariances(cells.of_block(block), block)]
    declared = {value.text for value in cells.references.values() if isinstance(value, Name)}
    places = {row.label: place for place, row in reversed([*enumerate(spec.rows)]) if row.free and label_of([row])}
    centred = centred_rows(spec)  # whose labels mean their values where the moderators are 0
    labels = {label: i for label, i in reversed(places.items()) if label not in declared and i not in centred}
    named = [
        write.label(Name(label, "label"), _row(cells, place), spec.row_name(spec.rows[place]))
        for label, place in labels.items()
    ]
    return Code((*covariances, *named, definitions(cells, partial(_row, cells))))


def reported_covariance(cells: PlainCells, block: CovarianceBlock, index: int) -> Expression:
    """Where a covariance is reported whose block is sampled as a matrix of correlations."""
    cells = cells.of_block(block)
    pair = next(pair for pair, own in block.pairs.items() if own == index)
    if len(block.nodes) == 2:
        return cells.of_group(cells.covariance_name(*pair))
    return at(cells.of_group(reported_matrix(block)), *(block.nodes.index(node) + 1 for node in pair))


def _covariances(cells: PlainCells, block: CovarianceBlock) -> Iterator[Code]:
    """A block under one prior as a matrix, and other covariances one by one."""
    write, matrix, rows, k = macros("plain/generated"), cells.matrix_of(block), cells.spec.rows, len(block.nodes)
    pairs = {pair: index for pair, index in block.pairs.items() if rows[index].free and not rows[index].hidden}
    pairs = {pair: index for pair, index in pairs.items() if matrix or not rows[index].shrunk}
    if cells.is_orthogonalized(block):
        steps = _moved_back(cells, block)  # which a marginal likelihood needs, and the conditional one only reports
        yield (write.reported if cells.parameters.sampled_effects else write.needed)(steps)
    elif matrix and k > 2:
        if pairs and matrix.type != "cov_matrix":
            kind, value = cells.type_per_group("matrix", k, k), cells.block_covariance(block)
            yield write.reported(write.matrix(kind, reported_matrix(block), value, block.nodes, cells.grouped))
    elif not matrix or matrix.type != "cov_matrix":
        for (a, b), index in pairs.items():
            if index not in block.direct and (cells.grouped or not label_of(cells.shared.rows(index))):
                kind, name = cells.type_per_group("real"), cells.covariance_name(a, b)
                yield write.reported(write.defined(kind, name, cells.covariance(a, b), str(rows[index]), cells.grouped))


def _moved_back(cells: PlainCells, block: CovarianceBlock) -> Code:
    """The covariances of effects, from those of the adjusted ones."""
    write, k = macros("plain/generated"), len(block.nodes)
    if not (one := cells.adjusted(block)):
        name, basis = reported_matrix(block), cells.basis_name(block)
        adjusted = joined(name, "_adjusted")
        values = cells.sampled_covariance(block), infix(basis, "*", cells.of_group(adjusted), "*", transposed(basis))
        names = [cells.variable(node).text for node in block.nodes]
        return write.effects(cells.type_per_group("matrix", k, k), (adjusted, name), values, names, cells.grouped)
    a, b, centre = one.intercept, one.slope, cells.centre(one)
    adjusted = joined(cells.covariance_name(a, b), "_adjusted")
    cov, of_slope = scalar(cells.of_group(adjusted)), cells.sampled_entry(block, b, b)
    steps = {
        adjusted: cells.sampled_entry(block, a, b),
        cells.covariance_name(a, b): cov - centre * of_slope,
        cells.covariance_name(a, a): cells.sampled_entry(block, a, a) - centre * cov * 2 + centre * centre * of_slope,
    }
    names = [cells.variable(node).text for node in (a, b)]
    return write.intercept_and_slope(cells.type_per_group("real"), [*steps.items()], *names, one.centre, cells.grouped)


def _row(cells: PlainCells, place: int) -> Expression:
    """A row of the full table, on the table's scale."""
    row = cells.parameters.spec.rows[place]
    if row.parameter is None:
        return Real(row.value or 0.0)
    if row.op != "~~":
        return cells.value(row.parameter)
    return cells.in_group(cells.covariance(row.outcome, Node(row.rhs, row.level)), row.group)
