"""The random intercepts of incomplete within-level covariates.

Such a covariate is not split: it predicts by its whole value, as it does when complete. But its cluster's other rows
say much about a missing value, and without them the gap between clusters would be taken for error in the outcome.
Covariates may go together differently within and between clusters, so the intercepts have regressions of their own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

from semstan.data.collinearity import dependencies
from semstan.data.dataset import Dataset
from semstan.ir.hidden import with_hidden_rows
from semstan.ir.table import BETWEEN, WITHIN, Row, Spec


def with_cluster_parts(spec: Spec, dataset: Dataset, names: Sequence[str], between: Sequence[str]) -> Spec:
    """`names` are the incomplete within-level covariates, and `between` all covariates of the between level."""
    if not names:
        return spec
    parts = {name: f"{name} (cluster part)" for name in names}
    rows = [row for group in range(spec.n_groups) for row in _rows(spec, dataset, group, parts, between)]
    upper = replace(spec.level(BETWEEN), latents=(*spec.level(BETWEEN).latents, *parts.values()))
    return with_hidden_rows(replace(spec, levels=(spec.level(WITHIN), upper)), rows)


def _rows(spec: Spec, dataset: Dataset, group: int, parts: dict[str, str], between: Sequence[str]) -> Iterator[Row]:
    redundant = dependencies(dataset.cluster_sample.groups[group], spec.level(BETWEEN).covariates)
    regressed = {(row.lhs, row.rhs) for row in spec.rows if row.hidden and row.op == "~" and row.group == group}
    for name, part in parts.items():
        yield Row(name, "~", part, group, WITHIN, value=1.0)
        yield Row(part, "~1", "", group, BETWEEN, value=0.0)
        yield from (Row(part, "~", other, group, BETWEEN) for other in between if other not in redundant)
        for other in filter(spec.is_split, spec.observed):
            if (other, name) in regressed:
                yield Row(other, "~", part, group, BETWEEN)
    for one, other in combinations_with_replacement(parts.values(), 2):
        yield Row(one, "~~", other, group, BETWEEN)
