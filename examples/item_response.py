"""Item response models: Rasch against two parameters for binary items, and a graded response model."""

import semstan

binary = semstan.example("irt")
print(binary)

two_parameter = binary.fit(seed=1)
rasch = semstan.fit("theta =~ a*q1 + a*q2 + a*q3 + a*q4 + a*q5 + a*q6", binary.data, seed=1, **binary.options)
print(two_parameter.diagnostics)
print(semstan.compare(rasch=rasch, two_parameter=two_parameter).round(2).to_string())
print(two_parameter.item_parameters().round(2).to_string())

graded = semstan.example("ordinal").fit(seed=1)
print(graded.diagnostics)
print(graded.item_parameters().round(2).to_string())
print(graded.scores().head())

graded.plot_items().savefig("item_curves.png")
graded.plot_information().savefig("information.png")
