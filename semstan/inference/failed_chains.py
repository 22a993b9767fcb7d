"""Why chains disagree: they sit in mirror modes, never moved, or stayed far below the others."""

from collections.abc import Iterator

import numpy as np

from semstan.analysis.signs import orientation, reflections
from semstan.arrays import Flags, Floats
from semstan.errors import abridged
from semstan.inference.posterior import Posterior
from semstan.ir.grouping import grouped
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
    """For chains that are far apart."""
    values = posterior.values
    still = (values == values[:, :1]).all(axis=(1, 2))
    if still.any():
        yield f"No draw differs from the first in {_chains(still)}: the step size is too large. Raise warmup=."
    turned = [] if posterior.prior_only else list(_turned_factors(spec, values, ~still))
    if found := [*turned, *_low_chains(posterior, frames, ~still)]:
        yield from found
        start = 'inits={"loadings": 1}' if turned else "inits="
        yield f"A chain is stuck in a local mode, or still on its way. Try {start}, a longer warmup= or another seed=."


def _low_chains(posterior: Posterior, frames: int, moving: Flags) -> Iterator[str]:
    if "lp" not in posterior.sample_stats:
        return
    lp, frame = posterior.sample_stats["lp"], np.arange(len(moving)) // (len(moving) // frames)
    height = np.median(lp, axis=1)
    for own in (moving & (frame == number) for number in np.unique(frame[moving])):  # each has its own density
        best = int(np.argmax(np.where(own, height, -np.inf)))
        if (low := own & (height[best] - height > FAR_BELOW * lp[best].std())).any():
            gap = f"the log density is at least {height[best] - height[low].max():,.0f} below that of chain {best}"
            if posterior.latents:  # then the density is highest in a funnel's neck, so the best may be the one at fault
                yield f"The sampler failed: in {_chains(low)} {gap}, so they can't all be right."
            else:
                yield f"The sampler failed in {_chains(low)}, where {gap}."


def _turned_factors(spec: Spec, values: Floats, moving: Flags) -> Iterator[str]:
    """A marker or a bound makes a factor's mirror image fit worse, yet that may remain as a local mode."""
    open_signs = {index for turn in reflections(spec) for index in turn.rows}
    free = [(index, row) for index, row in enumerate(spec.rows) if row.op == "=~" and row.free and not row.hidden]
    free = [(index, row) for index, row in free if not row.shrunk]
    factors = grouped(((row.lhs, row.group, row.level), index) for index, row in free if index not in open_signs)
    lower, upper = np.quantile(values, (RARE, 1 - RARE), axis=1)
    for (name, *_), rows in factors.items():
        positive, negative = (lower[:, rows] > 0) & moving[:, None], (upper[:, rows] < 0) & moving[:, None]
        if (split := positive.any(axis=0) & negative.any(axis=0)).any():
            at = int(np.argmax(split))
            yield (
                f"The chains sit in modes that nearly mirror {name}: {spec.row_name(spec.rows[rows[at]])} is positive "
                f"in {_chains(positive[:, at])}; negative in {_chains(negative[:, at])}."
            )


def _orientations(spec: Spec, values: Floats) -> Iterator[tuple[str, str, Floats]]:
    """For each reflection its latents, its anchor, and each chain's share of draws with the anchor's sign turned."""
    for turn in reflections(spec):
        agreeing = values * np.sign(values[..., [turn.anchor]])
        (signs,) = orientation(spec, [turn], values, np.median(agreeing, axis=(0, 1)))
        if not spec.rows[turn.anchor].hidden:
            latents = " and ".join(dict.fromkeys(node.name for _, node in turn.latents))
            yield latents, spec.row_name(spec.rows[turn.anchor]), (signs < 0).mean(axis=1)


def _chains(flags: Flags) -> str:
    numbers = [str(number) for number in np.flatnonzero(flags)]
    return f"chain{'s' if len(numbers) > 1 else ''} {abridged(numbers, MOST_NAMED)}"
