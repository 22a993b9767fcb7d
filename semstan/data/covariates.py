"""What the data add to the covariates' own model: rows for the incomplete ones, and an origin for the split ones."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, count

import numpy as np

from semstan.data.categorical import categorical_covariates, skewed, with_categorical_models
from semstan.data.completions import categorical_columns, filled
from semstan.data.dataset import Dataset
from semstan.data.two_valued import two_valued_notes
from semstan.errors import SemstanError
from semstan.ir.constraints import Constraint
from semstan.ir.hidden import with_hidden_rows
from semstan.ir.table import Node, Row, Spec

NEGLIGIBLE = 1e-6  # of a column's SD: means that differ by less do so by rounding, as after centring in clusters


def incomplete_covariates(spec: Spec, dataset: Dataset) -> list[str]:
    return [name for name in spec.covariates if not dataset.is_complete(name)]


def with_covariate_model(spec: Spec, dataset: Dataset) -> Spec:
    spec = _with_centred(spec, dataset, [part for name in spec.outcomes for part in spec.parts(name)[:-1]])
    if not incomplete_covariates(spec, dataset):
        return spec
    spec = with_categorical_models(spec, dataset)
    return _with_incomplete_modelled(spec, filled(spec, dataset))


def _with_centred(spec: Spec, dataset: Dataset, parts: Collection[Node]) -> Spec:
    """These parts of covariates have mean zero in each group, wherever the covariates that predict them lie."""
    weights: dict[tuple[Node, int], list[tuple[int, float]]] = {}
    for row in spec.rows:
        if row.hidden and row.op == "~" and not row.knot and row.outcome in parts and row.parameter is not None:
            mean = _mean(spec, dataset, Node(row.rhs, row.level), row.group)
            weights.setdefault((row.outcome, row.group), []).append((row.parameter, -mean))
    if not weights:
        return spec
    rows, constraints, numbers = list(spec.rows), list(spec.constraints), count(max(spec.holders) + 1)
    for index, row in enumerate(spec.rows):
        if row.op == "~1" and (own := weights.get((row.outcome, row.group))):
            parameter = next(numbers)
            rows[index] = replace(row, value=None, parameter=parameter)
            constraints.append(Constraint(parameter, 0.0, tuple(own)))
    return replace(spec, rows=tuple(rows), constraints=tuple(constraints))


def _mean(spec: Spec, dataset: Dataset, node: Node, group: int) -> float:
    """Of a covariate over all of a group's rows, with missing values predicted from its level's complete ones."""
    own = dataset.group == group
    values = dataset.column(node.name)[own]
    seen = ~np.isnan(values)
    if seen.all() or not seen.any():
        return float(np.nan_to_num(values).mean())
    others = dataset.columns(spec.level(node.level).covariates)[own]
    complete = others[:, ~np.isnan(others).any(axis=0)]
    design = np.column_stack([np.ones(len(values)), complete - complete.mean(axis=0)])
    return float(np.linalg.lstsq(design[seen], values[seen])[0][0])


def _with_incomplete_modelled(spec: Spec, dataset: Dataset) -> Spec:
    """`spec` with its incomplete continuous covariates as outcomes of a saturated normal model, given the others.

    A split covariate already depends on all the true covariates of its level, and goes on doing so: the joint model
    stays saturated.
    """
    incomplete = set(incomplete_covariates(spec, dataset)).difference(categorical_columns(spec))
    completed = spec
    for number, level in enumerate(spec.levels, 1):
        if modelled := tuple(name for name in level.covariates if name in incomplete):
            given = tuple(name for name in level.covariates if name not in incomplete)
            completed = completed.with_level(number, outcomes=level.outcomes + modelled, covariates=given)
            completed = with_hidden_rows(completed, list(_saturated(spec, dataset, number, modelled, given)))
    for number in spec.cluster_levels:
        if inside := [node for node in _covariates_inside(spec, number) if node.name in incomplete]:
            completed = _with_cluster_parts(completed, dataset, inside, number, spec.level(number).covariates)
    return _with_centred(completed, dataset, set(completed.latent_nodes) - set(spec.latent_nodes))


def _saturated(spec: Spec, dataset: Dataset, level: int, names: Sequence[str], given: Sequence[str]) -> Iterator[Row]:
    for group, sample in enumerate(dataset.level_sample(level).groups):
        predictors = dataset.independent(given, group, level)
        for name in names:
            if sample.counts[place := sample.names.index(name)] > 1 and sample.sd[place] == 0:
                raise SemstanError(
                    f"{name} has missing values, but no variance in group {spec.groups[group]} to model them by. "
                    'Fill them in, or use missing="listwise".'
                )
            yield Row(name, "~1", "", group, level)
            yield from (Row(name, "~", other, group, level) for other in predictors)
        yield from (Row(one, "~~", other, group, level) for one, other in combinations_with_replacement(names, 2))


def covariate_notes(spec: Spec, dataset: Dataset) -> Iterator[str]:
    """How rows with missing covariates are kept, for `spec` as the user wrote it."""
    yield from two_valued_notes(spec, dataset)
    incomplete = incomplete_covariates(spec, dataset)
    incomplete = [name for name in incomplete if not (spec.has_lags and spec.node(name).is_row_level)]
    if not incomplete:
        return
    categorical = [one for one in categorical_covariates(spec, dataset) if set(one.columns) & set(incomplete)]
    normal = [name for name in incomplete if not any(name in one.columns for one in categorical)]
    kinds = {"logit": [one.name for one in categorical], "normal": normal}
    models = " and ".join(f"a {kind} model of {', '.join(names)}" for kind, names in kinds.items() if names)
    clustered = any(spec.levels_above(spec.node(name).level) for name in incomplete)
    rows = np.isnan(dataset.columns(incomplete)).any(axis=1).sum()
    kept = "1 row has a missing covariate. It is" if rows == 1 else f"{rows:,} rows have a missing covariate. They are"
    yield (
        f"{kept} kept, by "
        f"{models} given the other covariates{', with random intercepts within clusters' if clustered else ''}."
    )
    if skew := ", ".join(name for name, _ in skewed(dataset, normal)):
        yield (
            f"The normal model suits the skewed {skew} badly, which biases slopes if values go missing by the "
            "outcome. Use a transformation that is more nearly normal, or pass imputed frames."
        )


def _covariates_inside(spec: Spec, level: int) -> list[Node]:
    """Those of the levels that are nested in this one."""
    return [Node(name, at) for at in spec.levels_inside(level) for name in spec.level(at).covariates]


def _suffix(spec: Spec, level: int, kind: str = "mean") -> str:
    return f" ({spec.level(level).name or 'cluster'} {kind})"


def mean_name(spec: Spec, name: str, level: int) -> str:
    return name + _suffix(spec, level)


def _with_cluster_parts(spec: Spec, dataset: Dataset, nodes: Sequence[Node], level: int, given: Sequence[str]) -> Spec:
    """Random intercepts at a level for `nodes`, the incomplete covariates inside it, `given` its own covariates.

    Such a covariate is not split: it predicts by its whole value, as it does when complete. But its cluster's other
    rows say much about a missing value, and without them the clusters' differences would be taken for error in the
    outcome. Covariates may be related differently within and between clusters, so the intercepts have own regressions.
    """
    parts, own = {node: node.name + _suffix(spec, level, "part") for node in nodes}, spec.level(level)
    rows: list[Row] = []
    for group in range(spec.n_groups):
        redundant = set(own.covariates).difference(dataset.independent(own.covariates, group, level))
        regressed = {(row.lhs, row.rhs) for row in spec.rows if row.hidden and row.op == "~" and row.group == group}
        for (name, inner), part in parts.items():
            split = [
                one for one in spec.observed if spec.is_cluster_part(Node(one, level)) and (one, name) in regressed
            ]
            rows += [Row(name, "~", part, group, inner, value=1.0), Row(part, "~1", "", group, level, value=0.0)]
            rows += [Row(part, "~", other, group, level) for other in given if other not in redundant]
            rows += [Row(other, "~", part, group, level) for other in split]
        pairs = combinations_with_replacement(parts.values(), 2)
        rows += [Row(one, "~~", other, group, level) for one, other in pairs]
    return with_hidden_rows(spec.with_level(level, latents=(*own.latents, *parts.values())), rows)


def with_cluster_means(spec: Spec, datasets: tuple[Dataset, ...]) -> tuple[Spec, tuple[Dataset, ...]]:
    """The cluster means of the complete covariates, as hidden predictors of the incomplete ones' random intercepts."""
    first, extended = datasets[0], spec
    for level in spec.cluster_levels:
        inside = [node.name for node in _covariates_inside(spec, level)]
        if len(complete := list(filter(first.is_complete, inside))) < len(inside):
            varying = first.level_sample(level).sd > NEGLIGIBLE * first.sample.sd
            names = [mean_name(spec, name, level) for name in complete if varying[first.names.index(name)]]
            extended = extended.with_level(level, covariates=(*spec.level(level).covariates, *names))
    return extended, tuple(add_cluster_means(extended, dataset) for dataset in datasets)


def without_cluster_means(spec: Spec) -> Spec:
    """`spec` with only those covariates that are read from the user's data."""
    for level in spec.cluster_levels:
        read = (name for name in spec.level(level).covariates if not name.endswith(_suffix(spec, level)))
        spec = spec.with_level(level, covariates=tuple(read))
    return spec


def add_cluster_means(spec: Spec, dataset: Dataset) -> Dataset:
    nodes = [spec.node(name) for name in spec.observed if name not in dataset.names]
    if not nodes:
        return dataset
    places = [dataset.names.index(name.removesuffix(_suffix(spec, level))) for name, level in nodes]
    means = (dataset.unit_means(at)[dataset.unit(at), place] for (_, at), place in zip(nodes, places, strict=True))
    # A cluster without any value is taken to be average.
    means = (
        np.nan_to_num(own, nan=np.nan_to_num(dataset.sample.mean[at])) for own, at in zip(means, places, strict=True)
    )
    values = np.asfortranarray(np.column_stack([dataset.values, *means]))
    return replace(dataset, names=(*dataset.names, *(node.name for node in nodes)), values=values)
