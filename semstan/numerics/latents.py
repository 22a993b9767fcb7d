"""The posterior of each unit's variables given its data, at given parameter values."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import categorical_columns, of_level
from semstan.data.dataset import Dataset
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node, Spec
from semstan.numerics.blocks import MANY_DRAWS, Units, blocks
from semstan.numerics.completed import ByLevel, Completed
from semstan.numerics.components import SHARES, component_draws, component_moments, variable_draw, variable_moments
from semstan.numerics.integrand import Integrand
from semstan.numerics.levels.latents import LevelsRequest
from semstan.numerics.propagation.choice import divided
from semstan.numerics.propagation.integral import Integral
from semstan.numerics.series.form import is_series
from semstan.numerics.series.likelihood import require_filter
from semstan.numerics.series.states import row_posterior
from semstan.planning.structure import structure_of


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
    """The posterior by level, with one draw that is joint over the levels if there is an `rng`.

    Any modelled variable may be asked for; the default is the latents and the outcomes' between parts. A normal
    outcome (or its within part) is exact where it is observed and predicted where it is missing. A non-normal outcome
    stands for its linear predictor, or for its latent response if it is a probit item that predicts or covaries, less
    any between part; a student_t outcome that predicts stands for its value. `tolerance` is that of the likelihood: a
    mean over many draws can do with 1e-2.

    The within level may be asked for in just the first so many `rows`; with two levels, every cluster must have one
    of them. The other rows then only inform their clusters.
    """
    asked = _asked(spec, nodes)
    found = _Request(spec, asked, tolerance, rng, covariances=covariances).of(values, dataset, rows)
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
    rows: int | None = None,
    kept: Mapping[Node, Floats] | None = None,
) -> dict[Node, Floats]:
    """Only the joint draw of `latent_posterior`, each variable's as (..., units).

    The columns of the asked levels' categorical covariates come with it, their missing values drawn too. Draws of
    the persons' nonlinear effects that a fit has `kept`, as draws × clusters, save drawing those.
    """
    asked = _asked(spec, nodes)
    found = _Request(spec, asked, tolerance, rng, moments=False, kept=kept).of(values, dataset, rows)
    drawn = {node: found[level]["draw"][..., place] for level in asked for place, node in enumerate(asked[level])}
    for level in asked:
        columns = enumerate(categorical_columns(spec, level))
        drawn |= {Node(name, level): found[level]["categories"][..., place] for place, name in columns}
    return drawn


def completion_probabilities(spec: Spec, values: Floats, completed: Completed, tolerance: float) -> dict[int, Floats]:
    """By level, the posterior probability of each row or cluster of `completed`: draws × units."""
    shares = completed.shares(spec, values, tolerance)
    found = {ROW_LEVEL: completed.on_rows(shares), completed.level: shares}
    if completed.original is not None:
        asked = _asked(spec, spec.logits(of_level(spec, ROW_LEVEL)[0])[:1])  # any, so that the rows are scored
        each = _Request(spec, asked, tolerance).collected(values, completed.dataset, None, completed.original)
        found[ROW_LEVEL] *= each[ROW_LEVEL]["share"]
    return found


def _asked(spec: Spec, nodes: Iterable[Node] | None) -> dict[int, tuple[Node, ...]]:
    latents = (node for node in structure_of(spec).system if spec.is_unobserved(node))
    nodes = list(latents if nodes is None else nodes)
    return {level: own for level in spec.level_numbers if (own := tuple(n for n in nodes if n.level == level))}


@dataclass(frozen=True)
class _Request:
    """What to find: the `asked` variables' moments, a joint draw if there is an `rng`, or both."""

    spec: Spec
    asked: dict[int, tuple[Node, ...]]
    tolerance: float
    rng: np.random.Generator | None = None
    moments: bool = True
    covariances: bool = False
    kept: Mapping[Node, Floats] | None = None

    def of(self, values: Floats, dataset: Dataset, rows: int | None = None) -> ByLevel:
        """The named summaries, as (..., units, ...), mixed over the completions of any missing categories."""
        spec, flat = self.spec, values.reshape(-1, values.shape[-1])
        require_filter(spec, "Scoring or predicting other rows", "See fit.scores(), fit.states() and fit.forecast().")
        if len(spec.levels) > 2:
            request = LevelsRequest(spec, self.asked, self.tolerance, self.rng, self.moments, self.covariances)
            found = request.of(flat, dataset, rows)
        elif spec.categorical and self.asked:
            completed = Completed(spec, dataset)
            each = self.collected(flat, completed.dataset, int(completed.rows.counts[:rows].sum()), completed.original)
            found = completed.mixed(spec, each, completed.shares(spec, flat, self.tolerance), self.rng)
        elif is_series(spec) and ROW_LEVEL in self.asked:
            found = self._of_series(flat, dataset, rows)
        else:
            found = self.collected(flat, dataset, rows)
        return {
            level: {name: array.reshape(*values.shape[:-1], *array.shape[1:]) for name, array in own.items()}
            for level, own in found.items()
        }

    def _of_series(self, values: Floats, dataset: Dataset, rows: int | None) -> ByLevel:
        """The rows' moments are given a draw of their cluster's variables, so they are right only over many draws."""
        spec, found, drawn = self.spec, dict[int, dict[str, Floats]](), dict[Node, Floats]()
        asked = self.asked.get(BETWEEN, ())
        inherited = (node for group in range(spec.n_groups) for node in structure_of(spec, group).inherited)
        if above := tuple(dict.fromkeys([*asked, *(node for node in inherited if not spec.is_covariate(node))])):
            request = replace(self, asked={BETWEEN: above}, rng=self.rng or np.random.default_rng(0), covariances=False)
            own = replace(request, moments=self.moments and bool(asked)).collected(values, dataset, None)[BETWEEN]
            drawn = dict(zip(above, np.moveaxis(own["draw"], -1, 0), strict=True))
            found |= {BETWEEN: {name: array[..., : len(asked)] for name, array in own.items()}} if asked else {}
        own = row_posterior(spec, values, dataset, drawn, self.asked[ROW_LEVEL], self.rng, self.moments)
        return found | {ROW_LEVEL: {name: array[:, :rows] for name, array in own.items()}}

    def collected(self, values: Floats, dataset: Dataset, rows: int | None, original: Ints | None = None) -> ByLevel:
        """The summaries of every block and run of draws, put in their places: draws × units × ..."""
        found: ByLevel = {level: {} for level in self.asked}
        scored = (rows or len(dataset)) if ROW_LEVEL in self.asked else 0
        for block in blocks(self.spec, dataset, len(values) >= MANY_DRAWS, scored, original) if self.asked else ():
            for draws, part in divided(block, values, self.asked, self.tolerance):
                for units, name, array in (
                    self._by_series(part)
                    if isinstance(part, Integral)
                    else self._summaries(part, self._kept(block, draws))
                ):
                    if name not in found[units.level]:
                        count = scored if units.level == ROW_LEVEL else len(dataset.unit_rows(units.level))
                        found[units.level][name] = np.empty((len(values), count, *array.shape[2:]))
                    found[units.level][name][draws, units.places] = array
        return found

    def _by_series(self, integral: Integral) -> Iterator[tuple[Units, str, Floats]]:
        if self.moments:
            yield from ((integral.units, name, array) for name, array in integral.moments(self.covariances).items())
        if self.rng:
            yield integral.units, "draw", integral.draw(self.rng)

    def _kept(self, block: Units, draws: slice) -> Floats | None:
        nodes = block.plan.conditioned
        if not (
            block.series and self.kept and nodes and set(nodes) <= self.kept.keys() - block.structure.families.keys()
        ):
            return None
        return np.array([self.kept[node][draws, block.places] for node in nodes])

    def _summaries(self, integrand: Integrand, kept: Floats | None) -> Iterator[tuple[Units, str, Floats]]:
        moments = component_moments(integrand) if self.moments else {}
        drawn = component_draws(integrand, self.rng, moments, kept) if self.rng else {}
        for regression in (own for own in (integrand.regression, integrand.regression.scored) if own and own.asked):
            units = regression.units
            if moments:
                for name, array in variable_moments(regression, *moments[units.level], self.covariances).items():
                    yield units, name, array
            if self.rng:
                yield units, "draw", variable_draw(regression, drawn[units.level], self.rng)
            if units.level == ROW_LEVEL and SHARES in moments:
                yield units, "share", moments[SHARES][0][0]
            if units.level == ROW_LEVEL and SHARES in drawn:
                yield units, "share_at_draw", drawn[SHARES][0]
