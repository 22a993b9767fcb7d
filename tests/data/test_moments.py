import numpy as np
import pandas as pd
import pytest
from prepared import holzinger, prepared

from semstan import Moments, SemstanError

NAMES = ["x1", "x2", "x3"]
COV = np.array([[4.0, 1.0, 0.5], [1.0, 2.0, 0.3], [0.5, 0.3, 1.0]])


def moments_of(frame):
    return Moments(frame[NAMES].cov(), n=len(frame), mean=frame[NAMES].mean()[::-1])


def test_moments_give_the_sample_of_the_rows_they_came_from():
    _, rows = prepared("f =~ x1 + x2 + x3", holzinger())
    _, moments = prepared("f =~ x1 + x2 + x3", moments_of(holzinger()))
    assert moments.from_moments and len(moments) == 301
    np.testing.assert_allclose(moments.sample.raw_cov, rows.sample.raw_cov, rtol=1e-12)
    np.testing.assert_allclose(moments.sample.mean, rows.sample.mean, rtol=1e-12)


def test_each_group_has_its_own_moments():
    schools = dict(list(holzinger().groupby("school")))
    spec, dataset = prepared("x1 ~ x2", {name: moments_of(rows) for name, rows in schools.items()}, group="school")
    for name, sample in zip(spec.groups, dataset.sample.groups, strict=True):
        np.testing.assert_allclose(sample.raw_cov, schools[name][["x1", "x2"]].cov(ddof=0))


@pytest.mark.parametrize(
    "cov",
    [
        np.tril(COV),
        np.triu(COV),
        np.where(np.tril(COV) == 0, np.nan, COV),
        [[4], [1, 2], [0.5, 0.3, 1]],
        [4, 1, 2, 0.5, 0.3, 1],
        pd.DataFrame(COV, NAMES, NAMES).iloc[::-1],
    ],
)
def test_a_triangle_is_enough(cov):
    np.testing.assert_allclose(Moments(cov, n=4, names=NAMES).rows().cov(), COV)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"names": None}, "names"),
        ({"names": ["a", "a", "b"]}, "several variables called a"),
        ({"cov": COV[:2]}, "3 by 3"),
        ({"cov": COV + np.eye(3, k=1)}, "not symmetric: it gives x1 and x2"),
        ({"cov": [1, 0.9, 1, -0.9, 0.9, 1]}, "not positive definite"),
        ({"cov": [1, 0, 0, 0, 0, 1]}, "variance of x2"),
        ({"n": 3}, "over 3 cases"),
        ({"n": 10.5}, "whole number"),
        ({"mean": [1, 2]}, "each of the 3"),
        ({"mean": {"x1": 0, "x2": 0}}, "No mean is given for x3"),
    ],
)
def test_bad_moments_are_refused(change, words):
    with pytest.raises(SemstanError, match=words):
        Moments(**{"cov": COV, "n": 50, "names": NAMES} | change)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("x1 ~ x2 + x2:x3", {}, "not enough for the product x2:x3"),
        ("x1 ~ x2", {"ordered": ["x1"]}, "not enough for the ordinal outcome x1"),
        ("x1 ~ x2", {"families": {"x1": "student_t"}}, "not enough for the student_t outcome x1"),
        ("level: 1\nx1 ~ x2\nlevel: 2\nx1 ~ 1", {"cluster": "x3"}, "not enough for a two-level model"),
        ("i =~ 1*x1 + 1*x2 + 1*x3", {"kind": "growth"}, "means are needed"),
    ],
)
def test_a_model_that_needs_more_than_was_given_is_refused(model, options, words):
    with pytest.raises(SemstanError, match=words):
        prepared(model, Moments(COV, n=50, names=NAMES), **options)
