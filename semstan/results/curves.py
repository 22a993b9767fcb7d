"""Item characteristic curves and information, with posterior bands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.errors import SemstanError
from semstan.ir.families import Family, Response, WithLogits, predicting_values
from semstan.ir.grouping import grouped
from semstan.results.fitted import Fitted
from semstan.results.intervals import describe
from semstan.results.items import Item, items
from semstan.results.moderation import At
from semstan.results.predictor_values import numbers

THETA = np.linspace(-4, 4, 65)
MOST_DRAWS = 500
STEP = 1e-5  # of the linear predictor, in units of its scale, for a derivative

type Names = Sequence[str] | str | None
type Grid = Sequence[float] | None
type Curve = tuple[dict[str, object], Floats]


def item_curves(fit: Fitted, names: Names, factor: str | None, theta: Grid, prob: float, at: At = None) -> pd.DataFrame:
    grid, chosen = _chosen(fit, names, factor, theta, at)
    return _table((curve for item in chosen for curve in _curves(item, grid)), grid, prob)


def expected_scores(fit: Fitted, names: Names, factor: str | None, prob: float, at: At) -> pd.DataFrame:
    """One curve for each item and value of `at`. A category counts as its number, or else as 0, 1, 2, ..."""
    grid, chosen = _chosen(fit, names, factor, None, at)

    def curve(item: Item) -> Curve:
        if item.name in item.spec.nominal:
            raise SemstanError(f"{item.name} is nominal, so it has no expected score. See fit.item_curves(at=).")
        curves = np.array([draws for _, draws in _curves(item, grid)])
        if not item.family.ordinal:
            return item.key, curves[0]
        return item.key, np.tensordot(predicting_values(item.spec.categories[item.name]), curves, 1)

    return _table(map(curve, chosen), grid, prob)


def item_information(
    fit: Fitted, names: Names, factor: str | None, theta: Grid, prob: float, at: At = None
) -> pd.DataFrame:
    grid, chosen = _chosen(fit, names, factor, theta, at)
    return _table(((item.key, _information(item, grid)) for item in chosen), grid, prob)


def total_information(
    fit: Fitted, names: Names, factor: str | None, theta: Grid, prob: float, at: At = None
) -> pd.DataFrame:
    grid, chosen = _chosen(fit, names, factor, theta, at)
    tests = grouped(((item.group, item.factor, *item.shown.values()), item) for item in chosen)
    curves = (({**test[0].key, "item": None}, _together(test, grid)) for test in tests.values())
    return _table(curves, grid, prob).drop(columns="item")


def _chosen(fit: Fitted, names: Names, factor: str | None, theta: Grid, at: At) -> tuple[Floats, list[Item]]:
    grid = THETA if theta is None else numbers(theta, "theta")
    return grid, items(fit, factor, names, step=max(fit.n_draws // MOST_DRAWS, 1), at=at)


def _table(curves: Iterator[Curve], theta: Floats, prob: float) -> pd.DataFrame:
    frames = [
        pd.DataFrame({**key, "theta": theta}).join(describe(np.moveaxis(draws, 0, -1), prob)) for key, draws in curves
    ]
    return pd.concat(frames, ignore_index=True)


def _curves(item: Item, theta: Floats) -> Iterator[Curve]:
    """Each category's probability if the item has any; else its expected value, and that of 0 if it has a logit."""
    response, family = item.response(theta), item.family
    if item.name not in item.spec.categories:
        yield item.key | {"category": None}, family.expected(response)
        if item.logits:
            yield item.key | {"category": "0"}, np.exp(family.log_density(np.zeros(()), response))
        return
    for code, category in enumerate(item.spec.categories[item.name], 1):
        yield item.key | {"category": as_text(category)}, np.exp(family.log_density(np.array(code, float), response))


def _information(item: Item, theta: Floats) -> Floats:
    response = item.response(theta)
    if not response.scale.all():
        raise SemstanError(f"{item.name} has no residual variance, so its information is infinite. Leave it out.")
    if isinstance(item.family, WithLogits):
        own, *of_logits = (one.slope(theta) for one in item.by_predictor())
        return item.family.information_along(response, own, of_logits)
    return item.slope(theta) ** 2 * _about_predictor(item.family, response)


def _about_predictor(family: Family, response: Response) -> Floats:
    """Fisher information about the linear predictor."""
    if (by_formula := family.information(response)) is not None:
        return by_formula
    if family.ordinal:
        codes = range(1, response.thresholds.shape[-1] + 2)
        return np.stack([_weighted_score(family, np.array(code, float), response) for code in codes]).sum(axis=0)
    # A shift of the predictor shifts a continuous outcome, so one integral serves every theta. sinh reaches the tails.
    nodes, width = np.linspace(-8, 8, 161, retstep=True)
    nodes, centred = nodes[:, None, None], replace(response, predictor=np.zeros_like(response.scale))
    weights = width * np.cosh(nodes) * response.scale
    return (weights * _weighted_score(family, np.sinh(nodes) * response.scale, centred)).sum(axis=0)


def _weighted_score(family: Family, y: Floats, response: Response) -> Floats:
    """The density of y times the squared derivative of its logarithm."""
    step = STEP * response.scale
    low, high = (family.log_density(y, replace(response, predictor=response.predictor + way)) for way in (-step, step))
    return np.exp((low + high) / 2) * ((high - low) / (2 * step)) ** 2


def _together(test: list[Item], theta: Floats) -> Floats:
    """Information adds up over items, except that those with correlated residuals count as one block."""
    nodes = [item.equation.node for item in test]
    linked = [item for item in test if any(other in nodes for other in item.equation.covariances)]
    total = sum((_information(item, theta) for item in test if not any(item is each for each in linked)), np.zeros(1))
    if not linked:
        return total
    if others := [item.name for item in linked if item.name in item.spec.families]:
        raise SemstanError(
            f"Test information needs locally independent items, but the residuals of {', '.join(others)} covary. "
            "Choose items that don't with items=."
        )
    values = linked[0].values
    residual = np.zeros((*values.shape[:-1], len(linked), len(linked)))
    for i, item in enumerate(linked):
        for j, other in enumerate(linked):
            if (row := item.equation.residual_row(other.equation.node)) is not None:
                residual[..., i, j] = values[..., row]
    slopes = np.stack([item.slope(theta) for item in linked], axis=-1)
    return total + np.vecdot(slopes, (np.linalg.inv(residual) @ slopes[..., None])[..., 0])
