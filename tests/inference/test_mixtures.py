"""Modes, labels and surplus classes, on data whose classes are known by construction."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import semstan
from semstan import SemstanError
from semstan.inference.initialization import initialize
from semstan.inference.mixture.collapse import is_spike
from semstan.inference.mixture.numbering import numbered_by_size, switched_labels
from semstan.inference.mixture.relabelling import class_orders, reordered
from semstan.inference.mixture.search import with_search
from semstan.inference.mixture.surplus import surplus_classes
from semstan.inference.posterior import Posterior
from semstan.ir.values import complete

SHORT = {"chains": 2, "draws": 100, "seed": 1, "progress": False}
MEANS, LOGITS, SLOPES = np.array([0.0, 4, 8]), np.log([0.5, 0.3, 0.2]), np.array([0.0, 0.5, -0.4])


def blobs(centres, counts, seed=0):
    centres = np.repeat(np.array(centres, dtype=float).reshape(len(counts), -1), counts, axis=0)
    noise = np.random.default_rng(seed).normal(size=centres.shape)
    return pd.DataFrame(centres + noise, columns=list("abc")[: centres.shape[1]])


def row(spec, values, text):
    return np.stack([values[..., i] for i, own in enumerate(spec.rows) if str(own) == text], axis=-1)


@pytest.fixture(scope="module")
def three():
    data = blobs(MEANS, [100, 60, 40]).assign(x=np.tile([-1.0, 1], 100))
    return semstan.Model("class =~ a\nclass ~ x", data, classes=3)


def made_up(spec, orders, means=MEANS, logits=LOGITS, noise=(0.1, 0.1, 0.1)):
    """Two chains of 200 draws around three classes, each draw under its own order of them."""
    rng, orders = np.random.default_rng(0), np.broadcast_to(orders, (2, 200, 3))
    truths = {"a ~1": (means, noise), "class ~1": (logits, 0.1), "class ~ x": (SLOPES, 0.1)}
    own = {text: np.take_along_axis(rng.normal(*each, (2, 200, 3)), orders, -1) for text, each in truths.items()}
    found = {}
    for number in spec.holders:
        one = spec.row_of(number)
        draws = own.get(str(one), np.ones((2, 200, 3)))
        found[number] = draws[..., one.group] - (draws[..., 0] if one.lhs == "class" else 0)
    return complete(spec, found)


@pytest.mark.parametrize("switching", ["between", "within"])
def test_switched_draws_are_relabelled_with_their_logits(three, switching):
    every = np.array(list(permutations(range(3))))
    orders = every[[[3], [5]]] if switching == "between" else every[np.random.default_rng(1).integers(6, size=(2, 200))]
    spec, wanted, switched = three.spec, made_up(three.spec, np.arange(3)), made_up(three.spec, orders)
    assert reordered(spec, switched, class_orders(spec, switched, wanted[0, 0])) == pytest.approx(wanted)
    assert f"switch labels {switching} chains" in next(switched_labels(spec, switched))
    assert not list(switched_labels(spec, wanted))


def test_classes_are_numbered_by_size_with_the_mode_and_the_starts(three):
    wanted, values = made_up(three.spec, np.arange(3)), made_up(three.spec, [2, 0, 1])
    posterior = replace(Posterior(values, {}, values[0, 0], 1, "stanli", 0, 0.0), starts=values[:, 0])
    found = numbered_by_size(three.spec, three.dataset, posterior)
    assert found.values == pytest.approx(wanted)
    assert found.mode == pytest.approx(wanted[0, 0])
    assert found.starts == pytest.approx(wanted[:, 0])


def test_empty_and_split_classes_are_named(three):
    def named(**truth):
        return surplus_classes(three.spec, made_up(three.spec, np.arange(3), **truth), three.dataset)

    assert not named()
    assert [one[:20] for one in named(logits=[0, 0, -6], noise=[0.1, 0.1, 9])] == ["Class 3 may be empty"]
    assert [one[:29] for one in named(means=[0, 4, 4.3], noise=[0.1, 0.3, 0.3])] == ["Classes 2 and 3 are one class"]


def modes_of(model, seed=0):
    rng = np.random.default_rng(seed)
    problem = with_search(model._problem, model.dataset, rng)
    initial = initialize(problem, problem.program, model.dataset, rng)
    return problem.search, initial.target.values(np.array([mode.point for mode in initial.modes]))


def test_the_search_finds_small_classes_on_any_scale_and_drops_poorer_modes():
    centres = np.array([0, 6, 12, 30, 36])
    model = semstan.Model("class =~ a", 1000 * blobs(centres, [150, 90, 50, 20, 8]) + 1e6, classes=5)
    _, (best,) = modes_of(model)
    assert row(model.spec, best, "a ~1") == pytest.approx(1000 * centres + 1e6, abs=800)
    assert softmax([0, *row(model.spec, best, "class ~1")]) * 318 == pytest.approx([150, 90, 50, 20, 8], abs=3)


def test_a_mean_that_is_fixed_in_one_class_leaves_one_mode_with_the_larger_class_first():
    text = "f =~ a + b + c\nf ~ c(0, NA)*1\n" + "".join(f"{y} ~ c(n{y}, n{y})*1\n" for y in "abc")
    shared = np.random.default_rng(1).normal(size=(200, 1))
    model = semstan.Model(text, blobs([[6] * 3, [0] * 3], [140, 60]) + shared, classes=2)
    _, (best,) = modes_of(model)
    assert row(model.spec, best, "f ~1") == pytest.approx([0, -6], abs=0.6)


@pytest.mark.slow
def test_rival_modes_get_chains_and_are_reported():
    corner = blobs([[6, 6]], [30])
    corner = pd.concat([corner, corner.set_axis(["b", "a"], axis=1)])  # so that both ways to halve a square are as good
    square = pd.concat([corner * [a, b] for a in (1, -1) for b in (1, -1)], ignore_index=True)
    fit = semstan.fit("class =~ a + b", square, classes=2, **SHORT)
    assert sorted(row(fit.model.spec, fit.posterior.values, "a ~~ a").mean(axis=(1, 2)) > 10) == [False, True]
    assert "2 rival modes: classes of 50%, 50% (found by" in str(fit.diagnostics)
    assert "stay in separate modes" in str(fit.diagnostics)
    assert not fit.diagnostics.surplus


def test_chains_that_start_under_other_labels_agree():
    inits = [{"a ~1 [class 1]": 5, "a ~1 [class 2]": 0}, {}]
    fit = semstan.fit(
        "a ~ c(m1, m2)*1\ngap := m2 - m1", blobs([0, 5], [70, 30]), classes=2, inits=inits, starts=3, **SHORT
    )
    gap = fit.estimates().query("op == ':='").iloc[0]
    assert gap["mean"] == pytest.approx(5, abs=0.6)
    assert gap["r_hat"] < 1.2
    assert "made 3 starts" in str(fit.diagnostics)


def test_a_wider_prior_is_wider_in_every_class(three):
    problem = three._problem
    wider = problem.with_wider_priors({next(r.parameter for r in problem.spec.rows if str(r) == "a ~1"): 10.0})
    assert len({own.prior for own in wider.spec.rows if str(own) == "a ~1"}) == 1
    assert len(wider.widened) == 3


@pytest.mark.parametrize("options", [{"starts": 0}, {"starts": 5, "tuned": False}, {"starts": 5, "prior_only": True}])
def test_starts_that_would_be_ignored_are_refused(three, options):
    with pytest.raises(SemstanError, match="starts"):
        three.sample(**options)


def test_starts_need_classes():
    with pytest.raises(SemstanError, match="needs classes="):
        semstan.fit("a ~ 1", blobs([0], [20]), starts=5)


@pytest.mark.slow
def test_too_many_classes_are_not_blamed_on_the_sampler_or_retried():
    fit = semstan.fit("class =~ a + b", blobs([[0, 0], [5, 5]], [90, 60]), classes=3, draws=500, seed=1, progress=False)
    assert fit.diagnostics.verdict.startswith("Too many classes")
    assert "Try classes=2" in fit.diagnostics.verdict
    assert "R-hat" not in fit.diagnostics.verdict
    assert len(fit.posterior.notes) == 1


@pytest.mark.slow
def test_no_class_shrinks_onto_one_point():
    data = blobs([0, 5], [80, 50])
    data.loc[:2, "a"] = data.a[3]
    fit = semstan.fit("class =~ a", data, classes=2, class_varying=["residuals"], starts=40, **SHORT)
    assert row(fit.model.spec, fit.posterior.values, "a ~~ a").min() > 0.2


@pytest.mark.slow
def test_imputed_frames_share_labels_though_their_largest_classes_differ():
    frames = [blobs([0, 6], [55, 45]), blobs([0, 6], [48, 52])]
    fit = semstan.fit("class =~ a", frames, classes=2, **SHORT)
    means = row(fit.model.spec, fit.posterior.values, "a ~1").mean(axis=1)
    assert means == pytest.approx(np.tile([0, 6], (4, 1)), abs=0.6)


def test_a_class_that_collapses_onto_equal_answers_is_an_error_and_a_small_spike_is_dropped():
    data = blobs([[0, 0]], [200]).mul(1.5).round()
    data.loc[:79, "b"] = data["a"]
    options = {"classes": 2, "class_varying": ["residuals", "residual.covariances"]}
    model = semstan.Model("a ~~ b", data, **options)
    with pytest.raises(SemstanError, match="of the rows in which a, b determine one another"):
        modes_of(model)
    spec = model.spec
    values = np.array([0.5 if own.is_covariance and not own.group else 1.0 for own in spec.rows])
    second = np.arange(200) < 2
    assert is_spike(spec, values, np.array([~second, second]), np.zeros(200, dtype=np.intp))
    guarded = semstan.Model("a ~~ b", data, priors={"correlations": "inv_wishart(4)"}, **options)
    assert modes_of(guarded)[0].modes
