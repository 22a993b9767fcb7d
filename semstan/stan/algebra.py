"""Stan expressions: sums of products that know which factors are vectors, and vector and matrix literals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import NamedTuple

LONGEST_INDEX_LIST = 16


class Atom(NamedTuple):
    is_vector: bool
    text: str


@dataclass(frozen=True)
class Sum:
    """Numbers times products of atoms. `str` gives Stan, with the scalars of each product of vectors collected."""

    terms: tuple[tuple[tuple[Atom, ...], float], ...] = ()

    def __add__(self, other: "Sum") -> "Sum":
        return total((self, other))

    def __sub__(self, other: "Sum") -> "Sum":
        return self + other * -1

    def __mul__(self, other: "Sum | float") -> "Sum":
        terms = other.terms if isinstance(other, Sum) else constant(other).terms
        return total(Sum(((tuple(sorted(a + b)), x * y),)) for a, x in self.terms for b, y in terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    @property
    def is_vector(self) -> bool:
        return any(atom.is_vector for atoms, _ in self.terms for atom in atoms)

    @property
    def is_simple(self) -> bool:
        """Whether this is one number or one name."""
        return not self or (len(self.terms) == 1 and len(self.terms[0][0]) + (self.terms[0][1] != 1) <= 1)

    @property
    def factor(self) -> str:
        """The text, safe to multiply or divide by."""
        return str(self) if self.is_simple else f"({self})"

    def nested(self) -> str:
        """The same value by Horner's rule, which takes fewer operations on vectors."""
        kinds = {tuple(atom for atom in atoms if atom.is_vector) for atoms, _ in self.terms}
        counts = Counter(atom for kind in sorted(kinds) for atom in dict.fromkeys(kind))
        if max(counts.values(), default=0) < 2:
            return str(self)
        common = counts.most_common(1)[0][0]
        inner, rest = self.divided(common)
        return _plus([*[rest.nested()] * bool(rest), f"{common.text} .* ({inner.nested()})"])

    def summed(self, size: str) -> str:
        """The sum of the entries, by inner products, which unlike elementwise ones leave no vector to be stored."""

        def over_units(atoms: tuple[Atom, ...]) -> str:
            first, *others = [atom.text for atom in atoms if atom.is_vector] or [""]
            if not others:
                return f"sum({first})" if first else size
            return f"dot_self({first})" if others == [first] else f"dot_product({first}, {' .* '.join(others)})"

        by_vectors: dict[str, Sum] = {}
        for atoms, weight in self.terms:
            vectors, scalars = over_units(atoms), tuple(atom for atom in atoms if not atom.is_vector)
            by_vectors[vectors] = by_vectors.get(vectors, ZERO) + Sum(((scalars, weight),))
        return _plus(_times(scalars.factor, vectors) for vectors, scalars in by_vectors.items())

    def divided(self, atom: Atom) -> tuple["Sum", "Sum"]:
        """The quotient and the remainder."""
        holding = [(list(atoms), weight) for atoms, weight in self.terms if atom in atoms]
        for atoms, _ in holding:
            atoms.remove(atom)
        quotient = Sum(tuple((tuple(atoms), weight) for atoms, weight in holding))
        return quotient, Sum(tuple(term for term in self.terms if atom not in term[0]))

    def filled(self, size: str) -> str:
        """The text as a vector of `size` entries."""
        return str(self) if self.is_vector else f"rep_vector({self}, {size})"

    def __str__(self) -> str:
        by_vectors: dict[tuple[Atom, ...], list[str]] = {}
        for atoms, weight in self.terms:
            scalars = _powers(atom for atom in atoms if not atom.is_vector)
            vectors = tuple(atom for atom in atoms if atom.is_vector)
            by_vectors.setdefault(vectors, []).append(_times(number(weight), " * ".join(scalars)))
        return _plus(
            _times(
                f"({_plus(scalars)})" if vectors and len(scalars) > 1 else _plus(scalars), " .* ".join(_powers(vectors))
            )
            for vectors, scalars in by_vectors.items()
        )


def constant(value: float) -> Sum:
    return Sum((((), value),) if value else ())


def scalar(text: str) -> Sum:
    return Sum((((Atom(False, text),), 1.0),))


def vector(text: str) -> Sum:
    return Sum((((Atom(True, text),), 1.0),))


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


def number(value: float) -> str:
    # Stan's integers have 32 bits.
    return str(int(value)) if value == int(value) and abs(value) < 1e9 else repr(float(value))


def bounds(lower: float, upper: float) -> str:
    sides = [f"{side}={number(value)}" for side, value in (("lower", lower), ("upper", upper)) if abs(value) != inf]
    return f"<{', '.join(sides)}>" if sides else ""


def indices(places: Sequence[int]) -> str:
    """Places counted from 0 as a Stan range or list."""
    if list(places) == list(range(places[0], places[-1] + 1)):
        return f"{places[0] + 1}:{places[-1] + 1}"
    return "{" + ", ".join(str(place + 1) for place in places) + "}"


def vector_of(entries: Sequence[Sum], sizes: dict[str, int]) -> str:
    """The shortest plain way to write a vector; `sizes` are the lengths of the vectors that entries come from."""
    texts = [str(entry) for entry in entries]
    sources = [(m[1], int(m[2]) - 1) if (m := re.fullmatch(r"(\w+)\[(\d+)\]", text)) else None for text in texts]
    runs: list[list[int]] = []
    for place, source in enumerate(sources):
        last = sources[place - 1] if place else None
        follows = last == (source[0], source[1] - 1) if source else place and texts[place - 1] == texts[place]
        runs[-1].append(place) if follows else runs.append([place])
    if all(sources) and len({s[0] for s in sources if s}) == 1 and (len(runs) == 1 or len(texts) <= LONGEST_INDEX_LIST):
        name, places = next(s[0] for s in sources if s), [s[1] for s in sources if s]
        return name if places == list(range(sizes.get(name, 0))) else f"{name}[{indices(places)}]"
    if len(runs) == 1 and len(texts) > 1:
        return f"rep_vector({texts[0]}, {len(texts)})"
    if len(texts) <= 4 or len(runs) > len(texts) / 3:
        return f"[{', '.join(texts)}]'"
    pieces = [vector_of([entries[place] for place in run], sizes) if len(run) > 1 else texts[run[0]] for run in runs]
    return appended("row", pieces) if all(len(a) + len(b) > 2 for a, b in pairwise(runs)) else f"[{', '.join(texts)}]'"


def appended(side: str, pieces: Sequence[str]) -> str:
    """Pieces joined by `append_row` or `append_col`."""
    half = (len(pieces) + 1) // 2
    return (
        pieces[0]
        if len(pieces) == 1
        else f"append_{side}({appended(side, pieces[:half])}, {appended(side, pieces[half:])})"
    )


def matrix_of(rows: Sequence[Sequence[Sum]]) -> str:
    return "[" + ", ".join("[" + ", ".join(map(str, row)) + "]" for row in rows) + "]"


def _powers(atoms: Iterable[Atom]) -> list[str]:
    return [t for a, n in Counter(atoms).items() for t in [f"square({a.text})"] * (n // 2) + [a.text] * (n % 2)]


def _times(left: str, right: str) -> str:
    return left if not right else {"1": right, "-1": f"-{right}"}.get(left, f"{left} * {right}")


def _plus(texts: Iterable[str]) -> str:
    first, *rest = list(texts) or ["0"]
    return first + "".join(f" - {text[1:]}" if text.startswith("-") else f" + {text}" for text in rest)
