"""Classes of rows inside clusters, against sums over a grid of effects or over all the rows' classes."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up
from scipy.special import expit, logsumexp, softmax
from scipy.stats import multivariate_normal, norm

import semstan

GRID = np.linspace(-6, 6, 601)[:, None]
LINES = "level: within\ny ~ x; class ~ z\nlevel: between\ny ~~ y"


def frame(clusters, size):
    """The clusters' rows are interleaved."""
    rng, c = np.random.default_rng(3), np.tile(np.arange(clusters), size)
    data = pd.DataFrame(rng.normal(size=(len(c), 5)), np.arange(len(c))[::-1] * 2, ["x", "z", "y", "y2", "y3"])
    second = rng.random(len(c)) < expit(data["z"])
    data[["y", "y2", "y3"]] += rng.normal(size=(clusters, 3))[c] + 2.0 * second.to_numpy()[:, None]
    return data.assign(c=c, w=rng.normal(size=clusters)[c], g=np.where(c % 2, "a", "b"), u=(data["y2"] > 1) * 1)


def fit_at(text, data, value, draws=10, **options):
    """`value` gives a free row's number from its text, level and class, or None for the usual one."""
    fit = made_up(text, data, chains=1, draws=draws, cluster="c", classes=2, **options)
    for index, row in enumerate(fit.model.spec.rows):
        if row.free and (own := value(f"{row.lhs}{row.op}{row.rhs}", row.level, row.group % 2)) is not None:
            fit.fitted.posterior.values[..., index] = own
    return fit


def over_grid(data, joint, log_prior=lambda rows: norm.logpdf(GRID[:, 0])):
    """`joint` gives classes × effects × rows."""
    found = pd.Series(np.nan, data.index)
    for _, rows in data.groupby("c"):
        own = joint(rows)
        found[rows.index] = softmax(logsumexp(own, axis=0).sum(axis=1) + log_prior(rows)) @ softmax(own, axis=0)[1]
    return found


def agrees(fit, expected, data=None):
    found = fit.class_probabilities(data)
    assert found.index.equals(expected.index)
    np.testing.assert_allclose(found["class_2"], expected, atol=0.04)
    np.testing.assert_allclose(found["class_1"] + found["class_2"], 1)
    assert (found["class_2"] - expected).abs().mean() < 0.01


def usual(text, level, k):
    return 2.0 * k if text.startswith("y") and text.endswith("~1") else {"class~1": 0.0, "class~z": 1.0}.get(text)


def lines(rows):
    y, x, second = rows["y"].to_numpy(), rows["x"].to_numpy(), expit(rows["z"].to_numpy())
    return np.array([norm.logpdf(y, 2 * k + 0.4 * x + GRID) + np.log([1 - second, second][k]) for k in (0, 1)])


@pytest.mark.parametrize(("size", "options"), [(4, {}), (40, {"group": "g"})])
def test_a_random_intercept(size, options):
    data = frame(12, size)
    fit, expected = fit_at(LINES, data, usual, **options), over_grid(data, lines)
    agrees(fit, expected)
    agrees(fit, over_grid(data.iloc[:20], lines), data.iloc[:20])
    each = -expected * np.log(expected) - (1 - expected) * np.log1p(-expected)
    assert fit.entropy() == pytest.approx(1 - each.mean() / np.log(2), abs=0.01)
    assert fit.classification()["count"].sum() == len(data)


def test_a_cluster_s_outcome_informs_its_effect_and_items_need_not_be_normal():
    text = "level: within\nclass =~ u; class ~ z\nlevel: between\nu ~~ u + w; w ~ c(a, a)*1"
    data, values = frame(12, 6), {"u~~w": 0.7, "w~~u": 0.7, "w~1": 0.0}
    fit = fit_at(
        text, data, lambda t, level, k: (values | {"u|t1": 1.0 - 2 * k}).get(t, usual(t, level, k)), ordered=["u"]
    )

    def items(rows):
        side, second = 2 * rows["u"].to_numpy() - 1, expit(rows["z"].to_numpy())
        return np.array([norm.logcdf(side * (GRID - 1 + 2 * k)) + np.log([1 - second, second][k]) for k in (0, 1)])

    agrees(fit, over_grid(data, items, lambda rows: norm.logpdf(GRID[:, 0], 0.7 * rows["w"].iloc[0], 0.51**0.5)))


