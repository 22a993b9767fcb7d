"""Conditional mean and covariance of the latents given the normal outcomes, with the unknown regressors set to 0.

With regressors u, the normal outcomes y and any other variables s have the joint log density

    log_density + u'score - u'information u / 2 + log normal(s | mean + shift u, root root').

That holds even where u is a function of s, since no product is in a feedback loop and so the Jacobian is constant.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.ir.equations import Equation, Equations, Term
from semstan.ir.matrices import LinearSystem, linear_system
from semstan.ir.moderation import moderated, moderators_from
from semstan.ir.splines import regressor_value
from semstan.ir.table import Node
from semstan.numerics.batches import signed_root, solve_lower
from semstan.numerics.blocks import Units
from semstan.numerics.equations import lookup
from semstan.numerics.missingness import Solved
from semstan.numerics.varying import RowsSolved, solved_by_row

NO_VARIANCE = 1e-10  # a smaller share of a variable's variance is rounding error


class Regression:
    """One level of a block at some draws. Arrays end in draws × units, or in draws × patterns of missing values.

    The variables s are the plan's `explicit` latents and then the `asked` variables. Of the latter, `rest` is the
    covariance given the former, and the mean is `weights` times the *components*: the unknown regressors and then the
    standardized residuals of the explicit latents, or a `projection` of these where that has fewer.
    """

    def __init__(self, units: Units, values: Floats, asked: Mapping[int, Sequence[Node]]) -> None:
        self.units, self.values, self.asked = units, values, asked.get(units.level, ())
        below = {rows: Regression(rows, values, asked if rows is units.scored else {}) for rows in units.levels[1:]}
        self.members, self.scored = (below[rows] if rows else None for rows in (units.members, units.scored))
        self.explicit = units.plan.explicit
        structure = units.structure
        unneeded = set(structure.linked).difference(self.asked)
        system = {node: equation for node, equation in structure.system.items() if node not in unneeded}
        for node in set(structure.linked_predictors).intersection(self.asked):
            if structure.families[node].additive:  # it stands for the value by which it predicts
                system[node] = Equation(node, terms=[Term(None, (node,))])
        linear = linear_system(system, values, units.level, given=structure.linked)
        for node in set(structure.linked).intersection(self.asked):
            linear.residual_cov[:, linear.place[node], linear.place[node]] = 0
        nodes = *units.normal, *self.explicit, *self.asked
        places = [linear.place[node] for node in nodes]

        known = [k for k, factors in enumerate(linear.regressors) if all(node in units.known for node in factors)]
        unknown = [k for k in range(len(linear.regressors)) if k not in known]
        mean, effects = linear.mean[:, places, None], linear.effects[:, places]
        if known:
            design = np.array([regressor_value(linear.regressors[k], units.known.__getitem__) for k in known])
            mean = mean + effects[..., known] @ design

        # Each cluster part of an outcome is one more regressor, which reaches that outcome's observed value alone.
        split = [(k, part) for k, node in enumerate(units.normal) for part in structure.spec.parts_above(node)]
        self.regressors = [linear.regressors[k] for k in unknown]
        self.regressors += [(part,) for _, part in split]
        effects = np.pad(effects[..., unknown], [(0, 0), (0, 0), (0, len(split))])
        effects[:, [k for k, _ in split], len(unknown) + np.arange(len(split))] = 1
        cov = self._cov_by_row(system, linear, places) if units.by_row else linear.cov_of(nodes)[:, None]
        self._condition(mean, cov, effects, len(units.normal))

    def _cov_by_row(self, system: Equations, linear: LinearSystem, places: list[int]) -> Floats:
        """Draws × rows × variables × variables: the table's, plus what each varying row adds to it."""
        units, spec = self.units, self.units.structure.spec
        moderators = moderators_from(lambda name: units.known[Node(name)])
        reach = linear.spread(np.broadcast_to(np.eye(len(linear.nodes)), linear.paths.shape))[:, places]
        residual_cov, sizes, shapes = linear.residual_cov.copy(), [], []
        normal = (node for node in linear.nodes if node not in units.linked)
        for a, b in ((node, other) for node in normal for other in (node, *system[node].covariances)):
            if (index := system[a].residual_row(b)) in spec.varying:
                i, j = linear.place[a], linear.place[b]
                residual_cov[:, i, j] = 0
                sizes.append(moderated(spec, index, lookup(self.values), moderators))
                shapes.append((reach[:, :, i, None] * reach[:, None, :, j]).reshape(len(reach), -1))
        added = (np.stack(sizes, axis=-1) @ np.stack(shapes, axis=1)).reshape(
            len(reach), len(units), *[len(places)] * 2
        )
        return added + (reach @ residual_cov @ reach.mT)[:, None]

    def _condition(self, mean: Floats, cov: Floats, effects: Floats, seen: int) -> None:
        size, explicit = cov.shape[-1] - seen, len(self.explicit)
        patterns, on_seen = (
            self.units.patterns,
            np.broadcast_to(effects[:, None, :seen], (*cov.shape[:2], seen, effects.shape[-1])),
        )
        weights = np.concatenate([cov[..., :seen, seen:], on_seen], axis=-1)
        solved: Solved | RowsSolved
        if self.units.by_row:
            residuals = (patterns.filled - mean[:, :seen]).mT
            solved = solved_by_row(residuals, patterns.observed.T, cov[..., :seen, :seen], weights)
        else:
            solved = patterns.solve(mean[:, :seen], cov[:, 0, :seen, :seen], weights[:, 0])
        information = np.ascontiguousarray(solved.information.transpose(2, 3, 0, 1))
        self.log_density = solved.log_density
        self.mean = np.ascontiguousarray((mean[:, seen:] + solved.scores[:, :size]).swapaxes(0, 1))
        self.score = np.ascontiguousarray(solved.scores[:, size:].swapaxes(0, 1))
        self.information = information[size:, size:]
        self.shift = effects[:, seen:].transpose(1, 2, 0)[..., None] - information[:size, size:]
        prior = cov[..., seen:, seen:].transpose(2, 3, 0, 1)
        variance = np.abs(prior[range(size), range(size)])
        self._floors = NO_VARIANCE * np.where(variance > 0, variance, NO_VARIANCE)
        self.root, self.signs, self.rest = signed_root(prior - information[:size, :size], self._floors[:explicit])
        self.whitened_shift = solve_lower(self.root[:explicit], self.shift[:explicit])
        self.weights = np.concatenate([self.shift[explicit:], self.root[explicit:]], axis=1)
        self.projection = None
        if self.units.structure.spec.multilevel and len(self.asked) < self.weights.shape[1]:
            self.projection, self.weights = self.weights, np.eye(len(self.asked))[..., None, None]

    @property
    def is_proper(self) -> Flags:
        """Whether `rest` has no negative variance in any direction."""
        return (signed_root(self.rest, self._floors[len(self.explicit) :])[1] > 0).all(axis=0)

    @property
    def rest_root(self) -> Floats:
        """A root of `rest` that adds no noise at all to an observed value."""
        floors = self._floors[len(self.explicit) :]
        root = signed_root(self.rest, floors)[0]
        return root * (root[range(len(root)), range(len(root))] ** 2 > 2 * floors)


def numbers_per_draw(units: Units, asked: Mapping[int, Sequence[Node]]) -> int:
    """About the size of the largest arrays that a `Regression` and its integrand hold."""
    size = len(units.series.stretches.person) * 4 if units.series else 0
    for level in units.levels:
        others = len(level.plan.explicit) + len(asked.get(level.level, ()))
        others += len(level.structure.inherited) + len(level.structure.products) + len(level.structure.unknown_hinges)
        nodes = len(level.structure.system) - len(level.structure.linked)
        size += level.patterns.numbers_per_draw + level.patterns.count * others**2
        size += nodes**2 + len(level) * (1 + 2 * others + level.by_row * (nodes + others) ** 2 // 2)
    return size
