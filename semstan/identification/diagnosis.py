"""Why a model is not identified, and what would mend it."""

from semstan.errors import SemstanError
from semstan.identification.rank import GenericPoint, Open
from semstan.ir.table import Node, Row, Spec

NAMED = 8  # parameters in one message


def problem(spec: Spec) -> SemstanError | None:
    """The error to raise if the model's linear skeleton is not identified at generic values."""
    # Random values can lose rank by accident, about once in ten thousand tries, but never gain it.
    return _problem_at(GenericPoint(spec, seed=1)) and _problem_at(GenericPoint(spec, seed=2))


def _problem_at(point: GenericPoint) -> SemstanError | None:
    spec = point.spec
    for skeleton in point.skeletons:
        if skeleton.total is None:
            span = next(spec.rows[index].span for index, _, _ in skeleton.paths)
            return SemstanError("A feedback loop has no solution: its fixed coefficients multiply to 1.", span)
        if names := skeleton.dependent_outcomes():
            span = next((row.span for row in spec.rows if row.is_variance and row.is_zero and row.lhs in names), None)
            return SemstanError(
                f"The model leaves no variance in {_listed(names)} beyond what the other variables determine exactly, "
                "so no real data could come from it. Free a residual variance that is fixed at 0.",
                span,
            )
    found = point.open_directions()
    return _explained(spec, found) if found.directions else None


def _explained(spec: Spec, found: Open) -> SemstanError:
    rows = [spec.rows[index] for index in found.rows if not spec.rows[index].hidden]
    cause, culprit = _cause(spec, rows)
    lacking = "one more restriction" if found.directions == 1 else f"{found.directions} more restrictions"
    names = _listed([spec.row_name(row) for row in rows])
    own = (row for row in (*rows, *spec.rows) if row.lhs == culprit)
    span = next((row.span for row in (*own, *rows) if row.span), None)
    return SemstanError(
        f"The model is not identified: {cause}\nThe data cannot determine {names}. That takes {lacking}, "
        "or informative priors of your own on these parameters.",
        span,
    )


def _cause(spec: Spec, rows: list[Row]) -> tuple[str, str | None]:
    """The likeliest reason with its remedies, and the variable that it is about."""
    latent = [row for row in rows if spec.is_latent(Node(row.lhs, row.level))]
    for row in latent:
        name, place = row.lhs, (row.group, row.level)
        own = [other for other in spec.rows if other.lhs == name and (other.group, other.level) == place]
        loadings = [other for other in own if other.op == "=~" and not other.is_zero]
        if row.is_variance and all(other.random or other in rows for other in loadings):
            fix = f"Fix a loading ({name} =~ 1*{loadings[0].rhs}) or" if loadings else "Give it indicators, or fix"
            return f"{name} has no scale. {fix} its variance ({name} ~~ 1*{name}).", name
        if row.op == "~1":
            return f"{name} has no origin. Fix its mean ({name} ~ 0*1), or an indicator's intercept or threshold.", name
        if len(loadings) == 2 and row.op in ("=~", "~~"):
            one, other = (loading.rhs for loading in loadings)
            return (
                f"{name} has only two indicators, and too little else relates to it. Make their loadings equal "
                f"({name} =~ a*{one} + a*{other}), add a third indicator, or give a loading an informative prior."
            ), name
        if len(loadings) == 1 and row.op in ("=~", "~~"):
            item = loadings[0].rhs
            return f"{name} has one indicator. Add more, or fix the share of error in it ({item} ~~ 0.2*{item}).", name
    for row in rows:
        if row.lhs in spec.categories and (row.is_variance or row.op == "~1"):
            return (
                f"the latent response of {row.lhs} has no {'unit' if row.is_variance else 'origin'}. "
                f"Fix {spec.row_name(row)}, or fix thresholds or hold them equal across groups."
            ), row.lhs
    return "it has more free parameters than its means and covariances can tell apart. Fix or equate some.", None


def _listed(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
