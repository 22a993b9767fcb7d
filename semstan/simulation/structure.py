"""Which numbers in a population's text give the model its form, and which are values to estimate."""

from collections import Counter

from semstan.ir.table import Node, Row, Spec
from semstan.options import Options


def is_structure(spec: Spec, options: Options, row: Row) -> bool:
    """Whether a number belongs to the model's form or identifies it, as opposed to being a value to estimate."""
    loadings, growth = loadings_of(spec, row), options.kind == "growth"
    if options.kind == "lavaan" and (stays := _is_written_structure(spec, options, row)) is not None:
        return stays
    latent = spec.is_latent(row.outcome) and all(other.random != row.lhs for other in spec.rows)
    ordinal = spec.family_at(Node(row.lhs, row.level)).ordinal
    if row.op == "=~":
        is_marker = options.identification == "marker" and bool(loadings) and loadings[0].rhs == row.rhs
        return row.value == 0 or growth or is_marker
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
    """Where no default gives a text its form, its numbers do. None for a row that goes by the usual rules."""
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
    if row.is_variance and row.value != 0 and loadings_of(spec, row):
        return not markers
    if row.is_variance and row.value != 0 and variance is not None and variance.label:
        return False  # one error variance for all waves, though each has a single indicator
    return None


def _markers(spec: Spec, options: Options, row: Row, variance: Row | None) -> list[str]:
    """The indicators whose loadings stay: all if they are time scores, else the first of 1, else none if possible."""
    loadings = loadings_of(spec, row)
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


def loadings_of(spec: Spec, row: Row) -> list[Row]:
    """Those of the factor on a row's left, without zeros."""
    place = row.lhs, "=~", row.group, row.level
    return [one for one in spec.rows if (one.lhs, one.op, one.group, one.level) == place and not one.is_zero]


def _is_single_indicator(spec: Spec, row: Row) -> bool:
    loadings = [one for one in spec.rows if one.op == "=~" and one.group == row.group and one.outcome == row.outcome]
    return len(loadings) == 1 and len(loadings_of(spec, loadings[0])) == 1
