"""A term with categorical predictors as a term for each dummy, each with its own label."""

from collections.abc import Iterator, Mapping
from itertools import product

from semstan.errors import SemstanError
from semstan.ir.text import quoted
from semstan.language.modifiers import Modifier
from semstan.language.statements import Term

type Dummies = Mapping[str, tuple[str, ...]]  # of each categorical column


def dummy_terms(term: Term, dummies: Dummies) -> Iterator[Term]:
    """Where there are several, a label ends as the dummy does: `a*town` is `a_b*town_b + a_c*town_c`."""
    for name in dummies.keys() & term.names:
        if term.knots:
            raise SemstanError(f"{name} is categorical, so it has no curve. Write it without s().", term.span)
        if term.names.count(name) > 1:
            raise SemstanError(f"{name} is categorical, so it cannot be multiplied by itself.", term.span)
        single = term.settings("equal") + term.settings("random")
        if len(dummies[name]) > 1 and (single or any(value is not None for value in term.settings("value"))):
            raise SemstanError(
                f"{name} is categorical and has {len(dummies[name])} coefficients, so a value, equal() or rv() "
                f"can't stand for them. Write its dummies, one by one: {' + '.join(map(quoted, dummies[name]))}.",
                term.span,
            )
    choices = [[piece._replace(text=name) for name in dummies.get(piece.text, (piece.text,))] for piece in term.factors]
    for factors, ending in zip(product(*choices), _endings(term, dummies), strict=True):
        yield term._replace(factors=factors, modifiers=tuple(relabelled(one, ending) for one in term.modifiers))


def require_like_labels(terms: list[Term], dummies: Dummies) -> None:
    """One label ties its terms level by level, so they must have the same levels."""
    first: dict[str, tuple[Term, set[str]]] = {}
    for term in terms:
        for label in term.settings("label"):
            endings = set(_endings(term, dummies))
            other, theirs = first.setdefault(label, (term, endings))
            if endings != theirs:
                raise SemstanError(
                    f"The label {label} can't tie {':'.join(term.names) or term.lhs.text} to "
                    f"{':'.join(other.names) or other.lhs.text}, since they have different levels. Label the dummies "
                    "one by one.",
                    term.span,
                )


def _endings(term: Term, dummies: Dummies) -> Iterator[str]:
    several = [name for name in term.names if term.op == "~" and len(dummies.get(name, ())) > 1]
    return map("".join, product(*([dummy.removeprefix(name) for dummy in dummies[name]] for name in several)))


def relabelled(modifier: Modifier, ending: str) -> Modifier:
    settings = (("label", one[1] + ending) if one and one[0] == "label" else one for one in modifier.settings)
    return modifier._replace(settings=tuple(settings))
