"""Stretches of Stan, as templates give them: their own text, with expressions, comments and blocks inside."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from semstan.stan.expressions import Expression, Name, Piece
from semstan.stan.types import Variable

NO_BREAK = "\N{NO-BREAK SPACE}"


@dataclass(frozen=True, eq=False)
class Code(Expression):
    """Each string among the parts is a template's own text."""

    parts: tuple[Piece, ...] = ()

    def pieces(self) -> Iterable[Piece]:
        return self.parts

    def rebuilt(self, pieces: Sequence[Piece]) -> "Code":
        return Code(tuple(pieces))

    @cached_property
    def names(self) -> frozenset[Name]:
        return frozenset().union(*(words_of(p) if isinstance(p, str) else p.names for p in self.parts))

    def __bool__(self) -> bool:
        """Whether it prints anything where it stands."""
        return any(isinstance(leaf, Name) or leaf.strip() for leaf in self.leaves)

    @cached_property
    def variables(self) -> list[Variable]:
        """Those that it declares where it stands, in order."""
        nested = (part.variables if isinstance(part, Code) else [part] for part in self.parts)
        return [part for parts in nested for part in parts if isinstance(part, Variable)]

    @property
    def name(self) -> Name:
        """Of the first variable that it declares."""
        return self.variables[0].name

    def split(self) -> list["Code"]:
        """Each line of its template."""
        found: list[list[Piece]] = [[]]
        for part in self.parts:
            first, *others = part.split("\n") if isinstance(part, str) else [part]
            found[-1].append(first)
            found += [[other] for other in others]
        return [Code(tuple(line)) for line in found]

    def block(self, title: str) -> "Code":
        """All that it holds for one block of the program, at any depth."""
        return lines(block.content.without_blocks for block in self._blocks if block.title == title)

    @cached_property
    def without_blocks(self) -> "Code":
        if not self._blocks:
            return self
        parts = (part for part in self.parts if not isinstance(part, Block))
        return Code(tuple(part.without_blocks if isinstance(part, Code) else part for part in parts))

    def redeclared(self, change: Callable[[Variable], Expression]) -> "Code":
        def changed(part: Piece) -> Piece:
            if isinstance(part, Code):
                return part.redeclared(change)
            return change(part) if isinstance(part, Variable) else part

        return Code(tuple(map(changed, self.parts)))

    @cached_property
    def _blocks(self) -> list["Block"]:
        found: list[Block] = []
        for part in self.parts:
            if isinstance(part, Block):
                found += [part, *part.content._blocks]
            elif isinstance(part, Code):
                found += part._blocks
        return found


@dataclass(frozen=True, eq=False)
class Block(Expression):
    """Lines for one of Stan's blocks. They print nothing where they stand, since the program gathers them."""

    title: str
    content: Code

    def pieces(self) -> Iterable[Piece]:
        return ()


@dataclass(frozen=True, eq=False)
class Comment(Expression):
    """Whatever it holds stays on its line, and a name in it is not thereby used."""

    content: Code
    names = frozenset[Name]()

    def pieces(self) -> Iterator[Piece]:
        for leaf in self.content.leaves:
            if type(leaf) is Name and leaf.owner is None:  # a word, such as a user's i, and not the loops' counter
                yield leaf.text
            else:
                yield leaf if isinstance(leaf, Name) else _on_one_line(leaf)


@dataclass(frozen=True, eq=False)
class Prose(Expression):
    """Text from a user or from Python, which can stand only in a comment."""

    text: str

    def pieces(self) -> Iterable[Piece]:
        return (self.text,)

    @property
    def names(self) -> frozenset[Name]:
        raise TypeError(f"{self.text!r} is not a name, so it can stand only in a comment.")


def lines(stretches: Iterable[Expression]) -> Code:
    """One below the other."""
    parts: list[Piece] = []
    started = False
    for stretch in stretches:
        prints = not isinstance(stretch, Code) or bool(stretch)
        parts += ["\n", stretch] if started and prints else [stretch]
        started |= prints
    return Code(tuple(parts))


def needed(definitions: Sequence[Code], *users: Expression) -> list[Code]:
    """The definitions that `users` use, directly or through later definitions."""
    used = set[Name]().union(*(user.names for user in users))
    kept = []
    for definition in reversed(definitions):
        if any(variable.name in used for variable in definition.variables):
            kept.append(definition)
            used |= definition.names
    return kept[::-1]


@cache
def words_of(source: str) -> frozenset[Name]:
    """The identifiers in the text of a template or a function's file."""
    return frozenset(map(Name, re.findall(r"\b[A-Za-z]\w*", uncommented(source))))


def uncommented(source: str) -> str:
    return re.sub("//.*", "", source)


def _on_one_line(text: str) -> str:
    printable = "".join(character if character.isprintable() or character == NO_BREAK else " " for character in text)
    return printable.replace("#include", "# include")
