"""Latent variables as parameters, or computed from standard normals."""

import numpy as np
import pytest
from densities import nearby_values, numpy_log_likelihood, stan_log_likelihood, target_of
from zoo import zoo_model

import semstan


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize(
    ("name", "way"), [("random_slope", "cholesky"), ("mimic", "cholesky"), ("growth", "correlation")]
)
def test_either_way_integrates_to_the_likelihood(name, way, centred):
    model = zoo_model(name, clusters=8, form="conditional", latent_covariance=way, centred=centred)
    target = target_of(model)
    assert ("std_normal()" in target.program.code) != centred
    assert ("std_normal()" in model.stan_code) != centred
    values = nearby_values(model, target)
    assert np.ptp(stan_log_likelihood(model, target, values) - numpy_log_likelihood(model, values)) < 1e-6


def test_what_cannot_be_centred_is_refused():
    with pytest.raises(semstan.SemstanError, match='needs form="conditional"'):
        zoo_model("random_slope", centred=False)
    with pytest.raises(semstan.SemstanError, match="centred must be True or False"):
        zoo_model("random_slope", form="conditional", centred="no")
    with pytest.raises(semstan.SemstanError, match="Leave out centred=True"):
        _ = zoo_model("ordinal_twins", form="conditional", centred=True).stan_code
