"""The programs of mixtures, against an oracle that shares no code with them."""

from dataclasses import replace

import numpy as np
import pytest
from densities import nearby_values, preconditioned_density, stan_log_likelihood, stan_log_prior, target_of
from mixture_zoo import MIXTURES, PROFILES, class_densities, log_likelihood, log_shares, mixture, units_of
from scipy import stats
from scipy.special import logsumexp
from zoo import levels, survey

import semstan
from semstan.data.subsample import Stratum, Subsample
from semstan.inference.correction.target import WeightedTarget
from semstan.stan.corrected import CorrectedProgram

DRAWS = 2**12  # of importance sampling, where an integral isn't normal


def cases(names, quick=()):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def few_units(model, count):
    """Of each group, its smallest units and the one with the most missing values."""
    dataset = model.dataset
    unit, lacks, kept = dataset.unit(len(model.spec.levels)), np.isnan(dataset.values).sum(axis=1), []
    for group in np.unique(dataset.group):
        rows = np.flatnonzero(dataset.group == group)
        units = np.unique(unit[rows])
        kept += list(units[np.argsort(np.bincount(unit)[units], kind="stable")][: 1 if group else count])
        kept += [unit[rows[lacks[rows].argmax()]]] if lacks[rows].any() else []
    return dataset.take(np.flatnonzero(np.isin(unit, kept)))


def apart(model, dataset, count=3):
    """Values at which the classes differ."""
    return nearby_values(model, target_of(model, dataset=dataset), count, distance=0.15, added_variance=0.3)


def both_programs(model):
    return model._problem.program, model._problem.plain


def check_marginal(model):
    dataset = few_units(model, 3)
    values = apart(model, dataset)
    expected = np.array([log_likelihood(model.spec, one, dataset, DRAWS) for one in values])
    assert np.ptp(expected) > 0.05 and not model._problem.program.samples_latents
    for program in (one for one in both_programs(model) if not one.samples_latents):
        target = target_of(model, program=program, dataset=dataset, around=values)
        assert np.ptp(stan_log_likelihood(model, target, values) - expected) < (5e-3 if program.plan.orders else 1e-6)


MARGINAL = [name for name, (method, *_) in MIXTURES.items() if method != "conditional" or name == "clusters_fixed"]


@pytest.mark.parametrize("name", cases(MARGINAL, quick=["growth_missing", "answers_missing", "clusters"]))
def test_the_marginal_programs_have_the_likelihood(name):
    model = mixture(name)
    assert model.plan.method == MIXTURES[name][0]
    check_marginal(model)


@pytest.mark.parametrize("name", cases(["growth_groups", "answers", "class_on_missing_category", "counts", "clusters"]))
def test_a_weight_multiplies_the_log_of_the_sum_over_classes(name):
    check_marginal(mixture(name, weights={"between": "weight"} if name == "clusters" else "weight"))


def test_a_factor_mixture_of_discrete_items_takes_equal_rows_once():
    model = mixture("graded")
    dataset = model.dataset.take(np.array([0, 1, 0, 2, 0, 1]))
    values = apart(model, dataset)
    tuned, plain = (target_of(model, program=one, dataset=dataset, around=values) for one in both_programs(model))
    assert tuned.data["N"] == len(np.unique(dataset.values, axis=0)) < plain.data["N"]
    assert np.ptp(stan_log_likelihood(model, tuned, values) - stan_log_likelihood(model, plain, values)) < 5e-3


CONDITIONAL = ["growth_varying", "trajectories", "one_class_fixed", "missing_covariate", "single_indicator"]
CONDITIONAL += ["covarying_answers", "clusters_factor", "growth_groups", "graded", "product"]


@pytest.mark.parametrize("name", cases(CONDITIONAL, quick=["growth_varying"]))
def test_sampled_latents_integrate_to_the_likelihood_in_each_class(name):
    model = mixture(name, form="conditional")
    spec, dataset = model.spec, few_units(model, 1)
    values, is_normal = apart(model, dataset, 2), not (spec.families or name.endswith("product"))
    logits = np.array([row.group % spec.classes if str(row) == "class ~1" else 0 for row in spec.rows])
    units = units_of(spec, dataset)
    expected = [sum(class_densities(spec, one, unit, DRAWS) for unit in units) for one in values]
    certain = [
        np.where(logits, 300.0 * (logits == k) - 300 * (k == 0), one) for one in values for k in range(spec.classes)
    ]
    for program in both_programs(model):
        found = stan_log_likelihood(
            model, target_of(model, program=program, dataset=dataset), certain, 0 if is_normal else 2**9
        )
        assert np.ptp(found - np.ravel(expected)) < (1e-5 if is_normal else 0.05)


def at_latents(model, program, dataset, values, latents):
    """The density without the prior, where the variables that are sampled for the units have these values."""
    target = target_of(model, program=program, dataset=dataset)
    points = [np.r_[target.point(one)[: len(target.units)], latents] for one in values]
    return target.density(points) - stan_log_prior(model, values, program)


