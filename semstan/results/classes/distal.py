"""Distal outcomes by class, by the method of Bolck, Croon and Hagenaars (BCH) at each draw of the parameters.

A unit's probabilities of the classes are a noisy measure of its class. Means weighted by them mix the classes' own
means, and the matrix of classification errors says how, so it is solved for those. The outcome never enters the model.
Each draw is paired with bootstrap replicates of the units, which add the outcome's own sampling error.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.design import Design
from semstan.data.patterns import split_rows
from semstan.ir.expressions import special
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.numerics.classes import class_probabilities, log_membership
from semstan.results.checks.draws import affordable, draw_count, enough, generator, thinned
from semstan.results.classes.distal_columns import Outcome
from semstan.results.classes.membership import CELLS, MOST_DRAWS, class_place, mean_probabilities, unit_weights
from semstan.results.classes.profiles import shown_categories
from semstan.results.fitted import Fitted
from semstan.results.intervals import labelled

FEWEST_DRAWS = 50
REPLICATE_CELLS, FEWEST_REPLICATES, MOST_REPLICATES = 5e7, 400, 4000  # cells are replicates × classes × units
FEWEST_MEMBERS = 5  # a class that is expected to hold fewer units with a value gets no estimate
RIDGE = 1e-10  # lets the other classes be solved for beside an empty one


class DistalTables(NamedTuple):
    means: pd.DataFrame
    differences: pd.DataFrame
    notes: tuple[str, ...]


def distal(fit: Fitted, outcomes: list[Outcome], prob: float, draws: int | None, seed: int | None) -> DistalTables:
    spec, means, gaps, notes = fit.spec, [], [], []
    found = _replicated(fit, outcomes, draws, generator(fit, seed))
    in_group, unit = unit_weights(spec, fit.datasets[0]) > 0, "cluster" if spec.class_level > 1 else "row"
    for outcome, figures in zip(outcomes, found, strict=True):
        seen = ~np.isnan(outcome.values[0, :, 0])
        members = ((in_group & seen) @ mean_probabilities(fit).T).ravel()
        figures[:, members < FEWEST_MEMBERS] = np.nan
        if not seen.all():
            notes.append(
                f"{outcome.name} is missing in {(~seen).sum():,} of {len(seen):,} {unit}s, taken as at random."
            )
        if thin := [spec.groups[cell] for cell in np.flatnonzero(members < FEWEST_MEMBERS)]:
            notes.append(f"Too few {unit}s have {outcome.name} for an estimate in {'; '.join(thin)}.")
        for column, category in shown_categories(outcome.categories).items():
            key, own = {"name": outcome.name, "category": category}, figures[..., column].T
            means += [(key | class_place(spec, cell), own[cell]) for cell in range(spec.n_groups)]
            gaps += [
                (key | class_place(spec, later) | {"against": spec.class_of(first) + 1}, own[later] - own[first])
                for first, later in combinations(range(spec.n_groups), 2)
                if spec.group_of(first) == spec.group_of(later)
            ]
    tables = [labelled([k for k, _ in each], [d for _, d in each], prob, list(each[0][0])) for each in (means, gaps)]
    tables[1]["p_positive"] = [np.nan if np.isnan(own).any() else np.mean(own > 0) for _, own in gaps]
    return DistalTables(tables[0], tables[1], tuple(notes))


def _replicated(fit: Fitted, outcomes: list[Outcome], draws: int | None, rng: np.random.Generator) -> list[Floats]:
    """For each outcome: replicates × cells × its columns."""
    spec, first = fit.spec, fit.datasets[0]
    cells = len(first.unit_ids(spec.class_level)) * spec.classes
    count = affordable(spec, first, draws, draw_count(draws, cells, CELLS, FEWEST_DRAWS, MOST_DRAWS), FEWEST_DRAWS)
    frames = thinned(fit, count)
    count = enough(sum(len(values) for _, values in frames), FEWEST_DRAWS, "A distal outcome")
    each = -(-draw_count(None, cells, REPLICATE_CELLS, FEWEST_REPLICATES, MOST_REPLICATES) // count)
    found: list[list[Floats]] = [[] for _ in outcomes]
    for frame, (dataset, values) in enumerate(frames):
        weights, design = unit_weights(spec, dataset), _design(spec, dataset)
        for posterior, measures in _probabilities(spec, values, dataset, weights):
            for _ in range(each):
                resampled = bootstrap_weights(design, len(posterior), rng)
                for own, outcome in zip(found, outcomes, strict=True):
                    table = outcome.values[frame % len(outcome.values)]
                    by_group = [class_means(posterior, measures, table, resampled * one) for one in weights]
                    own.append(np.concatenate(by_group, axis=1))
    joined = map(np.concatenate, found)
    return [_as_shares(own) if one.categories else own for own, one in zip(joined, outcomes, strict=True)]


def _probabilities(spec: Spec, values: Floats, dataset: Dataset, weights: Floats) -> Iterator[tuple[Floats, Floats]]:
    """For some draws at a time: the units' probabilities, and the same as if nothing predicted membership.

    The errors of the latter don't depend on those predictors, which may therefore affect the outcome directly too.
    """
    shares, group = weights / weights.sum(axis=1, keepdims=True), weights.argmax(axis=0)
    for draws in chunks(len(values), weights.shape[1] * spec.classes, 2**21):
        posterior = class_probabilities(spec, values[draws], dataset)
        prior = log_membership(spec, values[draws], dataset)
        with np.errstate(divide="ignore"):
            logits = np.log(posterior) - prior + np.log(np.exp(prior) @ shares.T)[..., group]
        yield posterior, special().softmax(logits, axis=-2)


def class_means(posterior: Floats, measures: Floats, table: Floats, weights: Floats) -> Floats:
    """Draws × classes × columns, from draws × classes × units, units × columns, and draws × units."""
    seen = ~np.isnan(table[:, 0])
    centre = table[seen].mean(axis=0)
    weighted = measures * (weights * seen)[:, None]
    errors = weighted @ posterior.mT + RIDGE * np.eye(posterior.shape[1])
    return centre + np.linalg.solve(errors, weighted @ np.nan_to_num(table - centre))


def _as_shares(estimates: Floats) -> Floats:
    """Undoing the classification's errors can take a rare category's share below 0."""
    clipped = estimates.clip(0)
    return clipped / clipped.sum(axis=-1, keepdims=True)


def _design(spec: Spec, dataset: Dataset) -> Design:
    """That of the units that have a class. Without a survey, the independent units are the PSUs of one stratum."""
    top = dataset.unit(spec.top_level)
    design = dataset.design or Design(top, np.zeros(top.max() + 1, dtype=np.intp))
    return design.take(dataset.unit_rows(spec.class_level))


def bootstrap_weights(design: Design, count: int, rng: np.random.Generator) -> Floats:
    """Replicates × units, by Rao and Wu's rule: n - 1 of each stratum's n PSUs are drawn, and scaled up to n."""
    found = np.empty((count, len(design.stratum_of_psu)))
    for psus in (psus for psus in split_rows(design.stratum_of_psu) if len(psus)):
        size, drawn = len(psus), max(len(psus) - 1, 1)
        picks = rng.integers(size, size=(count, drawn)) + size * np.arange(count)[:, None]
        found[:, psus] = np.bincount(picks.ravel(), minlength=count * size).reshape(count, size) * (size / drawn)
    return found[:, design.psu]
