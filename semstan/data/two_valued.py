"""Incomplete two-valued covariates that get a normal model in place of a logit one, and how incomplete they may be.

One that is split over levels is a sum of normal parts. And with more than two levels no program sums over categories.
"""

from collections.abc import Iterator

import numpy as np

from semstan.data.categorical import is_two_valued
from semstan.data.coding import dummy_origins
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.table import Spec

MOST_MISSING = 0.1  # for each unit that has the rarer value
# Of all units, for a covariate with linear effects on normal variables. Where this share goes missing by the outcome,
# slopes of up to 1.5 SDs are off by at most 3%, however rare a value is. Listwise deletion shrinks them by 8%.
MOST_MISSING_IF_LINEAR = 0.25
REMEDY = 'a list of imputed frames as the data, or use missing="listwise".'


def two_valued_notes(spec: Spec, dataset: Dataset) -> Iterator[str]:
    """Too many missing values would bias the covariate's effect, and are refused."""
    modelled = dict.fromkeys(row.lhs for row in spec.rows if row.hidden and row.free and row.is_variance)
    normal = [*filter(spec.is_split, modelled), *(spec.covariates if len(spec.levels) > 2 else ())]
    origins, whole = dummy_origins(spec, dataset.dummy_levels), []
    for name in (name for name in normal if not dataset.is_complete(name) and is_two_valued(dataset, name)):
        values = dataset.column(name)[dataset.unit_rows(spec.node(name).level)]
        missing, shown = int(np.isnan(values).sum()), origins[name][0] if name in origins else name
        most = MOST_MISSING * np.unique(values[~np.isnan(values)], return_counts=True)[1].min()
        if spec.is_split(name):
            yield _split_note(spec, name, missing, most)
            continue
        if is_linear := _acts_linearly(spec, name):
            most = MOST_MISSING_IF_LINEAR * len(values)
        if missing > most:
            role = "" if is_linear else " beside a product, a random slope or an outcome that is not normal"
            raise SemstanError(
                f"{shown} is categorical and lacks {missing:,} of its {len(values):,} values. With more than two "
                f"levels they would count as normal, and more than {int(most):,} are too many to treat as "
                f"normal{role}. Pass {REMEDY}"
            )
        whole.append(shown)
    if whole:
        yield (
            f"With more than two levels, the missing categories of {', '.join(dict.fromkeys(whole))} count as normal "
            "values. So few hardly bias a slope."
        )


def _split_note(spec: Spec, name: str, missing: int, most: float) -> str:
    two = len(spec.levels) == 2
    if missing > most:
        raise SemstanError(
            f"{name} has two values and predicts at {'both' if two else 'several'} levels, which splits it into normal "
            f"parts. Its {missing:,} missing values are too many to treat as normal. Keep it at the "
            f"{spec.level_name(spec.node(name).level)} level, and give {'the between' if two else 'each higher'} level "
            f"a column of its cluster means instead. Or pass {REMEDY}"
        )
    levels = "the two" if two else "several"
    return f"{name} is split into normal parts at {levels} levels, so its few missing values count as normal."


def _acts_linearly(spec: Spec, name: str) -> bool:
    """Whether it predicts only normal variables, each by itself and with a coefficient that is not random."""
    rows = (row for row in spec.rows if row.is_coefficient and not row.is_zero and name in row.predictors)
    return all(
        len(row.predictors) == 1
        and not row.random
        and (spec.is_cluster_part(row.outcome) or not (row.lhs in spec.families or row.outcome in spec.distributional))
        for row in rows
    )
