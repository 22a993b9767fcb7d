"""Models side by side, by how well each predicts the rows or clusters that it has not seen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare as arviz_compare

from semstan.api.fit import Fit
from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError
from semstan.ir.advice import outcome_advice
from semstan.ir.families import FAMILIES, predicting_values
from semstan.results.checks.draws import require_posterior, require_rows
from semstan.results.checks.loo import Loo, loo
from semstan.results.checks.units import own_outcomes, unit_of, with_outcomes

COLUMNS = ["elpd_diff", "dse", "weight", "elpd", "se", "p", "p_worse", "diag_diff"]


def compare(*fits: "Fit | Mapping[str, Fit]", **named: Fit) -> pd.DataFrame:
    """The best model first. Fits are given by name, as a mapping, or in a row, which numbers them.

    `elpd_diff` and its standard error `dse` are against the best; `weight` is for stacking; `high_k` counts the units
    whose Pareto k is too high. `p_worse` is the probability of predicting worse than the best. `diag_diff` is ArviZ's
    caution that it and `dse` are unreliable, with few units or a small difference.
    """
    by_name = _named(fits, named)
    for fit in by_name.values():
        require_posterior(fit, "a comparison")
        require_rows(fit, "a comparison by cross-validation")
    first = next(iter(by_name))
    orders = {name: _matching_units(first, by_name[first], name, fit) for name, fit in by_name.items()}
    results = {name: loo(fit) for name, fit in by_name.items()}
    elpds = {name: result.pointwise["elpd"].to_numpy()[orders[name]] for name, result in results.items()}
    # Stacking exponentiates each unit's figure, and that of a large cluster would underflow.
    best = np.max(list(elpds.values()), axis=0)
    shifted = {name: replace(results[name], elpd_i=xr.DataArray(elpds[name] - best, dims="unit")) for name in results}
    table = arviz_compare(shifted, round_to="none")[COLUMNS]
    return table.join(pd.DataFrame.from_dict({name: trust(result) for name, result in results.items()}, orient="index"))


def caution(one: Loo, other: Loo) -> str:
    """ArviZ's reason, if any, to distrust the standard error of the difference between two models."""
    return str(arviz_compare({"one": one, "other": other}, method="pseudo-BMA", round_to="none")["diag_diff"].iloc[-1])


def trust(result: Loo) -> dict[str, Any]:
    high = int((result.pointwise["pareto_k"] > result.good_k).sum())
    return {"high_k": high, "integration_error": result.integration_error}


def _named(fits: tuple[Any, ...], named: Mapping[str, Fit]) -> dict[str, Fit]:
    pairs: list[tuple[str, Any]] = []
    for each in fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits:
        pairs += each.items() if isinstance(each, Mapping) else [(f"model {len(pairs) + 1}", each)]
    pairs += named.items()
    for name, fit in pairs:
        if not isinstance(fit, Fit):
            raise SemstanError(f"compare takes what semstan.fit returns, but {name} is of type {type(fit).__name__}.")
    if len(dict(pairs)) < max(len(pairs), 2):
        raise SemstanError("compare needs two or more fits with different names, as in compare(one=a, three=b).")
    return dict(pairs)


def _matching_units(first_name: str, first: Fit, name: str, fit: Fit) -> Ints:
    """For each unit of the first fit, its place in the other, which must predict the very same observations."""

    def refusal(reason: str) -> SemstanError:
        return SemstanError(f"{first_name} and {name} cannot be compared, since they predict different data: {reason}")

    specs, outcomes = (first.model.spec, fit.model.spec), own_outcomes(first.model.spec)
    one, other = (with_outcomes(each.model.spec, each.model.datasets[0]) for each in (first, fit))
    if odd := sorted(set(outcomes) ^ set(own_outcomes(specs[1]))):
        raise refusal(f"only one has {', '.join(odd)} as an outcome. {outcome_advice(odd, *specs)}")
    if specs[0].two_level != specs[1].two_level:
        raise refusal("one leaves out rows, and the other whole clusters.")
    for outcome in outcomes:
        if len({outcome in spec.families and FAMILIES[spec.families[outcome]].discrete for spec in specs}) > 1:
            raise refusal(f"one gives {outcome} a probability, and the other a density.")
    if (len(one), first.frames) != (len(other), fit.frames):
        frames = f" in {first.frames} and {fit.frames} frames" if first.frames != fit.frames else ""
        raise refusal(f"they use {len(one):,} and {len(other):,} rows{frames}.")
    ours, theirs = _outcomes(first, outcomes), _outcomes(fit, outcomes)
    rows = np.arange(len(one))
    if one.index.is_unique and other.index.is_unique and one.index.isin(other.index).all():
        by_index = other.index.get_indexer(one.index)
        rows = by_index if _same(ours, theirs[:, by_index]).all() else rows
    for place in np.flatnonzero(~_same(ours, theirs[:, rows]))[:1]:
        raise refusal(f"the values of {outcomes[place]} differ.")
    units, paired = unit_of(one), unit_of(other)[rows]
    order = np.zeros(units.max() + 1, dtype=np.intp)
    order[units] = paired
    if (order[units] != paired).any() or paired.max() != units.max():
        raise refusal("their clusters differ.")
    return order


def _outcomes(fit: Fit, names: list[str]) -> Floats:
    """Frames × rows × outcomes, with categories as their own numbers, so that they can match counts."""
    table = np.array([with_outcomes(fit.model.spec, dataset).columns(names) for dataset in fit.model.datasets])
    for place, name in enumerate(names):
        if name in fit.model.spec.categories:
            numbers = np.append(np.nan, predicting_values(fit.model.spec.categories[name]))
            table[..., place] = numbers[np.nan_to_num(table[..., place]).astype(np.intp)]
    return table


def _same(ours: Floats, theirs: Floats) -> np.ndarray:
    return np.isclose(ours, theirs, rtol=1e-9, atol=0, equal_nan=True).all(axis=(0, 1))
