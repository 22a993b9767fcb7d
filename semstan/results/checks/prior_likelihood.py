"""The prior, marginal likelihood and posterior of one quantity, as curves.

The marginal likelihood has all other parameters integrated out under their priors, and is the posterior density over
the prior's. That ratio is known only where the posterior has draws, which miss the likelihood if the prior is strong
or conflicts with the data. The marginal likelihood is the same under any prior of that one parameter, so the model is
then sampled again under a wide one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import hypot

import numpy as np

from semstan.analysis.priors.stated import is_improper, normal_sets
from semstan.analysis.scales import typical
from semstan.analysis.signs import reflections
from semstan.analysis.starts.values import start_values
from semstan.arrays import Floats
from semstan.inference.convergence import convergence
from semstan.ir.prior import FLAT, Prior
from semstan.ir.ranges import sampled_range
from semstan.ir.table import Row, Spec
from semstan.results import quantities
from semstan.results.checks.prior_margins import (
    PriorMargins,
    estimated_density,
    stated_density,
    stated_quantiles,
    with_changes,
)

type Curve = tuple[Floats, Floats]

POINTS = 300
BULK, CORE, WELL_DRAWN = (0.001, 0.999), (0.025, 0.975), (0.01, 0.99)  # quantiles
WEAK = 0.25  # the SD of the log prior over the posterior, which is about how many SDs the prior moves it
FLAT_HEIGHT = 0.15  # of the posterior's peak
FARTHEST = 20  # widths of the posterior and likelihood: a strong prior that lies further off stays out of the picture
SETTLED = 1.05  # R-hat


@dataclass(frozen=True, eq=False)
class Curves:
    """Each has an area of 1, except an improper prior and a partial likelihood; `remark` then says so."""

    prior: Curve
    posterior: Curve
    likelihood: Curve | None
    remark: str


def prior_quantiles(margins: PriorMargins, place: int, probabilities: tuple[float, ...]) -> Floats:
    row = margins.row_with_formula(place)
    return stated_quantiles(row, probabilities) if row else np.nanquantile(margins.draws[:, place], probabilities)


def curves(margins: PriorMargins, place: int, draws: Floats, with_likelihood: bool) -> Curves:
    """`draws` are the posterior's. A variance is worked on as an SD, whose densities have no pole at 0."""
    spec, rows, row = margins.spec, quantities.visible_rows(margins.spec), margins.row_with_formula(place)
    power = 2 if place < len(rows) and rows[place].is_variance else 1
    own = draws[np.isfinite(draws)] ** (1 / power)
    if row:
        prior: Callable[[Floats], Floats] = partial(stated_density, spec, row)
    else:
        prior = partial(estimated_density, margins.draws[:, place] ** (1 / power))

    def on_table_scale(x: Floats, density: Floats) -> Curve:
        return x**power, density / (power * x ** (power - 1))

    x = _grid(own, BULK)
    posterior, likelihood, remark = on_table_scale(x, estimated_density(own, x)), None, ""
    is_strong = not _is_weak(spec, row, own, prior)
    if with_likelihood and not is_strong:
        likelihood = _scaled(*_ratio(own, prior, x), power)
    elif with_likelihood and row and row.prior == spec.row_of(row.parameter or 0).prior:  # it has a prior to itself
        ratio, remark = _under_wide_prior(margins, row, own)
        likelihood = _scaled(*ratio, power)
    elif with_likelihood:
        # Each density is sound only where it has many draws.
        x = _grid(own, CORE)
        least, most = (0, np.inf) if row else prior_quantiles(margins, place, WELL_DRAWN)
        x, remark = x[(least <= x**power) & (x**power <= most)], "no likelihood: too far out in the prior's tail"
        if len(x) > POINTS / 2 and prior(x).min() > 0:
            x, height = _ratio(own, prior, x)
            likelihood = x**power, height * posterior[1].max() / height.max()
            remark = "likelihood only where the posterior lies"
    shown = np.concatenate([posterior[0], likelihood[0] if likelihood else []])
    low, high = _window(shown, prior_quantiles(margins, place, (0.02, 0.98)), is_strong and with_likelihood)
    x = np.linspace(max(low, high / POINTS**2) if power == 2 else low, high, 4 * POINTS) ** (1 / power)
    x, density = on_table_scale(x, prior(x))
    if row and is_improper(spec, row):
        density *= FLAT_HEIGHT * posterior[1].max() / np.interp(np.median(own) ** power, x, density)
        remark = remark or "flat prior, at an arbitrary height"
    return Curves((x, density), posterior, likelihood, remark)


