"""The engines, by name."""

from importlib import import_module

from semstan.engines.interface import Engine, StanValues
from semstan.errors import SemstanError, did_you_mean

# Imported on use: each takes a while, and a fit needs only one.
BACKENDS = {
    "stanli": ("semstan.engines.stanli_engine", "StanliEngine"),
    "cmdstan": ("semstan.engines.cmdstan_engine", "CmdStanEngine"),
}


def checked_backend(backend: object) -> str:
    if not isinstance(backend, str) or backend not in BACKENDS:
        known = " or ".join(map(repr, BACKENDS))
        raise SemstanError(f"backend must be {known}, not {backend!r}.{did_you_mean(str(backend), BACKENDS)}")
    return backend


def engine(backend: str, code: str, data: StanValues) -> Engine:
    module, name = BACKENDS[backend]
    return getattr(import_module(module), name)(code, data)
