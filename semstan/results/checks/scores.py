"""Factor scores, cluster effects and random slopes: each unit's posterior, averaged over the parameters' draws."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, whole
from semstan.inference.posterior import Change
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.class_latents import latent_draws, latent_moments
from semstan.numerics.levels.hierarchy import is_normal
from semstan.numerics.series.form import is_series
from semstan.results.checks.draws import (
    affordable,
    balanced,
    draw_count,
    evenly_spaced,
    generator,
    require_posterior,
    require_rows,
)
from semstan.results.checks.new_rows import frame_of, new_rows, refuse_incomplete_predictors
from semstan.results.checks.smoothing import series_scores
from semstan.results.checks.units import batches, level_number, own_outcomes, with_context
from semstan.results.edits import has_changed, refuse
from semstan.results.fitted import Fitted

TOLERANCE = 1e-2  # errors of either sign cancel over the draws
MANY_UNITS = 5000
FEWEST_DRAWS, FEWEST_OF_MANY = 24, 8  # the more units, the less the parameters' uncertainty adds to that of a score
AMPLE_DRAWS = 100
UNCERTAIN = 0.05  # the parameters' share of a score's variance, above which a few draws leave its SD off by over 1%


def scores(
    fit: Fitted, data: Any, level: str | int | None, plausible: int, draws: int | None, seed: int | None
) -> pd.DataFrame:
    """For each latent `f` its posterior mean `f`, its SD `f_sd`, and plausible values `f_pv1`, `f_pv2`, ...

    The "within" `level` is on the data's index. A level of clusters is on their ids, and has random coefficients
    and the outcomes' cluster effects too. With one seed, the levels' plausible values are joint draws.
    `attrs["monte_carlo_error"]` is the typical error of a mean, as a share of its SD, and errs high.
    """
    require_posterior(fit, "a score")
    spec, rng, plausible = fit.spec, generator(fit, seed), whole("plausible", plausible, 0)
    nodes = _latents(spec)
    number = _level(fit, nodes, level)
    own = [node for node in nodes if node.level == number]
    if has_changed(fit.posterior, Change.LIKELIHOOD):
        return _from_sampled(fit, own, data, plausible)
    if data is None and is_series(spec):
        (mean, variance, error), drawn = series_scores(fit, nodes, number, plausible, draws, rng)
        table = _frame(own, fit.datasets[0], mean.T, np.sqrt(variance.T), drawn)
        table.attrs["monte_carlo_error"] = float(np.sqrt((error / variance.clip(1e-300)).mean(axis=1).max()))
        return table
    if data is None and _are_sampled(fit, own):
        return _from_sampled(fit, own, data, plausible)
    if data is None:
        require_rows(fit, "scores without new data")
        datasets = fit.datasets
    else:
        datasets = (new_rows(fit, data),) * fit.frames
        refuse_incomplete_predictors(spec, datasets[0], "Scoring", discrete_only=True)
        if lacking := [name for name in own_outcomes(spec) if np.isnan(datasets[0].column(name)).all()]:
            warnings.warn(f"The new data have no values of {', '.join(lacking)}; the scores do without.", stacklevel=3)
    units = len(datasets[0].unit_ids(spec.top_level))
    fewest = FEWEST_OF_MANY if units >= MANY_UNITS else FEWEST_DRAWS
    count = draw_count(draws, units, 1e5, fewest, 1000)
    count = affordable(spec, datasets[0], draws, count, fewest, passes=2, scored=number == ROW_LEVEL)
    found = _averaged(fit, datasets, own, count)
    if draws is None and count < AMPLE_DRAWS:
        _refine_uncertain(fit, datasets, own, count, found)
    mean, variance, _, error = found
    table = _frame(own, datasets[0], mean, np.sqrt(variance), _plausible(fit, datasets, nodes, number, plausible, rng))
    table.attrs["monte_carlo_error"] = float(np.sqrt(error.mean(axis=0).max()))
    return table


def _averaged(fit: Fitted, datasets: Sequence[Dataset], nodes: list[Node], count: int) -> Floats:
    """The mean, the variance, the parameters' share of that, and the mean's Monte Carlo share: 4 × units × nodes."""
    frames = [(dataset, values) for dataset, (_, values) in zip(datasets, balanced(fit, count), strict=True)]
    means, within, between = np.stack([_moments(fit.spec, values, one, nodes) for one, values in frames], axis=1)
    variance = (within + between).mean(axis=0) + means.var(axis=0)
    share = between.mean(axis=0) / variance.clip(1e-300)
    return np.array([means.mean(axis=0), variance, share, share / sum(len(values) for _, values in frames)])


def _refine_uncertain(fit: Fitted, datasets: Sequence[Dataset], nodes: list[Node], count: int, found: Floats) -> None:
    """Units of a small group or a rare category owe much to uncertain parameters. They get more draws, in place."""
    unit = datasets[0].unit(nodes[0].level)
    rows = with_context(fit.spec, datasets[0], (found[2] > UNCERTAIN).any(axis=1)[unit])
    if len(rows) and (more := min(count * len(unit) // (2 * len(rows)), 4 * AMPLE_DRAWS)) >= 2 * count:
        found[:, np.unique(unit[rows])] = _averaged(fit, [dataset.take(rows) for dataset in datasets], nodes, more)


def _are_sampled(fit: Fitted, nodes: list[Node]) -> bool:
    """Whether the fit keeps the draws of latents that have no exact posterior given the parameters."""
    is_kept = len(fit.spec.levels) > 2 and all(node in fit.posterior.latents for node in nodes)
    return is_kept and not is_normal(fit.spec, fit.datasets[0])


def _from_sampled(fit: Fitted, nodes: list[Node], data: Any, plausible: int) -> pd.DataFrame:
    """From the latents' own draws, which are all that an edited likelihood has."""
    if data is not None:
        refuse(Change.LIKELIHOOD, "Scoring new data")
    if not (sampled := [node for node in nodes if node in fit.posterior.latents]):
        advice = 'Edit the program of form="conditional", and keep its latent variables: their draws give the scores.'
        refuse(Change.LIKELIHOOD, "fit.scores()", advice)
    draws = np.stack([fit.posterior.latents[node].reshape(fit.n_draws, -1) for node in sampled], axis=-1)
    drawn = list(draws[evenly_spaced(len(draws), plausible)])
    table = _frame(sampled, fit.datasets[0], draws.mean(axis=0), draws.std(axis=0), drawn)
    table.attrs["monte_carlo_error"] = float(np.nanmin(fit.convergence().ess_bulk) ** -0.5)
    return table


