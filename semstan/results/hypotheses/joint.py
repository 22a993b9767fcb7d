"""A fit's joint density of parameters and data, on one side of each factor's sign, and its draws there."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semstan.analysis.priors.coordinates import from_stated_values, stated_values
from semstan.analysis.signs import Reflection, reflected, reflections, with_sign_bounds
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.hidden import with_covariates_as_outcomes
from semstan.ir.shared import shared
from semstan.ir.table import Spec
from semstan.numerics.cost import BUDGET, draw_cost, pattern_cost
from semstan.numerics.likelihood import log_likelihood
from semstan.numerics.unconstrained import Unconstrained
from semstan.results.checks.draws import draw_count, enough, require_posterior
from semstan.results.checks.linear import why_not_linear
from semstan.results.fitted import Fitted

FEWEST_DRAWS = 200
FEWEST_VALUES, MOST_VALUES = 200, 4000  # of the likelihood, for one integral
TOLERANCE = 1e-4  # for each unit's integral over its latents
UNSURE_SIGN = 0.01  # the share of draws in which a first loading may disagree with the factor's direction


class Joint:
    """Mirror-image modes have equal mass. So each is folded onto one, by a bound at 0 on a parameter that turns, and
    normalizing the bounded prior restores the factor of 2.

    That parameter is the surest of its sign outside `raw`, or the first loading where the direction `matters`.
    """

    def __init__(
        self,
        fit: Fitted,
        what: str,
        raw: frozenset[int] = frozenset(),
        matters: Callable[[set[int]], bool] | None = None,
    ) -> None:
        require_supported(fit := fit.unrotated, what)
        self.fit, self._shared, self._spec = fit, shared(fit.spec), with_covariates_as_outcomes(fit.spec)
        spec, values, turns = fit.spec, stated_values(self._shared, fit.posterior.values), reflections(fit.spec)
        for turn in turns:
            index = _surest(spec, turn, turns, raw, values)
            values = _folded(values, turn, index)
            if matters and matters({spec.rows[index].parameter or 0 for index in turn.rows}):
                _require_direction(spec, turn, values)
                index, values = turn.anchor, _folded(values, turn, turn.anchor)
            number = spec.rows[index].parameter
            spec = replace(spec, rows=tuple(replace(r, lower=0.0) if r.parameter == number else r for r in spec.rows))
        self.space, self.values = Unconstrained(spec, raw), values
        self.points = self.space.points(values)
        self.integration_error = 0.0
        first = self.points[:, 0]
        if not np.allclose(self.space.points(self.space.values(first)), first, rtol=1e-6, atol=1e-6):
            raise SemstanError(f"{what.capitalize()} can't be had where constraints set variances from covariances.")

    def log_density(self, points: Floats, frame: int = 0) -> Floats:
        """Of draws × coordinates, with the density of all the data that the sampler modelled."""
        density = self.space.log_prior(points)
        if (valid := np.isfinite(density)).any():
            value, error = likelihood(self._spec, self.table_values(points[valid]), self.fit.datasets[frame])
            density[valid] += value
            self.integration_error = self.integration_error or float(np.median(error))
        return density

    def table_values(self, points: Floats) -> Floats:
        return from_stated_values(self._shared, self.space.values(points))

    def affordable(self, draws: int | None) -> int:
        """How many values of the likelihood one frame's integral takes."""
        count = draw_count(draws, self.cost * self.fit.frames, BUDGET, FEWEST_VALUES, MOST_VALUES)
        return enough(count, FEWEST_VALUES // 2, "Integrating a density")

    @property
    def cost(self) -> float:
        spec, dataset = self.fit.spec, self.fit.datasets[0]
        if why_not_linear(spec):
            return draw_cost(spec, dataset) + len(spec.rows)
        return spec.n_groups * len(dataset.names) ** 2 + 2 * pattern_cost(dataset) + len(spec.rows)


def require_supported(fit: Fitted, what: str) -> None:
    require_posterior(fit, what, FEWEST_DRAWS)
    spec = fit.unrotated.spec
    if not fit.options.orient and with_sign_bounds(spec).rows != spec.rows:
        raise SemstanError(
            f"With orient=False and priors that favour one sign of a factor, its modes differ in mass, which {what} "
            "would need. Drop orient=False."
        )


def likelihood(spec: Spec, values: Floats, dataset: Dataset) -> tuple[Floats, Floats]:
    """Each draw's log-likelihood and its error. It is -inf where an implied covariance matrix is singular."""
    try:
        with np.errstate(all="ignore"):
            value, error = log_likelihood(spec, values, dataset, TOLERANCE)
        return np.where(np.isfinite(value), value, -np.inf), np.nan_to_num(error)
    except np.linalg.LinAlgError:
        if len(values) == 1:
            return np.array([-np.inf]), np.zeros(1)
        value, error = np.hstack([likelihood(spec, half, dataset) for half in np.array_split(values, 2)])
        return value, error


def _surest(spec: Spec, turn: Reflection, turns: list[Reflection], raw: frozenset[int], values: Floats) -> int:
    """Among the rows that only this reflection turns."""
    taken = {index for other in turns if other is not turn for index in other.rows}
    rows = [index for index in turn.rows if index not in taken and spec.rows[index].parameter not in spec.derived]
    rows = [index for index in rows if spec.rows[index].parameter not in raw] or rows or [turn.anchor]
    sizes = np.abs(values[..., rows]).reshape(-1, len(rows))
    return rows[int((sizes.mean(axis=0) / sizes.std(axis=0)).argmax())]


def _folded(values: Floats, turn: Reflection, index: int) -> Floats:
    return reflected(values, [turn], [np.where(values[..., index] < 0, -1.0, 1.0)])


def _require_direction(spec: Spec, turn: Reflection, values: Floats) -> None:
    if UNSURE_SIGN < (values[..., turn.anchor] < 0).mean() < 1 - UNSURE_SIGN:
        raise SemstanError(
            f"The hypothesis depends on a factor's direction, which {spec.row_name(spec.rows[turn.anchor])} is too "
            "weak to set. List first an item that clearly measures the factor."
        )
