"""Models whose binary and categorical covariates have missing values, and a sum over those by brute force."""

# ruff: noqa: E501 (one model to a line)

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import special
from zoo import survey

import semstan
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import Node
from semstan.ir.variables import Level
from semstan.numerics.latents import latent_posterior
from semstan.numerics.likelihood import pointwise

F = "f =~ x1 + x2 + x3\n"
CLUSTERS = {"cluster": "school"}
# name: (plan, model, other columns with missing values, options)
KINDS = {
    "regression": ("Moments", "y1 ~ sex", "", {}),
    "mimic": ("Moments", F + "f ~ sex + edu + age\nx2 ~ smokes", "x1 x3 age", {}),
    "moderation": ("Moments", "m1 ~ sex + z + sex:z\ny1 ~ m1 + edu + smokes + sex:smokes", "", {"group": "site"}),
    "counts": ("Moments", "cx1 ~ sex + z\nox1 ~ edu\ny1 ~ z", "ox1", {"families": {"cx1": "poisson", "ox1": "logit"}}),
    "latent_product": ("Persons", F + "y1 ~ f + sex + f:sex", "x1", {}),
    "latent_square": ("Persons", F + "f ~ edu\ny1 ~ f + f:f + f:sex + sex", "", {"group": "site"}),
    "item_bias": ("Persons", "f =~ ox1 + ox2 + ox3\nf ~ sex\nox2 ~ edu", "ox2", {"ordered": True}),
    "sampled_items": ("Persons", "f =~ ox1 + ox2 + ox3 + ox4 + om1\nf ~ sex\nox2 ~ sex", "", {"ordered": True}),
    "probit_mediator": ("Conditional", "ox1 ~ sex\ny1 ~ ox1 + edu", "y1", {"ordered": ["ox1"]}),
    "heavy_tails": ("Conditional", "m1 ~ sex\ny1 ~ m1 + sex", "m1", {"families": {"m1": "student_t"}}),
    "between": ("Clusters", "level: 1\ny1 ~ z\nlevel: 2\ny1 ~ wsector + w1\nv1 ~ wsector", "", CLUSTERS),
    "random_slopes": ("Clusters", "level: 1\ny1 ~ rv('s')*z\ny2 ~ rv('t')*z\nlevel: 2\ny1 + s ~ wsector\nt + y2 ~ wprivate\nv1 ~ wprivate", "y1 v1", CLUSTERS | {"group": "half"}),
    "latent_slope": ("Clusters", "level: 1\n" + F + "y1 ~ rv('s')*f\nlevel: 2\ny1 + s ~ wprivate", "", CLUSTERS),
    "across_levels": ("Conditional", "level: 1\ny1 ~ rv('s')*z\nlevel: 2\ny1 ~ wsector\ns ~ wsector\ns ~~ 0*s + 0*y1", "y1", CLUSTERS),
    "within": ("Conditional", "level: 1\ny1 ~ sex + z\nlevel: 2\ny1 ~~ y1", "", CLUSTERS),
    "both_levels": ("Conditional", "level: 1\ny1 ~ sex + sex:wprivate\nlevel: 2\ny1 ~ wprivate", "", CLUSTERS),
}  # fmt: skip


def with_categories(others="", clusters=18, rate=0.2):
    """`sex` is coded 1 and 2, `smokes` is boolean, and `edu` is text; `wsector` and `wprivate` belong to schools."""
    frame, rng = survey(others.split(), clusters=clusters), np.random.default_rng(3)
    noisy = frame.z.to_numpy() + rng.normal(size=(3, len(frame)))
    frame["sex"], frame["smokes"] = 1.0 + (noisy[0] > 0), pd.array(noisy[1] > 0.5, dtype="boolean")
    frame["edu"] = np.array(["low", "mid", "high"])[np.digitize(noisy[2], [-0.5, 0.6])]
    for name in ("sex", "smokes", "edu"):
        frame[name] = frame[name].mask(rng.random(len(frame)) < rate)
    frame["half"] = frame.school % 2
    lacks = frame.school.isin([1, 4, 5])
    frame["wsector"] = pd.Series(np.array(["state", "church", "free"])[frame.school // 2 % 3]).mask(lacks)
    frame["wprivate"] = (frame.school // 3 % 2).mask(lacks)
    return frame


def model_of(name, clusters=18, **options):
    _, text, others, own = KINDS[name]
    return semstan.Model(text, with_categories(others, clusters), **own, **options)


def by_enumeration(spec, values, dataset, nodes=(), points=31):
    """For the data as one unit: log p(all that is modelled), and the posterior mean of `nodes` and of each column.

    Every way to fill the gaps is scored as complete data by the model without its logits. The logits' one cluster
    part, if there is one, is integrated by Gauss-Hermite quadrature.
    """
    extra = [name for name in hidden_variables(spec) if name.startswith("logit(")]
    kept = [row.lhs not in extra for row in spec.rows]
    levels = tuple(
        Level(tuple(n for n in own.latents if n not in extra), own.outcomes, own.covariates) for own in spec.levels
    )
    rows = tuple(replace(row, hidden=False) for row, keep in zip(spec.rows, kept, strict=True) if keep)
    plain = replace(spec, rows=rows, levels=levels, categorical=(), distributional={})
    own = [(row, value) for row, value in zip(spec.rows, values, strict=True) if row.group == dataset.group[0]]
    z, weights = np.polynomial.hermite_e.hermegauss(points)

    def value_of(name, data):
        if name in dataset.names:
            return data[:, dataset.names.index(name), None]
        terms = {"~1": lambda row, value: value, "~~": lambda row, value: np.sqrt(value) * z}
        slope = lambda row, value: value * value_of(row.rhs, data)  # noqa: E731
        return np.zeros((len(data), points)) + sum(terms.get(r.op, slope)(r, v) for r, v in own if r.lhs == name)

    gaps = []
    for one in spec.categorical:
        columns = [dataset.names.index(name) for name in one.columns]
        lacking = np.flatnonzero(np.isnan(dataset.values[:, columns[0]]))
        units = [[row] for row in lacking] if one.level == 1 else [lacking][: len(lacking)]
        gaps += [[(np.ix_(unit, columns), category) for category in one.values] for unit in units]
    joint, means = [], []
    for choice in product(*gaps):
        data, log_p = dataset.values.copy(), np.log(weights / weights.sum())
        for cells, category in choice:
            data[cells] = category
        for one in spec.categorical:
            table = data[:, [dataset.names.index(name) for name in one.columns]]
            category = [one.values.index(tuple(row)) for row in table]
            each = special.log_softmax(
                [np.zeros((len(data), points)), *(value_of(n, data) for n, _ in spec.logits(one))], axis=0
            )
            log_p = log_p + each[category, range(len(data))][: None if one.level == 1 else 1].sum(axis=0)
        whole = replace(dataset, values=data)
        joint.append(
            special.logsumexp(log_p) + (pointwise(plain, values[kept], whole, 1e-7).value.sum() if rows else 0)
        )
        found = latent_posterior(plain, values[kept], whole, nodes) if nodes else {}
        own_means = {node: found[node.level].mean[:, found[node.level].nodes.index(node)] for node in nodes}
        means.append({Node(name): data[:, place] for place, name in enumerate(dataset.names)} | own_means)
    shares = special.softmax(joint)
    return special.logsumexp(joint), {key: shares @ np.array([each[key] for each in means]) for key in means[0]}
