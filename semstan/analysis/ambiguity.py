"""Whether a text was written for `lavaan()`, which adds nothing, so that our defaults would change its model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from semstan.analysis.identification.diagnosis import is_identified
from semstan.errors import SemstanError, abridged
from semstan.ir.facts import DataFacts
from semstan.ir.grouping import reachable
from semstan.ir.table import Node, Row, Spec
from semstan.language.build import build_spec, parameter_table, read_variables
from semstan.language.defaults import could_be_complete, filled
from semstan.options import Options

NAMED = 6  # variables in the message

type Place = tuple[int, Node]  # a variable in one group


def unambiguous_spec(text: str, options: Options, facts: DataFacts | None, simulated: bool = False) -> Spec:
    """The model, unless the text needs `kind=`. A `simulated` population has values in place of free parameters."""
    if options.kind is not None:
        return build_spec(text, options, facts)
    variables, script = read_variables(text, options, facts)
    as_written = partial(parameter_table, variables, script, replace(options, kind="lavaan"), facts)
    try:
        spec = parameter_table(variables, script, options, facts)
    except SemstanError:
        # What the defaults add may be the cause, as with free covariances between the factors of a twin model.
        _refuse_two_readings(filled(variables, script.terms, options).frozen(), as_written, simulated, usable=False)
        raise
    _refuse_two_readings(spec, as_written, simulated)
    return spec


def _refuse_two_readings(spec: Spec, as_written: Callable[[], Spec], simulated: bool, usable: bool = True) -> None:
    """`spec` has our defaults, with which it may not be `usable`. `as_written` builds the model without them."""
    if not could_be_complete(spec, (row for row in spec.rows if row.span)):
        return
    try:
        plain = as_written()
    except SemstanError:
        return
    zero = {(row.group, row.slot) for row in plain.rows if row.is_variance and row.is_zero}
    added = [row for row in spec.rows if row.is_variance and row.span is None and row.value is None]
    added = [row for row in added if (row.group, row.slot) in zero]
    if not added or ((simulated or _needs_few_variances(plain)) and not _has_a_sum_of_parts(plain, added)):
        return
    # Where observed variables are sums of parts, a part without a variance is meant to be constant.
    observed = [row for row in added if not plain.is_latent(row.outcome)]
    varying = observed if _has_a_sum_of_parts(plain, observed) else added
    if not _all_vary(plain, varying, by_covariates=True) or not is_identified(plain):
        return
    identified = usable and is_identified(spec)
    if identified and not _all_vary(plain, varying, by_covariates=False):
        return
    names = (row.lhs if row.outcome.is_row_level else f"{row.lhs} [{spec.level_name(row.level)}]" for row in added)
    listed = abridged(list(dict.fromkeys(names)), NAMED)
    outcome = "." if identified else ", and then it needs further restrictions."
    raise SemstanError(
        "This text is a complete model as it stands, as texts for lavaan() are, but our defaults would add a variance "
        f'for {listed}. Say which is meant:\n  kind="lavaan" adds only the observed intercepts;\n'
        f'  kind="sem" also adds those variances, with the markers and covariances of sem(){outcome}'
    ) from None


def _needs_few_variances(spec: Spec) -> bool:
    """Non-normal indicators and products need no written variance, so an ordinary text may look complete."""
    written = {row.lhs for row in spec.rows if row.is_variance and row.span}
    indicators = {row.rhs for row in spec.rows if row.op == "=~"}
    return bool(indicators & spec.families.keys() - written) or any(row.factors or row.random for row in spec.rows)


def _has_a_sum_of_parts(spec: Spec, added: list[Row]) -> bool:
    """Whether a variable without a variance is the plain sum of others, or made up of several factors."""
    paths: dict[Place, list[Row]] = {(row.group, row.outcome): [] for row in added}
    for row in spec.rows:
        if row.is_coefficient and not row.is_zero and (row.group, row.outcome) in paths:
            paths[row.group, row.outcome].append(row)
    return any(
        len(rows) > 1 and (all(row.value == 1 for row in rows) or all(row.op == "=~" for row in rows))
        for rows in paths.values()
    )


def _all_vary(spec: Spec, added: list[Row], by_covariates: bool) -> bool:
    """Whether each variable without a variance depends on one with a written variance, or else on a covariate.

    A factor that is a constant, as a fixed slope of growth is, passes if its mean and another's variance are written.
    """
    children: dict[Place, list[Place]] = {}
    for row in spec.rows:
        if row.is_coefficient and not row.is_zero:
            for name in row.predictors:
                children.setdefault((row.group, spec.node(name, row.level)), []).append((row.group, row.outcome))
    written = [row for row in spec.rows if row.span and not row.is_zero]
    reached = [(row.group, row.outcome) for row in written if row.is_variance]
    if any(spec.is_latent(node) for _, node in reached):
        means = (row for row in written if row.op == "~1" and spec.is_latent(row.outcome))
        reached += [(row.group, row.outcome) for row in means if (row.group, row.outcome) in children]
    reached += [place for place in children if by_covariates and spec.is_covariate(place[1])]
    seen = reachable(reached, lambda place: children.get(place, ())).union(reached)
    return all((row.group, row.outcome) in seen for row in added)
