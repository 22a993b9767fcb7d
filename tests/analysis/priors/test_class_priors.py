"""A mixture's default priors: exchangeable, free of units and origins, and firm where a class has no data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semstan
from semstan import SemstanError
from semstan.analysis.priors.density import log_prior
from semstan.api.reading import read_problem
from semstan.ir.classes import exchangeable, relabelled
from semstan.ir.shared import shared
from semstan.ir.values import complete
from semstan.language.names import Names

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(RNG.normal(size=(120, 6)), columns=["y1", "y2", "y3", "y4", "x", "z"])
DATA = DATA.assign(z=DATA.z + DATA.x + 3, g=np.arange(120) % 2, u=np.arange(120) % 3)
GROWTH = "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4; s =~ 0*y1 + 1*y2 + 2*y3 + 3*y4\n"


def problem(text, data=DATA, **options):
    return read_problem(text, data, {"classes": 3} | options)[1]


def places(spec, name):
    return Names(spec).select(name)


def near(found):
    spec, rng = found.spec, np.random.default_rng(2)
    moved = {n: found.starts[rows[0]] * rng.uniform(0.8, 1.2, 20) for n, rows in spec.holders.items()}
    moved = {n: x * (not spec.row_of(n).is_covariance) for n, x in moved.items()}
    return complete(spec, {n: x + (spec.row_of(n).op != "~~") * rng.normal(0, 0.5, 20) for n, x in moved.items()})


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("class =~ y1 + y2 + u; class ~ x + z + x:z", {"class_varying": ["residuals"], "ordered": ["u"]}),
        ("y1 ~ x + c(a, b, c)*z", {}),
        ("class =~ y1 + y2; class ~ z", {"group": "g", "group_equal": ["regressions"]}),
        (GROWTH + "i ~ start(1, 2, 3)*1; i + s ~ z", {"kind": "growth", "class_varying": ["regressions"]}),
        (GROWTH + "i ~ m*1", {"kind": "growth"}),
    ],
)
def test_no_numbering_of_the_classes_is_favoured(text, options):
    found = problem(text, **options)
    assert {one.classes for one in exchangeable(found.spec)} == {(0, 1, 2)}
    values, structure = near(found), shared(found.spec)
    for order in ([1, 0, 2], [2, 0, 1]):
        other = log_prior(structure, relabelled(found.spec, values, order))
        np.testing.assert_allclose(other, log_prior(structure, values), atol=0.05, equal_nan=False)  # for rounding


def test_the_logits_are_differences_of_independent_normals():
    found = problem("class =~ y1 + y2", classes=4)
    values, logits = np.tile(found.starts, (5, 1)), RNG.normal(0, 2, (5, 3))
    values[:, places(found.spec, "class ~1")] = logits
    expected = stats.multivariate_normal(cov=2.5**2 * (np.eye(3) + 1) / 2).logpdf(logits)
    assert np.ptp(log_prior(shared(found.spec), values) - expected) < 0.02


def test_units_and_origins_change_nothing():
    text, options = "class =~ y1 + y2; class ~ x", {"class_varying": ["residuals"]}
    first, second = (
        problem(text, **options),
        problem(text, DATA.assign(y1=500 + 100 * DATA.y1, x=2000 + DATA.x), **options),
    )
    values = near(first)
    moved = values.copy()
    moved[:, places(first.spec, "y1 ~1")] = 500 + 100 * values[:, places(first.spec, "y1 ~1")]
    moved[:, places(first.spec, "y1 ~~ y1")] *= 100**2
    moved[:, places(first.spec, "class ~1")] -= 2000 * values[:, places(first.spec, "class ~ x")]
    assert np.ptp(log_prior(shared(first.spec), values) - log_prior(shared(second.spec), moved)) < 0.05


def test_a_class_cannot_shrink_onto_a_repeated_value():
    data = DATA.assign(y1=DATA.y1.clip(0), y2=DATA.y2.round())
    spec = problem("class =~ y1 + y2 + y3", data, class_varying=["residuals"]).spec
    floors = [spec.rows[places(spec, f"{name} ~~ {name}")[-1]].lower for name in ("y1", "y2", "y3")]
    np.testing.assert_allclose(floors, [data.y1.var() / 100, 1 / 12, -np.inf], rtol=0.05)
    assert spec.rows[places(spec, "y3 ~~ y3")[0]].prior.family == "lognormal"
    equal = problem("class =~ y1 + y2 + y3", data).spec
    assert all(row.lower == -np.inf for row in equal.rows)


def test_a_category_that_a_class_never_chooses_keeps_a_finite_threshold():
    spec = problem("class =~ y1 + u", ordered=["u"]).spec
    assert {spec.rows[index].prior.arguments for index in places(spec, "u | t1")} == {(0, 1.4)}


def test_the_firm_priors_of_a_class_s_categories_are_never_widened():
    """Under wider ones a category that a class hardly chooses gives the posterior a ridge, and modes along it."""
    for text, expected in (("class =~ y1 + u", {"y1"}), ("class =~ y1; u ~ x", {"y1", "u"})):
        found = problem(text, ordered=["u"])
        assert {found.spec.row_of(number).lhs for number in found.widenable} == expected


def test_a_shared_variance_has_a_floor_if_each_value_can_have_a_class():
    for classes, bounded in ((2, set()), (3, {"u"})):
        rows = problem("class =~ y1 + u", classes=classes).spec.rows
        assert {row.lhs for row in rows if row.is_variance and row.lower > 0} == bounded


def test_nominal_items_have_only_so_many_patterns():
    with pytest.raises(SemstanError, match="6 possible patterns"):
        semstan.Model("class =~ u + g", DATA, classes=2, families={"u": "nominal", "g": "nominal"})
