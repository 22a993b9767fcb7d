"""Starting values from the sample moments, near enough to the posterior's main mode for an optimizer to find it."""

from dataclasses import replace

import numpy as np

from semstan.analysis.scales import predictor_scales, row_units, variable_scales
from semstan.analysis.starts.latents import place_latents
from semstan.analysis.starts.locations import estimate_locations, with_rising_thresholds
from semstan.analysis.starts.moments import standardized_moments
from semstan.analysis.starts.regressions import (
    damp_feedback,
    estimate_coefficients,
    estimate_residuals,
    made_positive_definite,
    shape_curves,
)
from semstan.analysis.starts.restrictions import Restrictions
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec


def start_values(spec: Spec, dataset: Dataset | None) -> Floats:
    """A value for each row that meets all the model's restrictions, and changes with the data's units as it should."""
    spec = _with_similar_tied(spec)
    scales = variable_scales(spec, dataset)
    restrictions = Restrictions(spec, row_units(spec, scales, predictor_scales(spec, dataset)))
    parts = standardized_moments(spec, dataset, scales)
    shape_curves(spec, parts, restrictions.given)
    place_latents(spec, parts, restrictions)

    values = np.where(np.isnan(restrictions.given), _neutral(spec, restrictions.units), restrictions.given)
    for moments in parts:
        estimate_coefficients(moments, restrictions.given, values)
        damp_feedback(moments, restrictions, values)
    # A random coefficient's row is 0 in the end, but holds the average coefficient while the rest is worked out.
    random = [index for index, row in enumerate(spec.rows) if row.random is not None]
    averages = values[random]

    values = restrictions.apply(values)
    values[random] = averages
    for moments in parts:
        estimate_residuals(spec, moments, values)
    values = made_positive_definite(spec, parts, restrictions, restrictions.apply(values))

    values[random] = averages
    return with_rising_thresholds(parts, restrictions, estimate_locations(spec, parts, restrictions, values))


def _neutral(spec: Spec, units: Floats) -> Floats:
    extras = [spec.family(row.lhs).extra_start if row.is_extra else 0.0 for row in spec.rows]
    return np.where([row.is_variance for row in spec.rows], units / 2, extras)


def _with_similar_tied(spec: Spec) -> Spec:
    """Parameters that a prior holds close together start equal, unless each has restrictions of its own."""
    if not spec.similar:
        return spec
    restricted = {
        row.parameter for row in spec.rows if row.start is not None or np.isfinite([row.lower, row.upper]).any()
    }
    restricted |= spec.constrained
    sets = [similar for similar in spec.similar if restricted.isdisjoint(similar.parameters)]
    first: dict[int | None, int] = {each: similar.parameters[0] for similar in sets for each in similar.parameters}
    rows = tuple(replace(row, parameter=first[row.parameter]) if row.parameter in first else row for row in spec.rows)
    return replace(spec, rows=rows, similar=tuple(similar for similar in spec.similar if similar not in sets))
