import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

import semstan
from semstan import SemstanError

BRIEF = {"chains": 2, "draws": 1, "warmup": 0, "seed": 1, "target_accept": 0.8}


@pytest.fixture(scope="module")
def model():
    return semstan.Model(TWO_FACTORS.replace("x6", "b*x6"), SCHOOLS)


def items():
    frame = noise("u v w")
    return frame.assign(u=frame.u.gt(0) + 0, v=np.digitize(frame.v, [-0.5, 0.5]), w=np.digitize(frame.w, [-1, 0, 1]))


@pytest.mark.parametrize("tuned", [True, False])
def test_classes_are_on_their_own_scales_and_yield_to_parameters(model, tuned):
    inits = {"visual =~ x2": 0.3, "b": 0.4, "loadings": 1.5, "residual_sd": 2, "x1 ~~ x1": 2, "latent_sd": 3}
    starts = model.sample(inits=inits | {"correlations": -0.5}, tuned=tuned, **BRIEF).inits
    expected = {"visual =~ x2": 0.3, "visual =~ x3": 1.5, "textual =~ x6": 0.4, "x1 ~~ x1": 2, "x2 ~~ x2": 4}
    expected |= {"visual ~~ visual": 9, "visual ~~ textual": -4.5}
    assert starts.shape == (model.n_parameters, 2)
    for chain in starts:
        np.testing.assert_allclose(starts.loc[list(expected), chain], list(expected.values()))
    assert starts.loc["x1 ~1", 0] != starts.loc["x1 ~1", 1]


def test_a_small_sd_leaves_a_random_correlation_as_it_was(model):
    def correlation(**options):
        starts = model.sample(tuned=False, **BRIEF, **options).inits.T
        return starts["visual ~~ textual"] / np.sqrt(starts["visual ~~ visual"] * starts["textual ~~ textual"])

    np.testing.assert_allclose(correlation(inits={"latent_sd": 0.01}), correlation())


def test_thresholds_take_a_list():
    model = semstan.Model("f =~ u + v + w", items(), ordered=True, form="conditional")
    starts = model.sample(inits={"thresholds": [-1, 0.5, 3], "w | t3": 2}, tuned=False, **BRIEF).inits[0]
    np.testing.assert_allclose(starts[starts.index.str.contains("|", regex=False)], [-1, -1, 0.5, -1, 0.5, 2])
    with pytest.raises(SemstanError, match=r"v has 2 thresholds.*\[-0.5, 0.5\]"):
        model.sample(inits={"thresholds": 0})


def test_a_group_s_start_beats_that_of_all_groups():
    model = semstan.Model("y ~ x", noise("x y"), group="g")
    starts = model.sample(inits={"y ~ x [b]": 2, "y ~ x": 1, "intercepts": 5}, tuned=False, **BRIEF).inits[0]
    np.testing.assert_allclose(starts[["y ~ x [a]", "y ~ x [b]", "y ~1 [a]", "y ~1 [b]"]], [1, 2, 5, 5])


@pytest.mark.parametrize(
    ("inits", "message"),
    [
        ({"loading": 1}, "Did you mean loadings"),
        ({"regressions": 1}, "no free parameter"),
        ({"residual_sd": -1}, r"residual_sd \(for x1 ~~ x1\) must lie between 0 and inf"),
        ({"correlations": 1}, "between -1 and 1"),
        ({"loadings": [1, 2]}, "must be a number"),
        ({"visual ~~ textual": 0.1, "textual ~~ visual": 0.2}, "two starts"),
    ],
)
def test_bad_starts_are_refused(model, inits, message):
    with pytest.raises(SemstanError, match=message):
        model.sample(inits=inits)


def test_a_fit_without_starts_says_so():
    with pytest.raises(SemstanError, match="does not hold its starts"):
        _ = made_up("y ~ x", noise("x y")).inits
