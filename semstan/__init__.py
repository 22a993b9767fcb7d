"""Bayesian structural equation models from lavaan-style syntax, through readable Stan."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from semstan.errors import SemstanError as SemstanError
    from semstan.model import Model as Model
    from semstan.model import fit as fit
    from semstan.model import stan_code as stan_code
    from semstan.results.spreadsheets import write_table as write_table
    from semstan.results.storage import load as load
    from semstan.simulation.simulate import simulate as simulate

# Imported on first use, so that `semstan code` never waits for pandas or ArviZ.
_HOMES = {
    "Fit": "semstan.results.fit",
    "Model": "semstan.model",
    "Moments": "semstan.data.moments",
    "SemstanError": "semstan.errors",
    "fit": "semstan.model",
    "load": "semstan.results.storage",
    "simulate": "semstan.simulation.simulate",
    "stan_code": "semstan.model",
    "write_table": "semstan.results.spreadsheets",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'semstan' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
