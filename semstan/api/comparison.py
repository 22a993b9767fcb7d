"""Comparing models: any fits by cross-validation, and the usual steps of measurement invariance."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import SAMPLING_DEFAULTS, Model, ModelText
from semstan.errors import SemstanError
from semstan.output.document import Document, Paragraph, Section, Summarized, Table, number
from semstan.results.checks.comparison import comparison, difference_warning, loo_diagnostics

# Ordinal items need their thresholds equal first, to put their latent responses on one scale.
STEPS = {"thresholds": "thresholds", "metric": "loadings", "scalar": "intercepts", "strict": "residuals"}
DIGITS = {"parameters": 0, "elpd": 1, "elpd_diff": 1, "dse": 1, "high_k": 0, "ppp": 3, "BRMSEA": 3, "BCFI": 3}


def compare(*fits: Fit | Mapping[str, Fit], **named: Fit) -> pd.DataFrame:
    """The best model first. Fits are given by name, as a mapping, or in a row, which numbers them.

    `elpd_diff` and its standard error `dse` are against the best; `weight` is for stacking; `high_k` counts the units
    whose Pareto k is too high. `p_worse` is the probability of predicting worse than the best. `diag_diff` is ArviZ's
    caution that it and `dse` are unreliable, with few units or a small difference. `dse` leaves out each fit's
    `monte_carlo_error` and `integration_error`.
    """
    pairs: list[tuple[str, Any]] = []
    for each in fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits:
        pairs += each.items() if isinstance(each, Mapping) else [(f"model {len(pairs) + 1}", each)]
    pairs += named.items()
    for name, fit in pairs:
        if not isinstance(fit, Fit):
            raise SemstanError(f"compare takes what semstan.fit returns, but {name} is of type {type(fit).__name__}.")
    if len(dict(pairs)) < max(len(pairs), 2):
        raise SemstanError("compare needs two or more fits with different names, as in compare(one=a, three=b).")
    return comparison({name: fit.fitted for name, fit in pairs})


@dataclass(frozen=True, eq=False, repr=False)
class InvarianceSteps(Summarized):
    """`table` has a row for each of `fits`; its `elpd_diff` and `dse` are against the row above."""

    table: pd.DataFrame
    fits: dict[str, Fit]
    notes: tuple[str, ...]

    def summary(self) -> Document:
        shown = [name for name in DIGITS if name in self.table]
        rows = [
            [str(step), *(number(row[name], DIGITS[name]) for name in shown)] for step, row in self.table.iterrows()
        ]
        return Document.of(
            [Section("Measurement invariance", [Table(["", *shown], rows), *map(Paragraph, self.notes)])]
        )


def invariance(model: ModelText, data: Any, group: str | None = None, **options: Any) -> InvarianceSteps:
    """Fit the configural, metric, scalar and strict models. The options are those of `fit`."""
    if group is None:
        raise SemstanError('Invariance is across groups: name their column, as in group="school".')
    sampling = {name: options.pop(name) for name in SAMPLING_DEFAULTS if name in options}
    if sampling.get("prior_only"):
        raise SemstanError("The invariance steps compare posteriors. Drop prior_only=True.")
    if sampling.get("code") is not None:
        raise SemstanError("Each invariance step has a program of its own, so code= can't stand for them. Drop it.")
    models, notes = _models(model, data, options | {"group": group})
    fits = {step: each.sample(**sampling) for step, each in models.items()}
    table = pd.DataFrame({"parameters": [each.n_parameters for each in models.values()]}, index=list(fits))
    if models["configural"].datasets[0].from_moments:
        notes.append("Cross-validation is left out, since it needs the rows of data.")
    else:
        table = table.join(_cross_validation(fits))
        for reason, names in table[table["diag_diff"] != ""].groupby("diag_diff").groups.items():
            notes.append(f"With {reason}, dse is unreliable for: {', '.join(names)}.")
    table = table.join(pd.DataFrame.from_dict({step: _figures(fit) for step, fit in fits.items()}, orient="index"))
    for step in table.index[~table["converged"]]:
        notes.append(f'The {step} model has not converged, so do not rely on its row. See fits["{step}"].diagnostics.')
    return InvarianceSteps(table, fits, tuple(notes))


def _models(text: ModelText, data: Any, options: dict[str, Any]) -> tuple[dict[str, Model], list[str]]:
    """All are built before any is sampled. One that restricts nothing more than the one before is left out."""
    last = Model(text, data, **options)
    spec, equal = last.spec, list(last.options.group_equal)
    for word in (word for word in STEPS.values() if word in (*equal, *last.options.group_similar)):
        raise SemstanError(
            f"invariance() itself holds the {word} equal. Take them out of group_equal and group_similar."
        )
    if spec.n_groups < 2 or not any(row.op == "=~" for row in spec.rows):
        raise SemstanError("Measurement invariance needs a factor with its indicators (=~), and two or more groups.")
    models, notes = {"configural": last}, []
    for step, word in STEPS.items():
        if word == "thresholds" and not spec.categories:
            continue
        equal.append(word)
        model = Model(text, data, **options | {"group_equal": equal})
        if model.n_parameters < last.n_parameters:
            models[step] = last = model
        else:
            notes.append(
                f"There is no {step} row: here equal {word} restrict nothing beyond the {list(models)[-1]} model."
            )
    if binary := [name for name, categories in spec.categories.items() if len(categories) == 2]:
        notes.append(
            f"A binary item ({', '.join(binary)}) keeps a residual variance of 1 in every group: the metric model "
            "holds its discrimination equal, and the scalar model its difficulty too."
        )
    return models, notes


def _cross_validation(fits: dict[str, Fit]) -> pd.DataFrame:
    results = [fit.loo() for fit in fits.values()]
    differences = np.diff([result.pointwise["elpd"] for result in results], axis=0, prepend=np.nan)
    table = pd.DataFrame(
        {"elpd": [result.elpd for result in results], "elpd_diff": differences.sum(axis=1)}, list(fits)
    )
    table["dse"] = np.sqrt(differences.shape[1] * differences.var(axis=1))
    table["diag_diff"] = ["", *(difference_warning(*pair) for pair in pairwise(results))]
    return table.join(pd.DataFrame([loo_diagnostics(result) for result in results], list(fits)))


def _figures(fit: Fit) -> dict[str, Any]:
    figures: dict[str, Any] = {"ppp": float(fit.ppp())}
    with suppress(SemstanError):  # the indices are given only where they are valid
        figures |= {str(name): mean for name, mean in fit.fit_indices()["mean"].items()}
    return figures | {"converged": fit.diagnostics.converged}
