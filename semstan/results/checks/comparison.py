"""Model comparison by leave-one-out cross-validation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare as arviz_compare

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.families import predicting_values
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.ir.text import outcome_advice
from semstan.results.checks.draws import require_posterior, require_rows
from semstan.results.checks.loo import loo
from semstan.results.checks.loo_result import OBSERVATION, Loo
from semstan.results.checks.survey import validation
from semstan.results.checks.units import chosen_level, own_outcomes, predicted_rows, unit_name
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted

COLUMNS = ["elpd_diff", "dse", "weight", "elpd", "se", "p", "p_worse", "diag_diff"]


def comparison(by_name: Mapping[str, Fitted], level: str | int | None = None) -> pd.DataFrame:
    """The table of `semstan.compare`."""
    for fit in by_name.values():
        require_posterior(fit, "a comparison")
        require_rows(fit, "a comparison by cross-validation")
    first = next(iter(by_name))
    orders = {name: _matching_units(first, by_name[first], name, fit, level) for name, fit in by_name.items()}
    results = {name: loo(fit, None, level) for name, fit in by_name.items()}
    edited = (name for name, fit in by_name.items() if has_changed(fit.posterior, Change.LIKELIHOOD))
    for name in (name for name in edited if results[name].unit == OBSERVATION):
        raise SemstanError(
            f"{name} ran an edited likelihood, and its log_lik can't be matched with the other fits' rows. That takes "
            "one element for each row of complete data, without groups, levels or sampled latents."
        )
    elpds = {name: result.pointwise["elpd"].to_numpy()[orders[name]] for name, result in results.items()}
    # Stacking exponentiates each unit's figure, and that of a large cluster would underflow.
    best = np.max(list(elpds.values()), axis=0)
    shifted = {name: replace(results[name], elpd_i=xr.DataArray(elpds[name] - best, dims="unit")) for name in results}
    table = arviz_compare(shifted, round_to="none")[COLUMNS]
    if by_name[first].options.is_survey:
        table = table.assign(**validation.compared(by_name[first], np.array([elpds[name] for name in table.index])))
    return table.join(
        pd.DataFrame.from_dict({name: loo_diagnostics(result) for name, result in results.items()}, orient="index")
    )


def difference_warning(one: Loo, other: Loo) -> str:
    """ArviZ's reason, if any, to distrust the standard error of the difference between two models."""
    return str(arviz_compare({"one": one, "other": other}, method="pseudo-BMA", round_to="none")["diag_diff"].iloc[-1])


def loo_diagnostics(result: Loo) -> dict[str, Any]:
    high = int((result.pointwise["pareto_k"] > result.good_k).sum())
    return {
        "high_k": high,
        "integration_error": result.integration_error,
        "monte_carlo_error": result.monte_carlo_error,
    }


def different_data(first_name: str, name: str, reason: str) -> SemstanError:
    return SemstanError(f"{first_name} and {name} cannot be compared, since they predict different data: {reason}")


def _matching_units(first_name: str, first: Fitted, name: str, fit: Fitted, level: str | int | None) -> Ints:
    """For each unit of the first fit, its place in the other."""
    ours, theirs = _level_of(first_name, first, level), _level_of(name, fit, level)
    advice = ' Give a level that both have, such as level="within".'
    if set(own_outcomes(first.spec)) == set(own_outcomes(fit.spec)) and (ours == ROW_LEVEL) != (theirs == ROW_LEVEL):
        raise different_data(first_name, name, f"one leaves out rows, and the other whole clusters.{advice}")
    rows = matching_rows(first_name, first, name, fit)
    if odd := sorted(_left_out(first.spec, ours) ^ _left_out(fit.spec, theirs)):
        raise different_data(
            first_name, name, f"only one leaves out {', '.join(odd)} with a {unit_name(fit.spec, theirs)}."
        )
    one, other = (predicted_rows(each.spec, each.datasets[0]) for each in (first, fit))
    if not _same_design(one, other.take(rows)):
        raise different_data(first_name, name, "their weights, strata or PSUs differ.")
    units, paired = one.unit(ours), other.unit(theirs)[rows]
    order = np.zeros(units.max() + 1, dtype=np.intp)
    order[units] = paired
    if (order[units] != paired).any() or paired.max() != units.max():
        raise different_data(first_name, name, f"their clusters differ.{advice}")
    return order


def _level_of(name: str, fit: Fitted, level: str | int | None) -> int:
    try:
        return chosen_level(fit, level)
    except SemstanError as error:
        raise SemstanError(f"{name} cannot be compared by that level. {error}") from None


def _left_out(spec: Spec, level: int) -> set[str]:
    """The outcomes that go with a unit of this level."""
    return {name for name in own_outcomes(spec) if spec.node(name).level in (level, *spec.levels_inside(level))}


def _same_design(one: Dataset, other: Dataset) -> bool:
    if one.design is None or other.design is None:
        return one.design is other.design
    ours, theirs = (np.ones(len(each)) if each.weights is None else each.weights for each in (one, other))
    codes = (one.design.psu, other.design.psu), (one.design.stratum, other.design.stratum)
    return np.allclose(ours, theirs) and all(np.array_equal(pd.factorize(a)[0], pd.factorize(b)[0]) for a, b in codes)


def matching_rows(first_name: str, first: Fitted, name: str, fit: Fitted) -> Ints:
    """For each row of the first fit, its place in the other, which must predict the very same observations."""
    refusal = partial(different_data, first_name, name)
    specs, outcomes = (first.spec, fit.spec), own_outcomes(first.spec)
    one, other = (predicted_rows(each.spec, each.datasets[0]) for each in (first, fit))
    if odd := sorted(set(outcomes) ^ set(own_outcomes(specs[1]))):
        raise refusal(f"only one has {', '.join(odd)} as an outcome. {outcome_advice(odd, *specs)}")
    for outcome in outcomes:
        if len({spec.family(outcome).discrete for spec in specs}) > 1:
            raise refusal(f"one gives {outcome} a probability, and the other a density.")
        if masses := [x for x in _point_masses(outcome, *specs) if (one.column(outcome) == x).any()]:
            raise refusal(f"one gives {outcome} = {masses[0]:g} a probability, and the other a density.")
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
    return rows


def _point_masses(name: str, one: Spec, other: Spec) -> list[float]:
    """Those that only one of two models has."""
    return sorted(set(one.family(name).point_masses) ^ set(other.family(name).point_masses))


def _outcomes(fit: Fitted, names: list[str]) -> Floats:
    """Frames × rows × outcomes, with categories as their own numbers, so that they can match counts."""
    table = np.array([predicted_rows(fit.spec, dataset).columns(names) for dataset in fit.datasets])
    for place, name in enumerate(names):
        table[..., place] += fit.datasets[0].centres.get(name, 0.0)
        if name in fit.spec.categories:
            numbers = np.append(np.nan, predicting_values(fit.spec.categories[name]))
            table[..., place] = numbers[np.nan_to_num(table[..., place]).astype(np.intp)]
    return table


def _same(ours: Floats, theirs: Floats) -> np.ndarray:
    rounding = 1e-13 * np.abs(np.nan_to_num(ours)).max(axis=(0, 1))  # as from taking off a mean and adding it back
    return np.isclose(ours, theirs, rtol=1e-9, atol=rounding, equal_nan=True).all(axis=(0, 1))
