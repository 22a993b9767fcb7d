"""One point in the middle of a posterior, at which the model fits about as well as it can.

Medians would leave the narrow ridge that collinear predictors give. A mean stays on it, unless it bends, as it does
where an intercept makes up for a loading times a slope times a calendar year. So the intercepts are set afterwards.
"""

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.moments import implied_moments
from semstan.results.checks.directions import completed, independent_rows, jacobian
from semstan.results.checks.draws import evenly_spaced

DRAWS = 200  # that are averaged. Their error hardly matters to an efficient score
ROUNDING = 1e-6  # a singular value of the means' standardized Jacobian that stands for 0


def centre(spec: Spec, dataset: Dataset, draws: Floats) -> Floats:
    """The mean of the inner half of the draws, which long tails don't move, with the same implied means as theirs."""
    spread = draws.std(axis=0)
    distances = np.square((draws - np.median(draws, axis=0)) / np.where(spread > 0, spread, 1)).sum(axis=1)
    inner = draws[distances <= np.median(distances)]
    inner = inner[evenly_spaced(len(inner), min(len(inner), DRAWS))]
    point = completed(spec, inner.mean(axis=0)[None])[0].copy()
    places = np.array([index for index in independent_rows(spec) if spec.rows[index].is_location], np.intp)
    means = _means(spec, dataset, inner)
    if len(places) and (spread[places] > 0).all() and (units := means.std(axis=0)).any():
        units[units <= ROUNDING**2 * np.abs(means).max(axis=0)] = np.inf
        slopes = jacobian(lambda values: _means(spec, dataset, completed(spec, values)), point, places, spread)
        slopes, gap = slopes / units[:, None], (means.mean(axis=0) - _means(spec, dataset, point[None])[0]) / units
        lengths = np.linalg.norm(slopes, axis=0)
        lengths[lengths == 0] = np.inf
        point[places] += np.linalg.lstsq(slopes / lengths, gap, ROUNDING)[0] / lengths
    return completed(spec, point[None])[0]


def _means(spec: Spec, dataset: Dataset, values: Floats) -> Floats:
    """Draws × each outcome's mean in each group, or for an ordinal item that mean less each threshold."""
    means: dict[tuple[int, str], Floats] = {}
    for (group, _), moments in implied_moments(spec, values, dataset, covariances=False).items():
        for node, mean in zip(moments.nodes, moments.mean.T, strict=True):
            if node in spec.parts(node.name):
                means[group, node.name] = means.get((group, node.name), 0) + mean
    rows = ((index, row) for index, row in enumerate(spec.rows) if row.is_threshold)
    items = [means[row.group, row.lhs] - values[:, index] for index, row in rows]
    return np.column_stack([*items, *(mean for (_, name), mean in means.items() if name not in spec.categories)])
