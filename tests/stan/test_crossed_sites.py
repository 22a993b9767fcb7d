"""Items that load on several factors, against a product rule written out here."""

import itertools

import numpy as np
import pandas as pd
import pytest
from densities import stan_log_likelihood, target_of
from scipy.special import expit, logsumexp, ndtr

import semstan
from semstan.numerics.batches import signed_root

ITEMS = [f"q{number}" for number in range(1, 15)]


def answers(rows=60):
    rng = np.random.default_rng(0)
    loadings = np.array([[0.9, 0.2], [0.2, 0.9]] * 7)
    responses = rng.normal(size=(rows, 2)) @ loadings.T + rng.normal(size=(rows, len(ITEMS)))
    frame = pd.DataFrame(np.digitize(responses, [-1, 0, 1]) + 1.0, columns=ITEMS)
    return frame.mask(rng.random(frame.shape) < 0.05)


def by_product_rule(spec, values, frame, cdf):
    node = np.array(list(itertools.product(np.linspace(-5, 5, 41), repeat=2)))
    found = {(row.lhs, row.op, row.rhs): value for row, value in zip(spec.rows, values, strict=True)}
    log_p = np.tile(-0.5 * (node**2).sum(axis=1), (len(frame), 1))
    for item, column in frame.items():
        predictor = node @ [found.get((factor, "=~", item), 0.0) for factor in "fg"]
        cuts = np.array([-np.inf, *(found[item, "|", f"t{k}"] for k in (1, 2, 3)), np.inf])
        table = np.diff(cdf(cuts[:, None] - predictor), axis=0).clip(1e-300)
        log_p[column.notna()] += np.log(table)[column.dropna().astype(int) - 1]
    return logsumexp(log_p, axis=1).sum()


@pytest.mark.parametrize(
    ("link", "items", "order"),
    [("probit", 14, 6), *(pytest.param(*own, marks=pytest.mark.slow) for own in [("probit", 6, 6), ("logit", 14, 27)])],
)
def test_an_exploratory_model_has_the_likelihood(link, items, order):
    frame = answers()[ITEMS[:items]]
    model = semstan.Model(f'efa("e")*f + efa("e")*g =~ {" + ".join(frame)}', frame, ordered=True, link=link)
    problem = model._problem
    target = target_of(model, order, problem.program)
    start = target.point(problem.starts)
    values = target.values(start + 0.05 * np.random.default_rng(1).standard_normal((6, len(start))))
    expected = [by_product_rule(problem.spec, own, frame, ndtr if link == "probit" else expit) for own in values]
    assert model.plan.skewed
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < 0.01 * np.ptp(expected)


def test_a_small_pivot_leaves_no_negative_variance_among_items_of_few_factors():
    loadings = np.random.default_rng(0).normal(size=(12, 3, 200))
    loadings[2] = loadings[0] + loadings[1] + 1e-3 * loadings[2]
    cov = np.einsum("ikn,jkn->ijn", loadings, loadings)
    assert (signed_root(cov, 1e-10 * np.diagonal(cov).T)[1] > 0).all()
