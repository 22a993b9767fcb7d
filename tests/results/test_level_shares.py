"""Implied moments, ICCs and what is printed, with three levels or crossed ones."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up

import semstan
from semstan.ir.table import Node

SLOPES = 'level: 1; y ~ rv("s")*x; level: 2; s ~ z; y ~~ y; level: 3; y ~ w; y ~~ s'
VALUES = {"s ~1 [3]": 0.5, "s ~~ s [2]": 0.3, "s ~~ s [3]": 0.2, "y ~~ y [2]": 0.6, "y ~~ y [3]": 0.7, "y ~~ s": 0.1}


def design(x_by_school=0.0):
    """Covariates with exactly these moments: x has mean 2, and like z and w has variance 1 at its own level."""
    school, room, row = np.indices((40, 2, 4)).reshape(3, -1)
    x = 2 + (-1.0) ** row + x_by_school * (-1.0) ** (school // 2)
    y = np.random.default_rng(1).normal(size=len(x))
    return pd.DataFrame({"school": school, "class": room, "x": x, "z": (-1.0) ** room, "w": (-1.0) ** school, "y": y})


def fitted(cluster, data=None):
    names = ("class", "school") if isinstance(cluster, str) else cluster
    values = {name.replace("[2]", f"[{names[0]}]").replace("[3]", f"[{names[1]}]"): v for name, v in VALUES.items()}
    return made_up(SLOPES, design() if data is None else data, values, cluster=cluster)


# y = (0.5 + 0.4 z + s2 + s3) x + 0.4 w + u2 + u3 + e, with x = 2 + d
OF_CLASS = 0.4**2 + 0.3
VARIANCES = [1 + 0.5**2 + OF_CLASS + 0.2, 0.6 + 4 * OF_CLASS, 0.4**2 + 0.7 + 4 * 0.2 + 4 * 0.1]


@pytest.fixture(scope="module")
def fit():
    return fitted("school/class")


@pytest.mark.parametrize("cluster", ["school/class", ["class", "school"]])
def test_a_random_slope_adds_to_the_variance_of_each_level(cluster):
    scales = fitted(cluster).fitted.scales
    assert [scales.variance[0][Node("y", level)].mean() for level in (1, 2, 3)] == pytest.approx(VARIANCES)


def test_each_level_has_its_share_of_the_variance(fit):
    table = fit.icc()
    assert list(table["level"]) == [2, 3]
    assert list(table["mean"]) == pytest.approx(np.divide(VARIANCES[1:], sum(VARIANCES)))


def test_a_covariate_s_differences_between_schools_count_there():
    text, data = "level: 1; y ~ x", design(x_by_school=3.0).assign(**{"class": lambda d: d.index // 4})
    table = made_up(text, data, {"y ~ x": 1.0}, cluster="school/class").icc()
    assert list(table["mean"]) == pytest.approx([1 / 13, 10 / 13], abs=0.03)


def test_a_random_slope_has_an_sd_at_each_level(fit):
    found = fit.random_coefficients().set_index("quantity")["mean"]
    assert found[["mean", "SD", "SD at the school level"]].tolist() == pytest.approx([0.5, 0.66**0.5, 0.2**0.5])


def test_a_binary_predictor_s_variance_is_shared_out_as_in_a_large_sample():
    text = "level: 1; u ~ x; y ~ u; level: 2; u ~~ u; y ~~ y; level: 3; u ~~ u; y ~~ y"
    data = design().assign(u=lambda d: (d.y.shift(1, fill_value=0) > 0) * 1)
    options = {"cluster": "school/class", "ordered": ["u"], "link": "logit"}
    variance = made_up(text, data, {"y ~ u": 10.0, "u ~ x": 0.0, "u | t1": 0.0}, **options).fitted.scales.variance[0]
    points, weights = np.polynomial.hermite_e.hermegauss(30)
    weights, p = weights / weights.sum(), 1 / (1 + np.exp(-points[:, None] - points))
    of_school, of_both = weights @ (p @ weights - 0.5) ** 2, weights @ (p - 0.5) ** 2 @ weights
    expected = 1 + 100 * np.array([0.25 - of_both, of_both - of_school, of_school])
    assert [variance[Node("y", level)].mean() for level in (1, 2, 3)] == pytest.approx(expected, rel=0.12)


def test_the_summary_counts_each_level_and_says_whether_it_nests(fit):
    text = " ".join(str(fit.summary()).split())
    assert "80 clusters (class) of 4 rows each, nested in school, whose clusters hold 2 of them each." in text
    assert "40 clusters (school) of 8 rows each." in text
    assert "rows each, crossed with class." in " ".join(str(fitted(["class", "school"]).summary()).split())


def test_the_equations_add_each_part_once(fit):
    text = str(fit.model.equations())
    assert text.count(r"y_{\text{school},l} +") == 1
    assert r"\text{ is a unit of class, nested in school.}" in text


def test_simulated_raters_are_dealt_out_evenly():
    sizes = {"target": 5, "rater": 20}
    data = semstan.simulate("level: 1; y ~ 0.5*x", 20, cluster=["target", "rater"], cluster_size=sizes, seed=1)
    assert (pd.crosstab(data.target, data.rater).to_numpy() == np.ones((20, 5))).all()


def test_simulated_covariates_and_missing_values_keep_to_their_levels():
    text, sizes = "level: 1; y ~ 0.5*x; level: 2; y ~ 0.3*z; level: 3; y ~ 0.2*w", {"school": [2, 3], "class": 4}
    data = semstan.simulate(text, 10, cluster="school/class", cluster_size=sizes, missing_rate={"z": 0.3}, seed=1)
    assert (len(data), data["class"].nunique(), data.w.nunique()) == (100, 25, 10)
    assert (data.groupby("class").z.nunique(dropna=False) == 1).all() and data.z.isna().any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cluster", "level", "column"),
    [("school/class", None, "room"), ("school/class", "school", "school"), (["school", "rater"], "rater", "rater")],
)
def test_without_noise_each_cluster_s_line_goes_through_its_mean(cluster, level, column):
    data = design().assign(room=lambda d: d.index // 4, rater=lambda d: d.index % 8 // 2)
    effect = data.rater if level == "rater" else np.sin(data.room)
    data["y"] = data.x + effect + np.cos(data.school) + 1e-3 * data.y
    fit = made_up("level: 1; y ~ x", data, {"y ~ x": 1.0, "y ~~ y [within]": 1e-6}, cluster=cluster)
    lines = fit.cluster_lines("y", "x", at=[2], level=level, draws=8, seed=1)
    assert lines["mean"].to_numpy() == pytest.approx(data.groupby(column).y.mean().to_numpy(), abs=0.01)
