"""The posterior predictive distribution of new rows' missing outcomes, given their observed values."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from semstan.arrays import Floats, Ints
from semstan.data.column import as_text
from semstan.data.completions import categorical_columns
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.families import Ordinal
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.equations import lookup, response_of
from semstan.numerics.latents import latent_posterior, plausible_values
from semstan.planning.structure import Structure, structure_of
from semstan.results.checks.draws import affordable, balanced, draw_count, generator, require_posterior, thinned
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.new_rows import (
    frame_of,
    incomplete_predictors,
    new_rows,
    refuse_incomplete_predictors,
    with_categories,
    with_fitted,
)
from semstan.results.checks.replicates import generated
from semstan.results.checks.units import batches, chosen_outcomes, own_outcomes
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails

TOLERANCE = 1e-2
NEWTON_STEPS = 12
FEWEST_SIMULATED = 200  # draws, for the ends of an interval
ENDINGS = "", "_sd", "_lower", "_upper"

# Layers × draws × rows: a drawn value, and then its expectation, or that of being in each category, with less noise.
type Layers = Floats
type Found = Iterator[tuple[Ints, str, Iterable[tuple[str, Floats]]]]  # rows, an outcome, and its figures by ending


def predict(
    fit: Fitted, data: Any, outcomes: list[str] | None, clusters: str, prob: float, draws: int | None, seed: int | None
) -> pd.DataFrame:
    """The predictive mean `y`, `y_sd`, `y_lower` and `y_upper`; for an ordinal item the likeliest category `u`, and
    each category's probability, such as `u_p_2`.

    By default whatever `data` lack is predicted, and a value that they have stands. Named `outcomes` are predicted
    as if they were missing. A cluster that the fit knows adds what its fitted rows say, unless `clusters="new"`.
    """
    require_posterior(fit, "a prediction")
    if clusters not in ("fitted", "new"):
        raise SemstanError(f'clusters must be "fitted" or "new", not {clusters!r}.')
    spec, rng, ends = fit.spec, generator(fit, seed), tails(prob)
    names, new = _without(spec, new_rows(fit, data), outcomes)
    integrated = spec.families or any(structure_of(spec, group).products for group in range(spec.n_groups))
    if why_not_linear(spec) or np.isnan(new.columns(categorical_columns(spec))).any():  # a mixture is not normal
        count = draw_count(draws, len(new), 1e5 if integrated else 5e5, FEWEST_SIMULATED, 4000)
        frames = thinned(fit, affordable(spec, new, draws, count, FEWEST_SIMULATED, passes=3, scored=True))
        if clusters == "new" or not spec.multilevel:
            joined = [(new, values) for _, values in frames]
        else:
            hidden = [] if outcomes is None else names
            joined = [(with_fitted(spec, new, fitted, hidden), values) for fitted, values in frames]
        found = _simulated(spec, joined, len(new), names, ends, rng)
    else:
        frames = balanced(fit, draw_count(draws, min(len(new), len(fit.datasets[0])), 1e5, 10, 1000))
        found = _normal(spec, np.concatenate([values for _, values in frames]), new, names, ends)
    columns: dict[tuple[str, str], Floats] = {}
    for rows, name, figures in found:
        for end, figure in figures:
            columns.setdefault((name, end), np.empty(len(new)))[rows] = figure
    shown = [
        (name + end, column if end else with_categories(spec, name, column)) for (name, end), column in columns.items()
    ]
    return frame_of(shown, new.index)


def _normal(spec: Spec, values: Floats, new: Dataset, names: list[str], ends: tuple[float, float]) -> Found:
    """In a linear model each draw predicts a normal distribution, so nothing has to be simulated."""
    for rows, _, part in batches(spec, new, len(values) * len(names)):
        each = latent_posterior(spec, values, part, [Node(name) for name in names], covariances=False)[ROW_LEVEL]
        for place, name in enumerate(names):
            given, absent = part.column(name), np.isin(part.group, [g for g, own in spec.absent if own == name])
            figures = _mixture(each.mean[..., place], np.sqrt(each.variance[..., place]).clip(1e-150), ends)
            figures = np.where(np.isnan(given) & ~absent, figures, [given, 0 * given, given, given])
            yield rows, name, zip(ENDINGS, figures, strict=True)


def _mixture(means: Floats, sds: Floats, ends: tuple[float, float]) -> Floats:
    """The mean, SD and quantiles of normals mixed along the first axis, the last by Newton's method."""
    mean, sd = means.mean(axis=0), np.sqrt(means.var(axis=0) + np.square(sds).mean(axis=0))
    found = [mean, sd]
    for share in ends:
        quantile = mean + sd * ndtri(share)
        for _ in range(NEWTON_STEPS):
            z = ((quantile - means) / sds).clip(-30, 30)
            density = (np.exp(-np.square(z) / 2) / sds).mean(axis=0) / np.sqrt(2 * np.pi)
            step = np.clip((ndtr(z).mean(axis=0) - share) / density.clip(1e-100), -sd / 2, sd / 2)
            quantile = quantile - step
            if (np.abs(step) < 0.01 * sd + 1e-12 * np.abs(mean)).all():
                break
        found.append(quantile)
    return np.array(found)


