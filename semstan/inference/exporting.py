"""One run of Stan that needs nothing more of this package."""

import hashlib

import numpy as np

from semstan.engines.interface import BoundProgram, Run
from semstan.inference import warmup
from semstan.inference.edited.source import as_users_errors, source_of
from semstan.inference.initialization import initialize
from semstan.inference.mixture.search import with_search
from semstan.inference.problem import Problem
from semstan.inference.sampling import first_that_holds
from semstan.inference.settings import Settings

MOST_DENSE = 500  # parameters; beyond them, factorizing the metric costs more than it saves


def plain_run(problem: Problem, code: str | None = None) -> tuple[BoundProgram, Run]:
    """The printed program, or the user's copy of it, with its data, starts and metric."""
    rng, settings, dataset = np.random.default_rng(0), Settings(), problem.datasets[0]
    problem = with_search(problem, dataset, rng)
    if code is None:
        programs = problem.programs(plain=True)
        _, initial = first_that_holds(programs, lambda program: initialize(problem, program, dataset, rng))
    else:
        with as_users_errors():
            initial = initialize(problem, source_of(code, problem), dataset, rng, code)
    target, state = initial.target, warmup.first_state(problem, initial, settings, rng)
    regime = warmup.regime(initial, rng)
    normal = not regime.stages
    length, accept = (warmup.STEP_SIZE_WARMUP, regime.accept) if normal else (1000, 0.9)
    dense = not target.samples_latents and len(state.cov) <= MOST_DENSE
    metric = state.cov if dense else target.in_stan_order(np.r_[np.diag(state.cov), state.variances])
    run = Run(target.starts(state.points), length, settings.draws, 1, metric, not normal, 1, accept, state.step_size)
    return target.bound, run


def fingerprint(problem: Problem) -> str:
    """Of what the program's variables mean. Two models may well use the same names for other parameters."""
    spec = problem.spec
    rows = [(spec.row_name(row), row.parameter, row.value) for row in spec.rows]
    return hashlib.sha256(repr((problem.options.form, rows)).encode()).hexdigest()[:16]
