"""Moderated parameters at the rows of a data set: their averages, and each row's own normal density."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.data.dataset import Dataset
from semstan.data.sample import weights_of
from semstan.ir.moderation import moderated, moderators_from
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks, diagonal

MOST_ROWS = 256  # an average over more is taken at so many quantiles


class RowsSolved(NamedTuple):
    """As `missingness.Solved`, with each row a pattern of its own."""

    log_density: Floats
    scores: Floats
    information: Floats


def solved_by_row(residuals: Floats, observed: Flags, cov: Floats, weights: Floats) -> RowsSolved:
    """All begin with draws × rows, but for `observed`. A missing value becomes a standard normal that is 0."""
    both = observed[:, :, None] & observed[:, None, :]
    root = np.linalg.cholesky(np.where(both, cov, np.eye(cov.shape[-1])))
    solved = np.concatenate([residuals[..., None], weights], axis=-1) * observed[..., None]
    for j in range(cov.shape[-1]):  # LAPACK's cost for each matrix would dominate
        solved[..., j, :] -= (root[..., j, None, :j] @ solved[..., :j, :])[..., 0, :]
        solved[..., j, :] /= root[..., j, j, None]
    products = solved.mT @ solved
    deviance = products[..., 0, 0] + 2 * np.log(diagonal(root)).sum(axis=-1) + np.log(2 * np.pi) * observed.sum(axis=1)
    return RowsSolved(-deviance / 2, products[..., 0, 1:].mT, products[..., 1:, 1:])


def averaged(spec: Spec, values: Floats, dataset: Dataset, linear: bool = False) -> Floats:
    """With each varying row's weighted mean over its group; and those of the `linear` ones, if the table is to be read.

    A moderator that has no column, such as a latent one, counts as 0.
    """
    places = [*spec.varying, *(index for index in spec.moderations if linear and index not in spec.varying)]
    if not places:
        return values
    flat = values.reshape(-1, values.shape[-1])
    found = flat.copy()
    for index in places:
        rows = dataset.group == spec.rows[index].group
        own, weights = dataset.values[rows], weights_of(dataset.weights, rows)
        effects = [k for i in (index, *spec.variances_of(spec.rows[index])) for k in spec.moderations.get(i, ())]
        by = [name for k in effects if (one := spec.rows[k].moderation) for name in one.by if name in dataset.names]
        table = own[:, [dataset.names.index(name) for name in by]]
        if index in spec.varying:
            table, weights = _representative(table, weights)
        columns = dict(zip(by, table.T, strict=True))
        moderators = moderators_from(lambda name, columns=columns: columns.get(name, np.zeros(1)))  # type: ignore[misc]
        if index not in spec.varying:
            means = {one: _mean(moderators(one), weights) for k in effects if (one := spec.rows[k].moderation)}
            found[:, index] = moderated(spec, index, flat.T.__getitem__, means.__getitem__)
            continue
        for part in chunks(len(flat), len(table)):
            each = moderated(spec, index, flat[part].T[..., None].__getitem__, moderators)
            found[part, index] = np.average(each, axis=-1, weights=weights if each.shape[-1] > 1 else None)
    return found.reshape(values.shape)


def _mean(column: Floats, weights: Floats | None) -> float:
    if len(column) == 1:
        return float(column[0])
    seen = ~np.isnan(column)
    return float(np.average(column[seen], weights=weights_of(weights, seen))) if seen.any() else np.nan


def _representative(table: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    if len(table) <= MOST_ROWS:
        return table, weights
    parts = np.array_split(np.lexsort(table.T), MOST_ROWS)
    means = np.array([np.average(table[rows], axis=0, weights=weights_of(weights, rows)) for rows in parts])
    return means, None if weights is None else np.array([weights[rows].sum() for rows in parts])
