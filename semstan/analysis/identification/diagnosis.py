"""Why a model is not identified, and what would mend it."""

from semstan.analysis.identification.causes import cause
from semstan.analysis.identification.rank import GenericPoint, NullSpace
from semstan.errors import SemstanError, abridged
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.ir.text import statement

NAMED = 8  # parameters in one message


def problem(spec: Spec) -> SemstanError | None:
    """The error to raise if the model's linear part is not identified at generic values."""
    if names := _exact_functions(spec):
        return _without_variance(spec, names)
    # Random values can lose rank by accident, about once in ten thousand tries, but never gain it.
    return None if _has_full_rank(GenericPoint(spec, seed=1)) else _problem_at(GenericPoint(spec, seed=2))


def is_identified(spec: Spec) -> bool:
    return not _exact_functions(spec) and any(_has_full_rank(GenericPoint(spec, seed)) for seed in (1, 2))


def _exact_functions(spec: Spec) -> list[str]:
    """Outcomes with neither a residual nor a latent cause. The linear part takes their products for noise."""
    paths = [row for row in spec.rows if row.is_coefficient and not row.is_zero and row.level == ROW_LEVEL]
    unobserved = {*spec.level(ROW_LEVEL).latents, *spec.families}
    exact = {(row.group, row.outcome.name) for row in paths if row.factors or row.random}
    exact -= {(row.group, row.outcome.name) for row in paths if not unobserved.isdisjoint(row.predictors)}
    zeros = (row for row in spec.rows if row.is_variance and row.is_zero and row.level == ROW_LEVEL and not row.hidden)
    return list(dict.fromkeys(row.lhs for row in zeros if (row.group, row.lhs) in exact and row.lhs not in unobserved))


def _has_full_rank(point: GenericPoint) -> bool:
    return point.has_density and not point.null_space().dimension


def _problem_at(point: GenericPoint) -> SemstanError | None:
    spec = point.spec
    for linear_part in point.linear_parts:
        if linear_part.total is None:
            span = next(spec.rows[index].span for index, _, _ in linear_part.paths)
            return SemstanError("A feedback loop has no solution: its fixed coefficients multiply to 1.", span)
        if names := linear_part.dependent_outcomes():
            return _without_variance(spec, names)
    found = point.null_space()
    return _explained(spec, found) if found.dimension else None


def _without_variance(spec: Spec, names: list[str]) -> SemstanError:
    zeros = [row for row in spec.rows if row.is_variance and row.is_zero and row.lhs in names]
    zeros = [row for row in zeros if row.outcome == spec.node(row.lhs)]
    remedy = "Free a residual variance that is fixed at 0."
    if unwritten := {row.slot: row for row in zeros if row.span is None}:
        lines = [statement(spec, [(row, dict.fromkeys(range(spec.n_groups), "NA"))]) for row in unwritten.values()]
        remedy = f"Write the residual variances, which are 0 here unless written: {abridged(lines, NAMED, '; ')}."
    return SemstanError(
        f"The model leaves no variance in {abridged(names, NAMED)} beyond what the other variables determine exactly, "
        f"so no real data could come from it. {remedy}",
        next((row.span for row in zeros if row.span), None),
    )


def _explained(spec: Spec, found: NullSpace) -> SemstanError:
    rows = [spec.rows[index] for index in found.rows if not spec.rows[index].hidden]
    reason, culprit = cause(spec, rows, found.dimension)
    lacking = "one more restriction" if found.dimension == 1 else f"{found.dimension} more restrictions"
    names = abridged([spec.row_name(row) for row in rows], NAMED)
    own = (row for row in (*rows, *spec.rows) if row.lhs == culprit)
    span = next((row.span for row in (*own, *rows) if row.span), None)
    return SemstanError(
        f"The model is not identified: {reason}\nThe data cannot determine {names}. That takes {lacking}, "
        "or informative priors of your own on these parameters.",
        span,
    )
