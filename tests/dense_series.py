"""A series as one multivariate normal, written from the parameter table's rows alone, after a long run-in."""

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal

from semstan.analysis.ambiguity import unambiguous_spec
from semstan.data import loading
from semstan.data.prepare import completed
from semstan.ir.values import complete
from semstan.language.build import named_columns
from semstan.language.names import Names
from semstan.language.options import checked

RUN_IN = 45


def diary(names, persons=3, days=30, missing=0.15, seed=0):
    """Noise with skipped days and missing values, in shuffled rows. `x` and `w` are complete, and `w` is a person's."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.repeat(np.arange(persons), days) + 10, "day": np.tile(np.arange(days), persons) + 3})
    for name in names.split():
        frame[name] = np.where(rng.random(len(frame)) < missing / 2, np.nan, rng.normal(size=len(frame)))
    frame = frame.assign(x=rng.normal(size=len(frame)), w=np.repeat(rng.normal(size=persons), days))
    return frame.sample(frac=1 - missing / 2, random_state=seed)


def read(text, frame, values=None, **options):
    """The table, the data, and values that differ from row to row."""
    options = checked(**options)
    sources = loading.load(frame, options, named_columns(text))
    spec, (dataset,) = completed(unambiguous_spec(text, options, sources[0]), sources, options)
    return spec, dataset, some_values(spec, values)


def some_values(spec, values=None):
    rng = np.random.default_rng(3)

    def usual(row):
        size = 1.0 if row.is_variance or row.op == "=~" else 0.1 if row.is_covariance else 0.25
        return int(row.rhs[1:]) - 2.0 if row.is_threshold else size * rng.uniform(0.7, 1.3)

    free = {number: usual(spec.rows[rows[0]]) for number, rows in spec.holders.items()}
    for name, value in (values or {}).items():
        free |= {spec.rows[index].parameter: value for index in Names(spec).select(name)}
    return complete(spec, free)


class Dense:
    """One series' row-level variables at every occasion, and so many `ahead`. `above` has its cluster's variables."""

    def __init__(self, spec, values, dataset, rows, above=None, ahead=0):
        above, group = above or {}, dataset.group[rows[0]]
        time = dataset.occasion[rows] if dataset.occasion is not None else np.arange(len(rows))
        self.at, self.names = time - time.min() + RUN_IN, list(spec.level(1).modelled)
        self.length = length = self.at.max() + 1 + ahead
        size = length * len(self.names)
        paths, residual, mean = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
        own = [
            (row, value) for row, value in zip(spec.rows, values, strict=True) if row.level == 1 and row.group == group
        ]
        sd = {row.lhs: np.exp(above[row.random] / 2) for row, _ in own if row.random and row.is_variance}

        def covariate(name, lag):
            if name not in spec.level(1).covariates:
                return above[name] if name in above else dataset.column(name)[rows[0]]
            if name in dataset.trends:
                return dataset.column(name)[rows[0]] + dataset.trends[name] * (np.arange(length) - lag - self.at[0])
            return np.bincount(self.at, dataset.column(name)[rows], length)

        for row, value in own:
            if row.op == "~~":
                first, second = self.cells(row.lhs), self.cells(row.rhs)
                residual[first, second] = residual[second, first] = value * sd.get(row.lhs, 1) * sd.get(row.rhs, 1)
            elif row.op == "~1":
                mean[self.cells(row.lhs)] += value
            elif row.is_coefficient:
                value, outcome, source = above[row.random] if row.random else value, self.cells(row.outcome.name), None
                for name, lag in zip(row.predictors, row.lags or [0] * len(row.predictors), strict=True):
                    if name in self.names:
                        source = outcome[lag:], self.cells(name)[: length - lag]
                    else:
                        value = value * covariate(name, lag)
                if source:
                    paths[source] += value
                else:
                    mean[outcome] += value
        reach = np.linalg.inv(np.eye(size) - paths)
        self.mean, self.cov = reach @ mean, reach @ residual @ reach.T
        outcomes = spec.level(1).outcomes
        parts = [above[name] if spec.is_split(name) else 0 for name in outcomes]
        self.data = np.full(size, np.nan)
        for name, part in zip(outcomes, parts, strict=True):
            self.data[self.cells(name)[self.at]] = dataset.column(name)[rows] - part
        self.seen = np.flatnonzero(~np.isnan(self.data))

    def cells(self, name):
        return self.names.index(name) * self.length + np.arange(self.length)

    def log_density(self, cells=None):
        cells = self.seen if cells is None else cells
        return multivariate_normal.logpdf(self.data[cells], self.mean[cells], self.cov[np.ix_(cells, cells)])

    def smoothed(self, name):
        """The mean and the covariance matrix of one variable, from the first occasion on."""
        cells, seen = self.cells(name)[RUN_IN:], self.seen
        gain = np.linalg.solve(self.cov[np.ix_(seen, seen)], self.cov[np.ix_(seen, cells)]).T
        mean = self.mean[cells] + gain @ (self.data[seen] - self.mean[seen])
        return mean, self.cov[np.ix_(cells, cells)] - gain @ self.cov[np.ix_(seen, cells)]
