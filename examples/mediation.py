"""A trial whose effect runs partly through a latent mediator. The indirect effect's posterior is skewed."""

import semstan

population = """
efficacy =~ 1*m1 + 0.8*m2 + 0.9*m3
efficacy ~ 0.6*treated
outcome ~ 0.5*efficacy + 0.2*treated
"""
data = semstan.simulate(population, covariates={"treated": [0, 1] * 150}, seed=1)

model = """
efficacy =~ m1 + m2 + m3
efficacy ~ a*treated
outcome ~ b*efficacy + c*treated
indirect := a*b
total := indirect + c
"""
fit = semstan.fit(model, data, seed=1)

print(fit.diagnostics)
print(fit.estimates().query("op == ':='")[["lhs", "mean", "lower", "upper"]])
print("P(indirect > 0) =", fit.probability("indirect > 0"))
print("P(indirect > direct) =", fit.probability("indirect > c"))

fit.plot_density(["indirect", "c"]).savefig("mediation.png")
