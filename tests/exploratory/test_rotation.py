"""Rotated draws. `lavaan.json` has the estimates of lavaan 0.7-2 for the Holzinger-Swineford data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_up_fits import SCHOOLS, made_up, medians

import semstan
from semstan.api.fit import Fit
from semstan.inference.rotated import rotated_posterior
from semstan.ir.table import Node
from semstan.ir.turning import loading_rows, turned
from semstan.language.build import build_spec
from semstan.language.options import checked
from semstan.numerics.alignment import aligned_turns
from semstan.numerics.likelihood import log_likelihood
from semstan.numerics.rotation import nearest_orthogonal

LAVAAN = json.loads(Path(__file__).with_name("lavaan.json").read_text())
ITEMS = [f"x{number}" for number in range(1, 10)]
THREE = 'efa("b")*f1 + efa("b")*f2 + efa("b")*f3 =~ ' + " + ".join(ITEMS)
TWO = 'efa("b")*f1 + efa("b")*f2 =~ x4 + x5 + x6 + x7 + x8 + x9\n'
TARGET = {"f1": ITEMS[:3], "f2": ITEMS[3:6], "f3": ITEMS[6:]}


def at(text, estimates, **options):
    free = {str(row) for row in build_spec(text, checked(**options), None).rows if row.free}
    return made_up(text, SCHOOLS, {name: value for name, value in estimates.items() if name in free}, **options)


def scrambled(fit):
    """The unrotated draws, each facing its own way."""
    spec, posterior = fit.model.spec, fit.fitted.unrotated.posterior
    flat, rng = posterior.values.reshape(-1, len(spec.rows)), np.random.default_rng(1)
    sizes = {number: len(block.factors) for number, block in enumerate(spec.exploratory)}
    turns = {number: nearest_orthogonal(rng.normal(size=(len(flat), size, size))) for number, size in sizes.items()}
    return replace(posterior, values=turned(spec, flat, turns).reshape(posterior.values.shape))


def rotated(model, posterior):
    return Fit(model, rotated_posterior(model.spec, model.datasets, posterior), "")


@pytest.fixture(scope="module")
def oblimin():
    return at(THREE, LAVAAN["oblimin"], rotation="oblimin")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("geomin", {}),
        ("oblimin", {"rotation": "oblimin"}),
        ("varimax", {"rotation": "varimax"}),
        ("orthogonal", {"orthogonal": True}),
        ("target", {"rotation": TARGET}),
    ],
)
def test_every_draw_gets_lavaans_solution_whichever_way_it_faced(oblimin, name, options):
    fit = rotated(semstan.Model(THREE, SCHOOLS, **options), scrambled(oblimin))
    assert fit.model.n_parameters == 42
    for parameter, expected in LAVAAN[name].items():
        assert fit.draws(parameter) == pytest.approx(expected, abs=2e-3), parameter


def test_paths_turn_with_their_factors_and_the_criterion_is_given_the_covariates():
    text = TWO + "v =~ x1 + x2 + x3\nf1 ~ a*ageyr\nf2 ~ ageyr\nv ~ b*f1 + f2\nab := a*b"
    fit, expected = at(text, LAVAAN["structural"]), LAVAAN["structural"]
    found = medians(rotated(fit.model, scrambled(fit)).estimates())
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-3)
    assert found["ab := a*b"] == pytest.approx(expected["f1 ~ ageyr"] * expected["v ~ f1"], abs=2e-3)
    assert "ab" not in fit.model.stan_code.partition("data {")[2].split()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TWO + "x1 ~ f1 + f2 + f1:f1 + f1:f2 + f2:f2 + sex + f1:sex + f2:sex", {}),
        (TWO + 'efa("c")*g + efa("c")*h =~ x1 + x2 + x3 + ageyr + agemo\ng + h ~ f1 + f2', {}),
        (TWO + "v =~ x1 + x2 + x3", {"group": "school", "group_equal": ["loadings", "intercepts"]}),
        (TWO, {"group": "school", "group_equal": ["loadings"], "rotation": "varimax"}),
    ],
)
def test_a_rotation_keeps_the_likelihood_and_the_ties(text, options):
    fit = made_up(text, SCHOOLS.dropna(subset="agemo")[::6], sd=0.08, chains=1, draws=2, **options)
    fits = fit.fitted, fit.fitted.unrotated, rotated(fit.model, scrambled(fit)).fitted
    first, *others = (log_likelihood(one.spec, one.values()[0], one.datasets[0], 1e-5).value for one in fits)
    assert np.array(others) == pytest.approx(np.array([first, first]), abs=1e-2)
    assert len({one.spec.n_parameters for one in fits}) == 1
    for rows in fit.model.spec.holders.values():
        assert np.ptp(fits[2].values()[..., rows], axis=-1).max() < 1e-10


def test_sampled_latents_turn_too(oblimin):
    posterior, rng = scrambled(oblimin), np.random.default_rng(1)
    (block,) = oblimin.model.spec.exploratory
    scores = {node: rng.normal(size=(4, 10, len(SCHOOLS))) for node in block.nodes}
    before = replace(posterior, latents=scores)
    after = rotated(oblimin.model, before).posterior

    def common_part(draws):
        loadings = draws.values[..., loading_rows(oblimin.model.spec, block)]
        return loadings @ np.stack([draws.latents[Node(name, 1)] for name in block.factors], axis=-2)

    assert np.allclose(common_part(before), common_part(after))


def test_groups_are_rotated_apart_and_keep_the_first_ones_order():
    pattern = {"a": ([0.7, 0.7, 0, 0.3, 0, 0], [0, 0, 0.7, 0.3, 0.7, 0.7])}
    pattern["b"] = [0.3, 0.3, 0, 0.8, 0, 0], [0, 0, 0.8, 0, 0.3, 0.3]  # by its own salient items, f2 comes first
    values = {
        f"f{factor} =~ {item} [{group}]": loading
        for group, columns in pattern.items()
        for factor, column in enumerate(columns, 1)
        for item, loading in zip(ITEMS[3:], column, strict=True)
    }
    fit = made_up(TWO, SCHOOLS.assign(g=["a", "b"] * 150 + ["a"]), values, group="g")
    found = rotated(fit.model, scrambled(fit))
    assert {name: found.draws(name).mean() for name in values} == pytest.approx(values, abs=0.03)


def test_rival_optima_are_noticed():
    (block,) = semstan.Model(TWO).spec.exploratory
    noise = 0.02 * np.random.default_rng(1).normal(size=(100, 6, 2))

    def rivalled(degrees):
        loadings = 0.7 * np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]) + noise
        return aligned_turns(block, loadings, len(loadings)).rivalled

    assert rivalled([0, 0, 0, 90, 90, 90]) == 0
    assert rivalled([0, 0, 60, 60, 120, 120]) > 0.3  # any two of three clusters make as simple a structure


def test_results_on_the_priors_use_the_unrotated_model(oblimin):
    with pytest.raises(semstan.SemstanError, match="can't take f1 =~ x1: it changes with the rotation"):
        made_up(THREE, SCHOOLS, sd=0.02).plot_prior_posterior("f1 =~ x1")
    assert oblimin.model.priors["note"][0].startswith("before rotation")
    assert "rotates each draw afterwards" in " ".join(oblimin.model.stan_code.replace("//", "").split())
    assert "unrotated" in oblimin.model.equations()


def test_modifications_leave_the_factors_out(oblimin):
    table = oblimin.modifications()
    assert set(table["op"]) == {"~~"}
    assert not {"f1", "f2", "f3"} & {*table["lhs"], *table["rhs"]}


def test_an_item_counts_for_one_factors_reliability():
    left_out = at(THREE, LAVAAN["varimax"], rotation="varimax").reliability()["left_out"]
    assert list(left_out) == [", ".join(item for item in ITEMS if item not in own) for own in TARGET.values()]


@pytest.mark.slow
def test_a_fit_agrees_with_lavaan_in_any_order_of_the_items_and_is_saved(tmp_path):
    text = THREE.replace(" + ".join(ITEMS), "x2 + x1 + x3 + x6 + x5 + x4 + x9 + x8 + x7")
    fit = semstan.fit(text, SCHOOLS, rotation=TARGET, seed=1, progress=False)
    found = medians(fit.estimates())
    assert {name: found[name] for name in LAVAAN["target"]} == pytest.approx(LAVAAN["target"], abs=0.06)
    assert set(fit.model.spec.exploratory[0].anchors) == {"x5", "x8", "x3"}
    assert (fit.sensitivity()["prior"] < 0.05).all()
    fit.save(tmp_path / "fit.nc")
    loaded = semstan.load(tmp_path / "fit.nc")
    assert (loaded.model.spec, loaded.model.options) == (fit.model.spec, fit.model.options)
    assert loaded.model.stan_code == fit.model.stan_code


@pytest.mark.slow
def test_the_comparison_finds_three_factors_and_survives_four():
    found = semstan.compare_factors(SCHOOLS, ITEMS, [2, 3, 4], seed=1, progress=False, chains=2, draws=400)
    assert list(found.table["parameters"]) == [35, 42, 48]
    assert found.table["elpd_diff"].abs()[2] > 25 > 10 > found.table["elpd_diff"].abs()[3]
    assert found.table[["elpd", "ppp"]].notna().all(axis=None)
    assert "With 4 factors, one has fewer than 3" in str(found)
