"""Which rows belong together, and the variables that belong to whole clusters."""

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.column import Column, as_text
from semstan.data.numerals import as_known
from semstan.errors import SemstanError
from semstan.ir.table import Spec


def cluster_variables(spec: Spec) -> list[str]:
    """The observed variables that have one value for each cluster."""
    return [name for name in spec.observed if not spec.node(name).is_row_level]


def cluster_codes(column: Column, rows: slice, group: Ints) -> Ints:
    """Numbers from 0 by first appearance, or -1 without a cluster or a group. Each group has its own clusters."""
    ids = column.named[0][rows]
    known = (ids >= 0) & (group >= 0)
    codes = np.full(len(ids), -1, dtype=np.intp)
    codes[known] = pd.factorize((ids * (group.max() + 1) + group)[known])[0]
    return codes


def shared_values(column: Floats, cluster: Ints) -> tuple[Floats, Ints]:
    """Each cluster's first value, and the rows that have another."""
    rows = np.flatnonzero(~np.isnan(column) & (cluster >= 0))
    given, own = column[rows], cluster[rows]
    shared = np.full(cluster.max() + 2, np.nan)  # the last is for rows without a cluster
    shared[own[::-1]] = given[::-1]
    # A mean that was computed row by row may differ in its last digits.
    return shared, rows[np.abs(given - shared[own]) > 1e-9 * (np.ptp(given) if len(given) else 0.0)]


def spread(values: Floats, cluster: Ints, spec: Spec, ids: pd.Series) -> None:
    """Repeat each between-level value over all the rows of its cluster, in place."""
    for name in cluster_variables(spec):
        column = values[:, spec.observed.index(name)]
        shared, odd = shared_values(column, cluster)
        for row in odd[:1]:
            raise SemstanError(
                f"{name} is named only at the between level, but varies inside {ids.name} {ids.iloc[row]}: "
                f"{shared[cluster[row]]:.10g} and {column[row]:.10g}. Correct the data, or name it at both levels."
            )
        column[:] = shared[cluster]


def cluster_ids(ids: pd.Series, cluster: Ints, group: Ints, spec: Spec) -> tuple[pd.Index, list[str]]:
    """Each cluster's id as the user wrote it, and a note if its group has to be added to tell it from another."""
    first = np.empty(cluster.max() + 1, dtype=np.intp)
    first[cluster[::-1]] = np.arange(len(cluster))[::-1]
    found = pd.Index(ids.iloc[first])
    if found.is_unique:
        return found, []
    reused = found[found.duplicated()][0]
    note = f"Some ids of {ids.name}, such as {reused}, occur in several groups; they count as one cluster in each."
    names = [f"{name} ({spec.groups[own]})" for name, own in zip(found, group[first], strict=True)]
    return pd.Index(names, name=ids.name), [note]


def as_fitted(ids: pd.Series, fitted: pd.Index) -> pd.Series:
    """New rows' ids, spelled as the fitted ones if only one of the two tables had them as text."""
    distinct = ids.dropna().unique()
    texts = list(map(as_text, distinct))
    known = as_known(texts, set(map(as_text, fitted)))
    return ids if known == texts else ids.map(dict(zip(distinct, known, strict=True)))
