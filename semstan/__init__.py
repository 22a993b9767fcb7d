"""Bayesian structural equation models from lavaan-style syntax, through readable Stan."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from semstan.api.class_comparison import compare_classes as compare_classes
    from semstan.api.comparison import compare as compare
    from semstan.api.exploration import compare_factors as compare_factors
    from semstan.api.fit import Fit as Fit
    from semstan.api.invariance import invariance as invariance
    from semstan.api.model import Model as Model
    from semstan.api.model import fit as fit
    from semstan.api.model import load as load
    from semstan.api.model import stan_code as stan_code
    from semstan.api.write_up import table as table
    from semstan.api.write_up import write_up as write_up
    from semstan.data.moments import Moments as Moments
    from semstan.errors import SemstanError as SemstanError
    from semstan.examples.catalogue import example as example
    from semstan.output.spreadsheets import write_table as write_table
    from semstan.simulation.calibration import calibrate as calibrate
    from semstan.simulation.simulate import simulate as simulate
    from semstan.simulation.study import study as study

# Imported on first use, so that `semstan code` never waits for pandas or ArviZ.
_HOMES = {
    "Fit": "semstan.api.fit",
    "Model": "semstan.api.model",
    "Moments": "semstan.data.moments",
    "SemstanError": "semstan.errors",
    "compare": "semstan.api.comparison",
    "compare_classes": "semstan.api.class_comparison",
    "compare_factors": "semstan.api.exploration",
    "calibrate": "semstan.simulation.calibration",
    "example": "semstan.examples.catalogue",
    "fit": "semstan.api.model",
    "invariance": "semstan.api.invariance",
    "load": "semstan.api.model",
    "simulate": "semstan.simulation.simulate",
    "stan_code": "semstan.api.model",
    "study": "semstan.simulation.study",
    "table": "semstan.api.write_up",
    "write_table": "semstan.output.spreadsheets",
    "write_up": "semstan.api.write_up",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("semstan")
    if name not in _HOMES:
        raise AttributeError(f"module 'semstan' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
