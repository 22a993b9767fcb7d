"""Why chains disagree: they sit in mirror modes, never moved, or stayed far below the others."""

from collections.abc import Iterator, Sequence

import numpy as np

from semstan.analysis.signs import orientation, reflections
from semstan.arrays import Flags, Floats
from semstan.errors import abridged
from semstan.inference.posterior import Posterior
from semstan.ir.table import Spec

RARE = 0.01  # of a chain's draws: an excursion that does not count as a visit to the other sign
FAR_BELOW = 3.0  # SDs of the best chain's log density
MOST_NAMED = 8


def mirror_modes(spec: Spec, values: Floats) -> Iterator[str]:
    """For draws that were not turned to one orientation."""
    found = False
    for latents, anchor, negative in _orientations(spec, values):
        kinds = {"positive": negative <= RARE, "negative": negative >= 1 - RARE}
        if not any(chains.all() for chains in kinds.values()):
            kinds["now one, now the other"] = (negative > RARE) & (negative < 1 - RARE)
            sides = "; ".join(f"{kind} in {_chains(chains)}" for kind, chains in kinds.items() if chains.any())
            yield f"The chains sit in mirror modes of {latents}: {anchor} is {sides}."
            found = True
    if found:
        yield (
            "Mirror images fit equally well, so more draws won't help, and their average means nothing. Start every "
            'chain on one side, as with inits={"loadings": 1}, bound a loading with lower(0)*, or let semstan turn '
            "the draws, which it does unless tuned=False or orient=False."
        )


def mirrored(spec: Spec, values: Floats) -> Iterator[str]:
    """Where the chains agree, but on the orientation that is not the usual one."""
    for latents, anchor, negative in _orientations(spec, values):
        if (negative >= 1 - RARE).all():
            yield f"Every chain found the mirror image of {latents} in which {anchor} is negative. It fits as well."


def stuck_chains(spec: Spec, posterior: Posterior, frames: int) -> Iterator[str]:
    values = posterior.values
    still = (values == values[:, :1]).all(axis=(1, 2))
    if still.any():
        yield f"No draw differs from the first in {_chains(still)}: the step size is too large. Raise warmup=."
    if "lp" not in posterior.sample_stats or still.all():
        return
    lp = posterior.sample_stats["lp"]
    height = np.where(still, -np.inf, np.median(lp, axis=1))
    for own in np.split(np.arange(len(lp)), frames):  # imputed frames have different densities
        best = own[np.argmax(height[own])]
        gaps = np.where(np.isin(np.arange(len(lp)), own) & ~still, np.median(lp[best]) - np.median(lp, axis=1), 0)
        if (low := gaps > FAR_BELOW * lp[best].std()).any():
            yield (
                f"The sampler failed in {_chains(low)}, where the log density is at least {gaps[low].min():,.0f} below "
                f"that of chain {best}{_opposite_loadings(spec, values, low, best)}. Such a chain is still on its way "
                "or stuck in a local mode. Try inits=, a longer warmup= or another seed=."
            )


def _orientations(spec: Spec, values: Floats) -> Iterator[tuple[str, str, Floats]]:
    """For each reflection its latents, its anchor, and each chain's share of draws with the anchor's sign turned."""
    turns = reflections(spec)
    for turn in turns:
        agreeing = values * np.sign(values[..., [turn.anchor]])
        (signs,) = orientation(spec, [turn], values, np.median(agreeing, axis=(0, 1)))
        if not spec.rows[turn.anchor].hidden:
            latents = " and ".join(dict.fromkeys(node.name for _, node in turn.latents))
            yield latents, spec.row_name(spec.rows[turn.anchor]), (signs < 0).mean(axis=1)


def _opposite_loadings(spec: Spec, values: Floats, low: Flags, best: int) -> str:
    """A marker or a bound makes the mirror image fit worse, yet it may remain as a local mode."""
    medians = np.median(values, axis=1)
    factors: dict[str, list[int]] = {}
    for index, row in enumerate(spec.rows):
        if row.op == "=~" and row.free and not row.hidden:
            factors.setdefault(row.lhs, []).append(index)
    turned = [name for name, rows in factors.items() if (medians[low][:, rows] @ medians[best, rows] < 0).any()]
    return f", and loadings on {abridged(turned, MOST_NAMED)} have the opposite sign" if turned else ""


def _chains(flags: Flags) -> str:
    numbers: Sequence[str] = [str(number) for number in np.flatnonzero(flags)]
    return f"chain{'s' if len(numbers) > 1 else ''} {abridged(numbers, MOST_NAMED)}"
