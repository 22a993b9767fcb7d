import numpy as np
import pytest
from made_up_fits import SCHOOLS
from three_factors import THREE_FACTORS

import semstan
from semstan.api.comparison import _models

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
    assert "scalar" in repr(steps) and "<table" in steps._repr_html_()


def counts(text, data, **options):
    return {step: model.n_parameters for step, model in _models(text, data, options)[0].items()}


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
    table = semstan.invariance(FACTOR, biased([-1, 0, 1], 400), "g", ordered=True, **QUICK).table
    assert (table.elpd_diff[["thresholds", "metric"]] > -4).all() and table.elpd_diff["scalar"] < -10
    assert "BRMSEA" not in table


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (FACTOR, {}, "name their column"),
        (FACTOR, {"group": "g", "group_equal": ["loadings"]}, "itself holds the loadings"),
        ("a ~ b", {"group": "g"}, "needs a factor"),
    ],
)
def test_steps_that_make_no_sense_are_refused(text, options, message):
    with pytest.raises(semstan.SemstanError, match=message):
        semstan.invariance(text, biased(), **options)
