"""The Bayes factor of one fit against another, from their marginal likelihoods."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from semstan.analysis.priors.density import prior_units
from semstan.errors import abridged
from semstan.inference.posterior import Change
from semstan.ir.hidden import auxiliaries
from semstan.ir.prior import Prior
from semstan.results.checks.comparison import different_data, matching_rows
from semstan.results.checks.units import own_outcomes
from semstan.results.edits import require_unchanged
from semstan.results.fitted import Fitted
from semstan.results.hypotheses.bayes_factor import default_parameters
from semstan.results.hypotheses.integrals import log_mean
from semstan.results.hypotheses.joint import require_supported
from semstan.results.hypotheses.marginal_likelihood import WHAT, marginal_likelihood
from semstan.results.hypotheses.wording import BayesFactor, Ratio

ONE, OTHER = "this model", "the other model"
WIDTHS = (0.2, 1.0, 5.0)  # the defaults are about five times as wide as standardized effects are
DECISIVE = np.log(3)  # a Bayes factor below 3 is no evidence to speak of


class Candidate(NamedTuple):
    """A fit, with its `model.priors` and its verdict."""

    fit: Fitted
    priors: pd.DataFrame
    converged: bool


def two_fits(one: Candidate, other: Candidate, draws: int | None, seed: int | None) -> BayesFactor:
    for fit, *_ in (one, other):
        require_unchanged(fit.posterior, Change.PRIORS, "A marginal likelihood")
        require_supported(fit, WHAT)
    _require_same_data(one.fit, other.fit)
    first, second = (marginal_likelihood(each.fit, draws, seed, each.converged) for each in (one, other))
    log_bf, error = first.log - second.log, float(np.hypot(first.error, second.error))
    notes = [f"The log marginal likelihoods are {first.log:.2f} and {second.log:.2f}."]
    notes += [f"{name.capitalize()}: {note}" for name, own in ((ONE, first), (OTHER, second)) for note in own.notes]
    one, other = (each._replace(fit=each.fit.unrotated) for each in (one, other))
    ours, theirs = _unshared_defaults(one, other.fit), _unshared_defaults(other, one.fit)
    ratios = [Ratio(1.0, "the priors as they are", OTHER, log_bf, error)]
    if any(_is_normal(each.fit, n) for each, own in ((one, ours), (other, theirs)) for n in own):
        changes = {w: _change(one.fit, ours, w) - _change(other.fit, theirs, w) for w in WIDTHS if w != 1}
        ratios += [Ratio(w, "the defaults that differ, roughly", OTHER, log_bf + c, error) for w, c in changes.items()]
    sides = ((one.fit.spec, ours), (other.fit.spec, theirs))
    if names := list(dict.fromkeys(spec.row_name(spec.row_of(number)) for spec, own in sides for number in own)):
        verdicts = {np.sign(each.log_bf) * (abs(each.log_bf) > DECISIVE) for each in ratios}
        verdict = "Default priors decide this answer" if len(verdicts) > 1 else "Its size rests on default priors"
        notes.append(f"{verdict}: the models differ in those of {abridged(names, 6)}. State your own with priors=.")
    return BayesFactor(ONE, tuple(sorted(ratios)), tuple(notes))


def _require_same_data(one: Fitted, other: Fitted) -> None:
    def refuse(reason: str) -> None:
        raise different_data("This fit", "the other", reason)

    datasets, outcomes, auxiliary = (one.datasets[0], other.datasets[0]), own_outcomes(one.spec), auxiliaries(one.spec)
    if set(auxiliary) != set(auxiliaries(other.spec)):
        refuse("their auxiliary variables differ.")
    if set(outcomes) == set(own_outcomes(other.spec)) and any(each.from_moments for each in datasets):
        # Rows that stand in for moments are arbitrary but for these.
        tables = [each.columns(outcomes) for each in datasets]
        ours, theirs = (np.r_[len(table), table.mean(axis=0), np.cov(table.T).ravel()] for table in tables)
        if not np.allclose(ours, theirs, rtol=1e-7, atol=1e-10 * np.nanmax(np.abs(tables[0])), equal_nan=True):
            refuse("their sample sizes, means or covariances differ.")
        return
    matching_rows("This fit", one, "the other", other)
    ours, theirs = (np.sort(each.columns(auxiliary), axis=0) for each in datasets)
    if auxiliary and not np.array_equal(ours, theirs, equal_nan=True):
        refuse("the values of their auxiliary variables differ.")


def _unshared_defaults(one: Candidate, other: Fitted) -> list[int]:
    """The parameters with a default prior that the other model lacks, or has under another prior."""

    def known_as(fit: Fitted) -> dict[int, tuple[object, Prior | None]]:
        rows = {number: fit.spec.row_of(number) for number in fit.spec.holders}
        return {number: ((row.slot, row.group), row.prior) for number, row in rows.items() if not row.hidden}

    theirs, defaults = set(known_as(other).values()), default_parameters(one.fit.spec, one.priors)
    return [number for number, key in known_as(one.fit).items() if number in defaults and key not in theirs]


def _is_normal(fit: Fitted, number: int) -> bool:
    prior = fit.spec.row_of(number).prior
    return prior is not None and prior.family == "normal"


def _change(fit: Fitted, numbers: list[int], width: float) -> float:
    """In the log marginal likelihood, if these normal priors were so many times as wide: the sum of each one's own."""
    normal = [number for number in numbers if _is_normal(fit, number)]
    if not normal:
        return 0.0
    scores = prior_units(fit.spec, normal, fit.posterior.values).reshape(-1, len(normal))
    return sum(log_mean(own**2 * (1 - width**-2) / 2 - np.log(width)).value for own in scores.T)
