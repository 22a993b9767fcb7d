"""The default engine: Stan's own compiler and math library inside a wheel, ready in milliseconds."""

import io
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from semstan.arrays import Floats
from semstan.engines.columns import draws_from, shapes_of, unflatten
from semstan.engines.cores import available_cores
from semstan.engines.interface import Advance, BoundProgram, Draws, EngineError, Run, StanValues
from semstan.engines.loading import stanli
from semstan.engines.progress import IterationCounter, refresh_interval
from semstan.engines.stanli_internals import column_names, write_draw

# From 150 warmup iterations on, Stan replaces the metric that it was given.
_LONGEST_WARMUP_THAT_KEEPS_METRIC = 149
_MANY_VALUES = 30_000  # of the data; with fewer, a faster writer of JSON is not worth its import
_ESCAPE = "_stan_"  # stanli leaves it before names such as `long`, and takes no start for those
_NO_START = re.compile(r"no starting value for parameter (\w+)")


class StanliEngine:
    """An `Explorer` for the thread that loaded stanli. Variables of size 0 need no start and appear in no result."""

    def __init__(self, program: BoundProgram) -> None:
        with _compiled_paths_only(), _failing_as("Stan could not read the program"):
            self._model = stanli.Model(mir=_compiled(program.code), data=_document(program.data))
        self.dimension: int = self._model.n_unconstrained
        self.parameters: Mapping[str, tuple[int, ...]] = shapes_of(self._model.constrained_names)
        for name in (name for name in self.parameters if name.startswith(_ESCAPE)):
            raise EngineError(f"A parameter can't be called {name.removeprefix(_ESCAPE)}, which is a word of C++.")
        columns = [column.removeprefix(_ESCAPE) for column in column_names(self._model)]
        self._width, self._shapes = len(columns), shapes_of(columns)
        self._parameters = [*self.parameters, *self._empty()] if program.parameters is None else program.parameters

    def __reduce__(self) -> NoReturn:
        raise TypeError("A StanliEngine cannot be pickled or copied: make another from its code and data.")

    def log_density_gradient(self, q: Floats) -> tuple[float, Floats]:
        """With the Jacobian. Where Stan rejects the point or has no finite answer: minus infinity, and zeros."""
        try:
            lp, gradient = self._model.log_prob_grad(q)
        except RuntimeError:
            return -np.inf, np.zeros(self.dimension)
        finite = np.isfinite(lp) and np.isfinite(gradient).all()
        return (lp, gradient) if finite else (-np.inf, np.zeros(self.dimension))

    def unconstrain(self, values: StanValues) -> Floats:
        if absent := [name for name in self._parameters if name in self._shapes and name not in values]:
            raise EngineError(f"There is no start for {', '.join(absent)}.")
        start: StanValues = {
            name: _checked_start(name, values[name], self._shapes[name]) if name in self._shapes else []
            for name in self._parameters
        }
        with _failing_as("Stan refused a start"):
            return self._model.unconstrain(start)

    def constrain(self, q: Floats) -> dict[str, Floats]:
        points = np.ascontiguousarray(q, dtype=np.float64)
        if points.shape[-1:] != (self.dimension,):
            raise ValueError(f"Points need {self.dimension} coordinates, but have shape {points.shape}.")
        table = np.empty((*points.shape[:-1], self._width))
        for index in np.ndindex(points.shape[:-1]):
            if not write_draw(self._model, points[index], table[index]):
                table[index] = np.nan
        return unflatten(self._shapes, table)

    def maximize(self, q: Floats) -> Floats:
        with _failing_as("Stan found no mode"):
            return self._model.optimize(init=q).unconstrained

    def sample(self, run: Run, advance: Advance | None = None) -> Draws:
        while not run.adapt_metric and run.warmup > _LONGEST_WARMUP_THAT_KEEPS_METRIC:
            run = self._after_one_stage(run, advance)
        return self._nuts(run, advance)

    def _empty(self) -> list[str]:
        """The parameters of size 0, which stanli names only when a start lacks them."""
        start: dict[str, Any] = {name: np.zeros(shape) for name, shape in self.parameters.items()}
        start |= self._valid_start()
        while True:
            try:
                self._model.unconstrain(start)
            except ValueError as error:
                if (lacking := _NO_START.search(str(error))) and lacking[1] not in start:
                    start[lacking[1]] = []
                    continue
            return [name for name in start if name not in self.parameters]

    def _valid_start(self) -> dict[str, Floats]:
        draw = self.constrain(np.zeros(self.dimension))
        return {name: draw[name] for name in self.parameters if np.isfinite(draw[name]).all()}

    def _after_one_stage(self, run: Run, advance: Advance | None) -> Run:
        """Do the first part of a long warmup under a fixed metric, and return what is left of the run."""
        # The last stage settles the step size, so it is left a full length.
        length = min(run.warmup - _LONGEST_WARMUP_THAT_KEEPS_METRIC, _LONGEST_WARMUP_THAT_KEEPS_METRIC)
        seed = int(np.random.SeedSequence([run.seed, run.warmup]).generate_state(1)[0])
        stage = self._nuts(replace(run, warmup=length - 1, draws=1, thin=1, seed=seed), advance)
        ends = [{name: draws[chain, 0] for name, draws in stage.variables.items()} for chain in range(len(run.starts))]
        return replace(run, starts=ends, warmup=run.warmup - length)

    def _nuts(self, run: Run, advance: Advance | None) -> Draws:
        inits = np.array([self.unconstrain(start) for start in run.starts])
        listening = nullcontext() if advance is None else redirect_stdout(_Listener(advance))
        with listening, _failing_as("Stan could not sample"):
            fit = self._model.sample(
                chains=len(inits),
                parallel_chains=min(len(inits), available_cores()),
                inits=inits,
                seed=run.seed,
                warmup=run.warmup,
                samples=run.draws * run.thin,
                thin=run.thin,
                save_warmup=run.keep_warmup,
                metric=run.metric_name,
                inv_metric=run.inv_metric,
                adapt_engaged=run.warmup > 0,
                step_size=run.step_size,
                delta=run.target_accept,
                max_depth=run.max_depth,
                refresh=0 if advance is None else refresh_interval(run.iterations),
            )
        return draws_from(self._shapes, fit.draws(), stanli.SAMPLER_COLUMNS, fit.sampler_stats)


