import numpy as np
import pytest
from scipy.stats import norm

from semstan.ir.expressions import evaluate, names
from semstan.language.parser import parse_expression

a, b = np.array([0.2, 0.7]), np.array([3.0, -1.5])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - 1 + a*b/2/a", a - b - 1 + a * b / 2 / a),
        ("-a^2 + 2^-b + 2^3^2", -(a**2) + 2**-b + 512),
        ("log(a / (1 - a)) - qlogis(a) + pnorm(b)", norm.cdf(b)),
        ("max(a, b, 0.5) + abs(b)", [6, 2.2]),
        ("-a**2 + 2*b ** 2", -(a**2) + 2 * b**2),
        ("sum(a, b, 1)*sum(a) + prod(c(a, b)) - mean(c(a, rep(b, 2)))", (a + b + 1) * a + a * b - (a + 2 * b) / 3),
        pytest.param("a" + " - b + a" * 500, 501 * a - 500 * b, id="long sum"),
        pytest.param("a" + "/b*b" * 300, a, id="long product"),
        ("sqrt(b)", [3**0.5, np.nan]),
        ("0 < a < 0.5", [True, False]),
        ("a > 0.5 | b > 0 & a > 1", [False, True]),
    ],
)
def test_arithmetic(text, expected):
    np.testing.assert_allclose(evaluate(parse_expression(text), {"a": a, "b": b}), expected)


def test_names_may_be_quoted_parameters():
    assert names(parse_expression("`f =~ x2` > a + a")) == ["f =~ x2", "a"]
