from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from brute_force import prepared, set_values, some_data, some_values
from model_kinds import KINDS, example
from zoo import levels

from semstan.data.dataset import Clusters
from semstan.ir.families import predicting_values
from semstan.ir.table import Node
from semstan.numerics.generation import generate
from semstan.numerics.moments import implied_moments

SINGLE_LEVEL = [kind for kind, (_, _, options) in KINDS.items() if "cluster" not in options]


def assert_near(moments, table, mean, tolerance):
    """`table` is nodes × simulated units, centred."""
    cov = table @ table.T / table.shape[1]
    sd = np.sqrt(moments.variance)
    np.testing.assert_array_less(np.abs(moments.mean - mean), tolerance * sd + 1e-9)
    apart = ~np.eye(len(sd), dtype=bool)
    np.testing.assert_array_less(np.abs(moments.cov - cov)[apart], (tolerance * np.outer(sd, sd))[apart] + 1e-9)
    return np.diag(cov)


def simulated(spec, values, dataset, moments, copies):
    made = generate(spec, np.tile(values, (copies, 1)), dataset, np.random.default_rng(6))
    found = made.nodes | {Node(name): made.columns[name] for name, kind in spec.families.items() if kind == "student_t"}
    columns = [found[n] if n in found else np.tile(dataset.column(n.name), (copies, 1)) for n in moments.nodes]
    return made, np.array(columns)


@pytest.mark.parametrize("kind", SINGLE_LEVEL)
def test_moments_agree_with_a_large_simulation(kind):
    spec, values, dataset = example(kind)
    for (group, _), moments in implied_moments(spec, values, dataset).items():
        made, table = simulated(spec, values, dataset, moments, 20000)
        table = table[..., dataset.group == group].reshape(len(table), -1)
        variance = assert_near(moments, table - table.mean(axis=1, keepdims=True), table.mean(axis=1), 0.025)
        linked = [spec.families.get(node.name) not in (None, "probit", "student_t") for node in moments.nodes]
        np.testing.assert_allclose(moments.variance - linked * moments.residual_variance, variance, rtol=0.04)
        np.testing.assert_allclose(np.diag(moments.cov), moments.variance)
        for name in {"logit predicts": ["u1"], "counts and heavy tails": ["n", "y"]}.get(kind, []):
            column = made.columns[name]
            if name in spec.categories:
                column = predicting_values(spec.categories[name])[column.astype(int) - 1]
            assert moments.predicting_variance[moments.nodes.index(Node(name))] == pytest.approx(column.var(), rel=0.04)


def test_the_variance_of_an_outcome_includes_its_product_term():
    spec, _, dataset = example("product")
    stated = {"X ~~ X": 2, "Z ~~ Z": 3, "X ~~ Z": 1, "y ~ X": 0.5, "y ~ Z": 0.2, "y ~ X:Z": 0.4, "y ~~ y": 1, "y ~1": 0}
    moments = implied_moments(spec, set_values(spec, stated), dataset)[0, 1]
    y = moments.nodes.index(Node("y"))
    assert moments.mean[y] == pytest.approx(0.4)
    assert moments.variance[y] == pytest.approx(0.25 * 2 + 0.04 * 3 + 2 * 0.5 * 0.2 + 0.16 * (2 * 3 + 1) + 1)


def test_a_product_of_covariates_has_its_sample_variance():
    frame = some_data(40, normal="y", counts="x z").assign(x=lambda f: f.x**2 + 2000)
    spec, dataset = prepared("y ~ x*z", frame)
    values = set_values(spec, {"y ~ x": 1, "y ~ z": -900, "y ~ x:z": 0.5, "y ~~ y": 2})
    moments = implied_moments(spec, values, dataset)[0, 1]
    assert moments.variance[0] == pytest.approx(np.var(frame.x - 900 * frame.z + 0.5 * frame.x * frame.z) + 2)


def test_the_within_variance_under_a_random_slope_is_averaged_over_clusters():
    frame = some_data(30, normal="x y", between="w").assign(x=lambda f: f.x + 3)
    spec, dataset = prepared(levels('y ~ rv("s")*x', "y + s ~ w"), frame, cluster="cluster")
    stated = {"s ~1 [between]": 0.5, "s ~ w [between]": 0.7, "s ~~ s [between]": 0.2, "y ~~ y [within]": 1}
    moments = implied_moments(spec, set_values(spec, stated), dataset)
    expected_slopes = 0.5 + 0.7 * frame.groupby("cluster").w.first().to_numpy()
    assert moments[0, 1].variance[0] == pytest.approx((np.mean(expected_slopes**2) + 0.2) * np.var(frame.x) + 1)
    assert moments[0, 1].cov[0, 1] == pytest.approx(expected_slopes.mean() * np.var(frame.x))
    assert moments[0, 2].variance[moments[0, 2].nodes.index(Node("s", 2))] == pytest.approx(expected_slopes.var() + 0.2)


