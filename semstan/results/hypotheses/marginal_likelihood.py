"""The marginal likelihood: the density of the outcomes, given the covariates, averaged over the priors."""

from dataclasses import dataclass

import numpy as np

from semstan.analysis.priors.stated import improper_parameters
from semstan.arrays import Floats
from semstan.errors import SemstanError, abridged
from semstan.ir.hidden import auxiliaries, with_covariates_as_outcomes
from semstan.numerics.covariates import covariate_model
from semstan.numerics.unconstrained import Unconstrained
from semstan.results.checks.draws import generator
from semstan.results.fitted import Fitted
from semstan.results.hypotheses.integrals import Log, bridge, importance
from semstan.results.hypotheses.joint import Joint, likelihood
from semstan.results.hypotheses.prior_mass import linked_to, margin, prior_mass

WHAT = "a marginal likelihood"
LARGE_ERROR = 0.2  # beyond it, a few draws carry the estimate, and its standard error is itself too small


@dataclass(frozen=True, repr=False)
class MarginalLikelihood:
    """`log` is its natural log, and `error` the Monte Carlo standard error of that.

    `integration_error` is that of integrating out the latent variables: on the safe side, and 0 where that is exact.
    """

    log: float
    error: float
    integration_error: float
    notes: tuple[str, ...] = ()

    def __float__(self) -> float:
        return self.log

    def __repr__(self) -> str:
        first = f"Log marginal likelihood {self.log:.2f} (Monte Carlo error {self.error:.2g}), by bridge sampling."
        return "\n  ".join([first, *self.notes])


def marginal_likelihood(fit: Fitted, draws: int | None, seed: int | None, converged: bool) -> MarginalLikelihood:
    spec = fit.unrotated.spec
    if names := [spec.row_name(spec.row_of(number)) for number in improper_parameters(spec)]:
        raise SemstanError(
            f"The flat prior of {abridged(names, 6)} is improper, so the model has no marginal likelihood. Give a "
            'proper one such as "normal(0, 10)", or bounds on both sides.'
        )
    if fit.frames > 1:
        raise SemstanError(
            "Imputed frames have no one marginal likelihood, since each holds other data. Fit the incomplete data "
            "themselves, or test a hypothesis in the larger model, as in fit.bayes_factor('b == 0')."
        )
    joint, rng = Joint(fit, WHAT), generator(fit, seed)
    count = joint.affordable(draws)
    found = bridge(joint.log_density, joint.points, count, rng).over(prior_mass(joint.space, joint.values[0, 0], rng))
    found = found.over(_of_covariates(joint, count, rng))
    notes = cautions(found.error, joint.integration_error, converged)
    if auxiliary := auxiliaries(spec):
        notes.append(f"It includes the density of the auxiliary variables: {', '.join(auxiliary)}.")
    if fit.spec.exploratory:
        notes.append("Its priors are on the unrotated loadings, so no rotation changes it.")
    return MarginalLikelihood(found.value, found.error, joint.integration_error, tuple(notes))


def cautions(error: float, integration_error: float, converged: bool) -> list[str]:
    notes = {
        "The fit has not converged, so do not rely on this. See fit.diagnostics.": not converged,
        "The error is large, and may be larger than it says. Fit with more draws, and raise draws= here.": (
            error > LARGE_ERROR
        ),
        f"Integrating out the latent variables adds an error of up to {integration_error:.2g} to the log.": (
            integration_error > 0.005
        ),
    }
    return [note for note, holds in notes.items() if holds]


def _of_covariates(joint: Joint, count: int, rng: np.random.Generator) -> Log:
    """The marginal likelihood of the covariates' own model, which is divided out to condition on them."""
    covariates, space = covariate_model(joint.fit.spec), joint.space
    if covariates is None:
        return Log(0.0)
    free = {number for index in covariates.rows if (number := space.spec.rows[index].parameter) is not None}
    part = Unconstrained(margin(space.spec, linked_to(space.spec, free), joint.values[0, 0]))
    columns, spec = space.columns(part.numbers), with_covariates_as_outcomes(covariates.spec)

    def density(points: Floats) -> Floats:
        found = part.log_prior(points)
        full = np.tile(joint.points[0, 0], (int((valid := np.isfinite(found)).sum()), 1))
        full[:, columns] = points[valid]
        found[valid] += likelihood(spec, joint.table_values(full)[:, covariates.rows], joint.fit.datasets[0])[0]
        return found

    like = joint.points[..., columns].reshape(-1, len(columns))
    return importance(density, like, max(count, 1000), rng).over(prior_mass(part, joint.values[0, 0], rng))
