"""Predictions of continuous outcomes that need no simulation, and the check that they don't."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.latents import latent_posterior
from semstan.numerics.levels.latents import LevelsRequest
from semstan.results.checks.units import batches

TOLERANCE = 1e-2
NEWTON_STEPS = 12
ENDINGS = "", "_sd", "_lower", "_upper"
MOST_ERROR = 0.1  # of an interval's ends, in predictive SDs: half of what 200 simulated values leave in a 95% interval

type Found = Iterator[tuple[Ints, str, Iterable[tuple[str, Floats]]]]  # rows, an outcome, and its figures by ending
type Columns = dict[tuple[str, str], Floats]  # by outcome and ending


def gathered(found: Found, count: int) -> Columns:
    columns: Columns = {}
    for rows, name, figures in found:
        for end, figure in figures:
            columns.setdefault((name, end), np.empty(count))[rows] = figure
    return columns


def normal_predictions(spec: Spec, values: Floats, new: Dataset, names: list[str], ends: tuple[float, float]) -> Found:
    """A mixture over the draws of normals with the predictive means and variances, as is exact in a linear model."""
    for rows, _, part in batches(spec, new, len(values) * len(names)):
        each = latent_posterior(
            spec, values, part, [Node(name) for name in names], covariances=False, tolerance=TOLERANCE
        )[ROW_LEVEL]
        for place, name in enumerate(names):
            yield rows, name, _figures(spec, part, name, each.mean[..., place], each.variance[..., place], ends)


def level_predictions(
    spec: Spec, frames: list[tuple[Dataset, Floats]], count: int, names: list[str], ends: tuple[float, float]
) -> Found:
    """The same with any levels, for the first `count` rows of each frame. The others only inform their clusters."""
    asked = grouped((node.level, node) for node in map(spec.node, names))
    each = [LevelsRequest(spec, asked, TOLERANCE, whole=True).of(values, dataset, count) for dataset, values in frames]
    new = frames[0][0].take(rows := np.arange(count))
    for node in map(spec.node, names):
        at = slice(None), new.unit(node.level), asked[node.level].index(node)
        mean, variance = (np.concatenate([own[node.level][kind][at] for own in each]) for kind in ("mean", "variance"))
        yield rows, node.name, _figures(spec, new, node.name, mean, variance, ends)


def _figures(
    spec: Spec, new: Dataset, name: str, means: Floats, variances: Floats, ends: tuple[float, float]
) -> Iterator[tuple[str, Floats]]:
    given, absent = new.column(name), np.isin(new.group, [group for group, own in spec.absent if own == name])
    figures = _mixture(means, np.sqrt(variances).clip(1e-150), ends)
    return zip(ENDINGS, np.where(np.isnan(given) & ~absent, figures, [given, 0 * given, given, given]), strict=True)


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


def is_close(normal: Columns, simulated: Columns, draws: int, ends: tuple[float, float]) -> bool:
    """Whether the intervals' ends differ, in root mean square, by little more than the simulation's own noise."""
    noise = 2 * np.pi * ends[0] * ends[1] * np.exp(ndtri(ends[0]) ** 2) / draws  # a normal sample quantile's variance
    intervals = ((name, end) for name, end in normal if end in ENDINGS[2:])
    gaps = [(simulated[key] - normal[key]) / normal[key[0], "_sd"].clip(1e-150) for key in intervals]
    return bool(np.square(np.nan_to_num(gaps)).mean(axis=1).max() < noise + MOST_ERROR**2)
