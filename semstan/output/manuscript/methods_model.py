"""The sentences of a methods paragraph that describe the model."""

from collections.abc import Iterator

from semstan.errors import counted
from semstan.inference.posterior import Change
from semstan.ir.dynamics import lagged_in
from semstan.ir.grouping import grouped
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import Node, Row, Spec
from semstan.ir.text import residual_owner
from semstan.numerics.rotation import GEOMIN_EPSILON
from semstan.output.diagrams.texts import growth_factors
from semstan.output.manuscript.classes import class_sentences
from semstan.output.manuscript.style import Style
from semstan.output.manuscript.text import literal, series, some
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted

FAMILY_NAMES = {"poisson": "Poisson", "student_t": "Student's t"}
EQUAL_CLASSES = {
    "residuals": "residual variances",
    "residual.covariances": "residual covariances",
    "lv.variances": "latent variances",
    "lv.covariances": "latent covariances",
    "means": "latent means",
    "regressions": "regression coefficients",
}


def model_sentences(fit: Fitted, style: Style) -> Iterator[str]:
    spec = fit.spec
    rows = [row for row in spec.rows if not row.hidden and (row.column or not row.is_zero)]
    rows = [row for row in rows if row.op != "=~" or not residual_owner(row.lhs)]
    factors = list(dict.fromkeys(row.lhs for row in rows if row.op == "=~"))
    items = {spec.owners.get(row.rhs, row.rhs) for row in rows if row.op == "=~"} - set(factors)
    sizes = [f"{counted(len(factors), 'factor')} ({some(map(style.name, factors))})"] if factors else []
    sizes += [counted(len(items), "observed indicator")] if items else []
    verb = "specified" if fit.posterior.prior_only or has_changed(fit.posterior, Change.LIKELIHOOD) else "fitted"
    names = spec.user_groups
    kind = _levels(spec) + ("dynamic structural equation model" if spec.has_lags else _kind(fit, rows))
    groups = f" in {counted(len(names), 'group')} ({some(map(style.name, names))})," if names else ""
    yield f"We {verb} a Bayesian {kind}{groups} with {series([*sizes, counted(spec.n_parameters, 'free parameter')])}."
    if ways := dict.fromkeys(_scale(fit, rows, factor) for factor in factors):
        yield f"{'Each' if factors[1:] else 'The'} factor's scale was set by {series(ways, 'or')}."
    yield rotation_sentence(spec, style)
    yield from _families(spec, style, items)
    yield from _terms(style, rows)
    yield from _dynamics(spec, style)
    yield from class_sentences(fit, style)
    if spec.user_groups:
        yield from _equalities(fit, rows)
    ties = grouped(((row.parameter, row.group), row) for row in rows if row.free).values()
    equalities = sum({own[0].parameter: len(own) - 1 for own in ties}.values())
    equalities += len(spec.visible_constraints) if fit.options.identification != "effects" else 0
    counts = {"equality constraint": equalities, "inequality constraint": len(spec.inequalities)}
    if listed := series(counted(count, name) for name, count in counts.items() if count):
        yield f"The model had {listed}{' besides those across groups' if names else ''}."


def rotation_sentence(spec: Spec, style: Style) -> str:
    blocks = [block for block in spec.exploratory if len(block.factors) > 1]
    methods = dict.fromkeys(
        f"{block.method} rotation" + (f" (ε = {GEOMIN_EPSILON:g})" if block.rotation == "geomin" else "")
        for block in blocks
    )
    rotated = dict.fromkeys(name for block in blocks for name in block.factors)
    is_all = rotated.keys() >= {row.lhs for row in spec.rows if row.op == "=~"}
    who = "The factors" if is_all else some(map(style.name, rotated))
    return f"{who} were exploratory, with {series(methods)} of each draw." if blocks else ""


def _levels(spec: Spec) -> str:
    if spec.is_crossed:
        return "cross-classified "
    return {1: "", 2: "two-level ", 3: "three-level ", 4: "four-level "}.get(len(spec.levels), "multilevel ")


def _kind(fit: Fitted, rows: list[Row]) -> str:
    loadings, paths = ([row for row in rows if row.op == op and not fit.spec.is_membership(row)] for op in ("=~", "~"))
    if fit.spec.classes > 1:
        if loadings:
            kind = "growth" if growth_factors(fit.spec) else "structural equation" if paths else "factor"
            return f"{kind} mixture model"
        return "regression mixture model" if paths else f"latent {'class' if fit.spec.categories else 'profile'} model"
    if fit.options.kind == "growth":
        return "latent growth model"
    if fit.spec.exploratory:
        return f"exploratory {'structural equation' if paths else 'factor'} model"
    if loadings:
        is_measurement = not paths and any(row.free for row in loadings)
        return "confirmatory factor model" if is_measurement else "structural equation model"
    return "path model" if len({row.lhs for row in paths}) > 1 else "regression model" if paths else "covariance model"


