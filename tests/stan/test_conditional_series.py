"""The conditional programs of time series and random variances."""

import pytest
from conditional_zoo import SERIES, agrees_with_the_oracle, series_model

QUICK = ("one", "second_order", "centred")


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in SERIES])
def test_both_programs_have_the_density_of_the_oracle(name):
    agrees_with_the_oracle(series_model(name), rows=2)
