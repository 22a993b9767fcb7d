"""Scale factors give lavaan's model: with residual variances of 1 if that is the same one, or else with its totals."""

import numpy as np
import pytest
from spec_helpers import build, refusal

from semstan.ir.equations import equations
from semstan.ir.matrices import linear_system
from semstan.ir.table import WITHIN, Node
from semstan.ir.values import complete

ITEMS = ["u1", "u2", "u3", "u4"]
F = "f =~ u1 + u2 + u3 + u4\n"
GROUPS = {"group": "site"}
INVARIANT = GROUPS | {"group_equal": ["thresholds", "loadings"]}


def each(modifier):
    return "".join(f"{item} ~*~ {modifier}*{item}\n" for item in ITEMS)


def total_variances(spec, group=0):
    values = complete(spec, dict(zip(spec.holders, np.linspace(0.2, 0.4, len(spec.holders)), strict=True)))
    system = linear_system(equations(spec, group), values, WITHIN)
    return [system.cov[(at := system.place[Node(item)]), at] for item in ITEMS]


@pytest.mark.parametrize(
    ("text", "options"),
    [(each("1"), {}), (each("c(1, 1)"), GROUPS), (each("c(1, NA)"), INVARIANT), ("x1 ~*~ 1*x1", {})],
)
def test_scale_factors_that_only_choose_units_change_nothing(text, options):
    model = F + "x1 ~ f\n"
    assert build(model + text, ordered=ITEMS, **options) == build(model, ordered=ITEMS, **options)


@pytest.mark.parametrize(
    ("text", "options", "totals"),
    [
        (F + "u2 ~*~ 0.5*u2", {}, [1, 4, 1, 1]),
        ("f =~ u1 + a*u2 + a*u3 + u4; u2 ~*~ 1*u2", {}, [1] * 4),
        ("f =~ u1 + a*u2 + u3 + u4; share := a^2; u2 ~*~ 1*u2", {}, [1] * 4),
        (F + each("c(1, 1)"), INVARIANT, [1] * 4),
        ("f =~ u1 + u2 + u3; g =~ u4 + u3; g ~ f + age; u2 ~ u1; u1 ~~ u2; u4 ~*~ 2*u4", {}, [1, 1, 1, 0.25]),
    ],
)
def test_other_scale_factors_set_the_total_variances(text, options, totals):
    spec = build(text, ordered=ITEMS, **options)
    for group in range(spec.n_groups):
        np.testing.assert_allclose(total_variances(spec, group), totals)


def test_equal_scale_factors_have_the_parameters_that_lavaan_counts():
    assert build(F + "u2 ~*~ c(1, 1)*u2", ordered=ITEMS, **INVARIANT).n_parameters == 24


def test_a_label_holds_total_variances_equal():
    spec = build(F + "u2 ~*~ s*u2; u3 ~*~ s*u3; u2 | 0*t1 + 1*t2", ordered=ITEMS)
    first, second, third, _ = total_variances(spec)
    assert first == pytest.approx(1) != second == pytest.approx(third)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("u1 ~*~ 1*u2", "one variable on both sides"),
        ("u1 ~*~ 0*u1", "positive number"),
        ("u1 ~*~ c(1, 2)*u1", "one for each group"),
        ("x1 ~ f; x1 ~*~ 2*x1", "needs an ordinal item"),
        ("f ~*~ 1*f", "needs an ordinal item"),
        ("u1 ~*~ 1*u1; u1 ~~ 2*u1", "Keep one"),
        ("g =~ x1 + x2 + x3; f ~ g + g:g; u1 ~*~ 2*u1", "no product"),
    ],
)
def test_refusals(text, words):
    assert words in refusal(F + text, ordered=ITEMS)
