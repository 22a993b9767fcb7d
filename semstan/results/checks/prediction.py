"""The posterior predictive distribution of new rows' missing outcomes, given their observed values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.column import as_text
from semstan.data.completions import categorical_columns
from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes, split_rows
from semstan.errors import SemstanError
from semstan.ir.table import BETWEEN, Spec
from semstan.numerics.levels.hierarchy import is_normal
from semstan.numerics.series.likelihood import require_filter
from semstan.planning.structure import structures_of
from semstan.results.checks.draws import (
    affordable,
    balanced,
    draw_count,
    evenly_spaced,
    generator,
    require_posterior,
    thinned,
)
from semstan.results.checks.linear import why_not_constant, why_not_linear
from semstan.results.checks.new_rows import (
    frame_of,
    incomplete_predictors,
    new_levels,
    new_rows,
    with_categories,
    with_fitted,
)
from semstan.results.checks.normal_prediction import (
    ENDINGS,
    Found,
    gathered,
    is_close,
    level_predictions,
    normal_predictions,
)
from semstan.results.checks.predictive_draws import Layers, known_layers, predicted_codes, predictive_draws
from semstan.results.checks.units import batches, chosen_outcomes, is_one_series
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails

FEWEST_NORMAL = 10  # draws, where each gives a whole distribution
FEWEST_LEVELS = 24  # the same with many levels, whose few outer units leave the parameters less certain
FEWEST_SIMULATED = 200  # draws, for the ends of an interval
MANY_ROWS, CHECKED_ROWS = 5000, 500  # from so many on, a check of normality on some is well worth its cost


def predict(
    fit: Fitted,
    data: Any,
    outcomes: list[str] | None,
    clusters: str | Mapping[Any, str],
    prob: float,
    draws: int | None,
    seed: int | None,
) -> pd.DataFrame:
    """The predictive mean `y`, `y_sd`, `y_lower` and `y_upper`; for an ordinal item the likeliest category `u`, and
    each category's probability, such as `u_p_2`. An outcome with a logit of zero also has `y_p_0`.

    By default whatever `data` lack is predicted, and a value that they have stands. Named `outcomes` are predicted
    as if they were missing. A cluster that the fit knows adds what its fitted rows say, unless `clusters="new"`,
    or for some levels only, `clusters={"class": "new"}`.
    """
    require_posterior(fit, "a prediction")
    spec, rng, ends, unknown = fit.spec, generator(fit, seed), tails(prob), new_levels(fit, clusters)
    names, new = _without(spec, new_rows(fit, data, BETWEEN in unknown), outcomes)
    integrated = spec.families or any(structure.products for structure in structures_of(spec))
    joined = [new] * fit.frames
    if unknown != set(spec.cluster_levels) or (is_one_series(spec) and clusters != "new"):
        joined = [with_fitted(spec, new, fitted, [] if outcomes is None else names, unknown) for fitted in fit.datasets]
    require_filter(spec, "Predicting other rows", "See fit.states() and fit.forecast().")
    if _goes_by_levels(spec, new) and all(is_normal(spec, whole) for whole in joined):
        count = affordable(
            spec, joined[0], draws, draw_count(draws, len(new), 1e6, FEWEST_LEVELS, 1000), FEWEST_LEVELS, passes=2
        )
        each = [values for _, values in balanced(fit, count)]
        found = level_predictions(spec, list(zip(joined, each, strict=True)), len(new), names, ends)
    elif why_not_linear(spec) or np.isnan(new.columns(categorical_columns(spec))).any():  # a mixture is not normal
        count = draw_count(draws, len(new), 1e5 if integrated else 5e5, FEWEST_SIMULATED, 4000)
        costly = joined[0] if len(spec.levels) > 2 or spec.has_lags else new
        frames = thinned(fit, affordable(spec, costly, draws, count, FEWEST_SIMULATED, passes=3, scored=True))
        each = [values for _, values in frames]
        if spec.multilevel or spec.has_lags:
            found = _simulated(spec, list(zip(joined, each, strict=True)), len(new), names, ends, rng)
        else:
            found = _of_independent_rows(fit, each, new, names, ends, rng, draws is None)
    else:
        frames = balanced(fit, draw_count(draws, min(len(new), len(fit.datasets[0])), 1e5, FEWEST_NORMAL, 1000))
        found = normal_predictions(spec, np.concatenate([values for _, values in frames]), new, names, ends)
    columns = gathered(found, len(new))
    for name, end in columns:
        if name in new.centres and end != "_sd":
            columns[name, end] = columns[name, end] + new.centres[name]
    shown = [
        (name + end, column if end else with_categories(spec, name, column)) for (name, end), column in columns.items()
    ]
    return frame_of(shown, new.index)


def _goes_by_levels(spec: Spec, new: Dataset) -> bool:
    """Whether a normal model's predictions are worked out level by level. Simulating few rows of two is cheap."""
    if len(spec.levels) != 2:
        return spec.multilevel
    return len(new) >= MANY_ROWS and not why_not_constant(spec)


