"""The normal densities whose product is that of a series: of the first state, of a step, across a gap, and of outcomes
given the state. Stan has the coefficients of each as a matrix, with a row for each person or one for all.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from semstan.arrays import Flags
from semstan.ir.equations import Lagged
from semstan.ir.grouping import connected
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, total
from semstan.stan.code import Code
from semstan.stan.expressions import Name, joined
from semstan.stan.literals import matrix_of
from semstan.stan.series.equations import Input, Residual, SeriesEquations
from semstan.stan.series.inputs import Inputs, basis_of, label
from semstan.stan.templates import macros

type Entries = Sequence[Sequence[Sum]]


@dataclass(frozen=True, eq=False)
class Piece:
    """The density of some `outcomes` given `predictors`, which for a step or a gap are those of the earlier occasion.

    `coupled` says which two of all these have a coefficient. A `shared` piece is the same for all persons.
    """

    kind: Literal["start", "step", "gap", "measured"]
    name: Name
    outcomes: Sequence[Lagged]
    predictors: Sequence[Lagged | Input]
    coupled: Flags
    shared: bool

    @property
    def width(self) -> int:
        n, k = len(self.outcomes), len(self.predictors)
        return n * n + 1 + n * k + k * k

    def column(self, a: int, b: int) -> int:
        """Where `normal_coefficients` has that of two terms. The log determinant follows the outcomes' own."""
        (a, b), n, k = sorted((a, b)), len(self.outcomes), len(self.predictors)
        return a * n + b if b < n else n * n + 1 + a * k + b - n


class Matrix(NamedTuple):
    """The entries that all units have, and then each other one's column and comment."""

    size: int
    shared: Any
    own: list[tuple[int, Sum, str]]


