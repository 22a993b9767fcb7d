"""Notes on sparse data, such as empty categories, where estimates rest on their priors."""

from collections.abc import Iterator

import numpy as np

from semstan.data.checks import untied_rows
from semstan.data.column import as_text
from semstan.data.dataset import Dataset
from semstan.data.logits import logit_notes
from semstan.errors import abridged
from semstan.ir.table import ROW_LEVEL, Row, Spec

NAMED = 5  # parameters in one note


def sparse_notes(dataset: Dataset, spec: Spec) -> Iterator[str]:
    for name in spec.categories:
        yield from _empty_categories(dataset, spec, name)
    yield from logit_notes(spec, dataset)
    for group, sample in enumerate(dataset.sample.groups):
        if sample.n <= len(sample.names):
            rows = f"{sample.n} rows{spec.where(group)}"
            yield f"There are only {rows} for {len(sample.names)} variables, so the priors weigh heavily."
    if unseen := [spec.row_name(row) for row in _never_paired(dataset, spec)]:
        yield (
            f"No row has both variables of {abridged(unseen, NAMED)}. Such an estimate rests on its prior, "
            "unless the rest of the model decides it."
        )


def _empty_categories(dataset: Dataset, spec: Spec, name: str) -> Iterator[str]:
    categories = spec.categories[name]
    cells = dataset.group * (len(categories) + 1) + np.nan_to_num(dataset.column(name)).astype(np.intp)
    counts = np.bincount(cells, minlength=spec.n_groups * (len(categories) + 1)).reshape(spec.n_groups, -1)[:, 1:]
    empty = [
        as_text(categories[category]) + (f" in {spec.groups[group]}" if spec.groups else "")
        for group, category in np.argwhere((counts == 0) & counts.any(axis=1, keepdims=True))
    ]
    if empty and name in spec.nominal:
        yield f"No row that is used has category {', '.join(empty)} of {name}. Its log odds rest on their priors."
    elif empty:
        yield (
            f"No row that is used has category {', '.join(empty)} of {name}. The thresholds around it rest on "
            "their priors, unless they are held equal to others."
        )


def _never_paired(dataset: Dataset, spec: Spec) -> Iterator[Row]:
    """The free covariances and slopes of two variables that are never observed together, even through indicators."""
    for (group, level), rows in () if dataset.sample.complete else untied_rows(spec).items():
        pairs, columns = dataset.sample.groups[group].pairs, _columns(dataset, spec, group)
        for row in rows if level == ROW_LEVEL else ():
            left, right = (columns.get(name) for name in (row.lhs, row.rhs))
            if row.op in ("~", "~~") and left and right and not pairs[np.ix_(sorted(left), sorted(right))].any():
                yield row


def _columns(dataset: Dataset, spec: Spec, group: int) -> dict[str, set[int]]:
    """The columns that measure each variable: its own, or those of its indicators at any order."""
    found = {name: {place} for place, name in enumerate(dataset.names)}
    loadings = [row for row in spec.rows if row.op == "=~" and row.group == group and not (row.is_zero or row.shrunk)]
    for _ in {row.lhs for row in loadings}:  # once for each order that a factor could have
        for row in loadings:
            found[row.lhs] = found.get(row.lhs, set()) | found.get(row.rhs, set())
    return found
