"""Holds every program of a random model, and NumPy's likelihood, against the oracle.

`python tests/agreement.py 0 2000` checks that range of seeds and counts the results; one seed alone is also printed.
"""

import re
import sys
import time
import traceback
from collections import Counter
from functools import cache, partial
from typing import NamedTuple
from unittest import mock

import densities
import joint_density
import numpy as np
from random_models import random_model
from random_models.draft import COUNTS

import semstan
from semstan.ir.hidden import without_auxiliaries
from semstan.numerics import rules


class Refusal(NamedTuple):
    """`words` are of its message. A model deserves it only with all of `features`."""

    name: str
    words: str
    features: set
    if_sampled: bool = False  # only a program that samples every latent variable is refused


# The only ones that pass. "Valid models that are refused" in docs/models.md lists them.
REFUSALS = (
    Refusal("incomplete discrete predictor", "by its observed value, but", {"incomplete logit or count predictor"}),
    Refusal(
        "auxiliary variable for a discrete outcome",
        "cannot inform the missing values",
        {"auxiliary variable", "incomplete logit or count outcome"},
    ),
    Refusal("split binary covariate", "too many to treat as normal", {"incomplete binary covariate at both levels"}),
    Refusal("variance of 0 in some groups", "is 0 in some groups only", {"zero variance in one group"}, True),
    Refusal("missing categories", "can't be summed out", {"incomplete categories predict an exact indicator"}, True),
)
# With none of these, and no missing categories in two levels, a model has a plan that samples no latents.
MAY_SAMPLE = {"conditional", "latent product", "observed product", "probit", "logit", "student_t", *COUNTS}
EXACT, ROUNDING = 1e-6, 1e-9  # the second as a share of how much the log-likelihood varies
# Draws for each integral that is not normal, and the gap that passes with them. A wider gap calls for more draws.
EFFORTS = ((256, 0.01), (1024, 0.015), (8192, 0.025), (65536, 0.04), (2**19, 0.04), (2**20, 0.04))
MOST_DRAWS = 2**19  # of the oracle
PRINTED_WEIGHTS = 1e-3  # the plain priors have rounded weights
UNSAMPLED = 0.2  # of that gap, for a program without sampled latents, where only the oracle needs the draws
# Pseudo-observations are an approximation, and here one set of cavities serves points that lie far apart. They may miss
# by so much, and by this share of how much the log-likelihood varies. A fit has its own, far stricter, check.
SITES, SITES_SHARE = 0.01, 0.02
SLOW = 4  # seconds for one model, beyond which a run names it
ADDED_VARIANCE = 0.4  # small residuals give products and missing categories separate modes, which the draws miss
DISTANCE = 0.2  # of the compared points from the starting values, in each parameter's natural units


class Outcome(NamedTuple):
    """The plans whose programs agreed, or the name of a refusal that was deserved."""

    features: frozenset
    plans: list
    spreads: list  # of the log-likelihood over the points in each comparison, in multiples of the gap that passed
    refusal: str = ""


def check(seed):
    """Raises whatever goes wrong."""
    model, features, refusal = _built(seed)
    return Outcome(features, [], [], refusal.name) if refusal else compare(model, features)


def coverage(seed):
    """The names of the features and plans that `check` tests, or those of a refusal and what it needs."""
    model, features, refusal = _built(seed)
    if refusal:
        return {refusal.name, *refusal.features}
    return {*features, *(densities.plan_name(program.plan) for program in _programs(model, features))}


def _built(seed):
    text, options, data, features = random_model(seed)
    try:
        return semstan.Model(text, data, **options), features, None
    except semstan.SemstanError as error:
        may_sample = bool(MAY_SAMPLE & features) or {"levels", "incomplete categorical covariate"} <= features
        may_sample |= len(re.findall(r"rv\(\S+\*f", text)) > 1  # one random slope of a latent may multiply another
        return None, features, _deserved(error, features, may_sample)


def _deserved(error, features, may_sample):
    for refusal in REFUSALS:
        if refusal.words in str(error) and refusal.features <= features and (may_sample or not refusal.if_sampled):
            return refusal
    raise error


def _programs(model, features):
    """A refusal of the conditional program leaves the faster ones before it."""
    try:
        yield from densities.programs_of(model)
    except semstan.SemstanError as error:
        _deserved(error, features, may_sample=True)


