"""A trial whose effect runs partly through a latent mediator. The indirect effect's posterior is skewed."""

import semstan

example = semstan.example("mediation")
print(example)

fit = semstan.fit(example.text, example.data, seed=1)

print(fit.diagnostics)
print(fit.estimates().query("op == ':='")[["lhs", "mean", "lower", "upper"]])
print("P(indirect > 0) =", fit.probability("indirect > 0"))
print("P(indirect > direct) =", fit.probability("indirect > c"))

fit.plot_density(["indirect", "c"]).savefig("mediation.png")
