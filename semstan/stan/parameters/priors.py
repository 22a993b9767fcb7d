"""The prior statements, and the checks that cut a prior off where the parameters are not valid."""

from collections.abc import Iterator, Sequence

import numpy as np

from semstan.analysis.priors.shrinkage import is_cross_loading
from semstan.analysis.priors.stated import normal_sets
from semstan.ir.prior import FLAT, JOINT, MULTI_NORMAL, Prior
from semstan.ir.table import Node
from semstan.stan.algebra import ONE
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at, call, infix
from semstan.stan.literals import indices
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.parameterization import Parameterization
from semstan.stan.parameters.shrinkage import shrinkage_priors
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import Matrix, Vector
from semstan.stan.templates import macros

UNIFORM = Prior("beta", (1.0, 1.0))  # on a correlation


def priors(parameterization: Parameterization, scaled: frozenset[int]) -> Iterator[Step]:
    """`scaled` are the parameters whose priors are defaults, scaled to the data."""
    cells, spec, write = parameterization.cells, parameterization.spec, macros("parameters/priors")
    for vector in cells.parameters.vectors:
        yield from _defaults(parameterization, vector, [p for p in vector.parameters if p in scaled])
        yield from stated_priors(cells, [p for p in vector.parameters if p not in scaled], sampled=True)
    yield from joint_priors(cells)
    if sets := spec.similar:
        members = [cells.positions[parameter] for similar in sets for parameter in similar.parameters]
        starts = 1 + np.cumsum([0, *(len(similar.parameters) for similar in sets)])
        data = {"similar_at": members, "similar_from": starts, "similar_sd": [similar.sd for similar in sets]}
        yield Step(write.similar(len(sets), len(members)), data)


def joint_priors(cells: Cells, written: bool = False) -> Iterator[Step]:
    """Those of what constraints set, and of whole matrices, whose default scales are data unless they are `written`."""
    for constraint in cells.parameters.spec.constraints:
        yield from stated_priors(cells, [constraint.parameter], sampled=False)
    for matrix in cells.parameters.matrices:
        code = macros("parameters/priors").joint(matrix, cells.matrix_name(matrix), cells.grouped, written)
        yield Step(code, {f"{matrix.name}_scale": np.diag(matrix.prior.arguments[1:])})
        yield from _entry_priors(cells, matrix)
    yield from shrinkage_priors(cells)


def _entry_priors(cells: Cells, matrix: Matrix) -> Iterator[Step]:
    """Those of the written correlations in a matrix of shrunk ones."""
    for pair, index in matrix.block.pairs.items():
        for row in cells.shared.rows(index):
            if row.prior and not row.shrunk and row.prior.family not in (*JOINT, FLAT) and row.prior != UNIFORM:
                whole: Expression = at(matrix.name, row.group + 1) if cells.grouped else Name(matrix.name)
                whole = whole if matrix.type == "corr_matrix" else call("tcrossprod", whole)
                x = at(whole, *(matrix.block.nodes.index(node) + 1 for node in pair))
                yield Step(macros("parameters/priors").stated(x, row.prior, True, None))


def checks(cells: Cells, factorized: bool) -> Code:
    """For one group, what no declaration ensures: thresholds in order, and positive definite covariance matrices."""
    parameters = cells.parameters
    unordered = {
        rows[0].outcome
        for rows in parameters.thresholds()
        if len(rows) > 1
        and parameters.spec.is_cut(rows[0])
        and any(row.free and row.parameter not in parameters.ordered_runs for row in rows)
    }
    blocks = [] if factorized else parameters.blocks  # a likelihood that factorizes them rejects the same
    roots = [(one, cells.block_root(one)) for one in blocks if not one.always_valid and not cells.matrix_of(one)]
    return macros("parameters/priors").checks(map(cells.thresholds, sorted(unordered)), roots)


def _defaults(parameterization: Parameterization, vector: Vector, parameters: list[int]) -> Iterator[Step]:
    """A default is on the centred or orthogonalized value, unless something holds it to the raw one."""
    cells, is_transformed = parameterization.cells, parameterization.is_transformed
    found = {parameter: prior for parameter in parameters if (prior := parameterization.spec.row_of(parameter).prior)}
    raw = [parameter for parameter, prior in found.items() if not prior.on and is_transformed(parameter)]

    def normal(members: list[int], x: Expression, name: str) -> Step:
        mean, sd = np.array([found[parameter].arguments for parameter in members]).T
        code = macros("parameters/priors").default(x, name, len(members), vector.symbol == "nu" or mean.any())
        return Step(code, {f"{name}_prior_mean": mean, f"{name}_prior_sd": sd})

    if others := [parameter for parameter in found if parameter not in raw]:
        sampled = parameterization.as_sampled(vector)
        if len(others) < len(vector.parameters):
            sampled = at(sampled, indices([*map(vector.parameters.index, others)]))
        x = sampled if any(map(is_transformed, others)) else cells.vector([_entry(cells, p) for p in others])
        yield normal(others, x, vector.name.text)
    if raw:
        yield normal(raw, cells.vector([_entry(cells, p) for p in raw]), f"{vector.name}_raw")


def stated_priors(cells: Cells, parameters: list[int], sampled: bool) -> Iterator[Step]:
    """What a constraint sets is not `sampled`: its prior only weights the others', and so has no Jacobian."""
    spec, by_prior = cells.parameters.spec, dict[Prior, list[int]]()
    for parameter in parameters:
        if (prior := (row := spec.row_of(parameter)).prior) and not is_cross_loading(row):
            by_prior.setdefault(prior, []).append(parameter)
    for prior, members in by_prior.items():
        if prior.family == MULTI_NORMAL:
            yield from _multi_normal(cells, members[0])
            continue
        row, single = spec.row_of(members[0]), len(members) == 1
        x = _together(cells, [_entry(cells, parameter) for parameter in members])
        scale = None if row.is_covariance else x
        if prior.family == "lkj":  # of a single correlation
            prior = Prior("beta", prior.arguments * 2)
        if row.is_covariance and (prior.family, prior.arguments) in (("beta", (1.0, 1.0)), (FLAT, ())):
            prior = Prior("uniform", (-1.0, 1.0))
        other = Node(row.rhs, row.level)
        if row.is_covariance and cells.system[row.outcome].covariances[other] in cells.parameters.direct:
            variances = [cells.variance_product(spec.row_of(parameter)) for parameter in members]
            if set(variances) != {ONE}:
                scale = call("sqrt", _together(cells, variances))
                x = infix(x, "/" if single else "./", scale)
        log_scale = None
        if sampled and scale is not None:
            log_scale = call("log", scale) if single else call("sum", call("log", scale))
        yield Step(macros("parameters/priors").stated(x, prior, row.is_covariance, log_scale))


def _multi_normal(cells: Cells, parameter: int) -> Iterator[Step]:
    """A set may span vectors, and is written where its first member is."""
    for members, prior in normal_sets(cells.parameters.spec).items():
        if members[0] == parameter:
            x = cells.vector([_entry(cells, member) for member in members])
            yield Step(macros("parameters/priors").multi_normal(x, prior))


def _together(cells: Cells, entries: Sequence[Expression]) -> Expression:
    return entries[0] if len(entries) == 1 else cells.vector(entries)


def _entry(cells: Cells, parameter: int) -> Expression:
    """A parameter outside the loop over groups; a variance as its SD."""
    if parameter in cells.references:
        return cells.references[parameter]
    value = cells.value(parameter)
    return call("sqrt", value) if cells.parameters.spec.row_of(parameter).is_variance else value
