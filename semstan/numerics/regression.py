"""What a unit's normal outcomes say about its other variables, were every unknown input zero.

With inputs u, the normal outcomes y and any other variables s have the joint log density

    log_density + u'score - u'information u / 2 + log normal(s | mean + shift u, root root').

That holds even where u is a function of s, since no product is in a feedback loop and so the Jacobian is constant.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equation, Term
from semstan.ir.matrices import linear_system
from semstan.ir.table import Node
from semstan.numerics.blocks import Units
from semstan.numerics.polynomials import product
from semstan.numerics.triangular import signed_root, solve_lower

NO_VARIANCE = 1e-10  # a smaller share of a variable's variance is rounding error


class Regression:
    """One level of a block at some draws. Arrays end in draws × units, or in draws × patterns of missing values.

    The variables s are the `spelled` ones, which the integrand needs, and then the `asked`. Of the latter, `rest` is
    the covariance given the former, and the mean is `weights` times the *features*: the unknown inputs and then the
    standardized residuals of the spelled variables, or a `projection` of these where that has fewer.
    """

    def __init__(self, units: Units, values: Floats, asked: Mapping[int, Sequence[Node]]) -> None:
        self.units, self.values, self.asked = units, values, asked.get(units.level, ())
        below = {rows: Regression(rows, values, asked if rows is units.subjects else {}) for rows in units.levels[1:]}
        self.members, self.subjects = (below[rows] if rows else None for rows in (units.members, units.subjects))
        self.spelled = units.plan.conditioned + units.plan.exact
        model = units.model
        unneeded = set(model.linked).difference(self.asked)
        system = {node: equation for node, equation in model.system.items() if node not in unneeded}
        for node in set(model.continuous_causes).intersection(self.asked):
            system[node] = Equation(node, terms=[Term(None, (node,))])  # it stands for the value by which it predicts
        linear = linear_system(system, values, units.level, given=model.linked)
        for node in set(model.linked).intersection(self.asked):
            linear.residual_cov[:, linear.place[node], linear.place[node]] = 0
        seen = [linear.place[node] for node in units.normal]
        others = [linear.place[node] for node in (*self.spelled, *self.asked)]

        known = [k for k, factors in enumerate(linear.inputs) if all(node in units.known for node in factors)]
        unknown = [k for k in range(len(linear.inputs)) if k not in known]
        effects = linear.spread(linear.slopes)
        mean = linear.spread(linear.intercept[..., None])[:, seen + others]
        if known:
            design = np.array([product(units.known[node] for node in linear.inputs[k]) for k in known])
            mean = mean + effects[:, seen + others][..., known] @ design

        # The between part of an outcome is one more input, which reaches that outcome's observed value alone.
        split = [k for k, node in enumerate(units.normal) if model.between_part(node)]
        self.inputs = [linear.inputs[k] for k in unknown] + [tuple(model.between_part(units.normal[k])) for k in split]
        effects = np.pad(effects[:, seen + others][..., unknown], [(0, 0), (0, 0), (0, len(split))])
        effects[:, split, len(unknown) + np.arange(len(split))] = 1
        self._condition(mean, linear.cov_with(seen + others)[:, seen + others], effects, len(seen))
        self._choose_features()

    def _condition(self, mean: Floats, cov: Floats, effects: Floats, seen: int) -> None:
        size, spelled = cov.shape[-1] - seen, len(self.spelled)
        weights = np.concatenate([cov[:, :seen, seen:], effects[:, :seen]], axis=-1)
        solved = self.units.holes.solve(mean[:, :seen], cov[:, :seen, :seen], weights)
        information = np.ascontiguousarray(solved.information.transpose(2, 3, 0, 1))
        self.log_density = solved.log_density
        self.mean = np.ascontiguousarray((mean[:, seen:] + solved.scores[:, :size]).swapaxes(0, 1))
        self.score = np.ascontiguousarray(solved.scores[:, size:].swapaxes(0, 1))
        self.information = information[size:, size:]
        self.shift = effects[:, seen:].transpose(1, 2, 0)[..., None] - information[:size, size:]
        prior = cov[:, seen:, seen:].transpose(1, 2, 0)[..., None]
        variance = np.abs(prior[range(size), range(size)])
        self._floors = NO_VARIANCE * np.where(variance > 0, variance, NO_VARIANCE)
        self.root, self.signs, self.rest = signed_root(prior - information[:size, :size], self._floors[:spelled])
        self.whitened_shift = solve_lower(self.root[:spelled], self.shift[:spelled])

    def _choose_features(self) -> None:
        spelled = len(self.spelled)
        self.weights = np.concatenate([self.shift[spelled:], self.root[spelled:]], axis=1)
        self.projection = None
        if self.units.model.two_level and len(self.asked) < self.weights.shape[1]:
            self.projection, self.weights = self.weights, np.eye(len(self.asked))[..., None, None]

    @property
    def n_features(self) -> int:
        return self.weights.shape[1]

    @property
    def rest_root(self) -> Floats:
        """A root of `rest` that adds no noise at all to an observed value."""
        floors = self._floors[len(self.spelled) :]
        root = signed_root(self.rest, floors)[0]
        return root * (root[range(len(root)), range(len(root))] ** 2 > 2 * floors)


def numbers_per_draw(units: Units, asked: Mapping[int, Sequence[Node]]) -> int:
    """About the size of the largest arrays that a `Regression` and its integrand hold."""
    size = 0
    for level in units.levels:
        others = len(level.plan.conditioned + level.plan.exact) + len(asked.get(level.level, ()))
        others += len(level.model.handed_down) + len(level.model.products)
        nodes = len(level.model.system) - len(level.model.linked)
        size += level.holes.numbers_per_draw + nodes**2 + level.holes.count * others**2 + len(level) * (1 + 2 * others)
    return size
