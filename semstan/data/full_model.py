"""From the user's model and data to the datasets, and the model with all that their missing values call for."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.data.auxiliary import prepare_with_auxiliaries, saturated_correlates, with_auxiliary_rows, with_note
from semstan.data.coding import dummy_origins
from semstan.data.completions import filled
from semstan.data.covariates import add_cluster_means, with_cluster_means, with_covariate_model, without_cluster_means
from semstan.data.dataset import Dataset
from semstan.data.prepare import prepare_new
from semstan.data.source import Source
from semstan.errors import SemstanError
from semstan.ir.hidden import without_auxiliaries, without_outcomes
from semstan.ir.table import Spec
from semstan.options import Options


def completed(spec: Spec, sources: Sequence[Source], options: Options) -> tuple[Spec, tuple[Dataset, ...]]:
    spec, datasets = with_cluster_means(*prepare_with_auxiliaries(sources, spec, options))
    spec = with_covariate_model(spec, datasets[0])
    return with_auxiliary_rows(spec, filled(spec, datasets[0])), datasets


def completed_by_auxiliaries(
    spec: Spec, sources: Sequence[Source], options: Options
) -> tuple[Spec, Options, tuple[Dataset, ...]] | None:
    """The same, with the text's saturated correlates as auxiliary variables; None if it has none, or they can't be."""
    if not (names := saturated_correlates(spec)):
        return None
    options = replace(options, auxiliary=(*options.auxiliary, *names))
    try:
        full, datasets = completed(without_outcomes(spec, names), sources, options)
    except SemstanError:
        return None
    note = (
        f"The covariances of {', '.join(names)} with the indicators are too large for a positive definite residual "
        f"matrix, so the model was fitted with auxiliary={json.dumps(names, ensure_ascii=False)} in their place, "
        "and they are not reported."
    )
    return full, options, with_note(datasets, note)


def completed_new(data: Any, spec: Spec, options: Options, fitted: Dataset) -> Dataset:
    """New rows with the `fitted` columns, in their order. Auxiliary variables are not read, and count as missing."""
    own = without_auxiliaries(spec)
    coded = {column for column, _ in dummy_origins(own, fitted.dummy_levels).values()}
    coding = replace(
        fitted, dummy_levels={column: known for column, known in fitted.dummy_levels.items() if column in coded}
    )
    new = add_cluster_means(own, prepare_new(data, without_cluster_means(own), options, coding))
    columns = [new.column(name) if name in new.names else np.full(len(new), np.nan) for name in fitted.names]
    return replace(new, names=fitted.names, values=np.array(columns).T)
