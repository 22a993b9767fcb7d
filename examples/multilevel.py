"""Two-level models, from a random intercept to latent products at both levels, each fitted to data simulated from it.

    python examples/multilevel.py                  # all of them
    python examples/multilevel.py random_slopes    # those named

`MODELS` maps a name to the population, with its true values, and the model that is fitted. A variance that the
population leaves out is 1, and an intercept 0.
"""

import sys

import semstan

TWO_LEVEL = semstan.example("two_level")
MODELS = {
    # A regression with an interaction, whose intercept varies over clusters.
    "random_intercept": (
        """
        level: within
          y ~ 0.5*x1 + 0.3*x2 + 0.2*x1:x2
        level: between
          y ~ 2*1
          y ~~ 0.4*y
        """,
        """
        level: within
          y ~ x1*x2
        level: between
          y ~~ y
        """,
    ),
    # The slopes vary too, independently of each other and of the intercept.
    "random_slopes": (
        """
        level: within
          y ~ rv("s1")*x1 + rv("s2")*x2 + 0.2*x1:x2
        level: between
          y ~ 2*1;    y ~~ 0.4*y
          s1 ~ 0.5*1; s1 ~~ 0.2*s1
          s2 ~ 0.3*1; s2 ~~ 0.1*s2
        """,
        """
        level: within
          y ~ rv("s1")*x1 + rv("s2")*x2 + x1:x2
        level: between
          y ~~ y
        """,
    ),
    "correlated_slopes": (
        """
        level: within
          y ~ rv("s1")*x1 + rv("s2")*x2 + 0.2*x1:x2
        level: between
          y ~ 2*1;    y ~~ 0.4*y + 0.15*s1 + -0.05*s2
          s1 ~ 0.5*1; s1 ~~ 0.2*s1 + 0.04*s2
          s2 ~ 0.3*1; s2 ~~ 0.1*s2
        """,
        """
        level: within
          y ~ rv("s1")*x1 + rv("s2")*x2 + x1:x2
        level: between
          y ~~ s1 + s2
          s1 ~~ s2
        """,
    ),
    # A factor and item residuals at each level.
    "two_level_factors": (TWO_LEVEL.population, TWO_LEVEL.text),
    # Equal loadings and no residuals between: clusters differ in the factor only.
    "shared_factor": (
        """
        level: within
          fw =~ 1*y1 + 0.8*y2 + 1.2*y3 + 0.9*y4
          y1 ~~ 0.5*y1; y2 ~~ 0.5*y2; y3 ~~ 0.5*y3; y4 ~~ 0.5*y4
        level: between
          fb =~ 1*y1 + 0.8*y2 + 1.2*y3 + 0.9*y4
          fb ~~ 0.4*fb
          y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3; y4 ~~ 0*y4
        """,
        """
        level: within
          fw =~ y1 + l2*y2 + l3*y3 + l4*y4
        level: between
          fb =~ y1 + l2*y2 + l3*y3 + l4*y4
          y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3; y4 ~~ 0*y4
        """,
    ),
    # The between-level eta1 is the random intercept of the within-level one. z1 to z3 are measured on clusters.
    "latent_intercept": (
        """
        level: within
          xi1 =~ 1*x1 + 0.8*x2 + 0.9*x3
          eta1 =~ 1*y1 + 0.9*y2 + 1.1*y3
          eta1 ~ 0.5*xi1
          eta1 ~~ 0.5*eta1
          x1 ~~ 0.3*x1; x2 ~~ 0.3*x2; x3 ~~ 0.3*x3
          y1 ~~ 0.3*y1; y2 ~~ 0.3*y2; y3 ~~ 0.3*y3
        level: between
          xi2 =~ 1*z1 + 0.8*z2 + 1.2*z3
          eta1 =~ 1*y1 + 0.9*y2 + 1.1*y3
          eta1 ~ 0.4*xi2
          eta1 ~~ 0.3*eta1
          z1 ~~ 0.3*z1; z2 ~~ 0.3*z2; z3 ~~ 0.3*z3
          y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3
        """,
        """
        level: within
          xi1 =~ x1 + x2 + x3
          eta1 =~ y1 + l2*y2 + l3*y3
          eta1 ~ xi1
        level: between
          xi2 =~ z1 + z2 + z3
          eta1 =~ y1 + l2*y2 + l3*y3
          eta1 ~ xi2
          y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3
        """,
    ),
    # The slope of a latent predictor varies, and a between-level factor explains part of that.
    "cross_level_interaction": (
        """
        level: within
          xi1 =~ 1*x1 + 0.8*x2 + 0.9*x3
          eta1 =~ 1*y1 + 0.9*y2 + 1.1*y3
          eta1 ~ rv("s")*xi1
          eta1 ~~ 0.5*eta1
          x1 ~~ 0.3*x1; x2 ~~ 0.3*x2; x3 ~~ 0.3*x3
          y1 ~~ 0.3*y1; y2 ~~ 0.3*y2; y3 ~~ 0.3*y3
        level: between
          xi2 =~ 1*z1 + 0.8*z2 + 1.2*z3
          eta1 =~ 1*y1 + 0.9*y2 + 1.1*y3
          eta1 ~ 0.4*xi2
          s ~ 0.5*1 + 0.3*xi2
          eta1 ~~ 0.3*eta1; s ~~ 0.1*s
          z1 ~~ 0.3*z1; z2 ~~ 0.3*z2; z3 ~~ 0.3*z3
          y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3
        """,
        """
        level: within
          xi1 =~ x1 + x2 + x3
          eta1 =~ y1 + l2*y2 + l3*y3
          eta1 ~ rv("s")*xi1
        level: between
          xi2 =~ z1 + z2 + z3
          eta1 =~ y1 + l2*y2 + l3*y3
          eta1 ~ xi2
          s ~ xi2
          y1 ~~ 0*y1; y2 ~~ 0*y2; y3 ~~ 0*y3
        """,
    ),
    # Two items measure the factor better in some clusters than in others.
    "random_loadings": (
        """
        level: within
          f =~ 1*y1 + rv("l2")*y2 + rv("l3")*y3 + 0.9*y4
          y1 ~~ 0.4*y1; y2 ~~ 0.4*y2; y3 ~~ 0.4*y3; y4 ~~ 0.4*y4
        level: between
          l2 ~ 0.8*1; l2 ~~ 0.1*l2
          l3 ~ 1.2*1; l3 ~~ 0.1*l3
          y1 ~~ 0.2*y1; y2 ~~ 0.2*y2; y3 ~~ 0.2*y3; y4 ~~ 0.2*y4
        """,
        """
        level: within
          f =~ y1 + rv("l2")*y2 + rv("l3")*y3 + y4
        level: between
          y1 ~~ y1; y2 ~~ y2; y3 ~~ y3; y4 ~~ y4
        """,
    ),
    # Latent products within (xi1:xi2), between (xi3:xi4) and across the levels (s ~ xi3), with a random slope.
    "nonlinear": (
        """
        level: within
          xi1 =~ 1*x1 + 0.8*x2 + 0.9*x3
          xi2 =~ 1*x4 + 0.8*x5 + 0.9*x6
          y ~ rv("s")*xi1 + 0.3*xi2 + 0.25*xi1:xi2
          xi1 ~~ 0.3*xi2
          x1 ~~ 0.3*x1; x2 ~~ 0.3*x2; x3 ~~ 0.3*x3; x4 ~~ 0.3*x4; x5 ~~ 0.3*x5; x6 ~~ 0.3*x6
        level: between
          xi3 =~ 1*z1 + 0.8*z2 + 1.2*z3
          xi4 =~ 1*z4 + 0.8*z5 + 1.2*z6
          y ~ 0.4*xi3 + 0.3*xi4 + 0.25*xi3:xi4
          s ~ 0.5*1 + 0.3*xi3
          xi3 ~~ 0.3*xi4
          y ~~ 0.3*y; s ~~ 0.1*s
          z1 ~~ 0.3*z1; z2 ~~ 0.3*z2; z3 ~~ 0.3*z3; z4 ~~ 0.3*z4; z5 ~~ 0.3*z5; z6 ~~ 0.3*z6
        """,
        """
        level: within
          xi1 =~ x1 + x2 + x3
          xi2 =~ x4 + x5 + x6
          y ~ rv("s")*xi1 + xi2 + xi1:xi2
        level: between
          xi3 =~ z1 + z2 + z3
          xi4 =~ z4 + z5 + z6
          y ~ xi3*xi4
          s ~ xi3
        """,
    ),
}


def recover(name: str) -> None:
    population, fitted = MODELS[name]
    data = semstan.simulate(population, 120, cluster_size=[4, 5], cluster="school", seed=1)
    fit = semstan.fit(fitted, data, cluster="school", seed=1)

    print(f"\n{name}\n{fit.model.plan_description}\n{fit.diagnostics}")
    print(f"{'':30}{'true':>7}{'mean':>7}{'sd':>7}")
    for parameter in fit.model.priors["parameter"]:
        draws = fit.draws(parameter)
        print(f"{parameter:30}{data.attrs['values'][parameter]:7.2f}{draws.mean():7.2f}{draws.std():7.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        recover(name)
