"""Prior and posterior predictive replicates, with the data's own covariates, groups, clusters and missingness."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.logits import mark_logits
from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.numerics.covariates import draw_covariates
from semstan.numerics.generation import generate
from semstan.numerics.membership import in_class
from semstan.numerics.stationary_persons import stationary_persons
from semstan.planning.structure import structure_of
from semstan.results.checks.draws import PriorSampler, draw_count, generator, thinned, with_prior_draws
from semstan.results.checks.made_up_design import with_design
from semstan.results.checks.new_rows import with_categories
from semstan.results.checks.units import own_outcomes
from semstan.results.fitted import Fitted

CELLS = 5e6  # in all replicates together
PRIOR_DRAWS = 1000


def replicates(
    spec: Spec,
    values: Floats,
    dataset: Dataset,
    rng: np.random.Generator,
    complete: bool = False,
    stationary: bool = False,
) -> Iterator[Floats]:
    """Tables of draws × the dataset's columns × rows, a few draws at a time. `complete` ones lack no outcome."""
    outcomes, missing = own_outcomes(spec), np.isnan(dataset.values.T)
    if complete:
        missing[np.isin(dataset.names, outcomes)] = False
    for draws in chunks(len(values), len(dataset) * len(structure_of(spec).system)):
        columns = generated(spec, values[draws], dataset, rng, stationary)
        table = np.empty((draws.stop - draws.start, *missing.shape))
        for place, name in enumerate(dataset.names):
            table[:, place] = columns[name] if name in outcomes else dataset.column(name)
        np.copyto(table, np.nan, where=missing)
        mark_logits(spec, dataset.names, table.swapaxes(0, 1))
        yield table


def generated(
    spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator, stationary: bool = False
) -> dict[str, Floats]:
    """Each outcome, draws × rows, without missing values. Its persons may be held to `stationary` series."""
    with np.errstate(over="ignore", invalid="ignore"):
        covariates = draw_covariates(spec, values, in_class(spec, dataset, 0), rng)  # all classes share their model
        covariates |= stationary_persons(spec, values, dataset, covariates, rng) if stationary else {}
        return generate(spec, values, dataset, rng, covariates).columns


def predictive(fit: Fitted, prior: PriorSampler | None, draws: int | None, seed: int | None) -> pd.DataFrame:
    """Replicates of the outcomes, indexed by `draw` and then as the data are: 100 of them, or fewer of large data.

    Each has new latent variables and cluster effects, and the data's own covariates and missingness. They come from the
    priors if there is a `prior` sampler or the fit is `prior_only`.
    """
    fit = with_design(fit, seed, "predictive draws")
    spec, dataset = fit.spec, fit.datasets[0]
    count = draw_count(draws, dataset.values.size, CELLS, 1, 100)
    source, names = source_of(fit, prior, count, seed), own_outcomes(spec)
    if draws is not None and draws > (available := source.n_draws):
        raise SemstanError(f"Each replicate takes a draw of the parameters, and this fit has only {available:,}.")
    table = np.concatenate(list(replicate_tables(source, names, count, seed)))[:count]
    table += np.array([dataset.centres.get(name, 0.0) for name in names])[:, None]
    rows = dataset.index.to_flat_index()
    index = pd.MultiIndex.from_product([range(len(table)), rows], names=["draw", rows.name])
    return pd.DataFrame({name: with_categories(spec, name, table[:, k].ravel()) for k, name in enumerate(names)}, index)


def source_of(fit: Fitted, prior: PriorSampler | None, count: int, seed: int | None) -> Fitted:
    """The draws that replicates are made from: the prior's if there is a sampler for it, and else the fit's own."""
    return with_prior_draws(fit, prior, seed, max(count, PRIOR_DRAWS)) if prior else fit


def replicate_tables(
    fit: Fitted, names: list[str], count: int, seed: int | None, complete: bool = False
) -> Iterator[Floats]:
    """Tables of draws × `names` × rows, a few draws at a time."""
    rng = generator(fit, seed)
    for dataset, values in thinned(fit, count):
        columns = [dataset.names.index(name) for name in names]
        yield from (table[:, columns] for table in replicates(fit.spec, values, dataset, rng, complete))
