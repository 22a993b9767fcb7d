"""Simulation studies: bias, coverage and power, with their Monte Carlo errors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semstan.api.reading import ModelText
from semstan.arrays import Floats
from semstan.errors import SemstanError, abridged
from semstan.output.document import Document, Paragraph, Section, Table, number
from semstan.output.files import PathLike
from semstan.results import quantities
from semstan.results.fitted import Fitted
from semstan.results.intervals import COLUMNS, describe, tails
from semstan.simulation.analysis_model import departures
from semstan.simulation.design import Size
from semstan.simulation.experiment import Measure, Scenario
from semstan.simulation.matching import matched
from semstan.simulation.replications import Replications, rate_error, with_error
from semstan.simulation.results_file import Record

MOST_DEPARTURES = 4


def study(
    model: ModelText,
    n: Size | Sequence[Size] = None,
    replications: int = 200,
    *,
    fitted: ModelText | None = None,
    fit_options: Mapping[str, Any] | None = None,
    from_priors: bool = False,
    prob: float = 0.95,
    seed: int | None = None,
    workers: int | None = None,
    dask: Any = None,
    path: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> "Study":
    """Simulate data from `model` and fit them, `replications` times for each sample size in `n`.

    The `fitted` model is by default `model` with its written values freed, but for those that identify it. The other
    options are those of `simulate`, `Model` and `Model.sample`; `fit_options` are options of `Model` for the fit alone.
    Replications run on `workers` local processes, or on `dask`: a client, a cluster or a scheduler's address. Each is
    added to the file `path` as it finishes, and the same call goes on from there.
    """
    tails(prob)
    scenario = Scenario.of(model, n, from_priors, fitted, fit_options, **options)
    return Study.run(scenario, Intervals(prob), replications, seed, workers, dask, path, progress)


@dataclass(frozen=True)
class Intervals(Measure):
    prob: float

    def __call__(self, fit: Fitted, truth: Floats, rng: np.random.Generator) -> Record:
        spec, fit = fit.spec, matched(fit, truth)
        table = describe(fit.reported(), self.prob)
        table.insert(0, "true", quantities.reported(spec, truth))
        names, rows = quantities.names(spec), table.to_numpy().tolist()
        return {"estimates": {names[place]: rows[place] for place in quantities.estimated(spec)}}


class Study(Replications):
    """What `semstan.study` returns. Print it, or ask for `performance()`."""

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each replication that did not fail and each parameter, with its true value and posterior."""
        rows = [
            (record["n"], record["replication"], record["converged"], name, *numbers)
            for record in self.records
            for name, numbers in record.get("estimates", {}).items()
        ]
        table = pd.DataFrame(rows, columns=["n", "replication", "converged", "parameter", "true", *COLUMNS])
        return table.astype({"converged": bool} | dict.fromkeys(["true", *COLUMNS], float))

    def performance(self, point: str = "mean", converged_only: bool = False) -> pd.DataFrame:
        """For each sample size and parameter, how the posterior `point` ("mean" or "median") and interval fared."""
        if point not in ("mean", "median"):
            raise SemstanError(f'point must be "mean" or "median", not {point!r}.')
        each = self.estimates.query("converged") if converged_only else self.estimates
        spec = self.example.spec
        positive = [spec.row_name(row) for row in spec.rows if quantities.kind(row) in ("variances", "shapes")]
        return performance(each.rename(columns={point: "estimate"}), positive)

    def summary(self, point: str = "mean", converged_only: bool = False) -> Document:
        table = self.performance(point, converged_only)
        sections = [*self._overview(), Section("", list(self._key(point, converged_only)))]
        header = ["", "true", "bias", "SD", "posterior SD", "coverage", "power"]
        for n, part in table.groupby("n", sort=False):
            rows = [
                [row["parameter"], number(row["true"]), with_error(row["bias"], row["bias_mcse"])]
                + [number(row[name]) for name in ("empirical_sd", "posterior_sd")]
                + [with_error(row[name], row[f"{name}_mcse"]) for name in ("coverage", "power")]
                for row in part.to_dict("records")
            ]
            sections.append(Section(f"n = {n}", [Table(header, rows)]))
        return Document.of(sections)

    def _key(self, point: str, converged_only: bool) -> Iterator[Paragraph]:
        which = "that converged" if converged_only else "that did not fail, converged or not"
        yield Paragraph(
            f"Bias and SD are those of the posterior {point}, over the replications {which}. Coverage is the share of "
            f"{100 * vars(self.experiment.measure)['prob']:g}% intervals that hold the true value, and power the share "
            "that exclude 0. Monte Carlo standard errors are in brackets."
        )
        if found := list(departures(self.example.spec, self.truth)):
            listed = abridged(found, MOST_DEPARTURES, "; ")
            yield Paragraph(
                f"The fitted model departs from the population: {listed}. If that changes a latent variable's scale or "
                "origin, bias and coverage compare unlike things.",
                "warning",
            )


def performance(each: pd.DataFrame, positive: list[str]) -> pd.DataFrame:
    """From a row for each replication and parameter. Those that are `positive` by nature have no power."""
    error = each["estimate"] - each["true"]
    defined = each["lower"].notna()
    each = each.assign(
        error=error,
        squared=error**2,
        width=each["upper"] - each["lower"],
        covers=each["true"].between(each["lower"], each["upper"]).astype(float).where(defined & each["true"].notna()),
        detects=((each["lower"] > 0) | (each["upper"] < 0)).astype(float),
    )
    each["detects"] = each["detects"].where(defined & ~each["parameter"].isin(positive))
    by = each.drop(columns=["replication", "converged"]).groupby(["n", "parameter"], sort=False)
    mean, sd, count = by.mean(), by.std(), by.count()
    # Where the truth is drawn anew each time, the spread that matters is that of the errors.
    spread, rmse = sd["error"].fillna(sd["estimate"]), np.sqrt(mean["squared"])
    columns = {
        "replications": count["estimate"],
        "true": mean["true"],
        "estimate": mean["estimate"],
        "bias": mean["error"],
        "bias_mcse": sd["error"] / np.sqrt(count["error"]),
        "empirical_sd": spread,
        "empirical_sd_mcse": spread / np.sqrt(2 * (count["estimate"] - 1).clip(lower=0)),
        "posterior_sd": mean["sd"],
        "rmse": rmse,
        "rmse_mcse": sd["squared"] / np.sqrt(count["squared"]) / (2 * rmse),
        "width": mean["width"],
        "coverage": mean["covers"],
        "coverage_mcse": rate_error(mean["covers"], count["covers"]),
        "power": mean["detects"],
        "power_mcse": rate_error(mean["detects"], count["detects"]),
    }
    return pd.DataFrame(columns).reset_index()
