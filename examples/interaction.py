"""Kenny and Judd's model: two latent predictors and their product, with simple slopes and Johnson-Neyman regions."""

import semstan

population = """
xi1 =~ 1*x1 + 0.8*x2 + 0.9*x3
xi2 =~ 1*x4 + 0.7*x5 + 1.1*x6
y ~ 0.3*xi1 + 0.4*xi2 + 0.35*xi1:xi2
xi1 ~~ 0.3*xi2
x1 ~~ 0.4*x1; x2 ~~ 0.4*x2; x3 ~~ 0.4*x3
x4 ~~ 0.4*x4; x5 ~~ 0.4*x5; x6 ~~ 0.4*x6
y ~~ 0.5*y
"""
data = semstan.simulate(population, 300, seed=1)

model = """
xi1 =~ x1 + x2 + x3
xi2 =~ x4 + x5 + x6
y ~ xi1*xi2
"""
fit = semstan.fit(model, data, seed=1)

print(fit.diagnostics)
print(fit.estimates().query("op == '~'")[["lhs", "rhs", "mean", "lower", "upper"]])
print(fit.simple_slopes("y", "xi1").round(2).to_string())
print(fit.johnson_neyman("y", "xi1").round(2).to_string())

fit.plot_simple_slopes("y", "xi1").savefig("simple_slopes.png")
fit.plot_johnson_neyman("y", "xi1").savefig("johnson_neyman.png")
