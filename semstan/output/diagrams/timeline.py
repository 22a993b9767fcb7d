"""Places for the variables of a panel or growth model: a column for each wave, and a row for each series."""

import re
from itertools import pairwise

import numpy as np

from semstan.ir.grouping import grouped
from semstan.output.diagrams.paths import Key, Paths

type Row = dict[Key, float]  # the column of each variable

OCCASION = re.compile(r"\d+|pre|post|baseline|follow_?up")  # what tells the names of repeated measures apart
COVARIANCE_WEIGHT = 0.1  # on two rows, beside that of an arrow
# In the units of `positions=`.
WAVE_WIDTH, ITEM_WIDTH, ROW_HEIGHT, LAG_HEIGHT = 1.2, 0.68, 1.1, 2.1


def along_time(paths: Paths) -> dict[Key, tuple[float, float]]:
    """Empty unless the model has repeated measures."""
    chains = _autoregressive(paths)
    series = [*chains, *_spanned(paths, chains)] if chains or paths.growth else []
    if not series:
        return {}
    rows: list[Row] = []
    for members in series:
        rows.append(_aligned(paths, members, rows))
    factors = [_factor_row(paths, row, rows, bool(chains)) for row in rows]
    rows += filter(None, factors)
    attached = _attached(paths, rows[: len(series)], rows)
    most_items = max((len(own) for row in attached for own in row), default=0)
    width = max(WAVE_WIDTH * (2 if chains else 1), ITEM_WIDTH * (most_items + 0.5))
    for row in attached:
        spread = (zip(own, _offsets(len(own)) * ITEM_WIDTH / width, strict=True) for own in row)
        rows.append({key: own[key] + offset for own, pairs in zip(row, spread, strict=True) for key, offset in pairs})
    if not chains and (covariates := _beside_growth(paths, rows)):
        rows.insert(0, covariates)
    order = _ordered(paths, rows)
    lagged = {key for chain in chains for key in chain}
    pairs = list(pairwise(map(set, order)))
    crossed = [paths.growth & (one | other) or (lagged & one and lagged & other) for one, other in pairs]
    gaps = [LAG_HEIGHT if has_crossing_arrows else ROW_HEIGHT for has_crossing_arrows in crossed]
    heights = -np.cumsum([0, *gaps])
    places = {key: (width * column, y) for row, y in zip(order, heights, strict=True) for key, column in row.items()}
    return places | _at_the_ends(paths, places)


def _autoregressive(paths: Paths) -> list[list[Key]]:
    """Like-named variables of which each predicts the next. A single pair is more likely two mediators."""
    links = [link for link in paths.arrows if not link.measures and _stem(link.tail) == _stem(link.head)]
    chains = []
    for own in grouped((_stem(link.tail), link) for link in links).values():
        steps = {(link.tail, link.head) for link in own}
        chain, left = [], list(dict.fromkeys(key for link in own for key in (link.tail, link.head)))
        while len(first := [key for key in left if not any((other, key) in steps for other in left)]) == 1:
            chain += first
            left.remove(*first)
        if not left:
            chains.append(chain)
    return chains if sum(len(chain) - 1 for chain in chains) > 1 else []


def _stem(key: Key) -> tuple[str, ...]:
    return tuple(OCCASION.sub("", node.name.casefold()) for node in key)


def _spanned(paths: Paths, chains: list[list[Key]]) -> list[list[Key]]:
    """The indicators of random intercepts and growth factors, in the order written."""
    found, taken = [], {key for chain in chains for key in chain}
    for loadings in grouped((link.tail, link) for link in paths.arrows if link.measures).values():
        factor, members = loadings[0].tail, [link.head for link in loadings]
        spans = factor in paths.growth or (chains and len(members) > 1 and all(link.fixed for link in loadings))
        if spans and factor not in taken and not taken.intersection(members):
            found.append(members)
            taken.update(members)
    return found


def _aligned(paths: Paths, members: list[Key], rows: list[Row]) -> Row:
    """A shorter series, such as one of change scores, starts at the wave that its first member is tied to."""
    placed = {key: column for row in rows for key, column in row.items()}
    ends = [(link.tail, link.head) for link in paths.arrows if link.measures]
    tied = [placed[other] for pair in ends if members[0] in pair for other in pair if other in placed]
    return {key: float(wave) + min(tied, default=0) for wave, key in enumerate(members)}


