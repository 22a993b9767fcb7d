"""The tilted distribution of any site: on a grid, unless it has a closed form."""

from math import ceil

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.propagation.censoring import Censoring
from semstan.numerics.propagation.interval import Interval
from semstan.numerics.propagation.items import Items
from semstan.numerics.propagation.measures import Columns, Measure, Tilted, shape_of, variable
from semstan.numerics.rules import trapezoid
from semstan.planning.plan import Site
from semstan.planning.structure import Structure

REACH, STEP = 7.0, 0.8  # of the first grid, in SDs of the tilted distribution
AT_ENDS = 1e-3  # of the tolerance: the share that a grid's ends may have, since they weigh heavily in the moments
MOST_NODES = 400
MOST_MOVES = 60  # of the grid; each doubles or halves its width, so these reach any outlier


def measure(structure: Structure, site: Site, data: Columns, known: Columns, values: Floats) -> Measure:
    """`data` has the items' columns, and `known` those of their observed predictors."""
    node, families = variable(site), structure.families
    censored = {
        item: families[item].side(data[item]) != 0 for item in site.items if item in data and families[item].limits
    }
    if site.uncensored or site.tabulated:  # two such sites share each censored outcome's values
        own = {item: np.where(flags == site.tabulated, data[item], np.nan) for item, flags in censored.items()}
        data = {**data, **own}
    if censored and not site.tabulated:
        return Censoring(structure, site, data, known).at(values)
    is_probit = node in site.items and node in data and structure.families[node].latent_response
    return (Interval if is_probit else OnGrid)(structure, site, data, known).at(values)


class OnGrid(Items):
    """Any items, by a trapezoid rule that moves, widens and narrows until every row passes. It lasts between calls."""

    def __init__(self, structure: Structure, site: Site, data: Columns, known: Columns) -> None:
        super().__init__(structure, site, data, known)
        self._reach, self._step = REACH, STEP
        self._guess: tuple[Floats, Floats] | None = None  # the tilted mean and SD for which the nodes were placed
        self._log_p: Floats | None = None

    def at(self, values: Floats) -> Measure:
        self._log_p = None
        if self._guess is not None and len(self._guess[0]) not in (1, len(values)):
            self._guess = None
        return super().at(values)

    def tilted(self, mean: Floats, variance: Floats, degree: int = 2) -> Tilted:
        if self._guess is None:
            self._place(mean, np.sqrt(variance))
        for _ in range(MOST_MOVES):
            assert self._guess is not None
            found, rough, at_ends = self._moments(mean, variance, degree)
            is_coarse, is_short = (rough > self.tolerance).any(), (at_ends > AT_ENDS * self.tolerance).any()
            if not is_coarse and not is_short:
                break
            (centre, scale), sd = self._guess, np.maximum(np.sqrt(found.variance), self._spacing / 2)
            sd = np.where(at_ends > 0.1, 2 * scale, sd)
            if not ((np.abs(found.mean - centre) > sd / 2) | (np.abs(sd / scale - 1) > 0.1)).any():
                if 2 * self._reach / self._step > MOST_NODES:
                    break
                self._reach *= 1.3 if is_short else 1
                self._step *= 0.75 if is_coarse else 1
            usable = np.isfinite(found.mean + sd)  # not where the values make the data impossible
            self._place(np.where(usable, found.mean, centre), np.where(usable, sd, scale))
        return found

    def _place(self, mean: Floats, sd: Floats) -> None:
        self._guess, self._log_p, half = (mean, sd), None, ceil(self._reach / self._step)
        low, high, spacing = (mean - self._reach * sd).min(), (mean + self._reach * sd).max(), self._step * sd.min()
        self._centre, self._spacing = mean, self._step * sd
        self._shared = bool((high - low) / spacing * self.cost(shared=True) <= 2 * half * self.cost(shared=False))
        if self._shared:
            half = ceil((high - low) / 2 / spacing)
            self._centre, self._spacing = np.full((1, 1), (low + high) / 2), np.full((1, 1), spacing)
        self._axis = trapezoid(2 * half + 1, half)

    def _moments(self, mean: Floats, variance: Floats, degree: int) -> tuple[Tilted, Floats, Floats]:
        """With each row's estimated error, and the share of its mass at the grid's ends."""
        steps, spacing, gap = self._axis.nodes, self._spacing, self._centre - mean
        if self._log_p is None:
            self._log_p = self.at_nodes(self._centre + spacing * steps[:, None, None], self._shared)
        powers = np.vander(steps, degree + 1, increasing=True).T
        cavity = np.array(np.broadcast_arrays(-gap * spacing / variance, -(spacing**2) / (2 * variance)))
        weights = np.tensordot(powers[1:3].T, cavity, 1) + self._log_p
        top = weights.max(axis=0)
        with np.errstate(invalid="ignore"):
            weights -= top
        sums = np.tensordot(np.vstack([self._axis.probes, self._axis.ends, powers]), np.exp(weights, out=weights), 1)
        log_mass = top + np.log(sums[3] * spacing / np.sqrt(2 * np.pi * variance)) - gap**2 / (2 * variance)
        (cosine, sine, at_ends), raw = np.split(sums / sums[3], [3])
        spread = (raw[2] - raw[1] ** 2).clip(1e-12)
        mean, rough = self._centre + spacing * raw[1], cosine**2 + sine**2
        return Tilted(log_mass, mean, spacing**2 * spread, shape_of(raw, spread), rough + at_ends), rough, at_ends

    def log_likelihood(self, points: Floats) -> Floats:
        """By a parabola through the nearest nodes of the last grid. Its step is small against any bend."""
        if not self.items or self._log_p is None:
            return self.at_nodes(points, shared=False)
        last = len(self._log_p) - 1
        place = (points - self._centre) / self._spacing + last / 2
        nearest = np.rint(place).astype(np.intp).clip(1, last - 1)
        cells = self._log_p[0].size
        flat = nearest * cells + np.arange(cells).reshape(self._log_p.shape[1:])
        before, at, after = (self._log_p.take(flat + side * cells).clip(-1e100) for side in (-1, 0, 1))
        place -= nearest
        return at + place / 2 * (after - before + place * (after + before - 2 * at))
