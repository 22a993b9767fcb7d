import numpy as np
import pandas as pd
import pytest

import semstan
from semstan.analysis.ambiguity import unambiguous_spec
from semstan.data import loading
from semstan.data.prepare import prepare
from semstan.data.sample import Sample
from semstan.data.sufficient import sigma_points
from semstan.language.options import checked

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(RNG.normal(size=(48, 2)), columns=["y", "x"]).assign(
    w=RNG.uniform(500, 3000, 48), stratum=np.repeat(["north", "south"], 24), psu=np.tile(np.repeat([1, 2, 3], 8), 2)
)
DATA = DATA.assign(school=np.arange(48) // 4, w2=np.repeat(RNG.uniform(1, 9, 12), 4))
DESIGN = {"weights": "w", "strata": "stratum", "psu": "psu"}
TWO_LEVELS = "level: within\ny ~ x\nlevel: between\ny ~ 1"
BY_LEVEL = {"cluster": "school", "weights": {"within": "w", "between": "w2"}}


def dataset_of(data, text="y ~ x", **keywords):
    options = checked(**keywords)
    sources = loading.load(data, options)
    return prepare(sources, unambiguous_spec(text, options, sources[0]), options)[0]


def test_weights_sum_to_the_rows_used_over_all_groups():
    dataset = dataset_of(DATA.assign(y=DATA.y.mask(DATA.index < 3)), weights="w", group="stratum")
    assert dataset.weights == pytest.approx(DATA.w[3:] / DATA.w[3:].mean())
    assert dataset_of(DATA, psu="psu").weights is None


def test_a_subpopulation_keeps_the_psus_of_the_whole_sample():
    outside = (DATA.stratum == "south") & (DATA.psu > 1)
    dataset = dataset_of(DATA.assign(w=DATA.w.mask(outside, 0), y=DATA.y.mask(outside, -999)), **DESIGN)
    assert dataset.dropped == {"a weight of 0": 16}
    assert dataset.design.psus_in_stratum.tolist() == [3, 3]
    assert dataset.design.psu.tolist() == np.repeat([0, 1, 2, 3], 8).tolist()


def test_a_group_outside_the_subpopulation_is_no_group():
    data = DATA.assign(w=DATA.w.mask(DATA.psu == 2, 0))
    assert dataset_of(data, group="psu", **DESIGN).group.max() == 1


def test_the_rows_of_a_cluster_weigh_as_much_as_its_size():
    dataset = dataset_of(DATA, TWO_LEVELS, **BY_LEVEL)
    assert dataset.unit_weights(1) == pytest.approx(DATA.w / DATA.groupby("school").w.transform("mean"))
    assert dataset.unit_weights(2) == pytest.approx(DATA.w2[::4] / DATA.w2.mean())
    assert dataset.design.psu.tolist() == DATA.school.tolist()


def test_a_grand_mean_is_weighted():
    assert dataset_of(DATA, weights="w", centre="grand").centres["x"] == pytest.approx(
        np.average(DATA.x, weights=DATA.w)
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": DATA.w.mask(DATA.index == 5, -2)}, DESIGN, r"w is negative \(-2\) in row 5"),
        ({"w": DATA.w.mask(DATA.index > 45)}, DESIGN, "w is missing in 2 rows, first in row 46"),
        ({"w": DATA.w.mask(DATA.index == 5, np.inf)}, DESIGN, "w is infinite"),
        ({"w": "heavy"}, DESIGN, "weights must be numbers"),
        ({"w": 0}, DESIGN, "Every row has a weight of 0"),
        ({"psu": DATA.psu.mask(DATA.index > 23, 1)}, DESIGN, "Stratum south of stratum has only one PSU.*Merge"),
        ({"psu": 1}, {"psu": "psu"}, "psu has a single value"),
        ({"psu": DATA.psu.mask(DATA.index == 7)}, DESIGN, "psu= names, is missing in row 7"),
        ({}, {"weights": "ww"}, "no column ww"),
        ({}, {"weights": DATA.w}, "the name of one column"),
        ({}, {"weights": {"within": "w"}}, "need a two-level model"),
        ({}, {"weights": "w", "cluster": "school"}, "needs the level of each weight"),
        ({"w2": DATA.w}, BY_LEVEL, "varies inside school 0"),
        ({"psu": DATA.index % 2}, {"cluster": "school", "psu": "psu"}, "school 0 has rows in several"),
    ],
)
def test_a_bad_design_is_refused(change, options, message):
    with pytest.raises(semstan.SemstanError, match=message):
        dataset_of(DATA.assign(**change), TWO_LEVELS if "cluster" in options else "y ~ x", **options)


def test_published_moments_have_no_design():
    with pytest.raises(semstan.SemstanError, match="not enough for weights="):
        semstan.Model("y ~ x", semstan.Moments(np.eye(2), 50, names=["y", "x"]), weights="w")


def test_whole_weights_give_the_moments_of_repeated_rows():
    values, copies = np.where(RNG.random((48, 2)) < 0.2, np.nan, DATA[["y", "x"]]), RNG.integers(1, 4, 48)
    ours, repeated = Sample.of("yx", values, None, 1.0 * copies), Sample.of("yx", np.repeat(values, copies, axis=0))
    assert ours.mean == pytest.approx(repeated.mean)
    assert ours.raw_cov == pytest.approx(repeated.raw_cov)
    assert ours.mass == pytest.approx(repeated.pairs)
    assert (ours.pairs == Sample.of("yx", values).pairs).all()


def test_sigma_points_keep_weighted_cross_products():
    table, weights = DATA[["y", "x"]].to_numpy(), DATA.w.to_numpy()
    _, points, masses = sigma_points(table, np.minimum(np.arange(48) // 2, 3), weights)
    ours, theirs = np.c_[np.ones(len(points)), points], np.c_[np.ones(48), table]
    assert ours.T * masses @ ours == pytest.approx(theirs.T * weights @ theirs)
