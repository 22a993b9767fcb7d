"""Moderated parameters: `label :~ moderators` and `data(column)*` become rows beside those that they change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Moderation, Node, Row, Spec
from semstan.ir.text import quoted
from semstan.language.draft import Draft
from semstan.language.statements import Term
from semstan.language.syntax import Piece
from semstan.language.variables import check_names, named_dummies, with_dummies
from semstan.language.written import modify
from semstan.options import Options


def with_moderators(
    spec: Spec, terms: list[Term], moderations: list[Term], options: Options, facts: DataFacts | None
) -> tuple[Spec, list[Term]]:
    """The model with new moderators among its covariates, and the terms of `:~` with dummies for categorical ones."""
    labelled = grouped((label, term) for term in terms for label in term.settings("label"))
    for term in moderations:
        _check_statement(term, list(labelled), spec)
    moderations = _with_dummies(terms, moderations, spec, options, facts)
    named = [(piece, own.level) for one in moderations for own in labelled[one.lhs.text] for piece in one.factors]
    for term in terms:
        for name in term.settings("column"):
            named.append((piece := Piece("name", name, term.span), term.level))
            _check_column(piece, spec, options, facts)
    for piece, level in sorted(named, key=lambda pair: -pair[1]):
        if not any(piece.text in spec.level(own) for own in (level, *spec.levels_above(level))):
            if any(piece.text in own for own in spec.levels):
                message = f"{piece.text} is a within-level variable, so no between-level parameter can depend on it."
                raise SemstanError(message, piece.span)
            spec = spec.with_level(level, covariates=(*spec.level(level).covariates, piece.text))
    return spec, moderations


def _check_statement(term: Term, labels: list[str], spec: Spec) -> None:
    name = term.lhs.text
    if name not in labels:
        hint = did_you_mean(name, labels) or " Label it first, as in f =~ x1 + l2*x2; l2 :~ age."
        raise SemstanError(f"The left of :~ is a label, and no parameter is labelled {name}.{hint}", term.lhs.span)
    if term.settings("random") or term.settings("column"):
        raise SemstanError("A moderator's effect takes neither rv() nor data().", term.span)
    for modifier in term.modifiers:
        first = modifier.settings[0]
        is_bare = len(modifier.settings) == 1 and not modifier.span.text[modifier.span.start :].startswith("label")
        if first and first[0] == "label" and is_bare and any(first[1] in level for level in spec.levels):
            one, other = quoted(first[1]), quoted(term.names[0])
            raise SemstanError(
                f"{first[1]} is a variable. Write {one} + {other} + {one}:{other} for an interaction, or "
                f'label("{first[1]}")*{other} for a label.',
                modifier.span,
            )


def _with_dummies(
    terms: list[Term], moderations: list[Term], spec: Spec, options: Options, facts: DataFacts | None
) -> list[Term]:
    """Moderators are read as the predictors of a regression are."""
    if not moderations:
        return []
    outcome = terms[0].lhs._replace(text=":~")
    regressions = [term._replace(lhs=outcome, op="~") for term in moderations]
    everything = terms + regressions
    check_names(everything, spec, options, facts, [*named_dummies(everything, facts), *spec.observed, ":~"])
    if facts is None:
        return moderations
    expanded = (with_dummies([*terms, one], facts)[len(terms) :] for one in regressions)
    return [term._replace(factors=one.factors) for term, own in zip(moderations, expanded, strict=True) for one in own]


def _check_column(piece: Piece, spec: Spec, options: Options, facts: DataFacts | None) -> None:
    name = piece.text
    if any(name in level.modelled for level in spec.levels) or name in (options.group, options.cluster):
        raise SemstanError(f"data({name}) needs a column with no other role than to predict. Use a copy.", piece.span)
    if facts is not None and name not in facts.columns:
        raise SemstanError(f"data({name}) names no column of the data.{did_you_mean(name, facts.columns)}", piece.span)
    if facts is not None and facts.dummies(name):
        raise SemstanError(f"data({name}) needs numbers, and {name} is categorical.", piece.span)


def add_moderations(draft: Draft, moderations: Sequence[Term]) -> None:
    """A row for each moderator and each holder of the label. Those of one label are tied, and a group shows one."""
    labelled = grouped((row.label, index) for index, row in enumerate(draft.rows) if row.label)
    for (label, by), terms in grouped(((one.lhs.text, tuple(sorted(one.names))), one) for one in moderations).items():
        shown: dict[int, int] = {}
        for index in labelled[label]:
            target = draft.rows[index]
            _check_target(draft, index, by)
            row = replace(_effect(target, terms[0].names), lhs=label, hidden=target.group in shown, span=terms[0].span)
            place = draft.add(row)
            first = shown.setdefault(target.group, place)
            draft.ties.append([first, place])
            if place == first:
                modify(draft, place, terms)
        if all(len(modifier.settings) == 1 for term in terms for modifier in term.modifiers):
            draft.ties.append([*shown.values()])
    for index, row in enumerate(list(draft.rows)):
        if row.column:
            _check_target(draft, index, (row.column,))
            draft.add(replace(_effect(row, (row.column,)), value=1.0, hidden=True, span=row.span))
    for index in draft.frozen().varying if moderations else ():
        draft.change(index, varies=bool(draft.rows[index].label))


def _effect(target: Row, by: tuple[str, ...]) -> Row:
    factors = (*target.predictors, *by) if target.is_coefficient else by if target.op == "~1" else ()
    return Row(
        "",
        ":~",
        ":".join(by),
        target.group,
        target.level,
        factors=factors if len(factors) > 1 else (),
        moderation=Moderation(*target.sorted_sides, by),
    )


def _check_target(draft: Draft, index: int, by: Sequence[str]) -> None:
    for problem in _problems(draft.spec, draft.rows[index], by):
        raise draft.error(index, problem)


def _problems(spec: Spec, row: Row, by: Sequence[str]) -> Iterator[str]:
    if row.knots or row.is_extra:
        yield "can't differ between rows: a smooth's SD, a shape and degrees of freedom can't be moderated."
    if row.column and (row.is_covariance or row.is_threshold):
        yield "can't take data(), which is for loadings, paths, intercepts and variances."
    if row.outcome.name in by:
        yield f"can't depend on {row.outcome.name} itself."
    if row.is_coefficient or row.op == "~1":
        return
    if spec.multilevel:
        yield "can't differ between rows: with two levels, only loadings, paths and intercepts can be moderated."
    for name in by:
        if not spec.is_covariate(Node(name, ROW_LEVEL)):
            yield (
                f"can't depend on {name}, which the model explains. Variances, covariances and thresholds are "
                "moderated by covariates alone."
            )


def check_varying(spec: Spec) -> None:
    """What only the finished table shows."""
    for index, effects in spec.varying.items():
        row = spec.rows[index]
        if row.is_variance and row.value == 0:
            raise SemstanError(f"{spec.row_name(row)} is fixed at 0, so it has no log to be moderated.", row.span)
        if row.is_covariance and any(spec.rows[own].column for own in spec.variances_of(row)):
            message = f"{spec.row_name(row)} must be 0, since data() gives one of the variances."
            raise SemstanError(message, row.span)
        if row.is_threshold and effects and spec.family(row.lhs).latent_response:
            others = (one for one in spec.rows if not one.is_zero)
            if any(row.lhs in (o.predictors if o.is_coefficient else (o.lhs, o.rhs) * o.is_covariance) for o in others):
                raise SemstanError(
                    f"{spec.row_name(row)} can't be moderated, since {row.lhs} predicts or has a residual covariance. "
                    f"To shift all its thresholds, regress {row.lhs} on the moderator.",
                    row.span,
                )
