"""The analysis model: the population's text without the numbers to be estimated, and its rows' true values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import isclose, isfinite, nan

import numpy as np

from semstan.arrays import Floats
from semstan.errors import Span
from semstan.ir.table import CLASS, ROW_LEVEL, Node, Row, Spec
from semstan.ir.text import inequality_text, residual_owner
from semstan.ir.values import value_of
from semstan.language.blocks import lay_out
from semstan.language.modifiers import Modifier, entry_text
from semstan.language.parser import parse
from semstan.language.products import resolve_stars
from semstan.language.residuals import with_residuals
from semstan.language.statements import Term, read
from semstan.language.syntax import Header, Statement, statement_text
from semstan.options import Options
from semstan.simulation.population import Population


def analysis_model(population: Population) -> str:
    facts, options = population.facts, population.options
    items = parse(population.text, facts.columns)
    script = read(items)
    terms = with_residuals(lay_out(resolve_stars(script, facts.columns, ()), script.blocks, options, facts).terms)
    shifting = {name for term in terms if (term.lhs.text, term.op) == (CLASS, "=~") for name in term.names}
    if "means" in options.class_varying or {*options.class_equal} - {"means"}:
        shifting |= {term.lhs.text for term in terms if term.op == "=~"}
    shifting &= {node.name for node in population.spec.latent_nodes}
    changes: dict[Span, set[str | None]] = {}
    for term in terms:
        for modifier in term.modifiers:
            changes.setdefault(modifier.span, set()).add(_replacement(population, term, modifier, shifting))
    # A number that several left sides share stays unless it goes for them all.
    agreed = {span: text for span, (text, *others) in changes.items() if text is not None and not others}
    return "\n".join(_line(item, agreed) for item in items)


def _replacement(population: Population, term: Term, modifier: Modifier, shifting: set[str]) -> str | None:
    """What to write for a modifier: "" to drop it, or None to leave it. `shifting` factors' means are all free."""
    spec, settings = population.spec, modifier.settings
    values = [setting[1] if setting and setting[0] == "value" else None for setting in settings]
    if all(value is None for value in values):
        return None
    if spec.class_level and (term.lhs.text == CLASS or (term.op == "~1" and term.lhs.text in shifting)):
        return ""
    rhs = ":".join(piece.text for piece in term.factors)
    cell = spec.cell(term.group or 0, term.latent_class or 0)
    rows = [Row(term.lhs.text, term.op, rhs, cell or g, term.level, value=v) for g, v in enumerate(values)]
    if population.options.identification == "standardized" and rows[0].is_variance and _loadings_of(spec, rows[0]):
        # A start sets the scale, and yet lets equal loadings free the variance in later groups.
        return "" if set(values) == {1} else f"start({', '.join(entry_text(('value', value)) for value in values)})"
    stays = [row.value is None or _is_structure(spec, population.options, row) for row in rows]
    if all(stays) or not any(stays):
        return None if stays[0] else ""
    entries = (entry_text(one) if one and stay else "NA" for one, stay in zip(settings, stays, strict=True))
    return f"c({', '.join(entries)})"


def _line(item: Header | Statement, changes: dict[Span, str]) -> str:
    if isinstance(item, Header):
        return item.span.text[item.span.start : item.span.end].strip()
    return statement_text(item, changes)


def _is_structure(spec: Spec, options: Options, row: Row) -> bool:
    """Whether a number belongs to the model's form or identifies it, as opposed to being a value to estimate."""
    loadings, growth = _loadings_of(spec, row), options.kind == "growth"
    if options.kind == "lavaan" and (stays := _is_written_structure(spec, options, row)) is not None:
        return stays
    latent = spec.is_latent(row.outcome) and all(other.random != row.lhs for other in spec.rows)
    ordinal = spec.family_at(Node(row.lhs, row.level)).ordinal
    if row.op == "=~":
        is_marker = options.identification == "marker" and bool(loadings) and loadings[0].rhs == row.rhs
        # The common factor of a random covariance has no loading to estimate.
        is_common = spec.has_random_variance(Node(row.lhs, row.level), row.group) and len(loadings) == 2
        return (
            row.value == 0
            or growth
            or is_marker
            or (is_common and abs(row.value or 0) == 1)
            or bool(residual_owner(row.lhs))
        )
    if row.op == "~1" and latent:
        return row.value == 0 and not growth and options.identification != "effects"
    if row.op == "~1":
        fixed_by_default = growth or bool(spec.parts_above(row.outcome)) or row.lhs in spec.categories
        return row.value == 0 and fixed_by_default and not spec.is_latent(row.outcome)
    if row.is_variance and row.value != 0:
        unmarked = latent and (not loadings or (options.identification == "marker" and loadings[0].free))
        return row.value == 1 if ordinal else unmarked or _is_single_indicator(spec, row)
    return row.op == "~~" and row.value == 0


def _is_written_structure(spec: Spec, options: Options, row: Row) -> bool | None:
    """`_is_structure` under kind="lavaan", where no default gives the form. None if the usual rules apply."""
    block = [one for one in spec.rows if (one.group, one.level) == (row.group, row.level)]
    variance = next((one for one in block if one.is_variance and one.lhs == row.lhs), None)
    markers = _markers(spec, options, row, variance)
    if row.op == "=~":
        return row.value == 0 or row.rhs in markers
    if row.op == "~":  # a sum of parts, such as a score and its change
        return row.value == 1 and variance is not None and variance.is_zero
    if row.op == "~1" and not spec.is_latent(row.outcome) and row.value == 0:
        has_means = any(one.op == "~1" and one.span and one.value != 0 and spec.is_latent(one.outcome) for one in block)
        return has_means or None
    if row.is_variance and row.value != 0 and _loadings_of(spec, row):
        return not markers
    if row.is_variance and row.value != 0 and variance is not None and variance.label:
        return False  # one error variance for all waves, though each has a single indicator
    return None


