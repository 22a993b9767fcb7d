import numpy as np
import pytest
from made_up_fits import made_up, noise

from semstan import SemstanError

DATA = noise("x z y").assign(w=lambda d: np.cos(d.c), y=lambda d: d.y + d.x * np.sin(d.c))
SLOPES = 'level: 1\ny ~ rv("s")*x + z\nlevel: 2\ny + s ~ w\ny ~~ s'


def fitted(text, data=DATA, **options):
    return made_up(text, data, chains=1, draws=4, cluster="c", **options)


def test_the_lines_are_the_best_linear_unbiased_predictions():
    """Every coefficient is 0.4, every intercept 0.5, every variance 1 and the covariance 0.2."""
    lines = fitted(SLOPES).cluster_lines("y", "x", at=[0, 1])
    for cluster, own in DATA.groupby("c"):
        design, prior = np.c_[np.ones(len(own)), own.x], np.full(2, 0.5 + 0.4 * own.w.iloc[0])
        precision = design.T @ design + np.linalg.inv([[1, 0.2], [0.2, 1]])
        intercept, slope = prior + np.linalg.solve(precision, design.T @ (own.y - 0.4 * own.z - design @ prior))
        expected = intercept + 0.4 * own.z.mean() + slope * np.array([0, 1])
        assert lines[lines.cluster == cluster]["mean"].tolist() == pytest.approx(expected)


def test_a_split_predictor_is_on_the_scale_of_its_column():
    fit = fitted("level: 1\ny ~ x\nlevel: 2\ny ~ x")
    effects, lines = fit.scores(level="between"), fit.cluster_lines("y", "x", at=[2])
    assert lines["mean"].tolist() == pytest.approx((effects.y + 0.4 * (2 - effects.x)).tolist())


def test_the_plots_show_every_cluster_or_a_panel_for_each_chosen_one():
    fit = fitted(SLOPES, group="g")
    assert [len(axes.collections[0].get_segments()) for axes in fit.plot_cluster_lines("y", "x").axes] == [6, 6]
    (axes,) = fit.plot_cluster_lines("y", "x", clusters=3).axes
    own, unpooled = DATA[DATA.c == 3], axes.lines[-1]
    assert np.polyfit(*unpooled.get_data(), 1) == pytest.approx(np.polyfit(own.x, own.y, 1))


def test_what_has_no_lines_is_named():
    fit = fitted(SLOPES)
    for arguments, message in [(("y", "w"), "within-level predictor"), (("y", "x", [99]), "a cluster of c")]:
        with pytest.raises(SemstanError, match=message):
            fit.cluster_lines(*arguments)
    with pytest.raises(SemstanError, match="multilevel"):
        made_up("y ~ x", DATA).cluster_lines("y", "x")
