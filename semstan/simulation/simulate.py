"""A data frame from a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from semstan.api.reading import ModelText
from semstan.arrays import Floats
from semstan.data.lagged_covariates import with_lagged_covariates
from semstan.errors import SemstanError, whole
from semstan.ir.table import Node, Spec
from semstan.numerics.generation import generate
from semstan.results import quantities
from semstan.results.checks.new_rows import with_categories
from semstan.simulation.clusters import ClusterSize
from semstan.simulation.design import Design, Size, named_groups, read_covariates
from semstan.simulation.population import Population


def simulate(
    model: ModelText,
    n: Size = None,
    *,
    cluster_size: ClusterSize = None,
    covariates: Any = None,
    missing_rate: float | Mapping[str, float] = 0.0,
    from_priors: bool = False,
    latents: bool = False,
    seed: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Draw data from a model with its values written in, as in `f =~ 1*x1 + 0.7*x2`, or else `from_priors`.

    Variances that are left out are 1; intercepts, means and unwritten covariances are 0. `n` counts the rows of each
    group, or maps each group's name to its count. For two levels it counts clusters, which take the sizes in
    `cluster_size` in turn. With more levels it counts the units of the first column in `cluster=`, and `cluster_size`
    says what a unit of each level holds: `{"school": 4, "class": [20, 25]}`.

    With `lag()`, the rows of a cluster or group are its occasions, numbered in the column `time`. A `missing_rate` for
    that column skips whole occasions.

    Covariates are standard normal unless they are in the table `covariates`. `missing_rate` is for every outcome, or
    maps columns to rates. `latents` adds a column such as `true_f` for each latent variable, and with `classes=` the
    column `true_class`.
    The other options are those of `Model`. The result's `attrs["values"]` has each parameter's value by its name.
    """
    source = read_covariates(covariates, options)
    population = Population.read(model, options, named_groups(n), source, from_priors)
    design = Design.of(population, n, cluster_size, source, missing_rate)
    rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
    values = population.draw_values(rng)
    frame = draw_frame(design, values, rng, latents)
    named = zip(quantities.names(population.spec), quantities.reported(population.spec, values).tolist(), strict=True)
    frame.attrs["values"] = dict(named)
    return frame


def draw_frame(design: Design, values: Floats, rng: np.random.Generator, latents: bool = False) -> pd.DataFrame:
    spec = design.population.spec
    given, dataset = design.draw(rng)
    full, (dataset,) = with_lagged_covariates(spec, (dataset,))
    values = np.append(values, [row.value or 0.0 for row in full.rows[len(spec.rows) :]])
    filled = {Node(name): dataset.column(name) for name in full.outcomes if not spec.parts(name)}
    try:
        with np.errstate(over="ignore"):
            generated = generate(full, values, dataset, rng, filled)
    except np.linalg.LinAlgError:
        raise SemstanError("With these values a feedback loop has no solution: its effects multiply to 1.") from None
    columns = {name: _as_reported(spec, name, column) for name, column in generated.columns.items() if spec.parts(name)}
    for node, value in generated.nodes.items() if latents else ():
        if spec.is_latent(node):
            own = value.astype(np.int64) if node == spec.membership else value
            repeated = any(node.name in level.latents for level in spec.levels[: node.level - 1])
            name = f"true_{node.name}_{spec.level_name(node.level)}" if repeated else f"true_{node.name}"
            columns[quantities.unused(name, {*columns, *given})] = own[dataset.unit(node.level)]
    frame = pd.concat([given, pd.DataFrame(columns, index=given.index)], axis="columns")
    missingness = design.missingness(frame, rng)
    skipped = missingness.pop(design.population.options.time or "", None)
    for name, missing in missingness.items():
        frame[name] = frame[name].mask(missing)
    if skipped is None:
        return frame
    return frame[~skipped] if design.counts is None else frame[~skipped].reset_index(drop=True)


def _as_reported(spec: Spec, name: str, column: Floats) -> Any:
    family = spec.family(name)
    family.require_uncapped(name, column)
    if name in spec.nominal:
        labelled = with_categories(spec, name, column)
        if isinstance(spec.categories[name][0], str):
            return labelled
        column = np.asarray(labelled, dtype=float)
    elif name in spec.categories:
        column = column - 1 + float(spec.categories[name][0])
    return column.astype(np.int64) if family.discrete and not np.isnan(column).any() else column
