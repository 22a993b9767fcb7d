"""The logits of outcomes with several linear predictors: `zero(y)`, and `y[b]` for each category of a nominal `y`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from semstan.errors import SemstanError, abridged
from semstan.ir.facts import DataFacts
from semstan.ir.families import FAMILIES, WithLogits, category_name, zero_name
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.ir.text import category_text
from semstan.ir.variables import Distributional
from semstan.language.dummies import relabelled
from semstan.language.statements import MENTION, Term, variable_names
from semstan.language.syntax import Piece, within_limit
from semstan.language.variables import all_latents, modelled_names
from semstan.options import Options

UNNAMED_REFERENCE = "(reference)"  # a first category that nothing names; it sorts ahead of words and numbers
LISTED = 12  # categories in a message

_ZERO, _CATEGORY = re.compile(r"zero\((.+)\)", re.DOTALL), re.compile(r"(.+?)\[(.*)\]", re.DOTALL)

type Categories = tuple[str | float, ...]


def owner_of(name: str) -> str | None:
    """The outcome that a name would be a logit of, by its spelling."""
    found = _ZERO.fullmatch(name) or _CATEGORY.fullmatch(name)
    return found[1] if found else None


class Logits:
    """`names` has the logits of each outcome that has any, and `categories` those of the nominal outcomes."""

    def __init__(self, terms: list[Term], options: Options, facts: DataFacts | None) -> None:
        named, latents = variable_names(terms), all_latents(terms)
        modelled = {one for name in modelled_names(terms) for one in (name, owner_of(name))} - latents
        chosen = ((name, FAMILIES.get(family)) for name, family in options.families.items() if name in modelled)
        self.families = {name: family for name, family in chosen if isinstance(family, WithLogits)}
        nominal = (name for name, family in self.families.items() if not family.has_equation)
        self.categories = {name: _categories(name, named, facts) for name in nominal}
        self.names = {name: own.logit_names(name, self._texts(name)) for name, own in self.families.items()}
        self.owners = {logit: name for name, logits in self.names.items() for logit in logits}
        for name in self.owners.keys() & latents:
            raise SemstanError(f"{name} is a logit of {self.owners[name]}, so it can't be a factor.", named[name].span)
        known = {*self.owners, *latents, *(facts.columns if facts else ())}
        for piece in (piece for name, piece in named.items() if name not in known and owner_of(name)):
            self._refuse_unknown(piece, {*named, *known}, has_data=facts is not None)

    def spread(self, terms: list[Term]) -> list[Term]:
        """The terms, with one for each category's logit in place of one for a nominal outcome."""
        found: list[Term] = []
        for term in terms if self.names else ():
            self.require_no_predictor(term)
            found += self._spread(term)
            within_limit(len(found), "rows in the parameter table")
        return found if self.names else terms

    def completed(self, terms: list[Term]) -> list[Term]:
        """An outcome and its logits are all present at the innermost level that names any of them."""
        pairs = ((term, piece, self.owners.get(piece.text, piece.text)) for term in terms for piece in term.variables)
        places = grouped(((name, term.group), (term, piece)) for term, piece, name in pairs if name in self.names)
        added = []
        for (name, group), own in places.items():
            level, piece = min(term.level for term, _ in own), own[0][1]
            for one in (name, *self.names[name]):
                added.append(Term(piece._replace(text=one), MENTION, (), piece.span, group=group, level=level))
        return terms + added

    def added_to(self, spec: Spec) -> Spec:
        owners = self.owners.items()
        nodes = {spec.node(logit): Distributional(name, self.families[name].parameter) for logit, name in owners}
        families = {logit: self.families[name].logit_family.name for logit, name in owners}
        return replace(
            spec, distributional={**spec.distributional, **nodes}, families=families, categories=self.categories
        )

    def require_no_predictor(self, term: Term) -> None:
        for piece in term.factors if term.op in ("~", ":~") else ():
            name = self.owners.get(piece.text, piece.text)
            if name in self.categories:
                raise SemstanError(
                    f"{name} is a nominal outcome, so neither it nor its logits can predict. To predict by the "
                    "observed category, copy the column under another name, as text or a pandas Categorical.",
                    piece.span,
                )
            if piece.text in self.owners:
                raise SemstanError(
                    f"{piece.text} is a logit, and can't predict. Use {name}, which predicts by its observed value, or "
                    f"add a column that says whether {name} is 0.",
                    piece.span,
                )

    def _texts(self, name: str) -> list[str]:
        return list(map(category_text, self.categories.get(name, ())))

    def _spread(self, term: Term) -> Iterator[Term]:
        def each(piece: Piece) -> list[tuple[Piece, str]]:
            """What a variable stands for, each with the ending of its labels."""
            if piece.text not in self.categories:
                return [(piece, "")]
            logits, texts = self.names[piece.text], self._texts(piece.text)[1:]
            endings = [f"_{text}" if len(logits) > 1 else "" for text in texts]
            return [(piece._replace(text=logit), ending) for logit, ending in zip(logits, endings, strict=True)]

        def copy(lhs: Piece, factors: tuple[Piece, ...], ending: str) -> Term:
            if ending and (term.settings("random") or term.settings("equal")):
                raise SemstanError(
                    "A nominal outcome has a coefficient for each category after the first, so one rv() or equal() "
                    "can't stand for them. Write each category by itself, as in y[b].",
                    term.span,
                )
            return term._replace(
                lhs=lhs, factors=factors, modifiers=tuple(relabelled(m, ending) for m in term.modifiers)
            )

        if term.op == "|" or self.categories.keys().isdisjoint(piece.text for piece in term.variables):
            yield term
        elif term.op == "~~" and term.names == (term.lhs.text,):
            if term.level == ROW_LEVEL:
                raise SemstanError(f"{term.lhs.text} is nominal, and so has no residual variance.", term.span)
            yield from (copy(logit, (logit,), ending) for logit, ending in each(term.lhs))
            # Random intercepts that didn't covary would make the model depend on which category is first.
            pairs = combinations((logit for logit, _ in each(term.lhs)), 2)
            yield from (term._replace(lhs=one, factors=(other,), modifiers=()) for one, other in pairs)
        elif term.op in ("=~", "~~", "~*~") and term.factors:
            for lhs, first in each(term.lhs):
                yield from (copy(lhs, (rhs,), first + second) for rhs, second in each(term.factors[0]))
        else:
            yield from (copy(lhs, term.factors, ending) for lhs, ending in each(term.lhs))

    def _refuse_unknown(self, piece: Piece, known: set[str], has_data: bool) -> None:
        """Without data, any other such name may be a column's."""
        name = owner_of(piece.text) or ""
        if piece.text == zero_name(name) and (name in known or not has_data):
            having = [key for key, one in FAMILIES.items() if isinstance(one, WithLogits) and one.has_equation]
            reason = f"{name} needs one of these in families=: {', '.join(having)}"
        elif name in self.categories:
            first, *others = self._texts(name)
            reason = f"the categories of {name} that have a logit are {abridged(others, LISTED)}"
            reason += f". The first, {first}, is the reference"
        elif name in known and has_data:
            reason = f'only a nominal outcome has a logit for each category. Add families={{"{name}": "nominal"}}'
        else:
            return
        raise SemstanError(f"There is no {piece.text}: {reason}.", piece.span)


def _categories(name: str, named: Mapping[str, Piece], facts: DataFacts | None) -> Categories:
    found = facts.nominal_categories(name) if facts else ()
    if not found:
        spelled = (match for one in named if (match := _CATEGORY.fullmatch(one)))
        found = _with_reference(name, [match[2] for match in spelled if match[1] == name])
    if len(found) < 2:
        raise SemstanError(f"{name} is nominal, but fewer than two of its categories occur.")
    within_limit(len(found), "categories in one nominal outcome", about=name)
    return found


def _with_reference(name: str, written: list[str]) -> Categories:
    """The categories that a text names, after a first one: for whole numbers, the one before the lowest."""
    if not written:
        example = " + ".join(category_name(name, category) for category in "bc")
        raise SemstanError(f"Data are needed to find the categories of {name}, or their logits: {example} ~ 1.")
    with suppress(ValueError):
        numbers = sorted(map(int, written))
        if set(map(str, numbers)) == set(written):
            return tuple(map(float, (numbers[0] - 1, *numbers)))
    return UNNAMED_REFERENCE, *written
