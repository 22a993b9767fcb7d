"""The programs of mixtures, against an oracle that shares no code with them."""

import numpy as np
import pytest
from densities import nearby_values, stan_log_likelihood, target_of
from mixture_zoo import MIXTURES, class_densities, log_likelihood, mixture

from semstan.inference.target import Target

DRAWS = 2**12  # of the oracle's importance sampling, where an integral isn't normal


def few_units(model, count=3):
    """Of each group, its last units and the one with the most missing values."""
    dataset = model.dataset
    unit, lacks, kept = dataset.unit(len(model.spec.levels)), np.isnan(dataset.values).sum(axis=1), []
    for group in np.unique(dataset.group):
        rows = np.flatnonzero(dataset.group == group)
        units = np.unique(unit[rows])
        smallest = units[np.argsort(np.bincount(unit)[units], kind="stable")]
        kept += [*smallest[: count if group == 0 else 1], unit[rows[lacks[rows].argmax()]]]
    return dataset.take(np.flatnonzero(np.isin(unit, kept)))


def apart(model, program, dataset):
    """Values at which the classes differ."""
    start = Target(program, dataset, model._problem.typical, *rule_of(model, program, dataset))
    return nearby_values(model, start, distance=0.1, added_variance=0.3)


def rule_of(model, program, dataset):
    return program.likelihood.adaptation(model._problem.starts, dataset), max(program.plan.orders, default=0)


def check_marginal(model):
    problem, dataset = model._problem, few_units(model)
    programs = [one for one in (problem.program, problem.plain) if not one.samples_latents]
    values = apart(model, problem.program, dataset)
    expected = np.array([log_likelihood(model.spec, one, dataset, DRAWS) for one in values])
    assert programs and np.ptp(expected) > 0.03
    for program in programs:
        target = target_of(model, program=program, dataset=dataset, around=values)
        found = stan_log_likelihood(model, target, values)
        assert np.ptp(found - expected) < (0.01 if program.plan.orders else 1e-6)


def check_conditional(model):
    """In a class that is made certain, the latents are integrated out. Then the classes are mixed at given latents."""
    problem, spec = model._problem, model.spec
    dataset = few_units(model, count=1)
    values = apart(model, problem.program, dataset)[:2]
    intercepts = np.array([row.group % spec.classes if str(row) == "class ~1" else -1 for row in spec.rows])

    def certain(one, k):
        return np.where(intercepts < 0, one, 40.0 * (intercepts == k) if k else -40.0)

    expected = np.array([class_densities(spec, one, dataset, DRAWS).sum(axis=0) for one in values])
    for program in (problem.program, problem.plain):
        target = target_of(model, program=program, dataset=dataset)
        found = [
            stan_log_likelihood(model, target, [certain(one, k) for k in range(spec.classes)], DRAWS) for one in values
        ]
        is_normal = not (spec.families or problem.structure.products)
        assert np.ptp(found - expected) < (1e-5 if is_normal else 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXTURES)
def test_the_marginal_programs_have_the_likelihood(name):
    model = mixture(name)
    assert model.plan.method == MIXTURES[name][0]
    if not model._problem.program.samples_latents:
        check_marginal(model)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["growth", "growth_varying", "growth_groups", "profiles_covarying", "clusters"])
def test_the_conditional_programs_have_the_likelihood(name):
    check_conditional(mixture(name, form="conditional"))
