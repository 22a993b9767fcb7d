"""Polynomials in Stan expressions, which know which factors are vectors and print with like terms collected."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from semstan.stan.expressions import (
    Expression,
    Number,
    Operand,
    Piece,
    at,
    call,
    chained,
    expression,
    infix,
    negated,
    row_of,
    transposed,
)


class Atom(NamedTuple):
    """A factor that is not expanded further."""

    is_vector: bool
    value: Expression


type Monomial = tuple[tuple[Atom, ...], float]  # atoms and the number that multiplies their product
type Signed = tuple[bool, Expression]  # whether a term is subtracted, and the term


@dataclass(frozen=True, eq=False)
class Sum(Expression):
    terms: tuple[Monomial, ...] = ()

    def __add__(self, other: "Sum") -> "Sum":
        return total((self, other))

    def __sub__(self, other: "Sum") -> "Sum":
        return self + other * -1

    def __mul__(self, other: "Sum | float") -> "Sum":
        terms = other.terms if isinstance(other, Sum) else constant(other).terms
        return total(Sum(((tuple(sorted(a + b, key=_order)), x * y),)) for a, x in self.terms for b, y in terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    @property
    def is_vector(self) -> bool:
        return any(atom.is_vector for atoms, _ in self.terms for atom in atoms)

    @property
    def is_simple(self) -> bool:
        """Whether this is one number or one atom."""
        return not self or (len(self.terms) == 1 and len(self.terms[0][0]) + (self.terms[0][1] != 1) <= 1)

    @cached_property
    def tree(self) -> Expression:
        """With the scalars of each product of vectors collected."""
        by_vectors: dict[tuple[Atom, ...], list[Monomial]] = {}
        for atoms, weight in self.terms:
            by_vectors.setdefault(_vectors(atoms), []).append((_scalars(atoms), weight))
        return _added(term for vectors, own in by_vectors.items() for term in _scaled(own, _powers(vectors)))

    @property
    def precedence(self) -> int:  # type: ignore[override]
        return self.tree.precedence

    def pieces(self) -> Iterable[Piece]:
        return (self.tree,)

    def nested(self) -> Expression:
        """The same value by Horner's rule, which takes fewer operations on vectors."""
        kinds = dict.fromkeys(_vectors(atoms) for atoms, _ in self.terms)
        in_order = sorted(kinds, key=lambda atoms: [*map(_order, atoms)])
        counts = Counter(atom for kind in in_order for atom in dict.fromkeys(kind))
        if max(counts.values(), default=0) < 2:
            return self.tree
        common = counts.most_common(1)[0][0]
        quotient, rest = self.divided(common)
        factored = infix(common.value, ".*", quotient.nested())
        return infix(rest.nested(), "+", factored) if rest else factored

    def summed(self, size: Operand) -> Expression:
        """The sum of the entries, by inner products, which unlike elementwise ones leave no vector to be stored."""
        by_vectors: dict[tuple[Atom, ...], list[Monomial]] = {}
        for atoms, weight in self.terms:
            by_vectors.setdefault(_vectors(atoms), []).append((_scalars(atoms), weight))
        return _added(term for own, scalars in by_vectors.items() for term in _scaled(scalars, [_summed(own, size)]))

    def divided(self, atom: Atom) -> tuple["Sum", "Sum"]:
        """The quotient and the remainder."""
        holding = [(list(atoms), weight) for atoms, weight in self.terms if atom in atoms]
        for atoms, _ in holding:
            atoms.remove(atom)
        quotient = Sum(tuple((tuple(atoms), weight) for atoms, weight in holding))
        return quotient, Sum(tuple(term for term in self.terms if atom not in term[0]))

    def indexed(self, index: Operand) -> "Sum":
        """Some of its entries, by an index on each vector."""

        def taken(atom: Atom) -> Atom:
            return Atom(True, at(atom.value, index)) if atom.is_vector else atom

        return Sum(tuple((tuple(map(taken, atoms)), weight) for atoms, weight in self.terms))

    def ahead_of(self, other: "Sum") -> "Sum":
        """The product, with its factors in this order."""
        return Sum(tuple((a + b, x * y) for a, x in self.terms for b, y in other.terms))

    def filled(self, size: Operand) -> Expression:
        """As a vector of `size` entries."""
        return self if self.is_vector else call("rep_vector", self, size)


