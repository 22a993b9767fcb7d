import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from spec_helpers import CFA, build, refusal, values

import semstan
from semstan.analysis.identification.diagnosis import problem
from semstan.errors import SemstanError
from semstan.simulation.analysis_model import departures
from semstan.simulation.experiment import Experiment, Scenario
from semstan.simulation.study import Intervals

LAVAAN = {"kind": "lavaan"}
RESIDUALS = "x1 ~~ x1; x2 ~~ x2; x3 ~~ x3;"
PANEL = """trait =~ 1*x1 + 1*x2 + 1*x3 + 1*x4; s1 =~ 1*x1; s2 =~ 1*x2; s3 =~ 1*x3; s4 =~ 1*x4
    s2 ~ {0}a*s1; s3 ~ {0}a*s2; s4 ~ {0}a*s3
    trait ~~ {1}trait; s1 ~~ {1}s1; s2 ~~ {1}s2; s3 ~~ {1}s3; s4 ~~ {1}s4\n"""
STATES = PANEL.format("", "")
CHANGE = """l1 =~ 1*x1; l2 =~ 1*x2; l3 =~ 1*x3; l4 =~ 1*x4; l2 ~ 1*l1; l3 ~ 1*l2; l4 ~ 1*l3
    d2 =~ 1*l2; d3 =~ 1*l3; d4 =~ 1*l4; g =~ 1*d2 + 1*d3 + 1*d4; d2 ~ {0}b*l1; d3 ~ {0}b*l2; d4 ~ {0}b*l3
    l1 ~~ {1}l1 + {0}g; g ~~ {1}g; l1 + g ~ {1}1; x1 + x2 + x3 + x4 ~ 0
    x1 ~~ {1}e*x1; x2 ~~ {1}e*x2; x3 ~~ {1}e*x3; x4 ~~ {1}e*x4"""
CURVE = "i =~ 1*x1 + 1*x2 + 1*x3; s =~ 0*x1 + 1*x2 + 2*x3; i + s ~ 1; x1 + x2 + x3 ~ 0;" + RESIDUALS
TWO_LEVELS = f"level: 1\nf =~ 1*x1 + x2 + x3; f ~~ f; {RESIDUALS}\nlevel: 2\nb =~ 1*x1 + x2 + x3; b ~~ b"


def free(spec):
    return {spec.row_name(row) for row in spec.rows if row.free and row.span is None and not row.hidden}


def test_only_observed_intercepts_are_added():
    assert free(spec := build(CFA + "y + m ~ f", **LAVAAN)) == {f"{name} ~1" for name in spec.observed}
    assert values(spec, "f =~ x1") == [None] and values(spec, "f ~~ f") == values(spec, "f ~~ g") == [0]
    assert free(build(TWO_LEVELS, cluster="id", **LAVAAN)) == {f"x{k} ~1 [between]" for k in (1, 2, 3)}


def test_an_ordinal_item_keeps_its_thresholds_and_unit():
    spec = build("f =~ 1*v1 + v2 + v3; f ~~ f", ordered=True, **LAVAAN)
    assert free(spec) == {"v1 | t1", "v2 | t1", "v3 | t1"} and values(spec, "v1 ~~ v1") == [1]


def test_options_that_ask_for_a_scale_still_give_it():
    spec = build("f =~ x1 + x2 + x3;" + RESIDUALS, identification="standardized", **LAVAAN)
    assert values(spec, "f ~~ f") == [1] and problem(spec) is None


