"""Whether `a*x` in a regression is a label or a product."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import combinations
from string import digits

from semstan.errors import SemstanError
from semstan.ir.grouping import grouped
from semstan.ir.row import lag_text
from semstan.ir.text import quoted, string_text
from semstan.language.modifiers import read_modifier
from semstan.language.prior_sets import key_names
from semstan.language.smooths import ALONE
from semstan.language.statements import Product, Script, Term, random_names, variable_names
from semstan.language.syntax import within_limit

# What people call coefficients, and seldom columns: b, c2, a_x, beta1.
_CONVENTIONAL = re.compile(r"([a-ln-s]|cp|cprime|alpha|beta|gamma|delta|lambda)(?:[\d_.].*)?")
# And what they call coefficients often enough that a column of the name may be an accident.
_USUAL = re.compile(
    rf"{_CONVENTIONAL.pattern}|[a-d]_?[a-dp]|"
    r"(dir(ect)?|ind(irect)?|tot(al)?|eff(ect)?|coeff?|slope|path|lag|auto|cross|ar|cl|theta|phi|psi|rho)[\d_.]*",
    re.IGNORECASE,
)


def resolve_stars(script: Script, columns: Collection[str] | None, prior_keys: Collection[str]) -> list[Term]:
    """The terms with every starred name turned into a label or multiplied out. `columns` is None without data."""
    if not any(term.starred for term in script.terms):
        return script.terms
    reader = StarReader(script, columns, prior_keys)
    terms: list[Term] = []
    for term in script.terms:
        terms += reader.resolved(term) if term.starred else [term]
        within_limit(len(terms), "rows in the parameter table")
    return terms


class StarReader:
    """Reads each name before a `*` by what the script, the columns and the keys of `priors=` say about it."""

    def __init__(self, script: Script, columns: Collection[str] | None, prior_keys: Collection[str]) -> None:
        terms = script.terms
        starred = [(term, product) for term in terms for product in term.starred]
        self.columns = columns
        self.variables = {*variable_names(terms), *random_names(terms)}
        self.variables |= {piece.text for _, product in starred for piece in product if len(product) > 1 or piece.lag}
        self.series = {_stem(name) for name in self.variables if name[-1] in digits}
        self.folded_variables = {_folded(name): name for name in sorted(self.variables)}
        self.folded_columns = {_folded(name): name for name in columns or ()}
        self.labels = {name for term in terms for key in ("label", "equal") for name in term.settings(key)}
        self.of_paths = {name for term in terms if term.op == "~" for name in term.settings("label")}
        self.used = {name for term in terms if term.op != "~" for name in term.settings("label")}
        self.used |= script.mentioned() | {name for key in prior_keys for name in (key, *key_names(key))}
        self.labels |= self.used
        self.uses = Counter(product[0].text for _, product in starred)
        sure = (self.uses.keys() - self.variables) - (set(columns or ()) - self.labels)
        self.of_paths |= sure
        self.all_labelled = all(term.starred or term.modifiers for term in terms if term.op == "~")
        self.label_stems = {_stem(name) for name in self.labels | sure if name[-1:].isdigit()}
        self.places = grouped((product[0].text, product[0].span) for _, product in starred)

    def resolved(self, term: Term) -> list[Term]:
        crossed = [product for product in term.starred if self._multiplies(product, term)]
        labels = tuple(read_modifier(product[0]) for product in term.starred if product not in crossed)
        if not crossed:
            return [term._replace(modifiers=term.modifiers + labels, starred=())]
        if term.knots:
            raise SemstanError(ALONE, term.span)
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

    def is_sure_label(self, name: str) -> bool:
        if name in self.variables or name in self.used:
            return name not in self.variables
        is_column = self._may_be_a_column(name) if self.columns is None else name in self.columns
        return not is_column and not self._lookalike(name)

    def _multiplies(self, product: Product, term: Term) -> bool:
        name = product[0].text
        if name in self.variables:
            return True
        if name in self.labels:
            return False
        if self.columns is not None and name in self.columns:
            if not (reason := self._like_a_label(name, term)):
                return True
            doubt = f"{name} is a column of the data, but could also be a label: {reason}."
        elif len(set(self.places[name])) == 1 and (lookalike := self._lookalike(name)):
            doubt = f"{name} would be a label that nothing uses, and is very like the variable {lookalike}."
            name = lookalike
        elif self.columns is None and self._may_be_a_column(name):
            doubt = f"Without data there is no telling whether {name} is a column or a label."
        else:
            return False
        others = [other for other in term.starred if other is not product and other[0].text not in self.labels]
        within_limit(len(others) + 2, "factors in one product", term.span)
        crossed = _multiplied_out([(product[0]._replace(text=name),), *others, term.factors])
        spelled, rest = " + ".join(map(_written, crossed)), _written(term.factors)
        raise SemstanError(
            f"{doubt} Write {spelled} for an interaction, or label({string_text(product[0].text)})*{rest} for a label.",
            product[0].span,
        )

    def _like_a_label(self, name: str, term: Term) -> str | None:
        """A reason to think that a column's name is meant as a label here; None if there is none, as in `x1*x2`."""
        if self.uses[name] > 1:
            return "it stands before several terms, which it would tie"
        partner = term.factors[0].text
        same_series = name[-1] in digits and partner[-1] in digits and _stem(name) == _stem(partner)
        two_letters = len(name) == len(partner) == 1 and abs(ord(name) - ord(partner)) == 1
        if name[-1] in digits and _stem(name) in self.label_stems:
            return "other labels are named like it"
        if self.of_paths and (_USUAL.fullmatch(name) or not (same_series or self._is_unlike_the_labels(name))):
            return "other regressions have labels"
        if not same_series and min(len(name), len(partner)) > 2 and _folded(name) in _folded(partner):
            return f"it is named after {partner}"
        return "it is a usual name for one" if _USUAL.fullmatch(name) and not (same_series or two_letters) else None

    def _is_unlike_the_labels(self, name: str) -> bool:
        """A plain word beside a label such as `b` is a moderator, unless every other path has its label."""
        is_word = name.isalpha() and len(name) > 2
        completes_them = self.all_labelled and len(self.of_paths) > 1
        return is_word and all(map(_CONVENTIONAL.fullmatch, self.of_paths)) and not completes_them

    def _lookalike(self, name: str) -> str | None:
        """A variable that differs only in case, `_` or `.`; or a column that does, unless `name` is a usual label."""
        column = None if _CONVENTIONAL.fullmatch(name) else self.folded_columns.get(_folded(name))
        return self.folded_variables.get(_folded(name), column)

    def _may_be_a_column(self, name: str) -> bool:
        """`b1` looks like a label, except in a model where `b2` is a variable."""
        in_series = name[-1] in digits and _stem(name) in self.series
        return in_series or (self.uses[name] <= 1 and not _CONVENTIONAL.fullmatch(name))


def _stem(name: str) -> str:
    return name.rstrip(digits)


def _folded(name: str) -> str:
    return name.casefold().replace("_", "").replace(".", "")


def _written(product: Product) -> str:
    return ":".join(lag_text(quoted(piece.text), piece.lag) for piece in product)


def _multiplied_out(products: list[Product]) -> Iterator[Product]:
    for size in range(1, len(products) + 1):
        for chosen in combinations(products, size):
            yield tuple(piece for product in chosen for piece in product)
