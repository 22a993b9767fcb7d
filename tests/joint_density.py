"""The likelihood of any model, from the joint density of each row or cluster, straight from the parameter table.

This is the oracle for models with too many unknowns for the grids of `brute_force`. It imports nothing of semstan, and
has no plan: all that the data don't give is integrated alike, whether latent, missing or a probit latent response.
"""

import re
from functools import cache
from itertools import product

import numpy as np
from integrals import by_differences, log_integral
from joint_start import Start
from scipy import linalg, special
from scipy.sparse.csgraph import connected_components

LATENT_RESPONSE_SD = 2.0  # of the normal distribution whose quantiles map the real line into a category


def log_likelihood(spec, values, dataset, draws=0):
    """Of all that is modelled, hidden rows included. Without `draws`, NaN unless every integral is exact."""
    equations, total = cache(lambda group, units: Equations(spec, values, group, units)), 0.0
    has_lags = any(row.lags for row in spec.rows)
    for rows in _independent(dataset, has_lags):
        rows, values_of_rows = _every_occasion(spec, dataset, rows) if has_lags else (rows, dataset.values[rows])
        clusters = (np.unique(level.of_row[rows], return_index=True, return_inverse=True) for level in dataset.clusters)
        units = (tuple(range(len(rows))), *(tuple(first[cluster]) for _, first, cluster in clusters))
        own = equations(dataset.group[rows[0]], units)
        data = dict(zip(dataset.names, values_of_rows.T, strict=True))
        completions = [Unit(own, completed) for completed in _completions(spec, data)]
        found = [log_integral(one.density, by_differences(one.density), one.start, draws) for one in completions]
        if np.isnan(found).any():
            return np.nan
        total += np.logaddexp.reduce(found)
    return total


def _every_occasion(spec, dataset, rows):
    """Each series in order, with the row before a skipped occasion in its place, and the values of all."""
    series = dataset.clusters[0].of_row[rows] if dataset.clusters else 0 * rows
    sources, tables = [], []
    for own in (rows[series == number] for number in np.unique(series)):
        own = own[np.argsort(dataset.occasion[own])]
        times = dataset.occasion[own]
        every = np.arange(times[0], times[-1] + 1)
        sources.append(own[np.searchsorted(times, every, side="right") - 1])
        tables.append(dataset.values[sources[-1]])
        tables[-1][np.ix_(~np.isin(every, times), np.isin(dataset.names, spec.levels[0].outcomes))] = np.nan
    return np.concatenate(sources), np.concatenate(tables)


def _independent(dataset, has_lags):
    """The sets of rows that share no cluster or series with others."""
    is_one_series = has_lags and not dataset.clusters
    linked = dataset.group[:, None] == dataset.group if is_one_series else np.eye(len(dataset), dtype=bool)
    for level in dataset.clusters:
        linked |= level.of_row[:, None] == level.of_row
    count, labels = connected_components(linked)
    return [np.flatnonzero(labels == label) for label in range(count)]


def _completions(spec, data):
    """Copies of a unit's columns, with each choice of the categories that its covariates lack."""
    gaps = [
        (covariate, rows)
        for covariate in spec.categorical
        for rows in (np.ndindex(len(data[covariate.columns[0]])) if covariate.level == 1 else [slice(None)])
        if np.isnan(data[covariate.columns[0]][rows]).all()
    ]
    for choice in product(*(covariate.values for covariate, _ in gaps)):
        completed = {name: column.copy() for name, column in data.items()}
        for (covariate, rows), category in zip(gaps, choice, strict=True):
            for name, value in zip(covariate.columns, category, strict=True):
                completed[name][rows] = value
        yield completed


