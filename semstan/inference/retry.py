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
NEARLY_ENOUGH = 0.7  # of the least ESS; chains of twice the length then have some to spare
DOUBLED = "A first run had a little too few effective draws, so the chains went on, and were thinned to their length."
STILL_SLOW = "The chains had still not mixed enough, so they went on, and were thinned to their length."
MANY_DIVERGENT = 0.002  # of the transitions
LONGEST = 5  # times the first run, unless the model is so small that more is within the allowance
# What all runs together may cost with more than one retry, in the unit of correction/cost.py: 12 s of one core.
ALLOWANCE = 4e9
MODES_APART = 1.3  # an R-hat above which chains never or hardly ever change modes
ACCEPTS = (0.97, 0.99, 0.998)
DEARER = 2.0  # the gradients of a transition at the next higher of those, roughly


class Retry(NamedTuple):
    """A higher target_accept, if any; how many times longer to run; and the sentence that tells the user.

    A retry that `extends` keeps the last run, and lets its chains go on as they were. It is `affordable` if it is
    expected to succeed within the allowance.
    """

    accept: float | None
    longer: int
    note: str
    extends: bool = False
    affordable: bool = False


class Effort(NamedTuple):
    """Of the last run: its target_accept unless the user set it, and for how many like it the allowance has `room`.

    The `first` run may have been `doubled` already.
    """

    accept: float | None
    room: float
    first: bool
    doubled: bool = False


def retry_for(values: Floats | None, diverging: Floats, effort: Effort) -> Retry | None:
    """The retry that a run needs, if any. `values` are the free parameters' draws, or None to ignore mixing."""
    r_hat, effective = 1.0, np.inf
    if values is not None and diverging.size >= JUDGED_FROM:
        found = convergence(_most_doubtful(values))
        r_hat = np.nanmax(found.r_hat, initial=1)
        effective = np.nanmin([found.ess_bulk, found.ess_tail], initial=np.inf)
    slow, count = r_hat > R_HAT_LIMIT or effective < ESS_FLOOR, int(diverging.sum())
    higher = [] if effort.accept is None else [accept for accept in ACCEPTS if accept > effort.accept]
    diverged = bool(count and higher)
    if not slow and not diverged:
        return None
    if not diverged and not effort.first:
        affordable = not count and _shortest(effective) <= effort.room
        return Retry(None, 2, STILL_SLOW, extends=True, affordable=affordable)
    if not diverged and effective >= ESS_FLOOR and r_hat < NEAR_MISS:
        return Retry(None, 2, EXTENDED, extends=True)
    if not (count or effort.doubled) and effective >= NEARLY_ENOUGH * ESS_FLOOR and r_hat < NEAR_MISS:
        return Retry(None, 2, DOUBLED, extends=True)

    # Smaller steps reach corners that the first run missed, and mix more slowly for it. With room, chains can go on.
    is_tight = effective < 4 * ESS_FLOOR and effort.room < 2 * DEARER
    longer = _longer(effective, effort) if slow or (effort.first and is_tight) else 1
    many = diverging.mean() > MANY_DIVERGENT
    affordable = DEARER * max(longer, _shortest(effective)) <= effort.room
    accept = higher[0] if diverged else None
    if many or affordable:  # even if none diverged, one of a longer run's transitions may
        accept = next((accept for accept in higher if accept > ACCEPTS[0]), None)
    note = _note(count if diverged else 0, slow, accept, longer, effort.first)
    return Retry(accept, longer, note, affordable=affordable and not many)


def _shortest(effective: float) -> float:
    """The least length that could do, as a multiple of a run with this ESS."""
    return max(1.0, ESS_FLOOR / effective)


def _longer(effective: float, effort: Effort) -> int:
    """Enough for three times the least ESS, if that leaves half of the room for going on."""
    most = float(LONGEST)
    if DEARER * _shortest(effective) <= effort.room:
        most = max(LONGEST if effort.first else 2, _shortest(effective), effort.room / (2 * DEARER))
    return int(np.clip(np.ceil(3 * ESS_FLOOR / effective), 2, most))


def _note(divergences: int, slow: bool, accept: float | None, longer: int, first: bool) -> str:
    reasons, changes = [], ["a metric learnt from its draws"]
    if divergences:
        reasons.append(f"had {counted(divergences, 'divergent transition')}")
    if slow:
        reasons.append("mixed slowly")
    if accept:
        changes.append(f"target_accept={accept}")
    if longer > 1:
        changes.append(f"chains {longer} times as long, thinned to the same number of draws")
    run = "A first run" if first else "That run"
    return f"{run} {' and '.join(reasons)}, so it was repeated with {', '.join(changes)}."


def stay_apart(values: Floats) -> bool:
    return bool(np.nanmax(convergence(_most_doubtful(values)).r_hat, initial=1) > MODES_APART)


def failure_note(error: Exception) -> str:
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return f"Another run was tried and failed ({cause}), so these are the draws of the one before."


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
