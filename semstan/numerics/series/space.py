"""The matrices of a state-space form, at parameter values and given each person's cluster-level variables.

    state = transition @ carried state of the occasion before + drifts @ inputs + noise
    measured variable = loadings @ state + offsets @ inputs + its own noise, if it is a leaf

Matrix axes come first. The others broadcast, and the last runs over persons. Cluster-level variables that only move
means may be polynomials of degree 1; a mean then has a column for the constant and one for each symbol.
"""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.equations import Lagged
from semstan.ir.polynomials import Monomial, Polynomial, product, total
from semstan.ir.table import Node
from semstan.numerics.batches import product_of
from semstan.numerics.equations import Lookup
from semstan.numerics.series.form import Form, Path
from semstan.numerics.series.origins import NumericOrigins
from semstan.numerics.series.stationary import stationary

type Effects = Mapping[Node, Any]
type Shifts = dict[tuple[int, int], Floats]  # by column and input


class Measurement(NamedTuple):
    """`loadings` are by place in the state, and None stands for 1."""

    loadings: dict[int, Floats | None]
    offsets: Shifts
    variance: Floats

    def of(self, array: Floats, count: int | None = None) -> Floats:
        """`loadings @ array`, for the first `count` of the last axis."""
        terms = [array[k] if own is None else own[..., :count] * array[k] for k, own in self.loadings.items()]
        return total(terms) if terms else np.zeros(array.shape[1:])

    def mapped(self, function: Callable[[Floats], Floats]) -> "Measurement":
        loadings = {k: None if own is None else function(own) for k, own in self.loadings.items()}
        return Measurement(loadings, {key: function(own) for key, own in self.offsets.items()}, function(self.variance))


class Start(NamedTuple):
    """The state's covariance at a first occasion, and the `transition` and `reach` by which its mean follows.

    Where that transition is scaled down, `restored` is what the rest of it would add at the state's origins.
    """

    cov: Floats
    transition: Floats
    reach: Floats
    restored: Floats