class Equations:
    """Those of a set of rows, with a slot (name, level, row) for each variable in each unit of its level.

    `units` has, for each level, the first row of each row's unit.
    """

    def __init__(self, spec, values, group, units):
        self.spec, self.units = spec, units
        self.slots = [
            (name, number, row)
            for number, level in enumerate(spec.levels, 1)
            for row in self.rows_of(number)
            for name in (*level.outcomes, *level.latents, *level.covariates)
        ]
        self.start = Start(spec, values, group)
        self.firsts = sorted(set(units[1])) if len(units) > 1 else [0]
        self.before = {(name, 0, (first, lag)): None for first in self.firsts for name, lag in self.start.state}
        self.slots += self.before
        self.places, count = {slot: place for place, slot in enumerate(self.slots)}, len(self.slots)
        self.intercepts, self.paths, self.cov = np.zeros(count), np.zeros((count, count)), np.zeros((count, count))
        self.sds, self.bends, self.log_variances = {}, [], np.zeros((count, count))
        self.products, self.extras, self.predicts = [], {}, set()
        for row, value in zip(spec.rows, values, strict=True):
            if row.group == group and (value or row.random or row.op == "|"):
                for member in self.rows_of(row.level):
                    self._add(row, value, member)
        self._sort()
        variances, axes = np.linalg.eigh(self.cov[np.ix_(self.normal, self.normal)])
        varies = np.abs(variances) > 1e-11
        self.whitening, self.exact = axes[:, varies] / np.sqrt(variances[varies]), axes[:, ~varies]
        self.constant = (
            np.linalg.slogdet(np.eye(count) - self.paths)[1] - np.log(2 * np.pi * variances[varies]).sum() / 2
        )

    def rows_of(self, level):
        return sorted(set(self.units[level - 1]))

    def place(self, name, level, row):
        return self.parts(name, level, row)[0]

    def earlier(self, name, row, lag):
        first = max(one for one in self.firsts if one <= row)
        return self.places[(name, 1, row - lag) if row - lag >= first else (name, 0, (first, first - row + lag))]

    def parts(self, name, level, row):
        """The slots of that name in a unit of `level`, and in the clusters around it."""
        around = list(range(1, len(self.units) + 1)) if level == 1 else [level]
        while level > 1 and (level := self.spec.levels[level - 1].parent or 0):
            around.append(level)
        slots = ((name, number, self.units[number - 1][row]) for number in around)
        return [self.places[slot] for slot in slots if slot in self.places]

    def predictors(self, slots):
        """Every equation without its residual, for points × slots."""
        found = self.intercepts + slots @ self.paths.T
        for outcome, weight, factors in self.products:
            found[:, outcome] += weight * slots[:, factors].prod(axis=1)
        for outcome, sd, weight, place, (knot, width, intercept, slope) in self.bends:
            x = slots[:, place]
            found[:, outcome] += self.sds.get(sd, 0) * weight * np.hypot(x - knot, width) / 2
            found[:, outcome] -= self.sds.get(sd, 0) * weight * (intercept + slope * x)
        return found

    def _add(self, row, value, member):
        def place(name):
            return self.place(name, row.level, member)

        if row.op == "|":
            self.extras.setdefault(row.lhs, {})[row.rhs] = value
        elif row.op == "~1":
            self.intercepts[place(row.lhs)] = value
        elif row.op == "~~":
            self.cov[place(row.lhs), place(row.rhs)] = self.cov[place(row.rhs), place(row.lhs)] = value
            self.log_variances[place(row.lhs), self.parts(row.random, row.level, member)] = 1
        elif row.knots:
            x, smooth = place(row.factors[0]), (row.lhs, row.level, row.factors)
            self.predicts.add(x)
            (knots,) = (
                s.knots for s in self.spec.splines if (*s.node, len(s.knots)) == (*self.slots[x][:2], row.knots)
            )
            if row.knot:
                self.bends.append((place(row.lhs), smooth, value, x, knots[row.knot - 1]))
            else:
                self.sds[smooth] = value
        elif row.op in ("~", "=~"):
            outcome, names = (row.rhs, [row.lhs]) if row.op == "=~" else (row.lhs, row.factors or [row.rhs])
            lags = row.lags or [0] * len(names)
            factors = [self.earlier(x, member, lag) if lag else place(x) for x, lag in zip(names, lags, strict=True)]
            self.predicts.update(place(name) for name in names)
            self.predicts.update(factors)
            if row.random:
                parts = self.parts(row.random, row.level, member)
                self.products += [(place(outcome), 1.0, [*factors, part]) for part in parts]
            elif len(factors) == 1:
                self.paths[place(outcome), factors[0]] += value
            else:
                self.products.append((place(outcome), value, factors))

    def _sort(self):
        """A slot has a `normal` residual, is seen through a link, is `computed` from others, or is a covariate."""
        self.normal, self.linked, self.computed, self.observed = [], [], [], []
        self.between = np.zeros_like(self.paths)  # sums the higher parts of an outcome
        for place, (name, number, row) in enumerate(self.slots[: len(self.slots) - len(self.before)]):
            level = self.spec.levels[number - 1]
            is_part = name in level.outcomes and any(name in each.outcomes for each in self.spec.levels[: number - 1])
            observed = name not in level.latents and not is_part
            family = self.spec.families.get(name) if observed else None
            involved = place in self.predicts or np.count_nonzero(self.cov[place]) > 1
            if observed:
                self.observed.append(place)
            if observed and name in level.outcomes:
                parts = self.parts(name, number, row)[1:]
                self.between[
                    place, [at for at in parts if name in self.spec.levels[self.slots[at][1] - 1].outcomes]
                ] = 1
            if family and not (family == "probit" and involved):
                self.linked.append(place)
            elif name not in level.covariates:
                (self.normal if observed or self.cov[place, place] else self.computed).append(place)

    def cuts(self, name, answer):
        thresholds = [self.extras[name][f"t{k}"] for k in range(1, len(self.extras[name]) + 1)]
        return np.array([-np.inf, *thresholds, np.inf])[int(answer) - 1 : int(answer) + 1]


