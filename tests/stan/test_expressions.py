"""Printed trees, evaluated by Python's own parser, against the same arithmetic done directly."""

import operator

import numpy as np
import pytest

from semstan.stan.algebra import ZERO, constant, scalar, vector
from semstan.stan.expressions import ALL, Name, at, call, infix, joined, negated, span, transposed
from semstan.stan.literals import vector_of
from semstan.stan.names import identifiers_for

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
VALUES = {"a": 0.7, "b": -1.3, "x": np.array([0.2, 1.9, -0.6]), "y": np.array([1.1, -0.4, 2.5]), "N": 3}
FUNCTIONS = {"square": np.square, "sum": np.sum, "dot_product": np.dot, "dot_self": lambda x: x @ x}


def value_of(tree):
    return eval(tree.printed({}).replace(".*", "*"), FUNCTIONS | VALUES)


def random_formula(rng, depth):
    if not depth:
        leaf = ("a", "b", 2, -0.5)[rng.integers(4)]
        return leaf, VALUES.get(leaf, leaf)
    (left, x), (right, y) = random_formula(rng, depth - 1), random_formula(rng, rng.integers(depth))
    sign = str(rng.choice(list(OPERATORS) if abs(y) > 1e-6 else ["+"]))
    tree, value = infix(left, sign, right), OPERATORS[sign](x, y)
    return (negated(tree), -value) if rng.random() < 0.2 else (tree, value)


def random_polynomial(rng, depth):
    if not depth:
        leaves = [scalar("a"), scalar(infix("a", "/", "b")), vector("x"), vector(infix("x", "-", "y")), constant(-2)]
        leaf = leaves[rng.integers(len(leaves))]
        return leaf, value_of(leaf)
    (left, x), (right, y) = random_polynomial(rng, depth - 1), random_polynomial(rng, depth - 1)
    combine = OPERATORS[rng.choice(["+", "-", "*"])]
    return combine(left, right), combine(x, y)


@pytest.mark.parametrize("seed", range(5))
def test_brackets_keep_the_value(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        tree, value = random_formula(rng, 4)
        assert value_of(tree) == pytest.approx(value)


@pytest.mark.parametrize("seed", range(5))
def test_a_polynomial_has_one_value_however_it_is_written(seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        tree, value = random_polynomial(rng, 3)
        np.testing.assert_allclose(value_of(tree), value, atol=1e-9)
        np.testing.assert_allclose(value_of(tree.nested()), value, atol=1e-9)
        np.testing.assert_allclose(value_of(tree.summed("N")), np.sum(value * np.ones(3)), atol=1e-9)


@pytest.mark.parametrize(
    ("tree", "text"),
    [
        (at(infix("A", "*", "B"), ALL, span(2, infix("n", "-", 1))), "(A * B)[, 2:(n - 1)]"),
        (transposed(negated("x")), "(-x)'"),
        (call("f", 2.0, 0.5, 1e10), "f(2, 0.5, 10000000000.0)"),
        (vector_of([scalar(at("psi", i)) for i in (1, 2, 3)], {"psi": 3}), "psi"),
        (vector_of([scalar(at("psi", i)) for i in (3, 1)], {"psi": 3}), "psi[{3, 1}]"),
        (vector_of([*(scalar(at("nu", i)) for i in range(1, 6)), ZERO], {"nu": 5}), "append_row(nu, 0)"),
    ],
)
def test_expressions_print_plainly(tree, text):
    assert tree.printed({}) == text


def test_a_users_name_gives_way_to_stans_words_the_programs_own_and_other_users_names():
    users = [Name("x.1", 1), Name("x_1", 2), Name("real", 3), Name("mu", 4), Name("größe", 5), Name("mu", 6)]
    tree = call("f", *users, "mu", joined(Name("y", 7), "_mean"), "y_mean")
    assert tree.printed(identifiers_for(tree)) == "f(x_1_v, x_1, real_v, mu_v, groe, mu_v2, mu, y_mean_v, y_mean)"