class Pieces:
    """`size` is the number of persons."""

    def __init__(self, equations: SeriesEquations, inputs: Inputs, size: str | int) -> None:
        self.equations, self.inputs, self.size, self.cells = equations, inputs, size, equations.cells
        self.order = max([1, *equations.lags.values()])
        self.lines: list[Code] = []
        self._write = macros("series/pieces")
        self.all = [*(self._of_state() if equations.state else ()), *map(self._measured, equations.measured)]

    def _of_state(self) -> list[Piece]:
        equations, nodes = self.equations, self.equations.state
        state = [Lagged(n, lag) for lag in range(self.order) for n in nodes if lag < max(equations.lags[n], 1)]
        basis = basis_of(atom for node in nodes for atom in equations.equations[node] if isinstance(atom, Input))
        before: list[Lagged | Input] = [*state, *basis]
        steps: list[Mapping[Any, Sum]] = [*map(self._step, nodes)]
        steps += [{Lagged(value.node, value.lag - 1): ONE} for value in state[len(nodes) :]]
        steps += map(self.inputs.advanced, basis)
        slopes = [[own.get(atom, ZERO) for atom in before] for own in steps]
        columns = [Lagged(atom.node, atom.lag + 1) if isinstance(atom, Lagged) else atom for atom in before]
        shared, singular = self._system(Name("state"), nodes, before, columns, slopes, len(state))

        now, unused = state[: len(nodes)], [Lagged(node, 1) for node in nodes if not equations.lags[node]]
        across = self._coupled(nodes, [*state, *columns], unused, whole=True)
        at_start = [*range(len(state)), *range(2 * len(state), len(across))]
        pieces = [
            Piece("start", Name("at_start"), state, basis, across[np.ix_(at_start, at_start)], shared),
            Piece(
                "step", Name("of_step"), now, before, self._coupled(nodes, [*now, *columns], unused, singular), shared
            ),
            Piece("gap", Name("of_gap"), state, before, across, shared),
        ]
        degree = max((sum(value.node.is_row_level for value in one.factors) for one in basis), default=0)
        self.lines.append(self._write.links(*pieces, 1 if shared else self.size, degree))
        return pieces

    def _step(self, node: Node) -> dict[Lagged | Input, Sum]:
        """A variable's slopes on the state and the inputs of the occasion before."""
        own = self.equations.equations[node]
        found: dict[Lagged | Input, Sum] = {
            Lagged(atom.node, atom.lag - 1): x for atom, x in own.items() if isinstance(atom, Lagged) and atom.lag
        }
        driving = [(self.inputs.expanded(atom, 1), x) for atom, x in own.items() if isinstance(atom, Input)]
        keys = dict.fromkeys(key for parts, _ in driving for key in parts)
        return found | {key: total(parts.get(key, ZERO) * x for parts, x in driving) for key in keys}

    def _measured(self, nodes: Sequence[Node]) -> Piece:
        equations, outcomes, name = self.equations, list(map(Lagged, nodes)), self.cells.variable(nodes[0])
        parents = dict.fromkeys(parent for node in nodes for parent in equations.parents(node))
        given = [Lagged(parent) for parent in parents if parent not in nodes]
        slopes = [[equations.equations[node].get(value, ZERO) for value in given] for node in nodes]
        shared, _ = self._system(name, nodes, outcomes, given, slopes, len(nodes))
        size = len(outcomes) + len(given)
        piece = Piece("measured", joined("of_", name), outcomes, given, np.ones((size, size), dtype=bool), shared)
        self.lines.append(self._write.measured(piece, name, 1 if shared else self.size))
        return piece

    def _system(
        self,
        name: Name,
        nodes: Sequence[Node],
        rows: Sequence[Lagged | Input],
        columns: Sequence[Lagged | Input],
        slopes: Entries,
        random: int,
    ) -> tuple[bool, bool]:
        """Define the slopes of `rows`, and the covariance of the first `random`. Only those of `nodes` have residuals.

        Gives whether all persons share them, and whether that covariance is singular.
        """
        own = [self.equations.equations[node] for node in nodes]
        own += [{} for _ in rows[len(nodes) :]]
        sources = list(dict.fromkeys(source for node in nodes for source in self.equations.residuals(node)))
        covary = any(map(self.cells.block_of, sources))
        weights = [[one.get(Residual(s), ZERO) * (ONE if covary else self.cells.sd(s)) for s in sources] for one in own]
        paths = [
            [one.get(Lagged(node), ZERO) * -1 for node in nodes] + [ZERO] * (len(rows) - len(nodes)) for one in own
        ]
        for place in range(len(nodes), len(rows)):
            paths[place][place] = ONE

        shared = not any(entry.is_vector for matrix in (slopes, weights, paths) for row in matrix for entry in row)
        pattern = np.array([[bool(entry) for entry in row] for row in weights[: len(nodes)]], dtype=bool)
        rank = np.linalg.matrix_rank(pattern * np.random.default_rng(0).uniform(1, 2, pattern.shape))
        singular = bool(rank < len(nodes)) or any(b and b.redundant for b in map(self.cells.block_of, sources))
        names, residuals = list(map(label, rows)), [f"the residual of {source.name}" for source in sources]
        system = self._write.system(
            name,
            1 if shared else self.size,
            rows=names,
            columns=list(map(label, columns)),
            sources=sources,
            m=random,
            slopes=_matrix(slopes, names, map(label, columns)),
            weights=None if covary and _is_identity(weights) else _matrix(weights, names, residuals),
            paths=None if _is_identity(paths) else _matrix(paths, names, names),
            root=self.cells.root(joined("L_of_", name), sources) if covary else None,
            singular=singular,
        )
        self.lines.append(system)
        return shared, singular

    def _coupled(
        self, nodes: Sequence[Node], terms: Sequence[Lagged | Input], unused: Sequence[Lagged | Input], whole: bool
    ) -> Flags:
        """Two terms are coupled if they stand in equations whose residuals are. Over several occasions the `whole` of
        what paths connect is.
        """
        equations = self.equations
        holds = {n: {a.node if whole else a for a in equations.equations[n] if isinstance(a, Lagged)} for n in nodes}
        marks = {node: {*map(Residual, equations.residuals(node)), *(holds[node] if whole else ())} for node in nodes}
        blocks = connected(nodes, ((a, b) for a in nodes for b in nodes if marks[a] & marks[b]))

        def stands_in(term: Lagged | Input, block: Sequence[Node]) -> bool:
            if isinstance(term, Input):
                return True
            return term not in unused and any((term.node if whole else term) in holds[node] for node in block)

        found = np.array([[stands_in(term, block) for block in blocks] for term in terms])
        return found @ found.T


def _is_identity(entries: Entries) -> bool:
    n = len(entries)
    return all(list(row) == [ONE if i == j else ZERO for j in range(n)] for i, row in enumerate(entries))


def _matrix(entries: Entries, rows: Sequence[str], columns: Iterable[str]) -> Matrix:
    names = [f"{row} on {column}" for row, column in product(rows, columns)]
    flat = [entry for row in entries for entry in row]
    shared = matrix_of([[ZERO if entry.is_vector else entry for entry in row] for row in entries])
    return Matrix(len(flat), shared, [(i + 1, entry, names[i]) for i, entry in enumerate(flat) if entry.is_vector])
