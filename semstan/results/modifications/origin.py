"""The same fit with moderators counted from their means, where the SDs that standardize a change are.

A variance at year 0 follows its slope along a sharply curved ridge, which neither a mean nor a difference stays on.
"""

from dataclasses import replace

import numpy as np

from semstan.analysis.moderation import FAR
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.moderation import at_centres
from semstan.ir.table import ROW_LEVEL, Moderation, Row
from semstan.results.fitted import Fitted


def near_origin(fit: Fitted) -> Fitted:
    """Variances, covariances and thresholds get centred copies of their moderators. Paths keep the columns."""
    spec = fit.spec
    effects = {k: own for places in spec.varying.values() for k in places if (own := spec.rows[k].moderation)}
    far = [k for k, own in effects.items() if not spec.rows[k].hidden and _is_far(own, fit.datasets[0])]
    for row in (spec.rows[k] for k in far if not effects[k].centre):
        raise SemstanError(
            f"Modification indices need {row.rhs}, a moderator, to lie nearer to 0. Use centre=.", row.span
        )
    if not (copies := {_name(own): own for own in effects.values() if own.centre}):
        return fit
    rows = tuple(_on_copy(row) for row in spec.rows)
    moved = replace(spec, rows=rows).with_level(ROW_LEVEL, covariates=(*spec.level(ROW_LEVEL).covariates, *copies))
    datasets = []
    for dataset in fit.datasets:
        columns = [dataset.columns(own.by).prod(axis=1) - own.centre for own in copies.values()]
        values = np.asfortranarray(np.column_stack([dataset.values, *columns]))
        datasets.append(replace(dataset, names=(*dataset.names, *copies), values=values))
    posterior = replace(fit.posterior, values=at_centres(spec, fit.posterior.values))
    return replace(fit, spec=moved, datasets=tuple(datasets), posterior=posterior)


def _is_far(moderation: Moderation, dataset: Dataset) -> bool:
    column = dataset.columns(moderation.by).prod(axis=1)
    return bool(abs(column.mean()) > FAR * column.std())


def _name(moderation: Moderation) -> str:
    return f"{':'.join(moderation.by)} (centred)"


def _on_copy(row: Row) -> Row:
    own = row.moderation
    return replace(row, moderation=own._replace(by=(_name(own),), centre=0.0)) if own and own.centre else row
