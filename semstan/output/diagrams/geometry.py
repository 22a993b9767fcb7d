"""Boxes and Bézier curves on a page, in points, with y upwards."""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats

LEFT, RIGHT, UP = np.array([-1.0, 0.0]), np.array([1.0, 0.0]), np.array([0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Box:
    centre: Floats
    half: Floats  # half the width and half the height
    round: bool = False

    def edge(self, direction: Floats) -> Floats:
        """Where a ray from the centre leaves the shape."""
        return self.centre + direction / np.linalg.norm(direction / self.half, ord=2 if self.round else np.inf)

    def holds(self, points: Floats, margin: float = 0.0) -> np.ndarray:
        offsets = (points - self.centre) / (self.half + margin)
        return np.linalg.norm(offsets, ord=2 if self.round else np.inf, axis=-1) < 1

    def overlaps(self, other: "Box") -> bool:
        return bool((np.abs(self.centre - other.centre) < self.half + other.half).all())


def text_box(text: str, centre: Floats, size: float) -> Box:
    """About the room that digits take."""
    return Box(centre, np.array([0.28 * size * len(text) + 2.5, 0.6 * size]))


def straight(start: Floats, end: Floats) -> Floats:
    """A curve is the control points of its cubic pieces, which share their ends."""
    return np.linspace(start, end, 4)


def bowed(tail: Box, head: Box, bend: float = 18) -> Floats:
    """A curve that keeps to its own left, or with a negative `bend` to its right."""
    curve = straight(tail.centre, head.centre)
    x, y = (head.centre - tail.centre) / np.linalg.norm(head.centre - tail.centre)
    curve[1:3] += bend * np.array([-y, x])
    curve[0], curve[3] = tail.edge(curve[1] - tail.centre), head.edge(curve[2] - head.centre)
    return curve


def along(curve: Floats, shares: Floats) -> Floats:
    """The points at these shares of the curve's length."""
    t = np.linspace(0, 1, 20)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    points = np.vstack([weights @ curve[start : start + 4] for start in range(0, len(curve) - 1, 3)])
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])
    return np.column_stack([np.interp(shares * lengths[-1], lengths, coordinate) for coordinate in points.T])


def shortened(curve: Floats, length: float) -> Floats:
    """The curve with room for an arrowhead at its end."""
    direction = curve[-1] - along(curve, np.array([0.95]))[0]
    moved = curve.copy()
    moved[-2:] -= length * direction / np.linalg.norm(direction)
    return moved
