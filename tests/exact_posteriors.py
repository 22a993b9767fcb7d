"""Small models whose marginal likelihood is known, as fits with independent draws from their exact posteriors."""

import numpy as np
import pandas as pd
from made_up_fits import made_up
from scipy import stats
from scipy.special import logsumexp, multigammaln, softmax

SHAPE = 4, 1000
VARIANCES = np.exp(np.linspace(-3, 4, 3000))


class Regression:
    """y ~ a*x + b*w with normal priors. The coefficients are integrated exactly, and the variance on a grid."""

    def __init__(self, a, b, rows=80, sd=1.0, seed=0):
        self.rng = np.random.default_rng(seed)
        x, w, error = self.rng.normal(size=(3, rows))
        self.data = pd.DataFrame({"x": x + 2, "w": w + 0.6 * x})
        self.data["y"] = 1 + a * self.data["x"] + b * self.data["w"] + error
        self.design, self.y, self.sd = np.c_[np.ones(rows), self.data[["x", "w"]]], self.data["y"].to_numpy(), sd

    def by_variance(self, design, sds):
        axes, sizes, _ = np.linalg.svd(design * sds)
        spread = np.pad(sizes**2, (0, len(axes) - len(sizes))) + VARIANCES[:, None]
        density = stats.norm.logpdf(self.y @ axes, scale=np.sqrt(spread)).sum(axis=1)
        return density + stats.invgamma(2, scale=2).logpdf(VARIANCES) + np.log(np.gradient(VARIANCES))

    def log_marginal(self, columns=((1, 0), (0, 1)), width=1.0):
        """`columns` span what (a, b) may be. If they are orthonormal, the prior is the full one given that."""
        design = np.c_[self.design[:, 0], self.design[:, 1:] @ np.reshape(columns, (-1, 2)).T]
        return logsumexp(self.by_variance(design, np.r_[5, np.multiply(width, [self.sd] * len(columns))]))

    def draws(self, count):
        sds = np.array([5, self.sd, self.sd])
        variances = self.rng.choice(VARIANCES, count, p=softmax(self.by_variance(self.design, sds)))
        cov = np.linalg.inv(self.design.T @ self.design / variances[:, None, None] + np.diag(sds**-2.0))
        mean = cov @ (self.design.T @ self.y) / variances[:, None]
        return np.c_[mean + (np.linalg.cholesky(cov) @ self.rng.normal(size=(count, 3, 1)))[..., 0], variances]

    def fit(self, more="", keep=None, priors=None, **options):
        draws = self.draws(np.prod(SHAPE) * (10 if keep else 1))
        draws = (draws[keep(*draws.T[1:3])] if keep else draws)[: np.prod(SHAPE)]
        stated = {"regressions": f"normal(0, {self.sd})", "y ~1": "normal(0, 5)", "y ~~ y": "inv_gamma(2, 2)[var]"}
        values = dict(zip(["y ~1", "a", "b", "y ~~ y"], draws.T.reshape(4, *SHAPE), strict=True))
        text = f"y ~ a*x + b*w; {more}"
        return made_up(text, self.data, values, draws=SHAPE[1], priors=stated | (priors or {}), **options)


def wishart(prior, rows=40, seed=0):
    """Three variables of mean 0 under inv_wishart(5, 2 I), however `prior` writes it; and the marginal likelihood."""
    rng, names = np.random.default_rng(seed), ["x", "y", "z"]
    table = rng.multivariate_normal(np.zeros(3), 0.6 * np.eye(3) + 0.4, rows)
    before, after = 2 * np.eye(3), 2 * np.eye(3) + table.T @ table
    cov = stats.invwishart.rvs(5 + rows, after, SHAPE, rng)
    values = {f"{names[i]} ~~ {names[j]}": cov[..., i, j] for i, j in zip(*np.triu_indices(3), strict=True)}
    text = "x ~~ y + z; y ~~ z; x + y + z ~ 0*1"
    fit = made_up(text, pd.DataFrame(table, columns=names), values, draws=SHAPE[1], priors={"x ~~ y": prior})
    logs = 5 * np.linalg.slogdet(before)[1] - (5 + rows) * np.linalg.slogdet(after)[1] - 3 * rows * np.log(np.pi)
    return fit, logs / 2 + multigammaln((5 + rows) / 2, 3) - multigammaln(5 / 2, 3)


def on_grid(log_density, axes, seed=0):
    """The log integral of a density over a box, and draws from it, by brute force."""
    rng, steps = np.random.default_rng(seed), np.array([axis[1] - axis[0] for axis in axes])
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    with np.errstate(all="ignore"):
        density = np.nan_to_num(log_density(*points.T), nan=-np.inf)
    draws = rng.choice(points, SHAPE, p=softmax(density)) + steps * rng.uniform(-0.5, 0.5, (*SHAPE, len(axes)))
    return logsumexp(density) + np.log(steps).sum(), np.moveaxis(draws, -1, 0)
