"""The preconditioned program against the plain one, whose constraints are Stan's own declarations."""

import numpy as np
import pytest
from densities import target_of
from zoo import F, G, survey, zoo_model

import semstan
from semstan.engines.interface import BoundProgram
from semstan.engines.stanli_engine import StanliEngine

BOUNDED = "f =~ x1 + lower(0.1)*x2 + upper(3)*x3 + prior('uniform(0, 2)')*x4\ng =~ m1 + m2 + m3\nwhite ~ f"
MODELS = {
    **{name: lambda name=name: zoo_model(name) for name in ("groups_effects", "groups_similar", "graded_groups")},
    "shared_and_own": lambda: zoo_model("groups_covariates"),
    "latents": lambda: zoo_model("graded_three_factors", clusters=15),
    "bounds": lambda: semstan.Model(BOUNDED, survey().rename(columns={"y1": "white"})),
    "correlations": lambda: zoo_model("groups", form="conditional", latent_covariance="correlation"),
    "covariances": lambda: zoo_model("cfa", clusters=12, form="conditional", latent_covariance="covariance"),
}


def bound(model):
    """The plain program, the other under a random metric, that metric, and two points in the coordinates of each."""
    target, rng = target_of(model), np.random.default_rng(0)
    own = len(target.units)
    points = np.tile(target.point(model._problem.starts), (2, 1))
    points += 0.05 * rng.standard_normal(points.shape)
    cov = np.cov(rng.standard_normal((own, 2 * own)) * target.units[:, None])
    program = target.program.preconditioned(target.data, cov, points[:, :own].mean(axis=0))
    engine = StanliEngine(BoundProgram(program.code, program.data, program.parameter_names))
    return target, engine, cov, points, np.c_[program.coordinates(points), points[:, own:]]


@pytest.mark.parametrize("name", MODELS)
def test_the_density_and_the_variables_are_those_of_the_plain_program(name):
    target, engine, _, points, white = bound(MODELS[name]())
    densities = [engine.log_density_gradient(point)[0] for point in white]
    assert np.isfinite(densities).all() and densities == pytest.approx(target.density(points), rel=1e-10)
    found = engine.constrain(white)
    for variable, value in target.engine.constrain(points).items():
        np.testing.assert_allclose(found[variable], value, atol=1e-9)


def test_a_unit_metric_acts_as_the_given_one_among_each_group_and_what_it_shares():
    target, engine, cov, points, white = bound(zoo_model("groups"))
    moved = [target.engine.unconstrain(engine.constrain(white[0] + 1e-3 * step)) for step in np.eye(len(cov))]
    root = (np.array(moved) - points[0]).T / 1e-3
    preconditioning = target.program.preconditioning
    assert len(preconditioning.shared) == 4 + 6 and [*map(len, preconditioning.blocks)] == [9, 11, 11]
    for block in preconditioning.blocks:
        both = np.ix_(*[np.r_[preconditioning.shared, block]] * 2)
        np.testing.assert_allclose((root @ root.T)[both], cov[both], atol=1e-6)


def test_the_data_for_the_metric_grow_in_proportion_to_the_groups():
    def size(groups):
        frame = survey().assign(site=lambda frame: frame.index % groups)
        preconditioning = semstan.Model(F + G, frame, group="site")._problem.program.preconditioning
        data = preconditioning.data(np.eye(preconditioning.size), np.zeros(preconditioning.size))
        return sum(map(np.size, data.values()))

    assert size(9) <= 3 * size(3)
