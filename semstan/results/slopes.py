"""How one slope changes with a moderator: simple slopes and the Johnson-Neyman region."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError, mapped, one_of
from semstan.ir.equations import all_equations, equations
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node, Spec
from semstan.results.conditional_mean import Point, bends, conditional_mean
from semstan.results.fitted import Fitted
from semstan.results.intervals import labelled, tails
from semstan.results.predictor_values import (
    PredictorValues,
    column_of,
    dummies_of,
    excluded_by,
    numbers,
    predictor_values,
)
from semstan.results.quantities import node_name, place

GRID = 201
VERDICTS = {-1: "negative", 0: "uncertain", 1: "positive"}


@dataclass(frozen=True)
class Moderated(ABC):
    """A slope or an effect that changes with a moderator. `key` says which, as cells of a table."""

    moderator: PredictorValues

    @abstractmethod
    def slopes(self, moderator: Floats) -> Floats:
        """Chain × draw × value of the moderator."""

    @property
    @abstractmethod
    def key(self) -> dict[str, object]: ...

    @staticmethod
    def _along(mean: Polynomial, point: Point, variable: PredictorValues, values: Floats) -> Floats:
        column = values[:, None, None]
        return np.moveaxis(mean.at({**point, **variable.point(column)}).constant + np.zeros_like(column), 0, -1)

    def regions(self, prob: float, between: Sequence[float] | None) -> Iterator[tuple[float, float, str]]:
        """The stretches of the moderator over which the slope's interval is below, around or above zero."""
        from scipy.optimize import brentq

        def ends(values: Floats) -> Floats:
            return np.quantile(self.slopes(values), tails(prob), axis=(0, 1))

        grid = self.grid(between)
        cuts = [
            brentq(lambda value, side=side: ends(np.array([value]))[side, 0], grid[step], grid[step + 1])
            for side, step in np.argwhere(np.diff(ends(grid) > 0))
        ]
        for start, end in pairwise(np.unique([grid[0], *cuts, grid[-1]])):
            lower, upper = ends(np.array([(start + end) / 2]))[:, 0]
            yield float(start), float(end), VERDICTS[int(lower > 0) - int(upper < 0)]

    def grid(self, between: Sequence[float] | None) -> Floats:
        if self.moderator.levels:
            name = self.moderator.node.name
            raise SemstanError(
                f"{name} is categorical, so it has no regions. simple_slopes and effects give each level's slope."
            )
        ends = np.array(self.moderator.limits) if between is None else numbers(between, "between")
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise SemstanError(f"The moderator's range must be (low, high), not {ends.tolist()}. Set between=.")
        return np.linspace(ends[0], ends[1], GRID)


@dataclass(frozen=True)
class Moderation(Moderated):
    """One group's conditional `mean` of the outcome, with all but the predictor and the moderator `held`."""

    spec: Spec
    group: int
    outcome: Node
    predictor: PredictorValues
    mean: Polynomial
    held: Point
    values: Floats

    def slopes(self, moderator: Floats) -> Floats:
        """The simple slopes: chain × draw × value of the moderator."""
        return self._along(self.mean.derivative(self.predictor.node), self.held, self.moderator, moderator)

    def expected(self, predictor: Floats, moderator: float) -> Floats:
        """The outcome's conditional mean: chain × draw × value of the predictor."""
        point, system = {**self.held, **self.moderator.point(moderator)}, equations(self.spec, self.group)
        bent = bends(system, self.values, self.outcome, self.moderator.node, np.array([moderator]))
        return self._along(self.mean, point, self.predictor, predictor) + bent

    @property
    def key(self) -> dict[str, object]:
        return {"moderator": self.moderator.node.name} | place(self.spec, self.group, self.outcome.level)


def simple_slopes(found: list[Moderation], at: Sequence[float | str] | float | str | None, prob: float) -> pd.DataFrame:
    keys, draws = [], []
    for each in found:
        values = each.moderator.chosen(at)
        for value, slope in zip(each.moderator.shown(values), np.moveaxis(each.slopes(values), -1, 0), strict=True):
            keys.append(each.key | {"at": value})
            draws.append(slope)
    return labelled(keys, draws, prob, list(keys[0])).assign(p_positive=[(slope > 0).mean() for slope in draws])


def johnson_neyman(found: Sequence[Moderated], between: Sequence[float] | None, prob: float) -> pd.DataFrame:
    regions = [
        each.key | {"start": start, "end": end, "slope": verdict}
        for each in found
        for start, end, verdict in each.regions(prob, between)
    ]
    return pd.DataFrame(regions)


def moderations(
    fit: Fitted, outcome: str, predictor: str, moderator: str | None, hold: Mapping[str, float] | None
) -> list[Moderation]:
    """The interaction in each group. A name that both levels have may end in `[within]` or `[between]`."""
    spec, values = fit.spec, fit.posterior.values
    systems = all_equations(spec)
    target = named_node(spec, outcome, list(systems[0]), "an outcome of the model")
    means = [conditional_mean(spec, system, values, target, keep=moderator or "") for system in systems]
    whole = sum(means, Polynomial())
    focal = named_node(spec, predictor, whole.variables, f"a predictor of {outcome}")
    if any(term.smooth and focal in term.factors for system in systems for term in system[target].terms):
        raise SemstanError(f"{outcome} has a smooth of {predictor}, so it has no simple slope. See fit.plot_smooth().")
    other = _moderator(
        fit, moderator, focal, whole.derivative(focal).variables, f"the slope of {outcome} on {predictor}"
    )
    fixed = {
        named_node(spec, name, whole.variables, f"a predictor of {outcome}"): _held_at(value)
        for name, value in mapped("hold", hold, '{"age": 40}').items()
    }
    if fixed.keys() & {other, *dummies_of(fit, other)}:
        raise SemstanError(f"{other.name} is the moderator, so it can't be held. Choose its values with at=.")
    zeros = dict.fromkeys(excluded_by(fit, other) + excluded_by(fit, focal), 0.0)
    held: list[dict[Node, Floats | float]] = [{**centres, **zeros, **fixed} for centres in fit.scales.mean]
    return [
        Moderation(
            predictor_values(fit, group, other),
            spec,
            group,
            target,
            predictor_values(fit, group, focal),
            mean,
            held[group],
            values,
        )
        for group, mean in enumerate(means)
        if focal in mean.variables
    ]


def _held_at(value: object) -> float:
    first, *others = numbers(value, "hold")
    if others:
        raise SemstanError(f"hold= takes one number for each variable, not {value!r}.")
    return first


def _moderator(fit: Fitted, name: str | None, predictor: Node, candidates: list[Node], slope: str) -> Node:
    if not candidates:
        raise SemstanError(f"Nothing moderates {slope}: {predictor.name} is in no product in that equation.")
    spec, columns = fit.spec, list(dict.fromkeys(column_of(fit, node) for node in candidates))
    if name is not None:
        return named_node(spec, name, [*columns, *candidates], f"a moderator of {slope}")
    first, *others = [node for node in columns if node != predictor] or columns
    if others:
        choices = ", ".join(node_name(spec, node) for node in columns)
        raise SemstanError(f"Several variables moderate {slope}. Choose one with moderator=: {choices}.")
    return first


def named_node(spec: Spec, name: str, nodes: list[Node], role: str) -> Node:
    """A bare name that both levels have means the within one."""
    known = {node.name: node for node in sorted(nodes, key=lambda node: -node.level)}
    known |= {node_name(spec, node): node for node in nodes}
    return known[one_of(name, known, role)]