def _markers(spec: Spec, options: Options, row: Row, variance: Row | None) -> list[str]:
    """The indicators whose loadings stay: all if they are time scores, else the first of 1, else none if possible."""
    loadings = _loadings_of(spec, row)
    fixed = [one for one in loadings if one.value is not None and not one.random]
    values = [one.value or 0.0 for one in fixed]
    if fixed and len(fixed) == len(loadings) and (set(values) == {1} or _are_time_scores(spec, fixed)):
        return [one.rhs for one in fixed]
    has_variance = variance is not None and bool(variance.value)
    if options.identification != "marker" and has_variance:
        return []
    return [one.rhs for one in fixed if one.value == 1 or not has_variance][:1]


def _are_time_scores(spec: Spec, loadings: list[Row]) -> bool:
    """Whether the same indicators all have a loading of 1 on another factor, and these are whole or have a mean."""
    items, first = {one.rhs for one in loadings}, loadings[0]
    block = [one for one in spec.rows if (one.group, one.level) == (first.group, first.level)]
    ones = Counter(one.lhs for one in block if one.op == "=~" and one.value == 1 and one.rhs in items)
    has_mean = any(one.op == "~1" and one.lhs == first.lhs and one.span for one in block)
    whole = all((one.value or 0.0).is_integer() for one in loadings)
    return len(items) > 1 and len(items) in ones.values() and (has_mean or whole)


def _loadings_of(spec: Spec, row: Row) -> list[Row]:
    """The nonzero loadings of the factor on a row's left."""
    place = row.lhs, "=~", row.group, row.level
    return [one for one in spec.rows if (one.lhs, one.op, one.group, one.level) == place and not one.is_zero]


def _is_single_indicator(spec: Spec, row: Row) -> bool:
    loadings = [one for one in spec.rows if one.op == "=~" and one.group == row.group and one.outcome == row.outcome]
    return len(loadings) == 1 and len(_loadings_of(spec, loadings[0])) == 1


def true_values(
    population: Spec, values: Floats, fitted: Spec, ids: Sequence[str] = (), population_ids: Sequence[str] = ()
) -> Floats:
    """A path or covariance that the population lacks is 0. A row with no counterpart in it is NaN.

    With more than two levels, those of the two models are matched by their id columns.
    """
    known: dict[object, dict[tuple[str, int], float]] = {}
    for row, value in zip(population.rows, values, strict=True):
        group = population.user_groups[population.group_of(row.group)] if population.user_groups else ""
        known.setdefault(row.slot, {})[group, population.class_of(row.group)] = nan if row.random else value
    variables = {name for level in population.levels for name in (*level.modelled, *level.covariates)}

    filled = {row.lhs for row in fitted.rows if row.hidden and row.lags and not row.free}

    def counterpart(row: Row) -> Row | None:
        """Where the fit leaves a level out, an intercept stands at another."""
        if row.level == ROW_LEVEL or ids == population_ids or max(len(ids), len(population_ids)) < 2:
            return row
        if row.op == "~1" and row.free:
            means = [one for one in population.rows if one.op == "~1" and one.lhs == row.lhs]
            if means and (population.parts(row.lhs) or any(one.random == row.lhs for one in population.rows)):
                return means[-1]
        column = ids[row.level - 2]
        return replace(row, level=population_ids.index(column) + 2) if column in population_ids else None

    def true_value(row: Row) -> float:
        if (own := counterpart(row)) is None:
            return nan
        if population.multilevel != fitted.multilevel and not row.is_coefficient:
            return nan
        is_link = (row.is_coefficient or row.is_covariance) and variables >= {row.lhs, *(row.factors or [row.rhs])}
        if fitted.classes != population.classes and (fitted.is_membership(row) or population.is_membership(row)):
            return nan
        groups = population.user_groups or ("",)
        groups = (
            (fitted.user_groups[fitted.group_of(row.group)],)
            if fitted.user_groups and population.user_groups
            else groups
        )
        classes = [fitted.class_of(row.group)] if fitted.classes == population.classes else range(population.classes)
        found = {known.get(own.slot, {}).get(cell, 0.0 if is_link else nan) for cell in product(groups, classes)}
        return found.pop() if len(found) == 1 else nan

    return np.array(
        [row.value if row.random or (row.hidden and row.lhs in filled) else true_value(row) for row in fitted.rows]
    )


def departures(fitted: Spec, truth: Floats) -> Iterator[str]:
    """Where the fitted model cannot take the population's values, since it fixes or constrains them otherwise."""
    for row, value in zip(fitted.rows, truth, strict=True):
        if row.value is not None and not row.hidden and _differ(row.value, value):
            yield f"{fitted.row_name(row)} is fixed at {row.value:g} but is {value:g}"
    for first, *others in fitted.holders.values():
        if any(_differ(truth[first], truth[other]) for other in others):
            yield f"{fitted.row_name(fitted.rows[first])} is tied to rows whose values differ"
    for constraint in fitted.visible_constraints:
        index = fitted.holders[constraint.parameter][0]
        value = float(value_of(fitted, constraint.expression, truth))
        if _differ(value, truth[index]):
            yield f"a constraint sets {fitted.row_name(fitted.rows[index])} to {value:g} but it is {truth[index]:g}"
    for inequality in fitted.inequalities:
        if value_of(fitted, inequality.slack, truth) < 0:
            yield f"{inequality_text(fitted, inequality)} is required but does not hold"


def _differ(one: float, other: float) -> bool:
    return isfinite(one) and isfinite(other) and not isclose(one, other, abs_tol=1e-9)
