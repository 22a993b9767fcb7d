"""Quadratic forms in a few normal latents, with coefficients for each unit, and their Gaussian integrals."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, applied, total, vector
from semstan.stan.code import Code
from semstan.stan.expressions import Name, call, joined
from semstan.stan.templates import macros

MOST_INLINE = 2  # latents whose elimination is written out; its lines grow as their cube, so more go to a function

type Linear = Mapping[Hashable, Sum]  # the coefficient of each variable, where the variable None is the constant 1


class Quadratic:
    """Minus twice a log density: the sum over a and b of entry(a, b) * a * b.

    Methods that integrate append the statements that they need to `lines`. `size` names the number of units.
    """

    def __init__(self) -> None:
        self._entries: dict[frozenset[Hashable], Sum] = {}
        self._order: dict[Hashable, int] = {}
        # Each eliminated latent's precision, and the ratios to it of its entries with the variables that were left.
        self.pivots: dict[Node, tuple[Sum, dict[Any, Sum]]] = {}

    def add(self, left: Linear, right: Linear, weight: Sum) -> None:
        for a, x in left.items():
            for b, y in right.items():
                self._order.setdefault(a, len(self._order))
                self._order.setdefault(b, len(self._order))
                self._entries[frozenset((a, b))] = self.entry(a, b) + x * y * weight * (1 if a == b else 0.5)

    def add_product(self, a: Hashable, b: Hashable, coefficient: Sum) -> None:
        self.add({a: ONE}, {b: ONE}, coefficient)

    def entry(self, a: Hashable, b: Hashable) -> Sum:
        return self._entries.get(frozenset((a, b)), ZERO)

    def products(self) -> Iterator[tuple[Any, Any, Sum]]:
        """Each distinct product of two variables, with its whole coefficient."""
        for pair, entry in self._entries.items():
            a, b = min(pair, key=self._order.__getitem__), max(pair, key=self._order.__getitem__)
            yield a, b, entry * (1 if a == b else 2)

    def take_constant(self) -> Sum:
        """Remove and give the term without any variable."""
        return self._entries.pop(frozenset((None,)), ZERO)

    def substituted(self, values: Mapping[Hashable, Linear], size: str, lines: list[Code]) -> "Quadratic":
        """In the variables of `values`. The old coefficients are named, so that a loop over nodes can reuse them."""
        form, write = Quadratic(), macros("integration/quadratic").coefficient
        for a, b, coefficient in self.products():
            labels = [_label(variable) for variable in (a, b) if variable is not None]
            form.add(values[a], values[b], named(coefficient, lines, write, labels, size))
        return form

    def eliminate(self, latents: Sequence[Node], size: str, lines: list[Code], prefix: str = "") -> Sum:
        """Integrate by completing the square, which leaves a Schur complement. Gives the sum of the log pivots."""
        if latents:
            lines.append(macros("integration/quadratic").completing_the_square(latents))
        return total([self._pivot(node, joined(prefix, _label(node)), size, lines) for node in latents])

    def deviance(self, latents: Sequence[Node], size: str, lines: list[Code]) -> Sum:
        """Minus twice the log of the integral of exp(-form / 2) over `latents`, less a constant."""
        if len(latents) <= MOST_INLINE:
            return self.eliminate(latents, size, lines) + self.entry(None, None)
        variables = [*latents, None]
        triangle = [[self.entry(a, b).filled(size) for b in variables[:i]] for i, a in enumerate(variables, 1)]
        lines.append(macros("integration/quadratic").form(latents, triangle, size))
        return vector(call("integrate_normals", lines[-1].name, call("rep_vector", 1, size))) * -2

    def log_integral(self, latents: Sequence[Node], size: str, lines: list[Code]) -> Sum:
        deviance = self.deviance(latents, size, lines)
        return (vector(deviance.nested()) if deviance.is_vector and len(deviance.terms) > 1 else deviance) * -0.5

    def _pivot(self, latent: Node, label: Name, size: str, lines: list[Code]) -> Sum:
        """One step of Gaussian elimination. Gives the log of the pivot, which is the latent's precision."""
        write = macros("integration/quadratic")
        precision = named(self._entries.pop(frozenset((latent,))), lines, write.precision, label, size)
        others = [other for other in self._order if frozenset((latent, other)) in self._entries]
        labels = [label if other is None else joined(label, "_", _label(other)) for other in others]
        row = [
            named(
                self._entries.pop(frozenset((latent, other))), lines, write.cross if other else write.linear, own, size
            )
            for other, own in zip(others, labels, strict=True)
        ]
        self.pivots[latent] = precision, {}
        for place, a in enumerate(others):
            lines.append(write.ratio(labels[place], size, row[place].filled(size), precision))
            self.pivots[latent][1][a] = vector(lines[-1].name)
            for b, entry in zip(others[place:], row[place:], strict=True):
                self._entries[frozenset((a, b))] = self.entry(a, b) - vector(lines[-1].name) * entry
        return applied("log", precision)


def _label(variable: Any) -> Name:
    return Name(variable.name, variable)


def named(value: Sum, lines: list[Code], macro: Callable[..., Code], *arguments: Any) -> Sum:
    """A vector expression under the name that `macro(*arguments, value)` gives it, so that it is computed once."""
    if value.is_simple or not value.is_vector:
        return value
    lines.append(macro(*arguments, value.nested()))
    return vector(lines[-1].name)


def named_predictor(value: Sum, outcome: Name, size: str, lines: list[Code]) -> Sum:
    return named(value, lines, macros("integration/quadratic").predictor, outcome, size)
