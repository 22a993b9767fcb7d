"""Weak, proper priors on the scale of the data for every parameter that the user gave none."""

from dataclasses import replace
from math import floor, hypot, inf, log10, prod

from semstan.errors import SemstanError
from semstan.families import FAMILIES
from semstan.ir.equations import Term
from semstan.ir.prior import JOINT, Prior
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row, Spec
from semstan.priors.covariances import CovarianceBlock, covariance_blocks, linked, stands_alone
from semstan.priors.typical import Typical

# Prior SDs, as multiples of what would be 1 if all variables were standardized.
LOADING, REGRESSION, INTERCEPT, THRESHOLD, SD = 3.0, 5.0, 10.0, 4.0, 2.5


def with_priors(shared: Shared, typical: Typical, latent_covariance: str) -> tuple[Spec, frozenset[int]]:
    """The model with a prior on every sampled parameter, and the parameters whose prior's numbers came from data."""
    spec = shared.full
    chosen: dict[int | None, Prior | None] = {}
    for block in covariance_blocks(shared):
        chosen |= _block_priors(shared, block, typical, latent_covariance)
    derived = {constraint.parameter for constraint in spec.constraints}
    scaled = set()
    for index, slot in enumerate(shared.spec.rows):
        # A variance claims a parameter that it shares with another kind of row, since it must be positive.
        for row in shared.rows(index):
            open_row = row.free and row.prior is None and row.parameter not in derived
            if open_row and row.parameter not in chosen and defining_row(spec, row) is row:
                chosen[row.parameter] = prior = _default(shared, slot, typical)
                if prior.family == "normal":
                    scaled.add(row.parameter)
    rows = tuple(replace(row, prior=chosen[row.parameter]) if row.parameter in chosen else row for row in spec.rows)
    return replace(spec, rows=rows), frozenset(p for p in scaled if p is not None)


def defining_row(spec: Spec, row: Row) -> Row:
    """The holder of a row's parameter that decides its scale and its prior: a variance if any, else the first."""
    holders = [spec.rows[index] for index in spec.holders[row.parameter]] if row.parameter is not None else [row]
    return next((holder for holder in holders if holder.is_variance), holders[0])


def _default(shared: Shared, row: Row, typical: Typical) -> Prior:
    node = row.outcome
    scale = typical.scale[node]
    if row.is_covariance:
        return Prior("beta", (1.0, 1.0))
    if row.is_variance:
        return replace(_normal(0, SD * scale), scale="sd")
    if row.op == "|" and not row.is_threshold:
        return Prior(*FAMILIES[shared.spec.families[row.lhs]].extra_prior)
    if row.is_coefficient:
        factors = tuple(shared.spec.node(name, row.level) for name in row.predictors)
        width = (LOADING if row.op == "=~" else REGRESSION) * scale / prod(map(typical.spread, factors))
        return _normal(0, hypot(width, _leverage(shared, node, factors, typical)))
    parts = [
        part for part in shared.system if part == node or (part.name == node.name and shared.spec.is_split(node.name))
    ]
    leverage = hypot(*(_leverage(shared, part, (), typical) for part in parts))
    if row.is_threshold:
        return _normal(0, hypot(THRESHOLD * scale, leverage))
    if shared.spec.is_latent(node):  # centred on 0, so that turning the latent's sign changes nothing
        return _normal(0, hypot(INTERCEPT * scale, leverage, 3 * typical.reach(node)))
    return _normal(sum(typical.mean[part] for part in parts), hypot(INTERCEPT * scale, leverage))


def _leverage(shared: Shared, node: Node, factors: tuple[Node, ...], typical: Typical) -> float:
    """How far the higher terms of an equation may move a coefficient (or intercept) when predictors are uncentred."""

    def pull(term: Term) -> float:
        rest = list(term.factors)
        for factor in factors:
            if factor not in rest:
                return 0.0
            rest.remove(factor)
        width = REGRESSION * typical.scale[node] / prod(map(typical.spread, term.factors))
        return width * prod(map(typical.reach, rest)) if rest else 0.0

    return hypot(*map(pull, shared.system[node].terms))


def _normal(mean: float, sd: float) -> Prior:
    """Rounded, so that the numbers printed are the numbers used."""
    digits = 2 - floor(log10(sd))
    return Prior("normal", (round(float(mean), digits) + 0.0, round(float(sd), digits)))


def _block_priors(
    shared: Shared, block: CovarianceBlock, typical: Typical, latent_covariance: str
) -> dict[int | None, Prior | None]:
    """One joint prior for a whole block; elsewhere `lkj` means what it does for a single correlation."""
    rows = [row for index in block.pairs.values() for row in shared.rows(index)]
    stated = {row.prior for row in rows if row.prior}
    joint = next((prior for prior in stated if prior.family in JOINT), None)
    latent = [shared.spec.is_latent(node) for node in block.nodes]
    if not stated and block.whole:
        if all(latent) and latent_covariance == "covariance":
            diagonal = (float(f"{typical.scale[node] ** 2:.3g}") for node in block.nodes)
            joint = Prior("inv_wishart", (len(block.nodes) + 1.0, *diagonal))
        elif any(latent) or len(block.nodes) > 2:
            joint = Prior("lkj", (1.0,))
    needs = {"correlation": "lkj", "covariance": "inv_wishart"}.get(latent_covariance)
    if all(latent) and needs and not (joint and joint.family == needs and block.whole and len(stated) <= 1):
        raise SemstanError(
            f'latent_covariance="{latent_covariance}" writes {", ".join(node.name for node in block.nodes)} with one '
            f"matrix under an {needs} prior, so none of their covariances may be fixed, tied, bounded or given another "
            "prior. Leave the option out."
        )
    if joint is None:
        return {}
    if joint.family == "inv_wishart":
        variances = _wishart_variances(shared, block, joint, len(stated) > 1)
        return {row.parameter: joint for row in rows + variances}
    if block.whole and len(stated) <= 1:
        return {row.parameter: joint for row in rows}
    lkj = [row for row in rows if row.prior and row.prior.family == "lkj"]
    return {row.parameter: Prior("beta", row.prior.arguments * 2) for row in lkj if row.prior}


def _wishart_variances(shared: Shared, block: CovarianceBlock, prior: Prior, mixed: bool) -> list[Row]:
    indices = [shared.system[node].variance for node in block.nodes]
    rows = [row for index in indices if index is not None for row in shared.rows(index)]
    names = ", ".join(node.name for node in block.nodes)
    span = shared.rows(next(iter(block.pairs.values())))[0].span
    constrained = linked(shared.full)
    open_variances = all(map(shared.everywhere, indices)) and all(
        stands_alone(shared.full, row, constrained)
        and row.prior in (None, prior)
        and row.lower <= 0
        and row.upper == inf
        for row in rows
    )
    if mixed or not block.whole or not open_variances:
        raise SemstanError(
            f"An inverse Wishart prior covers all variances and covariances of {names} together, so none of them may "
            "be fixed, tied, held similar, bounded or given a prior of its own. Use marker identification, or an lkj "
            "prior.",
            span,
        )
    if prior.arguments[0] <= len(block.nodes) - 1:
        raise SemstanError(f"inv_wishart for {names} needs more than {len(block.nodes) - 1} degrees of freedom.", span)
    return rows
