"""The likelihood that a Stan program computes, with its prior taken out."""

from dataclasses import replace
from functools import partial

import numpy as np
from integrals import STEP, log_integral
from scipy.sparse.csgraph import connected_components

from semstan.data.dataset import Clusters
from semstan.engines.interface import BoundProgram
from semstan.engines.stanli_engine import StanliEngine
from semstan.inference.target import Target
from semstan.numerics.covariates import covariate_model
from semstan.numerics.likelihood import log_likelihood
from semstan.planning.choice import PRIOR
from semstan.stan.code import Code
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.program import Program

WIDEST_UNIT = 10  # a product that is collinear in a small sample has a far wider one, at which no digits are left


def target_of(model, nodes=None, program=None, dataset=None, around=None):
    """By default the fastest exact program on all the data, with any nodes many, and placed for the starts."""
    problem = model._problem
    program, dataset = program or exact_program(model), dataset or model.dataset
    nodes = nodes or (program.plan.orders[-3] if program.plan.orders else 0)
    adaptation = program.likelihood.adaptation(problem.starts if around is None else around, dataset)
    return Target(program, dataset, problem.typical, adaptation, nodes)


def exact_program(model):
    """The fastest program without pseudo-observations, whose error therefore vanishes as its nodes get many."""
    return next(program for program in programs_of(model) if not program.plan.sites)


def programs_of(model):
    """Every program that a fit could run, the fastest first."""
    return model._problem.programs()


def plan_name(plan):
    """Such as "persons, sampled": the method, and how it treats the latents that it can't integrate exactly."""
    return plan.method + (", quadrature" if plan.quadrature else ", sampled" if plan.sampled else "")


def prior_target(model):
    """The program of `prior_only=True`."""
    return Target(model._problem.prior_program(), None, model._problem.typical)


def preconditioned_density(target, points):
    """By the variant of the program that has a metric built in."""
    own = len(target.units)
    cov = np.cov(np.random.default_rng(0).standard_normal((own, 2 * own)) * target.units[:, None])
    program = target.program.preconditioned(target.data, np.atleast_2d(cov), points[:, :own].mean(axis=0))
    engine, white = StanliEngine(BoundProgram(program.code, program.data, [])), program.coordinates(points)
    return np.array([engine.log_density_gradient(point)[0] for point in np.c_[white, points[:, own:]]])


def nearby_values(model, target, count=3, seed=0, distance=0.05, added_variance=0.0):
    """Around the starting values, with each free variance raised by `added_variance`."""
    variances = np.array([row.is_variance and row.free for row in model.spec.rows])
    start, own = target.point(model._problem.starts + added_variance * variances), len(target.units)
    points = np.tile(start, (count, 1))
    units = target.units.clip(max=WIDEST_UNIT)
    points[:, :own] += distance * units * np.random.default_rng(seed).standard_normal((count, own))
    return target.values(points)


def two_rows(dataset):
    """The row with the most missing values and one with the fewest, as one cluster where there are clusters."""
    missing = np.isnan(dataset.values).sum(axis=1)
    first = missing.argmax()
    mates = (
        np.arange(len(dataset))
        if dataset.cluster is None
        else np.flatnonzero(dataset.cluster == dataset.cluster[first])
    )
    mates = mates[mates != first]
    rows, zeros = [first, mates[missing[mates].argmin()]], np.zeros(2, dtype=np.intp)
    clusters = tuple(Clusters(zeros, level.ids[:1]) for level in dataset.clusters)
    return replace(dataset, values=dataset.values[rows], group=zeros, index=dataset.index[rows], clusters=clusters)


def prior_part(model, program):
    """A program without its likelihood."""
    problem, cells = model._problem, program.likelihood.cells
    no_likelihood = Likelihood(type(cells)(program.parameters, cells.structure), PRIOR)
    return Target(Program(no_likelihood, problem.scaled, Code()), None, problem.typical)


def on_table_scale(target, values):
    """The density of the model's free parameters, which no longer depends on the coordinates that are sampled."""
    spec, found = target.program.parameters.spec, []
    set_by_others = {constraint.parameter for constraint in spec.constraints}
    free = [rows[0] for parameter, rows in spec.holders.items() if parameter not in set_by_others]
    for point in map(target.point, values):
        steps = np.diag(1e-5 * target.units)
        slopes = (target.values(point + steps) - target.values(point - steps))[:, free]
        found.append(target.density([point])[0] - np.linalg.slogdet(slopes)[1])
    return np.array(found)


def stan_log_prior(model, values, program=None):
    prior = prior_part(model, program or exact_program(model))
    return prior.density([prior.point(one) for one in values])


def stan_log_likelihood(model, target, values, draws=0):
    return stan_log_posterior(target, values, draws) - stan_log_prior(model, values, target.program)


def stan_log_posterior(target, values, draws=0):
    """With sampled latents integrated out: exactly if they are normal, or else by `draws`, and without those NaN."""
    return np.array([_integrated(target, target.point(one), draws) for one in values])


def _integrated(target, point, draws):
    """Sets of latents that share no term of the density are integrated one by one, with the others standing still."""
    evaluate, latents = target.engine.log_density_gradient, np.arange(len(target.units), len(point))

    def moved(places, to):
        copy = point.copy()
        copy[places] = to
        return copy

    def density(places, points):
        return np.array([evaluate(moved(places, to))[0] for to in points])

    def derivatives(places, at):
        value, gradient = evaluate(moved(places, at))
        hessian = np.array([evaluate(moved(places, to))[1] - gradient for to in at + STEP * np.eye(len(at))])[:, places]
        return value, gradient[places], (hessian + hessian.T) / (2 * STEP)

    sets = [latents]
    if draws and len(latents):
        anywhere = point[latents] + 0.3 * np.random.default_rng(0).normal(size=len(latents))
        count, labels = connected_components(derivatives(latents, anywhere)[2] != 0)
        sets = [latents[labels == label] for label in range(count)]
    value = evaluate(point)[0]
    integrals = (log_integral(partial(density, own), partial(derivatives, own), point[own], draws) for own in sets)
    return value + sum(integral - value for integral in integrals)


def numpy_log_likelihood(model, values, dataset=None, tolerance=1e-6):
    """Of all that the program models but auxiliary variables, which includes incomplete and split covariates."""
    dataset = dataset or model.dataset
    total = log_likelihood(model.spec, values, dataset, tolerance).value
    if covariates := covariate_model(model.spec):
        visible = replace(covariates.spec, rows=tuple(replace(row, hidden=False) for row in covariates.spec.rows))
        total = total + log_likelihood(visible, values[:, covariates.rows], dataset, tolerance).value
    return total
