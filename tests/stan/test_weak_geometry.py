"""The coordinates that small, weak data need. That they keep the posterior is tested against the plain programs."""

import numpy as np
import pytest
from brute_force import some_data
from densities import target_of

import semstan
from semstan.numerics.adaptation import cluster_adaptation

SLOPES = 'level: 1\nm ~ rv("a")*x\ny ~ rv("b")*m\nlevel: 2\nm ~ x\ny ~ m\na ~~ b'


def with_values(model, changes):
    names = [*map(model.spec.row_name, model.spec.rows)]
    values = model._problem.starts.copy()
    values[[*map(names.index, changes)]] = [*changes.values()]
    return values


def test_a_loading_keeps_its_coordinate_while_its_product_with_the_sd_stays():
    model = semstan.Model("f =~ a + b + c; g =~ d + e + h; g ~ f", some_data(60, normal="a b c d e h"))
    target, found = target_of(model), []
    for sd in (0.4, 1.2):
        values = with_values(model, {"f ~~ f": sd**2, "f =~ b": 0.5 / sd, "g ~ f": 0.3 / sd, "g =~ e": 0.7})
        point = target.point(values)
        assert target.values(point) == pytest.approx(values)
        sampled = target.engine.constrain(point)
        found.append(np.r_[sampled["lambda_scaled"][[0, 2]], sampled["beta_scaled"]])
    assert found[0] == pytest.approx(found[1], rel=0.1)


def test_an_sd_bends_nearer_to_zero_with_more_clusters():
    def scale(clusters):
        frame = some_data(10 * clusters, normal="y").assign(site=np.arange(10 * clusters) // 10)
        model = semstan.Model("level: 1\ny ~~ y\nlevel: 2\ny ~~ y", frame, cluster="site")
        return target_of(model).data["psi_softplus_scale"].min() / frame.y.std()

    assert scale(8) > 0.1 and scale(1000) < 0.02


def test_what_rows_say_of_one_slope_does_not_count_for_another_that_hardly_varies():
    frame = some_data(40, normal="x m y").assign(site=np.arange(40) // 10)
    model = semstan.Model(SLOPES, frame, cluster="site")
    apart, joined = (
        with_values(model, {"a ~~ a [between]": 0.25, "b ~~ b [between]": sd**2, "a ~~ b [between]": r * 0.5 * sd})
        for sd, r in ((0.3, 0.0), (0.03, 0.9))
    )
    latents = model._problem.plan.sampled
    first, second = (cluster_adaptation(model.spec, one, model.dataset, latents)[0] for one in (apart, joined))
    assert len(latents) == 2 and second.mean(axis=0) == pytest.approx(first.mean(axis=0), rel=0.5)
