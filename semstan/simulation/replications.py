"""Running an experiment's replications, and what all kinds of study say about them."""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import Model
from semstan.arrays import Floats
from semstan.engines.cores import available_cores
from semstan.engines.progress import progress_bar
from semstan.errors import SemstanError, counted, whole
from semstan.output.document import Code, Paragraph, Section, Summarized, Table, number
from semstan.output.files import PathLike
from semstan.simulation.experiment import Experiment, Label, Measure, Scenario, Task
from semstan.simulation.results_file import Record, ResultsFile
from semstan.simulation.workers import on_dask, on_processes

RUN_COLUMNS = ["n", "replication", "converged", "r_hat", "ess", "divergences", "seconds", "notes", "error"]
GIVEN_UP = "Each worker that took this replication died."
MOST_ERRORS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Replications(Summarized):
    """`example` is the fitted model on one of the data sets, and `truth` the population's values on its rows."""

    experiment: Experiment
    records: list[Record]
    example: Model
    truth: Floats

    @classmethod
    def run(
        cls,
        scenario: Scenario,
        measure: Measure,
        replications: int,
        seed: int | None,
        workers: int | None,
        dask: Any,
        path: PathLike | None,
        progress: bool,
    ) -> Self:
        tasks = [Task(n, one) for one in range(1, whole("replications", replications) + 1) for n in scenario.designs]
        if workers is not None and dask is not None:
            raise SemstanError("workers counts local processes, and a Dask cluster has its own. Give one of the two.")
        count = available_cores() if workers is None else whole("workers", workers)
        results_file = None if path is None else ResultsFile(path)
        if seed is None:
            seed = results_file.study["seed"] if results_file and results_file.study else secrets.randbits(31)
        experiment = Experiment(scenario, measure, whole("seed", seed, 0))
        example = experiment.dry_run()
        earlier = results_file.resume(experiment.description()) if results_file else []
        records = {Task(record["n"], record["replication"]): record for record in earlier}
        waiting = [task for task in tasks if task not in records]
        finished = on_processes(experiment, waiting, count) if dask is None else on_dask(experiment, waiting, dask)
        with closing(finished), progress_bar(len(waiting), progress) as advance:
            for task, record in finished:
                records[task] = record or task._asdict() | {"error": GIVEN_UP}
                if results_file and record:  # one that was given up gets another chance when the study is resumed
                    results_file.add(record)
                if advance:
                    advance(1)
        return cls(experiment, [records[task] for n in scenario.designs for task in tasks if task.n == n], *example)

    @property
    def seed(self) -> int:
        return self.experiment.seed

    @property
    def fitted(self) -> str:
        """The text of the model that was fitted."""
        return self.experiment.scenario.fitted

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each replication: its diagnostics and seconds, or its error."""
        runs = pd.DataFrame(self.records, columns=RUN_COLUMNS)
        notes = [" ".join(record.get("notes", ())) for record in self.records]
        return runs.assign(converged=runs["converged"].eq(True), notes=notes).astype({"error": "str"})

    @property
    def convergence(self) -> pd.DataFrame:
        """For each sample size, how many replications failed, and the share of all that converged."""
        runs = self.runs.groupby("n", sort=False)
        table = runs.agg(replications=("n", "size"), failed=("error", "count"), converged=("converged", "mean"))
        return table.assign(converged_mcse=rate_error(table["converged"], table["replications"])).reset_index()

    def data(self, replication: int, n: Label | None = None) -> pd.DataFrame:
        """One replication's data, drawn again."""
        return self.experiment.draw(self._task(replication, n))[1]

    def refit(self, replication: int, n: Label | None = None) -> Fit:
        """One replication's fit, made again here, to see what went on in it."""
        return self.experiment.fit(self._task(replication, n))[0]

    def _task(self, replication: int, n: Label | None) -> Task:
        sizes = list(self.experiment.scenario.designs)
        if n not in sizes and (n is not None or len(sizes) > 1):
            raise SemstanError(f"n must be one of this study's sample sizes: {', '.join(map(repr, sizes))}.")
        return Task(sizes[0] if n is None else n, whole("replication", replication))

    def _overview(self) -> Iterator[Section]:
        yield Section("Fitted model", [Code(self.fitted.strip("\n"))])
        rows = [
            [str(n), f"{count:,}", f"{failed:,}", with_error(rate, error)]
            for n, count, failed, rate, error in self.convergence.itertuples(index=False)
        ]
        errors = Counter(record["error"].splitlines()[0] for record in self.records if "error" in record)
        reasons = [
            Paragraph(f"{counted(count, 'replication')} failed: {error}", "warning")
            for error, count in errors.most_common(MOST_ERRORS)
        ]
        table = Table(["n", "replications", "failed", "converged"], rows)
        yield Section(f"Replications (seed {self.seed})", [table, *reasons])


def rate_error(rate: Any, count: Any) -> Any:
    return np.sqrt(rate * (1 - rate) / count)


def with_error(value: float, error: float) -> str:
    return number(value) + ("" if np.isnan(error) else f" ({number(error)})")