class Unit:
    """The joint density of a row or cluster, as a function of all that its data leave unknown."""

    def __init__(self, equations, data):
        self.equations, self.data, spec = equations, data, equations.spec
        self.known, self.intervals, self.answers = np.zeros(len(equations.slots)), {}, {}
        self.unknown = [place for place in equations.normal if place not in equations.observed]
        self.unknown += [equations.places[slot] for slot in equations.before]
        for place in equations.observed:
            name, _, row = equations.slots[place]
            y, family = data[name][row], spec.families.get(name)
            is_real = family not in ("poisson", "logit")  # those lack a value only where nothing depends on it
            if place in equations.linked and ((place in equations.predicts and is_real) or not np.isnan(y)):
                self.answers[place] = y
            if np.isnan(y):
                if place in equations.normal or place in self.answers:
                    self.unknown.append(place)
            elif family == "probit" and place in equations.normal:
                self.intervals[place] = special.ndtr(equations.cuts(name, y) / LATENT_RESPONSE_SD)
                self.unknown.append(place)
            else:
                self.known[place] = spec.categories[name][int(y) - 1] if family in ("logit", "partial_credit") else y
        self.split = [place for place in equations.normal if equations.between[place].any()]
        self.free, self.solved, self.constant = np.arange(len(self.unknown)), [], equations.constant
        if equations.exact.size:
            self._choose_solved()
        self.start = np.zeros(len(self.free))

    def _choose_solved(self):
        """Residuals without variance must be 0, which fixes as many unknowns: some that they are linear in."""
        size, slopes = len(self.unknown), []
        for point in np.random.default_rng(0).normal(size=(2, size)):
            gaps = self._residuals(point + np.eye(size + 1, size))[0] @ self.equations.exact
            slopes.append(gaps[:-1] - gaps[-1])
        linear = slopes[0] * (np.abs(slopes[0] - slopes[1]).max(axis=1, keepdims=True) < 1e-9)
        self.solved = linalg.qr(linear.T, pivoting=True)[2][: linear.shape[1]]
        self.free, self.inverse = np.delete(self.free, self.solved), np.linalg.inv(linear[self.solved])
        self.constant += np.linalg.slogdet(self.inverse)[1]

    def _residuals(self, unknowns):
        """The normal residuals, all slots, their predictors, and the log Jacobian of the latent responses."""
        equations, jacobian = self.equations, 0.0
        whole = np.tile(self.known, (len(unknowns), 1))
        whole[:, self.unknown] = unknowns
        for place, (low, high) in self.intervals.items():
            u = whole[:, place]
            z = special.ndtri((low + (high - low) * special.ndtr(u)).clip(1e-300, 1 - 1e-16))
            jacobian = jacobian + np.log(LATENT_RESPONSE_SD * (high - low)) + (z**2 - u**2) / 2
            whole[:, place] = LATENT_RESPONSE_SD * z
        slots, above = whole.copy(), equations.between[self.split].T
        for _ in range(len(equations.computed) + 1):
            slots[:, self.split] = whole[:, self.split] - slots @ above
            predictors = equations.predictors(slots)
            if np.array_equal(slots[:, equations.computed], predictors[:, equations.computed]):
                break
            slots[:, equations.computed] = predictors[:, equations.computed]
        return (slots - predictors)[:, equations.normal], slots, predictors, jacobian

    def density(self, points):
        equations, unknowns = self.equations, np.zeros((len(points), len(self.unknown)))
        unknowns[:, self.free] = points
        if len(self.solved):
            unknowns[:, self.solved] = -self._residuals(unknowns)[0] @ equations.exact @ self.inverse
        residuals, slots, predictors, jacobian = self._residuals(unknowns)
        log_sds = slots @ equations.log_variances.T / 2
        residuals = residuals * np.exp(-log_sds[:, equations.normal])
        total = self.constant + jacobian - np.square(residuals @ equations.whitening).sum(axis=1) / 2
        total += sum(equations.start.density(equations, slots, first) for first in equations.firsts)
        total -= log_sds[:, equations.normal].sum(axis=1)
        with np.errstate(all="ignore"):
            for place in self.answers:
                name, level, row = equations.slots[place]
                own = [node for node, (owner, _) in equations.spec.distributional.items() if owner == name]
                eta, *logits = (
                    predictors[:, at] + slots @ equations.between[at]
                    for at in (place, *(equations.places[*node, row] for node in own))
                )
                if logits:
                    total += self._with_logits(place, eta, logits)
                elif (name, level) not in equations.spec.distributional:
                    total += self._link(place, slots[:, place], eta, *self._stretch(place, log_sds))
        return np.where(np.isnan(total), -np.inf, total + self._categories(slots))

    def _stretch(self, place, log_sds):
        return [np.exp(log_sds[:, place])] if self.equations.log_variances[place].any() else []

    def _with_logits(self, place, eta, logits):
        y, family = self.answers[place], self.equations.spec.families[self.equations.slots[place][0]]
        if family == "nominal":
            return special.log_softmax([0 * eta, *logits], axis=0)[int(y) - 1]
        zero, other = special.log_expit(logits[0]), special.log_expit(-logits[0])
        if family == "hurdle_lognormal":
            variance = self.equations.cov[place, place]
            return (
                other - (np.log(y) - eta) ** 2 / variance / 2 - np.log(y * np.sqrt(2 * np.pi * variance)) if y else zero
            )
        counted = other + self._link(place, y, eta)
        return counted if y else np.logaddexp(zero, counted)

    def _link(self, place, y, eta, stretch=1.0):
        name, gammaln = self.equations.slots[place][0], special.gammaln
        family, scale = self.equations.spec.families[name], np.sqrt(self.equations.cov[place, place]) * stretch
        if family == "student_t":
            df = self.equations.extras[name]["df"]
            constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.sqrt(df * np.pi) * scale)
            return constant - (df + 1) / 2 * np.log1p(((y - eta) / scale) ** 2 / df)
        if family.startswith("censored"):
            limits = {key: float(number) for key, number in re.findall(r"(\w+)=([^,)]+)", family)}
            lower, upper = limits.get("lower", -np.inf), limits.get("upper", np.inf)
            inside = -np.square((y - eta) / scale) / 2 - np.log(np.sqrt(2 * np.pi) * scale)
            below, above = special.log_ndtr((lower - eta) / scale), special.log_ndtr((eta - upper) / scale)
            return np.where(y <= lower, below, np.where(y >= upper, above, inside))
        count, family = self.answers[place], family.removeprefix("zero_inflated_")
        if family == "partial_credit":
            steps = [eta - self.equations.extras[name][f"t{k + 1}"] for k in range(len(self.equations.extras[name]))]
            return special.log_softmax(np.cumsum([0 * eta, *steps], axis=0), axis=0)[int(count) - 1]
        if family == "poisson":
            return count * eta - np.exp(eta) - gammaln(count + 1)
        if family == "negative_binomial":
            shape = self.equations.extras[name]["shape"]
            ways = gammaln(count + shape) - gammaln(shape) - gammaln(count + 1)
            return ways + shape * np.log(shape) + count * eta - (count + shape) * np.log(shape + np.exp(eta))
        cdf = {"probit": special.ndtr, "logit": special.expit}[family]
        low, high = (self.equations.cuts(name, self.answers[place])[:, None] - eta) / scale
        return np.log((cdf(np.minimum(high, -low)) - cdf(np.minimum(low, -high))).clip(1e-300))

    def _categories(self, slots):
        """The log probability of the categories of the incomplete categorical covariates."""
        total = 0.0
        for covariate in self.equations.spec.categorical:
            for row in self.equations.rows_of(covariate.level):
                places = [
                    self.equations.place(name, covariate.level, row)
                    for name, _ in self.equations.spec.logits(covariate)
                ]
                logits = np.c_[np.zeros(len(slots)), slots[:, places]]
                category = covariate.values.index(tuple(self.data[name][row] for name in covariate.columns))
                total = total + logits[:, category] - np.logaddexp.reduce(logits, axis=1)
        return total
