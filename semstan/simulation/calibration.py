"""Simulation-based calibration: if a fit is right, the truth's rank among its draws is uniform over the prior."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from semstan.api.model import Model
from semstan.api.reading import ModelText
from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError, whole
from semstan.numerics.likelihood import log_likelihood
from semstan.numerics.prior_draws import oriented
from semstan.output.document import Document, Paragraph, Section, Table, number
from semstan.output.files import PathLike
from semstan.results import quantities
from semstan.results.fitted import Fitted
from semstan.simulation.design import Size
from semstan.simulation.experiment import Measure, Scenario
from semstan.simulation.matching import by_size
from semstan.simulation.population import Population
from semstan.simulation.replications import Replications
from semstan.simulation.results_file import Record

LOG_LIKELIHOOD = "log-likelihood"
TOLERANCE = 1e-3  # for each unit; any function of values and data is a valid test quantity, so this costs no rigour
LEVEL = 0.05
DEGREE = 4  # of the smooth test's polynomials


def calibrate(
    model: ModelText,
    n: Size = None,
    replications: int = 300,
    *,
    ranks: int = 100,
    fitted: ModelText | None = None,
    fit_options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    dask: Any = None,
    path: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> "Calibration":
    """Draw values from the priors and data from those, fit, and rank each true value among the thinned draws.

    There are `ranks` possible ranks. The other arguments are those of `study`. Priors must be stated, since the
    defaults depend on the data. `fitted` and `fit_options` are for seeing what a wrong model does to the ranks.
    """
    scenario = Scenario.of(model, n, True, fitted, fit_options, **options)
    draws = whole("chains", scenario.sampling["chains"]) * whole("draws", scenario.sampling["draws"])
    if draws < whole("ranks", ranks, 5) - 1:
        raise SemstanError(f"{ranks} ranks need at least {ranks - 1} draws in all, and there are {draws}.")
    measure = Ranks(ranks, same_priors=fitted is None and "priors" not in (fit_options or {}))
    return Calibration.run(scenario, measure, replications, seed, workers, dask, path, progress)


@dataclass(frozen=True)
class Ranks(Measure):
    ranks: int
    same_priors: bool

    def check(self, population: Population, model: Model) -> None:
        spec = population.spec
        drawn_from = {spec.row_name(row): row.prior for row in spec.rows}
        for row in model.spec.rows if self.same_priors else ():
            name = model.spec.row_name(row)
            if row.is_smooth:
                raise SemstanError(f"The knots of {name} depend on the data, so its prior can't be calibrated.")
            if row.hidden and row.free and not row.moderation:
                raise SemstanError(
                    f"The fit models the covariate {row.lhs} under priors that depend on the data. For calibration, "
                    f"make it part of the model: {row.lhs} ~~ {row.lhs}."
                )
            if row.prior != drawn_from.get(name):
                raise SemstanError(
                    f"Calibration needs the same priors for drawing and for fitting, but the default for {name} "
                    f'depends on the data. State it, as in priors={{"{model.spec.prior_class(row)}": ...}}.'
                )

    def accepts(self, population: Population, data: pd.DataFrame) -> bool:
        """Choosing by the data alone leaves each posterior, and so the ranks' distribution, as it is."""
        return all(data[name].nunique() == len(known) for name, known in population.spec.categories.items())

    def __call__(self, fit: Fitted, truth: Floats, rng: np.random.Generator) -> Record:
        spec, dataset = fit.spec, fit.datasets[0]
        draws = fit.values().reshape(-1, len(truth))
        kept = draws[np.linspace(0, len(draws), self.ranks - 1, endpoint=False).astype(int)]
        # A fit takes its signs from its mode. One rule for the truth and the draws alike makes them comparable.
        values = oriented(spec, np.vstack([truth, kept]))
        values = by_size(spec, values, dataset)
        columns = dict(zip(quantities.names(spec), quantities.reported(spec, values).T, strict=True))
        names = [spec.row_name(spec.rows[rows[0]]) for rows in spec.holders.values() if not spec.rows[rows[0]].hidden]
        tested = {name: columns[name] for name in names + [definition.name for definition in spec.definitions]}
        if np.isfinite(truth).all():
            with suppress(SemstanError):  # where states can only be sampled, there is no likelihood to rank
                tested[LOG_LIKELIHOOD] = log_likelihood(spec, values, dataset, TOLERANCE).value
        return {"ranks": {name: _rank(column, rng) for name, column in tested.items() if not np.isnan(column).any()}}


def _rank(column: Floats, rng: np.random.Generator) -> int:
    """The rank of the first value among the rest, with ties broken at random."""
    return int((column[1:] < column[0]).sum() + rng.integers((column == column[0]).sum()))


class Calibration(Replications):
    """What `semstan.calibrate` returns."""

    @property
    def ranks(self) -> pd.DataFrame:
        """A row for each replication that did not fail, and a column for each test quantity."""
        found = {(r["n"], r["replication"]): r["ranks"] for r in self.records if "ranks" in r}
        index = pd.MultiIndex.from_tuples(list(found), names=["n", "replication"])
        return pd.DataFrame(list(found.values()), index=index)

    @property
    def tests(self) -> pd.DataFrame:
        """Each quantity's mean rank as a share (0.5 is right), and its p-value before and after Holm's correction."""
        ranks, most = self.ranks, vars(self.experiment.measure)["ranks"] - 1
        p = np.array([smooth_test(column.dropna().to_numpy(int), most) for _, column in ranks.items()])
        table = pd.DataFrame({"mean_rank": ranks.mean() / most, "p": p, "p_adjusted": holm(p)})
        return table.rename_axis("quantity").reset_index()

    @property
    def p_value(self) -> float:
        """Of the hypothesis that all ranks are uniform."""
        return float(self.tests["p_adjusted"].min())

    def summary(self) -> Document:
        rows = [[name, *map(number, figures)] for name, *figures in self.tests.itertuples(index=False)]
        if any("error" in record for record in self.records):
            verdict = Paragraph("Some replications failed, so these ranks are not the whole story.", "warning")
        elif self.p_value < LEVEL:
            verdict = Paragraph(f"The ranks are not uniform (p = {self.p_value:.2g}).", "warning")
        else:
            verdict = Paragraph(f"The ranks show no departure from uniformity (p = {self.p_value:.2g}).", "good")
        table = Table(["", "mean rank", "p", "adjusted p"], rows)
        return Document.of([*self._overview(), Section("Ranks", [verdict, table])])


def smooth_test(ranks: Ints, most: int) -> float:
    """The p-value of Neyman's smooth test for ranks from 0 to `most`.

    It looks at the means of the first orthonormal polynomials of the rank, so it spends its power on what a wrong
    posterior does to the histogram: a slope (bias), a bowl (too narrow), a hump (too wide), or wrong tails.
    """
    powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, most + 1), DEGREE)
    polynomials = np.linalg.qr(powers)[0][:, 1:] * np.sqrt(most + 1)
    return float(chi2.sf(len(ranks) * np.square(polynomials[ranks].mean(axis=0)).sum(), DEGREE))


def holm(p_values: Floats) -> Floats:
    """Holm's adjusted p-values, which bound the chance of any false alarm however the tests are related."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1)).clip(max=1)
    return adjusted
