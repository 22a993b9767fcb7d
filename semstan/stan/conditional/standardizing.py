"""Latents' residuals from standard normals, by the Cholesky factor of a normal approximation to their posterior.

Eliminating the variables of a quadratic form leaves each one's distribution given those after it. Variables that are
not sampled would fill that factor if they went first. So they go last, and a Kalman filter tracks them on the way back.
"""

from collections.abc import Sequence
from typing import Any

from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, applied, total, vector
from semstan.stan.code import Code
from semstan.stan.conditional.unit_values import UnitValues
from semstan.stan.expressions import Name, joined
from semstan.stan.integration.quadratic import Quadratic, named
from semstan.stan.templates import macros


class Standardized:
    """Each latent's standardized residual, and the Jacobian of any that is not itself a parameter."""

    def __init__(self, values: UnitValues) -> None:
        self.values, self._write = values, macros("conditional/joint")
        self.residuals: dict[Node, Sum] = {}
        self.jacobians: dict[Node, Code] = {}
        self._steps: list[Code] = []
        self._size: Name | str = ""
        self._means: dict[Any, Sum] = {}  # of the variables that are not sampled, given the residuals so far
        self._cov: dict[frozenset[Any], Sum] = {}

    def add(
        self,
        form: Quadratic,
        latents: Sequence[Node],
        unsampled: list[Any],
        size: Any,
        prefix: str = "",
        first: Sequence[Any] = (),
    ) -> None:
        """The variables that are integrated out `first` are not sampled either."""
        self._steps, self._means, self._cov, self._size = [], {}, {}, size
        order = [*latents, *unsampled]
        form.eliminate([*first, *order], size, self._steps, prefix)
        for variable in reversed(order):
            precision, ratios = form.pivots[variable]
            label = Name(variable.name, variable) if variable in unsampled else self.values.cells.variable(variable)
            given = {None: ONE, **self.residuals, **self._means}
            mean = total(ratio * given[other] for other, ratio in ratios.items()) * -1
            cov = {key: self._covariance(label, key, ratios) for key in self._means}
            added = total(ratios.get(key, ZERO) * own for key, own in cov.items()) * -1
            variance = applied("inv", precision) + added
            if variable in unsampled:
                self._means[variable] = self._named(mean, joined("expected_", label))
                cov[variable] = self._named(variance, joined("variance_", label))
                self._cov |= {frozenset((variable, key)): own for key, own in cov.items()}
                continue
            z = self.residuals[variable] = vector(
                self.values.sample(self.values.write.standardized_residual(label, size))
            )
            if ratios or precision.names:
                scale = applied("sqrt", variance) if added else applied("inv_sqrt", precision)
                self._condition(label, z, self._residual(variable, size, mean, scale), cov)
        for step in self._steps:
            if step.variables:
                self.values.define(step)

    def _residual(self, node: Node, size: Name | str, mean: Sum, scale: Sum) -> Sum:
        """Defines a residual from its standard normal, and gives its scale."""
        label = self.values.cells.variable(node)
        self._steps.append(self._write.scale(label, size, scale.filled(size)))
        scale = vector(self._steps[-1].name)
        value = scale * self.residuals[node] + mean
        definition, self.jacobians[node] = self._write.residual(label, node, size, value).split()
        self.residuals[node] = vector(self.values.define(definition))
        return scale

    def _covariance(self, label: Name, key: Any, ratios: dict[Any, Sum]) -> Sum:
        """Of a variable with one that is not sampled."""
        terms = (ratio * self._cov.get(frozenset((other, key)), ZERO) for other, ratio in ratios.items())
        return self._named(total(terms) * -1, joined("cov_", label, "_", Name(key.name, key)))

    def _condition(self, label: Name, z: Sum, scale: Sum, cov: dict[Any, Sum]) -> None:
        """The filter's update, once a residual has its value."""
        gains: dict[Any, Sum] = {}
        for key in filter(cov.__getitem__, cov):
            after = joined(Name(key.name, key), "_after_", label)
            self._steps.append(self._write.gain(after, self._size, cov[key], scale))
            gains[key] = vector(self._steps[-1].name)
            self._means[key] = self._named(self._means[key] + gains[key] * z, joined("expected_", after))
            for other, gain in gains.items():
                pair, name = frozenset((key, other)), joined("cov_", Name(other.name, other), "_", after)
                self._cov[pair] = self._named(self._cov.get(pair, ZERO) - gain * gains[key], name)

    def _named(self, value: Sum, name: Name) -> Sum:
        return named(value, self._steps, self._write.tracked, name, self._size)
