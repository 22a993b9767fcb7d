"""Thinning the draws for a check, its random numbers, and its preconditions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.moments import needs_rows
from semstan.errors import SemstanError, whole
from semstan.inference.convergence import varies
from semstan.inference.posterior import Posterior
from semstan.ir.table import Spec
from semstan.numerics.cost import BUDGET, draw_cost
from semstan.results.fitted import Fitted

FEWEST_REPLICATES = 20
MOST_BALANCED = 50  # draws; the mean of more is close enough to the posterior's by chance
COLLINEAR = 1e-10  # an eigenvalue of the parameters' correlations that says that one is a function of others

type PriorSampler = Callable[[int, int], Posterior]  # from the number of draws for each frame, and a seed


def thinned(fit: Fitted, count: int) -> list[tuple[Dataset, Floats]]:
    """Each imputed frame with an equal share of about `count` draws (draws × rows), spread evenly over its chains."""
    frames = fit.posterior.values.reshape(fit.frames, -1, fit.posterior.values.shape[-1])
    places = evenly_spaced(frames.shape[1], min(-(-count // fit.frames), frames.shape[1]))
    return list(zip(fit.datasets, frames[:, places], strict=True))


def balanced(fit: Fitted, count: int) -> list[tuple[Dataset, Floats]]:
    """The same for a mean over draws. A few are chosen so that their errors cancel, as several times as many would."""
    if (each := -(-count // fit.frames)) > min(MOST_BALANCED, fit.n_draws // fit.frames // 2):
        return thinned(fit, count)
    return [(dataset, values[_opposed(whitened(values), each)]) for dataset, values in thinned(fit, fit.n_draws)]


def _opposed(points: Floats, count: int) -> Ints:
    """Each next point is the one most nearly opposite to the sum so far. Its length is ignored, so as to be typical."""
    directions = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-150)
    chosen = [len(points) // 2]
    while len(chosen) < count:
        alignment = directions @ points[chosen].sum(axis=0)
        alignment[chosen] = np.inf
        chosen.append(int(alignment.argmin()))
    return np.array(chosen)


def whitened(values: Floats) -> Floats:
    """Draws × uncorrelated combinations of the columns, each with mean 0 and variance 1."""
    own = values[:, varies(values[None])]
    standard = (own - own.mean(axis=0)) / own.std(axis=0)
    sizes, axes = np.linalg.eigh(standard.T @ standard / len(own))
    return standard @ (axes[:, sizes > COLLINEAR] / np.sqrt(sizes[sizes > COLLINEAR]))


def evenly_spaced(available: int, count: int) -> np.ndarray:
    """The indices of `count` evenly spaced elements among those `available`."""
    return ((np.arange(count) + 0.5) * available / max(count, 1)).astype(np.intp)


def draw_count(draws: int | None, cost: float, budget: float, fewest: int, most: int) -> int:
    """The user's number of draws, or else `budget / cost` within limits."""
    return int(np.clip(budget / cost, fewest, most)) if draws is None else whole("draws", draws, 1)


def affordable(
    spec: Spec, dataset: Dataset, draws: int | None, wanted: int, fewest: int, passes: float = 1, scored: bool = False
) -> int:
    """The `wanted` draws, or by default fewer if it costs too much to integrate the units so many times for each."""
    cost = passes * draw_cost(spec, dataset, scored)
    return draw_count(draws, cost, BUDGET, min(fewest, wanted), wanted)


def enough(count: int, fewest: int, what: str) -> int:
    if count < fewest:
        raise SemstanError(f"{what} needs at least {fewest} draws, not {count}.")
    return count


def generator(fit: Fitted, seed: int | None) -> np.random.Generator:
    """A check's random numbers: from the fit's seed by default, in another stream than the sampler's."""
    return np.random.default_rng([fit.posterior.seed if seed is None else whole("seed", seed, 0), 1])


def require_posterior(fit: Fitted, what: str, fewest: int = 1) -> None:
    if fit.posterior.prior_only:
        raise SemstanError(f"This fit drew from the priors alone, and {what} needs a posterior. Drop prior_only=True.")
    if (count := fit.n_draws // fit.frames) < fewest:
        raise SemstanError(f"This fit has {count} draws, and {what} needs at least {fewest}. Fit again with more.")


def require_rows(fit: Fitted, what: str) -> None:
    if not fit.datasets:
        raise SemstanError(f"This model has no data, which are needed for {what}. Pass them after the model.")
    if fit.datasets[0].from_moments:
        raise needs_rows(what)


def with_prior_draws(fit: Fitted, sample_prior: PriorSampler, seed: int | None, draws: int) -> Fitted:
    """The same model and data with about so many draws from the priors."""
    if fit.posterior.prior_only:
        return fit
    return replace(fit, posterior=sample_prior(-(-draws // fit.frames), int(generator(fit, seed).integers(2**31))))
