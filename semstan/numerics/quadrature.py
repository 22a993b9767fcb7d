"""Quadrature rules on a standardized scale."""

from itertools import product

import numpy as np

from semstan.arrays import Floats

MOST_HERMITE = 11  # nodes; a unit that needs more is far from normal, and is better served by an even spacing


def unit_rule(nodes: int, dimensions: int) -> tuple[Floats, Floats]:
    """Nodes (node × dimension) for a density of mean 0 and variance 1, the central one first, and their log weights."""
    if (nodes, dimensions) == (3, 2):  # a centre and a hexagon are as exact as the 3 × 3 grid
        angles = np.arange(6) * np.pi / 3
        return np.vstack([[0, 0], 2 * np.c_[np.cos(angles), np.sin(angles)]]), np.r_[
            np.log(1 / 2), [np.log(1 / 12) + 2] * 6
        ]
    if nodes <= MOST_HERMITE:
        points, weights = np.polynomial.hermite_e.hermegauss(nodes)
        weights = weights * np.exp(points**2 / 2)
    else:  # this reaches far, for the small second mode that a square can give
        points, weights = _trapezoid(nodes, reach=nodes**0.6, stretch=1.5)
    places = np.array(list(product(range(nodes), repeat=dimensions)))
    places = places[np.argsort((points[places] ** 2).sum(axis=1), kind="stable")]
    return points[places], np.log(weights[places]).sum(axis=1)


def grid(nodes: int) -> tuple[Floats, Floats]:
    """Nodes and their spacing for all persons alike, in SDs of the factor.

    A finer grid also reaches further, so that comparing two tests the range as well.
    """
    return _trapezoid(nodes, reach=2.0 + 0.85 * np.log(nodes), stretch=3.0)


def _trapezoid(nodes: int, reach: float, stretch: float) -> tuple[Floats, Floats]:
    """The trapezoid rule on a scale whose spacing has grown by √2 at `stretch` from the centre."""
    end = stretch * np.arcsinh(reach / stretch)
    even, step = np.linspace(-end, end, nodes, retstep=True)
    return stretch * np.sinh(even / stretch), step * np.cosh(even / stretch)
