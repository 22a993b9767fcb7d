"""How the plain program declares its symbols.

A symbol whose entries are all free, distinct and of one range is a parameter itself. Any other is put together from
a vector of its ordinary entries, fixed numbers and named parameters. The same rule serves items, groups and thresholds.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np

from semstan.analysis.priors.coordinates import basis_of
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.grouping import grouped
from semstan.ir.prior import Prior
from semstan.ir.ranges import sampled_range
from semstan.ir.shared import Shared
from semstan.ir.table import Node
from semstan.stan.algebra import constant
from semstan.stan.expressions import Expression, Name, at, call, joined
from semstan.stan.loops import GroupPlace, Place
from semstan.stan.notation import Notation, Symbol, label_of
from semstan.stan.parameters.ordinal_items import Key
from semstan.stan.parameters.vectors import CROSS, SD_SYMBOLS, Parameters, Vector

type Cell = tuple[Key, ...]  # one number, or an item's thresholds
type Column = tuple[Cell, ...]  # a cell for each group, or one for all
type Index = Callable[[int], Expression | int]

NEGLIGIBLE = 1e-10  # the mean of a predictor that the user has centred


@dataclass(frozen=True)
class Assembly:
    """A symbol that is put together from its `entries`. Those at the places `ordinary` are the vector `free`."""

    name: Name
    symbol: Symbol
    shape: tuple[int, ...]
    entries: Sequence[Expression]
    free: Expression | None
    ordinary: Sequence[int]
    over_groups: bool


class PlainParameters(Parameters):
    """`entries` has each shared row that has a symbol, inside the loop over groups, and `references` each parameter.

    Only `sampled_effects`, the conditional form's, get their correlations as a Cholesky factor.
    """

    def __init__(self, shared: Shared, latent_covariance: str, sampled_effects: bool) -> None:
        self.sampled_effects = sampled_effects
        self.references: dict[int, Expression] = {}
        self.entries: dict[int | None, Expression] = {}
        self.assemblies: list[Assembly] = []
        self.symbols: dict[Name, Symbol] = {}  # that each declared variable belongs to
        self._declared: list[Vector] = []
        self._runs: dict[Cell, Expression] = {}
        super().__init__(shared, latent_covariance)

    @property
    def orthogonalized(self) -> set[Node]:
        effects = basis_of(self.spec).effects
        return {Node(*a) for a, _, weights in effects if max(map(abs, weights)) > NEGLIGIBLE}

    def _matrix_type(self, block: CovarianceBlock, prior: Prior, latent_covariance: str) -> tuple[str, str] | None:
        kind = super()._matrix_type(block, prior, latent_covariance)
        spec = self.shared.spec
        effects = any(map(spec.is_unobserved, block.nodes))
        if not kind or kind[0] != "cholesky_factor_corr" or (self.sampled_effects and effects):
            return kind
        return ("corr_matrix", "Omega") if len(block.nodes) > 2 else None

    def _vectors(self, softplus: bool) -> Iterator[Vector]:
        adjusted = {self.shared.system[node].variance for node in self.orthogonalized}
        self.notation = Notation(self.shared, self.in_matrices | adjusted)
        self._limits = {limit.parameter: limit for limit in self.limits.bounded}
        for symbol in self.notation.symbols:
            if symbol.entries[0][0] not in self.in_matrices:
                self._add(symbol)
        rows = self.shared.spec.rows
        shrunk = ((row.op, i) for i, row in enumerate(rows) if row.shrunk and i not in self.in_matrices)
        for op, indices in grouped(shrunk).items():
            self._add_shrunk(CROSS if op == "=~" else "rho_residual", indices)
        yield from self._declared

    def _add_shrunk(self, text: str, indices: list[int]) -> None:
        """One vector, or one for each group."""
        self._symbol = Symbol(Name(text), text, tuple((index,) for index in indices))
        each = ([(self.key(index, group),) for group in range(self.spec.n_groups)] for index in indices)
        array = self._declare(Name(text), [tuple(dict.fromkeys(cells)) for cells in each], (len(indices),), int)
        self.entries |= {index: at(array, place) for place, index in enumerate(indices, 1)}
        if text == CROSS and self.sampled_effects:
            self._by_item(indices)

    def _by_item(self, indices: list[int]) -> None:
        """Each factor's cross-loadings in a vector over the items, so that these can share a loop."""
        rows, by_group = self.shared.spec.rows, len(self._declared[-1].shape or ()) > 1
        found = (((self.notation.battery_of(rows[i].rhs), Node(rows[i].lhs, rows[i].level)), i) for i in indices)
        for (battery, factor), own in grouped(found).items():
            if battery and len(own) > 1:
                of_item = {rows[index].rhs: self.entries[index] for index in own}
                entries = [of_item.get(item, constant(0)) for item in battery.items]
                stem = f"{CROSS}_{battery.name.text}" if len(self.notation.batteries) > 1 else CROSS
                name = Name(f"{stem}_{factor.name}", (CROSS, battery, factor))
                self.assemblies.append(Assembly(name, self._symbol, (len(entries),), entries, None, (), by_group))
                array = at(name, "g") if by_group else name
                self.entries |= {index: at(array, battery.place(rows[index].rhs)) for index in own}

    def _add(self, symbol: Symbol) -> None:
        groups = range(self.spec.n_groups)
        each = ([tuple(self.key(row, group) for row in entry) for group in groups] for entry in symbol.entries)
        columns = [tuple(cells) if len(set(cells)) > 1 else (cells[0],) for cells in each]
        self._symbol = symbol
        if battery := symbol.battery:
            names = [joined(symbol.name.text.split("_")[0], "_", Name(item, symbol.name)) for item in battery.items]
            array = self._gathered(symbol.name, columns, lambda i: Place(str(i)), names, self._over_groups)
            found: list[Expression] = [at(array, battery.place(item)) for item in battery.items]
        else:
            found = [self._over_groups(self._name(symbol), columns[0])]
        for entry, value in zip(symbol.entries, found, strict=True):
            self.entries |= {row: at(value, i) if len(entry) > 1 else value for i, row in enumerate(entry, 1)}

    def _name(self, symbol: Symbol) -> Name:
        """It must not pass for what it is not."""
        index = symbol.entries[0][0] or 0
        row = self.shared.spec.rows[index]
        if index in self.direct:
            return replace(symbol.name, text=symbol.name.text.replace("rho", "cov", 1))
        is_adjusted = row.op == "~~" and not self.orthogonalized.isdisjoint({row.outcome, Node(row.rhs, row.level)})
        return joined(symbol.name, "_adjusted") if is_adjusted else symbol.name

    def _over_groups(self, name: Name, column: Column) -> Expression:
        if len(column) == 1:
            return self._cell(name, column)
        labels = self.spec.groups if self.spec.user_groups else map(str, range(1, self.spec.classes + 1))
        names = [joined(name, "_", Name(label, name)) for label in labels]
        return at(
            self._gathered(name, [(cell,) for cell in column], lambda g: GroupPlace(str(g)), names, self._cell), "g"
        )

    def _cell(self, name: Name, column: Column) -> Expression:
        (cell,) = column
        if len(cell) == 1:
            return self._number(name, cell[0])
        if cell not in self._runs and self._range(cell):
            self._declare(name, [column], (), int)
        elif cell not in self._runs:
            names = [joined(name, "_t", number) for number in range(1, len(cell) + 1)]
            self._runs[cell] = self._gathered(name, [((key,),) for key in cell], int, names, self._cell)
        return self._runs[cell]

    def _number(self, name: Name, key: Key) -> Expression:
        """An SD where the symbol is one."""
        is_sd = self._is_sd
        if isinstance(key, tuple):
            return call("sqrt", key[0]) if is_sd and sqrt(key[0]) % 1 else constant(sqrt(key[0]) if is_sd else key[0])
        row = self.spec.row_of(key)
        if key not in self.references:
            if (label := self._label(key)) and not (row.op == "~~" and self.orthogonalized & {row.outcome}):
                name = Name(f"sd_{label}" if row.is_variance else label, key)
            if key in self.spec.derived:
                self.references[key] = name
            else:
                self._declare(name, [((key,),)], (), int)
        return call("square", self.references[key]) if row.is_variance and not is_sd else self.references[key]

    def _gathered(
        self,
        name: Name,
        columns: Sequence[Column],
        index: Index,
        names: Sequence[Name],
        single: Callable[[Name, Column], Expression],
    ) -> Expression:
        """A vector or an array over `columns`, as the loop over groups sees it. `single` places an irregular one."""
        counts = Counter(key for column in columns for cell in column for key in cell)
        kinds: list[Hashable] = []
        for column in columns:
            ranges = {self._range(cell) if all(counts[key] == 1 for key in cell) else None for cell in column}
            kinds.append((len(column), *ranges) if len(ranges) == 1 and None not in ranges else None)
        kind, count = next(iter(Counter(filter(None, kinds)).most_common(1)), (None, 0))
        ordinary = [place for place, own in enumerate(kinds) if count > 1 and own == kind]
        if len(ordinary) == len(columns):
            return self._declare(name, columns, (count,), index)
        free = self._declare(joined(name, "_free"), [columns[i] for i in ordinary], (count,), int) if ordinary else None
        entries = [
            at(free, ordinary.index(place) + 1) if free and place in ordinary else single(names[place], column)
            for place, column in enumerate(columns)
        ]
        over_groups, width = max(map(len, columns)) > 1, len(columns[0][0])
        shape = (len(columns), width) if width > 1 else (len(columns),)
        self.assemblies.append(Assembly(name, self._symbol, shape, entries, free, ordinary, over_groups))
        return at(name, "g") if over_groups else name

    def _declare(self, name: Name, columns: Sequence[Column], shape: tuple[int, ...], index: Index) -> Expression:
        groups, width = len(columns[0]), len(columns[0][0])
        parameters = []
        for group, place in np.ndindex(groups, len(columns)):
            value: Expression = at(name, GroupPlace(str(group + 1))) if groups > 1 else name
            value, cell = at(value, index(place + 1)) if shape else value, columns[place][group]
            self._runs[cell] = value
            for number, key in enumerate(cell, 1):
                assert isinstance(key, int)
                self.references[key] = at(value, number) if width > 1 else value
                parameters.append(key)
        lower, upper = self._bounds(parameters[0])
        if limit := self._limits.get(parameters[0]):
            lower, upper = 0, 1 if limit.is_two_sided else inf
        shape = (*([groups] if groups > 1 else []), *shape, *([width] if width > 1 else []))
        letter = SD_SYMBOLS[0] if self.spec.row_of(parameters[0]).is_variance else self._symbol.kind
        vector = Vector(
            letter, lower, upper, width if width > 1 and parameters[0] in self.ordered_runs else 0, limit=limit
        )
        self._declared.append(replace(vector, name=name, parameters=tuple(parameters), shape=shape))
        self.symbols[name] = self._symbol
        return at(name, "g") if groups > 1 else name

    def _range(self, cell: Cell) -> tuple[float, float] | None:
        """Of a cell that can be an ordinary entry: free, new, and without a name or a rule of its own."""
        key = cell[0]
        if isinstance(key, tuple) or key in self.references:
            return None
        if len(cell) > 1:
            return (-inf, inf) if self.runs.get(key) == cell else None
        is_special = key in self.spec.derived or key in self._limits or self._label(key)
        return None if is_special or self.spec.row_of(key).is_variance != self._is_sd else self._bounds(key)

    def _bounds(self, parameter: int) -> tuple[float, float]:
        row = self.spec.row_of(parameter)
        return sampled_range(self.spec, row, as_covariance=row.is_covariance and not self._is_correlation(parameter))

    def _label(self, parameter: int) -> str:
        """A label means the covariance, so it can't name the correlation."""
        return "" if self._is_correlation(parameter) else label_of(self.spec.rows_of(parameter))

    def _is_correlation(self, parameter: int) -> bool:
        row = self.spec.row_of(parameter)
        return (
            row.is_covariance
            and self.shared.system[row.outcome].covariances[Node(row.rhs, row.level)] not in self.direct
        )

    @property
    def _is_sd(self) -> bool:
        return self._symbol.kind in ("residual_sd", "latent_sd")
