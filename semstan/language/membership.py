"""The statements about `class`, and each term's place among the cells of a mixture (group × class)."""

from collections.abc import Iterator
from dataclasses import replace

from semstan.errors import SemstanError
from semstan.ir.table import BETWEEN, CLASS, Node, Spec
from semstan.ir.variables import LOGIT, Distributional
from semstan.language.modifiers import Modifier
from semstan.language.statements import OF_CLASS, Term
from semstan.language.syntax import Piece, within_limit
from semstan.language.variables import all_latents, modelled_names
from semstan.options import Options


def with_class_indicators(terms: list[Term], options: Options) -> list[Term]:
    """`class =~ u` has no row. It becomes a term that only says of `u` that it is modelled."""
    if options.classes is None:
        return terms
    for term in terms:
        _check_use(term)
    return [
        term._replace(lhs=term.factors[0], op=OF_CLASS, factors=()) if _is_of(term, "=~") else term for term in terms
    ]


def _is_of(term: Term, *ops: str) -> bool:
    return term.lhs.text == CLASS and term.op in ops


def _check_use(term: Term) -> None:
    if CLASS in (*term.names, *term.settings("random")):
        raise SemstanError(
            "With classes=, class is the latent class, and stands only on the left of =~ and ~. Intercepts differ "
            "between classes already, and class_varying= lets more differ. If you mean a column, rename it.",
            term.span,
        )
    if term.lhs.text == CLASS and not _is_of(term, "=~", "~", "~1"):
        raise SemstanError(f"class is the latent class, which takes =~ and ~, and not {term.op}.", term.span)
    if _is_of(term, "=~") and (term.modifiers or term.efa or not term.factors):
        raise SemstanError(
            "class =~ only lists indicators, and has no parameters. Put modifiers on their intercepts or "
            "thresholds, as in y ~ c(a, b)*1.",
            term.span,
        )
    if _is_of(term, "~", "~1") and (term.knots or term.settings("random")):
        raise SemstanError("The equation of class takes neither s() nor rv().", term.span)


def class_level(terms: list[Term], n_levels: int, options: Options) -> int:
    """Whose classes they are. In a two-level model they hold whole clusters, as groups do, unless named within."""
    if options.classes is None:
        return 0
    named = [term for term in terms if term.op == OF_CLASS or term.lhs.text == CLASS]
    for term in (term for term in named if term.level != named[0].level):
        raise SemstanError(
            "class is named at both levels. Name it under level: within for classes of rows, or under level: between "
            "for classes of clusters.",
            term.span,
        )
    return named[0].level if named else min(n_levels, BETWEEN)


def with_class_node(terms: list[Term], level: int) -> list[Term]:
    """`class` is a latent variable without indicators, in every group."""
    if not level:
        return terms
    dependent = {*modelled_names(terms), *all_latents(terms)}
    for piece in (piece for term in terms if _is_of(term, "~") for piece in term.factors if piece.text in dependent):
        raise SemstanError(
            f"{piece.text} can't predict class, since the model has it depend on class: only covariates can, which "
            "are observed and do nothing but predict.",
            piece.span,
        )
    name, groups = Piece("name", CLASS, terms[0].span), dict.fromkeys(term.group for term in terms)
    return terms + [Term(name, "=~", (), name.span, group=group, level=level) for group in groups]


def with_classes(spec: Spec, level: int, options: Options) -> Spec:
    """A model of variables alone, with a cell for each class of each group. One class needs no logit."""
    if options.classes is None:
        return spec
    if options.classes == 1:
        latents = tuple(name for name in spec.level(level).latents if name != CLASS)
        return replace(spec.with_level(level, latents=latents), class_level=level)
    within_limit(spec.n_groups * options.classes, "groups")
    before = [f"{group}, " for group in spec.groups] or [""]
    cells = tuple(f"{group}{CLASS} {k + 1}" for group in before for k in range(options.classes))
    logit = {Node(CLASS, level): Distributional(CLASS, LOGIT)}
    return replace(
        spec, groups=cells, classes=options.classes, class_level=level, distributional={**spec.distributional, **logit}
    )


def in_cells(terms: list[Term], spec: Spec) -> list[Term]:
    """Every `c()` gets an entry for each cell. If there are blocks, each cell gets its own copy of a term."""
    if not spec.class_level:
        return terms
    terms = [term for term in terms if not _is_of(term, "=~")]
    for term in (term for term in terms if _is_of(term, "~", "~1") and term.latent_class == 0):
        raise SemstanError("Class 1 is the reference of the others' logits, and has no equation of its own.", term.span)
    if spec.classes == 1:
        return [term for term in terms if term.lhs.text != CLASS]
    terms = [term._replace(modifiers=tuple(_by_cell(one, term, spec) for one in term.modifiers)) for term in terms]
    if all(term.group is None and term.latent_class is None for term in terms):
        return terms
    within_limit(len(terms) * spec.classes, "rows in the parameter table")
    return [copy for term in terms for copy in _copies(term, spec)]


def _cells(term: Term, spec: Spec) -> tuple[list[int], list[int]]:
    """The groups and the classes that have a term."""
    groups = range(spec.n_user_groups) if term.group is None else [term.group]
    classes = range(int(term.lhs.text == CLASS), spec.classes) if term.latent_class is None else [term.latent_class]
    return list(groups), list(classes)


def _copies(term: Term, spec: Spec) -> Iterator[Term]:
    groups, classes = _cells(term, spec)
    for cell in (spec.cell(group, k) for group in groups for k in classes):
        own = (one._replace(settings=(one.settings[cell % len(one.settings)],)) for one in term.modifiers)
        yield term._replace(group=cell, modifiers=tuple(own))


def _by_cell(modifier: Modifier, term: Term, spec: Spec) -> Modifier:
    """`c()` counts the classes, or the groups, or the classes of one group after another."""
    (groups, classes), given = _cells(term, spec), modifier.settings
    if term.lhs.text == CLASS and len(groups) == 1 and len(given) == spec.classes and given[0] == ("value", 0.0):
        given = given[1:]  # the reference, written out
    if len(given) == 1:
        return modifier._replace(settings=given)
    cells = len(groups) * len(classes)
    if len(given) != cells and (len(given) == len(groups)) == (len(given) == len(classes)):
        counted = f"class{' after the first' if term.lhs.text == CLASS else ''}"
        needed = f"{len(classes)}, one for each {counted}" if len(classes) > 1 else "1 here"
        if len(groups) > 1:
            needed = f"{cells}, one for each {counted} of one group after another"
        raise SemstanError(f"This c() has {len(given)} entries, and needs {needed}.", modifier.span)
    steps = (len(classes), 1) if len(given) == cells else (0, 1) if len(given) == len(classes) else (1, 0)
    places = {spec.cell(g, k): i * steps[0] + j * steps[1] for i, g in enumerate(groups) for j, k in enumerate(classes)}
    return modifier._replace(settings=tuple(given[places[c]] if c in places else None for c in range(spec.n_groups)))
