"""What the plain program reports beside its parameters: covariances, labelled rows and definitions."""

from collections.abc import Iterator
from functools import partial

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.table import Node
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at
from semstan.stan.notation import label_of
from semstan.stan.parameters.formulas import Real, definitions
from semstan.stan.plain.cells import PlainCells
from semstan.stan.templates import macros


def generated(cells: PlainCells) -> Code:
    spec, write = cells.parameters.spec, macros("plain/generated")
    covariances = [code for block in cells.parameters.blocks for code in _covariances(cells, block)]
    declared = {value.text for value in cells.references.values() if isinstance(value, Name)}
    places = {row.label: place for place, row in reversed([*enumerate(spec.rows)]) if row.free and label_of([row])}
    labels = {label: place for label, place in reversed(places.items()) if label not in declared}
    named = [
        write.label(Name(label, "label"), _row(cells, place), spec.row_name(spec.rows[place]))
        for label, place in labels.items()
    ]
    return Code((*covariances, *named, definitions(cells, partial(_row, cells))))


def reported_matrix(block: CovarianceBlock) -> Name:
    return Name("_".join(["Cov", *(node.name for node in block.nodes[:3])]), block.nodes)


def reported_covariance(cells: PlainCells, block: CovarianceBlock, index: int) -> Expression:
    """Where a covariance is reported whose block is sampled as a matrix of correlations."""
    if len(block.nodes) == 2:
        return cells.of_group(_covariance_name(cells, index))
    pair = next(pair for pair, own in block.pairs.items() if own == index)
    return at(cells.of_group(reported_matrix(block)), *(block.nodes.index(node) + 1 for node in pair))


def _covariance_name(cells: PlainCells, index: int) -> Name:
    return Name(cells.parameters.notation.name_of(cells.spec.rows[index]).text.replace("rho", "cov", 1), index)


def _covariances(cells: PlainCells, block: CovarianceBlock) -> Iterator[Code]:
    """A block under one prior as a matrix, and other covariances one by one."""
    write, matrix, rows = macros("plain/generated"), cells.matrix_of(block), cells.spec.rows
    pairs = {pair: index for pair, index in block.pairs.items() if rows[index].free and not rows[index].hidden}
    if not pairs or (matrix and matrix.type == "cov_matrix" and not cells.is_orthogonalized(block)):
        return
    if (matrix and len(block.nodes) > 2) or cells.is_orthogonalized(block):
        name, k = reported_matrix(block), len(block.nodes)
        yield write.matrix(
            cells.type_per_group("matrix", k, k), name, cells.block_covariance(block), block.nodes, cells.grouped
        )
        return
    for (a, b), index in pairs.items():
        if index not in block.direct and (cells.grouped or not label_of(cells.shared.rows(index))):
            name = _covariance_name(cells, index)
            yield write.covariance(
                cells.type_per_group("real"), name, cells.covariance(a, b), str(rows[index]), cells.grouped
            )


def _row(cells: PlainCells, place: int) -> Expression:
    """A row of the full table, on the table's scale."""
    row = cells.parameters.spec.rows[place]
    if row.parameter is None:
        return Real(row.value or 0.0)
    if row.op != "~~":
        return cells.value(row.parameter)
    return cells.in_group(cells.covariance(row.outcome, Node(row.rhs, row.level)), row.group)
