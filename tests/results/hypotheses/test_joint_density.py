"""The density that is integrated must be the one that Stan sampled, but for a constant."""

import numpy as np
import pytest
from densities import target_of
from zoo import F, G, survey

import semstan
from semstan.inference.posterior import Posterior
from semstan.results.fitted import Fitted
from semstan.results.hypotheses.joint import FEWEST_DRAWS, Joint

STATED = {"a, b": "multi_normal([1, 1], [[1, 0.5], [0.5, 1]])", "x1 ~~ x1": "gamma(1, 1)[prec]", "f ~~ g": "wishart(4)"}
MODELS = {
    "stated priors": ("f =~ x1 + a*x2 + b*x3\n" + G + "x1 ~~ c*m1; x2 ~~ c*m2", (), {"priors": STATED}),
    "hidden models": (F + "f ~ z", ("x1", "z"), {"auxiliary": ["m1"]}),
    "missing categories": (F + "f ~ site", ("site",), {}),
    "similar groups": (F, (), {"group": "site", "group_similar": {"intercepts": 0.1, "loadings": 0.2}}),
    "effects coding": (F + G, (), {"identification": "effects"}),
    "random slope": ('level: 1\ny1 ~ rv("s")*age\nlevel: 2\ny1 ~ w1', (), {"cluster": "school"}),
    "exploratory": ('efa("b")*f + efa("b")*g =~ x1 + x2 + x3 + m1 + m2 + m3', (), {}),
    "cross-loadings": (F + G + "f ~ age", (), {"cross_loadings": "student_t"}),
    "moderated": (F + G + "f ~~ v*f + c*g; c :~ age; v :~ age", (), {"identification": "standardized"}),
    "ordinal": ("f =~ ox1 + ox2 + ox3; f ~ age", (), {"ordered": True}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_joint_density_is_that_of_the_program(name):
    text, missing, options = MODELS[name]
    model = semstan.Model(text, survey(missing), **options)
    problem, target = model._problem, target_of(model)
    size, units = len(target.units), target.units.clip(max=10)
    points = target.point(problem.starts) + 0.05 * units * np.random.default_rng(0).standard_normal((3, size))
    steps = np.vstack([np.zeros(size), np.diag(1e-6 * units), np.diag(-1e-6 * units)])
    values = target.values((points[:, None] + steps).reshape(-1, size))
    posterior = Posterior(np.vstack([values, values[[0] * FEWEST_DRAWS]])[None], {}, None, 1, "stanli", 0, 0.0)
    joint = Joint(Fitted(problem.spec, model.options, model.datasets, posterior), "a test")
    ours = joint.points[0, : len(values)].reshape(3, -1, size)
    jacobian = np.linalg.slogdet(ours[:, 1 : size + 1] - ours[:, size + 1 :])[1]
    assert np.ptp(joint.log_density(ours[:, 0]) + jacobian - target.density(points)) < 2e-3
