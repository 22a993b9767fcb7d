"""The posterior of each unit's variables given its data, at given parameter values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec
from semstan.numerics.blocks import blocks
from semstan.numerics.features import feature_draws, feature_moments
from semstan.numerics.integrand import integrands
from semstan.numerics.regression import Regression
from semstan.numerics.structure import structure, unit_rows
from semstan.numerics.triangular import apply


@dataclass(frozen=True)
class LatentPosterior:
    """One level's asked variables. Arrays are (..., units, nodes): rows within, clusters between."""

    nodes: tuple[Node, ...]
    mean: Floats
    variance: Floats
    cov: Floats | None
    draw: Floats | None


def latent_posterior(
    spec: Spec,
    values: Floats,
    dataset: Dataset,
    nodes: Iterable[Node] | None = None,
    rng: np.random.Generator | None = None,
    covariances: bool = True,
    tolerance: float = 1e-5,
) -> dict[int, LatentPosterior]:
    """The posterior by level, with one draw that is joint over both levels if there is an `rng`.

    Any modelled variable may be asked for; the default is the latents and the outcomes' between parts. A normal
    outcome (or its within part) is exact where it is observed and predicted where it is missing. A non-normal outcome
    stands for its linear predictor, or for its latent response if it is a probit item that predicts or covaries, less
    any between part. `tolerance` is that of the likelihood; a mean over many draws can do with 1e-2.
    """
    model = structure(spec)
    nodes = [node for node in model.system if _is_latent(spec, node)] if nodes is None else list(nodes)
    asked = {level: own for level in (1, 2) if (own := tuple(node for node in nodes if node.level == level))}
    flat = values.reshape(-1, values.shape[-1])
    found: dict[int, dict[str, Floats]] = {level: {} for level in asked}
    for units in blocks(spec, dataset):
        for draws, integrand in integrands(units, flat, asked, tolerance):
            moments = feature_moments(integrand)
            drawn = feature_draws(integrand, rng) if rng else {}
            for regression in filter(None, (integrand.regression, integrand.regression.members)):
                level = regression.units.level
                if level not in asked:
                    continue
                arrays = _moments(regression, *moments[level], covariances)
                if rng:
                    arrays["draw"] = _draw(regression, drawn[level], rng)
                for name, array in arrays.items():
                    if name not in found[level]:
                        found[level][name] = np.empty((len(flat), len(unit_rows(dataset, level)), *array.shape[2:]))
                    found[level][name][draws, regression.units.places] = array
    return {level: _posterior(asked[level], arrays, values.shape[:-1]) for level, arrays in found.items()}


def _is_latent(spec: Spec, node: Node) -> bool:
    return spec.is_latent(node) or (node.level == 2 and spec.is_split(node.name))


def _posterior(nodes: tuple[Node, ...], arrays: Mapping[str, Floats], draws: tuple[int, ...]) -> LatentPosterior:
    shaped = {name: array.reshape(*draws, *array.shape[1:]) for name, array in arrays.items()}
    return LatentPosterior(nodes, shaped["mean"], shaped["variance"], shaped.get("cov"), shaped.get("draw"))


def _by_unit(regression: Regression, array: Floats) -> Floats:
    """From (..., draws, patterns) to an array that broadcasts against (..., draws, units)."""
    return array if array.shape[-1] == 1 else array[..., regression.units.holes.pattern]


def _weights(regression: Regression) -> Floats:
    """Of each feature in each asked variable."""
    spelled = len(regression.spelled)
    return _by_unit(regression, np.concatenate([regression.shift[spelled:], regression.root[spelled:]], axis=1))


def _given(regression: Regression, features: Floats) -> Floats:
    moved = np.einsum("af...,f...->a...", _weights(regression), features)
    return np.moveaxis(regression.mean[len(regression.spelled) :] + moved, 0, -1)


def _moments(regression: Regression, mean: Floats, cov: Floats, covariances: bool) -> dict[str, Floats]:
    weights = _weights(regression)
    shared = np.einsum("af...,fg...->ag...", weights, cov)
    rest = _by_unit(regression, np.moveaxis(np.diagonal(regression.rest), -1, 0))
    variance = np.moveaxis((shared * weights).sum(axis=1) + rest, 0, -1).clip(0)
    found = {"mean": _given(regression, mean), "variance": variance}
    if covariances:
        full = np.einsum("ag...,bg...->ab...", shared, weights) + _by_unit(regression, regression.rest)
        found["cov"] = full.transpose(2, 3, 0, 1)
    return found


def _draw(regression: Regression, features: Floats, rng: np.random.Generator) -> Floats:
    mean = _given(regression, features)
    noise = rng.standard_normal((mean.shape[-1], *mean.shape[:-1]))
    return mean + np.moveaxis(apply(_by_unit(regression, regression.rest_root), noise), 0, -1)
