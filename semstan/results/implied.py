"""What the estimates imply: R², random coefficients, and means and covariances."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import ROW_LEVEL, Row, Spec
from semstan.numerics.moments import ImpliedMoments, implied_moments
from semstan.numerics.series.form import is_series
from semstan.numerics.varying import averaged
from semstan.results.fitted import Fitted
from semstan.results.intervals import labelled
from semstan.results.quantities import place, place_columns, visible_rows
from semstan.results.standardized import coefficient_unit

CELLS_AT_ONCE = 2**22


def r_squared(fit: Fitted, prob: float) -> pd.DataFrame:
    spec, scales = fit.spec, fit.scales
    paths = (row for row in visible_rows(spec) if row.is_coefficient and not (row.is_zero or spec.is_membership(row)))
    outcomes = dict.fromkeys((row.group, row.outcome) for row in paths)
    keys = [{"name": node.name} | place(spec, group, node.level) for group, node in outcomes]
    draws = [scales.r_squared(group, node) for group, node in outcomes]
    return labelled(keys, draws, prob, ["name", *place_columns(spec)])


def random_coefficients(fit: Fitted, prob: float) -> pd.DataFrame:
    spec, scales = fit.spec, fit.scales
    keys, draws = [], []
    for row in visible_rows(spec):
        if row.random:
            mean, standardized = random_mean(fit, row, False), random_mean(fit, row, True)
            parts = {spec.level_name(at.level): scales.variance[row.group][at] for at in spec.random_nodes(row)}
            found = {"mean": mean, "SD": np.sqrt(np.sum([*parts.values()], axis=0)), "standardized mean": standardized}
            found |= {f"SD at the {level} level": np.sqrt(own) for level, own in parts.items() if len(parts) > 1}
            found |= {"median variance": np.exp(mean)} if row.is_variance else {}
            for name, value in found.items():
                keys.append({"name": row.random, "quantity": name} | place(spec, row.group, row.level))
                draws.append(value)
    return labelled(keys, draws, prob, ["name", "quantity", *place_columns(spec)])


def random_mean(fit: Fitted, row: Row, standardized: bool) -> Floats:
    """Chain × draw: a random coefficient's mean over the clusters. That of a variance is of its log, or standardized
    the residual's share of the variance."""
    if standardized and (index := fit.spec.rows.index(row)) in fit.scales.rows:
        return fit.scales.rows[index]
    mean = fit.scales.coefficient(fit.spec, row)
    return mean * coefficient_unit(fit.spec, row, fit.scales) if standardized else mean


@dataclass(frozen=True, eq=False)
class Implied:
    """Posterior means of the implied moments. With groups, levels or classes, the rows are indexed by those first."""

    mean: pd.Series
    cov: pd.DataFrame
    correlation: pd.DataFrame


def implied(fit: Fitted, latents: bool) -> Implied:
    spec = fit.spec
    totals: dict[tuple[int, int], list[Floats]] = {}
    nodes, count = {}, 0
    for values, moments in moments_in_batches(fit):
        count += len(values)
        for key, each in moments.items():
            assert each.cov is not None
            with np.errstate(divide="ignore", invalid="ignore"):
                correlation = each.cov / np.sqrt(each.variance[:, None] * each.variance[..., None])
            sums = [array.sum(axis=0) for array in (each.mean, each.cov, correlation)]
            totals[key], nodes[key] = list(map(np.add, totals.get(key, [0, 0, 0]), sums)), each.nodes
    parts, hidden = {}, [*hidden_variables(spec), *spec.nominal]
    for key in sorted(totals):
        names = [node.name for node in nodes[key]]
        shown = [node.name for node in nodes[key] if (latents or not spec.is_latent(node)) and node != spec.membership]
        shown = [name for name in shown if (key[0], name) not in spec.absent and name not in hidden]
        mean, *matrices = (total / count for total in totals[key])
        frames = (pd.DataFrame(matrix, names, names).loc[shown, shown] for matrix in matrices)
        parts[key] = pd.Series(mean, names, name="mean")[shown], *frames
    return Implied(*(_stacked(spec, {key: part[which] for key, part in parts.items()}) for which in range(3)))


def moments_in_batches(fit: Fitted, step: int = 1) -> Iterator[tuple[Floats, dict[tuple[int, int], ImpliedMoments]]]:
    """Every `step`th draw with its moments, a few at a time, since each has a whole covariance matrix."""
    spec = fit.spec
    if is_series(spec):
        yield from fit.within.implied()
        return
    cells = spec.n_groups * sum((len(level.modelled) + len(level.covariates)) ** 2 for level in spec.levels)
    size = max(CELLS_AT_ONCE // cells, 1)
    for dataset, values in fit.by_cell:
        flat = values[:, ::step].reshape(-1, values.shape[-1])
        for start in range(0, len(flat), size):
            own = flat[start : start + size]
            yield averaged(spec, own, dataset), implied_moments(spec, own, dataset)


def _stacked(spec: Spec, parts: dict[tuple[int, int], Any]) -> Any:
    """The series or frames of all groups and levels, one under another."""
    used = place_columns(spec)
    if not used:
        return parts[0, ROW_LEVEL]
    keyed = {tuple(place(spec, *key).values()): part for key, part in parts.items()}
    return pd.concat(keyed, names=[*used, "name"])