def compare(model, features=frozenset()):
    """Exact likelihoods are compared on all the data, and those that need numerical integration on a few rows."""
    whole, few = model.dataset, _few_rows(model.dataset, model.spec.families)
    first = densities.target_of(model, program=model._problem.program)
    values = _valid_values(model, first)
    prior = densities.stan_log_prior(model, values, first.program)
    oracle, outcome = _oracle(model.spec, values), Outcome(features, [], [])

    def agrees(what, function, expected=oracle, share=1.0, approximate=False):
        if np.isfinite(expected(whole)).all() and not np.isnan(found := function(whole, 0)).any():
            efforts = [(found, expected(whole), EXACT + ROUNDING * np.ptp(expected(whole)))]
        else:
            efforts = (
                (function(few, draws), expected(few, min(4 * draws, MOST_DRAWS)), share * limit)
                for draws, limit in EFFORTS
            )
        for found, wanted, exact_limit in efforts:
            limit = exact_limit + (SITES + SITES_SHARE * np.ptp(wanted) if approximate else 0)
            if np.ptp(found - wanted) < limit:  # Stan leaves out constants
                outcome.spreads.append(np.ptp(wanted) / limit)
                return
        raise AssertionError(f"{what} gives {found - found[0]}, and the oracle {wanted - wanted[0]}")

    def stan(target, prior, dataset, draws):
        if dataset is not whole:
            finest = max(target.program.plan.orders, default=0) if draws > EFFORTS[0][0] else None
            target = densities.target_of(model, finest, target.program, dataset, around=values)
        return densities.stan_log_posterior(target, values, draws) - prior

    for program in _programs(model, features):
        target = first if program is first.program else densities.target_of(model, program=program)
        name, points = densities.plan_name(program.plan), np.array([target.point(one) for one in values])
        assert np.isfinite(target.density(points)).all(), f"{name} has no density"
        if not outcome.plans or (target.samples_latents and program.plan.method != "conditional"):
            assert np.allclose(densities.preconditioned_density(target, points), target.density(points), rtol=1e-7)
        share = 1.0 if target.samples_latents else UNSAMPLED
        agrees(name, partial(stan, target, prior), share=share, approximate=bool(program.plan.sites))
        outcome.plans.append(name)

    printed = densities.target_of(model, program=model._problem.plain)
    own_prior = densities.stan_log_prior(model, values, printed.program)
    agrees("The plain program", partial(stan, printed, own_prior), share=1.0 if printed.samples_latents else UNSAMPLED)
    parts = (densities.prior_part(model, program) for program in (first.program, printed.program))
    tuned, plain = (densities.on_table_scale(part, values) for part in parts)
    assert np.ptp(tuned - plain) < PRINTED_WEIGHTS, f"The plain prior is {plain}, and the tuned one {tuned}"

    def numpy(dataset, draws):
        with mock.patch.object(rules, "MOST_POINTS", max(draws, rules.MOST_POINTS)):
            return densities.numpy_log_likelihood(model, values, dataset, 0.25 / draws if draws else 1e-6)

    own = without_auxiliaries(model.spec)
    agrees("NumPy", numpy, oracle if own == model.spec else _oracle(own, values))
    target = densities.prior_target(model)
    assert np.isfinite(target.density([target.point(one) for one in values])).all(), "the prior has no density"
    return outcome


def _oracle(spec, values):
    @cache
    def oracle(dataset, draws=0):
        return np.array([joint_density.log_likelihood(spec, one[: len(spec.rows)], dataset, draws) for one in values])

    return oracle


def _valid_values(model, target, count=3):
    """Nearer to the starts if need be, where covariance matrices are positive definite and inequalities hold."""
    for distance in DISTANCE / 2 ** np.arange(8):
        values = densities.nearby_values(model, target, 3 * count, distance=distance, added_variance=ADDED_VARIANCE)
        valid = [one for one in values if np.isfinite(one).all() and np.isfinite(target.density([target.point(one)]))]
        if len(valid) >= count:
            return np.array(valid[:count])
    raise AssertionError("the program has no density near the starting values")


def _few_rows(dataset, nonnormal):
    """The row of each group that lacks the most, and in the last group the fullest other row of its cluster."""
    missing, rows = np.isnan(dataset.values).sum(axis=1), []
    cluster = dataset.group if dataset.cluster is None else dataset.cluster
    for group in np.unique(dataset.group):
        candidates = np.flatnonzero((dataset.group == group) & (np.bincount(cluster)[cluster] > 1))
        first = candidates[missing[candidates].argmax()]
        rows.append(first)
    mates = candidates[(cluster[candidates] == cluster[first]) & (candidates != first)]
    few = dataset.take(np.sort([*rows, mates[missing[mates].argmin()]]))
    for name in nonnormal:
        if np.isnan(few.column(name)).all():  # such data are refused, so programs need not allow for them
            few.values[:, few.names.index(name)] = np.nanmax(dataset.column(name))
    return few


def main(first, stop=None):
    if stop is None:
        random = random_model(first)
        print(random.text, random.options, sorted(random.features), sep="\n\n")
        print(check(first))
        return 0
    counts, began = {title: Counter() for title in ("Models", "Programs", "Features")}, time.process_time()
    spreads = []
    for seed in range(first, stop):
        try:
            start = time.process_time()
            outcome = check(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {type(error).__name__} in {place.name}: {str(error)[:300]}", flush=True)
            counts["Models"]["FAILED"] += 1
            continue
        counts["Models"][f"refused: {outcome.refusal}" if outcome.refusal else "agreed"] += 1
        if (seconds := time.process_time() - start) > SLOW:
            print(f"seed {seed} took {seconds:.0f} s: {outcome.plans}", flush=True)
        spreads += outcome.spreads
        counts["Programs"].update(outcome.plans)
        counts["Features"].update(() if outcome.refusal else outcome.features)
    for title, counter in counts.items():
        print(f"{title}: " + "; ".join(f"{name} {count}" for name, count in counter.most_common()))
    low, median = np.quantile(spreads, [0.01, 0.5])
    print(f"Over the points, the log-likelihood varied by {median:.0f} tolerances (median); in 99% by over {low:.0f}")
    print(f"{time.process_time() - began:.0f} s of processor time")
    return counts["Models"]["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
