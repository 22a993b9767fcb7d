"""The draws for ArviZ, with the densities that its cross-validation and its prior sensitivity need."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import xarray as xr

from semstan.analysis.priors.density import log_prior
from semstan.errors import SemstanError, whole
from semstan.ir.shared import shared
from semstan.results.checks.draws import require_posterior, require_rows
from semstan.results.checks.loo import TOLERANCE
from semstan.results.checks.survey.scope import OPTIONS
from semstan.results.checks.units import chosen_level, unit_densities, unit_name, with_outcomes
from semstan.results.fitted import Fitted
from semstan.results.inference_data import SAMPLE_DIMS, inference_data, plain_ids
from semstan.results.quantities import unused

MOST_CELLS = 2**27  # draws × units, which take a gigabyte
GROUPS = ("log_likelihood", "log_prior")


class DensitiesOnDemand(xr.DataTree):
    """The draws, which gain their densities when first asked for one. A copy or a selection is an ordinary tree."""

    __slots__ = ("_fit",)

    @classmethod
    def of(cls, fit: Fitted) -> Self:
        tree = cls(children=dict(inference_data(fit).children))
        object.__setattr__(tree, "_fit", fit)
        return tree

    def __getattr__(self, name: str) -> Any:
        self._supply(name)
        return super().__getattr__(name)

    def __getitem__(self, key: str) -> Any:
        self._supply(key)
        return super().__getitem__(key)

    def _supply(self, name: object) -> None:
        if isinstance(name, str) and name in GROUPS and name not in self.children and hasattr(self, "_fit"):
            whole = with_densities(self._fit, 1)
            self.update({group: whole[group].copy() for group in GROUPS if group not in self.children})


def with_densities(fit: Fitted, thin: int) -> xr.DataTree:
    """Every `thin`th draw, with each unit's log-likelihood as `loo()` has it, and the log prior less a constant."""
    require_posterior(fit, "a log-likelihood")
    require_rows(fit, "each row's log-likelihood")
    if fit.options.is_survey:
        raise SemstanError(
            f"ArviZ's cross-validation and sensitivity know nothing of {OPTIONS}. Use fit.loo(); fit.idata has the "
            "rescaled draws."
        )
    if fit.frames > 1:
        raise SemstanError(
            "ArviZ would take the imputed frames' draws for one posterior. Use fit.loo() and fit.sensitivity(), which "
            "work frame by frame."
        )
    spec, dataset, level = fit.spec, with_outcomes(fit.spec, fit.datasets[0]), chosen_level(fit, None)
    ids, kept = dataset.unit_ids(level), slice(None, None, whole("thin", thin))
    values = fit.posterior.values[:, kept]
    if (count := values[..., 0].size) * len(ids) > MOST_CELLS:
        raise SemstanError(
            f"The log-likelihood of {len(ids):,} units at {count:,} draws would take over a gigabyte. Use "
            f"fit.to_arviz(thin={-(-fit.n_draws * len(ids) // MOST_CELLS) + 1}), or fit.loo(), which keeps none of it."
        )
    by_unit = np.empty((*values.shape[:2], len(ids)))
    for units, density, _ in unit_densities(spec, values.reshape(count, -1), dataset, level, TOLERANCE):
        by_unit[..., units] = density.reshape(*values.shape[:2], -1)
    tree = inference_data(replace(fit, posterior=replace(fit.posterior, warmup_draws=None))).isel(draw=kept)
    unit, like = unused(unit_name(spec, level), [*SAMPLE_DIMS, "outcomes"]), tree["posterior"]
    coords = {name: like[name].values for name in SAMPLE_DIMS}
    likelihood = {"outcomes": ((*SAMPLE_DIMS, unit), by_unit)}
    tree["log_likelihood"] = xr.Dataset(likelihood, coords | {unit: plain_ids(ids)}, like.attrs)
    prior = log_prior(shared(fit.unrotated.spec), fit.unrotated.posterior.values[:, kept])
    tree["log_prior"] = xr.Dataset({"parameters": (SAMPLE_DIMS, prior)}, coords, like.attrs)
    return tree
