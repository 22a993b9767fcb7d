"""Stan as it comes: one run from random starts under Stan's own warmup, with every draw left as Stan made it."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from semstan.arrays import Floats
from semstan.engines.choice import BACKENDS
from semstan.engines.interface import Draws, EngineError, Run
from semstan.engines.progress import progress_bar
from semstan.errors import SemstanError
from semstan.inference.inits import NO_DENSITY, Inits
from semstan.inference.latents import latent_draws
from semstan.inference.posterior import WarmupDraws
from semstan.inference.quadrature_order import OVER_DRAWS, rule_error
from semstan.inference.result import Result
from semstan.inference.settings import Settings
from semstan.inference.target import Target

# Stan's defaults. The starts are drawn here, by Stan's rule, since it does not say where its own chains began.
WARMUP, RADIUS, ATTEMPTS = 1000, 2.0, 100
MOST_VALUES_HELD = 400_000_000  # 3 GB, of which the engines hold more than one copy


def untuned_result(target: Target, settings: Settings, rng: np.random.Generator) -> Result:
    inits = settings.inits or [Inits()] * settings.chains
    points = np.array([_random_start(target, chain, own, rng) for chain, own in enumerate(inits)])
    warmup, thin = WARMUP if settings.warmup is None else settings.warmup, settings.thin
    seed, accept = int(rng.integers(2**31 - 1)), settings.target_accept or Run.target_accept
    # Stan's own thinning would hide the divergences and gradients of the transitions that it drops.
    metric, draws = np.ones(target.engine.dimension), settings.draws * thin
    run = Run(target.starts(points), warmup, draws, seed, metric, True, 1, accept, keep_warmup=True)
    every, seconds = _timed(target, run, settings)
    before, after = every.between(0, warmup).every(thin), every.between(warmup, run.iterations).every(thin)
    values, stats, latents, added = _kept(target, after)
    return Result(
        values,
        stats,
        mode=None,
        latents=latents,
        warmup=warmup,
        notes=[],
        starts=target.values(points),
        warmup_draws=WarmupDraws(*_kept(target, before)) if warmup else None,
        gradients=int(every.sample_stats["n_steps"].sum()),
        seconds=seconds,
        problems=tuple(coarse_rule(target, after)),
        added=added,
    )


def _kept(target: Target, draws: Draws) -> WarmupDraws:
    with np.errstate(over="ignore", invalid="ignore"):  # early draws may lie anywhere
        values = target.program.table_values(draws.variables)
    added = {name: draws.variables[name] for name in target.added}
    return WarmupDraws(values, dict(draws.sample_stats), latent_draws(target, draws.variables), added)


def _random_start(target: Target, chain: int, inits: Inits, rng: np.random.Generator) -> Floats:
    """The first random point, with the user's values put in, at which the density and its gradient are finite."""
    spec = target.program.parameters.spec
    for _ in range(ATTEMPTS):
        point = rng.uniform(-RADIUS, RADIUS, target.engine.dimension)
        with suppress(EngineError, np.linalg.LinAlgError), np.errstate(invalid="ignore", divide="ignore"):
            if inits:
                point = target.moved(point, inits.over(spec, target.values(point)))
            if target.can_start(point):
                return point
    tried = f"Chain {chain} could not start, after {ATTEMPTS} tries with random values."
    if inits:
        raise SemstanError(f"{tried} {NO_DENSITY}")
    raise SemstanError(
        f"{tried} Stan draws them between -{RADIUS:g} and {RADIUS:g} on its unconstrained scale, and the model had no "
        "density at any. Give inits= at which it has one (thresholds in order, small correlations, SDs and slopes of "
        "the data's size), or leave out tuned=False."
    )


def _timed(target: Target, run: Run, settings: Settings) -> tuple[Draws, float]:
    """The run, and its seconds without the time to compile."""
    if (held := settings.chains * run.iterations * sum(map(np.size, run.starts[0].values()))) > MOST_VALUES_HELD:
        raise SemstanError(
            f"With tuned=False Stan returns every transition at once, here {held * 8 / 1e9:.1f} GB. "
            "Ask for fewer chains or draws or less thinning, or leave out tuned=False."
        )
    engine = target.engine if settings.backend == "stanli" else BACKENDS[settings.backend](target.bound)
    with progress_bar(settings.chains * run.iterations, settings.progress) as advance:
        began = time.perf_counter()
        try:
            return engine.sample(run, advance), time.perf_counter() - began
        except EngineError as error:
            raise SemstanError(
                f"{error}\nWith tuned=False nothing is tried again. Try another seed than {settings.seed}, or inits."
            ) from error


def coarse_rule(target: Target, draws: Draws) -> Iterator[str]:
    if target.program.plan.orders and not (error := rule_error(target, draws)) < OVER_DRAWS:
        size = f"varies by {error:.2g}" if np.isfinite(error) else "is unbounded"
        yield (
            f"The quadrature is too coarse where the chains went: with {target.nodes} nodes the log density's error "
            f"{size}, and the limit is {OVER_DRAWS}. Its nodes are data, chosen at the main mode, and tuned=False "
            'does not change them. Give inits near that mode, or use form="conditional".'
        )