def test_the_likelihood_is_that_of_the_text_as_it_stands():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=["x1", "x2", "x3", "x4"])
    model = semstan.Model(STATES, frame, **LAVAAN)
    table = model.parameters.query("free").assign(est=lambda rows: rows.op.map({"~": 0.4, "~~": 0.7, "~1": 0.1}))
    states = np.linalg.inv(np.eye(4) - 0.4 * np.eye(4, k=-1))
    expected = multivariate_normal(np.full(4, 0.1), 0.7 + 0.7 * states @ states.T).logpdf(frame).sum()
    assert model.n_parameters == 10 and model.log_likelihood(table) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "options", "added"),
    [
        (STATES, {}, "x1, x2, x3, x4."),
        (STATES, {"group": "site"}, "x1, x2, x3, x4."),
        (STATES + "u1 ~ trait", {"ordered": ["u1"]}, "x1, x2, x3, x4."),
        (STATES.replace("trait ~~ trait;", ""), {}, "x1, x2, x3, x4, trait"),
        (CHANGE.format("", ""), {}, "d2, d3, d4."),
        (CURVE + "i ~~ i", {}, "s."),
        (TWO_LEVELS, {"cluster": "id"}, "x1 [between]"),
        ("c =~ 0; c ~ 1*x1 + x2; y ~ c; y ~~ y", {}, "c."),
    ],
)
def test_a_complete_text_that_defaults_would_change_needs_a_kind(text, options, added):
    message = refusal(text, **options)
    assert f"a variance for {added}" in message and 'kind="lavaan"' in message and 'kind="sem"' in message
    as_written, usual = (build(text, kind=kind, **options) for kind in ("lavaan", "sem"))
    assert problem(as_written) is None and usual.n_parameters > as_written.n_parameters
    assert ("further restrictions" in message) == (problem(usual) is not None)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("f =~ 1*x1 + x2 + x3; f ~~ f;" + RESIDUALS, {}),
        ("f =~ 1*x1 + 1*x2 + 1*x3;" + RESIDUALS, {}),
        ("f =~ NA*x1 + x2 + x3; f ~~ 1*f", {}),
        ("f =~ 1*x1 + x2 + x3; f ~ age;" + RESIDUALS, {}),
        ("f =~ x1 + x2 + x3; y ~ f;" + RESIDUALS, {"identification": "standardized"}),
        (CURVE, {}),
        ("f =~ 1*u1 + 1*u2 + 1*u3", {"ordered": True}),
        ("f =~ NA*u1 + u2 + u3; f ~~ 1*f; y ~ f", {"ordered": True}),
        ("f =~ NA*u1 + u2 + u3; f ~~ 1*f; g =~ 1*u4 + u5 + u6; g ~ f", {"ordered": True}),
        ("m ~ x; m ~~ v*m; y ~ m + m:x", {}),
        ("level: 1\ny ~ x; y ~~ v*y\nlevel: 2\ny ~ w1", {"cluster": "id"}),
        ('level: 1\ny ~ rv("s")*x; y ~~ y\nlevel: 2\ny ~~ y', {"cluster": "id"}),
        ('level: 1\ny ~ rv("s")*x\nlevel: 2\ny ~~ y + s; s ~~ s', {"cluster": "id"}),
    ],
)
def test_an_ordinary_text_needs_no_kind(text, options):
    assert build(text, **options) == build(text, kind="sem", **options)


def test_a_text_needs_a_kind_even_if_the_defaults_make_no_model_of_it():
    twins = """a1 =~ 1*x1; a2 =~ 1*x2; c =~ 1*x1 + 1*x2; e1 =~ 1*x1; e2 =~ 1*x2; c ~~ c(vc, vc)*c
        a1 ~~ c(va, va)*a1 + c(va, half)*a2; a2 ~~ c(va, va)*a2; e1 ~~ c(ve, ve)*e1; e2 ~~ c(ve, ve)*e2; half == va/2"""
    assert 'kind="lavaan"' in refusal(twins, None) and build(twins, None, **LAVAAN).n_parameters == 7


def test_a_population_needs_a_kind_only_where_variables_are_sums_of_parts():
    with pytest.raises(SemstanError, match='kind="lavaan"'):
        semstan.simulate(PANEL.format("0.4*", "0.5*"), 10)
    assert semstan.simulate(PANEL.format("0.4*", "0.5*"), 20_000, seed=1, **LAVAAN).x1.var() == pytest.approx(1, 0.05)
    text = "f =~ 1*x1 + 1*x2; f ~~ 1*f; x1 ~~ 1*x1; x2 ~~ 1*x2; y ~ 0.5*f"
    assert semstan.simulate(text, 20_000, seed=1).y.var() == pytest.approx(1.25, 0.05)


HALVES = "x1 ~~ 0.5*x1; x2 ~~ 0.5*x2; x3 ~~ 0.5*x3;"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (PANEL.format("0.4*", "0.5*"), 10),
        (CHANGE.format("0.2*", "0.5*"), 7),
        ("f =~ 0.8*x1 + 0.7*x2 + 0.6*x3; f ~~ 1*f;" + HALVES, 9),
        ("f =~ 1*x1 + 0.7*x2 + 1*x3; f ~~ 1*f;" + HALVES, 9),
        ("i =~ 1*x1 + 1*x2 + 1*x3; s =~ 0*x1 + 0.5*x2 + 2*x3; i + s ~ 1*1; x1 + x2 + x3 ~ 0*1; i ~~ 1*i;" + HALVES, 6),
    ],
)
def test_a_study_frees_the_values_and_keeps_the_form(text, count):
    model, truth = Experiment(Scenario.of(text, 60, False, **LAVAAN), Intervals(0.95), seed=1).dry_run()
    assert model.n_parameters == count and not list(departures(model.spec, truth))
