"""Model text that a message offers is followed here, and must give the model that was meant."""

import re

import pytest
from made_up_fits import made_up, noise
from spec_helpers import CFA, build, covariances, refusal

from semstan.analysis.identification.diagnosis import problem
from semstan.ir.text import outcome_advice

GROUPS = {"group": "site"}
SCALAR = GROUPS | {"group_equal": ["loadings", "intercepts"]}
FREE = "f =~ NA*x1 + x2 + x3"
CURVE = "i =~ 1*{0}1 + 1*{0}2 + 1*{0}3; s =~ 0*{0}1 + 1*{0}2 + 2*{0}3"


@pytest.mark.parametrize(
    ("text", "options", "offer", "parameters"),
    [
        ("f =~ x5; x5 ~~ x5; y ~ f", {}, "x5 ~~ 0*x5", 5),
        ("f =~ x1 + x2 + x3; s =~ x3; f ~~ 0*s", {}, "x3 ~~ 0*x3", 9),
        (FREE, {}, "f ~~ 1*f", 9),
        (FREE, GROUPS, "f ~~ 1*f", 18),
        (FREE, SCALAR, "f ~~ c(1, NA)*f", 14),
        ("f =~ x1 + x2 + x3; f ~ 1", SCALAR, "f ~ c(0, NA)*1", 14),
        ("f =~ x1 + x2; y ~ a*age", {}, "f =~ a1*x1 + a1*x2", 8),
        ("f =~ x1 + x2", GROUPS | {"identification": "standardized"}, "f =~ c(a1, a2)*x1 + c(a1, a2)*x2", 10),
        ("`my f` =~ NA*x1 + x2 + x3", {}, "`my f` ~~ 1*`my f`", 9),
        ("c =~ 0; c ~ 1*x1 + x2; y ~ c", {}, "c ~~ 0*c", 4),
        (CURVE.format("x") + "; i + s ~ 1", {}, "x1 + x2 + x3 ~ 0*1", 8),
        ("f =~ u1 + u2 + u3; u2 ~~ u2", {"ordered": True}, "u2 ~~ 1*u2", 12),
        ("f =~ 1*x1 + x2 + x3; x1 ~~ x1; x2 ~~ x2; x3 ~~ x3", {"kind": "lavaan"}, "f ~~ NA*f", 9),
        ("y ~ x + x:m", {"kind": "lavaan"}, "y ~~ NA*y", 4),
        ("y ~ x; m ~ y", {"kind": "lavaan"}, "y ~~ NA*y; m ~~ NA*m", 6),
    ],
)
def test_what_is_offered_identifies_the_model_and_restricts_it_no_further(text, options, offer, parameters):
    assert offer in str(problem(build(text, **options)))
    mended = build(f"{text}\n{offer}", **options)
    assert problem(mended) is None and mended.n_parameters == parameters


def test_ordinal_growth_keeps_its_slope():
    text, options = CURVE.format("u"), {"ordered": True, "kind": "growth"}
    offers = re.findall(r"\((.*?)\)", str(problem(build(text, **options))).partition("\n")[0])
    assert offers == ["u1 + u2 + u3 | a1*t1 + a2*t2 + a3*t3", "i ~ 0*1"]
    assert problem(build("\n".join([text, *offers]), **options)) is None


def test_an_offer_says_in_which_block_it_belongs():
    text = "level: 1\nf =~ y1 + y2 + y3\nlevel: 2\nb =~ NA*y1 + y2 + y3"
    assert "(b ~~ 1*b under level between)" in str(problem(build(text, cluster="id")))
    text = f"group: 1\nf =~ x1 + x2 + x3\ngroup: 2\n{FREE}"
    assert "(f ~~ 1*f under group South)" in str(problem(build(text, **GROUPS)))


def test_loadings_that_are_fixed_already_are_not_to_be_equated():
    assert "equal" not in str(problem(build("i =~ 1*x1 + 1*x2; s =~ 0*x1 + 1*x2", kind="growth")))


def test_the_offer_for_a_composite_is_a_regression_on_its_parts():
    offer = re.search(r"write (.*)\.\n", refusal("c <~ x1 + x2; y ~ c"))[1]
    assert problem(spec := build(offer + "; y ~ c")) is None and spec.n_parameters == build("y ~ x1 + x2").n_parameters


def test_the_offer_for_a_longer_product_has_all_its_terms():
    assert "x1 + x2 + x3 + x1:x2 + x1:x3 + x2:x3 + x1:x2:x3 for" in refusal("y ~ x1*x2*x3", None)


def marker_notes(text, **options):
    values = {"f ~~ f": 0.01, "f =~ x2": 8.0, "f =~ x3": 15.0} | ({"f ~~ h": 0.0} if "h" in text else {})
    return " ".join(made_up(text, noise("x1 x2 x3 x4 x5 x6"), values, **options).diagnostics.notes)


@pytest.mark.parametrize(
    ("text", "options", "remedy"),
    [
        (CFA.replace("g", "h"), {}, r'List x3 first \(0.83\), or use identification="standardized"\.$'),
        ("f =~ x1 + x2 + x3", {"group": "g", "group_equal": ["loadings"]}, r"List x3 first .*, or use"),
        ("f =~ x1 + x2 + x3; h =~ 1*x4 + 1*x5", {}, r"List x3 first \(0.83\)\.$"),
        ("f =~ 1*x1 + x2 + x3", {}, r"two terms: f =~ NA\*x1 \+ 1\*x3\.$"),
        ("f =~ x1 + a*x2 + b*x3; h =~ x4 + a*x5 + b*x6", {}, r"would serve better"),
    ],
)
def test_a_weak_marker_is_moved_only_in_ways_that_keep_the_model(text, options, remedy):
    assert re.search(remedy, marker_notes(text, **options))


@pytest.mark.parametrize("options", [{"kind": "growth"}, {}])
def test_the_unit_of_a_latent_basis_curve_is_no_weak_marker(options):
    assert not marker_notes("h =~ 1*x4 + 1*x1 + 1*x2 + 1*x3; f =~ 0*x4 + 1*x1 + x2 + x3", **options)


@pytest.mark.parametrize(
    ("name", "options", "offer"),
    [("m", {}, "m ~ x + age"), ("u1", {"ordered": ["u1"]}, "u1 ~ x + age")],
)
def test_a_covariate_that_must_become_an_outcome_stays_related_to_the_others(name, options, offer):
    mediation, regression = f"{name} ~ x; y ~ {name}", f"y ~ {name} + x + age"
    assert f"Add {offer} to" in outcome_advice([name], build(mediation, **options), build(regression))
    assert problem(spec := build(f"{regression}; {offer}", **options)) is None and not covariances(spec)
