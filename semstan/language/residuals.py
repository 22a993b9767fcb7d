"""`residual(y)`: a latent variable with a loading of 1 on y, which takes over y's residual variance and covariances."""

from collections.abc import Iterable

from semstan.errors import SemstanError
from semstan.ir.table import ROW_LEVEL
from semstan.ir.text import residual_owner
from semstan.language.modifiers import Modifier
from semstan.language.statements import Term, variable_names
from semstan.language.syntax import Piece


def residual_names(names: Iterable[str]) -> dict[str, str]:
    """The name of each variable's residual, for those among `names`."""
    return {owner: name for name in names if (owner := residual_owner(name))}


def with_residuals(terms: list[Term]) -> list[Term]:
    """One that the text defines with `=~`, as `Spec.equations` does, is left as it is."""
    defined = {term.lhs.text for term in terms if term.op == "=~"}
    for term in terms:
        for piece in (piece for piece in term.variables if residual_owner(piece.text) and term.level != ROW_LEVEL):
            raise SemstanError(f"{piece.text} is of the rows, so it belongs under level: within.", piece.span)
    found: list[Term] = []
    for group in dict.fromkeys(term.group for term in terms):
        own = [term for term in terms if term.group == group]
        pieces = variable_names(own)
        residuals = {owner: pieces[name] for owner, name in residual_names(pieces.keys() - defined).items()}
        found += [_moved(term, residuals) for term in own]
        for owner, piece in sorted(residuals.items(), key=lambda item: list(pieces).index(item[1].text)):
            variable = piece._replace(text=owner)
            found.append(_fixed(piece, "=~", variable, 1.0, group))
            found.append(_fixed(variable, "~~", variable, 0.0, group))
    return found if len(found) > len(terms) else terms


def _moved(term: Term, residuals: dict[str, Piece]) -> Term:
    if term.op != "~~" or term.level != ROW_LEVEL:
        return term
    lhs, rhs = (one._replace(text=residuals[one.text].text) if one.text in residuals else one for one in term.variables)
    return term._replace(lhs=lhs, factors=(rhs,))


def _fixed(lhs: Piece, op: str, rhs: Piece, value: float, group: int | None) -> Term:
    return Term(lhs, op, (rhs,), lhs.span, (Modifier((("value", value),), lhs.span),), group=group)
