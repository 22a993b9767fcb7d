"""The lines of a diagram whose variables may stand anywhere. Each takes the course that hides the least."""

import math
from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.output.diagrams.dot import NUMBER_SIZE
from semstan.output.diagrams.geometry import RIGHT, UP, Box, along, bowed, straight, text_box
from semstan.output.diagrams.layout import RESIDUAL_ARROW, SAMPLES, Layout, Stroke
from semstan.output.diagrams.paths import Key, Link

COMPASS = np.array([(0, 1), (0, -1), (1, 1), (1, -1), (1, 0), (-1, 0), (-1, 1), (-1, -1)], dtype=float)
BENDS = np.outer([1, 1.5, 2.2, 3.2, 4.5, 6.5], [1, -1]).ravel()  # as multiples of the least, to either side
HIDDEN, CROSSED = 20.0, 1.0  # the cost of running over a variable or a number, and of crossing a line


class FreeLayout(Layout):
    def _variances(self) -> None:
        """They keep clear of the arrows, which are not drawn yet."""
        self.ink = [along(self._arrow(link).curve, SAMPLES) for link in self.paths.arrows]
        super()._variances()

    def _free_side(self, key: Key) -> Floats:
        """Towards a covarying neighbour in the same column, or else away from the arrows."""
        box = self.boxes[key]
        partners = [end for link in self.paths.covariances if key in (link.tail, link.head) for end in link.ends]
        above = [self.boxes[one].centre - box.centre for one in partners if one != key]
        towards = [offset for offset in above if not offset[0] and key in self.paths.explained]
        arrows = [self.boxes[one].centre - box.centre for one in self.paths.neighbours(key)]
        wanted = towards[0] if len(towards) == 1 else -sum((one / np.linalg.norm(one) for one in arrows), 0 * UP)

        def cost(side: Floats) -> float:
            tip = box.edge(side) + RESIDUAL_ARROW * side
            text = text_box(self.paths.variances[key], tip, NUMBER_SIZE)
            room = Box(text.edge(side), text.half + 2)
            shaft = Box(tip - RESIDUAL_ARROW / 2 * side, np.full(2, RESIDUAL_ARROW / 3))
            lines = sum(room.holds(line).any() or shaft.holds(line).any() for line in self.ink)
            slant = 0.3 * bool(side.all()) - 0.4 * side @ wanted / max(float(np.linalg.norm(wanted)), 1)
            return HIDDEN * sum(map(room.overlaps, self._taken())) + 2 * CROSSED * lines + slant

        return min((side / np.linalg.norm(side) for side in COMPASS), key=cost)

    def _loop_side(self, key: Key) -> Floats:
        return self._free_side(key)

    def _arrow_curve(self, link: Link) -> Floats:
        tail, head = self.boxes[link.tail], self.boxes[link.head]
        offset = tail.centre - head.centre
        way = offset
        if link.measures and not head.round:  # arrows meet a row of indicators at the top, and a column at the side
            level = [self.boxes[one].centre == head.centre for one in self.paths.neighbours(link.tail) - {link.head}]
            in_a_column = any(x and not y for x, y in level) and offset[0]
            way = np.sign(offset) * (RIGHT if in_a_column or not offset[1] else UP)
            way += 0.7 * offset / np.linalg.norm(offset)  # but not all at one point
        line = straight(tail.edge(head.edge(way) - tail.centre), head.edge(way))
        back = any(other.ends == link.ends[::-1] for other in self.paths.arrows)
        least = 18 if back else 0.1 * math.dist(tail.centre, head.centre)
        curves = [bowed(tail, head, least * bend) for bend in BENDS if bend > 0 or not back]
        others = [box for box in self.boxes.values() if box not in (tail, head)]
        return min(curves if back else [line, *curves], key=lambda curve: _hidden(along(curve, SAMPLES), others))

    def _arcs(self) -> Iterator[tuple[Link, Stroke]]:
        """Short ones first, so that longer ones go around them."""
        anchors = self.boxes | self.residuals
        drawn: list[Floats] = []
        for link in sorted(self.paths.covariances, key=lambda link: math.dist(*(anchors[k].centre for k in link.ends))):
            tail, head = anchors[link.tail], anchors[link.head]
            least = 8 + 0.12 * math.dist(tail.centre, head.centre)
            curves = [bowed(tail, head, least * bend) for bend in BENDS]
            others = [box for box in self._taken() if box not in (tail, head)]
            costs = []
            for bend, curve in zip(BENDS, curves, strict=True):
                points = along(curve, SAMPLES)
                crossings = sum(_shared(points, line) for line in (*self.ink, *drawn))
                costs.append(HIDDEN * _hidden(points, others) + CROSSED * crossings + 0.8 * abs(bend))
            best = curves[int(np.argmin(costs))]
            drawn.append(along(best, SAMPLES))
            yield link, Stroke(best, ("normal", "normal"), link.fixed)


def _hidden(points: Floats, boxes: list[Box]) -> int:
    return sum(bool(box.holds(points, 4).any()) for box in boxes)


def _shared(line: Floats, other: Floats) -> float:
    """About 1 where two lines cross, and more where they run along each other."""
    return float((np.linalg.norm(line[:, None] - other, axis=-1).min(axis=1) < 5).sum()) ** 0.5
