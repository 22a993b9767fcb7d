"""Each person's coefficients and residual variances, who is not stationary, and the ICCs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.column import as_text
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, one_of
from semstan.ir.dynamics import dynamic_nodes
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node, Spec
from semstan.numerics.cost import BUDGET
from semstan.numerics.series.form import all_forms, is_series
from semstan.results.checks.draws import draw_count, generator, require_posterior
from semstan.results.fitted import Fitted
from semstan.results.intervals import describe, labelled, tails, with_prob
from semstan.results.quantities import place, place_columns
from semstan.results.standardized import coefficient_unit
from semstan.results.within import FEWEST_DRAWS, Batch, has_dynamics

MOST_NUMBERS = 2e6  # draws × clusters, of one quantity


def group_of(spec: Spec, group: int) -> dict[str, object]:
    return {key: value for key, value in place(spec, group, ROW_LEVEL).items() if key == "group"}


def rows_of(spec: Spec, dataset: Dataset, clusters: Any) -> Ints:
    """The rows of the innermost clusters that have these ids; given None, all rows."""
    if clusters is None:
        return np.arange(len(dataset))
    if not spec.multilevel:
        raise SemstanError("This model has no cluster=, so there are no clusters to choose from.")
    ids = dataset.unit_ids(BETWEEN)
    known, asked = {as_text(name): k for k, name in enumerate(ids)}, np.atleast_1d(np.asarray(clusters, dtype=object))
    if not len(asked):
        raise SemstanError(f"Name clusters by their ids in {ids.name}, such as {ids.tolist()[0]!r}.")
    places = [known[one_of(as_text(name), known, f"a cluster of {ids.name}")] for name in asked]
    return np.flatnonzero(np.isin(dataset.unit(BETWEEN), places))


def person_values(
    fit: Fitted, indices: Sequence[int], standardized: bool, rows: Ints | None = None
) -> dict[int, Floats]:
    """Draws × the persons of its group, for each of these rows of the within level."""

    def figures(batch: Batch) -> dict[int, Floats]:
        own = (index for index in indices if fit.spec.rows[index].group == batch.group)
        return {k: np.broadcast_to(batch.standardized(k) if standardized else batch.raw(k), batch.shape) for k in own}

    return fit.within.gathered(fit.within.chosen, figures, rows)


def by_cluster(fit: Fitted, prob: float, standardized: bool) -> pd.DataFrame:
    """A line for each cluster and each `rv()`. A random variance is given as the variance, and not its log."""
    spec, dataset, _ = fit.spec, fit.datasets_or_blank[0], tails(prob)
    require_posterior(fit, "a cluster's coefficient")
    indices = [index for index, row in enumerate(spec.rows) if row.random and not row.hidden]
    if not indices or spec.classes > 1:
        what = "latent classes" if indices else "no rv()"
        top = spec.level_name(spec.top_level) if spec.multilevel else "between"
        raise SemstanError(f'This model has {what}. fit.scores(level="{top}") gives its clusters\' latent variables.')
    within = [index for index in indices if is_series(spec) and spec.rows[index].level == ROW_LEVEL]
    found, parts = person_values(fit, within, standardized) if within else {}, []
    found |= _drawn(fit, [index for index in indices if index not in within], standardized)
    for index in indices:
        row = spec.rows[index]
        level = BETWEEN if index in within else spec.random_nodes(row)[0].level
        ids = dataset.unit_ids(level)[dataset.group[dataset.unit_rows(level)] == row.group]
        keys = pd.DataFrame({"cluster": ids, **group_of(spec, row.group), "name": row.random, "parameter": str(row)})
        parts.append(keys.join(describe(found[index], prob)))
    return with_prob(pd.concat(parts, ignore_index=True), prob)


def _drawn(fit: Fitted, indices: Sequence[int], standardized: bool) -> dict[int, Floats]:
    """Where all clusters have the same SDs."""
    spec, persons, found = fit.spec, fit.persons, {}
    if not (nodes := list(dict.fromkeys(part for index in indices for part in spec.random_nodes(spec.rows[index])))):
        return {}
    cost = persons.cost(nodes) + BUDGET / MOST_NUMBERS * len(persons.datasets[0].unit_ids(nodes[0].level))
    places = persons.spaced(draw_count(None, cost, BUDGET, FEWEST_DRAWS, 4000))
    chosen = persons.chosen(places, nodes, generator(fit, None))
    for index in indices:
        row, dataset = spec.rows[index], chosen[0].dataset
        first = dataset.unit_rows(spec.random_nodes(row)[0].level)
        first = first[dataset.group[first] == row.group]
        parts = [
            [own.drawn[part][:, dataset.unit(part.level)[first]] for part in spec.random_nodes(row)] for own in chosen
        ]
        found[index] = np.concatenate(np.sum(parts, axis=1))
        if standardized:
            found[index] *= coefficient_unit(spec, row, fit.scales).reshape(len(chosen), -1)[:, places].reshape(-1, 1)
    return found


def why_no_stationarity(spec: Spec) -> str | None:
    if not has_dynamics(spec):
        return "no variable of this model depends on its own past or on another's"
    dynamic = dynamic_nodes(spec)
    for node, _ in (pair for form in all_forms(spec) for pair in form.nonlinear if pair[0] in dynamic):
        return f"the equation of {node.name} is not linear in normal variables, so no matrix carries the series on"
    return None


def stationarity(fit: Fitted, prob: float, each: bool) -> pd.DataFrame:
    """A series is stationary if the spectral radius of its transition matrix is below 1."""
    spec, _ = fit.spec, tails(prob)
    if reason := why_no_stationarity(spec):
        raise SemstanError(f"Stationarity can't be assessed: {reason}.")
    groups = range(spec.n_groups)
    if differ_in_dynamics(spec) and not each:
        keys = [group_of(spec, group) | {"quantity": "share not stationary"} for group in groups]
        return labelled(keys, list(map(fit.within.not_stationary, groups)), prob, list(keys[0]))
    if each and not spec.multilevel:
        raise SemstanError("This model has no cluster=. Without by_cluster=True you get the series' own figures.")

    def radii(batch: Batch) -> dict[int, Floats]:
        return {batch.group: np.broadcast_to(batch.moments.radius, batch.shape)[:, : None if each else 1]}

    dataset, parts = fit.datasets_or_blank[0], []
    for group, own in fit.within.gathered(fit.within.chosen, radii).items():
        ids = {"cluster": dataset.unit_ids(BETWEEN)[dataset.group[dataset.unit_rows(BETWEEN)] == group]} if each else {}
        lines = pd.DataFrame(ids | group_of(spec, group) | {"quantity": ["spectral radius"] * own.shape[1]})
        parts.append(lines.join(describe(own, prob)).assign(p_not_stationary=(own >= 1).mean(axis=0)))
    return with_prob(pd.concat(parts, ignore_index=True), prob)


def differ_in_dynamics(spec: Spec) -> bool:
    dynamic = dynamic_nodes(spec)
    return any(
        path.above and path.source and path.outcome in dynamic for form in all_forms(spec) for path in form.paths
    )


def series_icc(fit: Fitted, prob: float) -> pd.DataFrame:
    """The variance of the persons' means, against their average stationary variance.

    Covariates and random slopes add to a person's mean, as far as the dynamics carry them.
    """
    spec, scales, keys, draws = fit.spec, fit.scales, [], []
    names = [name for name in spec.observed if spec.is_split(name)]
    of_means = _among_means(fit, [Node(name) for name in names if Node(name) in all_forms(spec)[0].system])
    for group, name in ((g, name) for g in range(spec.n_groups) for name in names if (g, name) not in spec.absent):
        lowest, *parts = spec.parts(name)
        variances = [scales.variance[group][lowest], *(scales.predicting[group][part] for part in parts)]
        variances = of_means.get((group, lowest), variances)
        for part, own in zip(parts, variances[1:], strict=True):
            keys.append({"name": name} | place(spec, group, part.level))
            draws.append(np.resize(own / np.sum(variances, axis=0), fit.n_draws))
    return labelled(
        keys, draws, prob, ["name", *(k for k in place_columns(spec) if k != "level" or len(spec.levels) > 2)]
    )


def _among_means(fit: Fitted, nodes: list[Node]) -> dict[tuple[int, Node], list[Floats]]:
    """The variances within and between persons, where the within level's means differ between them."""
    spec, within, rng = fit.spec, fit.within, generator(fit, None)
    forms = all_forms(spec)
    moved = any(path.input or (path.above and not path.source) for form in forms for path in form.paths)
    moved |= any(form.nonlinear or (form.dynamic and any(not p.source for p in form.paths)) for form in forms)
    if not moved or not nodes:
        return {}
    if len(spec.levels) > 2:
        raise SemstanError(
            "ICCs are not available for more than two levels with lags or random variances, where covariates move the "
            "persons' means. Take them from the model without the covariates of the rows."
        )
    count = draw_count(None, within.cost(fit.persons.inherited), BUDGET / 3, FEWEST_DRAWS, 1000)

    def figures(batch: Batch) -> dict[tuple[int, Node], Floats]:
        found, (draws, persons) = {}, batch.shape
        for node in nodes:
            means = batch.moments.mean[node] + batch.given.effects.get(spec.parts_above(node)[0], np.zeros(batch.shape))
            among = batch.averaged((means - batch.averaged(means)[:, None]) ** 2) * persons
            # From the fitted persons' variance to that of their population.
            among = among / rng.chisquare(max(persons - 1, 1), draws)
            found[batch.group, node] = np.column_stack([batch.averaged(batch.moments.variance[node]), among])
        return found

    chosen = fit.persons.chosen(fit.persons.spaced(count), fit.persons.inherited, rng)
    return {key: list(own.T) for key, own in within.gathered(chosen, figures).items()}
