"""The posterior of each unit's variables given its data, at given parameter values."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import categorical_columns, of_level
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.blocks import MANY_DRAWS, blocks
from semstan.numerics.completed import ByLevel, Completed
from semstan.numerics.components import SHARES, MeanAndCov, component_draws, component_moments
from semstan.numerics.integrand import Integrand, integrands
from semstan.numerics.regression import Regression
from semstan.numerics.triangular import apply
from semstan.planning.structure import structure_of

type Summaries = Iterator[tuple[Regression, str, Floats]]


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
    rows: int | None = None,
) -> dict[int, LatentPosterior]:
    """The posterior by level, with one draw that is joint over both levels if there is an `rng`.

    Any modelled variable may be asked for; the default is the latents and the outcomes' between parts. A normal
    outcome (or its within part) is exact where it is observed and predicted where it is missing. A non-normal outcome
    stands for its linear predictor, or for its latent response if it is a probit item that predicts or covaries, less
    any between part; a student_t outcome that predicts stands for its value. `tolerance` is that of the likelihood: a
    mean over many draws can do with 1e-2.

    With two levels, the within level may be asked for in just the first so many `rows`, if every cluster has one of
    them. The other rows then only inform their clusters.
    """

    def summaries(integrand: Integrand) -> Summaries:
        moments = component_moments(integrand)
        for regression in _asked_levels(integrand):
            for name, array in _moments(regression, *moments[regression.units.level], covariances).items():
                yield regression, name, array
        if SHARES in moments and integrand.regression.scored:
            yield integrand.regression.scored, "share", moments[SHARES][0][0]
        yield from _draws(integrand, rng, moments) if rng else ()

    asked = _asked(spec, nodes)
    found = _Request(spec, values, asked, summaries, tolerance).of(dataset, rng, rows)
    return {
        level: LatentPosterior(asked[level], own["mean"], own["variance"], own.get("cov"), own.get("draw"))
        for level, own in found.items()
    }


def plausible_values(
    spec: Spec,
    values: Floats,
    dataset: Dataset,
    nodes: Iterable[Node] | None,
    rng: np.random.Generator,
    tolerance: float = 1e-2,
) -> dict[Node, Floats]:
    """Only the joint draw of `latent_posterior`, each variable's as (..., units).

    The columns of the asked levels' categorical covariates come with it, their missing values drawn too.
    """
    asked = _asked(spec, nodes)
    found = _Request(spec, values, asked, lambda integrand: _draws(integrand, rng), tolerance).of(dataset, rng)
    drawn = {node: found[level]["draw"][..., place] for level in asked for place, node in enumerate(asked[level])}
    for level in asked:
        columns = enumerate(categorical_columns(spec, level))
        drawn |= {Node(name, level): found[level]["categories"][..., place] for place, name in columns}
    return drawn


def completion_probabilities(spec: Spec, values: Floats, completed: Completed, tolerance: float) -> dict[int, Floats]:
    """By level, the posterior probability of each row or cluster of `completed`: draws × units."""

    def summaries(integrand: Integrand) -> Summaries:
        assert integrand.regression.scored
        yield integrand.regression.scored, "share", component_moments(integrand)[SHARES][0][0]

    shares = completed.shares(spec, values, tolerance)
    found = {ROW_LEVEL: completed.on_rows(shares), completed.level: shares}
    if completed.original is not None:
        asked = _asked(spec, spec.logits(of_level(spec, ROW_LEVEL)[0])[:1])  # any, so that the rows are scored
        request = _Request(spec, values, asked, summaries, tolerance)
        found[ROW_LEVEL] *= request.collected(completed.dataset, None, completed.original)[ROW_LEVEL]["share"]
    return found


def _asked(spec: Spec, nodes: Iterable[Node] | None) -> dict[int, tuple[Node, ...]]:
    latents = (node for node in structure_of(spec).system if spec.is_latent(node) or spec.is_cluster_part(node))
    nodes = list(latents if nodes is None else nodes)
    return {level: own for level in spec.level_numbers if (own := tuple(n for n in nodes if n.level == level))}


@dataclass(frozen=True, eq=False)
class _Request:
    spec: Spec
    values: Floats
    asked: dict[int, tuple[Node, ...]]
    summaries: Callable[[Integrand], Summaries]
    tolerance: float

    @property
    def flat(self) -> Floats:
        return self.values.reshape(-1, self.values.shape[-1])

    def of(self, dataset: Dataset, rng: np.random.Generator | None, rows: int | None = None) -> ByLevel:
        """The named summaries, as (..., units, ...)."""
        if self.spec.categorical and self.asked:
            completed = Completed(self.spec, dataset)
            copies = int(completed.rows.counts[:rows].sum())
            each = self.collected(completed.dataset, copies, completed.original)
            found = completed.mixed(self.spec, each, completed.shares(self.spec, self.flat, self.tolerance), rng)
        else:
            found = self.collected(dataset, rows)
        return {
            level: {name: array.reshape(*self.values.shape[:-1], *array.shape[1:]) for name, array in own.items()}
            for level, own in found.items()
        }

    def collected(self, dataset: Dataset, rows: int | None, original: Ints | None = None) -> ByLevel:
        """The summaries of every block and run of draws, put in their places: draws × units × ..."""
        flat, asked = self.flat, self.asked
        found: ByLevel = {level: {} for level in asked}
        scored = (rows or len(dataset)) if ROW_LEVEL in asked else 0
        for units in blocks(self.spec, dataset, len(flat) >= MANY_DRAWS, scored, original) if asked else ():
            for draws, integrand in integrands(units, flat, asked, self.tolerance):
                for regression, name, array in self.summaries(integrand):
                    level = regression.units.level
                    if name not in found[level]:
                        count = scored if level == ROW_LEVEL else len(dataset.unit_rows(level))
                        found[level][name] = np.empty((len(flat), count, *array.shape[2:]))
                    found[level][name][draws, regression.units.places] = array
        return found


def _asked_levels(integrand: Integrand) -> list[Regression]:
    return [level for level in (integrand.regression, integrand.regression.scored) if level and level.asked]


def _draws(integrand: Integrand, rng: np.random.Generator, moments: dict[int, MeanAndCov] | None = None) -> Summaries:
    components = component_draws(integrand, rng, moments)
    if SHARES in components and integrand.regression.scored:
        yield integrand.regression.scored, "share_at_draw", components[SHARES][0]
    for regression in _asked_levels(integrand):
        mean = _given(regression, components[regression.units.level])
        noise = rng.standard_normal((mean.shape[-1], *mean.shape[:-1]))
        yield regression, "draw", mean + np.moveaxis(apply(_by_unit(regression, regression.rest_root), noise), 0, -1)


def _by_unit(regression: Regression, array: Floats) -> Floats:
    """From (..., draws, patterns) to an array that broadcasts against (..., draws, units)."""
    return array if array.shape[-1] == 1 else array.take(regression.units.patterns.pattern, axis=-1)


def _given(regression: Regression, components: Floats) -> Floats:
    moved = np.einsum("af...,f...->a...", _by_unit(regression, regression.weights), components)
    return np.moveaxis(regression.mean[len(regression.explicit) :] + moved, 0, -1)


def _moments(regression: Regression, mean: Floats, cov: Floats, covariances: bool) -> dict[str, Floats]:
    weights = _by_unit(regression, regression.weights)
    shared = np.einsum("af...,fg...->ag...", weights, cov)
    rest = _by_unit(regression, np.moveaxis(np.diagonal(regression.rest), -1, 0))
    variance = np.moveaxis((shared * weights).sum(axis=1) + rest, 0, -1).clip(0)
    found = {"mean": _given(regression, mean), "variance": variance}
    if covariances:
        full = np.einsum("ag...,bg...->ab...", shared, weights) + _by_unit(regression, regression.rest)
        found["cov"] = full.transpose(2, 3, 0, 1)
    return found
