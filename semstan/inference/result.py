"""The chains of one data set, and those of all imputed frames as one posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from semstan.arrays import Floats
from semstan.inference.posterior import Posterior, WarmupDraws
from semstan.inference.settings import Settings
from semstan.ir.table import Node


@dataclass(frozen=True, eq=False)
class Result:
    """One frame's part of a `Posterior`."""

    values: Floats
    sample_stats: Mapping[str, Floats]
    mode: Floats | None
    latents: Mapping[Node, Floats]
    warmup: int
    notes: list[str]
    starts: Floats
    warmup_draws: WarmupDraws | None = None
    gradients: int = 0
    seconds: float = 0.0
    problems: tuple[str, ...] = ()
    added: Mapping[str, Floats] = field(default_factory=dict)
    code: str = ""  # of the program that a tuned run ended with


def pooled(results: Sequence[Result], settings: Settings, seconds: float, notes: Sequence[str] = ()) -> Posterior:
    """`notes` come before those of the results."""
    modes = [result.mode for result in results if result.mode is not None]
    warmups = [result.warmup_draws for result in results if result.warmup_draws]
    values, sample_stats, latents, added = _joined(results)
    return Posterior(
        values=values,
        sample_stats=sample_stats,
        mode=np.mean(modes, axis=0) if modes else None,
        seed=settings.seed,
        backend=settings.backend,
        warmup=max(result.warmup for result in results),
        seconds=seconds,
        prior_only=settings.prior_only,
        notes=tuple(dict.fromkeys([*notes, *(note for result in results for note in result.notes)])),
        latents=latents,
        added=added,
        starts=np.concatenate([result.starts for result in results]),
        tuned=settings.tuned,
        thin=settings.thin,
        warmup_draws=_joined(warmups) if warmups else None,
        gradients=None if settings.tuned else sum(result.gradients for result in results),
        sampling_seconds=None if settings.tuned else sum(result.seconds for result in results),
        problems=tuple(dict.fromkeys(problem for result in results for problem in result.problems)),
    )


def _joined(parts: Sequence[Result | WarmupDraws]) -> WarmupDraws:
    def by_key[K](mappings: list[Mapping[K, Floats]]) -> dict[K, Floats]:
        return {key: np.concatenate([one[key] for one in mappings]) for key in mappings[0]}

    values = np.concatenate([part.values for part in parts])
    stats, latents = by_key([part.sample_stats for part in parts]), by_key([part.latents for part in parts])
    return WarmupDraws(values, stats, latents, by_key([part.added for part in parts]))
