"""From Likert items to a Word file: exploration, confirmation, revision and invariance.

    python examples/validate_scale.py bfi.csv

The file has the items first, and a column `gender`, as `bfi` in the R package psych does. Without a file, 25 items are
simulated.
"""

import argparse

import pandas as pd

import semstan

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?")
parser.add_argument("--items", type=int, default=25, help="how many columns are items")
parser.add_argument("--factors", type=int, default=5, help="how many factors the scale should have")
parser.add_argument("--group", default="gender")
arguments = parser.parse_args()
count, group = arguments.factors, arguments.group

if arguments.file:
    data = pd.read_csv(arguments.file)
else:
    population = [f"f{i % count} =~ {0.8 + 0.1 * (i % 4):.1f}*q{i + 1}" for i in range(arguments.items)]
    population += [f"q{i + 1} | -1.5*t1 + -0.5*t2 + 0.5*t3 + 1.5*t4" for i in range(arguments.items)]
    data = semstan.simulate("\n".join([*population, f"q1 ~~ 0.4*q{count + 1}"]), 1000, ordered=True, seed=1)
    data[group] = ["female", "female", "male", "male"] * 250
items = list(data.columns[: arguments.items])
ordinal = {"ordered": items, "draws": 500, "seed": 1}  # these draws are nearly independent, so 4 × 500 are plenty

# Explore in one half of the sample, so that the other half can test what is found.
first, second = data.iloc[::2], data.iloc[1::2]
numbers = semstan.compare_factors(
    first, items, range(max(count - 2, 1), count + 2), rotation="oblimin", seed=1
)  # as continuous: quicker
print(numbers)
block = " + ".join(f'efa("scale")*f{number + 1}' for number in range(count))
explored = semstan.fit(f"{block} =~ {' + '.join(items)}", first, rotation="oblimin", **ordinal)
print(explored.table("loadings"))

# Confirm: each item goes to the factor on which it loads most, and the clearest positive item gives the scale.
loadings = explored.estimates(standardized=True).query("op == '=~'")
main = loadings.loc[loadings["median"].abs().groupby(loadings["rhs"]).idxmax()].sort_values("median", ascending=False)
text = "\n".join(f"{factor} =~ {' + '.join(own)}" for factor, own in main.groupby("lhs")["rhs"])
confirmed = semstan.fit(text, second, **ordinal)
print(confirmed.table("fit"))

# Revise. A real revision needs a reason in the items' content; this takes the restriction that fits worst.
modifications = confirmed.modifications().head(5)
text += f"\n{modifications.iloc[0]['add']}"
revised = semstan.fit(text, second, **ordinal)
comparison = semstan.compare({"Simple structure": confirmed, "Revised": revised})
print(text, comparison.round(1).to_string(), sep="\n")

steps = semstan.invariance(text, second, group=group, steps=["metric", "scalar"], **ordinal)
print(steps)

semstan.write_up(
    "validation.docx",
    "# Exploration",
    numbers,
    explored.methods(),
    explored.table("loadings"),
    "# Confirmation and revision",
    confirmed.table("fit", title="Fit of the Simple Structure"),
    {"Largest Modification Indices": modifications},
    comparison,
    revised,
    "# Measurement invariance",
    steps,
)
