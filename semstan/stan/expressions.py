"""Stan expressions as trees. They know the names that they use, and bracket their operands as precedence requires."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

RANGE, SUM, PRODUCT, TRANSPOSE, ATOM = range(5)  # how tightly an expression binds
PRECEDENCE = {":": RANGE, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, ".*": PRODUCT, "./": PRODUCT}

type Operand = Expression | str | float  # a string is one of the program's own names
type Piece = Expression | str  # a string is printed as it stands


class Expression:
    precedence = ATOM

    def pieces(self) -> Iterable[Piece]:
        raise NotImplementedError

    @cached_property
    def leaves(self) -> list["Name | str"]:
        found: list[Name | str] = []
        for piece in self.pieces():
            found += (piece,) if isinstance(piece, (str, Name)) else piece.leaves
        return found

    @cached_property
    def spelling(self) -> str:
        """With users' names as they wrote them, so it is no Stan."""
        return "".join(leaf if isinstance(leaf, str) else leaf.text for leaf in self.leaves)

    @cached_property
    def names(self) -> frozenset["Name"]:
        return frozenset().union(*(piece.names for piece in self.pieces() if isinstance(piece, Expression)))

    @property
    def factor(self) -> "Expression":
        """In brackets if need be, so that it can be multiplied or transposed."""
        return _bracketed(self, TRANSPOSE)

    def replaced(self, names: Mapping["Name", "Expression"]) -> "Expression":
        if isinstance(self, Name):
            return names.get(self, self)
        if self.names.isdisjoint(names):
            return self
        return self.rebuilt([p if isinstance(p, str) else p.replaced(names) for p in self.pieces()])

    def rebuilt(self, pieces: Sequence[Piece]) -> "Expression":
        return Formula(tuple(pieces), self.precedence)

    def printed(self, identifiers: Mapping["Name", str]) -> str:
        """`identifiers` spells the names that come from users."""
        return "".join(leaf if isinstance(leaf, str) else identifiers.get(leaf, leaf.text) for leaf in self.leaves)

    @cached_property
    def _identity(self) -> Hashable:
        """Its text, so that it equals that string, unless it holds users' names."""
        owners = tuple(leaf.owner for leaf in self.leaves if isinstance(leaf, Name) and leaf.owner is not None)
        return (self.spelling, owners) if owners else self.spelling

    def __eq__(self, other: object) -> bool:
        return self._identity == (other._identity if isinstance(other, Expression) else other)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __str__(self) -> str:
        if not isinstance(self._identity, str):
            raise TypeError("A user's name has no identifier until the whole program is known.")
        return self._identity


@dataclass(frozen=True, eq=False)
class Name(Expression):
    """One of the program's own identifiers or, with an `owner`, a user's word, for which `names.py` finds one.

    The owner tells apart things that are called alike.
    """

    text: str
    owner: Hashable = None

    def pieces(self) -> Iterable[Piece]:
        return (self,)

    @cached_property
    def names(self) -> frozenset["Name"]:
        return frozenset((self,))


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float

    @property
    def precedence(self) -> int:  # type: ignore[override]
        return SUM if self.value < 0 else ATOM

    def pieces(self) -> Iterable[Piece]:
        whole = self.value == int(self.value) and abs(self.value) < 1e9  # Stan's integers have 32 bits
        return (str(int(self.value)) if whole else repr(float(self.value)),)


@dataclass(frozen=True, eq=False)
class Formula(Expression):
    """Operands with the punctuation between them."""

    parts: tuple[Piece, ...]
    precedence: int = ATOM

    def pieces(self) -> Iterable[Piece]:
        return self.parts


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: Name
    arguments: tuple[Expression, ...]

    def pieces(self) -> Iterable[Piece]:
        return self.function, "(", commas(self.arguments), ")"


@dataclass(frozen=True, eq=False)
class Index(Expression):
    base: Expression
    indices: tuple[Expression, ...]

    def pieces(self) -> Iterable[Piece]:
        return _bracketed(self.base, ATOM), "[", commas(self.indices), "]"


ALL = Formula(())  # the index that takes a whole dimension


def expression(operand: Operand) -> Expression:
    if isinstance(operand, Expression):
        return operand
    if not isinstance(operand, str):
        return Number(float(operand))
    if not is_identifier(operand):
        raise TypeError(f"{operand!r} is not a name. Stan text belongs in a template.")
    return Name(operand)


def is_identifier(text: str) -> bool:
    return text.isascii() and text.isidentifier()


def joined(*parts: Name | str | int) -> Name:
    """One name from several parts. It is a user's if any part is."""
    owners = tuple(part for part in parts if isinstance(part, Name) and part.owner is not None)
    return Name("".join(part.text if isinstance(part, Name) else str(part) for part in parts), owners or None)


def call(function: str, *arguments: Operand) -> Call:
    return Call(Name(function), tuple(map(expression, arguments)))


def at(base: Operand, *indices: Operand) -> Index:
    return Index(expression(base), tuple(map(expression, indices)))


def infix(first: Operand, *rest: Operand) -> Expression:
    """Operands and operators in turn, all of one precedence: `infix(a, "*", b, "/", c)`."""
    if not rest:
        return expression(first)
    precedence = PRECEDENCE[str(rest[0])]
    parts: list[Piece] = [_bracketed(expression(first), precedence)]
    for operator, operand in zip(map(str, rest[::2]), rest[1::2], strict=True):
        parts += [f" {operator} ", _bracketed(expression(operand), precedence + 1)]
    return Formula(tuple(parts), precedence)


def chained(operator: str, operands: Iterable[Operand]) -> Expression:
    """The operands with the same operator between each two."""
    return infix(*[part for operand in operands for part in (operator, operand)][1:])


def span(first: Operand, last: Operand = ALL) -> Expression:
    return Formula((expression(first).factor, ":", expression(last).factor), RANGE)


def negated(operand: Operand) -> Expression:
    return Formula(("-", _bracketed(expression(operand), PRODUCT)), SUM)


def transposed(operand: Operand) -> Expression:
    return Formula((expression(operand).factor, "'"), TRANSPOSE)


def commas(operands: Iterable[Operand]) -> Expression:
    return Formula(tuple([part for operand in operands for part in (", ", expression(operand))][1:]))


def row_of(entries: Iterable[Operand]) -> Expression:
    """A row vector, or a matrix if the entries are row vectors."""
    return Formula(("[", commas(entries), "]"))


def array_of(entries: Iterable[Operand]) -> Expression:
    return Formula(("{", commas(entries), "}"))


def _bracketed(operand: Expression, precedence: int) -> Expression:
    return operand if operand.precedence >= precedence else Formula(("(", operand, ")"))
