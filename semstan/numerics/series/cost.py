"""What the filter costs at one draw, in the units of `numerics/cost.py`."""

from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.series.form import all_forms, form_of
from semstan.numerics.series.likelihood import Series, why_no_filter

OPERATIONS = 40  # on one number of an array, in a unit of cost
# From so many nonlinear effects and persons on, their likelihood is tabulated at so many points for all draws.
TABULATED_EFFECTS, FEWEST_TABULATED, TABULATED_POINTS = 3, 40, 256


def filter_cost(spec: Spec, dataset: Dataset) -> float:
    """At one point for each person."""
    if why_no_filter(spec):
        return smoother_cost(spec, dataset)
    found = 0.0
    for group in (group for group in range(spec.n_groups) if (dataset.group == group).any()):
        series = Series(spec, dataset, group)
        size, width = len(series.form.state), len(series.linear) + 1
        update = width**2 + 3 * size * (width + size) + 15
        each = len(series.form.measured) * update + 2 * size**2 * (2 * size + width)
        found += series.stretches.lengths.sum() * each / OPERATIONS
    return found


def smoother_cost(spec: Spec, dataset: Dataset) -> float:
    """Of the states' moments, or of a draw of them."""
    form = all_forms(spec)[0]
    size = len(form.state)
    return len(dataset) * (len(form.measured) * (12 * size**2 + 40) + 16 * size**3) / OPERATIONS


def tabulated_cost(spec: Spec, dataset: Dataset) -> float | None:
    """Of each person's likelihood at one draw, where it is tabulated."""
    persons, count = dataset.series.max() + 1, dimensions(spec)
    if count < TABULATED_EFFECTS or persons < FEWEST_TABULATED * spec.n_groups:
        return None
    return persons * TABULATED_POINTS * (count + 3) ** 2 / OPERATIONS + filter_cost(spec, dataset)


def dimensions(spec: Spec) -> int:
    """About how many of a person's effects need nodes."""
    return len(form_of(spec).dynamic)
