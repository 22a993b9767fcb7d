"""Every prior with its numbers, and what else the reader must know to tell what it means."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from semstan.analysis.priors.coordinates import basis_of
from semstan.analysis.priors.covariances import covariance_blocks
from semstan.analysis.priors.stated import is_improper
from semstan.errors import counted
from semstan.ir.grouping import grouped
from semstan.ir.hidden import auxiliaries
from semstan.ir.moderation import centred_rows
from semstan.ir.prior import FLAT, JOINT, MULTI_NORMAL, WISHARTS, Combination, Prior
from semstan.ir.ranges import prior_range, sampled_range
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row, Spec

SPELLED_OUT = 3  # the most terms of a combination that a note lists


def prior_records(
    shared: Shared, stated: frozenset[int | None], widened: frozenset[int]
) -> Iterator[tuple[str, str, str]]:
    """(parameter, prior, note) for each free parameter or shrunk set. `stated` have a prior of the user's."""
    spec = shared.full
    combinations = {one.parameter: one for one in basis_of(spec).combinations}
    pairs = (index for block in covariance_blocks(shared) if not block.always_valid for index in block.pairs.values())
    truncated = {row.parameter for index in pairs for row in shared.rows(index)}
    blocks = {node: block.nodes for block in covariance_blocks(shared) for node in block.nodes}
    wisharts = (row for row in spec.rows if row.prior and row.prior.family in WISHARTS and row.parameter in stated)
    covered = {node for row in wisharts for node in blocks[row.outcome]}  # stated for one covariance, and so for all
    stated |= {row.parameter for row in spec.rows if row.op == "~~" and row.outcome in covered}
    auxiliary, centred = auxiliaries(spec), centred_rows(spec)
    similar = {parameter: one.sd for one in spec.similar for parameter in one.parameters}
    unequal = {parameter for inequality in spec.inequalities for parameter in inequality.inputs}
    yield from _shrunk_sets(spec)
    for parameter, holders in spec.holders.items():
        row = spec.row_of(parameter)
        if row.shrunk:
            continue
        if row.knot:
            if row.knot == 1:
                name = spec.row_name(replace(row, rhs=f"s({row.factors[0]})[1:{row.knots}]"))
                yield name, str(row.prior), "each knot's weight; times the smooth's SD, the change of slope there"
            continue
        notes = {
            "set by a constraint": parameter in spec.derived,
            "default, widened" if parameter in widened else "default": row.prior and parameter not in stated,
            _basis(spec, row, combinations.get(parameter)): True,
            f"of the {'auxiliary variables' if row.lhs in auxiliary else 'covariates'}' own model": row.hidden,
            "at the moderators' means": holders[0] in centred and not (row.is_covariance and not row.varies),
            f"once for {len(holders)} tied rows": len(holders) > 1,
            f"differences between groups are normal(0, {similar.get(parameter, 0):g})": parameter in similar,
            **dict.fromkeys(_meaning(shared, row, parameter in truncated, blocks.get(row.outcome, ())), True),
            "truncated to where the inequalities hold": parameter in unequal,
        }
        yield spec.row_name(row), str(row.prior or ""), "; ".join(note for note in notes if note and notes[note])


def _shrunk_sets(spec: Spec) -> Iterator[tuple[str, str, str]]:
    """One record for all cross-loadings, and one for all residual covariances."""
    for op, rows in grouped((row.op, row) for row in spec.rows if row.shrunk).items():
        count = len({row.parameter for row in rows})
        if op == "=~":
            note = "each times SD(factor) / SD(item), as implied without cross-loadings"
            tied = "; once for all groups, by the first one's SDs" if count < len(rows) else ""
            yield counted(count, "cross-loading"), str(rows[0].prior), note + tied
        else:
            note = "each on its correlation; truncated to keep the covariance matrix positive definite"
            yield counted(count, "residual covariance"), str(rows[0].prior), note


def _basis(spec: Spec, row: Row, combination: Combination | None) -> str:
    """What a prior is on, if not on the raw parameter."""
    if row.prior is None or row.prior.on is None or spec.basis is None:
        return ""
    if row.op == "~~":
        names = dict.fromkeys((row.lhs, row.rhs))
        effects = [(a, b[0], weights[row.group]) for a, b, weights in spec.basis.effects]
        steps = ([(weight, other) for a, other, weight in effects if a == (name, row.level)] for name in names)
        return "of " + " and ".join(name + _sum(own) for name, own in zip(names, steps, strict=True))
    if combination is None:
        return "at the predictors' means"
    predicted = row.op == "~1" and any(other.is_coefficient and other.outcome == row.outcome for other in spec.rows)
    centred = ", at the predictors' means" if predicted else ""
    centred += ", once the latent variables in products are centred" if combination.products else ""
    if len(combination.weights) > SPELLED_OUT:
        return f"on this plus multiples of {len(combination.weights)} others, from a QR decomposition{centred}"
    others = ((weight, spec.rows[spec.holders[other][0]]) for other, weight in combination.weights)
    terms = [(weight, f"({spec.row_name(other)})") for weight, other in others]
    return f"on this{_sum(terms + ([(combination.constant, '')] if combination.constant else []))}{centred}"


def _sum(terms: list[tuple[float, str]]) -> str:
    rounded = ((round(weight, 12), name) for weight, name in terms)  # a balanced design leaves only rounding error
    return "".join(f" {'-' if w < 0 else '+'} {abs(w):.6g} {name}".rstrip() for w, name in rounded if w)


def _meaning(shared: Shared, row: Row, truncated: bool, block: tuple[Node, ...]) -> Iterator[str]:
    if row.prior is None:
        return
    if row.prior.family == MULTI_NORMAL:
        yield f"number {row.prior.place + 1} of ({', '.join(row.prior.members)})"
    if is_improper(shared.full, row):
        yield "improper"
    if row.is_smooth:
        yield "the SD of the changes of slope"
    if row.prior.family == "lkj":
        yield "on the whole correlation matrix"
    elif row.prior.family in WISHARTS:
        yield from _wishart(row.prior, block)
    elif row.is_covariance:
        yield "on the correlation, stretched to (-1, 1)" if row.prior.family == "beta" else "on the correlation"
        if truncated:
            yield "truncated to keep the covariance matrix positive definite"
    elif row.is_variance and row.prior.support[0] == -inf and row.prior.family != FLAT:
        yield "positive half"
    elif shared.spec.is_cut(row) and sum(other.lhs == row.lhs and other.op == "|" for other in shared.spec.rows) > 1:
        yield "kept in order"
    low, high = sampled_range(shared.full, row)
    if row.prior.family not in JOINT and (low, high) != prior_range(row):
        low, high = (row.lower, row.upper) if row.op == "~~" else (low, high)
        yield f"truncated to ({low:g}, {high:g})"


def _wishart(prior: Prior, block: tuple[Node, ...]) -> Iterator[str]:
    matrix = "precision" if prior.scale == "prec" else "covariance"
    yield f"on the whole {matrix} matrix of ({', '.join(node.name for node in block)})"
    if not prior.matrix:
        diagonal = "has the later numbers on its diagonal" if prior.arguments[1:] else "is the identity"
        yield f"the scale matrix {diagonal}"
    if prior.family == "wishart":
        yield f"its mean is {prior.arguments[0]:g} times the scale matrix"
