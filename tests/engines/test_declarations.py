import numpy as np
import pytest

from semstan.engines.declarations import checked_data, declarations
from semstan.engines.interface import EngineError

SIZES = {"N": 4, "lambda": 3, "n": np.array([2, 5]), "m": np.array([[1, 2], [3, 4]])}


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ("real x", ()),
        ("int<lower=0, upper=N> x", ()),
        ("vector<lower=-1>[N] x", (4,)),
        ("row_vector[lambda + 1] x", (4,)),
        ("array[N, 2] int<lower=1, upper=n[1]> x", (4, 2)),
        ("array[n[2]] matrix[n[1], m[2, 1]] x", (5, 2, 3)),
        ("matrix[sum(n), max(n)]\n x", (7, 5)),
        ("vector[N * (N - 1) %/% 2] x", (6,)),
        ("vector[choose(N, 2) - min(N, lambda)] x", (3,)),
        ("array[2] cov_matrix[max(N, 1)] x", (2, 4, 4)),
        ("cholesky_factor_cov[N, 2] x", (4, 2)),
    ],
)
def test_shapes_follow_the_declaration(statement, shape):
    (declaration,) = declarations(f"data {{ {statement}; }}", "data")
    assert (declaration.name, declaration.shape(SIZES)) == ("x", shape)


def test_comments_functions_and_transformed_blocks_are_not_the_block():
    code = """
    /* data { int a; } */
    functions { real f(data real x) { return x; } }
    data {
      int N, M;  // rows; {columns}
    }
    transformed data { int K = 1; }
    parameters { real b; }
    transformed parameters { real c = b; }
    """
    assert [each.name for each in declarations(code, "data")] == ["N", "M"]
    assert [each.name for each in declarations(code, "parameters")] == ["b"]
    assert declarations("transformed data { int K = 1; }", "data") == []


CODE = "data { int N; matrix[N, 3] y; array[N] int seen; }"
DATA = {"N": 2, "y": np.zeros((2, 3)), "seen": [True, False]}


def test_values_take_the_declared_type_and_undeclared_ones_are_left_out():
    checked = checked_data(CODE, DATA | {"N": 2.0, "other": 1})
    assert list(checked) == ["N", "y", "seen"]
    assert repr([checked["N"].tolist(), checked["seen"].tolist()]) == "[2, [1, 0]]"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA | {"y": np.zeros((3, 2))}, r"y has shape \(3, 2\), but the Stan program declares \(2, 3\)"),
        (DATA | {"y": np.zeros(6)}, "y has shape"),
        (DATA | {"y": np.full((2, 3), np.nan)}, "y holds NaN"),
        (DATA | {"seen": [0.5, 1]}, "seen must hold integers"),
        (DATA | {"seen": [2**31, 1]}, "32 bits"),
        ({"N": 2}, "declares y"),
    ],
)
def test_data_that_contradict_the_program_are_refused(data, message):
    with pytest.raises(EngineError, match=message):
        checked_data(CODE, data)


def test_a_size_that_cannot_be_worked_out_is_not_waved_through():
    with pytest.raises(EngineError, match="size"):
        checked_data("data { vector[mine(1)] y; }", {"y": [1]})
