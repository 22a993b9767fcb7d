"""Which of a fit's draws a check uses, and what it must have to be valid."""

from typing import TYPE_CHECKING

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.moments import needs_rows
from semstan.errors import SemstanError, whole

if TYPE_CHECKING:
    from semstan.api.fit import Fit

FEWEST_REPLICATES = 20


def thinned(fit: "Fit", count: int) -> list[tuple[Dataset, Floats]]:
    """Each imputed frame with an equal share of about `count` draws (draws × rows), spread evenly over its chains."""
    frames = fit.posterior.values.reshape(fit.frames, -1, fit.posterior.values.shape[-1])
    places = spread(frames.shape[1], min(-(-count // fit.frames), frames.shape[1]))
    return list(zip(fit.model.datasets, frames[:, places], strict=True))


def spread(available: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * available / max(count, 1)).astype(np.intp)


def affordable(draws: int | None, cost: float, budget: float, fewest: int, most: int) -> int:
    """The number of draws that the user asked for, or else as many as the budget pays for."""
    return int(np.clip(budget / cost, fewest, most)) if draws is None else whole("draws", draws, 1)


def enough(count: int, fewest: int, what: str) -> int:
    if count < fewest:
        raise SemstanError(f"{what} needs at least {fewest} draws, not {count}.")
    return count


def generator(fit: "Fit", seed: int | None) -> np.random.Generator:
    """Without a seed of its own a check takes the fit's, in a stream apart from the sampler's."""
    return np.random.default_rng([fit.posterior.seed if seed is None else whole("seed", seed, 0), 1])


def require_posterior(fit: "Fit", what: str, fewest: int = 1) -> None:
    if fit.posterior.prior_only:
        raise SemstanError(f"This fit drew from the priors alone, and {what} needs a posterior. Drop prior_only=True.")
    if (count := fit.posterior.values[..., 0].size // fit.frames) < fewest:
        raise SemstanError(f"This fit has {count} draws, and {what} needs at least {fewest}. Fit again with more.")


def require_rows(fit: "Fit", what: str) -> None:
    if not fit.model.datasets:
        raise SemstanError(f"This model has no data, which are needed for {what}. Pass them after the model.")
    if fit.model.datasets[0].from_moments:
        raise needs_rows(what)


def prior_fit(fit: "Fit", seed: int | None, draws: int) -> "Fit":
    """The same model with about so many draws from its priors."""
    if fit.posterior.prior_only:
        return fit
    start, each = int(generator(fit, seed).integers(2**31)), -(-draws // (2 * fit.frames))
    return fit.model.sample(2, each, seed=start, prior_only=True, progress=False, backend=fit.posterior.backend)
