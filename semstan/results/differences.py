"""How far each group departs from the others, in the parameters that `group_similar` holds nearly equal."""

import numpy as np
import pandas as pd

from semstan.errors import SemstanError
from semstan.results.fitted import Fitted
from semstan.results.intervals import labelled, tails
from semstan.results.quantities import place, place_columns
from semstan.results.standardized import standard_unit


def group_differences(fit: Fitted, standardized: bool, prob: float) -> pd.DataFrame:
    """Each group's value less the mean of the others'. All groups share one standardized unit, the mean of theirs."""
    tails(prob)
    spec, keys, draws = fit.spec, list[dict[str, object]](), []
    if not spec.similar:
        raise SemstanError(
            'Differences between groups are for a fit with group_similar=, as in group_similar={"intercepts": 0.1}. '
            "For exact equalities use fit.modifications(), and for other parameters labels and :=."
        )
    for similar in spec.similar:
        places = [spec.holders[number][0] for number in similar.parameters]
        rows, values = [spec.rows[index] for index in places], fit.values()[..., places]
        if standardized:
            values = values * np.mean([standard_unit(spec, row, fit.scales) for row in rows], axis=0)[..., None]
        others = (values.sum(axis=-1, keepdims=True) - values) / (len(rows) - 1)
        keys += [{"lhs": row.lhs, "op": row.op, "rhs": row.rhs} | place(spec, row.group, row.level) for row in rows]
        draws += list(np.moveaxis(values - others, -1, 0))
    table = labelled(keys, draws, prob, ["lhs", "op", "rhs", *place_columns(spec)])
    table["differs"] = (table["lower"] > 0) | (table["upper"] < 0)
    table.attrs["prob"] = prob
    return table
