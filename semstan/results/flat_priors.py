"""Flat priors that leave the posterior improper, as the model or the draws show."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from semstan.analysis.priors.stated import improper_parameters
from semstan.errors import abridged
from semstan.ir.equations import equations
from semstan.ir.ranges import sampled_range
from semstan.ir.table import Node, Row, Spec
from semstan.results.fitted import Fitted

UNSETTLED = 1.05  # R-hat
SEPARATING = 10.0  # probits or logits for each SD of a predictor
MOST_NAMED = 4


def improper_posterior(fit: Fitted) -> Iterator[str]:
    """Where the likelihood can't make up for the prior, whatever the values in the data."""
    reasons: dict[str, list[Row]] = {}
    for row in _flat_rows(fit.spec):
        if reason := _reason(fit, row):
            reasons.setdefault(reason, []).append(row)
    for reason, rows in reasons.items():
        yield f"The flat prior of {_names(fit.spec, rows)} makes the posterior improper: {reason}. Give a proper prior."


def unsettled(fit: Fitted, r_hat: pd.Series) -> Iterator[str]:
    """Where the chains drift, or the data are separated."""
    drifting = set(r_hat.index[r_hat > UNSETTLED])
    if rows := [row for row in _flat_rows(fit.spec) if fit.spec.row_name(row) in drifting or _separates(fit, row)]:
        yield (
            f"The chains do not settle, or run far out, under the flat prior of {_names(fit.spec, rows)}. "
            "If the data set no limit there, the posterior is improper, and only a proper prior mends that."
        )


def improper_far_out(fit: Fitted) -> Iterator[str]:
    """Loadings can grow without end while the likelihood stays above 0, but chains seldom find the way there."""
    spec = fit.spec
    flat = [row for row in _flat_rows(spec) if row.op == "=~"]
    if rows := [row for row in flat if spec.family(row.rhs).ordinal or _may_vanish(spec, row)]:
        yield (
            f"The flat prior of {_names(spec, rows)} leaves the posterior improper, since the likelihood stays above 0 "
            "for endless loadings. Chains that converge describe only the region around the mode."
        )


def _flat_rows(spec: Spec) -> list[Row]:
    return [spec.row_of(number) for number in improper_parameters(spec)]


def _names(spec: Spec, rows: list[Row]) -> str:
    return abridged([spec.row_name(row) for row in rows], MOST_NAMED)


def _separates(fit: Fitted, row: Row) -> bool:
    """Whether an observed predictor's effect on a discrete outcome is so large that it all but determines it."""
    spec, dataset = fit.spec, fit.datasets[0]
    if row.op != "~" or not spec.family(row.lhs).discrete or not set(row.predictors) <= set(dataset.names):
        return False
    effect = np.median(np.abs(fit.posterior.values[..., spec.holders[row.parameter or 0][0]]))
    return bool(effect * np.nanstd(dataset.columns(row.predictors).prod(axis=1)) > SEPARATING)


def _reason(fit: Fitted, row: Row) -> str:
    spec, number = fit.spec, row.parameter or 0
    if row.is_extra:
        return f"the likelihood levels off as the {row.rhs} grows"
    if not row.is_variance or row.prior is None or number in spec.linked:
        return ""
    if row.prior.scale == "prec":
        possible = all(_possible_without(spec, holder) for holder in spec.rows_of(number))
        return "the likelihood stays above 0 as the precision grows" if possible else ""
    # With n units and k flat coefficients, the likelihood of a large SD falls as SD^(k - n).
    dataset, holders = fit.datasets[0], spec.rows_of(number)
    units = sum(int((dataset.group[dataset.unit_rows(one.level)] == spec.group_of(one.group)).sum()) for one in holders)
    places, flat = {(one.outcome, one.group) for one in holders}, _flat_rows(spec)
    spent = sum((one.outcome, one.group) in places and one.op in ("~", "~1") for one in flat)
    if units - spent <= (2 if row.prior.scale == "var" else 1):
        return f"there are too few {'rows' if row.outcome.is_row_level else 'clusters'} to limit a variance"
    return ""


def _possible_without(spec: Spec, row: Row) -> bool:
    """Whether the data are still possible without a residual, since another source of noise remains."""
    if spec.is_latent(row.outcome) or not row.outcome.is_row_level:
        return True
    system = equations(spec, row.group)
    return any(spec.is_latent(parent) and parent.is_row_level for parent in system[row.outcome].parents)


def _may_vanish(spec: Spec, loading: Row) -> bool:
    """Whether the prior of a factor's SD has mass at 0, where endless loadings fit as well as any."""
    index = equations(spec, loading.group)[Node(loading.lhs, loading.level)].variance
    if index is None or (row := spec.rows[index]).prior is None:
        return False
    assert row.prior is not None
    at_zero = row.prior.family in ("normal", "student_t", "cauchy", "exponential", "uniform", "flat")
    return at_zero and row.prior.scale == "sd" and sampled_range(spec, row)[0] == 0
