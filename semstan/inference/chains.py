"""Sampling one data set with one program: warm up, draw, and retry if the diagnostics fail."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.engines.interface import Advance, Draws
from semstan.engines.progress import progress_bar
from semstan.inference import warmup
from semstan.inference.correction.choice import Cheap
from semstan.inference.correction.cost import data_size, gradient_cost
from semstan.inference.correction.start import replacement
from semstan.inference.initialization import Initialization
from semstan.inference.latents import Signs, latent_draws
from semstan.inference.mixture.relabelling import Orders, reordered
from semstan.inference.mixture.surplus import SURPLUS_DEPTH, has_surplus
from semstan.inference.orientation import labelled, oriented
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import better_rule
from semstan.inference.result import Result
from semstan.inference.retry import ALLOWANCE, DOUBLED, EXTENDED, Effort, Retry, failure_note, retry_for, stay_apart
from semstan.inference.sampler import Sampler
from semstan.inference.search_notes import search_notes
from semstan.inference.settings import Settings
from semstan.inference.target import Target
from semstan.inference.warmup import State

MOST_VALUES_HELD = 5_000_000  # roughly, of one batch of draws
SHORTEST_BATCH = 100
EXTENSIONS = 4  # after a near miss the chains go on in so many steps, which together double them

TOO_COARSE = "The quadrature proved too coarse over a first run's draws, so it was refined and run again."
TOO_SMALL = "A subsample proved too inexact over a first run's draws, so the run was repeated with more of the data."


class Chains:
    def __init__(
        self,
        problem: Problem,
        initial: Initialization,
        settings: Settings,
        rng: np.random.Generator,
        cheap: Cheap | None = None,
    ) -> None:
        """`cheap` is the initial target, if that is a corrected one."""
        self._cheap = cheap
        self.problem, self.initial, self.settings, self.rng = problem, initial, settings, rng
        unusual = (initial.modes or initial.marginal) and (
            settings.inits or settings.prior_only or not problem.options.orient
        )
        self.regime = warmup.NONNORMAL if unusual else warmup.regime(initial, rng)
        self.accept = settings.target_accept or self.regime.accept
        self.thin = settings.thin
        self.notes: list[str] = []
        self._spent = 0.0  # on all runs so far, in the unit of `ALLOWANCE`
        self._advance: Advance | None = None
        self._latest = Draws({}, {})  # the last batch, with its latents
        self._stages, self._last = warmup.schedule(self.regime.stages, settings.warmup)
        self._warmup = warmup.iterations(self._stages) + self._last
        self._use(initial.target)

    def result(self, reference: Floats | None) -> Result:
        """Draws are oriented like `reference`, or else like the mode. Raises `TooCoarseError` as `initialize` does."""
        mode = self.target.values(self.initial.modes[0].point) if self.initial.modes else None
        is_first = reference is None
        if len(self.initial.modes) > 1 and not self.problem.search:
            self.notes.append(self._several_modes())
        reference = next(values for values in (reference, mode, self.problem.starts) if values is not None)
        settling = warmup.STAGE_WARMUP + 1 if self._is_unsettled else 0
        with self._progress(settling + self._warmup + self.settings.draws * self.thin):
            state = warmup.first_state(self.problem, self.initial, self.settings, self.rng)
            starts = self.target.values(self.target.startable(state.points))
            state = self._warm_up(state)
            draws = self._draw(state, self._last)
        draws = self._accurate(draws, state)
        draws = self._mended(draws, state, reference)
        values, orders = self._labelled(draws, reference)
        values, signs = self._oriented(values, reference)
        starts = reordered(self.problem.spec, starts, {exchange: order[:, 0] for exchange, order in orders.items()})
        self.notes[:0] = search_notes(self.problem, self.initial, self.settings, values, is_first)
        mode = None if mode is None else self._oriented(mode, reference)[0]
        latents = latent_draws(self.target, draws.variables, signs)
        added = {name: draws.variables[name] for name in self.target.added}
        stats, notes = dict(draws.sample_stats), [*(self._cheap.notes if self._cheap else []), *self.notes]
        return Result(
            values, stats, mode, latents, self._warmup, notes, starts, added=added, code=self.target.bound.code
        )

    @property
    def _is_unsettled(self) -> bool:
        """Whether sampled latents have yet to find their places."""
        return self.target.samples_latents and not self.initial.marginal

    def _use(self, target: Target) -> None:
        self.target, self._sampler = target, Sampler(target, self.settings.backend, self.settings.code is None)

    def _run(self, state: State, warm: int, draws: int) -> Draws:
        seed = int(self.rng.integers(2**31 - 1))
        found = self._sampler.run(state, warm, draws, self.accept, seed, self._advance)
        self._spent += found.sample_stats["n_steps"].sum() * (1 + warm / max(draws, 1)) * self._gradient_cost
        return found

    @property
    def _gradient_cost(self) -> float:
        target, plan = self.target, self.target.program.plan
        return gradient_cost(plan, data_size(plan, target.data, target.nodes), target.nodes, self.problem.spec.n_groups)

    @contextmanager
    def _progress(self, iterations: int) -> Iterator[None]:
        """One bar for all the runs inside, unless there is one already."""
        outer = self._advance
        with progress_bar(iterations * self.settings.chains, self.settings.progress and not outer) as own:
            self._advance = outer or own
            try:
                yield
            finally:
                self._advance = outer

    def _draw(self, state: State, warm: int, count: int = 0) -> Draws:
        """Stan returns every transition with every sampled latent, so what is mostly dropped comes in batches."""
        program, wanted = self.target.program, count or self.settings.draws
        are_kept = program.likelihood.latents and not program.likelihood.generates_latents
        unwanted = set() if are_kept else {*map(program.variable, program.latent_shapes(self.target.data))}
        transitions = wanted * self.thin
        pieces = min(transitions * state.points.size // MOST_VALUES_HELD, transitions // SHORTEST_BATCH, wanted)
        batches: list[Draws] = []
        with self._progress(warm + transitions):
            for batch in np.array_split(range(wanted), max(1, pieces) if unwanted or self.thin > 1 else 1):
                if batches:
                    state, warm = self._continued(state), 0
                self._latest = self._run(state, warm, len(batch) * self.thin)
                kept = self._latest.without(unwanted)
                batches.append(kept.every(self.thin))
        return Draws.end_to_end(batches)

    def _warm_up(self, state: State) -> State:
        target, settings = self.target, self.settings
        if self._is_unsettled:
            state = warmup.settle_latents(target, state, self._run)
        for done, length in enumerate(self._stages, 1):
            draws = self._run(state, warmup.STAGE_WARMUP, length)
            points = warmup.visited(target, draws)
            state = warmup.adapted(target, state, points, warmup.step_size(draws))
            if self._shows_surplus(draws):
                state = replace(state, max_depth=SURPLUS_DEPTH)
            if self._is_unsettled and done == 1 and len(self._stages) > 1:
                target = self._standardized_anew(points)
            if done > 1 and settings.warmup is None and warmup.mixes_well(points[..., : len(state.cov)]):
                self._skip(self._stages[done:])
                if self.regime.easy_accept and done < len(self._stages):
                    self.accept = settings.target_accept or self.regime.easy_accept
                break
        if self._stages:
            self._improve_rule(draws)  # cheaper now than after the full run
        return state

    def _shows_surplus(self, draws: Draws) -> bool:
        return bool(self.problem.search) and has_surplus(self.problem, self._labelled(draws, self.problem.starts)[0])

    def _standardized_anew(self, points: Floats) -> Target:
        """Latents were standardized for the starting values, which can lie far from the posterior."""
        target = self.target
        if target.adaptation is not None and target.dataset is not None and not target.edited:
            values = target.values(points[0])  # of one chain, since another may hold a factor's mirror image
            if (adaptation := target.program.likelihood.adaptation(values, target.dataset)) is not None:
                self._use(target.with_rule(adaptation, target.nodes))
        return self.target

    def _skip(self, stages: list[int]) -> None:
        self._warmup -= warmup.iterations(stages)
        if self._advance:
            self._advance(warmup.iterations(stages) * self.settings.chains)

    def _retry_for(self, draws: Draws, reference: Floats, first: bool = False, doubled: bool = False) -> Retry | None:
        values = self._oriented(self._labelled(draws, reference)[0], reference)[0]
        if has_surplus(self.problem, values):
            return None
        free = values[..., [rows[0] for rows in self.problem.spec.holders.values()]]
        meant_to_differ = not self.problem.options.orient or (len(self.initial.modes) > 1 and stay_apart(free))
        room = (ALLOWANCE - self._spent) / (draws.sample_stats["n_steps"].sum() * self.thin * self._gradient_cost)
        effort = Effort(None if self.settings.target_accept else self.accept, room, first, doubled)
        return retry_for(None if meant_to_differ else free, draws.sample_stats["diverging"], effort)

    def _mended(self, draws: Draws, state: State, reference: Floats) -> Draws:
        """After one retry if they need it, and after more while those are affordable."""
        found = self._retry_for(draws, reference, first=True)
        while found:
            before, target, cheap = len(self.notes), self.target, self._cheap
            if found.note not in self.notes:
                self.notes.append(found.note)
            try:
                if found.note == DOUBLED:  # if that is not enough, it still has the retry of a first run
                    draws, found = self._extended(draws, state, reference, was_slow=True, steps=1)
                    found = found and self._retry_for(draws, reference, first=True, doubled=True)
                    continue
                if found.extends:
                    draws, found = self._extended(draws, state, reference, found.note != EXTENDED)
                else:
                    again, state = self._repeated(state, found)
                    draws, found = again, self._retry_for(again, reference)
            except Exception as error:  # whatever went wrong, the last run stands, with its own verdict
                self.notes[before:], self.target, self._cheap = [failure_note(error)], target, cheap
                break
            found = found if found and found.affordable else None
        return draws

    def _repeated(self, state: State, found: Retry) -> tuple[Draws, State]:
        self.accept, self.thin = found.accept or self.accept, self.thin * found.longer
        points = warmup.visited(self.target, self._latest)
        state = warmup.adapted(self.target, state, points, warmup.step_size(self._latest))
        return self._accurate(self._draw(state, self._last), state), state

    def _extended(
        self, draws: Draws, state: State, reference: Floats, was_slow: bool, steps: int = EXTENSIONS
    ) -> tuple[Draws, Retry | None]:
        """The draws, and the retry that they still need.

        Draws are kept in pairs: successive ones lie on opposite sides, so every second one would stay on one.
        """
        wanted = self.settings.draws
        pair, second = np.divmod(np.arange(wanted), 2)
        for step in range(1, steps + 1):
            length = wanted + wanted * step // steps
            more = self._draw(self._continued(state), 0, length - draws.sample_stats["lp"].shape[1])
            draws = Draws.end_to_end([draws, more])
            kept = draws.thinned(pair * length // wanted * 2 + second)
            found = self._retry_for(kept, reference)
            if not found or not found.extends:
                break
        self.thin = round(self.thin * length / wanted)
        # Chains that mixed slowly may only now have reached the places where an approximation fails.
        if was_slow and (checked := self._accurate(kept, state)) is not kept:
            return checked, self._retry_for(checked, reference)
        return kept, found

    def _continued(self, state: State) -> State:
        return replace(state, points=self.target.ends(self._latest), step_size=warmup.step_size(self._latest))

    def _accurate(self, draws: Draws, state: State) -> Draws:
        """Check the quadrature and any subsample over the draws, and draw again with better ones until they hold."""
        while True:
            note = TOO_SMALL if self._cheap and self._cheap.notes else TOO_COARSE
            if not self._improve_rule(draws):
                return draws
            self.notes.append(note)
            draws = self._draw(state, self._last)

    def _improve_rule(self, draws: Draws) -> bool:
        better = None
        if self._cheap is None:
            # An empty class strays as far as its priors let it, which no rule covers, and its verdict stands anyway.
            if self.target.program.plan.orders and not self._shows_surplus(draws):
                better = better_rule(self.target, draws)
        elif held := self._cheap.checked(draws):
            self._cheap = held
        else:
            better, self._cheap = replacement(self._cheap, draws, self.rng)
        if better:
            self._use(better)
        return bool(better)

    def _labelled(self, draws: Draws, reference: Floats) -> tuple[Floats, Orders]:
        return labelled(self.problem, self.target, self.target.program.table_values(draws.variables), reference)

    def _oriented(self, values: Floats, reference: Floats) -> tuple[Floats, Signs]:
        return oriented(self.problem, self.target, values, reference)

    def _several_modes(self) -> str:
        spec, (best, second_best, *_) = self.problem.spec, self.initial.modes
        first, second = self.target.values(np.array([best.point, second_best.point]))
        row = int(np.argmax(np.abs(first - second) / self.problem.typical.units))
        spread = not self.settings.inits and self.settings.chains >= len(self.initial.modes)
        starts = "Chains were started in each." if spread else "Some may have had no chain, which R-hat can't show."
        return (
            f"The posterior has {len(self.initial.modes)} modes of like height: {spec.row_name(spec.rows[row])} is "
            f"{first[row]:.3g} at one and {second[row]:.3g} at another. {starts} A bound or an "
            "informative prior can say which one is meant."
        )
