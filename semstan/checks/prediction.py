"""What new rows' missing outcomes are likely to be, given all else that the rows have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.checks.draws import affordable, generator, require_posterior, thinned
from semstan.checks.new_rows import beside, missing_causes, new_rows, refuse_missing_causes
from semstan.checks.replicates import generated
from semstan.checks.units import batches, chosen_outcomes, own_outcomes, stacked, subset, unit_ids, unit_of
from semstan.data.clusters import between_only
from semstan.data.column import as_text
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.families import Ordinal
from semstan.ir.table import BETWEEN, WITHIN, Node, Spec
from semstan.numerics.latents import LatentPosterior, latent_posterior
from semstan.numerics.structure import Structure, lookup, structure, unit_rows
from semstan.results.intervals import tails

if TYPE_CHECKING:
    from semstan.results.fit import Fit

TOLERANCE = 1e-2


class _Draws(NamedTuple):
    """Draws × rows. `expected` has the same mean as `drawn`, with less noise."""

    drawn: Floats
    expected: Floats


def predict(
    fit: "Fit",
    data: Any,
    outcomes: Sequence[str] | str | None = None,
    clusters: str = "fitted",
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """The predictive mean `y`, `y_sd`, `y_lower` and `y_upper`; for an ordinal item the likeliest category `u`, and
    each category's probability, such as `u_p_2`.

    By default whatever `data` lack is predicted, and a value that they have stands. Named `outcomes` are predicted
    as if they were missing. A cluster that the fit knows adds what its fitted rows say, unless `clusters="new"`.
    """
    require_posterior(fit, "a prediction")
    if clusters not in ("fitted", "new"):
        raise SemstanError(f'clusters must be "fitted" or "new", not {clusters!r}.')
    spec, rng, ends = fit.model.spec, generator(fit, seed), tails(prob)
    names, new = _without(spec, new_rows(fit, data), outcomes)
    frames = thinned(fit, affordable(draws, len(new), 2e6, 200, 4000))
    wholes = [_with_fitted(spec, new, fitted) if clusters == "fitted" else new for fitted, _ in frames]
    columns: dict[tuple[str, str], Floats] = {}
    # The same batches serve every frame, since imputed frames have the same clusters.
    for rows, _, _ in batches(wholes[0], sum(len(values) for _, values in frames) * len(names)):
        each = [_draws(spec, f[1], subset(whole, rows), names, rng) for f, whole in zip(frames, wholes, strict=True)]
        asked = rows < len(new)
        for name in names:
            pooled = _Draws(*np.concatenate([frame[name] for frame in each], axis=1)[..., asked])
            for end, figure in _figures(spec, name, pooled, ends):
                columns.setdefault((name, end), np.empty(len(new)))[rows[asked]] = figure
    shown = [(name + end, column if end else labelled(spec, name, column)) for (name, end), column in columns.items()]
    return beside(shown, new.index)


def labelled(spec: Spec, name: str, column: Floats) -> Any:
    """A column as the user would have it: an ordinal item in its own categories."""
    if name not in spec.categories:
        return column
    return pd.Categorical.from_codes(np.nan_to_num(column).astype(np.intp) - 1, spec.categories[name], ordered=True)


def _without(spec: Spec, new: Dataset, outcomes: Sequence[str] | str | None) -> tuple[list[str], Dataset]:
    names = chosen_outcomes(spec, outcomes)
    if outcomes is not None:
        return names, replace(new, values=np.where(np.isin(new.names, names), np.nan, new.values))
    if not (lacking := [name for name in names if np.isnan(new.column(name)).any()]):
        raise SemstanError(f'These rows lack no outcome. Name those to predict, as in outcomes=["{names[-1]}"].')
    return lacking, new


def _with_fitted(spec: Spec, new: Dataset, fitted: Dataset) -> Dataset:
    """The new rows, followed by the fitted rows of their clusters."""
    if not spec.two_level:
        return new
    keys = [_cluster_keys(spec, each) for each in (new, fitted)]
    cluster = keys[0].get_indexer(keys[1])[unit_of(fitted)]
    rows = np.flatnonzero(cluster >= 0)
    whole = stacked([new, replace(subset(fitted, rows), cluster=cluster[rows])])
    for name in between_only(spec):  # a cluster has one value: the new rows', or else the fitted one
        column, shared = whole.column(name), np.full(len(keys[0]), np.nan)
        seen = np.flatnonzero(~np.isnan(column))[::-1]
        shared[unit_of(whole)[seen]] = column[seen]
        column[:] = shared[unit_of(whole)]
    return whole


def _cluster_keys(spec: Spec, dataset: Dataset) -> pd.MultiIndex:
    """Group and id. Where ids repeat over groups, a dataset has added the group to each."""
    group, ids = dataset.group[unit_rows(dataset, BETWEEN)], [as_text(each) for each in unit_ids(dataset)]
    if spec.groups:
        ids = [each.removesuffix(f" ({spec.groups[own]})") for each, own in zip(ids, group, strict=True)]
    return pd.MultiIndex.from_arrays([group, ids])


def _draws(spec: Spec, values: Floats, data: Dataset, names: list[str], rng: np.random.Generator) -> dict[str, _Draws]:
    if missing_causes(spec, data) and np.isnan(data.columns(own_outcomes(spec))).all():
        columns = generated(spec, values, data, rng)
        return {name: _Draws(columns[name], columns[name]) for name in names}
    refuse_missing_causes(spec, data, "Predicting from other outcomes")
    nodes = [Node(name, number) for number, level in enumerate(spec.levels, 1) for name in names if name in level]
    levels = latent_posterior(spec, values, data, nodes, rng, covariances=False, tolerance=TOLERANCE)
    found = {name: _Draws(*np.full((2, len(values), len(data)), np.nan)) for name in names}
    for group in np.unique(data.group):
        model, rows = structure(spec, int(group)), np.flatnonzero(data.group == group)
        for node in (node for node in model.outcomes if node.name in names):
            parts = [_on_rows(levels[part.level], part, data)[..., rows] for part in (node, *model.between_part(node))]
            drawn = _observed(model, node, values, _Draws(*np.sum(parts, axis=0)), rng)
            given = data.column(node.name)[rows]
            for target, array in zip(found[node.name], drawn, strict=True):
                target[:, rows] = np.where(np.isnan(given), array, given)
    return found


def _on_rows(posterior: LatentPosterior, node: Node, data: Dataset) -> Floats:
    assert posterior.draw is not None
    both = np.array([array[..., posterior.nodes.index(node)] for array in (posterior.draw, posterior.mean)])
    return both if node.level == WITHIN else both[..., unit_of(data)]


def _observed(model: Structure, node: Node, values: Floats, whole: _Draws, rng: np.random.Generator) -> _Draws:
    """From a normal value, a latent response or a linear predictor to the outcome itself."""
    if node not in model.families:
        return whole
    family, response = model.families[node], model.response(node, lookup(values), whole.drawn)
    if node in model.latent_responses:
        return _Draws(Ordinal.category(whole.drawn, response.thresholds), whole.expected)
    return _Draws(family.draw(rng, response), np.exp(whole.drawn) if family.counts else whole.expected)


def _figures(spec: Spec, name: str, draws: _Draws, ends: tuple[float, float]) -> Iterator[tuple[str, Floats]]:
    if name in spec.categories:
        shares = np.array([(draws.drawn == code).mean(axis=0) for code in range(1, len(spec.categories[name]) + 1)])
        shares[:, np.isnan(draws.drawn[0])] = np.nan
        yield "", shares.argmax(axis=0) + 1 + 0 * shares[0]
        yield from zip((f"_p_{as_text(category)}" for category in spec.categories[name]), shares, strict=True)
        return
    yield "", draws.expected.mean(axis=0)
    yield "_sd", (draws.drawn - draws.drawn[0]).std(axis=0)
    yield from zip(("_lower", "_upper"), np.quantile(draws.drawn, ends, axis=0, method="inverted_cdf"), strict=True)
