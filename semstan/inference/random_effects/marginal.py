"""The pseudo-observations that standardize sampled effects, and the parameters' marginal mode, each from the other.

With the effects well standardized, the density's mean over a few typical values of them is close to the marginal
density of the parameters. Unlike the joint density it has no funnel, so Newton's method finds its mode.
"""

from contextlib import suppress
from typing import cast

import numpy as np

from semstan.arrays import Floats
from semstan.engines.interface import EngineError, Explorer
from semstan.inference.mode import Mode, curvature_at, newton, quasi_newton
from semstan.inference.random_effects.persons import STEP, Persons
from semstan.inference.target import Target
from semstan.ir.table import BETWEEN
from semstan.numerics.pseudo_observations import PseudoObservations, effect_priors, linear_likelihood, matched
from semstan.stan.likelihoods.random_effects import RandomEffectsLikelihood

MOST_ROUNDS = 6
NEAR = 1.0  # posterior SDs for each parameter, as a root mean square: a mode that moved less needs no new round
TYPICAL_POINTS = 32
SMALLEST_SHARE = 1e-4
WIDER = 9.0  # times the starting variances
AVERAGED_OVER = 200  # pairs of values of a person's effects, over all persons, as far as there are axes for them


class Averaged(Target):
    """A density of the parameters alone: the mean of a target's over some values of its sampled effects.

    It ends where a variance is far below that at `start`, since rounding makes false peaks there.
    """

    def __init__(self, whole: Target, effects: Floats, start: Floats) -> None:
        self.engine, self.units = cast(Explorer, self), whole.units
        self._whole, self._effects = whole, effects
        self._are_variances = [row.is_variance and row.free for row in whole.program.parameters.spec.rows]
        self._floor = SMALLEST_SHARE * self._variances(start)

    def log_density_gradient(self, q: Floats) -> tuple[float, Floats]:
        if (self._variances(q) > self._floor).all():
            found = [self._whole.engine.log_density_gradient(np.concatenate([q, one])) for one in self._effects]
            density, gradient = (np.mean(parts, axis=0) for parts in zip(*found, strict=True))
            if np.isfinite(density):
                return float(density), gradient[: len(q)]
        return -np.inf, np.zeros(len(q))

    def _variances(self, q: Floats) -> Floats:
        return self._whole.values(np.concatenate([q, self._effects[0]]))[self._are_variances]


def standardized(bare: Target, starts: Floats, rng: np.random.Generator) -> tuple[Target, Mode | None]:
    """From a target without pseudo-observations, one with them; and the marginal mode, if one is found."""
    likelihood = bare.program.likelihood
    assert isinstance(likelihood, RandomEffectsLikelihood) and bare.dataset is not None
    persons = Persons.of(bare, likelihood.order(bare.dataset), rng)
    typical = persons.typical_points(-(-AVERAGED_OVER // len(persons.order)))
    point, target, mode, effects = bare.point(starts)[: len(bare.units)], bare, None, None
    for _ in range(MOST_ROUNDS):
        try:
            at = _widened(bare, starts) if mode is None else point
            found, effects = _pseudo_observations(likelihood, persons, at, effects)
        except np.linalg.LinAlgError:  # a covariance matrix that is singular but for rounding
            return target, None
        target = bare.with_rule(found, 0)
        averaged = Averaged(target, typical, point)
        if not np.isfinite(density := averaged.density(point[None])[0]):
            return target, None
        rough = quasi_newton(averaged, mode or curvature_at(averaged, point, density))
        mode = newton(averaged, rough.point, mode if mode and mode.converged else None)
        moved, point = mode.distance(point), mode.point
        if moved < NEAR * np.sqrt(len(point)) and mode.converged:
            return target, mode
    return target, None


def departures(target: Target, marginal: Mode, rng: np.random.Generator) -> tuple[float, float]:
    """How far the posterior is from normal, along the parameters and along the effects.

    Each is the gradient's relative error, at the median of some typical points.
    """
    own, errors = len(marginal.point), []
    for noise in rng.standard_normal((TYPICAL_POINTS, target.engine.dimension)):
        point = np.r_[marginal.point + marginal.root @ noise[:own], noise[own:]]
        density, gradient = target.engine.log_density_gradient(point)
        error = np.r_[gradient[:own] @ marginal.root, gradient[own:]] + noise
        errors.append([np.mean(part**2) if np.isfinite(density) else np.inf for part in np.split(error, [own])])
    of_parameters, of_effects = np.sqrt(np.median(errors, axis=0))
    return of_parameters, of_effects


def _widened(bare: Target, starts: Floats) -> Floats:
    """The starts with larger variances between persons, so that each person is first met where its own data put it."""
    rows = bare.program.parameters.spec.rows
    factors = [WIDER if row.level == BETWEEN and (row.is_variance or row.is_covariance) else 1 for row in rows]
    with suppress(EngineError, np.linalg.LinAlgError):  # a bound may forbid that
        if np.isfinite(bare.density((point := bare.point(starts * factors))[None])[0]):
            return point[: len(bare.units)]
    return bare.point(starts)[: len(bare.units)]


def _pseudo_observations(
    likelihood: RandomEffectsLikelihood, persons: Persons, point: Floats, start: Floats | None
) -> tuple[PseudoObservations, Floats]:
    """For the parameters at a point, with the sampled effects' posterior means."""
    target, standardizing = persons.target, likelihood.standardizing
    spec, dataset, linear = likelihood.cells.shared.full, target.dataset, standardizing.linear
    assert dataset is not None

    def values_at(points: Floats) -> Floats:
        return target.values(np.pad(points, [(0, 0), (0, target.engine.dimension - len(point))]))

    values, *moved = values_at(np.vstack([point, point + STEP * np.diag(target.units)]))
    prior = effect_priors(spec, values, dataset, standardizing.effects)
    of_sampled = prior.of(slice(len(linear), None))
    posterior = persons.posterior(point, of_sampled, start)
    of_linear = linear_likelihood(spec, values, dataset, linear, standardizing.sampled, posterior.mean)
    precision, information = matched(prior, of_linear, posterior)

    here = standardizing.followed_values(values)
    changes = standardizing.followed_values(np.array(moved)) - here  # coordinates × groups × followed
    slopes = np.zeros((*information.shape, here.shape[-1]))
    if len(coordinates := np.flatnonzero(changes.any(axis=(1, 2)))):
        of_gradient = persons.changes(point, of_sampled, posterior.mean, coordinates)
        groups = dataset.group[dataset.unit_rows(BETWEEN)]
        for group, own in enumerate(changes[coordinates].swapaxes(0, 1)):
            sizes = np.linalg.norm(own, axis=0).clip(np.finfo(float).tiny)
            slopes[groups == group, len(linear) :] = (
                of_gradient[groups == group] @ np.linalg.pinv(own / sizes).T / sizes
            )
        information = information - (slopes * here[groups, None]).sum(axis=-1)
    return PseudoObservations(precision, np.concatenate([information[..., None], slopes], axis=-1)), posterior.mean
