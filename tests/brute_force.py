"""Models at chosen values, and their likelihoods and posteriors by plain grids, straight from the parameter table."""

from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd
from prepared import prepared as as_written
from scipy import special, stats

from semstan.data.covariates import with_covariate_model
from semstan.ir.table import Node
from semstan.results.checks.replicates import replicates


def prepared(text, frame, **keywords):
    spec, dataset = as_written(text, frame, **keywords)
    return with_covariate_model(spec, dataset), dataset


def some_values(spec, seed=0, **ranges):
    """Ordinary values for the free rows; tied rows agree."""
    ranges = {"coefficient": (0.3, 0.8), "variance": (0.5, 0.9), "other": (-0.25, 0.25)} | ranges
    shares = np.random.default_rng(seed).random(len(spec.rows))

    def value(row):
        share = shares[row.parameter]
        if row.op == "|":
            return 0.9 * int(row.rhs[1:]) - 1.5 + 0.3 * share if row.is_threshold else 5 + share
        low, high = ranges["coefficient" if row.is_coefficient else "variance" if row.is_variance else "other"]
        return low + share * (high - low)

    return np.array([value(row) if row.free else row.value for row in spec.rows])


def some_data(rows, seed=0, normal="", ordinal="", counts="", between="", missing="", clusters=3):
    """Columns of noise. Every category occurs, and the columns in `missing` lack a value here and there."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in normal.split()}, index=range(rows))
    frame = frame.assign(**{name: rng.permutation(np.arange(rows) % 3) * 2 for name in ordinal.split()})
    frame = frame.assign(**{name: rng.permutation(np.arange(rows) % 4) for name in counts.split()})
    frame["cluster"] = rng.permutation(np.arange(rows) % clusters)
    frame = frame.assign(**{name: rng.normal(size=clusters)[frame.cluster] for name in between.split()})
    frame["group"] = np.where(frame.cluster % 2, "odd", "even")
    for place, name in enumerate(missing.split()):
        lacks = frame.cluster == 1 if name in between.split() else frame.index.isin([place, place + 1])
        frame[name] = frame[name].mask(lacks)
    return frame


class Grid:
    """The joint density of one level of one unit, with an axis for each variable that the data don't give.

    `above` holds the between level's variables on their own axes, which come last.
    """

    def __init__(self, spec, values, dataset, row, level, points, above=None):
        self.spec, self.level, self.above = spec, level, above
        self.rows = [(r, v) for r, v in zip(spec.rows, values, strict=True) if r.group == dataset.group[row]]
        self.rows = [(r, v) for r, v in self.rows if r.level == level and (r.op == "|" or not r.is_zero)]
        self.data = dict(zip(dataset.names, dataset.values[row], strict=True))
        self.names, self.axes = spec.level(level).modelled, above.axes if above else 0
        self.value = {name: self.data[name] for name in spec.level(level).covariates}
        self.log_density, self.normal = 0.0, []
        for name in self.names:
            self._place(name, points)
        self._add_densities()

    def _family(self, name):
        return self.spec.families.get(name) if self.level == 1 or not self.spec.is_split(name) else None

    def _observed(self, name):
        hidden = name in self.spec.level(self.level).latents or (self.level == 2 and self.spec.is_split(name))
        return np.nan if hidden else self.data[name]

    def _between(self, name):
        return self.above.get(name) if self.above and self.spec.is_split(name) else 0.0

    def _find(self, lhs, op, rhs):
        return next((v for r, v in self.rows if r.op == op and {r.lhs, r.rhs} == {lhs, rhs}), 0.0)

    def _cuts(self, name):
        return np.array([-np.inf, *(v for r, v in self.rows if r.lhs == name and r.is_threshold), np.inf])

    def _predicts(self, name):
        return any(r.is_coefficient and name in r.predictors for r, _ in self.rows)

    def _has_latent_response(self, name):
        covaries = any(r.is_covariance and name in (r.lhs, r.rhs) for r, _ in self.rows)
        return self._family(name) == "probit" and (self._predicts(name) or covaries)

    def _axis(self, name, nodes, weights):
        shape, self.axes = (-1, *[1] * self.axes), self.axes + 1
        self.value[name] = nodes.reshape(shape)
        self.log_density = self.log_density + np.log(weights).reshape(shape)

    def _place(self, name, points):
        y, family = self._observed(name), self._family(name)
        steps = np.linspace(-2.6, 2.6, points)
        wide = np.sinh(steps), np.cosh(steps) * (steps[1] - steps[0])
        if family and not self._has_latent_response(name):
            if np.isnan(y) and self._predicts(name):
                self._axis(name, 3 * wide[0], 3 * wide[1])
            elif not np.isnan(y):
                self.value[name] = self.spec.categories[name][int(y) - 1] if family == "logit" else y
        elif self._find(name, "~~", name):
            self.normal.append(name)
            if np.isnan(y):
                self._axis(name, 1.3 * wide[0], 1.3 * wide[1])
            elif family:
                low, high = self._cuts(name)[int(y) - 1 : int(y) + 1].clip(-9, 9)
                nodes, weights = np.polynomial.legendre.leggauss(points)
                self._axis(name, low + (high - low) * (nodes + 1) / 2, (high - low) * weights / 2)
                self.value[name] = self.value[name] - self._between(name)
            else:
                self.value[name] = y - self._between(name)

    def get(self, name):
        if name in self.value:
            return self.value[name]
        return self.predictor(name) if name in self.names else self.above.get(name)

    def predictor(self, name):
        terms = [(r, v) for r, v in self.rows if r.is_coefficient and r.outcome.name == name]
        slopes = ((self.above.get(r.random) if r.random else v) * prod(map(self.get, r.predictors)) for r, v in terms)
        return self._find(name, "~1", "") + sum(slopes)

    def _add_densities(self):
        cov = np.array([[self._find(a, "~~", b) for b in self.normal] for a in self.normal]).reshape(
            2 * [len(self.normal)]
        )
        residuals = [self.value[name] - self.predictor(name) for name in self.normal]
        for weights in np.linalg.inv(np.linalg.cholesky(cov)):
            whitened = sum(w * residual for w, residual in zip(weights, residuals, strict=True) if abs(w) > 1e-14)
            self.log_density = self.log_density - whitened**2 / 2
        paths = np.array([[self._find_path(a, b) for b in self.names] for a in self.names])
        self.log_density += np.linalg.slogdet(np.eye(len(paths)) - paths)[1] - np.linalg.slogdet(2 * np.pi * cov)[1] / 2
        for name in self.names:
            if name in self.value and name not in self.normal:
                self.log_density = self.log_density + self._link(name)

    def _find_path(self, lhs, rhs):
        return sum(v for r, v in self.rows if r.is_coefficient and r.outcome.name == lhs and r.predictors == (rhs,))

    def _link(self, name):
        y, family, eta = self.data[name], self._family(name), self.predictor(name) + self._between(name)
        scale = np.sqrt(self._find(name, "~~", name))
        if family == "student_t":
            return stats.t.logpdf(self.value[name], self._find(name, "|", "df"), eta, scale)
        if family == "poisson":
            return stats.poisson.logpmf(y, np.exp(eta))
        if family == "negative_binomial":
            shape = self._find(name, "|", "shape")
            return stats.nbinom.logpmf(y, shape, shape / (shape + np.exp(eta)))
        cdf, (low, high) = (
            special.ndtr if family == "probit" else special.expit,
            self._cuts(name)[int(y) - 1 : int(y) + 1],
        )
        return np.log((cdf((high - eta) / scale) - cdf((low - eta) / scale)).clip(1e-300))

    def node(self, name):
        by_value = name in self.normal or (self._family(name) == "student_t" and self._predicts(name))
        return self.predictor(name) if self._family(name) and not by_value else self.get(name)


def _moments(grid, weights):
    means = {name: (weights * grid.node(name)).sum() for name in grid.names}
    return {Node(name, grid.level): (m, (weights * (grid.node(name) - m) ** 2).sum()) for name, m in means.items()}


def by_grid(spec, values, dataset, points=41):
    """Each unit's joint log density of all that is modelled, and {node: (means, variances)} over its level's units."""
    clusters = np.arange(len(dataset)) if dataset.cluster is None else dataset.cluster
    log_densities, moments = [], {}
    for cluster in range(clusters.max() + 1):
        rows = np.flatnonzero(clusters == cluster)
        top = Grid(spec, values, dataset, rows[0], len(spec.levels), points)
        members = [Grid(spec, values, dataset, row, 1, points, top) for row in rows if spec.multilevel]
        full = [np.array(member.log_density, ndmin=member.axes) for member in members]
        totals = [special.logsumexp(one, axis=tuple(range(one.ndim - top.axes))) for one in full]
        joint = top.log_density + sum(totals)
        log_densities.append(special.logsumexp(joint))
        found = [(cluster, _moments(top, np.exp(joint - log_densities[-1])))]
        for row, member, one, total in zip(rows, members, full, totals, strict=False):
            found.append((row, _moments(member, np.exp(one - total + joint - log_densities[-1]))))
        for unit, pairs in found:
            for node, pair in pairs.items():
                moments.setdefault(node, {})[unit] = pair
    return np.array(log_densities), {n: np.array([found[u] for u in sorted(found)]).T for n, found in moments.items()}


def set_values(spec, stated):
    """Ordinary values, but for the rows that are named."""
    values, names = some_values(spec), [spec.row_name(row) for row in spec.rows]
    values[[names.index(name) for name in stated]] = list(stated.values())
    return values


def replicate(spec, values, dataset, rng):
    """One data set of those that the predictive checks draw."""
    return replace(dataset, values=next(replicates(spec, values[None], dataset, rng))[0].T)
