"""Distal outcomes where classes overlap. The posterior comes from a Gibbs sampler that is written here."""

import numpy as np
import pandas as pd
import pytest
from made_up_fits import made_up
from scipy.special import expit, logit

from semstan.data.design import Design
from semstan.results.classes.distal import bootstrap_weights

ITEMS, GAP, SHARE = ["y1", "y2", "y3", "y4"], 0.95, 0.4  # the entropy is about 0.47
TEXT = "class =~ y1 + y2 + y3 + y4; y1 ~~ 1*y1; y2 ~~ 1*y2; y3 ~~ 1*y3; y4 ~~ 1*y4"


def sample(rows, rng, slope=0.0):
    """The second class has 1 more of z, and 0.4 more probability of b. `x` predicts class, and z too."""
    x = rng.normal(size=rows)
    second = rng.random(rows) < expit(logit(SHARE) + slope * x)
    data = pd.DataFrame(rng.normal(size=(rows, 4)) + GAP * second[:, None], columns=ITEMS)
    words = np.where(rng.random(rows) < 0.2 + 0.4 * second, "yes", "no")
    return data.assign(x=x, z=50 + second + slope * x + rng.normal(size=rows), b=words, second=second)


def fit_of(data, means, intercept, text=TEXT, **more):
    values = {f"{name} ~ 1 [class {k + 1}]": means[k][j] for k in range(2) for j, name in enumerate(ITEMS)}
    values |= {"class ~ 1": intercept} | more.pop("values", {})
    return made_up(
        text, data, values, chains=1, draws=np.size(intercept) if np.ndim(intercept) else 50, classes=2, **more
    )


def gibbs(table, rng, draws=200):
    means, share, kept = np.outer([0, GAP], np.ones(4)), SHARE, []
    for _ in range(draws + 50):
        odds = logit(share) + table @ (means[1] - means[0]) - (means[1] @ means[1] - means[0] @ means[0]) / 2
        second = rng.random(len(table)) < expit(odds)
        counts = np.array([[(~second).sum()], [second.sum()]]) + 0.1
        means = np.array([~second, second]) @ table / counts + rng.normal(size=(2, 4)) / np.sqrt(counts)
        kept.append((means, share := rng.beta(counts[1, 0] + 1, counts[0, 0] + 1)))
    means, shares = map(np.array, zip(*kept[50:], strict=True))
    return means.transpose(1, 2, 0)[:, :, None], logit(shares)[None]


def test_the_classes_own_means_are_recovered_beside_a_covariate_and_missing_values():
    data = sample(8000, np.random.default_rng(0), slope=1.0)
    truth, given = data.groupby("second")["z"].mean().to_numpy(), data.assign(b=data["b"].mask(data["y1"] > 1.5))
    fit = fit_of(given, [[0] * 4, [GAP] * 4], logit(SHARE), TEXT + "; class ~ x", values={"class ~ x": 1.0})
    found = fit.distal(["z", "b"])
    assert found.table["category"].tolist() == ["", "", "yes", "yes"] and "b is missing" in str(found)
    np.testing.assert_allclose(found.table["median"], [*truth, 0.2, 0.6], atol=0.06)
    np.testing.assert_allclose(found.differences["median"], [truth[1] - truth[0], 0.4], atol=0.1)


def test_weights_count_and_rows_are_matched_by_their_index():
    data = sample(300, np.random.default_rng(1)).assign(w=np.tile([1.0, 4.0], 150))
    data[ITEMS] += 20 * data[["second"]].to_numpy()
    data["z"] += 3 * (data["w"] > 1)
    fit = fit_of(data, [[0] * 4, [20] * 4], 0.0, weights="w", missing_codes=[])
    expected = [np.average(own["z"], weights=own["w"]) for _, own in data.groupby("second")]
    np.testing.assert_allclose(fit.distal(data["z"][::-1]).table["mean"], expected, atol=0.02)


def test_the_bootstrap_has_the_design_s_variance():
    totals, strata = np.array([1.0, 3.0, 10.0, 14.0, 21.0]), np.array([0, 0, 1, 1, 1])
    weights = bootstrap_weights(Design(np.arange(5), strata), 20_000, np.random.default_rng(0))
    assert (weights @ totals).var() == pytest.approx(2 * totals[:2].var(ddof=1) + 3 * totals[2:].var(ddof=1), rel=0.05)


def replicated(count):
    """For each replication: the entropy, and the difference in z with its interval, by BCH and by the likeliest."""
    rng, found = np.random.default_rng(2), []
    for _ in range(count):
        data = sample(600, rng)
        fit = fit_of(data, *gibbs(data[ITEMS].to_numpy(), rng))
        by_likeliest = data["z"].groupby(fit.class_probabilities()["likeliest"])
        gap, reach = np.diff(by_likeliest.mean()).item(), 1.96 * np.hypot(*by_likeliest.sem())
        own = fit.distal("z").differences.loc[0, ["median", "lower", "upper"]]
        found.append([fit.entropy(), *own, gap, gap - reach, gap + reach])
    return np.array(found)


@pytest.mark.slow
def test_intervals_cover_where_those_by_the_likeliest_class_do_not():
    entropy, bch, lower, upper, naive, low, high = replicated(25).T
    assert entropy.mean() < 0.6 and abs(bch.mean() - 1) < 0.1 and naive.mean() < 0.8
    assert ((lower < 1) & (upper > 1)).mean() >= 0.8 and ((low < 1) & (high > 1)).mean() < 0.4


def test_a_comparison_of_classes_that_are_one_says_so():
    rng = np.random.default_rng(3)
    fit = fit_of(sample(100, rng), rng.normal(0, 0.3, (2, 4, 1, 60)), rng.normal(0, 0.1, (1, 60)))
    assert "are one class, split in two" in str(fit.distal(["z"]))
