import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

from semstan import SemstanError

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    return made_up(TWO_FACTORS, SCHOOLS, sd=0.05, draws=50)


def test_a_trace_has_a_line_for_each_chain(fit):
    (axes,) = fit.plot_trace("visual =~ x2").axes
    assert axes.get_title() == "visual =~ x2"
    np.testing.assert_array_equal(np.ravel([line.get_ydata() for line in axes.lines[:4]]), fit.draws("visual =~ x2"))


def test_densities_are_chosen_by_kind_and_integrate_to_one(fit):
    figure = fit.plot_density("loadings")
    assert [axes.get_title() for axes in figure.axes] == [
        "visual =~ x2",
        "visual =~ x3",
        "textual =~ x5",
        "textual =~ x6",
    ]
    x, density = figure.axes[0].lines[0].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.02)


def test_a_forest_shows_the_estimates(fit):
    (axes,) = fit.plot_forest(standardized=True).axes
    table = fit.estimates(standardized=True).query("op == '=~' or (op == '~~' and lhs != rhs)")
    assert [text.get_text() for text in axes.get_yticklabels()] == list(table.lhs + " " + table.op + " " + table.rhs)
    np.testing.assert_allclose(axes.lines[-1].get_xdata(), table["median"])
    np.testing.assert_allclose(np.array(axes.collections[0].get_segments())[..., 0], table[["lower", "upper"]])


@pytest.mark.parametrize(("name", "message"), [("loading", "Did you mean loadings"), ("visual =~ x1", "no draws vary")])
def test_what_cannot_be_plotted_is_refused(fit, name, message):
    with pytest.raises(SemstanError, match=message):
        fit.plot_trace(name)


def test_simple_slope_lines_are_the_regression_lines():
    (axes,) = made_up("y ~ x*z", noise("x z y")).plot_simple_slopes("y", "x", at=[-1, 2]).axes
    x, y = axes.lines[1].get_data()
    np.testing.assert_allclose(y, 0.5 + 0.4 * (x + 2 + 2 * x))
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["−1", "2"]


def test_a_square_is_one_curve_with_tangents():
    (axes,) = made_up("y ~ x + x:x", noise("x y")).plot_simple_slopes("y", "x", at=[1]).axes
    curve, tangent = (np.polyfit(*line.get_data(), 2) for line in axes.lines)
    assert [*curve, *tangent] == pytest.approx([0.4, 0.4, 0.5, 0, 1.2, 0.1])


def test_the_johnson_neyman_plot_marks_the_regions_of_each_group():
    fit = made_up("y ~ x*z", noise("x z y"), sd=0.05, draws=50, group="g")
    credible = fit.johnson_neyman("y", "x").query("slope != 'uncertain'")
    starts = [patch.get_x() for axes in fit.plot_johnson_neyman("y", "x").axes for patch in axes.patches]
    assert starts == pytest.approx(list(credible.start))


def test_item_plots_show_the_curves_and_keep_odd_names_as_text():
    names = ["$\\a$", "_b", "c$"]
    data = noise(names)[names].clip(-1, 1).round()
    fit = made_up("`$f^$` =~ `$\\a$` + _b + `c$`", data, ordered=True)
    items, information = fit.plot_items(names[0]), fit.plot_information()
    np.testing.assert_allclose(sum(line.get_ydata() for line in items.axes[0].lines), 1)
    np.testing.assert_allclose(information.axes[1].lines[0].get_ydata(), fit.test_information()["median"])
    page = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        information.savefig(page, format="svg")
    assert all(f">{name}<" in page.getvalue() for name in [*names, "$f^$ (standardized)"])
