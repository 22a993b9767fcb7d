"""A confirmatory factor analysis of nine ability tests: estimates, model fit, scores and a report."""

from pathlib import Path

import semstan

here = Path(__file__).parent
fit = semstan.fit(here / "holzinger_swineford.lav", here / "data" / "holzinger_swineford.csv", seed=1)

print(fit.summary())
print(fit.reliability().round(2).to_string())
print(fit.fit_indices())
print(fit.residuals().head())

semstan.write_table(fit.scores(), "holzinger_swineford_scores.csv")
fit.report("holzinger_swineford.html")
