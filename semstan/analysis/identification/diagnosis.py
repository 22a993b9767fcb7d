"""Why a model is not identified, and what would mend it."""

from collections.abc import Iterator
from dataclasses import replace

from semstan.analysis.identification.mixtures import mixture_problem, with_known_classes
from semstan.analysis.identification.rank import GenericPoint, NullSpace
from semstan.analysis.moderation import with_typical_columns
from semstan.errors import SemstanError, abridged
from semstan.ir.constraints import Constraint
from semstan.ir.exploratory import most_factors, too_many_factors
from semstan.ir.table import ROW_LEVEL, Row, Spec
from semstan.ir.text import fresh_labels, quoted, statement
from semstan.ir.turning import unrotated

NAMED = 8  # parameters in one message
MOST_TRIED = 6  # variables; the remedies of each cost a test of rank
GENERAL = "it has more free parameters than its means and covariances can tell apart. Fix or equate some."


def problem(spec: Spec) -> SemstanError | None:
    """The error to raise if the model's linear part is not identified at generic values."""
    if error := mixture_problem(spec):
        return error
    spec = spec.without_shrunk  # their priors identify those, and they should identify nothing else
    if spec.exploratory:
        error = problem(unrotated(spec))
        crowded = (block for block in spec.exploratory if len(block.factors) > most_factors(len(block.items)))
        return error and next((SemstanError(too_many_factors(len(one.factors), one.items)) for one in crowded), error)
    spec = with_known_classes(with_typical_columns(spec, None))
    if names := _exact_functions(spec):
        return _without_variance(spec, names)
    # Random values can lose rank by accident, about once in ten thousand tries, but never gain it.
    if _has_full_rank(GenericPoint(spec, seed=1)):
        return None
    point = GenericPoint(spec, seed=2)
    for linear_part in point.linear_parts:
        if linear_part.total is None:
            span = next(spec.rows[index].span for index, _, _ in linear_part.paths)
            return SemstanError("A feedback loop has no solution: its fixed coefficients multiply to 1.", span)
        if names := linear_part.dependent_outcomes():
            return _without_variance(spec, names)
    found = point.null_space()
    return _explained(spec, found) if found.dimension else None


def is_identified(spec: Spec) -> bool:
    spec = with_typical_columns(spec, None)
    spec = unrotated(spec)
    spec = with_known_classes(spec.without_shrunk)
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
    reason, culprit = _Causes(spec, rows, found.dimension).likeliest()
    lacking = "one more restriction" if found.dimension == 1 else f"{found.dimension} more restrictions"
    names = abridged([spec.row_name(row) for row in rows], NAMED)
    own = (row for row in (*rows, *spec.rows) if row.lhs == culprit)
    span = next((row.span for row in (*own, *rows) if row.span), None)
    return SemstanError(
        f"The model is not identified: {reason}\nThe data cannot determine {names}. That takes {lacking}, "
        "or informative priors of your own on these parameters.",
        span,
    )


