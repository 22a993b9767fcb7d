"""Variables that only hidden rows mention: auxiliary variables, and what the covariates' own model adds."""

from collections.abc import Collection
from dataclasses import replace

from semstan.ir.table import Row, Spec


def hidden_variables(spec: Spec) -> list[str]:
    written = {name for row in spec.rows if not row.hidden for name in (*row_variables(row), row.random, row.column)}
    written.update(spec.nominal)  # which have no rows but their logits'
    names = (name for level in spec.levels for name in (*level.modelled, *level.covariates))
    return list(dict.fromkeys(name for name in names if name not in written))


def auxiliaries(spec: Spec) -> list[str]:
    """The hidden outcomes. They are regressed on the model's observed variables, and predict none of its variables."""
    return [name for name in hidden_variables(spec) if spec.parts(name)]


def without_auxiliaries(spec: Spec) -> Spec:
    """The model of the other variables. The auxiliary variables' rows are the last, so the others keep their places."""
    names = auxiliaries(spec)
    return without_outcomes(spec, names) if names else spec


def without_outcomes(spec: Spec, names: Collection[str]) -> Spec:
    return replace(
        spec,
        rows=tuple(row for row in spec.rows if not any(name in names for name in row_variables(row))),
        levels=tuple(
            replace(level, outcomes=tuple(name for name in level.outcomes if name not in names))
            for level in spec.levels
        ),
        absent=tuple(pair for pair in spec.absent if pair[1] not in names),
    )


def with_covariates_as_outcomes(spec: Spec) -> Spec:
    """So that its likelihood has the terms of modelled covariates and of auxiliary variables, as the posterior does."""
    rows = (row if row.knot or row.moderation else replace(row, hidden=False) for row in spec.rows)
    return replace(spec, rows=tuple(rows))


def without_unused_covariates(spec: Spec, names: Collection[str]) -> Spec:
    """Less those of `names` that no row mentions, as the predictors of a single class. They need no model."""
    unused = set(names).intersection(hidden_variables(spec))
    levels = (replace(one, covariates=tuple(n for n in one.covariates if n not in unused)) for one in spec.levels)
    return replace(spec, levels=tuple(levels))


def with_hidden_rows(spec: Spec, rows: list[Row]) -> Spec:
    """`spec` followed by these rows, with a new parameter for each that has no value."""
    first = max(spec.holders, default=-1) + 1
    numbers = iter(range(first, first + len(rows)))
    added = (replace(row, parameter=next(numbers) if row.value is None else None, hidden=True) for row in rows)
    return replace(spec, rows=(*spec.rows, *added))


def row_variables(row: Row) -> tuple[str, ...]:
    if row.is_coefficient:
        return row.outcome.name, *row.predictors
    if row.moderation:
        return row.outcome.name, *row.moderation.by
    return (row.lhs, row.rhs) if row.op == "~~" else (row.lhs,)
