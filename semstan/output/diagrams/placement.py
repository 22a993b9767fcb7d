"""A place on the page for every variable, from those that have been given one."""

import math
from collections.abc import Mapping
from itertools import combinations, product

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.output.diagrams.geometry import LEFT, RIGHT, UP, Box
from semstan.output.diagrams.paths import Key, Paths

UNIT = 80.0  # points, unless the variables would then touch
MARGIN = 7.0
REACH = 70.0  # between a variable and those that are placed beside it
SIDES = (UP, -UP, LEFT, RIGHT)


def placed(paths: Paths, positions: Mapping[Key, tuple[float, float]], sizes: Mapping[Key, Floats]) -> dict[Key, Box]:
    """A variable without a position goes beside one that it is linked to, or else beside the lowest."""

    def box(key: Key, centre: Floats) -> Box:
        return Box(centre, sizes[key], paths.shapes[key].form != "box")

    unit = _unit(paths, positions, sizes)
    boxes = {key: box(key, unit * np.array(position, dtype=float)) for key, position in positions.items()}
    while left := [key for key in paths.shapes if key not in boxes]:
        bunch, anchor = _next_bunch(paths, boxes, left)
        half = np.max([sizes[key] for key in bunch], axis=0)
        offsets = np.outer(np.arange(len(bunch)) - (len(bunch) - 1) / 2, (2, -2) * (half + MARGIN))
        choices = []
        for far, side in product(range(1, len(boxes) + 2), SIDES):
            middle = anchor.edge(side) + side * (far * REACH + half)
            choices.append((far, list(map(box, bunch, middle + offsets * (side == 0)))))
        boxes |= zip(bunch, min(choices, key=lambda choice: _crowding(choice[0], choice[1], boxes))[1], strict=True)
    return {key: boxes[key] for key in paths.shapes}


def _unit(paths: Paths, positions: Mapping[Key, tuple[float, float]], sizes: Mapping[Key, Floats]) -> Floats:
    """The points in one unit across and in one up, so that no two variables touch."""
    unit = np.full(2, UNIT)
    for one, other in combinations(positions, 2):
        apart = np.abs(np.subtract(positions[one], positions[other]))
        if not apart.any():
            names = " and ".join(paths.shapes[key].text or "a product" for key in (one, other))
            raise SemstanError(f"positions puts {names} in the same place.")
        linked = other in paths.neighbours(one)
        with np.errstate(divide="ignore"):
            needed = (sizes[one] + sizes[other] + (np.array([70, 40]) if linked else MARGIN)) / apart
        if (unit < needed).all():
            axis = np.argmin(needed / unit)
            unit[axis] = needed[axis]
    return unit


def _next_bunch(paths: Paths, boxes: Mapping[Key, Box], left: list[Key]) -> tuple[list[Key], Box]:
    """The variables to place next, and what they go beside. A variable's indicators and predictors go separately."""
    for key in left:
        if len(linked := [box.centre for one, box in boxes.items() if one in paths.neighbours(key)]) > 1:
            return [key], Box(np.mean(linked, axis=0), np.ones(2))
    for explained, anchor in product((True, False), boxes):
        if bunch := [key for key in left if key in paths.neighbours(anchor) and (key in paths.explained) == explained]:
            return bunch, boxes[anchor]
    return left[:1], min(boxes.values(), key=lambda box: box.centre[1])


def _crowding(far: int, bunch: list[Box], boxes: Mapping[Key, Box]) -> tuple[int, int, float]:
    """Overlaps count first, then how far out the bunch is, and then how near all other variables are."""
    roomy = [Box(one.centre, one.half + 3 * MARGIN) for one in bunch]
    overlaps = sum(one.overlaps(other) for one in roomy for other in boxes.values())
    middle = np.mean([one.centre for one in bunch], axis=0)
    return overlaps, far, sum(1 / (1 + math.dist(middle, other.centre)) for other in boxes.values())
