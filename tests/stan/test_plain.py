"""The plain program has the tuned one's priors. Its likelihood is tested beside the tuned one's."""

import numpy as np
import pytest
from densities import nearby_values, on_table_scale, prior_part
from zoo import ZOO, zoo_model


@pytest.mark.parametrize("name", ZOO)
def test_the_plain_prior_is_the_tuned_one(name):
    model = zoo_model(name, form="conditional" if len(name) % 2 else "marginal")
    tuned, plain = (prior_part(model, program) for program in (model._problem.program, model._problem.plain))
    values = nearby_values(model, tuned)
    assert plain.values(np.array([plain.point(one) for one in values])) == pytest.approx(values)
    assert np.ptp(on_table_scale(plain, values) - on_table_scale(tuned, values)) < 1e-3
