"""Between the table's values and their coordinates on the basis, which are sampled and have the default priors."""

from collections.abc import Callable, Sequence

import numpy as np

from semstan.analysis.priors.centring import NumericShifts
from semstan.analysis.priors.shrinkage import CrossLoadings
from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.ir.moderation import at_centres
from semstan.ir.prior import Basis
from semstan.ir.shared import Shared, shared
from semstan.ir.table import Node, Spec


def coefficient_coordinates(shared: Shared, values: Floats) -> Floats:
    """The values with coefficients, intercepts, means and thresholds centred and orthogonalized."""
    spec, basis = shared.full, basis_of(shared.full)
    centred = _solved(lambda guess: guess + NumericShifts(shared, basis.means, guess).to_raw(), values)
    for one in basis.combinations:
        for parameters, weight in one.products:
            product = values[..., [spec.holders[parameter][0] for parameter in parameters]].prod(axis=-1, keepdims=True)
            centred[..., spec.holders[one.parameter]] += weight * product
    found = centred.copy()
    for one in basis.combinations:
        terms = (weight * centred[..., spec.holders[other][0]] for other, weight in one.weights)
        found[..., spec.holders[one.parameter]] += np.asarray(sum(terms, one.constant or 0))[..., None]
    return found


def prior_coordinates(shared: Shared, values: Floats) -> Floats:
    """What each row's prior is on: its coordinate if the prior says so, and otherwise its value."""
    return _on_basis(shared, at_centres(shared.full, values))


def _on_basis(shared: Shared, values: Floats) -> Floats:
    on_basis = [row.prior is not None and row.prior.on is not None for row in shared.full.rows]
    if not any(on_basis):
        return values
    return orthogonal_covariances(shared, np.where(on_basis, coefficient_coordinates(shared, values), values))


def from_prior_coordinates(shared: Shared, stated: Floats) -> Floats:
    """The inverse of `prior_coordinates`."""
    raw_covariances = orthogonal_covariances(shared, stated, inverse=True)
    is_covariance = [row.op == "~~" for row in shared.full.rows]
    found = _solved(lambda guess: np.where(is_covariance, guess, _on_basis(shared, guess)), raw_covariances)
    return at_centres(shared.full, found, inverse=True)


def stated_values(shared: Shared, values: Floats) -> Floats:
    """The same, with cross-loadings standardized as their priors have them."""
    return prior_coordinates(shared, values) / CrossLoadings(shared).units(values)


def from_stated_values(shared: Shared, stated: Floats) -> Floats:
    if (cross_loadings := CrossLoadings(shared)).sources:
        stated = stated * cross_loadings.units(from_prior_coordinates(shared, stated))
    return from_prior_coordinates(shared, stated)


def combination_matrix(spec: Spec, parameters: Sequence[int]) -> tuple[Floats, Floats]:
    """The matrix and the constants that give these parameters' orthogonalized values. All inputs must be among them."""
    place = {parameter: index for index, parameter in enumerate(parameters)}
    matrix, constants = np.eye(len(place)), np.zeros(len(place))
    for one in basis_of(spec).combinations:
        constants[place[one.parameter]] = one.constant or 0
        for other, weight in one.weights:
            matrix[place[one.parameter], place[other]] += weight
    return matrix, constants


def effects_matrices(spec: Spec, nodes: Sequence[Node]) -> Floats | None:
    """For each group, what turns a block of growth factors or random effects into the orthogonalized ones, if any."""
    own = [(a, b, weights) for a, b, weights in basis_of(spec).effects if a in nodes]
    matrices = np.tile(np.eye(len(nodes)), (spec.n_groups, 1, 1))
    for a, b, weights in own:
        matrices[:, nodes.index(Node(*a)), nodes.index(Node(*b))] = weights
    return matrices if own else None


def orthogonalized_effects(spec: Spec) -> set[Node]:
    return {Node(*a) for a, _, _ in basis_of(spec).effects}


def orthogonal_covariances(shared: Shared, values: Floats, inverse: bool = False) -> Floats:
    """With the variances and covariances of the orthogonalized effects in the place of the raw ones, or back."""
    effects = [Node(*node) for a, b, _ in basis_of(shared.full).effects for node in (a, b)]
    nodes = list(dict.fromkeys(each for node in effects for each in (node, *shared.system[node].covariances)))
    matrices = effects_matrices(shared.full, nodes)
    if matrices is None:
        return values
    changed = np.array([node in orthogonalized_effects(shared.full) for node in nodes])
    found = values.copy()
    for group, matrix in enumerate(np.linalg.inv(matrices) if inverse else matrices):
        cells = shared.covariance_rows(nodes, group)
        cov = matrix @ np.where(cells < 0, 0.0, values[..., cells]) @ matrix.T
        written = (cells >= 0) & (changed[:, None] | changed)
        found[..., cells[written]] = cov[..., written]
    return found


def basis_of(spec: Spec) -> Basis:
    return spec.basis or Basis()


def _solved(function: Callable[[Floats], Floats], target: Floats) -> Floats:
    """Where a unit triangular function takes a value. Each step settles at least one more coordinate."""
    guess = target
    for _ in range(target.shape[-1]):
        miss = target - function(guess)
        guess = guess + miss
        if not (np.abs(miss) > 1e-11 * np.abs(guess).max(axis=-1, keepdims=True)).any():
            break
    return guess


def plausible_starts(spec: Spec, starts: Floats, typical: Typical) -> Floats:
    """Starting values that are plausible on the basis too.

    Far from the origin, raw effects correlate almost perfectly, and a rough guess at that is extreme on the basis.
    The orthogonalized effects then start uncorrelated, unless the user gave them starts.
    """
    effects, structure = orthogonalized_effects(spec), shared(spec)
    own = np.array([r.op == "~~" and not effects.isdisjoint({r.outcome, Node(r.rhs, r.level)}) for r in spec.rows])
    variances = own & [row.is_variance for row in spec.rows]
    found = orthogonal_covariances(structure, starts)
    if not (found > typical.units)[variances].any() or any(spec.rows[i].start is not None for i in np.flatnonzero(own)):
        return starts
    found = np.where(own, 0.0, found) + variances * np.minimum(np.minimum(found, starts), typical.units / 2)
    return orthogonal_covariances(structure, found, inverse=True)