class _Causes:
    """Why `rows` move along a null space of this `dimension`, and the restrictions that would stop them.

    One is offered only if each parameter that it removes takes a dimension from the null space: then it restricts
    nothing that the data could have told.
    """

    def __init__(self, spec: Spec, rows: list[Row], dimension: int) -> None:
        self.spec, self.rows, self.dimension = spec, rows, dimension

    def likeliest(self) -> tuple[str, str | None]:
        """The sentences, and the variable that they are about."""
        spec, rows = self.spec, self.rows
        latents = {(row.lhs, row.level): row for row in reversed(rows) if row.lhs in spec.level(row.level).latents}
        for row in sorted(latents.values(), key=rows.index)[:MOST_TRIED]:
            for sentences in self._of_latent(row):
                return sentences, row.lhs
        responses = [row for row in rows if row.lhs in spec.categories and (row.is_variance or row.op == "~1")]
        for row in responses[:MOST_TRIED]:
            if fix := self._fixing(row, float(row.is_variance)):
                lack = f"the latent response of {row.lhs} has no {'unit' if row.is_variance else 'origin'}."
                return f"{lack} Fix it ({fix}), or fix thresholds or hold them equal across groups.", row.lhs
        return GENERAL, None

    def _of_latent(self, row: Row) -> Iterator[str]:
        name = row.lhs
        block = [one for one in self.spec.rows if (one.group, one.level) == (row.group, row.level) and not one.is_zero]
        loadings = [one for one in block if one.op == "=~" and one.lhs == name]
        causes = [one for one in block if one.is_coefficient and one.outcome == (name, row.level)]
        effects = [one for one in block if one.is_coefficient and name in one.predictors]
        variance, mean = self._undetermined(row, name, "~~"), self._undetermined(row, name, "~1")
        if loadings and not causes and not any(one.is_variance and one.lhs == name for one in block):
            groups = {one.group: "NA" for one in self.rows if one.lhs == name}
            free = statement(self.spec, [(Row(name, "~~", name, level=row.level), groups)])
            yield f"{name} does not vary, since its variance is 0. Free it ({free})."
        links = loadings or causes + effects
        if variance and all(one.random or one in self.rows for one in links):
            yield from self._scale(variance, loadings, causes, effects)
        if mean:
            yield from self._origin(mean, loadings)
        if len(loadings) == 2 and (fix := self._equating(*loadings)):
            yield (
                f"{name} has only two indicators, and too little else relates to it. If they correlate positively, "
                f"make their loadings equal ({fix}), add a third indicator, or give a loading an informative prior."
            )
        if len(loadings) == 1:
            yield from self._single_indicator(loadings[0])
        if variance and causes and len(loadings) < 2 and (fix := self._fixing(variance, 0)):
            yield f"the residual of {name} cannot be told from others. If its predictors determine it, write {fix}."

    def _undetermined(self, near: Row, name: str, op: str) -> Row | None:
        """A variable's variance or intercept at the level of `near`, if the data cannot determine it."""
        wanted = Row(name, op, name if op == "~~" else "", level=near.level).slot
        return next((row for row in self.rows if row.slot == wanted), None)

    def _scale(self, variance: Row, loadings: list[Row], causes: list[Row], effects: list[Row]) -> Iterator[str]:
        # A residual variance of 1 would bound what a phantom's predictors explain.
        marker = next((row for row in loadings or causes or effects if not row.random), None)
        fixes = {
            "a loading" if loadings else "a path": marker and self._fixing(marker, 1),
            "its variance": self._fixing(variance, 1) if loadings or not causes else None,
        }
        if offers := " or ".join(f"{what} ({fix})" for what, fix in fixes.items() if fix):
            yield f"{variance.lhs} has no scale. Fix {offers}."
        elif not loadings:
            yield f"{variance.lhs} has no scale. Give it indicators."

    def _origin(self, mean: Row, loadings: list[Row]) -> Iterator[str]:
        name, items = mean.lhs, [row.rhs for row in loadings]
        if self.spec.classes > 1 and items and not all(row.value is not None for row in loadings):
            yield (
                f"{name} has no origin, since its indicators' intercepts or thresholds differ between classes too. To "
                f"hold those equal and let its mean differ, write class =~ {quoted(name)}."
            )
        if len(loadings) > 1 and all(row.value is not None and not row.random for row in loadings):
            # Loadings that are all fixed are those of growth, whose means are the point of the model.
            if all(self._undetermined(mean, item, "~1") for item in items):
                zero = f"{' + '.join(map(quoted, items))} ~ 0*1"
                yield f"{name} has no origin. For a growth curve, fix its indicators' intercepts ({zero})."
            if (equal := self._equal_thresholds(items)) and (fix := self._fixing(mean, 0)):
                text = f" ({fix})" if all(row.value == 1 for row in loadings) else ""
                yield (
                    f"{name} has no origin. For a growth curve, hold the thresholds equal over time ({equal}), and fix "
                    f"the mean of the intercept factor alone{text}."
                )
        if fix := self._fixing(mean, 0):
            yield f"{name} has no origin. Fix its mean ({fix}), or an indicator's intercept or threshold."

    def _equal_thresholds(self, items: list[str]) -> str | None:
        """For items that have the same categories, and thresholds of their own."""
        spec = self.spec
        categories = {spec.categories.get(item, ()) for item in items}
        if len(categories) > 1 or any(row.label for row in spec.rows if row.is_threshold and row.lhs in items):
            return None
        labels = fresh_labels(spec, len(categories.pop()) - 1)
        cuts = " + ".join(f"{label}*t{number}" for number, label in enumerate(labels, 1))
        return f"{' + '.join(map(quoted, items))} | {cuts}" if cuts else None

    def _single_indicator(self, loading: Row) -> Iterator[str]:
        name, item = loading.lhs, loading.rhs
        if item in self.spec.families:
            yield f"{name} has one indicator, whose error cannot be told from it. Add more, or use {item} in its place."
        elif (residual := self._undetermined(loading, item, "~~")) and (fix := self._fixing(residual, 0)):
            yield (
                f"{name} has one indicator. Add more, or fix the residual variance of {item}: at 0 ({fix}), or if you "
                "know its reliability, at its variance times (1 - reliability)."
            )

    def _fixing(self, row: Row, value: float) -> str | None:
        """The text that fixes a row in the groups that need it: all in which it moves, or the first of them alone."""
        moving = [other for other in self.rows if other.slot == row.slot]
        for rows in filter(None, (moving, moving[:1] if len({one.parameter for one in moving}) > 1 else [])):
            numbers = {one.parameter for one in rows if one.parameter is not None}
            if self._only_identifies([Constraint(number, value, ()) for number in numbers]):
                return statement(self.spec, [(row, {one.group: f"{value:g}" for one in rows})])
        return None

    def _equating(self, one: Row, other: Row) -> str | None:
        """The text that makes two loadings of a factor equal in each group."""
        by_group = [{row.group: row for row in self.spec.rows if row.slot == each.slot} for each in (one, other)]
        pairs = {group: (row, by_group[1][group]) for group, row in by_group[0].items() if group in by_group[1]}
        if any(row.random or row.label for pair in pairs.values() for row in pair):
            return None
        equalities = {group: _equality(*pair) for group, pair in pairs.items()}
        distinct = [equality for equality in dict.fromkeys(equalities.values()) if equality]
        if None in equalities.values() or not self._only_identifies(distinct):
            return None
        labels: dict[Constraint | None, str] = dict(zip(distinct, fresh_labels(self.spec, len(distinct)), strict=True))
        modifiers = {group: labels[equality] for group, equality in equalities.items()}
        return statement(self.spec, [(one, modifiers), (other, modifiers)])

    def _only_identifies(self, restrictions: list[Constraint]) -> bool:
        if len(restrictions) > self.dimension:
            return False
        point = GenericPoint(replace(self.spec, constraints=(*restrictions, *self.spec.constraints)), seed=1)
        return point.has_density and point.null_space().dimension == self.dimension - len(restrictions)


def _equality(one: Row, other: Row) -> Constraint | None:
    for free, rest in ((other, one), (one, other)):
        if free.parameter is not None:
            weights = () if rest.parameter is None else ((rest.parameter, 1.0),)
            return Constraint(free.parameter, rest.value or 0.0, weights)
    return None
