"""Two-level programs that sample latents leave them near standard normal, which is what makes them mix.

That their densities are exact is tested with all others.
"""

import numpy as np
import pytest
from densities import nearby_values, programs_of, target_of
from zoo import F, G, H, W, levels, survey, zoo_model

import semstan

PARTS = "y1 ~~ y1; y2 ~~ y2; y3 ~~ y3\n"
NORMAL = {
    "factors": levels(F + G + H + "h ~ f + g + age", H + W + "h ~ u"),
    "random_slopes": levels('y1 ~ rv("s")*x1 + rv("t")*z + age', "y1 + s ~ w1\ny1 + s ~~ t"),
    "random_slope_of_a_factor": levels(H + 'h ~ rv("s")*z', PARTS + "s ~ w1"),
    "split_mediator": levels("y1 ~ y2\ny2 ~ z", "y1 ~ y2"),
}


def departure(target, values):
    """The root mean square of the latents' gradient less a standard normal's."""
    point, own = target.point(values), len(target.units)
    point[own:] = np.random.default_rng(0).standard_normal(len(point) - own)
    return np.sqrt(np.mean(np.square(target.engine.log_density_gradient(point)[1] + point)[own:]))


@pytest.mark.parametrize("name", NORMAL)
def test_the_latents_of_normal_outcomes_are_exactly_standard_normal(name):
    model = semstan.Model(NORMAL[name], survey(clusters=12), cluster="school")
    target = target_of(model, program=list(programs_of(model))[-1])
    assert departure(target, nearby_values(model, target, 1, distance=0.2, added_variance=0.3)[0]) < 1e-3


@pytest.mark.parametrize("name", ["two_level_ordinal", "two_level_graded", "two_level_mixed"])
def test_those_of_discrete_outcomes_are_nearly_so_even_away_from_the_starts(name):
    model = zoo_model(name, **({"group": "site"} if name == "two_level_ordinal" else {}))
    target = target_of(model)
    assert departure(target, nearby_values(model, target, 1, distance=0.1)[0]) < 0.3


def test_a_binary_outcome_of_the_clusters_counts_once_for_each():
    frame = survey(["w2"]).assign(w2=lambda frame: (frame.w2 > 0).astype(float).mask(frame.w2.isna()))
    model = semstan.Model(
        levels("cy1 ~ z", "w2 ~ cy1"), frame, cluster="school", families={"cy1": "poisson", "w2": "logit"}
    )
    target = target_of(model)
    assert np.count_nonzero(target.data["w2_precision"]) == frame.groupby("school").w2.first().count()
    assert departure(target, model._problem.starts) < 0.3


def test_the_order_of_the_clusters_rows_does_not_matter_to_missing_categories():
    frame = survey(["ox4"], clusters=12)
    text, options = levels("cy1 ~ z + ox4", "cy1 ~ w1"), {"cluster": "school", "families": {"cy1": "poisson"}}
    together = frame.iloc[np.argsort(frame.school.factorize()[0], kind="stable")]
    models = [semstan.Model(text, own, **options) for own in (frame, together)]
    first, second = map(target_of, models)
    assert models[0].spec.categorical and "cy1_precision" in first.data
    point = first.point(models[0]._problem.starts)
    point[len(first.units) :] = np.linspace(-1, 1, len(point) - len(first.units))
    assert first.density([point]) == pytest.approx(second.density([point]))
