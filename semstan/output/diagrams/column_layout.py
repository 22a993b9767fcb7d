"""The lines of a diagram whose variables stand in dot's columns. Dot itself draws arcs within a column badly."""

import math
from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.output.diagrams.dot import ranked
from semstan.output.diagrams.geometry import LEFT, RIGHT, UP, Box, along, bowed, straight
from semstan.output.diagrams.layout import SAMPLES, Layout, Stroke
from semstan.output.diagrams.paths import Key, Link, Paths

ARC_GAP, FEW_ARCS = 30.0, 10


class ColumnLayout(Layout):
    def __init__(self, paths: Paths) -> None:
        boxes, self.routes = ranked(paths)
        super().__init__(paths, boxes)

    def _free_side(self, key: Key) -> Floats:
        """Where no arrow meets the variable."""
        others = [end for link in self.paths.arrows if key in (link.tail, link.head) for end in (link.tail, link.head)]
        offsets = [self.boxes[other].centre[0] - self.boxes[key].centre[0] for other in others]
        if offsets and max(offsets) <= 0:
            return RIGHT
        return LEFT if min(offsets, default=0) >= 0 else UP

    def _loop_side(self, key: Key) -> Floats:
        return UP

    def _arrow_curve(self, link: Link) -> Floats:
        """Straight, unless that would cross a variable or lie on the arrow that comes back."""
        tail, head = self.boxes[link.tail], self.boxes[link.head]
        way = np.sign(head.centre - tail.centre) * RIGHT
        end = (
            head.edge(-way) if link.measures and not head.round and way.any() else head.edge(tail.centre - head.centre)
        )
        curve = straight(tail.edge(end - tail.centre), end)
        points = along(curve, SAMPLES)
        others = [box for box in (*self.boxes.values(), *self.residuals.values()) if box not in (tail, head)]
        if (link.head, link.tail) in self.routes:
            return bowed(tail, head)
        if any(box.holds(points, 3).any() for box in others):
            route = self.routes[link.tail, link.head]
            return np.vstack([tail.edge(route[1] - tail.centre), route[1:-1], head.edge(route[-2] - head.centre)])
        return curve

    def _arcs(self) -> Iterator[tuple[Link, Stroke]]:
        """Short arcs first. Each bulges beyond those beside it, unless there are so many that the page would."""
        links = self.paths.covariances
        ends = {link: (*self._arc_end(link.tail, link.head), *self._arc_end(link.head, link.tail)) for link in links}
        spans: list[tuple[Box, float]] = []
        for link in sorted(links, key=lambda link: math.dist(*ends[link][::2])):
            start, out, end, back = ends[link]
            span = Box((start + end) / 2, np.abs(end - start) / 2 + (20, -4))
            beyond = [reach + ARC_GAP for other, reach in spans if span.overlaps(other) and len(links) <= FEW_ARCS]
            reach = max([16 + 0.3 * math.dist(start, end), *beyond])
            spans.append((span, reach))
            curve = np.array([start, start + reach * out, end + reach * back, end])
            yield link, Stroke(curve, ("normal", "normal"), link.fixed)

    def _arc_end(self, key: Key, other: Key) -> tuple[Floats, Floats]:
        """Where a covariance meets a variable, or its residual, and the direction in which it leaves."""
        side = self._free_side(key)
        towards = UP * np.sign(self.boxes[other].centre[1] - self.boxes[key].centre[1])
        if offset := self.boxes[other].centre[0] - self.boxes[key].centre[0]:  # in another column: over the top
            return self.residuals.get(key, self.boxes[key]).edge(UP), UP + 0.3 * np.sign(offset) * RIGHT
        if key in self.residuals:
            side = RIGHT if side is UP else side
            return self.residuals[key].edge(side) + 2 * towards, side + 0.2 * towards
        if side is UP:
            return self.boxes[key].edge(LEFT + 1.2 * towards), 0.55 * (LEFT + towards)
        return self.boxes[key].edge(side + 0.15 * towards), side + 0.2 * towards