class _Listener(io.TextIOBase):
    """Stands in for stdout, where the sampling thread prints Stan's progress. Other threads print as before."""

    def __init__(self, advance: Advance) -> None:
        self._counter = IterationCounter(advance)
        self._stdout = sys.stdout
        self._thread = threading.current_thread()

    def write(self, text: str) -> int:
        if threading.current_thread() is self._thread:
            self._counter.hear(text.partition("]")[0], text)
        else:
            self._stdout.write(text)
        return len(text)


def _checked_start(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    """stanli would read a transposed matrix, or NaN, without a word."""
    values = np.asarray(value, dtype=np.float64)
    if values.shape != shape:
        raise EngineError(f"{name} has shape {values.shape}, but the Stan program declares {shape}.")
    if np.isnan(values).any():
        raise EngineError(f"{name} holds NaN.")
    return values


def _document(data: StanValues) -> str | dict[str, Any]:
    """The data as stanli takes them. It would write JSON with the standard library, which is most of a large build."""
    if sum(map(np.size, data.values())) < _MANY_VALUES:
        return dict(data)
    from pydantic_core import to_json

    return to_json(dict(data), fallback=lambda array: array.tolist(), inf_nan_mode="constants").decode()


@lru_cache(maxsize=16)
def _compiled(code: str) -> str:
    """Most of the time that a model takes to build. Quadrature binds one program to several sets of nodes."""
    return stanli.stan_to_mir(code)


@contextmanager
def _compiled_paths_only() -> Iterator[None]:
    """Make stanli refuse a program that it cannot compile, where it would warn and drop variables."""
    name = "STANLI_NO_INTERPRETER"
    # Not through os.environ: another thread may be copying that for its child process, and would miss the key.
    os.putenv(name, os.environ.get(name, "1"))
    try:
        yield
    finally:
        if name not in os.environ:
            os.unsetenv(name)


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise EngineError(f"{what}: {error}") from error
