"""Where each part of a path diagram goes.

Graphviz's dot ranks the variables, but draws arcs and labels within a rank badly. So covariances, residuals and
estimates are placed here, around its result.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.output.plots.dot import NUMBER_SIZE, ranked
from semstan.output.plots.geometry import LEFT, RIGHT, UP, Box, along, bowed, straight, text_box
from semstan.output.plots.paths import Key, Link, Paths, Shape

RESIDUAL_ARROW = 18.0
ARC_GAP, FEW_ARCS = 30.0, 10
SAMPLES = np.linspace(0, 1, 60)
SHIFTS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4]) * 0.06


@dataclass(frozen=True, eq=False)
class Stroke:
    """`ends` are Graphviz's arrow shapes at the start and at the end."""

    curve: Floats
    ends: tuple[str, str] = ("none", "normal")
    dashed: bool = False


@dataclass
class Drawing:
    shapes: list[tuple[Shape, Box]] = field(default_factory=list)
    strokes: list[Stroke] = field(default_factory=list)
    texts: list[tuple[str, Box]] = field(default_factory=list)

    def bounds(self) -> tuple[Floats, Floats]:
        corners = [box.centre + way * box.half for _, box in (*self.shapes, *self.texts) for way in (-1, 1)]
        points = np.vstack([*corners, *(along(stroke.curve, SAMPLES) for stroke in self.strokes)])
        return points.min(axis=0), points.max(axis=0)


class Layout:
    def __init__(self, graph: Any, paths: Paths) -> None:
        """`graph` is an empty, directed `pygraphviz.AGraph`."""
        self.paths = paths
        self.boxes, self.routes = ranked(graph, paths)
        self.drawing = Drawing(shapes=[(paths.shapes[key], box) for key, box in self.boxes.items()])
        self.residuals: dict[Key, Box] = {}

    def draw(self) -> Drawing:
        for key, text in self.paths.variances.items():
            (self._residual if key in self.paths.explained else self._loop)(key, text)
        for shape, box in self.drawing.shapes:
            if shape.form == "point" and shape.text:
                self.drawing.texts.append((shape.text, text_box(shape.text, box.centre + 12 * UP, NUMBER_SIZE)))
        links = [(link, self._arrow(link)) for link in self.paths.arrows]
        links += self._arcs()
        self.drawing.strokes += [stroke for _, stroke in links]
        ink = np.array([along(stroke.curve, SAMPLES) for stroke in self.drawing.strokes])
        for number, (link, stroke) in enumerate(links, len(ink) - len(links)):
            if link.text:
                self._estimate(link, stroke.curve, np.delete(ink, number, axis=0))
        return self.drawing

    def _free_side(self, key: Key) -> Floats:
        """Where no arrow meets the variable."""
        others = [end for link in self.paths.arrows if key in (link.tail, link.head) for end in (link.tail, link.head)]
        offsets = [self.boxes[other].centre[0] - self.boxes[key].centre[0] for other in others]
        if offsets and max(offsets) <= 0:
            return RIGHT
        return LEFT if min(offsets, default=0) >= 0 else UP

    def _residual(self, key: Key, text: str) -> None:
        side = self._free_side(key)
        end = self.boxes[key].edge(side)
        start = end + RESIDUAL_ARROW * side
        self.drawing.strokes.append(Stroke(straight(start, end)))
        self.residuals[key] = self._write(text, start, side)

    def _loop(self, key: Key, text: str) -> None:
        """The variance of a variable that nothing explains."""
        start, end = (self.boxes[key].edge(UP + 0.45 * side) for side in (LEFT, RIGHT))
        curve = np.array([start, start + 24 * UP + 8 * LEFT, end + 24 * UP + 8 * RIGHT, end])
        self.drawing.strokes.append(Stroke(curve, ("normal", "normal")))
        self._write(text, (start + end) / 2 + 22 * UP, UP)

    def _write(self, text: str, beside: Floats, side: Floats) -> Box:
        box = text_box(text, text_box(text, beside, NUMBER_SIZE).edge(side) + side, NUMBER_SIZE)
        self.drawing.texts.append((text, box))
        return box

    def _arrow(self, link: Link) -> Stroke:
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
            curve = bowed(tail, head)
        elif any(box.holds(points, 3).any() for box in others):
            route = self.routes[link.tail, link.head]
            curve = np.vstack([tail.edge(route[1] - tail.centre), route[1:-1], head.edge(route[-2] - head.centre)])
        tip = "none" if len(link.head) > 1 else "dotnormal" if link.random_intercept else "normal"
        return Stroke(curve, ("none", tip), link.fixed)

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

    def _estimate(self, link: Link, curve: Floats, ink: Floats) -> None:
        """On its line, at the place nearest the usual one that hides the least."""
        taken = [box for _, box in (*self.drawing.shapes, *self.drawing.texts)]
        lift = 11 * UP * link.random
        places = along(curve, (0.6 if link.measures else 0.5) + SHIFTS)
        choices = [text_box(link.text, place + lift, NUMBER_SIZE) for place in places]
        best = min(choices, key=lambda box: 10 * sum(map(box.overlaps, taken)) + box.holds(ink, 1).any(axis=1).sum())
        self.drawing.texts.append((link.text, best))
        if link.random:
            self.drawing.shapes.append((Shape("", "point"), Box(best.centre - lift, np.full(2, 4.0))))
