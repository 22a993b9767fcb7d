import numpy as np
import pytest
from brute_force import some_data
from spec_helpers import Facts, build, refusal
from zoo import levels

import semstan

FACTS = Facts(cluster_level=("w1", "w2", "town"))
FACTORS = "xi1 =~ x1 + x2 + x3\neta =~ y1 + y2 + y3\n", "xi2 =~ w1 + w2 + w3\neta =~ y1 + y2 + y3\n"


def meaning(within, between):
    spec = build(levels(within, between), FACTS, cluster="id")
    names = [(set(level.latents), set(level.outcomes), set(level.covariates)) for level in spec.levels]
    return names, {row.slot: (row.value, row.label, row.hidden) for row in spec.rows}


@pytest.mark.parametrize(
    ("natural", "spelled_out"),
    [
        (("y ~ x*w1", "y ~ w1"), ("y ~ x + x:w1", "y ~ w1")),
        (("y ~ x*town", "y ~ town"), ("y ~ x + x:town", "y ~ town")),
        (("y ~ x*w1*w2", "y ~ w2*w1"), ("y ~ x + x:w1 + x:w2 + x:w1:w2", "y ~ w2*w1")),
        (("y ~ x + b*w1", "y ~ w1"), ("y ~ x", "y ~ b*w1")),
        (
            (FACTORS[0] + "eta ~ xi1*xi2", FACTORS[1] + "eta ~ xi2"),
            (FACTORS[0] + "eta ~ xi1 + xi1:xi2", FACTORS[1] + "eta ~ xi2"),
        ),
    ],
)
def test_a_main_effect_written_at_both_levels_is_one_coefficient(natural, spelled_out):
    assert meaning(*natural) == meaning(*spelled_out)


def test_an_ordinal_outcome_keeps_its_scale():
    spec = build(levels("u1 ~ x*w1", "u1 ~ w1"), FACTS, cluster="id", ordered=["u1"])
    assert [row.value for row in spec.rows if row.is_variance] == [1, None]


def test_its_modifiers_must_agree():
    assert "more than one label" in refusal(levels("y ~ x + a*w1", "y ~ b*w1"), FACTS, cluster="id")


def test_an_outcome_that_only_such_an_effect_names_within_is_still_split():
    assert build(levels("y ~ w1", "y ~ w1"), FACTS, cluster="id").is_split("y")


@pytest.fixture
def frame():
    frame = some_data(300, normal="x y m", between="w", clusters=30)
    return frame.assign(y=frame.y + 0.8 * frame.x * frame.w, kind=np.where(frame.w > 0, "high", "low"))


def test_the_data_tell_a_between_variable_from_a_split_one(frame):
    text = levels("y ~ x*w + m + kind", "y ~ w + m + kind")
    spec = semstan.Model(text, frame.assign(w=frame.w.mask(frame.index == 3)), cluster="cluster").spec
    assert [name for name in spec.observed if spec.is_split(name)] == ["y", "m"]


@pytest.mark.parametrize("between", ["y ~ w", "y ~~ y\nm ~ w"])
def test_a_cross_level_interaction_is_recovered(frame, between):
    text = levels("y ~ x*w\nm ~ x", between)
    fit = semstan.fit(text, frame, cluster="cluster", chains=2, draws=200, seed=1)
    assert np.mean(fit.draws("y ~ x:w")) == pytest.approx(0.8, abs=0.2)
