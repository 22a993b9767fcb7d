"""The sampler's diagnostics, together with the problems that only the estimates show."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.inference.diagnostics import Diagnostics, diagnose
from semstan.results import quantities
from semstan.results.fitted import Fitted
from semstan.results.markers import weak_markers
from semstan.results.singular import singular_blocks


def diagnostics(fit: Fitted) -> Diagnostics:
    spec, posterior = fit.spec, fit.posterior
    table = pd.DataFrame(fit.convergence()._asdict(), index=pd.Index(quantities.names(spec), name="parameter"))
    found = diagnose(spec, fit.options.form, posterior, fit.frames, table.iloc[quantities.estimated(spec)])
    # A singular block is the cause of any poor mixing, and no setting of the sampler mends it.
    singular = () if posterior.prior_only else tuple(singular_blocks(spec, posterior.values))
    return replace(
        found, problems=singular or found.problems, notes=(*weak_markers(fit), *_undefined(fit), *found.notes)
    )


def _undefined(fit: Fitted) -> Iterator[str]:
    spec = fit.spec
    if spec.definitions:
        draws = quantities.reported(spec, fit.posterior.values)[..., -len(spec.definitions) :]
        for definition, share in zip(spec.definitions, 1 - np.isfinite(draws).mean(axis=(0, 1)), strict=True):
            if share:
                yield f"{definition.name} := {definition.text} is undefined in {share:.1%} of the draws."
