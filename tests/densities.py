"""The likelihood that a Stan program computes, with its prior taken out."""

from dataclasses import replace

import numpy as np

from semstan.numerics.hidden import covariate_model
from semstan.numerics.likelihood import log_likelihood
from semstan.sampling.target import Target
from semstan.stan.cells import Cells
from semstan.stan.plans.plan import Plan
from semstan.stan.program import Program


def target_of(model, nodes=None):
    problem = model._problem
    plan = problem.program.plan
    nodes = nodes or (plan.ladder[-3] if plan.ladder else 0)
    return Target(problem.program, model.dataset, problem.typical, plan.guide(problem.starts, model.dataset), nodes)


def nearby_values(model, target, count=3, seed=0):
    start, own = target.point(model._problem.starts), len(target.units)
    points = np.tile(start, (count, 1))
    points[:, :own] += 0.05 * target.units * np.random.default_rng(seed).standard_normal((count, own))
    return target.values(points)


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


def numpy_log_likelihood(model, values):
    """Of all that the program models, which includes incomplete and split covariates."""
    total = log_likelihood(model.spec, values, model.dataset).value
    if covariates := covariate_model(model.spec):
        visible = replace(covariates.spec, rows=tuple(replace(row, hidden=False) for row in covariates.spec.rows))
        total = total + log_likelihood(visible, values[:, covariates.rows], model.dataset).value
    return total
