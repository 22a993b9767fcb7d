"""Missing values in the columns of `data()`, and in moderators of variances, covariances and thresholds."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.errors import SemstanError, abridged
from semstan.ir.table import Spec

NAMED = 6  # columns in one note


def only_in_data(spec: Spec) -> set[str]:
    """The columns that `data()` alone uses. They may be constant or collinear."""
    written = (row for row in spec.rows if not row.hidden and (row.is_coefficient or row.moderation))
    used = {name for row in written for name in (row.moderation.by if row.moderation else row.predictors)}
    return {row.column for row in spec.rows if row.column} - used


def fill_unused(spec: Spec, values: Floats, group: Ints) -> Iterator[str]:
    """Give a `data()` column its mean where it is missing, so that a skipped wave keeps its row. Yields any note.

    That is for a column whose parameters bear only on outcomes that nothing depends on. Such an outcome is not used
    where its parameter is unknown.
    """
    predicting = {name for row in spec.rows if row.is_coefficient and not row.is_zero for name in row.predictors}
    predicting |= {row.lhs for row in spec.rows if row.column and row.op == "=~"}
    unused: dict[str, int] = {}
    for name in sorted(only_in_data(spec)):
        column, own = values[:, spec.observed.index(name)], [row for row in spec.rows if row.column == name]
        missing = np.isnan(column)
        if missing.all() or any(row.outcome.name in predicting or not spec.parts(row.outcome.name) for row in own):
            continue
        for row in own:
            outcome, lost = values[:, spec.observed.index(row.outcome.name)], missing & (group == row.group)
            if count := int((~np.isnan(outcome[lost])).sum()):
                unused[row.outcome.name] = unused.get(row.outcome.name, 0) + count
            outcome[lost] = np.nan
        column[missing] = column[~missing].mean()
    if unused:
        names = abridged(list(unused), NAMED)
        yield f"{sum(unused.values())} values of {names} are not used, since their data() column is missing there."


def unknown_parameters(spec: Spec, values: Floats) -> Iterator[tuple[str, Flags]]:
    """The rows that lack a column without which a parameter has no value, and which no model stands in for."""
    effects = (spec.rows[effect].moderation for own in spec.varying.values() for effect in own)
    names = {name for one in effects if one for name in one.by} | only_in_data(spec)
    for name in filter(names.__contains__, spec.observed):
        yield f"missing {name}", np.isnan(values[:, spec.observed.index(name)])


def require_positive_variances(spec: Spec, values: Floats, group: Ints) -> None:
    for row in spec.rows:
        if row.column and row.is_variance and (values[group == row.group, spec.observed.index(row.column)] <= 0).any():
            raise SemstanError(f"{row.column} is the variance of {row.lhs}, so it must be above 0.", row.span)