def _of_independent_rows(
    fit: Fitted,
    frames: list[Floats],
    new: Dataset,
    names: list[str],
    ends: tuple[float, float],
    rng: np.random.Generator,
    may_be_normal: bool,
) -> Found:
    """With one level, rows are simulated only if they lack a value and are not shown to be predicted by normals."""
    spec, left = fit.spec, np.isnan(new.columns(names)).any(axis=1)
    given = np.flatnonzero(~left)
    for name in names if len(given) else ():
        yield given, name, _figures(spec, name, known_layers(spec, name, new.column(name)[None, given]), ends)
    may_be_normal &= spec.classes == 1
    if may_be_normal and not (spec.categorical or set(names) & set(spec.families) or incomplete_predictors(spec, new)):
        alike = split_rows(pattern_codes(np.isnan(new.values)) * spec.n_groups + new.group)
        for rows in (rows for rows in alike if len(rows) >= MANY_ROWS and left[rows[0]]):
            few = np.concatenate([values for _, values in balanced(fit, FEWEST_NORMAL)])
            if _is_normal(fit, few, new.take(rows[evenly_spaced(len(rows), CHECKED_ROWS)]), names, ends, rng):
                yield from _at_rows(rows, normal_predictions(spec, few, new.take(rows), names, ends))
                left[rows] = False
    if len(rows := np.flatnonzero(left)):
        rest = new.take(rows)
        yield from _at_rows(rows, _simulated(spec, [(rest, values) for values in frames], len(rest), names, ends, rng))


def _is_normal(
    fit: Fitted, few: Floats, rows: Dataset, names: list[str], ends: tuple[float, float], rng: np.random.Generator
) -> bool:
    """Whether normals at a `few` draws give these rows the intervals that a simulation does."""
    frames = [(rows, values) for _, values in thinned(fit, 2 * FEWEST_SIMULATED)]
    normal = gathered(normal_predictions(fit.spec, few, rows, names, ends), len(rows))
    simulated = gathered(_simulated(fit.spec, frames, len(rows), names, ends, rng), len(rows))
    return is_close(normal, simulated, sum(len(values) for _, values in frames), ends)


def _at_rows(rows: Ints, found: Found) -> Found:
    return ((rows[own], name, figures) for own, name, figures in found)


def _simulated(
    spec: Spec,
    frames: list[tuple[Dataset, Floats]],
    count: int,
    names: list[str],
    ends: tuple[float, float],
    rng: np.random.Generator,
) -> Found:
    """Predictions by simulation for the first `count` rows of each frame; the others only inform their clusters."""
    layers = spec.classes * sum(2 + len(predicted_codes(spec, name)) for name in names)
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


def figures_of(spec: Spec, name: str, drawn: Floats, ends: tuple[float, float]) -> Iterator[tuple[str, Floats]]:
    """A variable's columns in the table of predictions, by their endings, from draws × rows."""
    return _figures(spec, name, known_layers(spec, name, drawn), ends)


def _figures(spec: Spec, name: str, layers: Layers, ends: tuple[float, float]) -> Iterator[tuple[str, Floats]]:
    drawn, expected = layers[0], layers[1:].mean(axis=1)
    if name in spec.categories:
        yield "", np.where(np.isnan(expected[0]), np.nan, expected.argmax(axis=0) + 1)
        yield from zip((f"_p_{as_text(category)}" for category in spec.categories[name]), expected, strict=True)
        return
    quantiles = np.quantile(drawn, ends, axis=0, method="inverted_cdf")
    yield from zip(ENDINGS, (expected[0], (drawn - drawn[0]).std(axis=0), *quantiles), strict=True)
    yield from zip((f"_p_{code}" for code in predicted_codes(spec, name)), expected[1:], strict=True)
