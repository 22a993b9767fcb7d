"""The quantities that an edited program has added, as rows of the estimates and by name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.inference.posterior import Posterior
from semstan.ir.constraints import Definition
from semstan.ir.table import Spec

MOST_LISTED = 50  # elements; a longer variable, such as one with a value for each row, is given only by name
TEXT = "(added)"  # stands where a := has its formula
_ELEMENT = re.compile(r"(\w+)\[(\d+(?:,\d+)*)\]")


def with_rows(spec: Spec, posterior: Posterior, asked: Sequence[str] = ()) -> Spec:
    """With a `:=` for each added number that is listed or `asked` for. Its value comes from `find`, not a formula."""
    short = [name for name in posterior.added if name not in unlisted(posterior)]
    known = {one.name for one in spec.definitions}
    names = dict.fromkeys(one for name in (*short, *asked) for one in elements(posterior, name) if one not in known)
    return replace(spec, definitions=(*spec.definitions, *(Definition(name, nan, TEXT) for name in names)))


def unlisted(posterior: Posterior) -> list[str]:
    return [name for name, draws in posterior.added.items() if draws[0, 0].size > MOST_LISTED]


def elements(posterior: Posterior, name: str) -> Iterator[str]:
    """The single numbers that a name stands for, with Stan's indices; none if it was not added."""
    if (draws := find(posterior, name)) is not None:
        for index in np.ndindex(draws.shape[2:]):
            yield f"{name}[{','.join(str(place + 1) for place in index)}]" if index else name.replace(" ", "")


def find(posterior: Posterior, name: str) -> Floats | None:
    """Chain × draw × the shape of a variable, or chain × draw for an element such as `w[2]`."""
    found = _ELEMENT.fullmatch(name.replace(" ", ""))
    if not found or found[1] not in posterior.added:
        return posterior.added.get(name)
    draws, index = posterior.added[found[1]], [int(place) - 1 for place in found[2].split(",")]
    sizes = draws.shape[2:]
    if len(index) != len(sizes) or not all(0 <= place < size for place, size in zip(index, sizes, strict=True)):
        known = f"runs up to {found[1]}[{','.join(map(str, sizes))}], counted from 1" if sizes else "is one number"
        raise SemstanError(f"There is no {name}: {found[1]} {known}.")
    return draws.reshape(*draws.shape[:2], -1)[..., np.ravel_multi_index(index, sizes)]
