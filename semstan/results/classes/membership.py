"""The classes' sizes, each unit's probabilities, how well those tell the classes apart, and what predicts them."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, whole
from semstan.ir.expressions import special
from semstan.ir.grouping import grouped
from semstan.ir.table import Spec
from semstan.numerics import classes
from semstan.numerics.batches import chunks
from semstan.numerics.row_classes import are_inside_clusters
from semstan.results.checks.draws import affordable, balanced, draw_count, require_posterior, require_rows, thinned
from semstan.results.checks.new_rows import new_rows, refuse_incomplete_predictors
from semstan.results.checks.units import batches
from semstan.results.classes.inside_clusters import averaged_inside_clusters
from semstan.results.fitted import Fitted
from semstan.results.intervals import labelled
from semstan.results.quantities import place

CELLS = 5e6  # draws × classes × units
FEWEST_DRAWS, MOST_DRAWS = 10, 1000  # for a mean over draws; so few only where many units pin the parameters down
FEWEST_FOR_INTERVALS = 200
SIZE_CELLS = 5e7  # the same for membership's logits, which are much cheaper than densities

_KEPT: WeakKeyDictionary[Fitted, Floats] = WeakKeyDictionary()


def require_classes(fit: Fitted, what: str) -> None:
    if fit.spec.classes == 1:
        raise SemstanError(f"This model has no latent classes, which are needed for {what}. Give classes=2 or more.")


def unit_weights(spec: Spec, dataset: Dataset) -> Floats:
    """Groups × the units that have a class: a unit's sampling weight in its own group, and 0 in the others."""
    own = dataset.group[dataset.unit_rows(spec.class_level)] == np.arange(spec.n_user_groups)[:, None]
    weights = dataset.unit_weights(spec.class_level)
    return own * (1.0 if weights is None else weights)


def size_draws(fit: Fitted) -> Floats:
    """Draws × cells: the mean of the units' probabilities given their covariates, in each group."""
    spec, found = fit.spec, []
    if not any(spec.is_membership(row) and row.is_coefficient for row in spec.rows):
        blank = fit.datasets_or_blank[0]
        one_each = blank.take(np.unique(blank.group, return_index=True)[1])
        frames = [(one_each, fit.posterior.values.reshape(fit.n_draws, -1))]
    else:
        require_rows(fit, "the sizes of classes that have predictors")
        count = draw_count(None, len(fit.datasets[0]) * spec.classes, SIZE_CELLS, FEWEST_FOR_INTERVALS, fit.n_draws)
        frames = thinned(fit, count)
    for dataset, values in frames:
        weights = unit_weights(spec, dataset)
        shares = weights / weights.sum(axis=1, keepdims=True)
        for draws in chunks(len(values), weights.shape[1] * spec.classes):
            found.append(shares @ np.exp(classes.log_membership(spec, values[draws], dataset)).mT)
    return np.concatenate(found).reshape(-1, spec.n_groups)


def class_sizes(fit: Fitted, prob: float) -> pd.DataFrame:
    require_classes(fit, "class sizes")
    keys = [class_place(fit.spec, cell) for cell in range(fit.spec.n_groups)]
    return labelled(keys, list(size_draws(fit).T), prob, list(keys[0]))


def class_place(spec: Spec, cell: int) -> dict[str, object]:
    return {key: value for key, value in place(spec, cell, spec.class_level).items() if key != "level"}


def mean_probabilities(fit: Fitted) -> Floats:
    """Classes × the fitted units, averaged over the draws. Summaries and tables ask for them several times."""
    if fit not in _KEPT:
        _KEPT[fit] = _averaged(fit, None, None)
    return _KEPT[fit]


def _averaged(fit: Fitted, new: Dataset | None, draws: int | None) -> Floats:
    require_classes(fit, "class probabilities")
    require_posterior(fit, "a class probability")
    if are_inside_clusters(fit.spec):
        return averaged_inside_clusters(fit, new, draws)
    spec, first = fit.spec, fit.datasets[0] if new is None else new
    units = len(first.unit_ids(spec.class_level))
    count = draw_count(draws, units * spec.classes, CELLS, FEWEST_DRAWS, MOST_DRAWS)
    found = np.zeros((spec.classes, units))
    for dataset, values in balanced(fit, affordable(spec, first, draws, count, FEWEST_DRAWS)):
        own = dataset if new is None else new
        for rows, _, part in batches(spec, own, 0, len(values) * spec.classes):
            places = np.unique(own.unit(spec.class_level)[rows])
            found[:, places] += classes.class_probabilities(spec, values, part).mean(axis=0)
    return found / fit.frames


