"""The search for a mixture's modes: short runs from many partitions, the best to the end, then moves from there."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from math import ceil

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Clusters, Dataset
from semstan.data.patterns import split_rows
from semstan.inference.found import Found, Search
from semstan.inference.mixture.climbing import ByGradient, ByMoments
from semstan.inference.mixture.distinct import Peaks
from semstan.inference.mixture.partitions import Partitions
from semstan.inference.problem import Problem
from semstan.inference.target import Target
from semstan.ir.grouping import grouped
from semstan.stan.program import Program

STARTS_PER_CLASS = 4  # in a batch
# By default one batch will do if that share of its starts finds the best mode. If not, there are many modes, and it
# takes at least so many batches, and more until so many starts have found the best.
AGREED, FEWEST_BATCHES, REPLICATED, MOST_BATCHES = 0.45, 3, 4, 8
FINISHED, FEWEST_FINISHED = 1 / 3, 4  # of a batch's short runs
LEVEL = 5.0  # a short run this near the best height is finished too, which takes few steps
MOST_MOVES, MOST_ROUNDS = 12, 4  # of each kind from one mode; and how often a better mode is moved from again
BETTER = 0.1  # in log density, for a mode to be worth moving from again
MOST_MODES = 6
# A large sample is searched in a part of it. That grows a little with the whole, in which rarer classes can be told.
FEWEST_UNITS, SHARE_OF_UNITS, FEWEST_OF_GROUP = 3000, 0.05, 300
ROUGH_UNITS = 500


def searched_frames(problem: Problem, rng: np.random.Generator, starts: int | None) -> list[tuple[Problem, Dataset]]:
    """Each imputed frame with its own search, and with the labels of the first."""
    first = with_search(problem, problem.datasets[0], rng, starts)
    others = ((with_search(problem, dataset, rng, starts, first), dataset) for dataset in problem.datasets[1:])
    return [(first, problem.datasets[0]), *others]


def with_search(
    problem: Problem, dataset: Dataset, rng: np.random.Generator, starts: int | None = None, like: Problem | None = None
) -> Problem:
    """A mixture that starts from its best mode, and knows the others. Any other problem is returned as it is.

    The classes take their labels from `like`, the same problem as it was searched in another imputed frame.
    """
    spec = problem.spec
    if spec.classes == 1 or problem.search:
        return problem
    program = _program_with_modes(problem)
    units = len(dataset.unit_rows(spec.class_level))
    size = int(FEWEST_UNITS + SHARE_OF_UNITS * units) if program else ROUGH_UNITS
    part = _subsample(dataset, spec.top_level, size / units, rng) if units > 1.5 * size else dataset
    partitions = Partitions(spec, part, rng)
    if spec.class_level != spec.top_level:  # such a likelihood can't be integrated, so each row is judged by itself
        part = _rows_as_clusters(part)
    climber: ByGradient | ByMoments = ByMoments(partitions, part)
    if program:
        adaptation = program.likelihood.adaptation(problem.starts, part)
        climber = ByGradient(Target(program, part, problem.typical, adaptation, program.plan.first_order), partitions)
    search = _Searcher(climber, Peaks(spec, part, like.starts if like else None, _priors_tell_apart(problem)))
    search.finish([like.starts] if like else [])
    search.run(starts, spec.classes * STARTS_PER_CLASS, rough=not program)
    if not search.peaks.found:
        return problem  # whatever is wrong with its starts is reported from there
    best, *others = search.peaks.found[: MOST_MODES if program else 1]
    for peak in others:
        search.peaks.relabel(peak, best)
    modes = tuple(Found(peak.values, peak.starts) for peak in (best, *others))
    used = None if partitions.dataset is dataset else len(part.unit_rows(spec.class_level))
    return problem.starting_from(Search(modes, search.starts, search.finished, used, rough=not program))


class _Searcher:
    def __init__(self, climber: ByGradient | ByMoments, peaks: Peaks) -> None:
        self.climber, self.peaks, self.partitions = climber, peaks, climber.partitions
        self.starts = self.finished = 0

    def run(self, starts: int | None, batch: int, rough: bool) -> None:
        """`starts` is the user's number of fresh partitions."""
        moved_from = -np.inf
        for done in range(1 if starts or rough else MOST_BATCHES):
            self._attempt(map(self.partitions.fresh, range(done * batch, done * batch + (starts or batch))))
            for _ in range(1 if rough else MOST_ROUNDS):
                if not self.peaks.found or (best := self.peaks.found[0]).height < moved_from + BETTER:
                    break
                moved_from, own = best.height, self.partitions
                swaps = self.climber.short(islice(own.swapped(best.probabilities), MOST_MOVES))
                self.starts += len(swaps)
                self.finish([end.values for end in swaps])
                moves = () if rough else (own.split_and_merged, own.regrouped)
                self._attempt(chain(*(islice(move(best.probabilities), MOST_MOVES) for move in moves)))
            count = self.peaks.found[0].starts if self.peaks.found else 0
            if count >= AGREED * self.starts or (count >= REPLICATED and done + 1 >= FEWEST_BATCHES):
                break

    def finish(self, starts: list[Floats]) -> None:
        ends = self.climber.long(starts)
        self.finished += len(ends)
        self.peaks.add(ends)

    def _attempt(self, partitions: Iterable[Ints]) -> None:
        ends = sorted(self.climber.short(partitions), key=lambda end: -end.height)
        self.starts += len(ends)
        count = max(ceil(FINISHED * len(ends)), FEWEST_FINISHED)
        self.finish([end.values for n, end in enumerate(ends) if n < count or end.height > ends[0].height - LEVEL])


def _program_with_modes(problem: Problem) -> Program | None:
    """The fastest one that samples no latents, whichever form was asked for."""
    if problem.options.form != "marginal":
        problem = replace(problem, options=replace(problem.options, form="marginal"))
    return None if problem.program.samples_latents else problem.program


def _subsample(dataset: Dataset, level: int, share: float, rng: np.random.Generator) -> Dataset:
    groups = split_rows(dataset.group[dataset.unit_rows(level)])
    kept = [rng.permutation(units)[: max(round(share * len(units)), FEWEST_OF_GROUP)] for units in groups]
    return dataset.take(np.flatnonzero(np.isin(dataset.unit(level), np.concatenate(kept))))


def _rows_as_clusters(dataset: Dataset) -> Dataset:
    return replace(dataset, clusters=(Clusters(np.arange(len(dataset)), dataset.index),), weights=None)


def _priors_tell_apart(problem: Problem) -> bool:
    """Whether the user gave a row another prior in one class than in another."""
    spec, rows = problem.spec, (row for row in problem.spec.rows if row.free)
    priors = grouped(
        ((spec.group_of(r.group), r.slot), r.prior if r.parameter in problem.stated else None) for r in rows
    )
    return any(len(set(own)) > 1 for own in priors.values())