def _simulated(
    spec: Spec,
    frames: list[tuple[Dataset, Floats]],
    count: int,
    names: list[str],
    ends: tuple[float, float],
    rng: np.random.Generator,
) -> Found:
    """Predictions by simulation for the first `count` rows of each frame; the others only inform their clusters."""
    layers = sum(2 + len(_codes(spec, name)) for name in names)
    # The same batches serve every frame, since imputed frames have the same clusters.
    first, numbers = frames[0][0], sum(len(values) for _, values in frames) * layers
    for batch, _, _ in batches(spec, first, np.where(np.arange(len(first)) < count, numbers, 0.0)):
        rows, asked = np.sort(batch), int((batch < count).sum())
        each = [predictive_draws(spec, values, dataset.take(rows), asked, names, rng) for dataset, values in frames]
        for name in names:
            pooled = np.concatenate([frame[name] for frame in each], axis=1)
            yield rows[:asked], name, _figures(spec, name, pooled, ends)


def _without(spec: Spec, new: Dataset, outcomes: list[str] | None) -> tuple[list[str], Dataset]:
    names = chosen_outcomes(spec, outcomes)
    if outcomes is not None:
        return names, replace(new, values=np.where(np.isin(new.names, names), np.nan, new.values))
    if not (lacking := [name for name in names if np.isnan(new.column(name)).any()]):
        raise SemstanError(f'These rows lack no outcome. Name those to predict, as in outcomes=["{names[-1]}"].')
    return lacking, new


def predictive_draws(
    spec: Spec,
    values: Floats,
    whole: Dataset,
    count: int,
    names: list[str],
    rng: np.random.Generator,
    means: bool = True,
) -> dict[str, Layers]:
    """For the first `count` rows. Without `means`, a continuous outcome's drawn value stands for its expectation."""
    data = whole.take(np.arange(count))
    if incomplete_predictors(spec, whole) and np.isnan(whole.columns(own_outcomes(spec))).all():
        columns = generated(spec, values, whole, rng)
        return {name: _certain(spec, name, columns[name][:, :count]) for name in names}
    refuse_incomplete_predictors(spec, whole, "Predicting from other outcomes")
    nodes = [Node(name, number) for number, level in enumerate(spec.levels, 1) for name in names if name in level]
    if means and not all(spec.family(name).discrete for name in names):
        levels = latent_posterior(spec, values, whole, nodes, rng, covariances=False, tolerance=TOLERANCE, rows=count)
        both = {level: np.stack([np.asarray(own.draw), own.mean]) for level, own in levels.items()}
        layers = {node: both[node.level][..., levels[node.level].nodes.index(node)] for node in nodes}
    else:
        drawn = plausible_values(spec, values, whole, nodes, rng, TOLERANCE, count)
        layers = {node: np.stack([drawn[node]] * 2) for node in nodes}
    found = {name: _certain(spec, name, np.tile(data.column(name), (len(values), 1))) for name in names}
    for group in np.unique(data.group):
        model = structure_of(spec, int(group))
        for node in (node for node in model.outcomes if node.name in names):
            rows = np.flatnonzero((data.group == group) & np.isnan(data.column(node.name)))
            parts = [_on_rows(layers[part], part, data)[..., rows] for part in (node, *spec.parts_above(node))]
            found[node.name][..., rows] = _observed(spec, model, node, values, np.sum(parts, axis=0), rng)
    return found


def _certain(spec: Spec, name: str, values: Floats) -> Layers:
    shares = [np.where(np.isnan(values), np.nan, values == code) for code in _codes(spec, name)]
    return np.array([values, *(shares or [values])])


def _codes(spec: Spec, name: str) -> range:
    return range(1, len(spec.categories.get(name, ())) + 1)


def _on_rows(both: Layers, node: Node, data: Dataset) -> Layers:
    return both if node.is_row_level else both[..., data.unit(node.level)]


def _observed(
    spec: Spec, model: Structure, node: Node, values: Floats, whole: Layers, rng: np.random.Generator
) -> Layers:
    """An outcome's draws and expectations, from its normal value, latent response or linear predictor."""
    if node not in model.families:
        return whole
    family, response = model.families[node], response_of(model.system[node], lookup(values), whole[0])
    if node in model.latent_responses:
        return _certain(spec, node.name, Ordinal.category(whole[0], response.thresholds))
    shares = [np.exp(family.log_density(np.full(whole[0].shape, code), response)) for code in _codes(spec, node.name)]
    mean: Floats = np.exp(whole[0]) if family.counts else whole[1]  # on its own, or mypy takes minutes
    return np.array([family.draw(rng, response), *(shares or [mean])])


def _figures(spec: Spec, name: str, layers: Layers, ends: tuple[float, float]) -> Iterator[tuple[str, Floats]]:
    drawn, expected = layers[0], layers[1:].mean(axis=1)
    if name in spec.categories:
        yield "", np.where(np.isnan(expected[0]), np.nan, expected.argmax(axis=0) + 1)
        yield from zip((f"_p_{as_text(category)}" for category in spec.categories[name]), expected, strict=True)
        return
    quantiles = np.quantile(drawn, ends, axis=0, method="inverted_cdf")
    yield from zip(ENDINGS, (expected[0], (drawn - drawn[0]).std(axis=0), *quantiles), strict=True)