def _frame(nodes: list[Node], dataset: Dataset, mean: Floats, sd: Floats, drawn: list[Floats]) -> pd.DataFrame:
    figures = {"": mean, "_sd": sd} | {f"_pv{place}": draw for place, draw in enumerate(drawn, 1)}
    columns = [(node.name + end, array[:, k]) for end, array in figures.items() for k, node in enumerate(nodes)]
    return frame_of(columns, dataset.unit_ids(nodes[0].level))


def _latents(spec: Spec) -> list[Node]:
    nodes = *spec.latent_nodes, *(part for name in spec.observed for part in spec.parts(name)[1:])
    hidden = hidden_variables(spec)
    return [node for node in nodes if node.name not in hidden and node != spec.membership]


def _level(fit: Fitted, nodes: list[Node], level: str | int | None) -> int:
    spec = fit.spec
    if not nodes:
        advice = "classes use fit.class_probabilities()" if spec.classes > 1 else "outcomes use fit.predict(data)"
        advice = "missing and skipped occasions use fit.states()" if spec.has_lags else advice
        raise SemstanError(f"This model has no latent variables to score. For its {advice}.")
    if level is None:
        return nodes[0].level
    names = {node.level: spec.level_name(node.level) for node in nodes}
    if (number := level_number(fit, level)) is not None and number in names:
        return number
    choices = " or ".join(f'"{name}"' for name in names.values())
    raise SemstanError(f"This model has no latent variables at the {level} level: level must be {choices}.")


def _moments(spec: Spec, values: Floats, dataset: Dataset, nodes: list[Node]) -> Floats:
    """The mean, the variance given a draw, and that between draws: 3 × units × nodes."""
    level = nodes[0].level
    found = np.empty((3, len(dataset.unit_ids(level)), len(nodes)))
    numbers = len(values) * len(nodes) * spec.classes
    unit = dataset.unit(level)
    for rows, _, part in batches(spec, dataset, numbers / np.bincount(unit)[unit]):
        mean, variance = latent_moments(spec, values, part, nodes, TOLERANCE)
        figures = mean.mean(axis=0), variance.mean(axis=0), mean.var(axis=0)
        found[:, rows if level == ROW_LEVEL else np.unique(unit[rows])] = figures
    return found


def _plausible(
    fit: Fitted, datasets: Sequence[Dataset], nodes: list[Node], level: int, count: int, rng: np.random.Generator
) -> list[Floats]:
    """Plausible values, each at another draw of the parameters; imputed frames take turns."""
    found: dict[int, Floats] = {}
    for frame, values in enumerate(np.split(fit.posterior.values.reshape(-1, len(fit.spec.rows)), fit.frames)):
        if turns := range(frame, count, fit.frames):
            chosen = values[evenly_spaced(len(values), len(turns))]
            drawn = latent_draws(fit.spec, chosen, datasets[frame], nodes, rng, TOLERANCE**2)
            own = np.stack([drawn[node] for node in nodes if node.level == level], axis=-1)
            found.update(zip(turns, own, strict=True))
    return [found[turn] for turn in range(count)]
