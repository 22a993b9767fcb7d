"""Groups that count as a few rows once the weights are scaled over all of them."""

import numpy as np
import pytest
from made_up_fits import SCHOOLS

import semstan
from semstan.inference.survey.light_groups import light_group_notes, require_no_light_group


def model(ratio, text="f =~ x4 + x5 + x6", **options):
    data = SCHOOLS.assign(w=np.where(SCHOOLS.school == "Pasteur", ratio, 1))
    return semstan.Model(text, data, group="school", weights="w", **options)


def test_a_very_light_group_is_refused_before_sampling():
    with pytest.raises(semstan.SemstanError, match=r"145 rows of Grant-White count as 2\.8.*group's mean weight"):
        model(100).sample()


@pytest.mark.parametrize(("ratio", "notes"), [(2, 0), (6, 1)])
def test_a_somewhat_light_group_is_noted(ratio, notes):
    require_no_light_group(problem := model(ratio)._problem)
    assert len([*light_group_notes(problem)]) == notes


def test_a_light_group_without_parameters_of_its_own_is_fine():
    require_no_light_group(model(100, "x4 ~ c(a, a)*1; x4 ~~ c(v, v)*x4")._problem)
