"""Data that the model would produce, before and after it has seen the real ones."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError, did_you_mean
from semstan.results.checks.draws import affordable, generator, prior_fit, require_rows, thinned
from semstan.results.checks.new_rows import labelled
from semstan.results.checks.replicates import replicates
from semstan.results.checks.sample_statistics import CORRELATIONS
from semstan.results.checks.selection import completions, is_selective
from semstan.results.checks.statistics import comparisons
from semstan.results.checks.units import chosen_outcomes, own_outcomes
from semstan.results.intervals import tails

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semstan.api.fit import Fit

CELLS = 5e6  # in all replicates together
PRIOR_DRAWS = 1000
MOST_PANELS = 36


def predictive(fit: "Fit", prior: bool = False, draws: int | None = None, seed: int | None = None) -> pd.DataFrame:
    """Replicates of the outcomes, indexed by `draw` and then as the data are: 100 of them, or fewer of large data.

    Each has new latent variables and cluster effects, and the data's own covariates and holes. They come from the
    priors if `prior` is set or the fit is `prior_only`.
    """
    require_rows(fit, "predictive draws")
    spec, dataset = fit.model.spec, fit.model.datasets[0]
    count = affordable(draws, dataset.values.size, CELLS, 1, 100)
    source, names = _source(fit, prior, count, seed), own_outcomes(spec)
    if draws is not None and draws > (available := source.posterior.values[..., 0].size):
        raise SemstanError(f"Each replicate takes a draw of the parameters, and this fit has only {available:,}.")
    table = np.concatenate(list(_tables(source, names, count, seed)))[:count]
    rows = dataset.index.to_flat_index()
    index = pd.MultiIndex.from_product([range(len(table)), rows], names=["draw", rows.name])
    return pd.DataFrame({name: labelled(spec, name, table[:, k].ravel()) for k, name in enumerate(names)}, index)


def plot_predictive(
    fit: "Fit",
    names: Sequence[str] | str | None = None,
    kind: str = "distributions",
    prior: bool = False,
    group: str | None = None,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
) -> "Figure":
    """The data against replicates: each outcome's distribution, or with `kind="correlations"` each pair's."""
    from semstan.output.plots import checks as charts

    if kind not in (kinds := ("distributions", CORRELATIONS)):
        raise SemstanError(f'kind must be "distributions" or "correlations", not {kind!r}.{did_you_mean(kind, kinds)}')
    require_rows(fit, "predictive plots")
    spec, dataset, ends = fit.model.spec, fit.model.datasets[0], tails(prob)
    chosen, number = chosen_outcomes(spec, names), _group(fit, group)
    count = affordable(draws, dataset.values.size, CELLS, 40, 400)
    source = _source(fit, prior, count, seed)
    title = f"{'Prior' if source.posterior.prior_only else 'Posterior'} predictive check"
    if kind == CORRELATIONS:
        found = comparisons(source, count, generator(fit, seed))
        found = [each for each in found if each.check == CORRELATIONS and number in (None, each.group)]
        return charts.correlations(spec, found, chosen, ends, title)
    title += f", group {group}" * (number is not None)
    if names is None and len(chosen) > MOST_PANELS:
        title, chosen = f"{title}: the first {MOST_PANELS} of {len(chosen)} outcomes", chosen[:MOST_PANELS]
    rows = slice(None) if number is None else dataset.group == number
    complete, observed = not source.posterior.prior_only and is_selective(spec, dataset), dataset.values.T
    if complete:
        observed = next(completions(spec, thinned(fit, 1)[0][1], dataset, generator(fit, seed)))[0]
        title += ", with missing values imputed"
    observed = observed[[dataset.names.index(name) for name in chosen]]
    replicated = (table[..., rows] for table in _tables(source, chosen, count, seed, complete))
    return charts.distributions(spec, chosen, observed[:, rows], replicated, ends, title)


def _source(fit: "Fit", prior: bool, count: int, seed: int | None) -> "Fit":
    return prior_fit(fit, seed, max(count, PRIOR_DRAWS)) if prior else fit


def _tables(fit: "Fit", names: list[str], count: int, seed: int | None, complete: bool = False) -> Iterator[Floats]:
    rng = generator(fit, seed)
    for dataset, values in thinned(fit, count):
        columns = [dataset.names.index(name) for name in names]
        yield from (table[:, columns] for table in replicates(fit.model.spec, values, dataset, rng, complete))


def _group(fit: "Fit", group: str | None) -> int | None:
    groups = fit.model.spec.groups
    if group is not None and str(group) not in groups:
        raise SemstanError(f"There is no group {group}. The groups are: {', '.join(groups) or 'none'}.")
    return None if group is None else groups.index(str(group))
