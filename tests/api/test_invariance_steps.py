import numpy as np
import pandas as pd
import pytest
from fitting import democracy
from made_up_fits import SCHOOLS
from three_factors import THREE_FACTORS

import semstan
from semstan.api.invariance_models import invariance_models

FACTOR = "f =~ a + b + c + d"
QUICK = {"chains": 2, "draws": 300, "seed": 1, "progress": False}


def biased(cuts=None, rows=300):
    """Item d is easier in the second group, which is also abler."""
    text = "f =~ 1*a + 1*b + 1*c + 1*d\nd ~ c(0, 1)*1\nf ~ c(0, 0.4)*1"
    frame = semstan.simulate(text, {"one": rows, "two": rows}, group="g", seed=1)
    return frame.assign(**{name: np.digitize(frame[name], cuts) for name in "abcd"}) if cuts else frame


def test_invariance_fails_where_an_intercept_differs():
    steps = semstan.invariance(FACTOR, biased(), "g", **QUICK)
    table = steps.table
    assert table.parameters.to_dict() == {"configural": 24, "metric": 21, "scalar": 18, "strict": 14}
    assert table.elpd_diff["metric"] > -3 and table.elpd_diff["scalar"] < -2 * table.dse["scalar"]
    assert table.ppp["metric"] > 0.05 > table.ppp["scalar"] and table.BRMSEA["scalar"] > 0.1
    assert table.elpd_diff.iloc[1:].tolist() == pytest.approx(np.diff(table.elpd))
    assert steps.fits["strict"].model.options.group_equal == ("loadings", "intercepts", "residuals")
    assert table.diag_diff[["metric", "scalar"]].tolist() == ["|elpd_diff| < 4", ""] and "unreliable" in repr(steps)
    assert table.BCFI_diff.iloc[1:].tolist() == pytest.approx(np.diff(table.BCFI)) and "BCFI_diff" in repr(steps)
    assert steps.breaks.query("step != 'strict'").group_partial.tolist() == ["d ~1"]
    assert 'Try group_partial=["d ~1"]' in repr(steps) and '["loadings"]' in steps.texts["metric"]
    assert "scalar" in repr(steps) and "<table" in steps._repr_html_()


def counts(text, data, waves=None, steps=None, **options):
    models = invariance_models(text, data, options, waves, steps).models
    return {step: model.n_parameters for step, model in models.items()}


def test_the_steps_have_lavaans_parameters_and_honour_partial_invariance():
    assert list(counts(THREE_FACTORS, SCHOOLS, group="school").values()) == [60, 54, 48, 39]
    assert list(counts(THREE_FACTORS, SCHOOLS, group="school", group_partial=["x3 ~1"]).values()) == [60, 54, 49, 40]


@pytest.mark.parametrize(
    ("cuts", "expected"),
    [
        # Equal thresholds free a mean and a variance for each item, so they restrict only from the third on.
        ([-1, 0, 1], {"configural": 32, "thresholds": 28, "metric": 25, "scalar": 22, "strict": 18}),
        ([-0.5, 0.5], {"configural": 24, "metric": 21, "scalar": 18, "strict": 14}),
        ([0], {"configural": 16, "metric": 13, "scalar": 10}),
    ],
)
def test_ordinal_items_get_only_the_steps_that_can_be_tested(cuts, expected):
    assert counts(FACTOR, biased(cuts), group="g", ordered=True) == expected


@pytest.mark.slow
def test_invariance_of_ordinal_items_fails_where_one_is_biased():
    steps = semstan.invariance(FACTOR, biased([-1, 0, 1], 400), "g", ordered=True, **QUICK)
    table = steps.table
    assert steps.breaks.query("step == 'scalar'").group_partial.tolist() == ["d ~1"]
    assert (table.elpd_diff[["thresholds", "metric"]] > -4).all() and table.elpd_diff["scalar"] < -10
    assert table.BRMSEA["scalar"] > table.BRMSEA["metric"] + 0.02


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (FACTOR, {}, "name their column"),
        (FACTOR, {"group": "g", "group_equal": ["loadings"]}, "itself holds the loadings"),
        ("a ~ b", {"group": "g"}, "needs a factor"),
        (FACTOR, {"group": "g", "steps": ["metrik"]}, "Did you mean metric"),
        (FACTOR, {"group": "g", "steps": "thresholds"}, "is for ordinal items"),
        (FACTOR, {"waves": "f"}, "two or more factors"),
        (FACTOR, {"waves": ["f", "a"]}, "a, which is not a factor"),
        ("f =~ a + b + c; h =~ d", {"waves": ["f", "h"]}, "f has 3, h has 1"),
        ("f =~ a + l*b; h =~ c + d", {"waves": ["f", "h"], "priors": {"l": "normal(1, 0.1)"}}, "label l away"),
        (FACTOR, {"waves": ["f", "h"], "identification": "effects"}, "can't be combined"),
    ],
)
def test_steps_that_make_no_sense_are_refused(text, options, message):
    with pytest.raises(semstan.SemstanError, match=message):
        semstan.invariance(text, biased(), **options)


