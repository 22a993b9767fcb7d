"""Small data sets with several levels, and a linear model of them as one multivariate normal of every unit's variables.

The oracle reads only the parameter table. Observed values that multiply a random coefficient count as constants.
"""

import numpy as np
import pandas as pd
from scipy import stats

import semstan
from semstan.ir.values import complete


def schools(seed=0, count=4):
    """Classes of unequal sizes in schools, crossed with raters, in no order. The group `g` has whole schools."""
    rng = np.random.default_rng(seed)
    cells = [(school, room) for school in range(count) for room in range(2 + school % 2)]
    frame = pd.DataFrame([cell for cell in cells for _ in range(rng.integers(1, 6))], columns=["school", "class"])
    frame = frame.assign(rater=rng.integers(3, size=len(frame)), g=np.where(frame.school < count / 2, "a", "b"))
    room = frame.groupby(["school", "class"]).ngroup()
    for name in ("y", "y1", "y2", "y3", "x", "m"):
        frame[name] = rng.normal(size=len(frame)) + rng.normal(size=len(cells))[room] + 1
    for names, unit in ((("z", "c1", "c2"), room), (("w", "s1"), frame.school), (("r",), frame.rater)):
        frame[list(names)] = rng.normal(size=(unit.max() + 1, len(names)))[unit]
    frame = frame.assign(u=1 * (frame.y > 1), n=np.round(np.exp(frame.y1 / 2)), o=np.digitize(frame.y2, [0.5, 1.5]))
    return frame.assign(room=room, b=1 * (frame.z > 0)).sample(frac=1, random_state=1)


def with_holes(frame, *names):
    """A variable of the classes lacks a whole class."""
    frame, rng = frame.copy(), np.random.default_rng(2)
    for place, name in enumerate(names):
        frame.loc[frame.room == place if name in ("z", "c1", "c2") else rng.random(len(frame)) < 0.2, name] = np.nan
    return frame


def at_random(text, frame, cluster, draws=2, **options):
    """The table, draws × its rows, and the data."""
    model, rng = semstan.Model(text, frame, cluster=cluster, **options), np.random.default_rng(3)

    def value(row):
        if row.is_threshold:
            return int(row.rhs[1:]) - 1.5 + rng.uniform(-0.2, 0.2, draws)
        return rng.uniform(0.4, 0.9, draws) * (0.2 if row.is_covariance else 1)

    spec = model.spec
    return spec, complete(spec, {n: value(spec.row_of(n)) for n in spec.holders}), model.datasets[0]


class Dense:
    """`mean` and `cov` of every (variable, level, unit). `cells` are the observed (variable, unit) pairs."""

    def __init__(self, spec, values, dataset):
        self.spec, self.dataset = spec, dataset
        nodes = [(node, unit) for node in spec.modelled_nodes for unit in range(len(dataset.unit_ids(node.level)))]
        self.place = {key: place for place, key in enumerate(nodes)}
        intercepts, (paths, cov) = np.zeros(len(nodes)), np.zeros((2, len(nodes), len(nodes)))
        for row, value in zip(spec.rows, values, strict=True):
            for first in dataset.unit_rows(row.level):
                if dataset.group[first] != row.group:
                    continue
                own = self.at(row.outcome, first)
                if row.op == "~1":
                    intercepts[own] += value
                elif row.op == "~~" and (row.lhs not in spec.families or spec.is_cluster_part(row.outcome)):
                    other = self.at(spec.node(row.rhs, row.level), first)
                    cov[own, other] = cov[other, own] = value
                elif row.is_coefficient:
                    factors = [spec.node(name, row.level) for name in row.predictors]
                    given = [node for node in factors if spec.is_covariate(node) or row.random]
                    weight = np.prod([dataset.column(node.name)[first] for node in given]) * (
                        1 if row.random else value
                    )
                    unknown = spec.random_nodes(row) if row.random else [n for n in factors if n not in given]
                    intercepts[own] += 0 if unknown else weight
                    paths[own, [self.at(node, first) for node in unknown]] += weight
        total = np.linalg.inv(np.eye(len(nodes)) - paths)
        self.mean, self.cov = total @ intercepts, total @ cov @ total.T
        cells = ((name, row) for name in spec.outcomes for row in dataset.unit_rows(spec.node(name).level))
        self.cells = [(name, row) for name, row in cells if not np.isnan(dataset.column(name)[row])]
        self.observed = np.array([dataset.column(name)[row] for name, row in self.cells])
        self.sums = np.array([self.whole(name, row) for name, row in self.cells])

    def at(self, node, row):
        return self.place[node, self.dataset.unit(node.level)[row]]

    def whole(self, name, row):
        return np.isin(np.arange(len(self.mean)), [self.at(part, row) for part in self.spec.parts(name)]) * 1.0

    def log_density(self, chosen=lambda name, row: True):
        kept = [chosen(*cell) for cell in self.cells]
        sums = self.sums[kept]
        return (
            stats.multivariate_normal.logpdf(self.observed[kept], sums @ self.mean, sums @ self.cov @ sums.T)
            if any(kept)
            else 0
        )

    def posterior(self):
        gain = np.linalg.solve(self.sums @ self.cov @ self.sums.T, self.sums @ self.cov).T
        return self.mean + gain @ (self.observed - self.sums @ self.mean), self.cov - gain @ self.sums @ self.cov

    def places(self, node):
        return [self.at(node, row) for row in self.dataset.unit_rows(node.level)]

    def left_out(self, level, covariates=()):
        """Each unit's outcomes, with those of the units in it, given all else."""
        inside = [
            name
            for name in self.spec.outcomes
            if self.spec.node(name).level in (level, *self.spec.levels_inside(level))
        ]
        names, unit, whole = set(inside) - set(covariates), self.dataset.unit(level), self.log_density()
        each = range(unit.max() + 1)
        return np.array(
            [whole - self.log_density(lambda name, row, j=j: name not in names or unit[row] != j) for j in each]
        )