def _factor_row(paths: Paths, series: Row, rows: list[Row], lagged: bool) -> Row:
    """The factors that span a series. In a panel they stand before it, so that their covariances pass it by."""
    loadings = grouped((link.tail, link.head) for link in paths.arrows if link.measures and link.head in series)
    factors = [key for key, heads in loadings.items() if len(heads) > 1 and not any(key in row for row in rows)]
    first, last = min(series.values()), max(series.values())
    if lagged and len(factors) == 1:
        return {factors[0]: min(first - 0.7, 0)}
    return _spread(factors, (first + last) / 2, max((last - first + 1) / max(len(factors), 1), 1 if lagged else 2))


def _attached(paths: Paths, series: list[Row], rows: list[Row]) -> list[list[Row]]:
    """For each series a row of its indicators and one of its covariates, in a bunch for each wave."""
    placed = {key for row in rows for key in row}
    neighbours = {key: paths.neighbours(key) for key in paths.shapes if key not in placed}
    found = []
    for row in series:
        for explained in (True, False):
            own = [key for key in neighbours if (key in paths.explained) == explained]
            bunches = [{key: column for key in own if neighbours[key] == {wave}} for wave, column in row.items()]
            if sum(map(bool, bunches)) > 1:
                found.append(list(filter(None, bunches)))
    return found


def _beside_growth(paths: Paths, rows: list[Row]) -> Row:
    """The predictors of growth factors, and then their outcomes."""
    placed = {key: column for row in rows for key, column in row.items()}
    linked = [key for key in paths.shapes if key not in placed and paths.neighbours(key) & paths.growth]
    columns = [placed[key] for key in paths.growth if key in placed]
    return _spread(sorted(linked, key=paths.explained.__contains__), float(np.mean(columns)), 1.6)


def _at_the_ends(paths: Paths, places: dict[Key, tuple[float, float]]) -> dict[Key, tuple[float, float]]:
    """Other predictors stand before the first wave, and other outcomes after the last."""
    found: dict[Key, tuple[float, float]] = {}
    xs = [x for x, _ in places.values()]
    for explained, x in ((False, min(xs) - 1.6), (True, max(xs) + 1.6)):
        others = [key for key in paths.shapes if key not in places and (key in paths.explained) == explained]
        tied = {key: own for key in others if (own := paths.neighbours(key) & places.keys())}
        if tied:
            middle = float(np.mean([places[other][1] for own in tied.values() for other in own]))
            found |= {key: (x, y) for key, y in _spread(list(tied)[::-1], middle, ROW_HEIGHT).items()}
    return found


def _ordered(paths: Paths, rows: list[Row]) -> list[Row]:
    """From the top, with linked rows near each other. The Fiedler vector gives a start, from which single rows move."""
    row_of = {key: number for number, row in enumerate(rows) for key in row}
    adjacency = np.zeros((len(rows), len(rows)))
    for links, weight in ((paths.covariances, COVARIANCE_WEIGHT), (paths.arrows, 1)):
        for link in links:
            if link.tail in row_of and link.head in row_of:
                adjacency[row_of[link.tail], row_of[link.head]] = adjacency[row_of[link.head], row_of[link.tail]] = (
                    weight
                )
    apart = np.abs(np.subtract.outer(range(len(rows)), range(len(rows))))

    def strain(order: list[int]) -> float:
        return round(float((adjacency[np.ix_(order, order)] * apart).sum()), 6)

    fiedler = np.linalg.eigh(np.diag(adjacency.sum(axis=0)) - adjacency)[1][:, min(1, len(rows) - 1)]
    order = min(list(range(len(rows))), np.argsort(fiedler).tolist(), key=strain)
    for number in list(order):
        rest = [other for other in order if other != number]
        order = min([order, *([*rest[:at], number, *rest[at:]] for at in range(len(rows)))], key=strain)
    ends_in_factors = paths.growth.intersection(rows[order[-1]])
    starts_in_factors = paths.growth.intersection(rows[order[0]])
    if ends_in_factors or (len(rows) > 1 and not starts_in_factors and order.index(0) > order.index(1)):
        order.reverse()
    return [rows[number] for number in order]


def _offsets(count: int) -> np.ndarray:
    return np.arange(count) - (count - 1) / 2


def _spread(keys: list[Key], middle: float, step: float) -> Row:
    return dict(zip(keys, middle + step * _offsets(len(keys)), strict=True))