@pytest.mark.parametrize("mediator", [{}, {"ordered": ["m"], "link": "logit"}])
def test_within_moments_with_products_at_both_levels_agree_with_a_simulation(mediator):
    text = levels('f =~ a + b\nm ~ f\ny ~ rv("s")*f + f:f + m + f:g', "g =~ v + w\ns ~ g + g:g\nm + y ~ g")
    frame = some_data(12, normal="a b y", ordinal="m", between="v w")
    spec, dataset = prepared(text, frame, cluster="cluster", **mediator)
    values = some_values(spec)
    moments = implied_moments(spec, values, dataset)[0, 1]
    table = simulated(spec, values, dataset, moments, 30000)[1][..., np.argsort(dataset.cluster)]
    clusters = table.reshape(len(table), -1, 4)
    centred = (clusters - clusters.mean(axis=-1, keepdims=True)).reshape(len(table), -1) * np.sqrt(4 / 3)
    variance = assert_near(moments, centred, table.mean(axis=(1, 2)), 0.03)
    y = moments.nodes.index(Node("y"))
    assert moments.variance[y] == pytest.approx(variance[y], rel=0.04)


def test_each_family_adds_its_noise_on_the_scale_of_its_predictor():
    frame = some_data(12, ordinal="u", counts="n", normal="t")
    options = {"ordered": ["u"], "link": "logit", "families": {"n": "poisson", "t": "student_t"}}
    spec, dataset = prepared("f =~ u + 1*n + 1*t", frame, **options)
    values = set_values(spec, {"f ~~ f": 0.5, "n ~1": 1, "t ~~ t": 2, "t | df": 6})
    moments = implied_moments(spec, np.tile(values, (2, 3, 1)), dataset, covariances=False)[0, 1]
    assert moments.cov is None
    noise = [np.pi**2 / 3, np.log1p(np.exp(-1.25)), 3]
    np.testing.assert_allclose(moments.variance[1, 2, :3], np.add(0.5, noise))


@pytest.mark.parametrize("paths", ["y ~ m", 'y ~ rv("s")*m', "y ~ m + m:x"])
@pytest.mark.parametrize("family", ["student_t", "logit", "poisson"])
def test_cluster_differences_pass_through_a_mediator_that_predicts_by_its_value(family, paths):
    kind = {"student_t": "normal", "logit": "ordinal", "poisson": "counts"}[family]
    columns = {"normal": "x y z"} | {kind: "x y z m" if kind == "normal" else "m"}
    options = {"ordered": ["m"], "link": "logit"} if family == "logit" else {"families": {"m": family}}
    text = levels(f"m ~ 0.3*x\n{paths}\nz ~ y", "m ~ 0.3*w\ny ~ m\nz ~ y")
    spec, dataset = prepared(text, some_data(12, between="w", **columns), cluster="cluster", **options)
    stated = {"m ~~ m [between]": 0.3 if family == "poisson" else 2, "y ~ m [between]": 0.5, "y ~~ y [between]": 0.4}
    stated |= {"s ~1 [between]": 1} if "rv" in paths else {"y ~ m [within]": 1}
    values = set_values(spec, stated | ({"m | df [within]": 8} if family == "student_t" else {}))
    within, between = (implied_moments(spec, values, dataset)[0, level] for level in (1, 2))

    # Rows take their covariate from the whole sample, so that clusters don't differ in it.
    rng, count = np.random.default_rng(3), 60000
    table = dataset.values[rng.integers(len(dataset), size=2 * count)]
    table[:, dataset.names.index("w")] = np.repeat(table[::2, dataset.names.index("w")], 2)
    pairs = np.repeat(np.arange(count), 2)
    design = replace(
        dataset,
        values=table,
        group=0 * pairs,
        clusters=(Clusters(pairs, pd.RangeIndex(pairs.max() + 1)),),
        index=pd.RangeIndex(2 * count),
    )
    made = generate(spec, values, design, rng)
    y, z = made.columns["y"], made.columns["z"]
    for name, column in (("y", y), ("z", z)):
        shared = between.variance[between.nodes.index(Node(name, 2))]
        total = shared + within.variance[within.nodes.index(Node(name))]
        assert total == pytest.approx(column.var(), rel=0.05)
        assert shared / total == pytest.approx(np.corrcoef(column[::2], column[1::2])[0, 1], abs=0.02)
    at_y, at_z = (between.nodes.index(Node(name, 2)) for name in "yz")
    assert between.cov[at_y, at_z] == pytest.approx(np.cov(y[::2], z[1::2])[0, 1], rel=0.06)
    assert between.predicting_variance[at_y] == pytest.approx(made.nodes[Node("y", 2)].var(), rel=0.03)
