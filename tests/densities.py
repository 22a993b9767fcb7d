"""The likelihood that a Stan program computes, with its prior taken out."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special, stats

from semstan.data.dataset import Clusters
from semstan.inference.target import Target
from semstan.numerics.hidden import covariate_model
from semstan.numerics.likelihood import log_likelihood
from semstan.stan.cells import Cells
from semstan.stan.plans.plan import Plan
from semstan.stan.program import Program


def target_of(model, nodes=None):
    problem = model._problem
    plan = problem.program.plan
    nodes = nodes or (plan.ladder[-3] if plan.ladder else 0)
    return Target(problem.program, model.dataset, problem.typical, plan.guide(problem.starts, model.dataset), nodes)


def nearby_values(model, target, count=3, seed=0, distance=0.05):
    start, own = target.point(model._problem.starts), len(target.units)
    points = np.tile(start, (count, 1))
    points[:, :own] += distance * target.units * np.random.default_rng(seed).standard_normal((count, own))
    return target.values(points)


def two_rows(dataset):
    """The row with the most holes and one with the fewest, as one cluster where there are clusters."""
    holes = np.isnan(dataset.values).sum(axis=1)
    first = holes.argmax()
    mates = (
        np.arange(len(dataset))
        if dataset.cluster is None
        else np.flatnonzero(dataset.cluster == dataset.cluster[first])
    )
    mates = mates[mates != first]
    rows, zeros = [first, mates[holes[mates].argmin()]], np.zeros(2, dtype=np.intp)
    clusters = tuple(Clusters(zeros, level.ids[:1]) for level in dataset.clusters)
    return replace(dataset, values=dataset.values[rows], group=zeros, index=dataset.index[rows], clusters=clusters)


def stan_log_prior(model, values):
    problem = model._problem
    prior = Target(Program(Cells(problem.program.parameters), Plan(), problem.scaled, []), None, problem.typical)
    return prior.density([prior.point(one) for one in values])


def stan_log_likelihood(model, target, values):
    """Sampled latents are integrated out by Laplace's method, which is exact where the model is linear in them."""
    return np.array([_integrated(target, target.point(one)) for one in values]) - stan_log_prior(model, values)


def _integrated(target, point):
    own = len(target.units)
    density, gradient = target.engine.log_density_gradient(point)
    if own == len(point):
        return density
    steps = np.eye(len(point))[own:]
    hessian = np.array([gradient - target.engine.log_density_gradient(point + step)[1] for step in steps])[:, own:]
    return density + gradient[own:] @ np.linalg.solve(hessian, gradient[own:]) / 2 - np.linalg.slogdet(hessian)[1] / 2


def sampled_log_likelihood(model, dataset, values, draws=6000):
    """For a row or two, whose latents are few enough to integrate by importance sampling around their mode."""
    problem = model._problem
    target = Target(problem.program, dataset, problem.typical, problem.program.plan.guide(problem.starts, dataset))
    own = len(target.units)
    proposal = stats.multivariate_t(np.zeros(target.engine.dimension - own), df=4, seed=0)
    z = proposal.rvs(draws).reshape(draws, -1)

    def integral(point):
        def descent(latents):
            density, gradient = target.engine.log_density_gradient(np.r_[point[:own], latents])
            return -density, -gradient[own:]

        mode = optimize.minimize(descent, point[own:], jac=True).x
        hessian = np.atleast_2d(optimize.approx_fprime(mode, lambda latents: descent(latents)[1], 1e-5))
        root = np.linalg.cholesky(np.linalg.inv(hessian))
        densities = target.density(np.c_[np.tile(point[:own], (draws, 1)), mode + z @ root.T])
        return special.logsumexp(densities - proposal.logpdf(z)) + np.log(np.diag(root)).sum()

    return np.array([integral(target.point(one)) for one in values]) - stan_log_prior(model, values)


def numpy_log_likelihood(model, values, dataset=None):
    """Of all that the program models, which includes incomplete and split covariates."""
    dataset = dataset or model.dataset
    total = log_likelihood(model.spec, values, dataset).value
    if covariates := covariate_model(model.spec):
        visible = replace(covariates.spec, rows=tuple(replace(row, hidden=False) for row in covariates.spec.rows))
        total = total + log_likelihood(visible, values[:, covariates.rows], dataset).value
    return total
