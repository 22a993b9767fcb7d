"""The directions in which a model's free parameters move some function of the table."""

from collections.abc import Callable

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import Spec
from semstan.ir.values import complete
from semstan.numerics.batches import chunks

STEP = 1e-4  # of central differences, in the values' units
NO_EFFECT = 1e-5  # a singular value, in posterior SDs, in which those of identified directions are near 1


def independent_rows(spec: Spec) -> list[int]:
    """A row of each parameter that no constraint sets."""
    return [rows[0] for number, rows in spec.holders.items() if number not in spec.derived]


def completed(spec: Spec, values: Floats) -> Floats:
    """Draws × rows, with ties and constraints restored from the independent rows."""
    parameters = {number: values[:, rows[0]] for number, rows in spec.holders.items()}
    return np.broadcast_to(complete(spec, parameters), values.shape)


def jacobian(function: Callable[[Floats], Floats], values: Floats, places: Ints, sizes: Floats) -> Floats:
    """Results × `places`, of a function from draws × values to draws × results. `sizes` are the values' units."""
    columns = []
    for some in chunks(len(places), len(values), 2**20):
        own = places[some]
        steps = np.zeros((len(own), len(values)))
        steps[np.arange(len(own)), own] = STEP * sizes[own]
        columns.append((function(values + steps) - function(values - steps)) / (2 * STEP * sizes[own, None]))
    return np.concatenate(columns).T if columns else function(values[None]).T[:, :0]


def spanned(columns: Floats) -> Floats:
    """Orthonormal columns with the same span."""
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, sizes > NO_EFFECT]