def test_only_some_steps_keep_the_equalities_of_those_left_out():
    planned = invariance_models(FACTOR, biased(), {"group": "g"}, steps=["scalar", "configural"])
    assert {step: model.n_parameters for step, model in planned.models.items()} == {"configural": 24, "scalar": 18}
    assert planned.added == {"configural": [], "scalar": ["loadings", "intercepts"]}


PANEL, WAVES = "; ".join(f"f{t} =~ a{t} + b{t} + c{t}" for t in (1, 2, 3)), ["f1", "f2", "f3"]


def panel(cuts=None, rows=400):
    """The factor grows, and c gets easier at the last wave."""
    rng = np.random.default_rng(1)
    trait, own, frame = rng.normal(size=rows), rng.normal(size=(3, rows)), {}
    for t in (1, 2, 3):
        factor = 0.3 * (t - 2) + 0.8 * trait + (0.5 + 0.1 * t) * rng.normal(size=rows)
        for name, part in zip("abc", own, strict=True):
            frame[f"{name}{t}"] = factor + 0.3 * part + 0.7 * rng.normal(size=rows) + 0.6 * (f"{name}{t}" == "c3")
    frame = pd.DataFrame({name: np.digitize(one, cuts) for name, one in frame.items()} if cuts else frame)
    return frame.assign(g=np.resize(["one", "two"], rows))


# The counts are lavaan 0.7-2's, for the texts of the steps.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("cuts", "options", "expected"),
    [
        (None, {}, [39, 35, 31, 25]),
        (None, {"identification": "standardized", "group_partial": ["c3 ~1", "f1 =~ b1"]}, [39, 36, 33, 27]),
        (None, {"group": "g", "group_partial": ["c3 ~1 [two]"]}, [78, 68, 59, 44]),
        ([-1, 0, 1], {"ordered": True, "group_partial": ["c3 ~1"]}, [48, 42, 38, 35, 29]),
        ([-1, 0, 1], {"ordered": True, "group": "g", "steps": ["thresholds", "scalar"]}, [81, 61]),
        ([0], {"ordered": True}, [30, 26, 22]),
    ],
)
def test_the_steps_over_waves_have_lavaans_parameters(cuts, options, expected):
    assert list(counts(PANEL, panel(cuts), WAVES, **options).values()) == expected


def test_a_steps_text_over_waves_is_the_model():
    model = invariance_models("f =~ y1 + y2 + y3; h =~ y5 + y6 + y7", democracy(), {}, ["f", "h"], "scalar").models
    written = """
        f =~ y1 + a*y2 + b*y3; h =~ y5 + a*y6 + b*y7; y1 ~~ y5; y2 ~~ y6; y3 ~~ y7
        y1 + y5 ~ i*1; y2 + y6 ~ j*1; y3 + y7 ~ k*1; h ~ 1
    """
    specs = semstan.Model(model["scalar"].text, democracy()).spec, semstan.Model(written, democracy()).spec
    ours, theirs = ({frozenset(row.slot for row in spec.rows_of(n)) for n in spec.holders} for spec in specs)
    assert ours == theirs


@pytest.mark.slow
def test_invariance_over_waves_fails_where_an_item_drifts():
    steps = semstan.invariance(PANEL, panel(), waves=[WAVES], steps=["metric", "scalar"], **QUICK)
    assert steps.breaks.group_partial.tolist() == ["c3 ~1"] and steps.table.BCFI_diff["scalar"] < -0.02
    assert steps.breaks.mi[0] == pytest.approx(90.4, rel=0.1)  # by lavTestScore
