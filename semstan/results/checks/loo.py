"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, on the marginal likelihood."""

from dataclasses import replace

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.numerics.cost import BUDGET, draw_cost
from semstan.numerics.series.cost import smoother_cost, tabulated_cost
from semstan.numerics.series.form import is_series
from semstan.numerics.series.likelihood import require_filter
from semstan.results.checks.draws import (
    affordable,
    draw_count,
    enough,
    evenly_spaced,
    generator,
    require_posterior,
    require_rows,
    thinned,
)
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.loo_regression import regressed
from semstan.results.checks.loo_result import OBSERVATION, USUAL_DRAWS, Loo, pooled_loo
from semstan.results.checks.occasions import occasion_densities
from semstan.results.checks.survey import validation
from semstan.results.checks.units import (
    chosen_level,
    own_outcomes,
    unit_densities,
    unit_name,
    with_context,
    with_outcomes,
)
from semstan.results.edits import has_changed, refuse
from semstan.results.fitted import Fitted

FEWEST_DRAWS = 100
TOLERANCE = 1e-3
MANY_UNITS = 2000
CROSSED_PASSES = 4  # likelihoods that cost as much as leaving out each unit of a crossed level
EVEN = 1.0  # log weights within this range leave three quarters of the draws effective, whatever their tail


def loo(fit: Fitted, draws: int | None, level: str | int | None = None) -> Loo:
    """By the units of a level, each given all others, with every latent variable integrated out in either form."""
    require_posterior(fit, "cross-validation", FEWEST_DRAWS)
    require_rows(fit, "cross-validation")
    spec, number = fit.spec, chosen_level(fit, level)
    if has_changed(fit.posterior, Change.LIKELIHOOD):
        if level is not None:
            refuse(
                Change.LIKELIHOOD,
                "Cross-validation by a chosen level",
                "Without level=, it takes the program's log_lik.",
            )
        return _from_log_lik(fit, draws)
    if fit.options.is_survey and number != spec.top_level:
        raise SemstanError("Under a survey design whole PSUs are left out, and not rows of a cluster. Drop level=.")
    require_filter(spec, "Cross-validation")
    if is_series(spec) and number == ROW_LEVEL:
        return _by_occasion(fit, draws)
    datasets = [with_outcomes(spec, dataset) for dataset in fit.datasets]
    ids, *others = (dataset.unit_ids(number) for dataset in datasets)
    # Many units each move the posterior little, and then few draws will do.
    count = draw_count(draws, len(ids), 2e5 if why_not_linear(spec) else 2e6, USUAL_DRAWS, 4000)
    passes = CROSSED_PASSES if spec.is_crossed and number != ROW_LEVEL else 1
    fewest = FEWEST_DRAWS if spec.multilevel else USUAL_DRAWS
    count = affordable(spec, datasets[0], draws, count, fewest, passes, scored=number == ROW_LEVEL)
    if tabulated := is_series(spec) and tabulated_cost(spec, datasets[0]):
        count = draw_count(draws, tabulated, BUDGET, 3 * FEWEST_DRAWS, 4000)
    enough(count, FEWEST_DRAWS, "Cross-validation")
    if not all(map(ids.equals, others)):
        raise SemstanError("Cross-validation needs the same rows and clusters in every imputed frame.")
    if fit.options.is_survey:
        return _by_design(fit, datasets, draws)
    frames = [values for _, values in thinned(fit, fit.n_draws)]
    count, is_large = (
        min(count, len(frames[0])),
        len(ids) > MANY_UNITS or draw_cost(spec, datasets[0]) * USUAL_DRAWS > BUDGET,
    )
    each = [
        _by_unit(fit, *frame, number, count, is_large and draws is None and not tabulated)
        for frame in zip(frames, datasets, strict=True)
    ]
    kept = np.unique(datasets[0].unit(number)[_has_outcomes(spec, datasets[0])]) if spec.has_lags else slice(None)
    return pooled_loo(np.array(each)[:, kept], ids[kept], unit_name(spec, number), count)


def _has_outcomes(spec: Spec, dataset: Dataset) -> Flags:
    return ~np.isnan(dataset.columns(own_outcomes(spec))).all(axis=1) | (not spec.has_lags)


def _by_occasion(fit: Fitted, draws: int | None) -> Loo:
    spec, persons, first = fit.spec, fit.persons, fit.datasets[0]
    cost = persons.cost(persons.inherited) + smoother_cost(spec, first)
    count = enough(draw_count(draws, cost, BUDGET, 2 * FEWEST_DRAWS, 4000), FEWEST_DRAWS, "Cross-validation")
    places, each = persons.spaced(count * fit.frames), np.zeros((fit.frames, len(first), 5))
    even, efficiency = EVEN if len(first) > MANY_UNITS else 1e-10, _efficiency(fit, len(places))
    for own, chosen in zip(each, persons.chosen(places, persons.inherited, generator(fit, None)), strict=True):
        for rows, density in occasion_densities(spec, chosen):
            own[rows, :4] = np.column_stack(_smoothed(density, efficiency, even))
    kept = _has_outcomes(spec, first)
    return pooled_loo(each[:, kept], first.index[kept], unit_name(spec, ROW_LEVEL), len(places))


