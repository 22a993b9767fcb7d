from dataclasses import replace

import numpy as np
import pytest
from brute_force import by_grid, prepared, set_values, some_data
from model_kinds import KINDS, example
from zoo import levels

from semstan.ir.table import Node
from semstan.numerics.latents import latent_posterior, plausible_values
from semstan.planning.structure import structure_of


@pytest.mark.parametrize("kind", KINDS)
def test_means_and_variances_agree_with_a_plain_grid(kind):
    spec, values, dataset = example(kind)
    expected = by_grid(spec, values, dataset)[1]
    for nodes in (None, expected):
        for posterior in latent_posterior(spec, values, dataset, nodes).values():
            for place, node in enumerate(posterior.nodes):
                found = posterior.mean[:, place], posterior.variance[:, place]
                np.testing.assert_allclose(found, expected[node], atol=2e-3, rtol=2e-3, err_msg=str(node))
                np.testing.assert_allclose(posterior.cov[:, place, place], found[1], atol=1e-9)


@pytest.mark.parametrize(
    "kind", ["incomplete factor", "product", "two factors", "probit predicts", "latent slope", "two-level items"]
)
def test_draws_have_the_posterior_mean_and_covariance(kind):
    spec, values, dataset = example(kind)
    drawn = plausible_values(spec, np.tile(values, (800, 1)), dataset, None, np.random.default_rng(4))
    for posterior in latent_posterior(spec, values, dataset).values():
        gaps = np.stack([drawn[node] for node in posterior.nodes], axis=-1) - posterior.mean
        sd = np.sqrt(posterior.variance)
        np.testing.assert_array_less(np.abs(gaps.mean(axis=0)), 0.15 * sd)
        cov = np.einsum("dui,duj->uij", gaps, gaps) / 800
        np.testing.assert_array_less(np.abs(cov - posterior.cov), 0.25 * sd[:, None] * sd[:, :, None])


def test_a_draw_is_joint_over_the_levels():
    spec, values, dataset = example("latent slope")
    nodes = [Node("y", 1), Node("y", 2), Node("a", 1)]
    posterior = latent_posterior(spec, np.tile(values, (2, 3, 1)), dataset, nodes, np.random.default_rng(0), False)
    within, between = posterior[1].draw, posterior[2].draw
    assert posterior[1].cov is None
    assert within.shape == (2, 3, 12, 2)
    assert between.std(axis=(0, 1)).min() > 0.05
    np.testing.assert_allclose(within[1, 2, :, 0] + between[1, 2, dataset.cluster, 0], dataset.column("y"), atol=1e-6)
    np.testing.assert_allclose(within[0, 1, :, 1], dataset.column("a"), atol=1e-6)


def test_cluster_effects_are_the_same_from_sufficient_statistics():
    spec, values, dataset = example("latent slope", rows=60)
    alone = latent_posterior(spec, values, dataset)[2]
    together = latent_posterior(spec, np.tile(values, (9, 1)), dataset, alone.nodes)[2]
    np.testing.assert_allclose(together.mean[4], alone.mean, atol=1e-4)
    np.testing.assert_allclose(together.cov[4], alone.cov, atol=1e-4)


@pytest.mark.parametrize("kind", ["latent slope", "cross-level product", "two-level items"])
def test_rows_that_are_not_asked_for_still_inform_their_clusters(kind):
    spec, values, dataset = example(kind, rows=60)
    first = np.unique(dataset.cluster, return_index=True)[1]
    order = np.concatenate([first[::-1], np.setdiff1d(np.arange(60), first)])
    dataset = replace(dataset, values=dataset.values[order], clusters=dataset.take(order).clusters)
    outcome = spec.levels[0].outcomes[0]
    dataset.column(outcome)[: len(first)] = np.nan
    nodes = list(structure_of(spec).system)
    expected = latent_posterior(spec, values, dataset, nodes)
    found = latent_posterior(spec, np.tile(values, (9, 1)), dataset, nodes, rows=len(first))
    for level in (1, 2):
        np.testing.assert_allclose(found[level].mean[4], expected[level].mean[: len(first)], atol=1e-3)
        np.testing.assert_allclose(found[level].cov[4], expected[level].cov[: len(first)], atol=1e-3)


@pytest.mark.parametrize("kind", ["product", "latent slope"])
def test_a_long_run_of_draws_gives_what_each_gives_alone(kind, monkeypatch):
    monkeypatch.setattr("semstan.numerics.integration.NODES_AT_ONCE", 2**12)  # several pieces in a run
    spec, values, dataset = example(kind, rows=60)
    draws = values * np.where([row.free for row in spec.rows], np.linspace(0.8, 1.2, 40)[:, None], 1)
    together = latent_posterior(spec, draws, dataset)
    for draw in (3, 17, 39):
        for level, alone in latent_posterior(spec, draws[draw], dataset).items():
            np.testing.assert_allclose(together[level].mean[draw], alone.mean, atol=1e-3)
            np.testing.assert_allclose(together[level].cov[draw], alone.cov, atol=1e-3)


def test_scores_follow_their_rows():
    spec, values, dataset = example("cross-level product", rows=30)
    order = np.random.default_rng(0).permutation(30)
    shuffled = replace(dataset, values=dataset.values[order], clusters=dataset.take(order).clusters)
    found, expected = (latent_posterior(spec, values, rows)[1].mean for rows in (shuffled, dataset))
    np.testing.assert_allclose(found, expected[order], atol=1e-8)


def test_a_missing_outcome_is_drawn_given_its_cluster():
    frame = some_data(12, normal="x y", missing="y")
    spec, dataset = prepared(levels("y ~~ 0*x", "y ~~ y"), frame, cluster="cluster")
    values = set_values(spec, {"y ~1 [between]": 0, "y ~~ y [between]": 2, "y ~~ y [within]": 1})
    parts = [Node("y", 1), Node("y", 2)]
    found = plausible_values(spec, np.tile(values, (5000, 1)), dataset, parts, np.random.default_rng(0))
    drawn = found[parts[0]] + found[parts[1]][:, dataset.cluster]
    others = frame.y[frame.cluster == frame.cluster[0]].dropna()
    assert np.abs(drawn[:, 2:] - frame.y[2:].to_numpy()).max() < 1e-6
    assert drawn[:, 0].mean() == pytest.approx(others.sum() / (len(others) + 0.5), abs=0.06)
    assert drawn[:, 0].var() == pytest.approx(1 + 1 / (len(others) + 0.5), rel=0.08)
