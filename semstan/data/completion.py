"""From the user's model and data to the datasets, and the model with all that their missing values call for."""

from collections.abc import Sequence

from semstan.data.auxiliary import prepare_with_auxiliaries
from semstan.data.auxiliary_rows import with_auxiliary_rows
from semstan.data.cluster_means import with_cluster_means
from semstan.data.covariates import with_covariate_model
from semstan.data.dataset import Dataset
from semstan.data.source import Source
from semstan.ir.table import Spec
from semstan.options import Options


def completed(spec: Spec, sources: Sequence[Source], options: Options) -> tuple[Spec, tuple[Dataset, ...]]:
    spec, datasets = with_cluster_means(*prepare_with_auxiliaries(sources, spec, options))
    return with_auxiliary_rows(with_covariate_model(spec, datasets[0]), datasets[0]), datasets
