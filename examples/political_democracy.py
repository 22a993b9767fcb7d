"""A structural equation model of 75 countries. With so few rows, it is worth asking how much the priors matter."""

from pathlib import Path

import semstan

here = Path(__file__).parent
fit = semstan.fit(here / "political_democracy.lav", here / "data" / "political_democracy.csv", seed=1)

print(fit.summary())
print("P(direct effect > 0) =", fit.probability("direct > 0"))
print("Posterior predictive p-value:", fit.ppp())
print(fit.sensitivity().sort_values("prior", ascending=False).head())

fit.plot_forest("regressions", standardized=True).savefig("political_democracy.png")
