"""The usual steps of measurement invariance, across groups, over waves, or both."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.invariance_models import Steps, invariance_models
from semstan.api.model import pop_sampling
from semstan.api.reading import ModelText
from semstan.api.selection import DIGITS, NO_ROWS, mean_indices
from semstan.errors import SemstanError
from semstan.output.document import Document, Paragraph, Section, Summarized, Table, number
from semstan.results.checks.comparison import difference_warning, loo_diagnostics
from semstan.results.checks.indices import ppp_if_any
from semstan.results.checks.survey.validation import standard_error
from semstan.results.modifications.breaks import COLUMNS, breaks
from semstan.results.modifications.table import Modifications


@dataclass(frozen=True, eq=False, repr=False)
class InvarianceSteps(Summarized):
    """`table` has a row for each of `fits`; its `dse` and the columns that end in `_diff` are against the row above.

    `breaks` has the equalities that each step should not have imposed.
    """

    table: pd.DataFrame
    fits: dict[str, Fit]
    notes: tuple[str, ...]
    breaks: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["step", *COLUMNS]))

    @property
    def texts(self) -> dict[str, str]:
        """Each step's model text, with a comment on the options that it needs across groups."""
        return {step: fit.model.text for step, fit in self.fits.items()}

    def summary(self) -> Document:
        changes = [name for name in self.table if f"{name}_diff" in self.table and name not in DIGITS]
        tables = [self._table([name for name in DIGITS if name in self.table])]
        tables += [self._table([one for name in changes for one in (name, f"{name}_diff")])] if changes else []
        return Document.of([Section("Measurement invariance", [*tables, *map(Paragraph, self.notes)])])

    def _table(self, shown: list[str]) -> Table:
        steps = self.table.iterrows()
        rows = [[str(step), *(number(row[name], DIGITS.get(name, 3)) for name in shown)] for step, row in steps]
        return Table(["", *shown], rows)


def invariance(
    model: ModelText,
    data: Any,
    group: str | None = None,
    waves: Sequence[Sequence[str]] | Sequence[str] | None = None,
    steps: Sequence[str] | str | None = None,
    **options: Any,
) -> InvarianceSteps:
    """Fit the configural, metric, scalar and strict models, or only some `steps`. The options are those of `fit`.

    `waves` lists each construct's factors in time, as in `[["f1", "f2", "f3"]]`. Their items are matched by position.
    """
    sampling = pop_sampling(options)
    if sampling.get("prior_only"):
        raise SemstanError("The invariance steps compare posteriors. Drop prior_only=True.")
    if sampling.get("code") is not None:
        raise SemstanError("Each invariance step has a program of its own, so code= can't stand for them. Drop it.")
    planned = invariance_models(model, data, options | {"group": group}, waves, steps)
    fits, notes = {step: each.sample(**sampling) for step, each in planned.models.items()}, planned.notes
    table = pd.DataFrame({"parameters": [each.n_parameters for each in planned.models.values()]}, index=list(fits))
    if next(iter(planned.models.values())).datasets[0].from_moments:
        notes.append(NO_ROWS)
    else:
        table = table.join(_cross_validation(fits))
        for reason, names in table[table["diag_diff"] != ""].groupby("diag_diff").groups.items():
            notes.append(f"With {reason}, dse is unreliable for: {', '.join(names)}.")
    means, cautions = zip(*map(mean_indices, fits.values()), strict=True)
    notes += dict.fromkeys(caution for own in cautions for caution in own)
    indices = pd.DataFrame(list(means), list(fits))
    table = table.assign(ppp=[ppp_if_any(fit.fitted) for fit in fits.values()]).join(indices)
    table = table.assign(converged=[fit.diagnostics.converged for fit in fits.values()])
    table = table.join(indices.diff().rename(columns=lambda name: f"{name}_diff"))
    for step in table.index[~table["converged"]]:
        notes.append(f'The {step} model has not converged, so do not rely on its row. See fits["{step}"].diagnostics.')
    found = pd.DataFrame(list(_breaks(fits, planned)), columns=["step", *COLUMNS])
    return InvarianceSteps(table, fits, (*notes, *_advice(found, planned.partial)), found)


def _cross_validation(fits: dict[str, Fit]) -> pd.DataFrame:
    results = [fit.loo() for fit in fits.values()]
    differences = np.diff([result.pointwise["elpd"] for result in results], axis=0, prepend=np.nan)
    table = pd.DataFrame(
        {"elpd": [result.elpd for result in results], "elpd_diff": differences.sum(axis=1)}, list(fits)
    )
    table["dse"] = np.sqrt(differences.shape[1] * differences.var(axis=1))
    if (first := next(iter(fits.values())).fitted).options.is_survey:
        table["dse"] = [standard_error(first, own) for own in differences]
    table["diag_diff"] = ["", *(difference_warning(*pair) for pair in pairwise(results))]
    return table.join(pd.DataFrame([loo_diagnostics(result) for result in results], list(fits)))


def _breaks(fits: dict[str, Fit], planned: Steps) -> Iterator[list[Any]]:
    for step, fit in fits.items():
        try:
            if words := planned.added[step]:
                if "loadings" in words and fit.model.spec.exploratory:
                    planned.notes.append(
                        f"The {step} step tests the loadings of efa() blocks together, not one by one."
                    )
                found = breaks(Modifications(fit.fitted, fit.model.text), words, planned.labels)
                yield from ([step, *row] for row in found.itertuples(index=False))
        except SemstanError as error:
            planned.notes.append(f"What breaks the {step} step is not known. {error}")


def _advice(found: pd.DataFrame, partial: Sequence[str]) -> Iterator[str]:
    for step, own in found.groupby("step", sort=False):
        worst = ", ".join(f"{name} (mi {mi:.1f})" for name, mi in zip(own["parameter"], own["mi"], strict=True))
        names = [name for name in own["group_partial"] if name]
        advice = f" Try group_partial={json.dumps([*partial, *names], ensure_ascii=False)}." if names else ""
        if len(names) < len(own):
            advice += " A marker's loading can't be freed: list another of its factor's items first."
        yield f"The {step} step is broken by {worst}.{advice}"
