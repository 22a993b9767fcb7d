"""Keys of `priors=` that list several names, and the sets of parameters that a multivariate normal prior is on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import sqrt

from semstan.errors import SemstanError, abridged, counted
from semstan.ir.grouping import grouped
from semstan.ir.prior import Prior
from semstan.language.draft import Draft

_NAME = re.compile(r"(?:`[^`]*`|\[[^]]*\]|\([^)]*\)|[^,])+")  # up to a comma that is not in quotes or brackets


def key_names(key: str) -> list[str]:
    """The names in a key such as "b1, b2" or "y ~ x [a, within], y ~ z [a, within]"."""
    return [re.sub(r"^`([^`]*)`$", r"\1", name.strip()) for name in _NAME.findall(key) if name.strip()]


def key_text(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" if len(key_names(name)) > 1 else name for name in names)


def member_priors(
    draft: Draft, key: str, prior: Prior, rows: list[int], parameters: dict[int, int]
) -> Iterator[tuple[int, Prior]]:
    """Each member's row and prior. The `rows` are one set, or else a set in each group. `parameters` numbers them."""

    def distinct(indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(first[number] for number in dict.fromkeys(parameters[index] for index in indices))

    size, free = len(prior.means), [index for index in rows if index in parameters]
    first = {parameters[index]: index for index in reversed(free)}
    for index in free:
        if draft.rows[index].op == "~~" or draft.rows[index].is_extra:
            kinds = "loadings, regressions, intercepts, means and thresholds"
            raise draft.error(index, f"cannot be under a multi_normal prior, which is for {kinds}.")
    by_group = grouped((draft.rows[index].group, index) for index in free).values()
    sets = [distinct(free)] if len(first) == size else list(dict.fromkeys(map(distinct, by_group)))
    for members in sets:
        if len(members) != size:
            names = abridged([draft.name(index) for index in members], 6)
            raise SemstanError(
                f"The multi_normal prior for {key} has {counted(size, 'mean')}, but is on "
                f"{counted(len(members), 'free parameter')}: {names}."
            )
    for index, count in Counter(index for members in sets for index in members).items():
        if count > 1:
            raise draft.error(
                index,
                f"is shared by groups while others of {key} are not. Give one multi_normal prior for all "
                f"{len(first)} parameters, and name each with its group.",
            )
    for members in sets:
        named = replace(prior, members=tuple(map(draft.name, members)))
        for place, index in enumerate(members):
            yield index, replace(named, arguments=(prior.means[place], sqrt(prior.matrix[place][place])), place=place)
