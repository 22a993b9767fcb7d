"""What to change when a run fails its diagnostics."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.errors import counted
from semstan.inference.convergence import convergence
from semstan.inference.diagnostics import ESS_FLOOR, R_HAT_LIMIT

JUDGED_FROM = 2000  # draws in all; fewer can't be expected to meet the limits on R-hat and ESS
NEAR_MISS = 1.02  # an R-hat that the largest of many parameters reaches by chance
EXTENDED = "A first run just missed the limit on R-hat, so the chains went on, and were thinned to their length."
MANY_DIVERGENT = 0.002  # of the transitions
LONGEST = 5  # times the first run


class Retry(NamedTuple):
    """A higher target_accept, if any; how many times longer to run; and the sentence that tells the user.

    A retry that `extends` keeps the first run, and lets its chains go on as they were.
    """

    accept: float | None
    longer: int
    note: str
    extends: bool = False


def retry_for(values: Floats | None, diverging: Floats, may_raise_accept: bool) -> Retry | None:
    """The retry that a run needs, if any. `values` are the free parameters' draws, or None to ignore mixing."""
    reasons, changes = [], ["a metric learnt from its draws"]
    accept, longer = None, 1
    if may_raise_accept and (count := int(diverging.sum())):
        accept = 0.99 if diverging.mean() > MANY_DIVERGENT else 0.97
        reasons.append(f"had {counted(count, 'divergent transition')}")
        changes.append(f"target_accept={accept}")
    if values is not None and diverging.size >= JUDGED_FROM:
        found = convergence(_most_doubtful(values))
        effective = np.nanmin([found.ess_bulk, found.ess_tail], initial=np.inf)
        slow = np.nanmax(found.r_hat, initial=1) > R_HAT_LIMIT or effective < ESS_FLOOR
        if slow and not reasons and effective >= ESS_FLOOR and np.nanmax(found.r_hat) < NEAR_MISS:
            return Retry(None, 2, EXTENDED, extends=True)
        if slow:
            reasons.append("mixed slowly")
        # Smaller steps reach corners that the first run missed, and mix more slowly for it.
        if slow or (accept and effective < 4 * ESS_FLOOR):
            longer = int(np.clip(np.ceil(3 * ESS_FLOOR / effective), 2, LONGEST))
            changes.append(f"chains {longer} times as long, thinned to the same number of draws")
    note = f"A first run {' and '.join(reasons)}, so it was repeated with {', '.join(changes)}."
    return Retry(accept, longer, note) if reasons else None


def failure_note(error: Exception) -> str:
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return f"A second run was tried and failed ({cause}), so these are the draws of the first."


def _most_doubtful(draws: Floats) -> Floats:
    """The few parameters whose location or spread differs most between segments of the chains.

    R-hat and ESS cost as much as a third of a short fit, and only the worst of them matters here.
    """
    standard = (draws - draws.mean(axis=(0, 1))) / np.maximum(draws.std(axis=(0, 1)), np.finfo(float).tiny)
    chosen: set[int] = set()
    for pieces in (2, min(10, draws.shape[1])):
        for measure in (standard, np.minimum(np.abs(standard), 2.5)):
            means = np.array([piece.mean(axis=1) for piece in np.array_split(measure, pieces, axis=1)])
            chosen |= set(np.argsort(means.var(axis=(0, 1)))[-3:])
    return draws[..., sorted(chosen)]
