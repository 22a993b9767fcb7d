"""The generated program that an edited one is a copy of, and what to tell its editor when it fails."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher

from semstan.engines.interface import EngineError
from semstan.errors import SemstanError
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import TooCoarseError
from semstan.stan.corrected import POINT
from semstan.stan.program import Program

_UNKNOWN_DATA = re.compile(r"unknown data variable (\w+)")
_UNSUPPORTED = re.compile(r"unsupported (function \w+|sized type \w+)")


def is_unchanged(code: str, program: Program) -> bool:
    return _lines(code) == _lines(program.code)


def source_of(code: str, problem: Problem) -> Program:
    """The printed program, unless the code shares more lines with one that an export or a fit may have run.

    An approximation is checked against the model's own likelihood and priors, which an edit leaves behind.
    """
    lines, programs = _lines(code), [*problem.programs(plain=True), *problem.programs()]
    source = max(programs, key=lambda program: SequenceMatcher(None, _lines(program.code), lines).ratio())
    if POINT in code or (source.plan.sites and not is_unchanged(code, source)):
        raise SemstanError(
            "That is a copy of a tuned program that approximates the likelihood, and its error can't be checked in a "
            "run of code=. Edit model.stan_code, which is exact."
        )
    return source


def is_beyond_stanli(error: EngineError) -> bool:
    return bool(_UNSUPPORTED.search(str(error)))


def explained(error: EngineError, data: Iterable[str] = ()) -> SemstanError:
    """What Stan said of an edited program, as the user's to mend. `data` are the names that the model supplies."""
    said = str(error).replace(" in 'string', line", " in line").strip()
    if found := _UNKNOWN_DATA.search(said):
        return SemstanError(
            f"The edited program declares {found[1]} as data, but the model supplies only {', '.join(data)}. "
            f"Give {found[1]} its value in transformed data, or put the column into the model."
        )
    if found := _UNSUPPORTED.search(said):
        return SemstanError(
            f"The edited program uses the {found[1].replace('sized type S', 'type ')}, which the built-in engine "
            "lacks. Do without it, or write the run with model.export(folder), edit and run it there in CmdStan, and "
            "get the fit with model.read(folder)."
        )
    return SemstanError(f"The edited program does not run. {said}")


@contextmanager
def as_users_errors() -> Iterator[None]:
    """Where a generated program's failure would be a fault of this package, an edited one's is a mistake."""
    try:
        yield
    except EngineError as error:
        raise explained(error) from None
    except TooCoarseError:
        raise SemstanError(
            "No quadrature rule is accurate enough for this program, and no other program can take the place of "
            'code=. Edit that of form="conditional", which samples the latent variables.'
        ) from None


def _lines(code: str) -> list[str]:
    return [line.strip() for line in code.splitlines() if line.strip()]