def over_classes(data, names, mean, within, between, second):
    """Given all its rows' classes, a cluster's values are jointly normal."""
    found = pd.Series(np.nan, data.index)
    for _, rows in data.groupby("c"):
        y, count = rows[names].to_numpy().ravel(), len(rows)
        seen, classes = ~np.isnan(y), np.array(list(product((0, 1), repeat=count)))
        cov = np.kron(np.eye(count), within) + between(rows)
        gaps = y - np.array([mean(rows, own).ravel() for own in classes])
        prior = np.log(np.where(classes, second(rows), 1 - second(rows))).sum(axis=1)
        found[rows.index] = softmax(multivariate_normal.logpdf(gaps[:, seen], cov=cov[seen][:, seen]) + prior) @ classes
    return found


def by_z(rows):
    return expit(rows["z"].to_numpy())


def test_factors_at_both_levels_with_missing_values():
    text = "level: within\nf =~ y + y2 + y3; class ~ z\nlevel: between\nb =~ y + y2 + y3"
    data, names = frame(15, 4), ["y", "y2", "y3"]
    data.loc[data.index[::5], "y2"] = np.nan
    cov = np.outer([1, 0.8, 0.8], [1, 0.8, 0.8]) + np.eye(3)
    expected = over_classes(
        data, names, lambda _, own: np.outer(own, [2, 2, 2]), cov, lambda _: np.kron(np.ones((4, 4)), cov), by_z
    )
    agrees(fit_at(text, data, usual), expected)


def test_a_random_slope():
    text = "level: within\ny ~ rv('s')*x; class ~ z\nlevel: between\ny ~~ y + s"
    data = frame(15, 5)

    def between(rows):
        design = np.c_[np.ones(5), rows["x"]]
        return design @ [[1, 0.2], [0.2, 1]] @ design.T

    expected = over_classes(data, ["y"], lambda rows, own: own * (2 - rows["x"].to_numpy()), 1, between, by_z)
    agrees(fit_at(text, data, lambda t, level, k: -k if t == "s~1" else usual(t, level, k)), expected)


def test_the_within_part_of_a_split_covariate_predicts_class():
    text = "level: within\ny ~ z; class ~ z\nlevel: between\ny ~ z; y ~~ 0*y"
    data = frame(12, 5).eval("z = z + w")
    fit = fit_at(
        text, data, lambda t, level, k: {("y~z", 2): -0.5, ("z~1", 2): 0.0}.get((t, level), usual(t, level, k))
    )

    def joint(rows):
        y, own = rows["y"].to_numpy(), rows["z"].to_numpy() - GRID
        densities = [norm.logpdf(y, 2 * k + 0.4 * own - 0.5 * GRID) + np.log(expit((2 * k - 1) * own)) for k in (0, 1)]
        return densities + norm.logpdf(own)

    agrees(fit, over_grid(data, joint))


def test_without_effects_bayes_rule_is_exact():
    data = frame(12, 4)
    fit = fit_at(LINES.replace("y ~~ y", "y ~~ 0*y"), data, usual)
    np.testing.assert_allclose(fit.class_probabilities()["class_2"], softmax(lines(data)[:, 300], axis=0)[1])


@pytest.mark.slow
def test_a_sampled_fit_keeps_its_figures_when_saved(tmp_path):
    text = "level: within\nclass =~ y + y2 + y3; class ~ z\nlevel: between\ny ~~ y; y2 ~~ y2; y3 ~~ y3"
    fit = semstan.fit(text, frame(15, 12), cluster="c", classes=2, chains=2, draws=200, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = semstan.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.class_probabilities(), fit.class_probabilities())
    assert f"Entropy {fit.entropy():.3f}" in str(loaded.summary()) and "relative entropy" in fit.methods()
    # The classes' mean probabilities are their shares, which Stan estimated.
    assert fit.class_probabilities()["class_2"].mean() == pytest.approx(fit.class_sizes()["mean"][1], abs=0.02)


@pytest.mark.parametrize(
    ("text", "missing", "message"),
    [(LINES, True, "z predicts class and has missing"), (LINES[:-1] + "c(a, b)*y", False, "spread of y between")],
)
def test_what_would_not_be_right_is_refused(text, missing, message):
    data = frame(12, 4)
    fit = fit_at(text, data.assign(z=data["z"].mask(missing & (data.index == 0))), usual)
    with pytest.raises(semstan.SemstanError, match=message):
        fit.class_probabilities()
    assert "Entropy" not in str(fit.table("classes"))


@pytest.mark.filterwarnings("ignore:All-NaN")  # constant draws have no ESS
def test_distal_outcomes_and_cross_validation_stay_refused():
    fit = fit_at(LINES, frame(12, 4), usual, draws=100)
    for call in (lambda: fit.distal("y2"), fit.loo):
        with pytest.raises(semstan.SemstanError, match="classes of rows inside clusters"):
            call()