def class_probabilities(fit: Fitted, data: Any, draws: int | None) -> pd.DataFrame:
    """`class_1`, `class_2`, ... and the `likeliest`, on the data's index or on the clusters' ids."""
    require_classes(fit, "class probabilities")
    require_posterior(fit, "a class probability")
    new = None if data is None else new_rows(fit, data)
    if new is not None:
        refuse_incomplete_predictors(fit.spec, new, "A class probability", discrete_only=True)
    found = mean_probabilities(fit) if new is None and draws is None else _averaged(fit, new, draws)
    ids = (fit.datasets[0] if new is None else new).unit_ids(fit.spec.class_level)
    return pd.DataFrame(found.T, ids, _columns(fit.spec)).assign(likeliest=found.argmax(axis=0) + 1)


def _columns(spec: Spec) -> list[str]:
    return [f"class_{number}" for number in range(1, spec.classes + 1)]


def entropy(fit: Fitted) -> float:
    """1 less the mean entropy of the units' probabilities, over that of equal ones."""
    each = special().entr(mean_probabilities(fit)).sum(axis=0)
    weights = unit_weights(fit.spec, fit.datasets[0]).sum(axis=0)
    return float(1 - np.average(each, weights=weights) / np.log(fit.spec.classes))


def classification(fit: Fitted) -> pd.DataFrame:
    """For the units whose `likeliest` class is each in turn: their `count`, and their mean probability of each."""
    spec, found = fit.spec, mean_probabilities(fit)
    likeliest, lines = found.argmax(axis=0), []
    for group, weights in enumerate(unit_weights(spec, fit.datasets[0])):
        for number in range(spec.classes):
            own = weights * (likeliest == number)
            means = found @ own / own.sum() if own.any() else np.full(spec.classes, np.nan)
            key = {name: value for name, value in class_place(spec, spec.cell(group, 0)).items() if name == "group"}
            key |= {"likeliest": number + 1, "count": np.count_nonzero(own)}
            lines.append(key | dict(zip(_columns(spec), means, strict=True)))
    return pd.DataFrame(lines)


def has_predictors(spec: Spec) -> bool:
    return bool(_slopes(spec))


def _slopes(spec: Spec) -> dict[tuple[int, str], list[int]]:
    """The rows of each predictor of membership, by group."""
    rows = ((index, row) for index, row in enumerate(spec.rows) if spec.is_membership(row) and row.op == "~")
    shown = ((index, row) for index, row in rows if not (row.hidden or row.knots or row.is_zero))
    return grouped(((spec.group_of(row.group), row.rhs), index) for index, row in shown)


def class_odds(fit: Fitted, reference: int, prob: float) -> pd.DataFrame:
    """The factor by which one more unit of a `predictor` multiplies the odds of a class `against` the reference."""
    require_classes(fit, "odds ratios of membership")
    spec, values = fit.spec, fit.posterior.values
    if whole("reference", reference) > spec.classes:
        raise SemstanError(f"reference must be one of the classes, 1 to {spec.classes}, not {reference}.")
    if not has_predictors(spec):
        raise SemstanError("Nothing predicts membership in this model. Add a line such as class ~ age.")
    keys, draws = [], []
    for (group, predictor), rows in _slopes(spec).items():
        slopes = np.zeros((spec.classes, *values.shape[:-1]))
        for index in rows:
            slopes[spec.class_of(spec.rows[index].group)] = values[..., index]
        for number in (number for number in range(spec.classes) if number != reference - 1):
            keys.append({"predictor": predictor} | class_place(spec, spec.cell(group, number)) | {"against": reference})
            draws.append(np.exp(slopes[number] - slopes[reference - 1]))
    return labelled(keys, draws, prob, list(keys[0]))
