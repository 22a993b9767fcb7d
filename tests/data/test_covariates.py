import numpy as np
import pytest
from brute_force import some_data, some_values
from model_text import model_text

import semstan
from semstan.numerics.likelihood import log_likelihood
from semstan.numerics.total import fill_hidden

SPLIT = "level: 1\ny ~ x + z\nlevel: 2\ny ~ x"


def split_model(origin, missing="", **options):
    frame = some_data(240, normal="x z y", missing=missing, clusters=24)
    frame["x"] += np.random.default_rng(1).normal(size=24)[frame.cluster] + 0.7 * frame.z.fillna(0)
    frame = frame.assign(z=frame.z + origin, site=frame.cluster % 2)
    return semstan.Model(SPLIT, frame, cluster="cluster", **options)


@pytest.mark.parametrize(("missing", "options"), [("", {}), ("z", {}), ("", {"group": "site"})])
def test_a_split_covariates_parts_do_not_depend_on_the_origin_of_another(missing, options):
    near, far = split_model(0, missing, **options), split_model(10, missing, **options)
    values = some_values(near.spec)
    values[[(row.lhs, row.op, row.rhs) == ("y", "~", "z") for row in near.spec.rows]] = 0
    one, other = (
        log_likelihood(model.spec, fill_hidden(model.spec, values, model.dataset), model.dataset).value
        for model in (near, far)
    )
    assert one == pytest.approx(other, abs=1e-5)
    assert near._problem.program.code == far._problem.program.code


def test_the_within_part_has_mean_zero_in_every_draw():
    model = split_model(10)
    draws = model.sample(chains=2, draws=100, seed=1).posterior.values
    names = [model.spec.row_name(row) for row in model.spec.rows]
    intercept, slope = (draws[..., names.index(name)] for name in ("x ~1 [within]", "x ~ z [within]"))
    np.testing.assert_allclose(intercept + slope * model.dataset.column("z").mean(), 0, atol=1e-9)
    assert slope.mean() == pytest.approx(0.7, abs=0.25)


def test_the_constraint_that_centres_it_is_not_the_users():
    model = split_model(10)
    assert model.n_parameters == model.parameters.free.sum() == 6
    assert "==" not in model_text(model.spec) + "".join(list(model.spec.equations))
