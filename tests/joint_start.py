"""The oracle's density of the values before a series, for dynamics that hold no trend or product."""

import numpy as np


class Start:
    """`state` has each lagged variable with each of its lags."""

    def __init__(self, spec, values, group):
        self.names = [*spec.levels[0].outcomes, *spec.levels[0].latents]
        self.rows = [(row, x) for row, x in zip(spec.rows, values, strict=True) if (row.group, row.level) == (group, 1)]
        lagged = {(name, lag) for row, _ in self.rows for name, lag in zip(row.factors, row.lags, strict=False)}
        self.state = sorted({(name, earlier) for name, lag in lagged for earlier in range(1, lag + 1)})

    def density(self, equations, slots, first):
        if not self.state:
            return 0.0
        transition, drift, noise = self._reduced(equations, slots, first)
        r, size = np.abs(np.linalg.eigvals(transition)).max(axis=1)[:, None, None] ** 2, len(self.state)
        shrink = np.sqrt(np.where(1 - r < 0.02, (1 - 0.02**2 / (0.04 - (1 - r))) / np.maximum(r, 0.5), 1))
        transition = shrink * transition
        both = np.einsum("nab,ncd->nacbd", transition, transition).reshape(-1, size**2, size**2)
        cov = shrink**2 * np.linalg.solve(np.eye(size**2) - both, noise.reshape(-1, size**2, 1)).reshape(noise.shape)
        before = slots[:, [equations.places[name, 0, (first, lag)] for name, lag in self.state], None]
        gap = before - shrink * np.linalg.solve(np.eye(size) - transition, drift)
        return -(np.linalg.slogdet(2 * np.pi * cov)[1] + (gap.mT @ np.linalg.solve(cov, gap))[:, 0, 0]) / 2

    def _reduced(self, equations, slots, first):
        """The state's transition matrix, drift and noise at each point."""
        count, k, place = len(slots), len(self.names), self.names.index
        paths, cov = np.zeros((2, count, k, k))
        lags, drift, sd = np.zeros((count, k, len(self.state))), np.zeros((count, k, 1)), np.ones((count, k, 1))
        for row, value in self.rows:
            random = slots[:, equations.parts(row.random, 1, first)].sum(axis=1)
            if row.op == "~~":
                cov[:, place(row.lhs), place(row.rhs)] = cov[:, place(row.rhs), place(row.lhs)] = value
                sd[:, place(row.lhs), 0] *= np.exp(random / 2)
            elif row.op == "~1":
                drift[:, place(row.lhs), 0] += value
            elif row.op in ("~", "=~") and len(row.factors) < 2:
                outcome, cause = (row.rhs, row.lhs) if row.op == "=~" else (row.lhs, row.rhs)
                if row.lags:
                    lags[:, place(outcome), self.state.index((*row.factors, *row.lags))] += value + random
                elif cause in self.names:
                    paths[:, place(outcome), place(cause)] += value + random
                else:
                    drift[:, place(outcome), 0] += (value + random) * slots[:, equations.place(cause, 1, first)]
        newest = np.array([[(name, 1) == own for name in self.names] for own in self.state])
        older = np.array([[(name, lag + 1) == own for name, lag in self.state] for own in self.state])
        reach = newest @ np.linalg.inv(np.eye(k) - paths)
        return reach @ lags + older, reach @ drift, reach @ (sd * cov * sd.mT) @ reach.mT
