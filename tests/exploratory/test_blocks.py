"""What `efa()` blocks mean, and what can't be rotated."""

import re

import numpy as np
import pandas as pd
import pytest
from made_up_fits import SCHOOLS

import semstan
from semstan.cli import main
from semstan.inference.target import Target
from semstan.language.build import build_spec
from semstan.language.options import checked
from semstan.simulation.experiment import Scenario
from semstan.stan.sites import stacked

ITEMS = [f"x{number}" for number in range(1, 7)]
TWO = 'efa("b")*f + efa("b")*g =~ x1 + x2 + x3 + x4 + x5 + x6\n'
GROUPS = "x1 ~ c(m1, m2)*1"


def spec_of(text, **options):
    return build_spec(text, checked(**options), None)


def waves():
    """Two blocks whose loadings are tied by labels."""
    lines = [
        f'efa("{wave}")*{factor}{wave} =~ ' + " + ".join(f"{factor}{item}*{wave}{item}" for item in range(6))
        for wave in "xy"
        for factor in "fg"
    ]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "options", "count"),
    [
        (TWO, {}, 23),
        (TWO, {"identification": "effects"}, 23),
        (TWO, {"rotation": "varimax"}, 23),
        (TWO + "f + g ~ z; y ~ f + g", {}, 29),
        (TWO + GROUPS, {}, 46),
        (TWO + GROUPS, {"group_equal": ["loadings"]}, 38),
        (TWO + GROUPS, {"group_equal": ["loadings"], "rotation": "varimax"}, 38),
        (TWO + GROUPS, {"group_equal": ["loadings", "lv.variances", "lv.covariances"]}, 35),
        (f"level: 1\n{TWO}level: 2\n{TWO.replace('*f', '*fb').replace('*g', '*gb')}", {}, 40),
        (waves(), {}, 42),
    ],
)
def test_the_identified_parameters_are_counted_and_the_model_reads_back(text, options, count):
    spec = spec_of(text, **options)
    again = spec_of("\n".join(spec.equations), **options)
    assert spec.n_parameters == again.n_parameters == count
    assert {(row.slot, row.group, row.value) for row in spec.rows} == {(r.slot, r.group, r.value) for r in again.rows}


def test_a_target_may_be_lists_a_frame_or_a_matrix():
    frame = pd.DataFrame({"g": [0, 0, 0, *[np.nan] * 3], "f": [*[np.nan] * 3, 0, 0, 0]}, index=ITEMS)
    forms = {"f": ITEMS[:3], "g": ITEMS[3:]}, frame[::-1], frame[["f", "g"]].to_numpy()
    assert {spec_of(TWO, rotation=form).exploratory[0].target for form in forms} == {
        ((None, 0),) * 3 + ((0, None),) * 3
    }


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TWO + "y ~ f", {}, "y ~ f can't stand alone, since a rotation mixes f, g"),
        (TWO + "y ~ 1*f + g", {}, "y ~ f can't be fixed"),
        (TWO + "y ~ b*f + b*g", {}, "can't be tied to y ~ g"),
        (TWO + "y ~ a*f + g; a > 0", {}, "y ~ f can't"),
        (TWO + "y ~ f + g + f:g", {}, "y ~ f:g can't stand alone"),
        (TWO + "y ~ s(f) + s(g)", {}, "can't be a smooth"),
        (TWO + "f ~ a*z; g ~ b*z; a + b :~ w", {}, "can't be"),
        (TWO + "f ~~ v*f; v :~ w", {}, "f ~~ f can't be moderated"),
        (TWO + "f ~ g", {}, "f ~ g can't stand alone"),
        (TWO + "f =~ x7", {}, "x7 does not on g"),
        (TWO + "h =~ f + g + x7", {}, "can't be the indicator of another factor"),
        (TWO + "f ~~ 0*g", {}, "pass orthogonal=True"),
        (TWO + "f ~~ NA*f", {}, "f ~~ f must be 1"),
        (TWO + "f ~~ g", {"rotation": "varimax"}, "is 0 under varimax rotation"),
        (TWO + 'efa("c")*f =~ x1', {}, "only one efa() block"),
        (TWO, {"priors": {"loadings": "normal(1, 1)"}}, "can't have the prior normal(1, 1)"),
        (TWO, {"priors": {"f =~ x1": "normal(0, 1)"}}, "alike for all the block's factors"),
        (TWO, {"orient": False}, "orient=False can't be combined"),
        (TWO + GROUPS, {"group_similar": {"loadings": 0.1}}, "under group_similar"),
        (TWO + GROUPS, {"group_equal": ["lv.covariances"]}, "and their loadings too"),
        (TWO + GROUPS, {"group_equal": ["loadings", "lv.variances"]}, "can't be fixed alone"),
        (TWO + GROUPS, {"group_equal": ["loadings"], "group_partial": ["f =~ x1"]}, "must cover all factors"),
        (TWO, {"rotation": "promax"}, "There is no rotation called promax"),
        (TWO, {"rotation": {"f": ["x1"], "g": ["x9"]}}, "x9, which is no item of g"),
        (TWO, {"rotation": {"f": ["x1"]}}, "aims at 0 of the loadings of g"),
        (TWO, {"rotation": [[0, None]]}, "a row for each of the 6 items"),
        ("f =~ x1 + x2 + x3", {"rotation": "geomin"}, "rotation= needs an exploratory block"),
        (TWO.replace(" + x5 + x6", ""), {}, "2 exploratory factors are too many for 4 items"),
    ],
)
def test_refusals(text, options, message):
    with pytest.raises(semstan.SemstanError, match=re.escape(message)):
        semstan.Model(text, **options)


def test_a_study_gives_the_rotation_to_the_fitted_model_alone():
    scenario = Scenario.of("f =~ 1*x1 + 1*x2 + 1*x3; g =~ 1*x4 + 1*x5 + 1*x6", 50, False, TWO, rotation="oblimin")
    assert scenario.options["rotation"] == "oblimin"


def test_what_needs_another_model_is_refused(capsys):
    with pytest.raises(semstan.SemstanError, match="A population can't have an efa"):
        semstan.simulate(TWO, 10)
    model = semstan.Model(TWO, SCHOOLS)
    with pytest.raises(semstan.SemstanError, match="can't run an edited program"):
        model.sample(code=model.stan_code)
    assert main(["factors", "none.csv", "--items", *ITEMS, "--factors", "4", "--rotation", "oblimin"]) == 1
    assert "can identify at most 3" in capsys.readouterr().err


def test_sites_summed_by_matrix_products_have_the_same_density(monkeypatch):
    answers, densities = SCHOOLS[ITEMS].rank(pct=True).mul(3).apply(np.ceil)[:60], []
    for fewest in 1, np.inf:
        monkeypatch.setattr(stacked, "FEWEST_TERMS", fewest)
        problem = semstan.Model(TWO.replace("=~", '+ efa("b")*h =~'), answers, ordered=True)._problem
        program, (dataset,) = problem.program, problem.datasets
        assert ("summed_precision" in program.code) == (fewest == 1)
        target = Target(program, dataset, problem.typical, program.likelihood.adaptation(problem.starts, dataset), 15)
        densities.append(target.density(target.point(problem.starts)[None]))
    assert densities[0] == pytest.approx(densities[1], abs=1e-8)
