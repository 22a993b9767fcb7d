"""Linear growth over four waves, with a predictor of change and ever more missing values."""

import semstan

factors = """
level =~ 1*t1 + 1*t2 + 1*t3 + 1*t4
change =~ 0*t1 + 1*t2 + 2*t3 + 3*t4
"""
population = """
level ~ 10*1 + 0.5*x
change ~ 1*1 + 0.3*x
level ~~ 2*level + 0.2*change
change ~~ 0.4*change
"""
data = semstan.simulate(factors + population, 300, kind="growth", missing_rate={"t3": 0.1, "t4": 0.25}, seed=1)

fit = semstan.fit(factors + "level + change ~ x", data, kind="growth", seed=1)

print(fit.summary())
print(fit.scores()[["level", "level_sd", "change", "change_sd"]].head())
