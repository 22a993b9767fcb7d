"""What the data add to the covariates' own model: rows for the incomplete ones, and an origin for the split ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations_with_replacement, count

import numpy as np

from semstan.arrays import Floats
from semstan.data.collinearity import dependencies
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.table import WITHIN, Constraint, Level, Row, Spec


def incomplete_covariates(spec: Spec, dataset: Dataset) -> list[str]:
    counts = dict(zip(dataset.names, dataset.sample.counts, strict=True))
    return [name for level in spec.levels for name in level.covariates if counts[name] < len(dataset)]


def with_covariate_model(spec: Spec, dataset: Dataset) -> Spec:
    return _with_incomplete_modelled(_with_within_parts_centred(spec, dataset), dataset)


def _with_within_parts_centred(spec: Spec, dataset: Dataset) -> Spec:
    """A split covariate's within part has mean zero in each group, wherever the covariates that predict it lie."""
    weights: dict[tuple[str, int], list[tuple[int, float]]] = {}
    for row in spec.rows:
        if row.hidden and row.op == "~" and row.level == WITHIN and row.parameter is not None:
            mean = _mean(spec, dataset, row.rhs, row.group)
            weights.setdefault((row.lhs, row.group), []).append((row.parameter, -mean))
    if not weights:
        return spec
    rows, constraints, numbers = list(spec.rows), list(spec.constraints), count(max(spec.holders) + 1)
    for index, row in enumerate(spec.rows):
        if row.op == "~1" and row.level == WITHIN and (own := weights.get((row.lhs, row.group))):
            parameter = next(numbers)
            rows[index] = replace(row, value=None, parameter=parameter)
            constraints.append(Constraint(parameter, 0.0, tuple(own)))
    return replace(spec, rows=tuple(rows), constraints=tuple(constraints))


def _mean(spec: Spec, dataset: Dataset, name: str, group: int) -> float:
    """Of a within covariate over all of a group's rows, with any holes predicted from the complete covariates."""
    own = dataset.group == group
    values = dataset.column(name)[own]
    seen = ~np.isnan(values)
    if seen.all() or not seen.any():
        return float(np.nan_to_num(values).mean())
    others = dataset.columns(spec.level(WITHIN).covariates)[own]
    complete = others[:, ~np.isnan(others).any(axis=0)]
    design = np.column_stack([np.ones(len(values)), complete - complete.mean(axis=0)])
    return float(np.linalg.lstsq(design[seen], values[seen])[0][0])


def _with_incomplete_modelled(spec: Spec, dataset: Dataset) -> Spec:
    """`spec` with its incomplete covariates as outcomes of a saturated normal model, given the complete ones.

    A split covariate already depends on all the true covariates of its level, and goes on doing so: the joint model
    stays saturated.
    """
    incomplete = incomplete_covariates(spec, dataset)
    if not incomplete:
        return spec
    levels: list[Level] = []
    hidden: list[Row] = []
    for number, level in enumerate(spec.levels, 1):
        modelled = tuple(name for name in level.covariates if name in incomplete)
        given = tuple(name for name in level.covariates if name not in incomplete)
        levels.append(Level(level.latents, level.outcomes + modelled, given))
        for group in range(spec.n_groups if modelled else 0):
            hidden += _saturated(spec, dataset, group, number, modelled, given)
    first = max(spec.holders, default=-1) + 1
    rows = (replace(row, parameter=parameter, hidden=True) for parameter, row in enumerate(hidden, first))
    return replace(spec, rows=(*spec.rows, *rows), levels=tuple(levels))


def _saturated(
    spec: Spec, dataset: Dataset, group: int, level: int, modelled: tuple[str, ...], given: tuple[str, ...]
) -> Iterator[Row]:
    sample = (dataset.sample if level == WITHIN else dataset.cluster_sample).groups[group]
    redundant = dependencies(sample, given)  # such as a covariate that is constant in this group
    for name in modelled:
        place = sample.names.index(name)
        if sample.counts[place] > 1 and sample.sd[place] == 0:
            raise SemstanError(
                f"{name} has missing values, but no variance in group {spec.groups[group]} to model them by. "
                'Fill them in, or use missing="listwise".'
            )
        yield Row(name, "~1", "", group, level)
        yield from (Row(name, "~", other, group, level) for other in given if other not in redundant)
    yield from (Row(one, "~~", other, group, level) for one, other in combinations_with_replacement(modelled, 2))


def covariate_notes(spec: Spec, dataset: Dataset) -> Iterator[str]:
    """How rows with missing covariates are kept, for `spec` as the user wrote it."""
    incomplete = incomplete_covariates(spec, dataset)
    if incomplete:
        yield (
            f"{np.isnan(dataset.columns(incomplete)).any(axis=1).sum()} rows have a missing covariate "
            f"({', '.join(incomplete)}). They are kept, by a normal model of it given the complete covariates."
        )
    dummies = [name for name in incomplete if _is_binary(dataset.column(name))]
    if dummies:
        yield f"For the two-valued {', '.join(dummies)} that normal model is an approximation."


def _is_binary(values: Floats) -> bool:
    return not ((values > np.nanmin(values)) & (values < np.nanmax(values))).any()
