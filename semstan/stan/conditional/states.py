"""The latent states of a series, from standard normals by a normal approximation to their posterior.

Each is taken as a first-order autoregression of its own, given the clusters' latents and the states before it. Its
equation keeps its ordinary density, so the approximation affects speed alone.
"""

from collections.abc import Sequence

from semstan.ir.table import BETWEEN, ROW_LEVEL, Node
from semstan.stan.algebra import ONE, ZERO, applied, total
from semstan.stan.code import Code
from semstan.stan.conditional.measurements import Predictors
from semstan.stan.integration.quadratic import Quadratic
from semstan.stan.templates import macros


def standardized_states(predictors: Predictors, states: Sequence[Node], form: Quadratic) -> dict[Node, Code]:
    """Defines them, and gives each one's Jacobian. `form` is that of the outcomes, in the states' values."""
    values, write, jacobians = predictors.values, macros("conditional/states"), {}
    for place, node in enumerate(states):
        name, prior = values.name(node), predictors.mean(node)
        earlier = {None: ONE} | {other: values.variable(other) for other in states[:place]}
        mean = total(prior.get(other, ZERO) * value for other, value in earlier.items())
        information = total(form.entry(node, other) * value for other, value in earlier.items()) * -1
        sd = values.columns[ROW_LEVEL].varying.sd(node)
        weight, precision = ONE if sd == ONE else applied("inv_square", sd), form.entry(node, node)
        values.sample(values.write.standardized_residual(name, "N"))
        if phi := predictors.persistence(node, longest=1):
            pull, phi = (
                predictors.repeated(own, ROW_LEVEL, BETWEEN) for own in (phi * values.lags.before(node, 1), phi)
            )
            is_first = values.lags.is_first
            mean -= phi * predictors.centre(node)  # which stood in for its last value
            parts = mean + pull * is_first, phi * (ONE - is_first), weight, precision, information
            definition = write.path(name, *(part.nested() if part.is_vector else part.filled("N") for part in parts))
            jacobians[node] = write.path_jacobian(name)
        else:
            definition = write.independent(name, (weight + precision).filled("N"), weight * mean + information)
            jacobians[node] = write.jacobian(name)
        values.define(definition, name)
    return jacobians
