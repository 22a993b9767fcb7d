"""Seeded random models of every kind compile, and agree with the oracle or get a documented refusal."""

from pathlib import Path

import agreement
import densities
import joint_density
import numpy as np
import pytest
from brute_force import by_grid
from model_kinds import KINDS, example
from prepared import holzinger
from random_models import random_model

import semstan

QUICK = 10  # of the seeds
RARE = (98, 167, 217, 355, 358, 369)  # these have what the first ones lack
SEEDS = (*range(100 - len(RARE)), *RARE)
PLANS = {
    *("moments", "intercepts", "grid, quadrature", "pair", "conditional", "conditional, sampled"),
    *("sites", "sites, quadrature"),
    *(method + how for method in ("persons", "clusters") for how in ("", ", quadrature", ", sampled")),
}


@pytest.mark.parametrize("seed", [*SEEDS[:QUICK], *(pytest.param(n, marks=pytest.mark.slow) for n in SEEDS[QUICK:])])
def test_every_program_of_a_random_model_has_the_right_likelihood(seed):
    outcome = agreement.check(seed)
    assert outcome.plans or outcome.refusal


@pytest.mark.slow
def test_the_seeds_cover_every_feature_plan_and_refusal():
    covered = set().union(*map(agreement.coverage, SEEDS))
    assert not set().union(*(random_model(seed).features for seed in range(1000))) - covered
    assert not PLANS.union(refusal.name for refusal in agreement.REFUSALS) - covered


def test_the_docs_list_the_refusals_that_pass():
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
    rows = [line for line in page.partition("## Valid models that are refused")[2].splitlines() if '| "' in line]
    assert [row.split(" | ")[1].strip('"') for row in rows] == [refusal.words for refusal in agreement.REFUSALS]


@pytest.mark.parametrize("refusal", agreement.REFUSALS, ids=lambda refusal: refusal.name)
def test_a_refusal_that_a_model_does_not_deserve_fails(refusal, monkeypatch):
    def refuse(*_, **__):
        raise semstan.SemstanError(refusal.words)

    monkeypatch.setattr(semstan, "Model", refuse)
    seed = next(seed for seed in SEEDS if not refusal.features <= random_model(seed).features)
    with pytest.raises(semstan.SemstanError):
        agreement.check(seed)


def test_latents_that_covary_with_their_own_causes_can_be_sampled():
    text = "g =~ x4 + x5 + x6; h =~ x7 + x8 + x9; f =~ x1 + x2 + x3; g ~ f; h ~~ g + f; x1 + x4 ~ ageyr"
    assert "conditional, sampled" in agreement.compare(semstan.Model(text, holzinger()[:40])).plans


def test_a_slightly_wrong_density_fails(monkeypatch):
    right = densities.stan_log_posterior
    monkeypatch.setattr(densities, "stan_log_posterior", lambda *arguments: 1.00001 * right(*arguments))
    with pytest.raises(AssertionError, match="moments gives"):
        agreement.compare(semstan.Model("f =~ x1 + x2 + x3", holzinger()[:40]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_oracle_agrees_with_a_plain_grid(kind):
    spec, values, dataset = example(kind)
    expected = np.sum(by_grid(spec, values, dataset)[0])
    assert joint_density.log_likelihood(spec, values, dataset, 16384) == pytest.approx(expected, abs=0.01)
