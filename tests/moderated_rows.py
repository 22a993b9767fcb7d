"""An oracle for moderated models: each row's own matrices from the printed table, by the textbook's formulas."""

from math import prod

import numpy as np
import pandas as pd
from scipy import stats

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(41)


def survey(rows=24, seed=0):
    """Continuous `y`, Likert `u`, binary `b` and counted `k` indicators of one trait, with moderators and times."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=(rows, 1))

    def responses(stem, count):
        return pd.DataFrame(trait + rng.normal(size=(rows, count)), columns=[f"{stem}{k + 1}" for k in range(count)])

    parts = [responses("y", 6), responses("u", 3).rank(pct=True).mul(3).apply(np.ceil), (responses("b", 2) > 0) * 1]
    times = {f"t{wave}": 10 + wave + rng.uniform(-0.4, 0.4, rows) for wave in (1, 2, 3, 4)}
    return pd.concat(parts, axis=1).assign(
        k=rng.poisson(np.exp(0.5 * trait[:, 0])),
        age=rng.uniform(20, 60, rows),
        x=rng.normal(size=rows),
        v=rng.uniform(0.5, 1.5, rows),
        site=np.resize(["a", "b", "c"], rows),
        g=np.repeat(["p", "q"], rows // 2),
        **times,
    )


def table_at(model, values):
    """`model.parameters` with these values, and the column of each `data()` row."""
    shown = [(row, value) for row, value in zip(model.spec.rows, values, strict=True) if not row.hidden]
    return model.parameters.assign(est=[value for _, value in shown], column=[row.column or "" for row, _ in shown])


def log_likelihood(table, data, families=None):
    """`families` names the outcomes that are not normal. They are indicators of the one factor `f`."""
    data = data.join(pd.get_dummies(data["site"], prefix="site") * 1.0)
    records = table.to_dict("records")
    return sum(
        _row(
            _parameters([one for one in records if pd.isna(one["group"]) or one["group"] == row["g"]], row),
            row,
            families or {},
        )
        for row in data.to_dict("records")
    )


def _parameters(records, row):
    """One person's value of each parameter."""
    raw, shifts = {(one["lhs"], one["op"], one["rhs"]): one["est"] for one in records}, {}
    for one in records:
        effects = (other for other in records if other["op"] == ":~" and other["lhs"] == one["label"])
        shifts[one["lhs"], one["op"], one["rhs"]] = sum(
            e["est"] * prod(row[x] for x in e["rhs"].split(":")) for e in effects
        )
    found = {key: raw[key] + shifts[key] for key in raw}
    found |= {key: raw[key] * np.exp(shifts[key]) for key in raw if key[1] == "~~" and key[0] == key[2]}
    found |= {
        (one["lhs"], one["op"], one["rhs"]): np.nan_to_num(row[one["column"]]) for one in records if one["column"]
    }
    for a, op, b in (key for key in raw if key[1] == "~~" and key[0] != key[2]):
        z = np.arctanh(raw[a, op, b] / np.sqrt(raw[a, op, a] * raw[b, op, b])) + shifts[a, op, b]
        found[a, op, b] = np.tanh(z) * np.sqrt(found[a, op, a] * found[b, op, b])
    return found


def _row(values, row, families):
    names = [lhs for lhs, op, _ in values if op == "~1"]
    paths, residual, mean = np.zeros((len(names),) * 2), np.zeros((len(names),) * 2), np.zeros(len(names))
    for (lhs, op, rhs), value in values.items():
        outcome, predictor = (rhs, lhs) if op == "=~" else (lhs, rhs)
        if op == "~~":
            residual[names.index(lhs), names.index(rhs)] = residual[names.index(rhs), names.index(lhs)] = value
        elif op in ("=~", "~") and predictor in names:
            paths[names.index(outcome), names.index(predictor)] = value
        elif op in ("~", "~1"):
            mean[names.index(outcome)] += value * row.get(predictor, 1)
    total = np.linalg.inv(np.eye(len(names)) - paths)
    mu, cov = total @ mean, total @ residual @ total.T
    seen = [k for k, name in enumerate(names) if name not in families and not np.isnan(row.get(name, np.nan))]
    gap, own = np.array([row[names[k]] for k in seen]) - mu[seen], cov[np.ix_(seen, seen)]
    found = -(gap @ np.linalg.solve(own, gap) + np.linalg.slogdet(2 * np.pi * own)[1]) / 2
    if not families:
        return found
    f = names.index("f")
    slopes = np.linalg.solve(own, cov[seen, f])
    factor = mu[f] + slopes @ gap + np.sqrt(cov[f, f] - slopes @ cov[seen, f]) * NODES
    density = WEIGHTS / WEIGHTS.sum()
    for name, family in families.items():
        if not np.isnan(row[name]):
            k = names.index(name)
            density = density * _response(values, name, family, row[name], mean[k] + paths[k, f] * factor)
    return found + np.log(density.sum())


def _response(values, name, family, y, predictor):
    if family == "poisson":
        return stats.poisson.pmf(y, np.exp(predictor))
    scale = np.sqrt(values[name, "~~", name])
    cuts = [-np.inf, *(value for (lhs, op, _), value in values.items() if (lhs, op) == (name, "|")), np.inf]
    answer, cdf = int(y) + name.startswith("b"), stats.norm.cdf if family == "probit" else stats.logistic.cdf
    return cdf((cuts[answer] - predictor) / scale) - cdf((cuts[answer - 1] - predictor) / scale)
