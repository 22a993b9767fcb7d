"""The model's starting values, as far as an edited program's parameters and bounds admit them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from semstan.arrays import Floats
from semstan.engines.interface import EngineError, Explorer
from semstan.errors import SemstanError
from semstan.inference.inits import Inits
from semstan.inference.target import Target
from semstan.inference.untuned import ATTEMPTS, RADIUS

MOST_TRIED_SINGLY = 50  # elements of a parameter


def nearest(engine: Explorer, wanted: Mapping[str, Floats], otherwise: Floats) -> Floats:
    """The point with the wanted values. What has none, or one out of bounds, stays as it is at `otherwise`."""
    point = otherwise
    usable = {n: wanted[n] for n, shape in engine.parameters.items() if n in wanted and np.shape(wanted[n]) == shape}

    def moved(values: Mapping[str, Floats]) -> bool:
        nonlocal point
        with suppress(EngineError):
            if np.isfinite(found := engine.unconstrain(engine.constrain(point) | dict(values))).all():
                point = found
                return True
        return False

    for name, value in ({} if moved(usable) else usable).items():
        if not moved({name: value}) and 1 < np.size(value) <= MOST_TRIED_SINGLY:
            for index in np.ndindex(np.shape(value)):
                mixed = engine.constrain(point)[name].copy()
                mixed[index] = np.asarray(value)[index]
                moved({name: mixed})
    return point


def first_point(engine: Explorer, wanted: Mapping[str, Floats]) -> Floats:
    """A point with a density. Other parameters start at 0 on the unconstrained scale, or else at random."""
    if not engine.dimension:
        raise SemstanError("The edited program has no parameters left, so there is nothing to sample.")
    rng, has_density = np.random.default_rng(0), False
    for attempt in range(ATTEMPTS):
        point = rng.uniform(-RADIUS, RADIUS, engine.dimension) if attempt else np.zeros(engine.dimension)
        if attempt < ATTEMPTS // 2:  # after that, the model's own starts are the suspects
            point = nearest(engine, wanted, point)
        if np.isfinite(engine.log_density_gradient(point)[0]):
            has_density = True
            if not np.isnan(engine.constrain(point)[next(iter(engine.parameters))]).any():
                return point
    if has_density:
        raise SemstanError(
            "Stan can't compute the edited program's generated quantities. Check that each _rng function gets valid "
            "arguments, such as a positive SD, and that each quantity lies within its declared bounds."
        )
    raise SemstanError(
        f"The edited program has no density at the model's starting values, nor at {ATTEMPTS - 1} other points. "
        "Check that each distribution's arguments are valid, that the data lie in its range, and that each parameter "
        "has the bounds that its prior needs, as in real<lower=0> sigma."
    )


def checked_for(inits: Sequence[Inits], target: Target, starts: Floats) -> Target:
    """The target, if it can take the user's inits: the model's own starts give way to an edit, but those must not."""
    spec = target.program.parameters.spec
    for own in inits if target.edited else ():
        wanted = own.over(spec, starts)
        with suppress(EngineError, np.linalg.LinAlgError):  # the chains say what is wrong with these
            taken = np.isclose(target.values(target.point(wanted)), wanted)
            for number in (number for number in own.values if not taken[spec.holders[number][0]]):
                raise SemstanError(
                    f"The edited program does not admit the start of {spec.row_name(spec.row_of(number))}: it lies "
                    "out of bounds there, or is no longer a parameter."
                )
    return target
