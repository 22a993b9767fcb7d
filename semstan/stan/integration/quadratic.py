"""Quadratic forms in a few normal unknowns, with a coefficient for each unit, and their integrals as Stan code."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from semstan.stan.algebra import ZERO, Sum, scalar, total, vector
from semstan.stan.declarations import Declaration
from semstan.stan.part import Line

LONGEST_INLINE = 2  # unknowns that are eliminated in the open; more go to a Stan function

# A linear combination of variables. The variable None is the constant 1.
type Linear = Mapping[Hashable, Sum]


class Quadratic:
    """Minus twice a log density: the sum over a and b of entry(a, b) * a * b."""

    def __init__(self) -> None:
        self._entries: dict[frozenset[Hashable], Sum] = {}
        self._order: dict[Hashable, int] = {}

    def add(self, left: Linear, right: Linear, weight: Sum) -> None:
        for a, x in left.items():
            for b, y in right.items():
                self._order.setdefault(a, len(self._order))
                self._order.setdefault(b, len(self._order))
                self._entries[frozenset((a, b))] = self.entry(a, b) + x * y * weight * (1 if a == b else 0.5)

    def entry(self, a: Hashable, b: Hashable) -> Sum:
        return self._entries.get(frozenset((a, b)), ZERO)

    def products(self) -> Iterator[tuple[Hashable, Hashable, Sum]]:
        """Each distinct product of two variables, with its whole coefficient."""
        for pair, entry in self._entries.items():
            a, b = min(pair, key=self._order.__getitem__), max(pair, key=self._order.__getitem__)
            yield a, b, entry * (1 if a == b else 2)

    def eliminate(self, unknown: Hashable, name: str, size: str, lines: list[Line]) -> Sum:
        """Integrate one unknown out by completing the square; returns the log of its precision."""
        precision = named(self._entries.pop(frozenset((unknown,))), f"precision_{name}", size, lines)
        others = [other for other in self._order if frozenset((unknown, other)) in self._entries]
        labels = [f"{name}_{place}" if len(others) > 1 else name for place in range(1, len(others) + 1)]
        pulls = [
            named(self._entries.pop(frozenset((unknown, other))), f"pull_{label}", size, lines)
            for other, label in zip(others, labels, strict=True)
        ]
        divide = "./" if precision.is_vector else "/"
        for place, (a, pull, label) in enumerate(zip(others, pulls, labels, strict=True)):
            lines.append(
                Declaration(
                    f"vector[{size}]", f"ratio_{label}", value=f"{pull.filled(size)} {divide} {precision.factor}"
                )
            )
            for b, other_pull in zip(others[place:], pulls[place:], strict=True):
                self._entries[frozenset((a, b))] = self.entry(a, b) - vector(f"ratio_{label}") * other_pull
        return (vector if precision.is_vector else scalar)(f"log({precision})")

    def log_integral(self, unknowns: Sequence[Hashable], size: str, lines: list[Line]) -> Sum:
        """The log of the integral of exp(-form / 2) over all unknowns, less a constant."""
        rest = self._deviance(unknowns, size, lines)
        return (vector(f"({rest.nested()})") if rest.is_vector and len(rest.terms) > 1 else rest) * -0.5

    def summed_log_integral(self, unknowns: Sequence[Hashable], size: str, lines: list[Line]) -> str:
        """The sum of that over all units."""
        return f"-0.5 * ({self._deviance(unknowns, size, lines).summed(size)})"

    def _deviance(self, unknowns: Sequence[Hashable], size: str, lines: list[Line]) -> Sum:
        if len(unknowns) <= LONGEST_INLINE:
            logs = [self.eliminate(unknown, str(place), size, lines) for place, unknown in enumerate(unknowns, 1)]
            return total([*logs, self.entry(None, None)])
        variables = [*unknowns, None]
        lines.append(f"array[{len(variables)}, {len(variables)}] vector[{size}] form;")
        for i, a in enumerate(variables, 1):
            lines += [f"form[{i}, {j}] = {self.entry(a, b).filled(size)};" for j, b in enumerate(variables[:i], 1)]
        return vector(f"integrate_normals(form, rep_vector(1, {size}))") * -2


def named(value: Sum, name: str, size: str, lines: list[Line], remark: str = "") -> Sum:
    """A vector expression under a name of its own, so that it is computed once."""
    if value.is_simple or not value.is_vector:
        return value
    lines.append(Declaration(f"vector[{size}]", name, remark, value.nested()))
    return vector(name)
