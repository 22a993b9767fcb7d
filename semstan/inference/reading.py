"""The draws that CmdStan wrote for an exported run, whether or not its program was edited since."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semstan.data.files.text import existing, read_text
from semstan.engines.choice import stanli_engine
from semstan.engines.cmdstan_inputs import DATA_FILE
from semstan.engines.cmdstan_output import Chain, as_draws, chains_in
from semstan.engines.export import PROGRAM_FILE, exported_model
from semstan.engines.interface import BoundProgram, Draws, EngineError, StanValues
from semstan.errors import SemstanError
from semstan.inference.edited import variables
from semstan.inference.edited.changes import with_edit_judged
from semstan.inference.edited.source import explained, is_beyond_stanli, source_of
from semstan.inference.edited.target import running
from semstan.inference.exporting import fingerprint
from semstan.inference.latents import latent_draws
from semstan.inference.mixture.numbering import numbered_by_size
from semstan.inference.orientation import labelled, oriented
from semstan.inference.posterior import Change, Integration, Posterior
from semstan.inference.problem import Problem
from semstan.inference.sampling import printed_target
from semstan.inference.settings import checked_code
from semstan.inference.target import Target
from semstan.inference.untuned import coarse_rule
from semstan.inference.widening import Sampled, with_narrow_defaults_noted

CHECKED_DRAWS = 8  # of each chain
TOLERANCE, ROUNDING = 0.01, 2e-5  # of the log density: absolute, and relative for files with six digits
UNCHECKED = "The built-in engine can't evaluate this program, so it was not checked that it made these draws."


def read_run(problem: Problem, folder: Path) -> Sampled:
    if not folder.is_dir():
        raise SemstanError(f"There is no folder {folder}. Name the one that model.export(folder) wrote.")
    if exported_model(folder) not in (None, fingerprint(problem)):
        raise SemstanError(f"{folder} was exported from another model. Read it with the same text and options.")
    code, chains = checked_code(folder / PROGRAM_FILE), chains_in(folder)
    assert code is not None
    original = printed_target(problem, source_of(code, problem), problem.datasets[0])
    data = _data(folder / DATA_FILE, original, problem)
    try:
        draws = as_draws(chains[0].columns, np.stack([chain.table for chain in chains]))
        target = running(original, code, problem.starts, data)
        notes = () if _was_checked(BoundProgram(code, data, None), chains, draws) else (UNCHECKED,)
    except EngineError as error:
        if not is_beyond_stanli(error):
            raise explained(error, data) from None
        return problem, _unchecked(problem, original, chains, draws), code
    values = target.program.table_values(draws.variables)
    values = labelled(problem, target, values, values[0, -1])[0]
    values, signs = oriented(problem, target, values, problem.starts)
    posterior = replace(
        _posterior(target, chains, draws, target.added, notes),
        values=values,
        latents=latent_draws(target, draws.variables, signs),
        problems=tuple(coarse_rule(target, draws)),
    )
    if not target.edited:
        posterior = numbered_by_size(problem.spec, problem.datasets[0], posterior)
    return with_narrow_defaults_noted((problem, with_edit_judged(problem, target, posterior), code))


def _posterior(
    target: Target, chains: Sequence[Chain], draws: Draws, added: Sequence[str], notes: tuple[str, ...]
) -> Posterior:
    return Posterior(
        target.program.table_values(draws.variables),
        draws.sample_stats,
        mode=None,
        seed=chains[0].seed,
        backend="cmdstan",
        warmup=max(chain.warmup for chain in chains),
        seconds=sum(chain.seconds for chain in chains),
        notes=notes,
        latents=latent_draws(target, draws.variables),
        added={name: draws.variables[name] for name in added},
        integration=Integration.of(target.program.plan),
    )


def _unchecked(problem: Problem, original: Target, chains: Sequence[Chain], draws: Draws) -> Posterior:
    """Of a program that only CmdStan can run, nothing is known but its draws."""
    one, home = {name: each[0, 0] for name, each in draws.variables.items()}, original.point(problem.starts)
    variables.require_estimated(original.program, original.engine.constrain(home), one)
    posterior = _posterior(original, chains, draws, variables.added(original, home, one), (UNCHECKED,))
    return with_edit_judged(problem, original, posterior, Change.LIKELIHOOD)


def _data(path: Path, target: Target, problem: Problem) -> StanValues:
    """The file's data, which must be the model's. It may hold more, and other quadrature nodes."""
    try:
        found = dict(json.loads(read_text(existing(path))))
    except (json.JSONDecodeError, TypeError) as error:
        raise SemstanError(f"{path} is not valid JSON data for Stan: {error}") from None
    for name in _fixed_data(target, problem):
        if name in found and not _agree(found[name], target.data[name]):
            raise SemstanError(f"{path.parent} was run on other data than this model's: its {name} differs.")
    return found


def _fixed_data(target: Target, problem: Problem) -> Iterator[str]:
    """The names of the data that don't depend on where the mode was found."""
    program, dataset, other = target.program, target.dataset, target.data
    if program.plan.orders and dataset is not None:
        nodes = next(order for order in program.plan.orders if order != target.nodes)
        other = program.data(dataset, target.typical, program.likelihood.adaptation(problem.starts, dataset), nodes)
    return (name for name, value in target.data.items() if _agree(value, other[name]))


def _agree(one: Any, other: Any) -> bool:
    with suppress(ValueError, TypeError):
        one, other = np.asarray(one, dtype=float), np.asarray(other, dtype=float)
        if not one.size or one.shape != other.shape:
            return one.size == other.size == 0
        return np.allclose(one, other, rtol=0, atol=1e-9 * np.abs(other[np.isfinite(other)]).max(initial=1e-300))
    return False


def _was_checked(program: BoundProgram, chains: Sequence[Chain], draws: Draws) -> bool:
    """Refuse draws whose log density is not the program's, as when it was edited after the run."""
    engine = stanli_engine(program)
    known = {name: value.shape for name, value in engine.constrain(np.zeros(engine.dimension)).items()}
    if known != {name: value.shape[2:] for name, value in draws.variables.items()}:
        raise _from_another_run(chains[0])
    gaps: list[float] = []
    for number, (chain, stated) in enumerate(zip(chains, draws.sample_stats["lp"], strict=True)):
        for place in range(0, len(stated), max(1, len(stated) // CHECKED_DRAWS)):
            with suppress(EngineError):  # few digits can leave a correlation matrix invalid
                point = engine.unconstrain({name: each[number, place] for name, each in draws.variables.items()})
                gaps.append(engine.log_density_gradient(point)[0] - stated[place])
                if not abs(gaps[-1] - gaps[0]) < TOLERANCE + ROUNDING * abs(stated[place]):
                    raise _from_another_run(chain)
    return len(gaps) > 1


def _from_another_run(chain: Chain) -> SemstanError:
    return SemstanError(
        f"{chain.file} was not drawn from the {PROGRAM_FILE} and {DATA_FILE} beside it. After an edit, compile and run "
        "all chains again, and remove the files of other runs."
    )
