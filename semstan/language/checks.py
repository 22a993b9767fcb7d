"""Tables that describe no distribution, or one that we do not fit."""

from itertools import pairwise
from math import inf

from semstan.errors import SemstanError
from semstan.ir.equations import ancestors, equations
from semstan.ir.families import FAMILIES, NORMAL
from semstan.ir.grouping import grouped
from semstan.ir.ranges import allowed_range, natural_floor
from semstan.ir.singular import ROUNDING, restricted_blocks, singular_sets
from semstan.ir.table import Node, Row, Spec
from semstan.ir.text import quoted
from semstan.language.draft import Draft


def settle_covariances(draft: Draft) -> None:
    """A residual that does not vary covaries with nothing, so a default covariance with it is zero."""
    for index, row in enumerate(draft.rows):
        if not row.is_covariance or row.is_zero:
            continue
        variances = []
        for name in (row.lhs, row.rhs):
            place = draft.own(name, "~~", row.group, row.level)
            if place is None or not draft.spec.family_at(Node(name, row.level)).normal_residual:
                kinds = " and ".join(each.name for each in (NORMAL, *FAMILIES.values()) if each.normal_residual)
                raise draft.error(
                    index,
                    f"is not possible: {name} is {draft.spec.families[name]}, and only {kinds} outcomes have "
                    "residuals that covary. Let a latent variable load on both instead.",
                )
            variances.append(draft.rows[place].value)
        if 0 in variances and row.span is None:
            draft.change(index, value=0.0)
        elif 0 in variances:
            name = (row.lhs, row.rhs)[variances.index(0)]
            unwritten = draft.rows[draft.own(name, "~~", row.group, row.level) or 0].span is None
            hint = f" To give it one, write {quoted(name)} ~~ {quoted(name)}." if unwritten else ""
            raise draft.error(index, f"must be 0, since the variance of {name} is 0.{hint}")
        one, other = variances
        if row.value and one and other and (row.value / one) * row.value > (1 + ROUNDING) * other > 0:
            message = f"is fixed at {row.value:g}, which with these variances is a correlation beyond 1."
            raise draft.error(index, message)


def check_table(spec: Spec) -> None:
    paths: dict[object, Row] = {}
    for row in spec.rows:
        if problem := _value_problem(spec, row) or _range_problem(spec, row):
            raise SemstanError(f"{spec.row_name(row)} {problem}", row.span)
        if row.is_coefficient and not row.is_zero:
            other = paths.setdefault(
                (row.group, row.outcome, row.knots, row.lags and row.slot, *sorted(row.predictors)), row
            )
            if other is not row:
                raise SemstanError(f"{spec.row_name(row)} is the same path as {spec.row_name(other)}.", row.span)
    _check_thresholds(spec)
    _check_singular_blocks(spec)
    if spec.families or any(row.factors or row.random for row in spec.rows):
        _check_loops(spec)


def _value_problem(spec: Spec, row: Row) -> str | None:
    if row.is_variance and not spec.family_at(row.outcome).has_scale:
        return f"does not exist: a {spec.families[row.lhs]} outcome has no residual variance of its own."
    if row.value is None:
        return None
    if not row.lower <= row.value <= row.upper:
        return f"is fixed at {row.value:g}, outside its bounds."
    floor = natural_floor(spec, row)
    if row.is_variance and spec.family_at(row.outcome) is NORMAL:
        return f"is fixed at {row.value:g}, but a variance cannot be negative." if row.value < 0 else None
    return f"is fixed at {row.value:g}, but it must be above {floor:g}." if row.value <= floor else None


def _range_problem(spec: Spec, row: Row) -> str | None:
    if not row.free or (row.prior, row.start, row.lower, row.upper) == (None, None, -inf, inf):
        return None
    lower, upper = max(row.lower, natural_floor(spec, row)), row.upper
    if lower >= upper:
        return f"has no room: it must be above {lower:g} and below {upper:g}."
    lower, upper = allowed_range(spec, row)
    if lower >= upper:
        return f"has the prior {row.prior}, which allows none of the values that it can take."
    if row.start is not None and not lower < row.start < upper:
        return f"starts at {row.start:g}, but it must lie strictly between {lower:g} and {upper:g}."
    return None