def _by_design(fit: Fitted, datasets: list[Dataset], draws: int | None) -> Loo:
    spec, ids = fit.spec, datasets[0].unit_ids(fit.spec.top_level)
    count = draw_count(draws, len(ids), 4e6, 2 * FEWEST_DRAWS, 4000)
    count = affordable(spec, datasets[0], draws, count, FEWEST_DRAWS if spec.multilevel else 2 * FEWEST_DRAWS)
    frames = [values for _, values in thinned(fit.unscaled, count * fit.frames)]
    efficiency = _efficiency(fit, len(frames[0]))
    each = [validation.by_unit(spec, *frame, TOLERANCE, efficiency) for frame in zip(frames, datasets, strict=True)]
    found = pooled_loo(np.array(each), ids, "cluster" if spec.multilevel else "row", len(frames[0]))
    return replace(found, se=validation.standard_error(fit, found.pointwise["elpd"].to_numpy()), by_psu=True)


def _from_log_lik(fit: Fitted, draws: int | None) -> Loo:
    """An edited likelihood is known only by what its program computes."""
    if (log_lik := fit.posterior.added.get("log_lik")) is None or log_lik[0, 0].size < 2:
        advice = "Add a vector log_lik to its generated quantities, with the log density of each row."
        refuse(Change.LIKELIHOOD, "Cross-validation", advice)
    if not np.isfinite(log_lik).all():
        raise SemstanError("The edited program's log_lik is not finite everywhere. Give each element a value.")
    frames = log_lik.reshape(fit.frames, fit.n_draws // fit.frames, -1)
    available, size = frames.shape[1:]
    count = enough(min(draw_count(draws, 1, 4000, 1, 4000), available), FEWEST_DRAWS, "Cross-validation")
    efficiency = _efficiency(fit, count)
    figures = [_smoothed(own[evenly_spaced(available, count)].T, efficiency, 1e-10) for own in frames]
    each = np.array([np.column_stack([*own, np.zeros(size)]) for own in figures])
    spec, dataset = fit.spec, fit.datasets[0]
    # Programs sort their rows by group and missingness, and one with sampled latents predicts a row given its own.
    # The conditional program may have been given to a model of the marginal form.
    is_marginal = fit.options.form == "marginal" and not fit.posterior.latents
    integrated = not spec.latent_nodes or (is_marginal and not why_not_linear(spec))
    if integrated and size == len(dataset) and dataset.sample.complete and not spec.groups and not spec.multilevel:
        return pooled_loo(each, dataset.index, "row", count)
    return pooled_loo(each, pd.RangeIndex(1, size + 1), OBSERVATION, count)


def _efficiency(fit: Fitted, count: int) -> float:
    return min(float(np.nanmedian(fit.with_added.convergence().ess_bulk)) / (count * fit.frames), 1.0)


def _by_unit(fit: Fitted, values: Floats, dataset: Dataset, level: int, count: int, regress: bool) -> Floats:
    """One frame's figures for `pooled_loo`: by importance sampling with `count` draws, of what regression leaves."""
    spec = fit.spec
    # ArviZ smooths one unit at a time, and in a large sample few are influential enough to need it.
    even = EVEN if len(dataset.unit_ids(level)) > MANY_UNITS else 1e-10
    dataset, original = _distinct(spec, dataset, level)
    unit, copies = dataset.unit(level), np.bincount(original)
    found, left = np.full((len(copies), 5), np.nan), np.ones(len(copies), dtype=bool)
    for rows in (rows for rows in split_rows(dataset.group) if regress and len(rows)):
        units, part = np.flatnonzero(np.bincount(unit[rows])), dataset.take(rows) if spec.groups else dataset
        if own := regressed(spec, values, part, level, copies[units], TOLERANCE, max(count, USUAL_DRAWS)):
            variance = _variance(own.p, len(values) * _efficiency(fit, len(values)))
            variance += own.variance / max(copies[units] @ own.slight, 1)
            for column, figure in {0: own.elpd, 1: own.p, 3: variance, 4: own.error}.items():
                found[units, column] = figure
            left[units] = ~own.slight
    rows, some = with_context(spec, dataset, left[unit]), values[evenly_spaced(len(values), count)]
    places, efficiency = np.unique(unit[rows]), _efficiency(fit, count)
    for batch, density, error in unit_densities(spec, some, dataset.take(rows), level, TOLERANCE) if len(rows) else ():
        if (kept := left[places[batch]]).any():
            figures = _smoothed(np.ascontiguousarray(density.T[kept]), efficiency, even)
            found[places[batch][kept]] = np.column_stack([*figures, error.mean(axis=0)[kept]])
    return found[original]


def _distinct(spec: Spec, dataset: Dataset, level: int) -> tuple[Dataset, Ints]:
    """Rows that are alike, as answers to a few items are, are worked out once. Returns each unit's place in those."""
    if spec.multilevel or not spec.families:
        return dataset, np.arange(len(dataset.unit_ids(level)))
    distinct, original = dataset.distinct_rows()
    return dataset.take(distinct), original


def _variance(p: Floats, effective_draws: float) -> Floats:
    """Each unit's share of elpd's Monte Carlo variance. A draw moves elpd by about a chi-square on the total p."""
    return 2 * p.clip(0) / effective_draws


def _smoothed(density: Floats, efficiency: float, even: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Each unit's elpd, p, Pareto k and `_variance`, from units × draws. Log weights within `even` aren't smoothed."""
    top = density.max(axis=1)
    relative = density - top[:, None]
    likelihood, uneven = np.exp(relative), relative.min(axis=1) < -even
    elpd, k = np.empty(len(density)), np.full(len(density), np.nan)
    elpd[~uneven] = -np.log((1 / likelihood[~uneven]).mean(axis=1))
    if uneven.any():
        log_weights, k[uneven] = array_stats.psislw(density[uneven], r_eff=efficiency)
        elpd[uneven] = np.log(np.exp(log_weights + relative[uneven]).sum(axis=1))
    p = np.log(likelihood.mean(axis=1)) - elpd
    return top + elpd, p, k, _variance(p, efficiency * density.shape[1])
