"""stanli against CmdStan, on one generated program of each kind."""

import numpy as np
import pandas as pd
import pytest
from densities import target_of

import semstan
from semstan.engines.choice import BACKENDS

pytestmark = pytest.mark.cmdstan

F, G = "f =~ x1 + x2 + x3", "g =~ y1 + y2 + y3"
# Firm priors keep the runs short on data this small.
LOADINGS = {"loadings": "normal(1, 0.2)"}
PRIORS = LOADINGS | {"residual_sd": "gamma(15, 20)", "latent_sd": "gamma(15, 20)"}
KINDS = {
    "linear": (f"{F}; {G}; g ~ f + age", {}),
    "missing": ("f =~ x1 + sparse1 + sparse2 + x3", {}),
    "groups": (F, {"group": "site", "group_equal": ["loadings"]}),
    "product": (f"{F}; y1 ~ f + f:f", {}),
    "two-level": (f"level: 1\n{F}\nlevel: 2\nb =~ x1 + x2 + x3", {"cluster": "school"}),
    "latent slope": (f'level: 1\n{F}\ny1 ~ rv("s")*f\nlevel: 2\ny1 ~~ y1', {"cluster": "school"}),
    "ordinal": ("f =~ u1 + u2 + u3", {"ordered": True, "identification": "standardized", "priors": LOADINGS}),
    "sampled items": (
        "f =~ x1 + u1 + u2; g =~ y1 + y2 + u3",
        {"ordered": ["u1", "u2", "u3"], "group": "site", "group_equal": ["loadings", "thresholds", "residuals"]},
    ),
    "conditional": (f"{F}; y1 ~ f", {"form": "conditional"}),
}


def simulated(clusters=16, size=6):
    rng = np.random.default_rng(1)
    n, school = clusters * size, np.repeat(np.arange(clusters), size)
    age, f = rng.normal(size=(2, n))
    g = rng.normal(0.6, 0.5, clusters)[school] * f + 0.3 * age + rng.normal(0, 0.7, n)
    frame = pd.DataFrame({"age": age, "school": school, "site": np.where(school % 2, "north", "south")})
    between = rng.normal(0, 0.8, (clusters, 1)) + rng.normal(0, 0.4, (clusters, 3))
    frame[["x1", "x2", "x3"]] = f[:, None] + between[school] + rng.normal(0, 0.8, (n, 3))
    frame[["y1", "y2", "y3"]] = (g + rng.normal(0, 0.6, clusters)[school])[:, None] + rng.normal(0, 0.8, (n, 3))
    frame[["u1", "u2", "u3"]] = np.digitize(f[:, None] + rng.normal(size=(n, 3)), [-0.6, 0.6])
    frame[["sparse1", "sparse2"]] = np.where(rng.random((n, 2)) < 0.2, np.nan, f[:, None] + rng.normal(0, 0.8, (n, 2)))
    return frame


@pytest.mark.parametrize("kind", KINDS)
def test_the_engines_agree_on_density_gradient_and_posterior(kind):
    text, options = KINDS[kind]
    model = semstan.Model(text, simulated(), **({"priors": PRIORS} | options))

    target = target_of(model, program=model._problem.program)  # which the fit below needs built too
    stanli, cmdstan = (BACKENDS[name](target.bound) for name in ("stanli", "cmdstan"))
    # Around the starts: at 0 an item's thresholds coincide, and the gradient has no digits left.
    for q in np.random.default_rng(2).normal(target.point(model._problem.starts), 0.2, (3, stanli.dimension)):
        (lp, gradient), (reference_lp, reference) = stanli.log_density_gradient(q), cmdstan.log_density_gradient(q)
        assert np.isfinite(reference_lp)
        assert lp == pytest.approx(reference_lp, rel=1e-9)
        np.testing.assert_allclose(gradient, reference, rtol=1e-8, atol=1e-8)

    ours, theirs = (
        model.sample(chains=2, draws=500, seed=seed, backend=name, progress=False).estimates().query("free")
        for seed, name in enumerate(("stanli", "cmdstan"), 1)
    )
    effective = pd.concat([ours, theirs], axis=1)[["ess_bulk"]].clip(upper=1000)
    assert effective.min().min() > 100
    # A median's Monte Carlo error is about 1.25 SD / sqrt(ESS); the interval's width gives an SD that tails can't sway.
    width, their_width = ours["upper"] - ours["lower"], theirs["upper"] - theirs["lower"]
    error = 1.25 * width / 4 * np.sqrt((1 / effective).sum(axis=1))
    assert ((ours["median"] - theirs["median"]).abs() / error).max() < 4.5
    assert (width / their_width).median() == pytest.approx(1, abs=0.15)
