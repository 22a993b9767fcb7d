import numpy as np
import pytest
from made_up_fits import made_up, noise
from scipy.stats import norm

from semstan import SemstanError

LATENT = "X =~ x1 + x2 + x3\nZ =~ z1 + z2 + z3\n"
ITEMS = noise("x1 x2 x3 z1 z2 z3 y")
DATA = noise("x z w y")


def test_a_latent_moderator_is_probed_at_its_mean_and_one_sd_away():
    fit = made_up(LATENT + "y ~ X*Z", ITEMS, {"Z ~~ Z": np.full((4, 250), 4.0)}, sd=0.05)
    table = fit.simple_slopes("y", "X", prob=0.9)
    assert list(table["at"]) == pytest.approx([-2, 0, 2]) and set(table.moderator) == {"Z"}
    slope = fit.draws("y ~ X") + 2 * fit.draws("y ~ X:Z")
    assert list(table.iloc[2][["lower", "upper"]]) == pytest.approx(np.quantile(slope, [0.05, 0.95]))
    assert table.p_positive[0] == np.mean(fit.draws("y ~ X") - 2 * fit.draws("y ~ X:Z") > 0)


def test_a_square_moderates_its_own_slope():
    fit = made_up(LATENT + "y ~ X + Z + X:X", ITEMS, {"y ~ X:X": -0.3})
    assert list(fit.simple_slopes("y", "X", at=[0, 2])["median"]) == pytest.approx([0.4, 0.4 - 2 * 0.3 * 2])


def test_other_moderators_are_held_at_their_mean_or_where_asked():
    data = DATA.assign(w=DATA.w + 3)
    fit = made_up("y ~ x + z + w + x:z + x:w + x:z:w", data, {"y ~ x:z:w": 0.1})
    for w, hold in ((data.w.mean(), None), (-1, {"w": -1})):
        slope = fit.simple_slopes("y", "x", "z", at=2, hold=hold)["median"].item()
        assert slope == pytest.approx(0.4 + 0.4 * 2 + 0.4 * w + 0.1 * 2 * w)


def test_a_dummy_is_compared_with_the_reference_level():
    data = DATA.assign(arm=np.tile(["a", "b", "c"], 40))
    table = made_up("y ~ x + arm + x:arm", data, {"y ~ x:arm_b": 1.0}).simple_slopes("y", "x", "arm_b")
    assert list(table["at"]) == [0, 1] and list(table["median"]) == pytest.approx([0.4, 1.4])


def test_a_cross_level_moderator_acts_through_the_random_slope():
    data = DATA.assign(w=DATA.c / 4)
    fit = made_up('level: within\ny ~ rv("s")*x\nlevel: between\ny + s ~ w', data, {"s ~ w": 0.3}, cluster="c")
    assert list(fit.simple_slopes("y", "x", at=[0, 2])["median"]) == pytest.approx([0.5, 1.1])
    assert fit.simple_slopes("y", "x", "s", at=0.7)["median"].item() == pytest.approx(0.7)


def test_each_group_has_its_own_slopes():
    table = made_up("y ~ x*z", DATA, {"y ~ x:z [b]": -1.0}, group="g").simple_slopes("y", "x", at=1)
    assert dict(zip(table.group, table["median"], strict=True)) == pytest.approx({"a": 0.8, "b": -0.6})


def test_the_region_is_johnson_and_neymans_for_a_normal_posterior():
    fit = made_up("y ~ x*z", DATA, {"y ~ x": 0.2, "y ~ x:z": 0.5}, sd=0.1, draws=5000)
    table = fit.johnson_neyman("y", "x")
    k = (norm.ppf(0.975) * 0.1) ** 2
    assert list(table.slope) == ["negative", "uncertain", "positive"]
    assert list(table.start[1:]) == pytest.approx(np.sort(np.roots([0.25 - k, 0.2, 0.04 - k])), abs=0.015)
    assert (table.start[0], table.end[2]) == (DATA.z.min(), DATA.z.max())
    assert list(fit.johnson_neyman("y", "x", between=(1, 2)).slope) == ["positive"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": "yy", "predictor": "x"}, "Did you mean y"),
        ({"outcome": "y", "predictor": "q"}, "not a predictor of y"),
        ({"outcome": "y", "predictor": "c"}, "Nothing moderates"),
        ({"outcome": "y", "predictor": "x"}, "moderator=: z, w"),
        ({"outcome": "y", "predictor": "z", "moderator": "w"}, "not a moderator"),
        ({"outcome": "y", "predictor": "z", "at": ["high"]}, "finite numbers"),
        ({"outcome": "y", "predictor": "z", "hold": {"x": 1}}, "is the moderator"),
    ],
)
def test_a_question_that_the_model_cannot_answer_is_refused(arguments, message):
    with pytest.raises(SemstanError, match=message):
        made_up("y ~ x + z + w + c + x:z + x:w", DATA).simple_slopes(**arguments)


def test_a_table_has_a_group_column_only_where_there_are_groups():
    fit = made_up("y ~ x*z", DATA)
    assert list(fit.simple_slopes("y", "x"))[:3] == ["moderator", "at", "mean"]
    assert {"group", "level"} <= set(fit.estimates()) - set(fit.r_squared())
    grouped = made_up("y ~ x*z", DATA.assign(g=np.resize(["a", "b"], len(DATA))), group="g")
    assert list(grouped.simple_slopes("y", "x"))[:4] == ["moderator", "group", "at", "mean"]


def test_a_categorical_moderator_gives_a_slope_for_each_level():
    data = ITEMS.assign(site=np.tile(["east", "north", "west"], 40))
    fit = made_up("f =~ x1 + x2 + x3; y ~ f*site", data, {"y ~ f:site_north": 1.0, "y ~ f:site_west": -0.5})
    table = fit.simple_slopes("y", "f")
    assert set(table.moderator) == {"site"} and list(table["at"]) == ["east", "north", "west"]
    assert list(table["median"]) == pytest.approx([0.4, 1.4, -0.1])
    assert fit.simple_slopes("y", "f", "site", at=["west"])["median"].item() == pytest.approx(-0.1)
    axes = fit.plot_simple_slopes("y", "f").axes[0]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["east", "north", "west"]
    drawn = [np.polyfit(*line.get_data(), 1)[0] for line in axes.lines]
    assert drawn == pytest.approx([0.4, 1.4, -0.1])
    with pytest.raises(SemstanError, match="levels of site"):
        fit.simple_slopes("y", "f", at=["south"])
    with pytest.raises(SemstanError, match="site is the moderator"):
        fit.simple_slopes("y", "f", hold={"site_west": 1})
    with pytest.raises(SemstanError, match="site is categorical"):
        fit.johnson_neyman("y", "f")
