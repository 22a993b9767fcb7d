import numpy as np
import pytest

from semstan.data.sufficient import pseudo_rows


@pytest.mark.parametrize("rounding", [0, 1e-12], ids=["continuous", "whole but for rounding"])
def test_a_sum_of_log_odds_over_few_rows_is_that_over_all(rounding):
    rng = np.random.default_rng(1)
    years = 2000 + 5 * rng.lognormal(size=5000)
    years = years.round() * (1 + rounding * rng.normal(size=5000)) if rounding else years
    table = np.c_[np.ones(5000), rng.integers(0, 2, 5000), years]
    rows, weights = pseudo_rows(table)
    slopes = np.array([-2005 * 4 / years.std(), 1, 4 / years.std()])
    assert len(rows) < 500 and (weights >= 0).all()
    assert weights @ np.logaddexp(0, rows @ slopes) == pytest.approx(np.logaddexp(0, table @ slopes).sum(), abs=1e-5)
