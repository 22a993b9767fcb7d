"""The programs for three or more levels, against one multivariate normal density of all the data."""

import numpy as np
import pytest
from densities import nearby_values, stan_log_likelihood, target_of
from level_zoo import LEVEL_ZOO, level_model
from scipy import stats

from semstan.ir.equations import equations


def dense_log_likelihood(spec, dataset, values):
    """From one linear system in every variable of every unit. A product's observed factors enter by their values."""
    found = 0.0
    for group in range(spec.n_groups):
        data, system = dataset.take(np.flatnonzero(dataset.group == group)), equations(spec, group)
        ends = np.cumsum([len(data.unit_rows(node.level)) for node in system])
        first = dict(zip(system, np.r_[0, ends[:-1]], strict=True))
        place = {node: first[node] + data.unit(node.level) for node in system}  # for each row
        means, paths, residual = np.zeros(ends[-1]), np.zeros((ends[-1],) * 2), np.zeros((ends[-1],) * 2)
        for node, equation in system.items():
            rows = data.unit_rows(node.level)
            own = place[node][rows]
            means[own] = 0 if equation.intercept is None else values[equation.intercept]
            for other in system:
                if (index := equation.residual_row(other)) is not None:
                    residual[own, place[other][rows]] = values[index]
            for term in equation.terms:
                unknown = max((factor for factor in term.factors if factor in system), key=lambda f: f.level, default=0)
                slope = np.prod(
                    [data.column(factor.name)[rows] for factor in term.factors if factor != unknown], axis=0
                )
                slope = slope * (1 if term.row is None else values[term.row])
                if unknown:
                    paths[own, place[unknown][rows]] += slope
                else:
                    means[own] += slope
        total, sums, observed = np.linalg.inv(np.eye(len(means)) - paths), [], []
        for name in spec.outcomes:
            rows = data.unit_rows(spec.parts(name)[0].level)
            rows = rows[np.isfinite(data.column(name)[rows])]
            sums.extend(sum(total[place[part][rows]] for part in spec.parts(name)))
            observed.extend(data.column(name)[rows])
        root = np.linalg.cholesky(np.array(sums) @ residual @ np.array(sums).T)
        found += stats.multivariate_normal.logpdf(observed, sums @ means, stats.Covariance.from_cholesky(root))
    return found


def assert_exact(model, program=None):
    """Stan leaves out constants, so only differences between points can be compared."""
    target = target_of(model, program=program)
    values = nearby_values(model, target, distance=0.1, added_variance=0.1)
    expected = np.array([dense_log_likelihood(model.spec, model.dataset, one) for one in values])
    assert np.ptp(expected) > 0.01
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < 1e-5


@pytest.mark.parametrize("name", LEVEL_ZOO)
def test_the_tuned_program_computes_the_likelihood(name):
    model = level_model(name)
    assert model.plan.method == "levels" and bool(model.plan.sampled) == model.spec.is_crossed
    assert_exact(model)


@pytest.mark.parametrize("name", ["three_levels", "slope_of_slope", "skipped_level", "four_level_slopes"])
def test_one_outcome_in_nested_levels_prints_as_a_multivariate_normal(name):
    model = level_model(name)
    assert "y1[first:last] ~ multi_normal(mu[first:last], Sigma);" in model.stan_code
    assert_exact(model, model._problem.plain)