def _grid(draws: Floats, ends: tuple[float, float]) -> Floats:
    low, high = np.quantile(draws, ends)
    return np.linspace(low, high, POINTS)


def _window(shown: Floats, prior: Floats, whole_prior: bool) -> tuple[float, float]:
    """Around the other curves. A weak prior is a low, flat line there."""
    low, high, span = shown.min(), shown.max(), np.ptp(shown)
    if whole_prior and np.abs(prior - low).max() < FARTHEST * span:
        low, high = min(low, prior[0]), max(high, prior[1])
        return low - (high - low) / 10, high + (high - low) / 10
    reach = span / 2 if np.ptp(prior) > FARTHEST * span else span
    return np.clip(prior[0], low - reach, low - span / 5), np.clip(prior[1], high + span / 5, high + reach)


def _is_weak(spec: Spec, row: Row | None, draws: Floats, prior: Callable[[Floats], Floats]) -> bool:
    """Whether the posterior's draws cover the likelihood: the prior neither moves it nor cuts it off."""
    low, high = np.quantile(draws, BULK)
    density = prior(draws.clip(low, high))
    if row:
        ends = set(sampled_range(spec, row)) - set(sampled_range(spec, replace(row, prior=None)))
        if any(low - draws.std() / 2 < end < high + draws.std() / 2 for end in ends):
            return False
    return bool(density.min() > 0 and np.log(density).std() < WEAK)


def _ratio(draws: Floats, prior: Callable[[Floats], Floats], x: Floats) -> Curve:
    return x, estimated_density(draws, x) / prior(x)


def _scaled(x: Floats, height: Floats, power: int) -> Curve:
    """A likelihood takes no Jacobian on its way to the table's scale."""
    return x**power, height / np.trapezoid(height, x**power)


def _under_wide_prior(margins: PriorMargins, row: Row, draws: Floats) -> tuple[Curve, str]:
    number, spec = row.parameter or 0, _with_wide_prior(margins, row, draws)
    values = margins.resampled(spec)[..., spec.holders[number][:1]]
    is_rough = convergence(values, margins.fit.frames).r_hat[0] > SETTLED
    draws = values.ravel() ** (0.5 if row.is_variance else 1)
    ratio = _ratio(draws, partial(stated_density, spec, spec.row_of(number)), _grid(draws, BULK))
    return ratio, "rough likelihood: its chains did not converge" if is_rough else ""


def _with_wide_prior(margins: PriorMargins, row: Row, draws: Floats) -> Spec:
    """The model with a wide margin for one parameter, and the same prior for all others given that one."""
    spec, number, dataset = margins.spec, row.parameter or 0, margins.fit.datasets[0]
    assert row.prior is not None
    index, free = spec.holders[number][0], with_changes(spec, {number: Prior(FLAT, (), row.prior.scale)})
    starts = start_values(free, dataset)
    unit, start = np.abs([typical(free, dataset, starts).units[index], starts[index]]) ** (
        0.5 if row.is_variance else 1
    )
    width = hypot(3 * unit, 3 * start, 3 * draws.mean(), 10 * draws.std())
    if members := next((members for members in normal_sets(spec) if number in members), None):
        cov, place = np.array(row.prior.matrix), row.prior.place
        cov += np.outer(cov[place], cov[place]) * (width / cov[place, place]) ** 2
        wide = replace(row.prior, matrix=tuple(map(tuple, cov.tolist())))
        margin = ((wide.means[place], float(cov[place, place] ** 0.5)) for place in range(len(members)))
        priors = (replace(wide, arguments=own, place=place) for place, own in enumerate(margin))
        return with_changes(spec, dict(zip(members, priors, strict=True)))
    if any(index in turn.rows for turn in reflections(spec, heed_bounds=False)):  # its support may set a factor's sign
        low, high = sampled_range(spec, row)
        lower, upper = max(row.lower, 0.0) if low >= 0 else row.lower, min(row.upper, 0.0) if high <= 0 else row.upper
        rows = (replace(one, lower=lower, upper=upper) if one.parameter == number else one for one in spec.rows)
        spec = replace(spec, rows=tuple(rows))
    # Heavy tails give way to the data wherever those lie.
    return with_changes(spec, {number: Prior("student_t", (4.0, 0.0, width), "sd" if row.is_variance else None)})