def constant(value: float) -> Sum:
    return Sum((((), value),) if value else ())


def scalar(value: Operand) -> Sum:
    return Sum((((Atom(False, expression(value)),), 1.0),))


def vector(value: Operand) -> Sum:
    return Sum((((Atom(True, expression(value)),), 1.0),))


def applied(function: str, value: Sum) -> Sum:
    """An elementwise function of a scalar or a vector."""
    return (vector if value.is_vector else scalar)(call(function, value))


ZERO, ONE = Sum(), constant(1.0)


def total(parts: Iterable[Sum]) -> Sum:
    weights: dict[tuple[Atom, ...], float] = {}
    for part in parts:
        for atoms, weight in part.terms:
            weights[atoms] = weights.get(atoms, 0.0) + weight
    return Sum(tuple((atoms, weight) for atoms, weight in weights.items() if weight))


def product(parts: Iterable[Sum]) -> Sum:
    result = ONE
    for part in parts:
        result *= part
    return result


def solution(matrix: Sequence[Sequence[Sum]], right: Sequence[Sum]) -> list[Sum]:
    """Of a linear system of scalars."""
    if not any(right):
        return list(right)
    if len(right) == 1:
        (divisor,) = matrix[0]
        is_number = not any(atoms for atoms, _ in divisor.terms)  # then Stan might divide integers
        return [right[0] * (1 / divisor.terms[0][1]) if is_number else scalar(infix(right[0], "/", divisor).factor)]
    solved = call("mdivide_left", row_of(map(row_of, matrix)), transposed(row_of(right)))
    return [scalar(at(solved, place + 1)) for place in range(len(right))]


def _order(atom: Atom) -> tuple[bool, bool, str]:
    """Scalars first, and users' variables ahead of the program's own."""
    return atom.is_vector, getattr(atom.value.leaves[0], "owner", None) is None, atom.value.spelling


def _vectors(atoms: tuple[Atom, ...]) -> tuple[Atom, ...]:
    return tuple(atom for atom in atoms if atom.is_vector)


def _scalars(atoms: tuple[Atom, ...]) -> tuple[Atom, ...]:
    return tuple(atom for atom in atoms if not atom.is_vector)


def _powers(atoms: Iterable[Atom]) -> list[Expression]:
    return [f for a, n in Counter(atoms).items() for f in [call("square", a.value)] * (n // 2) + [a.value] * (n % 2)]


def _summed(vectors: tuple[Atom, ...], size: Operand) -> Expression:
    if not vectors:
        return expression(size)
    first, *others = (atom.value for atom in vectors)
    if not others:
        return call("sum", first)
    return call("dot_self", first) if others == [first] else call("dot_product", first, chained(".*", others))


def _scaled(scalars: Sequence[Monomial], vectors: Sequence[Expression]) -> list[Signed]:
    """A sum of scalars times the elementwise product of `vectors`."""
    if vectors and len(scalars) > 1:
        return [(False, _multiplied([_added(_scaled(scalars, ()))], vectors))]
    terms = []
    for atoms, weight in scalars:
        number = [Number(abs(weight))] if abs(weight) != 1 or not (atoms or vectors) else []
        terms.append((weight < 0, _multiplied([*number, *_powers(atoms)], vectors)))
    return terms


def _multiplied(scalars: Sequence[Expression], vectors: Sequence[Expression]) -> Expression:
    parts: list[Operand] = [part for factor in (*scalars, *vectors[:1]) for part in ("*", factor)]
    return infix(*parts[1:], *(part for factor in vectors[1:] for part in (".*", factor)))


def combined(*forms: Mapping[Any, Sum]) -> dict[Any, Sum]:
    """The sum of linear forms, which have a coefficient for each key, without those that cancel."""
    found: dict[Any, Sum] = {}
    for form in forms:
        for key, coefficient in form.items():
            found[key] = found.get(key, ZERO) + coefficient
    return {key: coefficient for key, coefficient in found.items() if coefficient}


def _added(terms: Iterable[Signed]) -> Expression:
    (subtracted, first), *others = list(terms) or [(False, Number(0))]
    rest = (part for minus, term in others for part in ("-" if minus else "+", term))
    return infix(negated(first) if subtracted else first, *rest)
