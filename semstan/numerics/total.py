"""The log-likelihood at values that a user supplies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.frame import values_from_frame
from semstan.ir.table import Spec
from semstan.numerics.likelihood import log_likelihood
from semstan.numerics.maximum import fill_hidden


class Estimate(float):
    """A number that knows its numerical error."""

    error: float = 0.0


def total_log_likelihood(spec: Spec, frame: pd.DataFrame, datasets: Sequence[Dataset]) -> Estimate:
    values = values_from_frame(spec, frame)
    try:
        each = [log_likelihood(spec, fill_hidden(spec, values, dataset), dataset) for dataset in datasets]
    except np.linalg.LinAlgError as error:
        raise SemstanError("These values imply a covariance matrix that is not positive definite.") from error
    total = Estimate(np.mean([one.value for one in each]))
    total.error = float(np.mean([one.error for one in each]))
    return total
