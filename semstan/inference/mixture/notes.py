"""What the user is told of the search for modes."""

from collections.abc import Iterator, Sequence

import numpy as np

from semstan.errors import counted
from semstan.inference.found import Search
from semstan.inference.mode import Mode
from semstan.inference.target import Target
from semstan.ir.table import ROW_LEVEL
from semstan.numerics.classes import class_sizes

UNSEARCHED = (
    "With classes of rows inside clusters there is no search for modes: the chains started from k-means, and a better "
    "mode may exist. Compare a few seeds."
)


def search_notes(search: Search, target: Target, modes: Sequence[Mode], chains: int, summary: bool) -> list[str]:
    """`chains` is the number that start at modes. Of imputed frames only the first gives a `summary`."""
    return [*([_summary(search, target, modes)] if summary else []), *_warnings(search, target, modes, chains)]


def _summary(search: Search, target: Target, modes: Sequence[Mode]) -> str:
    if not search.finished:
        return UNSEARCHED
    level = target.program.parameters.spec.class_level
    part = f" on {search.units:,} of the {'rows' if level == ROW_LEVEL else 'clusters'}" if search.units else ""
    made = f"The search for modes made {counted(search.starts, 'start')}{part}"
    if search.rough:
        return f"{made}. With sampled latent variables it ranks them only roughly, so compare a few seeds."
    found = _found(search, modes)
    return f"{made} and ran {search.finished} to the end, of which {found} found the best mode."


def _warnings(search: Search, target: Target, modes: Sequence[Mode], chains: int) -> Iterator[str]:
    if not search.rough and _found(search, modes) == 1:
        yield f"Only one start found the best mode, so a better one may exist. Try starts={5 * max(search.starts, 20)}."
    if len(modes) > 1 and target.dataset is not None:
        values = target.values(np.array([mode.point for mode in modes]))
        sizes = -np.sort(-class_sizes(target.program.parameters.spec, values, target.dataset))
        each = (
            f"classes of {', '.join(f'{size:.0%}' for size in own)} ({_mass(mode, modes[0])}found by "
            f"{counted(mode.starts, 'start')})"
            for mode, own in zip(modes, sizes, strict=True)
        )
        started = (
            "Chains were started in each." if chains >= len(modes) else "Some had no chain, which R-hat can't show."
        )
        yield (
            f"The posterior has {len(modes)} rival modes, which divide the data differently: {'; '.join(each)}. "
            f"{started} Unless they move between the modes, try another number of classes or more equal parameters."
        )


def _found(search: Search, modes: Sequence[Mode]) -> int:
    return (modes[0].starts if modes else 0) or search.modes[0].starts


def _mass(mode: Mode, best: Mode) -> str:
    return "" if mode is best else f"{np.exp(mode.log_mass - best.log_mass):.2g} times the first one's mass, "
