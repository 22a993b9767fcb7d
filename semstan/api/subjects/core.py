"""What all of a fit's methods rest on."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import pandas as pd

from semstan.data.dataset import Dataset
from semstan.inference.diagnostics import Diagnostics
from semstan.inference.posterior import Posterior
from semstan.ir.table import Spec
from semstan.options import Options
from semstan.output.equations.document import Latex
from semstan.output.highlighting import StanCode
from semstan.output.summary import versions
from semstan.results import diagnostics
from semstan.results.fitted import Fitted

type Names = Sequence[str] | str | None
type Numbers = Sequence[float] | None
type Held = Mapping[str, float] | None


class ModelLike(Protocol):
    """What a fit needs of its `Model`. That class imports this module, so it can't be named here."""

    text: str
    options: Options
    spec: Spec
    datasets: tuple[Dataset, ...]
    source: Any

    @property
    def priors(self) -> pd.DataFrame: ...
    @property
    def stan_code(self) -> StanCode: ...
    def equations(self) -> Latex: ...
    @property
    def sample(self) -> Callable[..., "FitCore"]: ...


class FitCore:
    def __init__(self, model: ModelLike, posterior: Posterior, stan_code: str) -> None:
        self.model = model
        self.stan_code = StanCode(stan_code)
        self.posterior = posterior
        self.fitted = Fitted(model.spec, model.options, model.datasets, posterior)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """R-hat, ESS, divergences, tree depth and E-BFMI, with a verdict."""
        return diagnostics.diagnostics(self.fitted)

    @cached_property
    def versions(self) -> dict[str, str]:
        """The versions of the software that made this fit."""
        return versions(self.posterior.backend)