def _check_thresholds(spec: Spec) -> None:
    for rows in grouped(((row.lhs, row.group), row) for row in spec.rows if spec.is_cut(row)).values():
        rows.sort(key=lambda row: int(row.rhs[1:]))
        fixed = [row for row in rows if not row.free]
        free = sorted((row for row in rows if row.free), key=lambda row: row.parameter or 0)
        clashes = [(one, other) for one, other in pairwise(fixed) if (one.value or 0) >= (other.value or 0)]
        clashes += [(one, other) for one, other in pairwise(free) if one.parameter == other.parameter]
        for one, other in clashes:
            raise SemstanError(f"Thresholds must rise: {spec.row_name(other)} must be above {one.rhs}.", other.span)


def _check_loops(spec: Spec) -> None:
    """Around a feedback loop everything must be linear and normal."""
    paths = grouped((row.group, row) for row in spec.rows if row.is_coefficient and not row.is_zero)
    one_of_each_shape = {tuple((row.slot, row.random) for row in rows): group for group, rows in paths.items()}
    for group in one_of_each_shape.values():
        system = equations(spec, group)
        causes = {parent for equation in system.values() for parent in equation.parents if parent in system}
        above = {node: ancestors(system, node) for node in causes}
        for row in paths[group]:
            node = row.outcome
            if node in spec.distributional:  # what a logit depends on, so does its outcome
                node = spec.node(spec.distributional[node].variable)
            if not any(node in above.get(spec.node(name, row.level), ()) for name in row.concurrent):
                continue
            if row.factors or row.random:
                kind = "smooth" if row.knots else "product"
                what = f"The {kind} {row.rhs}" if row.factors else f'The random coefficient rv("{row.random}")'
            elif spec.family_at(node) is not NORMAL:
                what = f"The {spec.families[node.name]} outcome {node.name}"
            else:
                continue
            raise SemstanError(
                f"{what} is in a feedback loop, where only linear, normal equations are supported.", row.span
            )


def _check_singular_blocks(spec: Spec) -> None:
    """Refuse the singular covariance matrices that can't be sampled. Those of latent variables can, as a rule."""
    for group, nodes, cov in restricted_blocks(spec):
        for places, outside in singular_sets(cov):
            members = [nodes[at] for at in places]
            names = " and ".join(node.name for node in members)
            own = _covariances(spec, group, members, members)
            cause = f"The model's values for {', '.join(map(spec.row_name, own))} make"
            span = next((row.span for row in own if row.span), None)
            how = "a perfect correlation" if len(members) == 2 else "one is an exact function of the others"
            if not all(map(spec.is_unobserved, members)):
                raise SemstanError(
                    f"{cause} the residual covariance matrix of {names} singular ({how}), and that can't be sampled "
                    "for observed variables. Free the covariance, or write what they share as a latent variable.",
                    span,
                )
            if outside:
                links = _covariances(spec, group, members, [nodes[at] for at in outside])
                raise SemstanError(
                    f"{cause} the covariance matrix of {names} singular ({how}), so their covariances with other "
                    f"variables can't vary separately: {', '.join(map(spec.row_name, links))}. Where two variables "
                    "are the same, give their covariances with each third one the same label. Fix at 0 any that "
                    "you did not mean to have.",
                    span,
                )


def _covariances(spec: Spec, group: int, some: list[Node], others: list[Node]) -> list[Row]:
    pairs = {frozenset((one, other)) for one in some for other in others}
    rows = (row for row in spec.rows if row.is_covariance and row.group == group and not row.is_zero)
    return [row for row in rows if {row.outcome, Node(row.rhs, row.level)} in pairs]
