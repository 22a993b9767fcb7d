"""Moderated parameters at the rows of a data set: their averages, and each row's own normal density."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.data.dataset import Dataset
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
    """With each varying row's mean over its group's rows; and those of the `linear` ones, if the table is to be read.

    A moderator that has no column, such as a latent one, counts as 0.
    """
    places = [*spec.varying, *(index for index in spec.moderations if linear and index not in spec.varying)]
    if not places:
        return values
    flat = values.reshape(-1, values.shape[-1])
    found = flat.copy()
    for index in places:
        own = dataset.values[dataset.group == spec.rows[index].group]
        effects = [k for i in (index, *spec.variances_of(spec.rows[index])) for k in spec.moderations.get(i, ())]
        by = [name for k in effects if (one := spec.rows[k].moderation) for name in one.by if name in dataset.names]
        table = own[:, [dataset.names.index(name) for name in by]]
        if index in spec.varying:
            table = _representative(table)
        columns = dict(zip(by, table.T, strict=True))
        moderators = moderators_from(lambda name, columns=columns: columns.get(name, np.zeros(1)))  # type: ignore[misc]
        if index not in spec.varying:
            means = {one: _mean(moderators(one)) for k in effects if (one := spec.rows[k].moderation)}
            found[:, index] = moderated(spec, index, flat.T.__getitem__, means.__getitem__)
            continue
        for part in chunks(len(flat), len(table)):
            found[part, index] = moderated(spec, index, flat[part].T[..., None].__getitem__, moderators).mean(axis=-1)
    return found.reshape(values.shape)


def _mean(column: Floats) -> float:
    seen = column[~np.isnan(column)]
    return float(seen.mean()) if len(seen) else np.nan


def _representative(table: Floats) -> Floats:
    if len(table) <= MOST_ROWS:
        return table
    return np.array([part.mean(axis=0) for part in np.array_split(table[np.lexsort(table.T)], MOST_ROWS)])
