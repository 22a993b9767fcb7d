"""Every program of a model with a smooth, and NumPy's likelihood, against the oracle."""

import agreement
import pytest
from zoo import ZOO, zoo_model


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in ZOO if name.startswith("smooth")])
def test_every_plan_agrees_with_the_oracle(name):
    assert agreement.compare(zoo_model(name, clusters=12)).plans
