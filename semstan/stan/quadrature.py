"""Rules for integrating against a standard normal density."""

from itertools import product

import numpy as np

from semstan.arrays import Floats

STRETCH = 3.0  # SDs from the centre at which a grid's spacing has grown by √2


def hermite(nodes: int, dimensions: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes (node × dimension), the heaviest first, and log weights for a plain integral over them."""
    if (nodes, dimensions) == (3, 2):  # a centre and a hexagon are as exact as the 3 × 3 grid
        angles = np.arange(6) * np.pi / 3
        return np.vstack([[0, 0], 2 * np.c_[np.cos(angles), np.sin(angles)]]), np.r_[
            np.log(1 / 2), [np.log(1 / 12) + 2] * 6
        ]
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    grid = np.array(list(product(range(nodes), repeat=dimensions)))
    log_weights = np.log(weights[grid]).sum(axis=1)
    order = np.argsort(-log_weights, kind="stable")
    return points[grid][order], (log_weights + (points[grid] ** 2).sum(axis=1) / 2)[order]


def grid(nodes: int) -> tuple[Floats, Floats]:
    """Nodes and their spacing for the trapezoid rule, which needs no knowledge of where each person lies.

    A finer grid also reaches further, so that comparing two tests the range as well.
    """
    reach = STRETCH * np.arcsinh((2.0 + 0.85 * np.log(nodes)) / STRETCH)
    even, step = np.linspace(-reach, reach, nodes, retstep=True)
    return STRETCH * np.sinh(even / STRETCH), step * np.cosh(even / STRETCH)
