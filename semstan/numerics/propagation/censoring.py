"""The tilted distribution of censored outcomes, in closed form."""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.numerics.propagation.interval import truncated_normal
from semstan.numerics.propagation.items import Items
from semstan.numerics.propagation.measures import Tilted


class Censoring(Items):
    """The uncensored values of any outcomes, which are normal observations, and the censored values of a lone one."""

    def tilted(self, mean: Floats, variance: Floats, degree: int = 2) -> Tilted:
        lines = {item: self._line(item) for item in self.items}
        batch = np.broadcast_shapes(mean.shape, variance.shape, *(own.shape for line in lines.values() for own in line))
        mean, variance = (np.array(np.broadcast_to(own, batch)) for own in (mean, variance))
        log_mass, shape = np.zeros_like(mean), np.zeros((degree + 1, *mean.shape))
        for item, line in lines.items():
            y = self.data[item]
            side = self.structure.families[item].side(y)
            gap, slope, noise = (np.broadcast_to(own, mean.shape) for own in line)
            gap, total = gap - slope * mean, slope**2 * variance + noise  # of the value, before it is seen
            exact = np.isfinite(y) & (side == 0)
            log_mass -= np.where(exact, gap**2 / total + np.log(2 * np.pi * total), 0) / 2
            mean += np.where(exact, slope * variance * gap / total, 0)
            variance *= np.where(exact, noise / total, 1)
            if len(rows := np.flatnonzero(side)):
                # Outwards from the cavity's mean, the predictor plus noise lies beyond the gap.
                outward, own = side[rows] * slope[:, rows], variance[:, rows]
                low = side[rows] * gap[:, rows]
                tail = truncated_normal(low, low + np.inf, outward**2 * own, noise[:, rows], degree)
                log_mass[:, rows] += tail.log_mass
                mean[:, rows] += outward * own * tail.mean
                variance[:, rows] *= tail.variance
                shape[..., rows] = tail.shape * np.sign(outward) ** np.arange(degree + 1)[:, None, None]
        return Tilted(log_mass, mean, variance, shape, np.zeros_like(log_mass))

    def log_likelihood(self, points: Floats) -> Floats:
        return self.at_nodes(points, shared=False) + 0 * points

    def _line(self, item: Node) -> tuple[Floats, Floats, Floats]:
        """The value less its predictor where the site's variable is 0, that predictor's slope, and the noise."""
        y, response = self._response(item, np.arange(2.0)[:, None, None], shared=False)
        at_zero, at_one = response.predictor
        return np.nan_to_num(y) - at_zero, at_one - at_zero, response.scale**2
