"""The option `rotation=`: a criterion's name, or a target for the standardized loadings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import isnan
from numbers import Real
from typing import Any

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.exploratory import CRITERIA, TARGET, Exploratory
from semstan.options import Options, Rotation

type Entries = tuple[tuple[float | None, ...], ...]  # items × factors

_FORMS = (
    f'rotation takes {", ".join(CRITERIA)} or a target: the items that each factor is expected to have, as in {{"f1": '
    '["x1", "x2", "x3"], "f2": [...]}, or a table of items by factors, with NaN where nothing is aimed at.'
)


def checked_rotation(value: Any) -> Rotation:
    if isinstance(value, str):
        if value not in CRITERIA:
            raise SemstanError(f"There is no rotation called {value}.{did_you_mean(value, CRITERIA)} Here {_FORMS}")
        return value
    if hasattr(value, "columns") and hasattr(value, "to_dict"):  # a data frame
        value = value.to_dict() if all(isinstance(item, str) for item in value.index) else value.to_numpy()
    if isinstance(value, Mapping) and value:
        return {str(factor): _column(own) for factor, own in value.items()}
    if rows := tuple(tuple(map(_entry, _listed(row))) for row in _listed(value)):
        return rows
    raise SemstanError(f"The option {_FORMS}")


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise SemstanError(f"The option {_FORMS}")
    return list(value)


def _column(value: Any) -> Sequence[str] | Mapping[str, float | None]:
    if isinstance(value, Mapping):
        return {str(item): _entry(aim) for item, aim in value.items()}
    if not all(isinstance(item, str) for item in _listed(value)):
        raise SemstanError(f"The option {_FORMS}")
    return tuple(map(str, value))


def _entry(value: Any) -> float | None:
    if value is None or str(value) == "<NA>" or (isinstance(value, Real) and isnan(value)):
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or abs(float(value)) > 1:
        raise SemstanError(f"A target holds standardized loadings between -1 and 1, or NaN, and not {value!r}.")
    return float(value)


def is_orthogonal(options: Options) -> bool:
    return options.orthogonal or options.rotation == "varimax"


def with_criteria(blocks: list[Exploratory], rotation: Rotation | None) -> tuple[Exploratory, ...]:
    """A block that a target doesn't mention keeps the default criterion."""
    if rotation is None:
        return tuple(blocks)
    if not blocks:
        raise SemstanError('rotation= needs an exploratory block, as in efa("b")*f1 + efa("b")*f2 =~ x1 + x2 + ...')
    if isinstance(rotation, str):
        return tuple(replace(block, rotation=rotation) for block in blocks)
    if not isinstance(rotation, Mapping):
        return tuple(_aimed(block, tuple(map(tuple, rotation))) for block in blocks)
    for factor, items in rotation.items():
        if not (own := [block for block in blocks if factor in block.factors]):
            hint = did_you_mean(factor, [name for block in blocks for name in block.factors])
            raise SemstanError(f"The target names {factor}, which is not a factor of an efa() block.{hint}")
        known = [item for block in own for item in block.items]
        for item in (item for item in items if item not in known):
            raise SemstanError(f"The target names {item}, which is no item of {factor}.{did_you_mean(item, known)}")
    return tuple(_aimed(one, _entries(one, rotation)) if rotation.keys() & one.factors else one for one in blocks)


def _entries(block: Exploratory, columns: Mapping[str, Sequence[str] | Mapping[str, float | None]]) -> Entries:
    def entry(item: str, factor: str) -> float | None:
        own = columns.get(factor, {})
        return own.get(item) if isinstance(own, Mapping) else None if item in own else 0.0

    return tuple(tuple(entry(item, factor) for factor in block.factors) for item in block.items)


def _aimed(block: Exploratory, target: Entries) -> Exploratory:
    count = len(block.factors)
    if len(target) != len(block.items) or any(len(row) != count for row in target):
        raise SemstanError(
            f"The target must have a row for each of the {len(block.items)} items of the block {block.name}, and a "
            f"column for each of its {count} factors."
        )
    columns = dict(zip(block.factors, zip(*target, strict=True), strict=True))
    aims = {factor: sum(entry is not None for entry in column) for factor, column in columns.items()}
    for place, factor in enumerate(sorted(aims, key=aims.__getitem__)):
        if aims[factor] < (least := count - 1 if block.oblique else place):
            raise SemstanError(
                f"The target aims at {aims[factor]} of the loadings of {factor}, and needs at least {least}."
            )
        for other in (other for other in columns if other != factor and columns[other] == columns[factor]):
            raise SemstanError(f"The target is the same for {factor} and {other}, so it can't tell them apart.")
    return replace(block, rotation=TARGET, target=target)
