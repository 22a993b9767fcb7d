"""The options that say what a model means and how its program is written."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from semstan.errors import SemstanError
from semstan.ir.nesting import Cluster, entries, id_columns
from semstan.ir.variables import Variables

# A criterion's name, or a target: each factor's items, each factor's aims by item, or a matrix of items by factors.
type Rotation = str | Mapping[str, Sequence[str] | Mapping[str, float | None]] | Sequence[Sequence[float | None]]
type Centre = str | Mapping[str, str]  # "grand" or "cluster", for all predictors or for each
type Weights = str | Mapping[str, str]  # a column, or one for "within" and one for "between"

# The units of a duration, with their lengths in seconds or in months. A bare "m" could be either.
_IN_SECONDS = {
    "ms": 0.001,
    "s|secs?|seconds?": 1,
    "mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86_400,
    "w|weeks?": 604_800,
}
_IN_MONTHS = {"mo|months?": 1, "q|quarters?": 3, "y|years?": 12}


@dataclass(frozen=True)
class Options:
    identification: str = "marker"
    kind: str | None = None  # as "sem", unless the text may be meant as it stands
    orthogonal: bool = False
    group: str | None = None
    group_equal: Sequence[str] = ()
    group_partial: Sequence[str] = ()
    group_similar: Mapping[str, float] = field(default_factory=dict)
    cluster: Cluster | None = None
    ordered: Sequence[str] | bool = ()
    link: str = "probit"
    families: Mapping[str, str] = field(default_factory=dict)
    priors: Mapping[str, str] = field(default_factory=dict)
    missing: str = "model"
    missing_codes: Sequence[float] | Mapping[str, Sequence[float]] | None = None
    auxiliary: Sequence[str] = ()
    form: str = "marginal"
    latent_covariance: str = "cholesky"
    centred: bool | None = None  # how the conditional form writes latents; by default as suits each
    orient: bool = True
    rotation: Rotation | None = None  # of efa() blocks; geomin by default
    cross_loadings: float | str | None = None  # a normal prior's SD on the standardized scale, or "student_t"
    residual_covariances: float | str | None = None  # likewise
    centre: Centre | None = None
    classes: int | None = None
    class_varying: Sequence[str] = ()
    class_equal: Sequence[str] = ()
    weights: Weights | None = None
    strata: str | None = None
    psu: str | None = None
    time: str | None = None
    time_step: float | str | None = None  # in the units of `time`, or a duration such as "2h"

    def id_columns(self, columns: Collection[str]) -> tuple[str, ...]:
        """The column of each level above the rows, in data with these `columns`."""
        return id_columns(self.cluster, columns)

    def id_path(self, spec: Variables, level: int) -> tuple[str, ...]:
        """The columns that together name a unit of a level: its parents', outermost first, and its own."""
        if not spec.level(level).name:
            return entries(self.cluster)
        return tuple(spec.level_name(own) for own in reversed((level, *spec.levels_above(level))))

    @property
    def weight_columns(self) -> Mapping[str, str]:
        """By level. The rows of a single-level model are "within"."""
        return {"within": self.weights} if isinstance(self.weights, str) else self.weights or {}

    @property
    def design_columns(self) -> tuple[str, ...]:
        return tuple(name for name in (*self.weight_columns.values(), self.strata, self.psu) if name is not None)

    @property
    def is_survey(self) -> bool:
        return bool(self.design_columns)


def duration(text: str) -> tuple[float, str]:
    """The length of a `time_step` such as "2h", and whether that is in "seconds" or in "months"."""
    if found := re.fullmatch(r"\s*([0-9]{1,9}\.?[0-9]*|\.[0-9]+)?\s*([a-z]+)\s*", text.lower()):
        for unit, sizes in (("seconds", _IN_SECONDS), ("months", _IN_MONTHS)):
            for size in (size for words, size in sizes.items() if re.fullmatch(words, found[2])):
                if (length := float(found[1] or 1) * size) > 0 and (unit == "seconds" or length % 1 == 0):
                    return length, unit
    raise SemstanError(
        f'time_step takes a positive number, or a duration such as "30min", "2h", "1 day" or "3 months", not {text!r}.'
    )
