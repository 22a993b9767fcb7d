"""Two-valued covariates that predict at both levels, and have missing values.

Such a covariate is the sum of two normal parts, complete or not, so it has no logit model. Its missing values are
then scored as normal too, which can bias its effect once they are many beside its rarer value.
"""

from collections.abc import Iterator

import numpy as np

from semstan.data.categorical import is_two_valued
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.table import Spec

MOST_MISSING = 0.1  # for each row that has the rarer value


def split_binary_notes(spec: Spec, dataset: Dataset) -> Iterator[str]:
    """Refuses those with too many missing values. `spec` is as the user wrote it."""
    modelled = dict.fromkeys(row.lhs for row in spec.rows if row.hidden and row.free and row.is_variance)
    for name in (name for name in modelled if spec.is_split(name) and is_two_valued(dataset, name)):
        column = dataset.column(name)
        missing = int(np.isnan(column).sum())
        if missing > MOST_MISSING * np.unique(column[~np.isnan(column)], return_counts=True)[1].min():
            raise SemstanError(
                f"{name} has two values and predicts at both levels, which splits it into normal parts. Its "
                f"{missing:,} missing values are too many to treat as normal. Keep it at the within level, and give "
                "the between level a column of its cluster means instead. Or pass a list of imputed frames as the "
                'data, or use missing="listwise".'
            )
        if missing:
            yield f"{name} is split into normal parts at the two levels, so its few missing values count as normal."
