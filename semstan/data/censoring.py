"""Censored columns: how much of them is censored, and the refusal of one that is nothing else."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.families import Family
from semstan.ir.text import number_text


def require_uncensored(name: str, family: Family, values: Floats, where: str, remedy: str = "") -> None:
    seen = values[~np.isnan(values)] if family.limits else values[:0]
    if len(seen) and family.side(seen).all():
        remedy = remedy or "Check the limits. If only the side is known, model that as a binary outcome, by ordered=."
        raise SemstanError(
            f"Every value of {name}{where} is censored under {family.text}, so nothing gives its scale. {remedy}"
        )


def censoring_notes(name: str, family: Family, values: Floats) -> Iterator[str]:
    """From the values as they were given. A mistyped limit shows here, as one that none or many lie beyond."""
    seen, parts = values[~np.isnan(values)], []
    for word, side, limit in zip(("lower", "upper"), (-1, 1), family.limits or (), strict=False):
        if np.isfinite(limit):
            count, beyond = (family.side(seen) == side).sum(), (side * seen > side * limit).sum()
            moved = f" ({beyond:,} beyond it, and set to it)" if beyond else ""
            parts.append(f"{f'{count:,}' if count else 'none'} at the {word} limit {number_text(limit)}{moved}")
    if parts:
        yield f"Censored among the {len(seen):,} values of {name}: {' and '.join(parts)}."
