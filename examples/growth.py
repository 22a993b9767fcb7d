"""Linear growth over four waves, with a predictor of change and ever more missing values."""

import semstan

growth = semstan.example("growth")
print(growth)

fit = semstan.fit(growth.text, growth.data, kind="growth", seed=1)

print(fit.summary())
print(fit.scores()[["level", "level_sd", "change", "change_sd"]].head())
