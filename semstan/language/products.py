"""Whether `a*x` in a regression is a label or a product."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import combinations
from string import digits

from semstan.errors import SemstanError, Span
from semstan.ir.text import quoted
from semstan.language.limits import within_limit
from semstan.language.modifiers import read_modifier
from semstan.language.statements import Product, Script, Term

# What people call coefficients, and seldom columns: b, c2, a_x, beta1.
_CONVENTIONAL = re.compile(r"([a-ln-s]|cp|cprime|alpha|beta|gamma|delta|lambda)(?:[\d_.].*)?")


def resolve_stars(script: Script, columns: Collection[str] | None, prior_keys: Collection[str]) -> list[Term]:
    """The terms with every starred name turned into a label or multiplied out. `columns` is None without data."""
    if not any(term.starred for term in script.terms):
        return script.terms
    reader = _StarReader(script, columns, prior_keys)
    terms: list[Term] = []
    for term in script.terms:
        terms += reader.resolved(term) if term.starred else [term]
        within_limit(len(terms), "rows in the parameter table")
    return terms


class _StarReader:
    def __init__(self, script: Script, columns: Collection[str] | None, prior_keys: Collection[str]) -> None:
        terms = script.terms
        starred = [(term, product) for term in terms for product in term.starred]
        self.columns = columns
        self.variables = {piece.text for term in terms for piece in term.variables}
        self.variables |= {name for term in terms for name in term.settings("random")}
        self.variables |= {piece.text for _, product in starred if len(product) > 1 for piece in product}
        self.series = {name.rstrip(digits) for name in self.variables if name[-1] in digits}
        self.folded_variables = {_folded(name): name for name in sorted(self.variables)}
        self.folded_columns = {_folded(name): name for name in columns or ()}
        self.labels = {name for term in terms for key in ("label", "equal") for name in term.settings(key)}
        sides = [side for one in script.definitions + script.constraints for side in (one.left, one.right)]
        self.labels |= {piece.text for side in sides for piece in side.names()} | set(prior_keys)
        self.uses = Counter(product[0].text for _, product in starred)
        self.places: dict[str, set[Span]] = {}
        for _, product in starred:
            self.places.setdefault(product[0].text, set()).add(product[0].span)

    def resolved(self, term: Term) -> list[Term]:
        crossed = [product for product in term.starred if self._multiplies(product, term)]
        labels = tuple(read_modifier(product[0]) for product in term.starred if product not in crossed)
        if not crossed:
            return [term._replace(modifiers=term.modifiers + labels, starred=())]
        within_limit(sum(map(len, crossed)) + len(term.factors), "factors in one product", term.span)
        products = list(_multiplied_out([*crossed, term.factors]))
        if modifiers := term.modifiers + labels:
            spelled = " + ".join(map(_written, products))
            raise SemstanError(
                f"This product stands for {spelled}, so it is unclear which term the modifier is for. "
                "Write the terms out, each with its own modifier.",
                modifiers[0].span,
            )
        return [term._replace(factors=product, span=product[0].span, starred=()) for product in products]

    def _multiplies(self, product: Product, term: Term) -> bool:
        name = product[0].text
        if name in self.variables:
            return True
        if name in self.labels:
            return False
        if self.columns is not None and name in self.columns:
            if self.uses[name] == 1:
                return True
            doubt = f"{name} is a column of the data, but before several terms it could also be a label that ties them."
        elif len(self.places[name]) == 1 and (twin := self._twin(name)):
            doubt, name = f"{name} would be a label that nothing uses, and is very like the variable {twin}.", twin
        elif self.columns is None and self._may_be_a_column(name):
            doubt = f"Without data there is no telling whether {name} is a column or a label."
        else:
            return False
        variable, right = quoted(name), _written(term.factors)
        raise SemstanError(
            f"{doubt} Write {variable} + {right} + {variable}:{right} for an interaction, "
            f'or label("{product[0].text}")*{right} for a label.',
            product[0].span,
        )

    def _twin(self, name: str) -> str | None:
        """A variable that differs only in case, `_` or `.`; or a column that does, unless `name` is a usual label."""
        column = None if _CONVENTIONAL.fullmatch(name) else self.folded_columns.get(_folded(name))
        return self.folded_variables.get(_folded(name), column)

    def _may_be_a_column(self, name: str) -> bool:
        """`b1` looks like a label, except in a model where `b2` is a variable."""
        in_series = name[-1] in digits and name.rstrip(digits) in self.series
        return in_series or (self.uses[name] == 1 and not _CONVENTIONAL.fullmatch(name))


def _folded(name: str) -> str:
    return name.casefold().replace("_", "").replace(".", "")


def _written(product: Product) -> str:
    return ":".join(quoted(piece.text) for piece in product)


def _multiplied_out(products: list[Product]) -> Iterator[Product]:
    for size in range(1, len(products) + 1):
        for chosen in combinations(products, size):
            yield tuple(piece for product in chosen for piece in product)
