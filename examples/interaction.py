"""Kenny and Judd's model: two latent predictors and their product, with simple slopes and Johnson-Neyman regions."""

import semstan

example = semstan.example("interaction")
print(example)

fit = semstan.fit(example.text, example.data, seed=1)

print(fit.diagnostics)
print(fit.estimates().query("op == '~'")[["lhs", "rhs", "mean", "lower", "upper"]])
print(fit.simple_slopes("y", "xi1").round(2).to_string())
print(fit.johnson_neyman("y", "xi1").round(2).to_string())

fit.plot_simple_slopes("y", "xi1").savefig("simple_slopes.png")
fit.plot_johnson_neyman("y", "xi1").savefig("johnson_neyman.png")
