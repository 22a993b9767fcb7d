"""The arithmetic of a grid of occasions: its step, and the cell of each time."""

import numpy as np

from semstan.arrays import Floats, Ints

JITTER = 0.13  # of a step: as far as 1990.08, 1990.17, ... lie from months, or a logger's times from its schedule
REGULAR = 0.9  # the least `regularity` of such times, which rules out gaps that are alike but drift
DECIMALS = 6  # to which gaps must be multiples of an exact step


def common_step(times: Floats, series: Ints) -> float:
    """The longest step of which all gaps are multiples: exactly, or else nearly, as those of rounded times are.

    The times are sorted within series. Without a gap the step is 0.
    """
    gaps = np.diff(times)[np.diff(series) == 0]
    if not len(gaps := gaps[gaps > 0]):
        return 0.0
    # In units at which the shortest gap has its decimals, and the longest still fits an integer.
    scale = 10.0 ** (DECIMALS - max(np.floor(np.log10(gaps.max())) - 9, min(np.floor(np.log10(gaps.min())), 0)))
    exact = float(np.gcd.reduce(np.maximum(np.rint(gaps * scale), 1).astype(np.int64)) / scale)
    if exact > gaps.min() / 3:
        return exact
    rough = float(gaps[gaps < 1.5 * gaps.min()].mean())
    rough = float(gaps.sum() / np.rint(gaps / rough).sum())
    rounded = (60 * round(rough / 60), round(rough), 1 / max(round(1 / rough), 1), rough)
    for step in (step for step in rounded if abs(step / rough - 1) < JITTER / 2):
        if np.abs(gaps / step - np.rint(gaps / step)).max() < JITTER and regularity(times / step, series) > REGULAR:
            return float(step)
    return exact


def regularity(times: Floats, series: Ints) -> float:
    """Of times in steps: 1 if each series has them on a grid, and near 0 if they fall anywhere."""
    return float(np.abs(_resultants(times, series)).sum() / len(times))


def cells(times: Floats, series: Ints) -> Ints:
    """The nearest occasion of times in steps, sorted within series. Each series' grid is shifted to suit its times."""
    phase = np.angle(_resultants(times, series)) / (2 * np.pi)
    found = np.rint(times - phase[series])
    for own in np.unique(series[1:][(np.diff(found) == 0) & (np.diff(series) == 0)]):
        rows = slice(*np.searchsorted(series, [own, own + 1]))
        found[rows] = np.floor(times[rows] - _boundary(times[rows]) + 1e-9)
    return found.astype(np.intp)


def _resultants(times: Floats, series: Ints) -> np.ndarray:
    angle = 2 * np.pi * (times % 1)
    return np.bincount(series, np.cos(angle)) + 1j * np.bincount(series, np.sin(angle))


def _boundary(times: Floats) -> float:
    """Where cells must begin to part the most neighbours, as those of prompts at random times within blocks."""
    gaps = np.diff(times)
    opens = times[:-1][gaps < 1] % 1
    if not len(opens):
        return float(times[0] % 1)
    closes = opens + gaps[gaps < 1]
    tried = closes % 1 - 1e-9
    opens, closes = np.sort(opens), np.sort(closes)
    parted = sum(np.searchsorted(opens, at) - np.searchsorted(closes, at) for at in (tried, tried + 1))
    return float(tried[np.argmax(parted)])


def cells_beside(times: Floats, own: Ints, known_times: Floats, known: Ints) -> Ints:
    """The occasions of new times on the grid of one series, whose `known_times` have the `known` ones.

    Where that would put two on one occasion, they keep the spacing of their `own`.
    """
    offsets = known_times - known
    found = np.rint(times - (offsets.min() + offsets.max()) / 2).astype(np.intp)
    if len(np.unique(found)) == len(found):
        return found
    return own + int(np.rint(np.median(found - own)))
