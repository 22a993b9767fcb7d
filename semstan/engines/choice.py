"""The engines, by name. Each is imported on use, since each takes a while and a fit needs only one."""

from semstan.engines.interface import BoundProgram, Engine, Explorer
from semstan.errors import SemstanError, did_you_mean


def stanli_engine(program: BoundProgram) -> Explorer:
    """In this thread if stanli can work there, and otherwise in a child process."""
    from semstan.engines.loading import runs_in_this_thread
    from semstan.engines.remote import RemoteEngine
    from semstan.engines.stanli_engine import StanliEngine

    return StanliEngine(program) if runs_in_this_thread() else RemoteEngine(program)


def cmdstan_engine(program: BoundProgram) -> Engine:
    from semstan.engines.cmdstan_engine import CmdStanEngine

    return CmdStanEngine(program)


BACKENDS = {"stanli": stanli_engine, "cmdstan": cmdstan_engine}


def checked_backend(backend: object) -> str:
    if not isinstance(backend, str) or backend not in BACKENDS:
        known = " or ".join(map(repr, BACKENDS))
        raise SemstanError(f"backend must be {known}, not {backend!r}.{did_you_mean(str(backend), BACKENDS)}")
    return backend
