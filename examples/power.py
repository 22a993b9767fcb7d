"""How many people does it take to find an indirect effect? A second run resumes from power.jsonl."""

import semstan

population = """
m ~ 0.3*a*x
y ~ 0.3*b*m + 0.1*x
indirect := a*b
"""
# Twenty replications give a first look. For a grant proposal, use 500.
study = semstan.study(population, n=[60, 180], replications=20, seed=1, path="power.jsonl")

print(study)
print(study.performance().query("parameter == 'indirect'")[["n", "bias", "coverage", "power", "power_mcse"]])
