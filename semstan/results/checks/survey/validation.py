"""Cross-validation that leaves out one PSU at a time, to first order: the design-based AIC of Lumley and Scott (2015).

Leaving out a PSU, and weighting up the rest of its stratum, costs the posterior variance of its centred log-likelihood.
Importance sampling would fail here, since one of few PSUs moves the posterior far.
"""

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.design_variance import Deviations
from semstan.ir.table import Spec
from semstan.numerics.likelihood import pointwise
from semstan.results.checks.units import batches, with_outcomes
from semstan.results.fitted import Fitted

STACKING_STEPS = 2000  # of EM, which creeps towards a weight of 0


def by_unit(spec: Spec, values: Floats, dataset: Dataset, tolerance: float, efficiency: float) -> Floats:
    """Units × their weighted (elpd, p, no Pareto k, Monte Carlo variance, error of integration), from unscaled draws.

    The PSUs' penalty is shared out by each unit's own influence.
    """
    assert dataset.design is not None
    weights, psu = unit_weights(spec, dataset), dataset.design.psu[dataset.unit_rows(spec.top_level)]
    (fitted, influence, error), deviations = np.empty((3, len(psu))), Deviations(dataset.design)
    changes, totals = np.zeros(()), np.zeros(len(values))
    for _, units, part in batches(spec, dataset, 0, len(values)):
        density, errors = pointwise(spec, values, part, tolerance)
        moves = weights[units] * (density - density.mean(axis=0))
        fitted[units], error[units] = logsumexp(density, axis=0) - np.log(len(values)), errors.mean(axis=0)
        changes, totals = changes + deviations(moves.T, psu[units]), totals + moves.sum(axis=1)
        influence[units] = np.square(moves).sum(axis=0)
    penalties, shares = np.square(changes).sum(axis=0), influence / max(influence.sum(), 1e-300)
    p, variance = shares * penalties.sum() / (len(values) - 1), np.var(totals - penalties) / len(values) / efficiency
    return np.column_stack([weights * fitted - p, p, np.full(len(p), np.nan), shares * variance, weights * error])


def unit_weights(spec: Spec, dataset: Dataset) -> Floats:
    weights = dataset.unit_weights(spec.top_level)
    return np.ones(len(dataset.unit_ids(spec.top_level))) if weights is None else weights


def standard_error(fit: Fitted, terms: Floats) -> float:
    """Of the sum of the units' weighted terms. The weights have a fixed sum, so that is a multiple of a ratio."""
    dataset = with_outcomes(fit.spec, fit.datasets[0])
    assert dataset.design is not None
    weights, psu = unit_weights(fit.spec, dataset), dataset.design.psu[dataset.unit_rows(fit.spec.top_level)]
    centred = terms - weights * terms.sum() / weights.sum()
    return float(np.linalg.norm(Deviations(dataset.design)(centred[:, None], psu)))


def compared(fit: Fitted, terms: Floats) -> dict[str, Floats]:
    """The columns of a comparison that rest on the design, from models × the weighted terms of this fit's units."""
    weights = unit_weights(fit.spec, with_outcomes(fit.spec, fit.datasets[0]))
    gaps = terms[terms.sum(axis=1).argmax()] - terms
    errors = np.array([standard_error(fit, own) for own in gaps])
    densities, shares = softmax(terms / weights, axis=0), np.full(len(terms), 1 / len(terms))
    for _ in range(STACKING_STEPS):
        shares = shares * (densities @ (weights / (shares @ densities))) / weights.sum()
    with np.errstate(invalid="ignore", divide="ignore"):
        return {"dse": errors, "p_worse": ndtr(gaps.sum(axis=1) / errors), "weight": shares}