def _scale(fit: Fitted, rows: list[Row], factor: str) -> str:
    """From the factor's rows in its first group, since the text may overrule the option."""
    first = next(row for row in rows if row.op == "=~" and row.lhs == factor)
    here = [row for row in rows if (row.group, row.level) == (first.group, first.level)]
    if fixed := [row.value for row in here if row.op == "=~" and row.lhs == factor and not row.free]:
        is_marker = fixed == [1] and Node(factor, first.level) not in growth_factors(fit.spec)  # whose 0 counts too
        return "fixing one loading at 1" if is_marker else "fixed loadings"
    if any(row.is_variance and row.lhs == factor and row.value == 1 for row in here):
        predicted = any(row.is_coefficient and row.outcome.name == factor for row in here)
        freed = any(row.is_variance and row.lhs == factor and row.free and row.group for row in rows)
        return f"fixing its {'residual ' if predicted else ''}variance at 1{' in the first group' if freed else ''}"
    return "loadings that average 1" if fit.options.identification == "effects" else "other constraints"


def _families(spec: Spec, style: Style, items: set[str]) -> Iterator[str]:
    unwritten = {*hidden_variables(spec), *spec.owners}
    written = ((family, name) for name, family in spec.families.items() if name not in unwritten)
    for family, names in grouped(written).items():
        who = f"all {len(items)} indicators" if set(names) == items and names[2:] else some(map(style.name, names))
        if description := spec.family(names[0]).description:
            yield f"We gave {who} {description}."
        elif names[0] in spec.categories:
            yield f"We treated {who} as ordinal, with a cumulative {family} link."
        else:
            link = " with a log link" if spec.family(names[0]).counts else ""
            yield f"We gave {who} a {FAMILY_NAMES.get(family, family.replace('_', ' '))} distribution{link}."


def _terms(style: Style, rows: list[Row]) -> Iterator[str]:
    products = (row for row in rows if row.op == "~" and row.factors[1:] and not row.knots)
    terms = {
        "random coefficients": [style.row(row) for row in rows if row.random and row.is_coefficient],
        "random residual variances on the log scale": [style.name(r.lhs) for r in rows if r.random and r.is_variance],
        "product terms": [" × ".join(style.factors(row)) for row in products],
        "moderated parameters": [style.row(row).replace(", by ", " by ") for row in rows if row.moderation],
        "parameters fixed at each case's own values": [style.name(row.column) for row in rows if row.column],
        "penalized splines": [style.name(row.factors[0]) for row in rows if row.is_smooth],
    }
    if present := [f"{name} ({some(dict.fromkeys(own))})" for name, own in terms.items() if own]:
        yield f"The model included {series(present)}."


def _dynamics(spec: Spec, style: Style) -> Iterator[str]:
    rows = [row for row in spec.rows if not row.hidden and not row.is_zero]
    if not (lagged := dict.fromkeys(node.name for row in rows for node in lagged_in(row))):
        return
    longest = max(lag for row in rows for lag in row.lags)
    order = f"up to {longest} occasions" if longest > 1 else "one occasion"
    yield f"We lagged {some(map(style.name, lagged))} by {order}, and began each series at its stationary distribution."
    if split := [name for name in lagged if spec.is_split(name)]:
        yield f"We centered the lagged {some(map(style.name, split))} on latent cluster means."


def _equalities(fit: Fitted, rows: list[Row]) -> Iterator[str]:
    options = fit.options
    if options.group_equal:
        classes = series(EQUAL_CLASSES.get(one, one) for one in options.group_equal)
        but = f", except {some(map(literal, options.group_partial))}" if options.group_partial else ""
        yield f"We held the {classes} equal across groups{but}."
    elif tied := sum(
        len(set(own)) > 1 for own in grouped((r.parameter, fit.spec.group_of(r.group)) for r in rows if r.free).values()
    ):
        yield f"We held {counted(tied, 'parameter')} equal across groups."
    for name, sd in options.group_similar.items():
        yield f"Differences between groups in the {EQUAL_CLASSES.get(name, name)} had normal(0, {sd:g}) priors."
