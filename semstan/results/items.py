"""A factor's indicators as item response theory sees them.

Everything is on the scale of theta: the factor with mean 0 and SD 1 in the first group that has it. Later groups keep
that scale, so an invariant item has the same figures in all. An item's other predictors and its moderators are held at
their means, or `at` chosen values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError, listed, one_of
from semstan.ir.equations import Equation, equations
from semstan.ir.families import Family, Response
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node, Spec
from semstan.results.conditional_mean import Point, conditional_mean
from semstan.results.fitted import Fitted
from semstan.results.intervals import labelled
from semstan.results.moderation import At, moderators_of, settings, value_at
from semstan.results.quantities import place


@dataclass(frozen=True)
class Item:
    """One indicator of one factor in one group. `origin` and `unit` take theta to the factor's own scale."""

    spec: Spec
    group: int
    equation: Equation
    factor: Node
    values: Floats
    predictor: Polynomial
    held: Point
    origin: Floats
    unit: Floats
    logits: tuple[Polynomial, ...] = ()  # its further predictors
    shown: dict[str, object] = field(default_factory=dict)  # the chosen values of moderators

    @property
    def name(self) -> str:
        return self.equation.node.name

    @property
    def family(self) -> Family:
        return self.spec.family(self.name)

    @property
    def key(self) -> dict[str, object]:
        where = place(self.spec, self.group, self.factor.level)
        return {"factor": self.factor.name, "item": self.name} | where | self.shown

    def moderated(self, fit: Fitted, at: At) -> Iterator["Item"]:
        """At each combination of the values in `at`, with its variance and thresholds as they are there."""
        spec, equation = self.spec, self.equation
        among = [Node(name, level) for level in spec.level_numbers for name in spec.level(level).covariates]
        among += [node for index in spec.moderations for node in moderators_of(spec, index)]
        among += [node for own in (self.predictor, *self.logits) for node in own.variables if not spec.is_latent(node)]
        varying = spec.varying.keys() & {equation.variance, *equation.thresholds, *equation.covariances.values()}
        for point, shown in settings(fit, self.group, at, among):
            held, values = {**self.held, **point}, self.values.copy() if varying else self.values
            for index in varying:
                values[..., index] = value_at(spec, index, self.values, held)
            gaps = np.diff(np.median(np.concatenate(values[..., equation.thresholds]), axis=0))
            if self.family.cumulative and not (gaps > 0).all():
                raise SemstanError(f"The thresholds of {self.name} cross at {shown}, which is beyond the data.")
            yield replace(self, held=held, values=values, shown=shown)

    def response(self, theta: Floats) -> Response:
        """The item's distribution, with a linear predictor of theta × chain × draw."""
        equation, ones = self.equation, np.ones(self.values.shape[:-1])
        variance = 0 * ones if equation.variance is None else self.values[..., equation.variance]
        return Response(
            predictor=self._at(self.predictor, theta),
            scale=np.sqrt(variance) if self.family.has_scale else ones,
            thresholds=self.values[..., equation.thresholds],
            extra=ones if equation.extra is None else self.values[..., equation.extra],
            logits=tuple(self._at(logit, theta) for logit in self.logits),
        )

    def slope(self, theta: Floats) -> Floats:
        """The linear predictor's rise for a unit of theta: theta × chain × draw."""
        return self._at(self.predictor.derivative(self.factor), theta) * self.unit

    def by_predictor(self) -> list["Item"]:
        """Itself for its own linear predictor, and then an item for each logit."""
        pairs = zip(self.equation.logits, self.logits, strict=True)
        return [self, *(replace(self, equation=equation, predictor=logit, logits=()) for equation, logit in pairs)]

    def _at(self, polynomial: Polynomial, theta: Floats) -> Floats:
        factor = self.origin + self.unit * theta[:, None, None]
        return polynomial.at({**self.held, self.factor: factor}).constant + np.zeros_like(factor)


def items(
    fit: Fitted, factor: str | None, names: Sequence[str] | str | None, step: int = 1, at: At = None
) -> list[Item]:
    """The chosen items, from every `step`th draw."""
    return [one for item in _chosen(fit, factor, names, step) for one in item.moderated(fit, at)]


def _chosen(fit: Fitted, factor: str | None, names: Sequence[str] | str | None, step: int) -> list[Item]:
    found = list(_all_items(fit, step))
    if not found:
        raise SemstanError("This model has no factor with observed indicators, so it has no items.")
    if factor is not None:
        one_of(factor, [item.factor.name for item in found], "a factor with items")
        found = [item for item in found if item.factor.name == factor]
    if (names := listed("items", names)) is None:
        return found
    for name in names or ["An empty list"]:
        one_of(name, [item.name for item in found], f"an item of {factor or 'any factor'}")
    return [item for item in found if item.name in names]


def _all_items(fit: Fitted, step: int) -> Iterator[Item]:
    spec, values = fit.spec, fit.posterior.values[:, ::step]
    metric: dict[Node, tuple[Floats, Floats]] = {}
    for group in range(spec.n_groups):
        system, seen = equations(spec, group), set[tuple[Node, Node]]()
        means = {node: mean[:, ::step] for node, mean in fit.scales.mean[group].items()}
        for index, row in enumerate(spec.rows):
            is_absent = row.is_zero and index not in spec.moderations
            if row.group != group or row.op != "=~" or is_absent or spec.is_latent(row.outcome):
                continue
            if spec.is_cluster_part(row.outcome):
                continue  # a cluster's intercept is not a response
            factor = Node(row.lhs, row.level)
            equation = system[Node(spec.owners.get(row.rhs, row.rhs), row.level)]
            if (factor, equation.node) in seen:
                continue
            seen.add((factor, equation.node))
            own = [equation, *equation.logits]
            if any(term.smooth and factor in term.factors for one in own for term in one.terms):
                raise SemstanError(f"{row.rhs} has a smooth of {row.lhs}, so it has no item curve. See fit.smooth().")
            origin, unit = metric.setdefault(
                factor, (means[factor], np.sqrt(fit.scales.variance[group][factor][:, ::step]))
            )
            predictor, *logits = (conditional_mean(spec, system, values, one.node) for one in own)
            yield Item(spec, group, equation, factor, values, predictor, means, origin, unit, tuple(logits))


def item_parameters(fit: Fitted, prob: float, at: At = None) -> pd.DataFrame:
    """P(y > k) = F(discrimination × (theta - difficulty_k)), with F the item's link.

    For a partial credit item the same product is the log odds of category k + 1 against k.
    For other items discrimination is the slope in units of the residual scale, or of the log mean for counts. A logit,
    such as `zero(y)` or `y[b]`, is listed by itself, with the slope of its log odds.
    """
    keys: list[dict[str, object]] = []
    draws: list[Floats] = []
    centre = np.zeros(1)
    each = (one for item in items(fit, None, None, at=at) for one in item.by_predictor())
    for item in (item for item in each if item.factor in item.predictor.variables):
        response, slope = item.response(centre), item.slope(centre)[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            found = {"discrimination": slope / response.scale}
            cuts = np.moveaxis(response.thresholds, -1, 0)
            for number, cut in enumerate(cuts, 1):
                found["difficulty" if len(cuts) == 1 else f"difficulty{number}"] = (cut - response.predictor[0]) / slope
        keys += [item.key | {"parameter": name} for name in found]
        draws += found.values()
    return labelled(keys, draws, prob, list(keys[0]))