class StateSpace:
    """With `whole`, an outcome is measured with its cluster parts added."""

    def __init__(self, form: Form, row: Lookup, effects: Effects, whole: bool = False) -> None:
        self.form, self._row, self._effects = form, row, effects
        numbers = [own for value in effects.values() for own in Polynomial.of(value).terms.values()]
        self._unit = (1,) * max(map(np.ndim, [row(0), *numbers]))
        self.columns: list[Monomial] = [()]
        self.carried = len(form.carried)
        self._solve_core()
        self.measurements = [self._measurement(node, whole) for node in form.measured]

    def _array(self, shape: tuple[int, ...], entries: Iterable[tuple[Any, Any]]) -> Floats:
        entries = list(entries)
        found = np.zeros((*shape, *np.broadcast_shapes(self._unit, *(np.shape(value) for _, value in entries))))
        for place, value in entries:
            found[place] += value
        return found

    def coefficient(self, path: Path) -> Any:
        return product(
            [1.0 if path.row is None else self._row(path.row), *(self._effects[node] for node in path.above)]
        )

    def residual_cov(self, node: Node, other: Node) -> Any:
        """A non-normal outcome stands for its linear predictor, or for its latent response."""
        system = self.form.system
        if (index := system[node].residual_row(other)) is None or not self._is_normal(node):
            return 0.0
        logs = [self._effects[part] for one in (node, other) for part in system[one].log_variance_parts]
        return self._row(index) * np.exp(total(logs) / 2) if logs else self._row(index)

    def _is_normal(self, node: Node) -> bool:
        return self.form.structure.spec.family_at(node).normal_residual

    def _shifts(self, terms: Iterable[tuple[Any, int, Any]], shape: tuple[int, ...]) -> Shifts:
        """From places, inputs and coefficients."""
        found: dict[tuple[int, int], list[tuple[Any, Any]]] = {}
        for place, known, coefficient in terms:
            for monomial, value in Polynomial.of(coefficient).terms.items():
                if monomial not in self.columns:
                    self.columns.append(monomial)
                found.setdefault((self.columns.index(monomial), known), []).append((place, value))
        return {key: self._array(shape, entries) for key, entries in found.items()}

    def _solve_core(self) -> None:
        form, size = self.form, len(self.form.core)
        place = {node: k for k, node in enumerate(form.core)}
        own = [(place[p.outcome], p.source, p.input, self.coefficient(p)) for p in form.paths if p.outcome in place]
        now = [((k, place[source.node]), value) for k, source, _, value in own if source and not source.lag]
        before = [
            ((k, form.state.index(Lagged(source.node, source.lag - 1))), value)
            for k, source, _, value in own
            if source and source.lag
        ]
        kept = (((k, place[one.node]), 1.0) for k, one in enumerate(form.state) if not one.lag)
        reach = self._array((len(form.state), size), kept)
        if now:
            rest = np.eye(size) - np.moveaxis(self._array((size, size), now), (0, 1), (-2, -1))
            reach = product_of(reach, np.moveaxis(np.linalg.inv(rest), (-2, -1), (0, 1)))
        self.transition = product_of(reach, self._array((size, self.carried), before))
        for k, one in enumerate(form.state):
            if one.lag:
                self.transition[k, form.state.index(Lagged(one.node, one.lag - 1))] = 1
        pairs = ((node, other) for node in form.core for other in (node, *form.system[node].covariances))
        residual = self._array((size, size), (((place[a], place[b]), self.residual_cov(a, b)) for a, b in pairs))
        self.noise = product_of(product_of(reach, residual), reach.swapaxes(0, 1))
        added = self._shifts((((k, 0), known, value) for k, source, known, value in own if not source), (size, 1))
        self.drifts = {key: product_of(reach, value)[:, 0] for key, value in added.items()}

    def _measurement(self, node: Node, whole: bool) -> Measurement:
        form = self.form
        own = [] if node in form.core else [path for path in form.paths if path.outcome == node]
        parts = [((), 0, self._effects[part]) for part in form.structure.spec.parts_above(node) if whole]
        offsets = self._shifts([*parts, *(((), p.input, self.coefficient(p)) for p in own if not p.source)], ())
        if node in form.core:
            return Measurement({form.state.index(Lagged(node)): None}, offsets, np.zeros(self._unit))
        loadings: dict[int, Floats | None] = {
            form.state.index(source): self._array((), (((), self.coefficient(p)) for p in own if p.source == source))
            for source in dict.fromkeys(path.source for path in own if path.source)
        }
        return Measurement(loadings, offsets, self._array((), [((), self.residual_cov(node, node))]))

    @cached_property
    def start(self) -> Start:
        size = self.carried
        found = stationary(self.transition[:size], self.noise[:size, :size])
        transition = self.transition * found.shrinkage
        cov = product_of(product_of(transition, found.cov), transition.swapaxes(0, 1)) + self.noise
        restored = np.zeros((len(transition), 1, *self._unit))
        if self.form.structure.full.sample_means and (found.shrinkage < 1).any():
            origins = NumericOrigins(self.form.structure, self._row)
            own = self._array((size, 1), ((k, origins.of(one.node)) for k, one in enumerate(self.form.carried)))
            restored = product_of(self.transition - transition, own)
        return Start(cov, transition, product_of(transition, found.reach), restored)

    def drift(self, inputs: Floats, width: int = 1, count: int | None = None) -> Floats:
        """What these inputs add to the state, for the first `count` persons: state × columns × ..."""
        shape = np.broadcast_shapes(
            self._unit, inputs.shape[1:], *(own[0, ..., :count].shape for own in self.drifts.values() if len(own))
        )
        found = np.zeros((len(self.noise), max(width, len(self.columns)), *shape))
        for (column, known), own in self.drifts.items():
            found[:, column] += own[..., :count] * inputs[known]
        return found

    def steady_mean(self, differences: Floats, width: int = 1) -> Floats:
        """The state's mean on its trend, from the inputs and their backward differences of each order."""
        start, size = self.start, self.carried
        mean = None
        for inputs in differences[::-1]:
            added = self.drift(inputs, width)
            added = added + start.restored * inputs[0] * np.eye(added.shape[1], 1).reshape(-1, *self._unit)
            added = added if mean is None else added - product_of(start.transition, mean[:size])
            mean = added + product_of(start.reach, added[:size])
        assert mean is not None
        return mean

    def take(self, persons: Ints) -> "StateSpace":
        """With these entries of the last axis."""

        def taken(array: Floats) -> Floats:
            return array.take(persons, axis=-1) if array.shape[-1] > 1 else array

        other = copy(self)
        other.start, other.transition, other.noise = (
            Start(*map(taken, self.start)),
            taken(self.transition),
            taken(self.noise),
        )
        other.drifts = {key: taken(own) for key, own in self.drifts.items()}
        other.measurements = [own.mapped(taken) for own in self.measurements]
        return other

    @property
    def batch(self) -> tuple[int, ...]:
        """The shape to which all the axes after the matrices' broadcast."""
        arrays = [
            own for one in self.measurements for own in (one.variance, *one.loadings.values(), *one.offsets.values())
        ]
        shapes = [*(own.shape[2:] for own in self.start), *(own.shape[1:] for own in self.drifts.values())]
        return np.broadcast_shapes(*shapes, *(own.shape for own in arrays if own is not None))
