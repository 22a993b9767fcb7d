"""The printed program's name for each number and variable, set as mathematics."""

import re
from collections import Counter
from collections.abc import Sequence
from math import sqrt

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.table import BETWEEN, Node, Row
from semstan.output.equations import tex
from semstan.output.equations.tex import Symbol
from semstan.stan.algebra import Sum
from semstan.stan.expressions import Call, Expression, Index, Name, Number, at
from semstan.stan.loops import GroupPlace, Place
from semstan.stan.notation import label_of, variable_name
from semstan.stan.plain.cells import PlainCells, reported_matrix
from semstan.stan.plain.generated import reported_covariance
from semstan.stan.program import Program

# The letters for an item, a group, a row, a cluster and a category or knot: the first that names no variable.
COUNTERS = "imr", "gch", "npq", "jcd", "kvl"
OCCASIONS = "tnpq"  # for the rows of a time series
CLUSTERS = "lstuabdew"  # for the levels after the second
_LEVELS = {"within": r"\text{W}", "between": r"\text{B}"}


class Symbols:
    """Rows are those of the shared table. The item numbered `looped`, if any, is written with the loop's counter."""

    def __init__(self, program: Program) -> None:
        cells = program.likelihood.cells
        assert isinstance(cells, PlainCells) and cells.notation
        self.program, self.cells, self.notation = program, cells, cells.notation
        self.spec, self.full, self.system = cells.spec, cells.shared.full, cells.system
        self.looped: str | None = None
        self.labels = {row.label for row in self.full.rows if label_of([row])}
        names = {name for level in self.spec.levels for name in (*level.modelled, *level.covariates)}
        self._arrays = {battery.name.text for battery in self.notation.batteries}
        taken = names | self._arrays | self.labels | {one.name for one in self.spec.definitions}
        counters = (*COUNTERS[:2], OCCASIONS, *COUNTERS[3:]) if self.full.has_lags else COUNTERS
        self.item, self.group, self.row, self.cluster, self.category = (
            next((letter for letter in letters if letter not in taken), letters[0]) for letters in counters
        )
        free = (letter for letter in CLUSTERS if letter not in taken | {self.item, self.group, self.row, self.cluster})
        others = {level: next(free, f"{self.cluster}_{{{level}}}") for level in self.spec.cluster_levels[1:]}
        self.clusters = {BETWEEN: self.cluster} | others  # by level
        known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        self._words, self._variables = re.compile(f"(?s)((?:{known})(?=_|$)|[^_]+)"), names
        declared = {name for entry in cells.parameters.entries.values() for name in entry.names}
        self._spellings = Counter(name.text for name in declared if not isinstance(name, Place))

    def variable(self, node: Node, alone: bool = False, lag: int = 0) -> Symbol:
        """With its row and clusters in a multilevel model, unless it stands `alone`."""
        battery = None if self.spec.is_latent(node) else self.notation.battery_of(node.name)
        symbol = self.word(battery.name.text if battery else node.name)
        if battery:
            symbol = symbol.at(self._index(battery.place(node.name)))
        is_whole = self.spec.parts(node.name)[:1] == (node,)  # the outcome as it is observed
        if variable_name(self.spec, node).text != node.name and not is_whole:
            symbol = symbol.at(self._level(self.spec.level_name(node.level)))
        return symbol if alone else symbol.at(*self.unit(node, lag))

    def unit(self, node: Node, lag: int = 0) -> list[str]:
        letters = (self.clusters.get(level, self.row) for level in (node.level, *self.spec.levels_above(node.level)))
        if lag:
            return [f"{self.row}-{lag}", *filter(None, ["".join(list(letters)[1:])])]
        return ["".join(letters)] if self.spec.multilevel or self.full.has_lags else []

    def entry(self, index: int | None, group: int | None = None) -> Symbol | None:
        """A row's symbol if it has one: of a variance's SD, and of a covariance or its correlation."""
        entry = self.cells.parameters.entries.get(index)
        return None if index is None or entry is None else self.reference(entry, group, self.spec.rows[index])

    def value(self, index: int | None, group: int | None = None) -> str:
        """A coefficient, an intercept or a threshold; of a variance, its SD."""
        if symbol := self.entry(index, group):
            return str(symbol)
        if index is None:
            return "0"
        row = self.spec.rows[index]
        if row.random and row.is_variance:
            parts = [str(self.variable(part)) for part in self.spec.random_nodes(row)]
            return rf"\exp({parts[0] if len(parts) == 1 else f'({" + ".join(parts)})'} / 2)"
        if row.value is not None:
            return root(row.value) if row.is_variance else tex.number(row.value)
        return rf"\sqrt{{{self.on_table_scale(index, group)}}}"

    def on_table_scale(self, index: int, group: int | None = None) -> str:
        """With a variance as a variance, and a covariance as a covariance."""
        row = self.spec.rows[index]
        if row.value is not None and not self.entry(index):
            return tex.number(row.value)
        if row.op == "~~" and (whole := self.matrix_entry(row)):
            return str(self.reference(whole, group))
        if row.is_variance:
            symbol = self.entry(index, group)
            return symbol.squared if symbol else f"({self.value(index, group)})^{{2}}"
        if not row.is_covariance or index in self.cells.parameters.direct:
            return self.value(index, group)
        pair = row.outcome, Node(row.rhs, row.level)
        sds = (self.value(self.system[node].variance, group) for node in pair)
        return tex.product([str(self.correlation(index, group)), *(sd for sd in sds if sd != "1")])

    def correlation(self, index: int, group: int | None = None) -> Symbol:
        if own := self.entry(index, group):
            return own
        row = self.spec.rows[index]
        block = self._block(row)
        return self.correlations(block, group).at(*sorted(block.nodes.index(one) + 1 for one in _pair(row)))

    def correlations(self, block: CovarianceBlock, group: int | None = None) -> Symbol:
        """A block's correlation matrix. The program may hold its Cholesky factor, under its name after `L_`."""
        matrix = self.cells.matrix_of(block)
        assert matrix
        return self.reference(self.cells.of_group(matrix.name.removeprefix("L_")), group)

    def covariances(self, block: CovarianceBlock) -> Expression | None:
        """A block's covariance matrix, where the program has no SDs of its variables."""
        matrix = self.cells.matrix_of(block)
        if self.cells.is_orthogonalized(block):
            return None if self.cells.adjusted(block) else self.cells.of_group(reported_matrix(block))
        return self.cells.matrix_name(matrix) if matrix and matrix.type == "cov_matrix" else None

    def matrix_entry(self, row: Row) -> Expression | None:
        block = self.cells.block_of(row.outcome)
        if block and (one := self.cells.adjusted(block)) and one.intercept in _pair(row):
            return self.cells.covariance(*_pair(row))
        if not block or not (whole := self.covariances(block)):
            return None
        return at(whole, *sorted(block.nodes.index(node) + 1 for node in _pair(row)))

    def reference(self, value: Expression, group: int | None = None, row: Row | None = None) -> Symbol:
        """One of the program's variables with its indices, in one group or in any."""
        match value:
            case Sum():
                return self.reference(value.tree, group, row)
            case Number():
                return Symbol(tex.number(value.value))
            case Call(function, (argument,)):
                inner = self.reference(argument, group, row)
                return Symbol(rf"\sqrt{{{inner}}}" if function.text == "sqrt" else inner.squared)
            case Index(base, (index,)) if isinstance(index, GroupPlace) or index == GroupPlace.counter:
                own = index.text if isinstance(index, GroupPlace) else self.group if group is None else group + 1
                symbol = self.reference(base, group, row)
                return Symbol(symbol.base, symbol.below, f"({own})")
            case Index(base, indices):
                return self.reference(base, group, row).at(*map(self._index, indices))
            case Name():
                return self._name(value, row is not None and row.op == "=~")
        return Symbol(tex.text(value.spelling))

    def spelled(self) -> list[str]:
        """Each row of the full table as Stan writes it, with a variance as its SD squared."""
        found, cells = [""] * len(self.full.rows), self.cells
        for index, row in enumerate(self.spec.rows):
            value = (row.op == "~~" and self.matrix_entry(row)) or cells.parameters.entries.get(index)
            square = "²" if row.is_variance and not self.matrix_entry(row) else ""
            if not value and row.is_covariance and row.free:
                value = reported_covariance(cells, self._block(row), index)
            for group, place in enumerate(cells.shared.places[index]):
                if value and place is not None:
                    own = cells.in_group(value, group)
                    found[place] = own.printed({name: self.program.identifier(name) for name in own.names}) + square
        return found

    def _block(self, row: Row) -> CovarianceBlock:
        block = self.cells.block_of(row.outcome)
        assert block
        return block

    def _index(self, index: Expression) -> str:
        return self.item if isinstance(index, Place) and index.text == self.looped else index.spelling

    def _name(self, name: Name, is_loading: bool) -> Symbol:
        """`sd_f` is sd with f below it, and `y_on_x` a β with those words below it. A label is the user's word."""
        if self._spellings[name.text] > 1:
            return Symbol(tex.text(self.program.identifier(name)))
        if name.text in self.labels:
            return self.word(name.text)
        head, *words = self._words.findall(name.text)
        if "on" in words and head in self._variables:
            return Symbol(r"\lambda" if is_loading else r"\beta", (self._phrase([head, *words]),))
        if head in self._variables and (kind := next((one for one in words if one not in self._variables), None)):
            words.remove(kind)
            head, words = kind, [head, *words]
        return tex.word(head).at(*(self._level(one) for one in words))

    def _phrase(self, words: Sequence[str]) -> str:
        """An outcome on its predictors."""
        phrase = ""
        for one in words:
            sign = {"on": r"\text{ on }", "by": r" \times "}.get(one)
            is_glued = sign or not phrase or phrase.endswith((r"\text{ on }", r" \times "))
            phrase += ("" if is_glued else ",") + (sign or self._level(one))
        return phrase

    def _level(self, word: str) -> str:
        """Any word below a symbol, with a level as its letter."""
        return _LEVELS[word] if word in _LEVELS and word not in self._variables else str(self.word(word))

    def word(self, name: str) -> Symbol:
        """A column x1 that is no part of the array x must not pass for x[1]."""
        is_apart = not self.notation.battery_of(name) and re.sub(r"_?\d+$", "", name) in self._arrays - {name}
        return Symbol(tex.text(name)) if is_apart else tex.word(name)


def root(variance: float) -> str:
    return rf"\sqrt{{{tex.number(variance)}}}" if sqrt(variance) % 1 else tex.number(sqrt(variance))


def _pair(row: Row) -> tuple[Node, Node]:
    return row.outcome, Node(row.rhs, row.level)
