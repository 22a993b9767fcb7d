"""Item response models: Rasch against two parameters for binary items, and a graded response model."""

import semstan

options = {"ordered": True, "link": "logit", "identification": "standardized", "seed": 1}

population = """
theta =~ 0.5*q1 + 0.8*q2 + 1*q3 + 1.2*q4 + 1.6*q5 + 2*q6
q1 | -1*t1; q2 | -0.5*t1; q3 | 0*t1; q4 | 0.3*t1; q5 | 0.8*t1; q6 | 1.2*t1
"""
answers = semstan.simulate(population, 1000, **options)

rasch = semstan.fit("theta =~ a*q1 + a*q2 + a*q3 + a*q4 + a*q5 + a*q6", answers, **options)
two_parameter = semstan.fit("theta =~ q1 + q2 + q3 + q4 + q5 + q6", answers, **options)
print(two_parameter.diagnostics)
print(semstan.compare(rasch=rasch, two_parameter=two_parameter).round(2).to_string())
print(two_parameter.item_parameters().round(2).to_string())

population = """
theta =~ 1.8*u1 + 1.4*u2 + 1*u3 + 1.6*u4
u1 + u2 | -2*t1 + -0.5*t2 + 1*t3
u3 + u4 | -1*t1 + 0.5*t2 + 2*t3
"""
ratings = semstan.simulate(population, 400, **options)

graded = semstan.fit("theta =~ u1 + u2 + u3 + u4", ratings, **options)
print(graded.diagnostics)
print(graded.item_parameters().round(2).to_string())
print(graded.scores().head())

graded.plot_items().savefig("item_curves.png")
graded.plot_information().savefig("information.png")