def value_of(model, values, text, latent_class=0, level=1):
    rows = enumerate(model.spec.rows)
    return next(values[i] for i, row in rows if (str(row), row.group, row.level) == (text, latent_class, level))


@pytest.mark.slow
def test_membership_follows_a_predictor_s_sampled_missing_values():
    model = mixture("class_on_missing_value")
    dataset = few_units(model, 2)
    values, filled = apart(model, dataset), replace(dataset, values=np.nan_to_num(dataset.values, nan=0.7))
    expected = [log_likelihood(model.spec, one, filled) for one in values]
    for program in both_programs(model):
        found = at_latents(model, program, dataset, values, np.full(np.isnan(dataset.values).sum(), 0.7))
        assert np.ptp(found - expected) < 1e-6


def test_classes_of_rows_share_their_cluster_s_effect():
    text = levels("y1 ~ x1; class ~ z", "y1 ~~ y1")
    model = semstan.Model(text, survey(clusters=12), cluster="school", classes=2, class_varying=["regressions"])
    dataset, expected = few_units(model, 3), []
    values, z = apart(model, dataset), np.array([0.3, -1.0, 0.6])
    for one in values:
        effect = np.sqrt(value_of(model, one, "y1 ~~ y1", level=2)) * z[dataset.cluster]
        means = [
            value_of(model, one, "y1 ~1", k, 2) + value_of(model, one, "y1 ~ x1", k) * dataset.column("x1") + effect
            for k in range(2)
        ]
        densities = stats.norm.logpdf(dataset.column("y1"), means, np.sqrt(value_of(model, one, "y1 ~~ y1")))
        shares = [log_shares(model.spec, one, dataset.take(np.array([row]))) for row in range(len(dataset))]
        expected.append(logsumexp(shares + densities.T, axis=1).sum())
    for program in both_programs(model):
        assert np.ptp(at_latents(model, program, dataset, values, z) - expected) < 1e-6


@pytest.mark.parametrize("varying", [[], pytest.param(["residuals"], marks=pytest.mark.slow)])
def test_classes_a_thousand_sds_apart_do_not_overflow(varying):
    frame = survey(clusters=6)[["x1", "x2", "x3"]] + 1e6
    frame += 1000 * (frame.index.to_numpy() % 3)[:, None]
    model = semstan.Model(PROFILES, frame, classes=3, class_varying=varying)
    target, rows = target_of(model), model.spec.rows
    centre = [1e6 + 1000 * row.group if row.lhs != "class" and row.op == "~1" else row.is_variance for row in rows]
    values = [np.array(centre) + shift * np.array([row.op == "~1" for row in rows]) for shift in (0.0, 1.0, 3.0)]
    expected = []
    for one in values:
        means = [[value_of(model, one, f"{name} ~1", k) for name in frame] for k in range(3)]
        densities = stats.norm.logpdf(frame.to_numpy()[:, None], means).sum(axis=2)
        expected.append(logsumexp(log_shares(model.spec, one, model.dataset) + densities, axis=1).sum())
    assert np.ptp(stan_log_likelihood(model, target, values) - expected) < 1e-5
    assert np.isfinite(target.engine.log_density_gradient(target.point(values[1]))[1]).all()


@pytest.mark.parametrize("name", cases(["growth_groups", "answers", "product"]))
def test_strata_and_a_metric_in_blocks_keep_the_density(name):
    model = mixture(name)
    whole = target_of(model, nodes=model.plan.first_order)
    dataset, start = whole.dataset, whole.point(model._problem.starts)
    points = start + 0.05 * whole.units * np.random.default_rng(0).normal(size=(3, len(start)))
    strata = [Stratum(group, 1.0) for group in range(dataset.group.max() + 1) for _ in range(2)]
    subsample = Subsample(dataset, 2 * dataset.group + np.arange(len(dataset)) % 2, strata, len(dataset))
    split = WeightedTarget(CorrectedProgram.of(whole.program), subsample, whole.typical, whole.adaptation, whole.nodes)
    assert np.ptp(split.density(points) - whole.density(points)) < 1e-6
    assert np.ptp(preconditioned_density(whole, points) - whole.density(points)) < 1e-6


def test_what_needs_each_row_s_likelihood_is_refused_where_latents_are_sampled():
    with pytest.raises(semstan.SemstanError, match="weights= needs each unit's likelihood"):
        mixture("factor", form="conditional", weights="weight")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"group": "site", "form": "conditional"}])
def test_columns_may_have_the_names_of_the_loops_counters(options):
    frame, names = survey(clusters=6), {"x1": "k", "x2": "K", "x3": "g", "z": "group", "age": "log_odds"}
    text, densities = "class =~ {x1} + {x2} + {x3}; class ~ {z} + {age}", []
    for own in ({name: name for name in names}, names):
        model = semstan.Model(text.format(**own), frame.rename(columns=own), classes=2, **options)
        values = apart(model, model.dataset)
        densities.append(
            [stan_log_likelihood(model, target_of(model, program=p), values) for p in both_programs(model)]
        )
    assert np.allclose(*densities)
