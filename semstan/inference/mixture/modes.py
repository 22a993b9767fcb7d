"""The modes that a search found, finished under the program and the data that are sampled."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from semstan.inference.found import Search
from semstan.inference.mixture.climbing import FAILURES, climbed
from semstan.inference.mixture.distinct import APART
from semstan.inference.mode import Mode, heaviest, newton
from semstan.inference.target import Target

# A lower mode can make up for its height by its width: an empty class leaves its parameters as wide as the prior.
WIDTH = 2.5  # log mass for each parameter of a class


def finished_modes(search: Search, target: Target, minor: float) -> list[Mode]:
    """By mass, without those that have less than `exp(-minor)` of the best one's."""
    ends = []
    for found in search.modes:
        with suppress(*FAILURES):
            ends.append((*climbed(target, target.point(found.values)), found.starts))
    ends.sort(key=lambda end: -end[0])
    drop = 3 * minor + WIDTH * len(target.units) / target.program.parameters.spec.classes
    modes: list[Mode] = []
    for _, point, starts in (end for end in ends if end[0] >= ends[0][0] - drop and np.isfinite(end[0])):
        mode = newton(target, point)
        near = (max(one.distance(mode.point), mode.distance(one.point)) < APART for one in modes)
        if (same := next((place for place, is_near in enumerate(near) if is_near), None)) is not None:
            modes[same] = replace(modes[same], starts=modes[same].starts + starts)
        elif mode.converged or not modes:
            modes.append(replace(mode, starts=starts))
    return heaviest(modes, minor)
