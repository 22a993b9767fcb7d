"""A path diagram on the page: its variances, lines and numbers, around variables that have their places."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from semstan.arrays import Floats
from semstan.output.diagrams.dot import NUMBER_SIZE
from semstan.output.diagrams.geometry import UP, Box, along, straight, text_box
from semstan.output.diagrams.paths import Key, Link, Paths, Shape

RESIDUAL_ARROW = 18.0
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


class Layout(ABC):
    def __init__(self, paths: Paths, boxes: dict[Key, Box]) -> None:
        self.paths, self.boxes = paths, boxes
        self.drawing = Drawing(shapes=[(paths.shapes[key], box) for key, box in boxes.items()])
        self.residuals: dict[Key, Box] = {}

    @abstractmethod
    def _free_side(self, key: Key) -> Floats:
        """The direction from a variable to its residual."""

    @abstractmethod
    def _loop_side(self, key: Key) -> Floats:
        """The direction from a variable to its variance."""

    @abstractmethod
    def _arrow_curve(self, link: Link) -> Floats: ...

    @abstractmethod
    def _arcs(self) -> Iterator[tuple[Link, Stroke]]:
        """The covariances."""

    def draw(self) -> Drawing:
        self._variances()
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

    def _variances(self) -> None:
        for key, text in self.paths.variances.items():
            (self._residual if key in self.paths.explained else self._loop)(key, text)

    def _taken(self) -> list[Box]:
        return [box for _, box in (*self.drawing.shapes, *self.drawing.texts)]

    def _residual(self, key: Key, text: str) -> None:
        side = self._free_side(key)
        end = self.boxes[key].edge(side)
        start = end + RESIDUAL_ARROW * side
        self.drawing.strokes.append(Stroke(straight(start, end)))
        self.residuals[key] = self._write(text, start, side)

    def _loop(self, key: Key, text: str) -> None:
        """The variance of a variable that nothing explains."""
        out = self._loop_side(key)
        across = np.array([out[1], -out[0]])
        start, end = (self.boxes[key].edge(out + way * 0.45 * across) for way in (-1, 1))
        curve = np.array([start, start + 24 * out - 8 * across, end + 24 * out + 8 * across, end])
        self.drawing.strokes.append(Stroke(curve, ("normal", "normal")))
        self._write(text, (start + end) / 2 + 22 * out, out)

    def _write(self, text: str, beside: Floats, side: Floats) -> Box:
        box = text_box(text, text_box(text, beside, NUMBER_SIZE).edge(side) + side, NUMBER_SIZE)
        self.drawing.texts.append((text, box))
        return box

    def _arrow(self, link: Link) -> Stroke:
        tip = "none" if len(link.head) > 1 else "dotnormal" if link.random_intercept else "normal"
        return Stroke(self._arrow_curve(link), ("none", tip), link.fixed)

    def _estimate(self, link: Link, curve: Floats, ink: Floats) -> None:
        """On its line, at the place nearest the usual one that hides the least."""
        taken = self._taken()
        lift = 11 * UP * link.random
        # Cross-lagged paths meet halfway, where a dot would belong to both.
        usual = 0.6 if link.measures else 0.3 if link.random and link.tail in self.paths.lagged else 0.5
        places = along(curve, usual + SHIFTS)
        choices = [text_box(link.text, place + lift, NUMBER_SIZE) for place in places]
        best = min(choices, key=lambda box: 10 * sum(map(box.overlaps, taken)) + box.holds(ink, 1).any(axis=1).sum())
        self.drawing.texts.append((link.text, best))
        if link.random:
            self.drawing.shapes.append((Shape("", "point"), Box(best.centre - lift, np.full(2, 4.0))))
