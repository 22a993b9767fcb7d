"""One group's series: the occasions at which each piece of the density applies, and what its terms are there."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.links import Gaps, Links
from semstan.data.rows import Rows
from semstan.ir.equations import Lagged
from semstan.ir.table import Node
from semstan.stan.series.equations import Input
from semstan.stan.series.inputs import Factors, basis_values, mean_of, product_of
from semstan.stan.series.pieces import Piece, Pieces


class Offset(NamedTuple):
    """A product of known `factors`, times the form's variable `kept` and any `multiplier`, is taken off an outcome."""

    factors: Factors
    centred: bool
    kept: int
    multiplier: int | None


class Column(NamedTuple):
    """A known part of one of a piece's terms, at each of its uses."""

    term: int
    values: Floats
    kept: int = 0
    multiplier: int | None = None


class Uses(NamedTuple):
    """The places at which a piece applies, each with its `cell` among the piece's rows of coefficients."""

    places: Ints
    cell: Ints
    cells: int


class Occasions:
    """`effects` has the form's variable for each effect that drives the states.

    `unknown` numbers the values that some piece needs and the data lack, by place and variable. The others have -1.
    """

    def __init__(
        self,
        pieces: Pieces,
        offsets: Mapping[Node, Sequence[Offset]],
        effects: Mapping[Node | None, int],
        rows: Rows,
        person: Ints,
    ) -> None:
        self.pieces, self.offsets, self.effects, self.rows = pieces, offsets, effects, rows
        self.persons, self.nodes = int(person.max()) + 1, list(pieces.equations.equations)
        occasion = np.arange(len(rows)) if rows.dataset.occasion is None else rows.dataset.occasion[rows.places]
        order = np.lexsort((occasion, person))
        is_first = np.diff(person[order], prepend=-1) > 0
        order = order[is_first | np.isfinite(rows.outcomes(list(offsets))).any(axis=1)[order]]
        self.links = links = Links.of(order, person[order], occasion[order], pieces.order)
        self._seen = np.zeros((len(links.row), len(self.nodes)), dtype=bool)
        for node in offsets:
            self._seen[:, self.nodes.index(node)] = np.isfinite(rows.column(node.name))[links.row] & (links.back == 0)
        self.gap_data: dict[str, Any] = {}
        self.uses = {piece: self._uses(piece) for piece in pieces.all}
        needed = np.zeros_like(self._seen)
        for _, term, places in (one for piece in pieces.all for one in self._terms(piece)):
            if isinstance(term, Lagged):
                needed[places, self.nodes.index(term.node)] = True
        lacking = needed & ~self._seen
        self.unknown = np.where(lacking, np.cumsum(lacking).reshape(lacking.shape) - 1, -1)

    def unknowns(self, piece: Piece) -> dict[int, Ints]:
        """For each term that is ever unknown, its number at each use."""
        values = ((a, term, places) for a, term, places in self._terms(piece) if isinstance(term, Lagged))
        found = {a: self.unknown[places, self.nodes.index(term.node)] for a, term, places in values}
        return {a: numbers for a, numbers in found.items() if (numbers >= 0).any()}

    def columns(self, piece: Piece) -> Iterator[Column]:
        """They are 0 where their term is unknown."""
        rows, links = self.rows, self.links
        for a, term, places in self._terms(piece):
            row = links.row[places]
            if isinstance(term, Input):
                yield Column(a, basis_values(rows, term, row, links.back[places]), self.effects[term.effect])
            elif term.node in self.offsets:
                seen = self._seen[places, self.nodes.index(term.node)]
                values = rows.column(term.node.name)[row] - mean_of(rows, (Lagged(term.node),))
                yield Column(a, np.where(seen, values, 0))
                for factors, centred, kept, multiplier in self.offsets[term.node]:
                    values = product_of(rows, factors)[row] - (mean_of(rows, factors) if centred else 0)
                    yield Column(a, np.where(seen, -values, 0), kept, multiplier)

    def _terms(self, piece: Piece) -> Iterator[tuple[int, Lagged | Input, Ints]]:
        """Those that have a coefficient, each with its place at each use."""
        now = self.uses[piece].places
        given = now if piece.kind == "measured" else self.links.before[now]
        for a, term in enumerate([*piece.outcomes, *piece.predictors]):
            if piece.coupled[a].any():
                yield (
                    a,
                    term,
                    (now if a < len(piece.outcomes) else given) - (term.lag if isinstance(term, Lagged) else 0),
                )

    def _uses(self, piece: Piece) -> Uses:
        links, equations = self.links, self.pieces.equations
        unit, units = (np.zeros_like(links.series), 1) if piece.shared else (links.series, self.persons)
        if piece.kind == "gap":
            return self._across_gaps(unit, units)
        if piece.kind == "measured":
            block = [value.node for value in piece.outcomes]
            predicts = any(set(equations.parents(node)) & set(block) for node in self.nodes if node not in block)
            # Outcomes that are all missing integrate to 1, unless others depend on them.
            applies = links.back == 0 if predicts else self._seen[:, [*map(self.nodes.index, block)]].any(axis=1)
        else:
            applies = links.gap == (0 if piece.kind == "start" else 1)
        return Uses(np.flatnonzero(applies), unit[applies], units)

    def _across_gaps(self, unit: Ints, units: int) -> Uses:
        places = np.flatnonzero(self.links.gap > 1)
        # Stan's table may not be empty, so it always has the first unit's shortest gap.
        gaps = Gaps.of(np.append(unit[places], 0), np.append(self.links.gap[places], max(self.pieces.order, 2)), units)
        self.gap_data = {"n_gaps": len(gaps.wanted), "n_powers": len(gaps.first), "n_rounds": len(gaps.round_size)}
        self.gap_data |= {"first_half": gaps.first + 1, "second_half": gaps.second + 1}
        self.gap_data |= {"round_size": gaps.round_size, "gap_place": gaps.wanted + 1}
        return Uses(places, gaps.cell[:-1], len(gaps.wanted))
