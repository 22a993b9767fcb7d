from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from brute_force import prepared, replicate, set_values, some_data
from model_kinds import KINDS, example

from semstan.data.dataset import Clusters
from semstan.numerics.generation import generate
from semstan.numerics.likelihood import pointwise

SLOW = ("within square and slope", "two squares", "product of ordinal factors", "probit covaries")


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=pytest.mark.slow if kind in SLOW else ()) for kind in KINDS])
def test_replicates_follow_the_likelihood(kind):
    """The likelihood, which grids vouch for, has a score of mean zero under the model that made the data."""
    spec, values, dataset = example(kind)
    copies = 100
    clusters = None if dataset.cluster is None else (dataset.cluster + 4 * np.arange(copies)[:, None]).ravel()
    design = replace(
        dataset,
        values=np.tile(dataset.values, (copies, 1)),
        group=np.tile(dataset.group, copies),
        clusters=() if clusters is None else (Clusters(clusters, pd.RangeIndex(clusters.max() + 1)),),
    )
    rng = np.random.default_rng(5)
    made = replicate(spec, values, design, rng)
    np.testing.assert_array_equal(np.isnan(made.values), np.isnan(design.values))
    classes = [lambda row: row.is_variance, lambda row: row.is_coefficient, lambda row: row.op in ("~1", "|")]
    steps = 0.02 * np.array([[row.free and among(row) for row in spec.rows] for among in classes])
    ahead, behind = pointwise(spec, values + np.array([steps, -steps]), made, tolerance=1e-3).value
    scores = ahead - behind
    assert (np.abs(scores.mean(axis=1)) <= 4 * scores.std(axis=1) / np.sqrt(scores.shape[1])).all()


def test_a_feedback_loop_is_solved():
    spec, design = prepared("a ~ b + x\nb ~ a + z\na ~~ 0*b", some_data(9, normal="a b x z"))
    stated = {"a ~ b": 0.5, "b ~ a": -0.4, "a ~ x": 1, "b ~ z": 2, "a ~1": 0, "b ~1": 1, "a ~~ a": 0, "b ~~ b": 0}
    made = generate(spec, set_values(spec, stated), design, np.random.default_rng(0)).columns
    np.testing.assert_allclose(made["a"], 0.5 * made["b"] + design.column("x"))
    np.testing.assert_allclose(made["b"], 1 - 0.4 * made["a"] + 2 * design.column("z"))


def test_each_vector_of_values_gets_its_own_data():
    spec, values, design = example("two-level factor")
    draws = np.tile(values, (2, 3, 1))
    draws[1, 2, [spec.row_name(row) for row in spec.rows].index("w ~1 [between]")] = 100
    made = generate(spec, draws, design, np.random.default_rng(0))
    assert ((made.columns["w"] > 50).all(axis=-1) == [[0, 0, 0], [0, 0, 1]]).all()
    np.testing.assert_allclose(made.columns["a"], made.nodes["a", 1] + made.nodes["a", 2][..., design.cluster])


def test_a_replicate_keeps_an_incomplete_covariate_and_depends_on_it():
    spec, dataset = prepared("y ~ x", some_data(30, normal="x y", missing="x"))
    values = set_values(spec, {"y ~ x": 2, "y ~1": 0, "y ~~ y": 1e-12})
    made = replicate(spec, values, dataset, np.random.default_rng(0))
    np.testing.assert_array_equal(made.column("x"), dataset.column("x"))
    np.testing.assert_allclose(made.column("y")[2:], 2 * dataset.column("x")[2:], atol=1e-4)
    assert np.isfinite(made.column("y")).all()
