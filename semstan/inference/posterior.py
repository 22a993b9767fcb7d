"""What a run of the sampler leaves behind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.planning.plan import Plan


class Change(StrEnum):
    """How far an edited program departs from the model."""

    QUANTITIES = "quantities"  # it has the same posterior, and may compute more from it
    PRIORS = "priors"
    LIKELIHOOD = "likelihood"  # and perhaps the priors too


class Integration(StrEnum):
    """How the program that ran dealt with the latent variables, and what it approximated."""

    EXACT = "exact"
    QUADRATURE = "quadrature"
    PROPAGATION = "propagation"
    SAMPLED = "sampled"
    CORRECTED = "corrected"  # a cheap likelihood, corrected at the mode
    UNWEIGHTED = "unweighted"  # without the sampling weights, which were applied to the draws

    @classmethod
    def of(cls, plan: Plan, corrected: bool = False) -> tuple[str, ...]:
        used = plan.exact, plan.quadrature, plan.sites, plan.sampled, corrected, plan.ignores_weights
        return tuple(way.value for way, is_used in zip(cls, used, strict=True) if is_used)


class WarmupDraws(NamedTuple):
    """The draws before those that count, laid out as a `Posterior` has them."""

    values: Floats
    sample_stats: Mapping[str, Floats]
    latents: Mapping[Node, Floats] = {}
    added: Mapping[str, Floats] = {}


@dataclass(frozen=True, eq=False)
class Posterior:
    """`values` is chain × draw × row of the parameter table; `sample_stats` are chain × draw, under ArviZ's names.

    With imputed frames the chains of each frame follow one another. `mode` holds the rows at the posterior mode on
    the sampler's scale, where one was found. `notes` say what the run did that the user should know. `latents` are
    the conditional form's own draws, chain × draw × row of the data (or cluster). `starts` is chain × row.

    Only a run that is not `tuned` has `warmup_draws`, its `gradients` and `sampling_seconds` (both with the warmup's),
    and `problems` that a tuned run would have mended.

    `edited` is a `Change` if the user's own code ran, and `added` has its new variables: chain × draw × their shape.

    `integration` lists the `Integration`s of the program that ran. It and `thin` are None where they are not known.

    Under a survey design `values` are rescaled to it, and `unscaled` has the draws as they were sampled.
    """

    values: Floats
    sample_stats: Mapping[str, Floats]
    mode: Floats | None
    seed: int
    backend: str
    warmup: int
    seconds: float
    prior_only: bool = False
    notes: tuple[str, ...] = ()
    latents: Mapping[Node, Floats] = field(default_factory=dict)
    starts: Floats | None = None
    tuned: bool = True
    warmup_draws: WarmupDraws | None = None
    gradients: int | None = None
    sampling_seconds: float | None = None
    problems: tuple[str, ...] = ()
    edited: str = ""
    added: Mapping[str, Floats] = field(default_factory=dict)
    thin: int | None = None
    integration: tuple[str, ...] | None = None
    unscaled: Floats | None = None
