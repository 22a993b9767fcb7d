import numpy as np
import pandas as pd
import pytest

from semstan.data.patterns import patterns
from semstan.data.sample import Sample


@pytest.mark.parametrize("share_missing", [0.0, 0.2])
def test_moments_are_those_of_pandas_overall_and_by_group(share_missing):
    rng = np.random.default_rng(1)
    group = rng.integers(0, 3, 30_000)
    values = rng.normal(size=(len(group), 3)) @ rng.normal(size=(3, 3)) + [0, 1e8, -5] + group[:, None]
    values[rng.random(values.shape) < share_missing] = np.nan
    sample = Sample.of("abc", values, group)
    frames = [pd.DataFrame(values), *(pd.DataFrame(values[group == each]) for each in range(3))]
    for ours, frame in zip([sample, *sample.groups], frames, strict=True):
        seen = frame.notna().to_numpy(dtype=float)
        pairs = seen.T @ seen
        np.testing.assert_array_equal(ours.pairs, pairs)
        np.testing.assert_allclose(ours.mean, frame.mean(), rtol=1e-10)
        np.testing.assert_allclose(ours.raw_cov, frame.cov() * (pairs - 1) / pairs, rtol=1e-6)
        assert ours.complete == (share_missing == 0)


def test_pairwise_covariances_that_do_not_fit_together_are_made_positive_definite():
    x, lost = np.arange(10.0), np.full(10, np.nan)
    sample = Sample.of("abc", np.vstack([np.c_[x, x, lost], np.c_[x, lost, x], np.c_[lost, x, -x]]))
    assert np.linalg.eigvalsh(sample.raw_cov)[0] < 0 < np.linalg.eigvalsh(sample.correlation)[0]
    np.testing.assert_allclose(np.diag(sample.correlation), 1)


@pytest.mark.parametrize("width", [1, 9, 70])
def test_each_row_is_in_the_one_pattern_that_it_has(width):
    rng = np.random.default_rng(2)
    missing = (rng.random((12, width)) < 0.05)[rng.integers(0, 12, 400)]
    missing[::7, -1] = True
    found = patterns(np.where(missing, np.nan, 1.0))
    assert len(found) == len(np.unique(missing, axis=0))
    assert sorted(np.concatenate([pattern.rows for pattern in found])) == list(range(400))
    assert all((missing[pattern.rows] != pattern.observed).all() for pattern in found)
