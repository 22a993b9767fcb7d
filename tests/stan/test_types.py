import numpy as np
import pytest

from semstan.stan.expressions import Name, call
from semstan.stan.types import Variable, stan_type, typed_data

SIZES = {Name("N"): 4, Name("n"): np.array([2, 5])}


@pytest.mark.parametrize(
    ("kind", "text", "shape"),
    [
        (stan_type("real"), "real", ()),
        (stan_type("int", lower=0, upper="N"), "int<lower=0, upper=N>", ()),
        (stan_type("vector", "N", lower=-1, upper=np.inf), "vector<lower=-1>[N]", (4,)),
        (stan_type("matrix", call("sum", "n"), 3, array=["N"]), "array[N] matrix[sum(n), 3]", (4, 7, 3)),
        (stan_type("cov_matrix", "N", array=[2]), "array[2] cov_matrix[N]", (2, 4, 4)),
    ],
)
def test_a_type_prints_as_stan_and_knows_its_shape(kind, text, shape):
    assert (kind.printed({}), kind.shape(SIZES)) == (text, shape)


VARIABLES = [
    Variable(stan_type("int"), Name("N")),
    Variable(stan_type("matrix", "N", 3), Name("y")),
    Variable(stan_type("int", array=["N"]), Name("seen")),
]


def typed(**changes):
    values = {"N": 2, "y": np.zeros((2, 3)), "seen": [True, False]} | changes
    return {name.text: value for name, value in typed_data(VARIABLES, {Name(k): v for k, v in values.items()}).items()}


def test_values_take_the_declared_type_and_undeclared_ones_are_left_out():
    found = typed(N=2.0, other=1)
    assert list(found) == ["N", "y", "seen"]
    assert repr([found["N"], found["seen"].tolist()]) == "[2, [1, 0]]"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros((3, 2))}, r"y has shape \(3, 2\), but the Stan program declares \(2, 3\)"),
        ({"y": np.zeros(6)}, "y has shape"),
        ({"y": np.full((2, 3), np.nan)}, "y holds NaN"),
        ({"seen": [0.5, 1]}, "seen must hold integers"),
        ({"seen": [2**31, 1]}, "32 bits"),
    ],
)
def test_data_that_contradict_the_program_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        typed(**change)


def test_a_size_that_cannot_be_worked_out_is_not_waved_through():
    with pytest.raises(TypeError, match="not a number"):
        stan_type("vector", call("max", "n")).shape(SIZES)
