from math import inf

import numpy as np
import pytest
from spec_helpers import build, is_one_parameter, refusal, row, rows

from semstan.ir.values import complete, defined

MODEL = "y ~ a*x1 + b*x2 + c*x3 + d*x4 + 2*k*x5\n"


def at_random(spec):
    return complete(spec, dict(enumerate(np.random.default_rng(1).normal(size=(len(spec.holders), 5)))))


def test_a_system_of_equalities_holds_and_loses_one_parameter_each():
    spec = build(MODEL + "sum := a + b + c; sum == 3; 2*(a - d)/4 == b*k - 1; -c == 2*d; c + 2*d == 0")
    a, b, c, d = at_random(spec).T[:4]
    np.testing.assert_allclose([a + b + c, (a - d) / 2, -c], [np.full(5, 3), 2 * b - 1, 2 * d])
    assert spec.n_parameters == 3 and np.ptp(d) > 0
    solved = {one.parameter for one in spec.constraints}
    assert not any(number in solved for one in spec.constraints for number, _ in one.weights)


def test_simple_equalities_become_ties_and_fixed_values():
    spec = build(MODEL + "a == b; c + d == 1; c - d == 0.5")
    assert is_one_parameter(spec, "a", "b") and not spec.constraints
    assert (row(spec, "c").value, row(spec, "d").value) == (0.75, 0.25)


def test_a_constraint_may_name_a_parameter():
    assert row(build("y ~ x1 + x2; `y ~ x1` == 2"), "y ~ x1").value == 2


def test_a_parameter_with_a_bound_or_prior_is_not_the_one_computed():
    spec = build(MODEL + "a + b + c == 1; a > 0", priors={"b": "normal(0, 1)"})
    assert [one.parameter for one in spec.constraints] == [row(spec, "c").parameter]


def test_bounds_reach_every_holder():
    spec = build("y ~ a*x1 + a*x2 + b*x3 + c*x4; a > 0; 2 >= a; -2*b < 1; b == c")
    assert [(one.lower, one.upper) for one in rows(spec, "a") + rows(spec, "c")] == [(0, 2), (0, 2), (-0.5, inf)]


def test_bounds_pass_through_a_constraint():
    assert row(build(MODEL + "a == 1 - 2*b; a > 0; b > 0"), "b").upper == 0.5
    assert row(build("y1 ~~ e1*y1; y2 ~~ e2*y2; e1 + e2 == 3"), "e2").upper == 3


def test_definitions_may_refer_forward_and_to_fixed_parameters():
    spec = build(MODEL + "total := ab + k; ab := a*b; one := 1")
    values = at_random(spec)
    found = defined(spec, values)
    assert list(found) == ["ab", "total", "one"]
    np.testing.assert_allclose(found["total"], values[:, 0] * values[:, 1] + 2)
    assert found["one"].tolist() == [1] * 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a == 1; a == 2", "constraint on a contradicts"),
        ("a + b == 1; 2*a + 2*b == 3", "contradicts"),
        ("k == 3", "contradicts"),
        ("a*b == 0", "nonlinear"),
        ("r := a^2 + b^2; r == 1", "nonlinear"),
        ("sin(a) == cos(b)", "nonlinear"),
        ("a/0 == 1", "not finite"),
        ("a > 1; a < 0", "no room"),
        ("a == 1; a > 2", "outside its bounds"),
        ("k < 1", "excludes its fixed value"),
        ("y ~ start(-1)*x1; a > 0", "starts at -1"),
        ("y ~~ upper(0)*y", "no room"),
        ("aa == 1", "Did you mean a?"),
        ("e := x1*2", 'label("x1")'),
        ("e := g + 1; g := e", "cannot depend on itself"),
        ("e := e", "cannot depend on itself"),
        ("e := a; e := b", "already defined"),
        ("a := b", "already a label"),
        ("e + g := a", "One new name"),
        ("e := sqr(a)", "Did you mean sqrt?"),
    ],
)
def test_refusals(text, words):
    assert words in refusal(MODEL + text)
