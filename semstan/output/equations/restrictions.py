"""What is said of parameters beside the equations: fixed and equal values, constraints, definitions and priors."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from math import inf

from semstan.analysis.priors.stated import normal_sets
from semstan.ir.grouping import grouped
from semstan.ir.prior import FLAT, JOINT, MULTI_NORMAL, WISHARTS, Prior
from semstan.ir.ranges import natural_floor
from semstan.ir.table import Node, Row
from semstan.output.equations import tex
from semstan.output.equations.symbols import Symbols, root
from semstan.output.equations.tex import Line


class Restrictions:
    """`places` has the shared row of each row of the full table."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols, self.spec, self.shared = symbols, symbols.full, symbols.cells.shared
        columns = enumerate(self.shared.places)
        self.places = {place: index for index, column in columns for place in column if place is not None}

    def fixed(self) -> list[Line]:
        """The entries of vectors that are numbers or repeat another, the labels, and the bounds."""
        facts = dict.fromkeys(fact for index in range(len(self.shared.places)) for fact in self._facts(index))
        return [Line("", row) for row in tex.wrapped(facts, r", \quad ")]

    def constraints(self) -> Iterator[Line]:
        for one in self.spec.visible_constraints:
            yield from tex.summed(self._parameter(one.parameter), tex.terms_of(one.expression, self._parameter))
        for unequal in self.spec.inequalities:
            larger, smaller = (tex.formula(side, self._parameter) for side in (unequal.larger, unequal.smaller))
            yield Line(larger, f"> {smaller}")
        for similar in self.spec.similar:
            first, second = map(self._parameter, similar.parameters[:2])
            note = tex.text("and so for any two groups") if similar.parameters[2:] else ""
            yield Line(f"{second} - {first}", rf"\sim {tex.applied('normal', 0, tex.number(similar.sd))}", note)

    def definitions(self) -> Iterator[Line]:
        for one in self.spec.definitions:
            yield from tex.summed(self._label(one.name), tex.terms_of(one.expression, self._label))

    def priors(self) -> Iterator[Line]:
        """Neighbours in a vector share a line if they share their prior."""
        own = [(self.places[place], row) for place, row in enumerate(self.spec.rows) if self._has_own_prior(row)]
        vectors = grouped((self._vector(index, row), (index, row)) for index, row in own)
        for members in vectors.values():
            numbered = ((self._position(*one) - place, self._prior(*one)) for place, one in enumerate(members))
            for _, run in groupby(numbered, lambda one: (one[0], *one[1][1:])):
                lines = [line for _, line in run]
                names = [line.left for line in lines]
                yield lines[0]._replace(left=", ".join([names[0], r"\dots", names[-1]] if names[2:] else names))
        yield from self._joint_priors()
        yield from self._shrinkage_priors()

    def _facts(self, index: int) -> Iterator[str]:
        """For each group, or once if that says the same."""
        each = [[*self._facts_in(index, group, group)] for group in range(self.spec.n_groups)]
        general = [[*self._facts_in(index, group, None)] for group in range(self.spec.n_groups)]
        is_general = all(own == general[0] for own in general)
        yield from general[0] if is_general else (fact for own in each for fact in own)

    def _facts_in(self, index: int, group: int, shown: int | None) -> Iterator[str]:
        symbols, place = self.symbols, self.shared.places[index][group]
        row = None if place is None else self.spec.rows[place]
        symbol, whole = symbols.entry(index, shown), symbols.on_table_scale(index, shown)
        if row is None or row.value is not None:
            value = (row and row.value) or 0.0
            number = root(value) if self.shared.spec.rows[index].is_variance else tex.number(value)
            if symbol and str(symbol) != number:
                yield f"{symbol} = {number}"
            if row and row.label in symbols.labels:
                yield f"{self._label(row.label)} = {tex.number(value)}"
            return
        assert row.parameter is not None
        name = self._parameter(row.parameter)
        if name not in (whole, symbols.on_table_scale(index, group)):
            yield f"{whole} = {name}"
        name = whole if name == symbols.on_table_scale(index, group) else name
        if row.lower > natural_floor(self.spec, row):
            yield f"{name} > {tex.number(row.lower)}"
        if row.upper < inf:
            yield f"{name} < {tex.number(row.upper)}"

    def _parameter(self, number: int | str) -> str:
        """By its label, or else as the first row that holds it."""
        places = self.spec.holders[int(number)]
        labels = (label for place in places if (label := self.spec.rows[place].label) in self.symbols.labels)
        return str(self.symbols.word(label)) if (label := next(labels, "")) else self._row(places[0])

    def _row(self, place: int) -> str:
        return self.symbols.on_table_scale(self.places[place], self.spec.rows[place].group)

    def _label(self, name: str) -> str:
        """lavaan's numbered labels are no symbols, so they give way to their rows'."""
        is_own = name in self.symbols.labels or name not in self._labelled
        return str(self.symbols.word(name)) if is_own else self._row(self._labelled[name])

    @cached_property
    def _labelled(self) -> dict[str, int]:
        return {row.label: place for place, row in reversed([*enumerate(self.spec.rows)])}

    def _has_own_prior(self, row: Row) -> bool:
        if row.parameter is None or row.prior is None or row.prior.family in (*JOINT, MULTI_NORMAL):
            return False
        return self.spec.row_of(row.parameter) is row and not row.shrunk

    def _shrinkage_priors(self) -> Iterator[Line]:
        """One line for each set, in words."""
        for op, prior in {row.op: row.prior for row in self.spec.rows if row.shrunk and row.prior}.items():
            what = "standardized cross-loading" if op == "=~" else "other residual correlation"
            yield Line(tex.text(f"each {what}"), rf"\sim {_distribution(prior)}")

    def _vector(self, index: int, row: Row) -> object:
        symbol = self.symbols.entry(index, row.group)
        return (symbol.base, symbol.below[:-1], symbol.above) if symbol and self._position(index, row) else row

    def _position(self, index: int, row: Row) -> int:
        symbol = self.symbols.entry(index, row.group)
        return int(symbol.below[-1]) if symbol and symbol.below and symbol.below[-1].isdecimal() else 0

    def _prior(self, index: int, row: Row) -> Line:
        symbols, prior = self.symbols, row.prior
        assert prior and row.parameter is not None
        symbol = symbols.entry(index, row.group)
        left = self._parameter(row.parameter) if row.op != "~~" else symbols.value(index, row.group)
        if row.is_variance and prior.scale in ("var", "prec"):
            left = ("1 / " if prior.scale == "prec" else "") + (symbol.squared if symbol else left)
        elif row.is_covariance:
            left = left if symbol else str(symbols.correlation(index, row.group))  # in a matrix of shrunk ones
            if index in symbols.cells.parameters.direct:
                sds = (
                    symbols.value(symbols.system[Node(name, row.level)].variance, row.group)
                    for name in (row.lhs, row.rhs)
                )
                left = rf"{left} / ({tex.product([*sds])})"
            left = rf"\tfrac{{1}}{{2}} (1 + {left})" if prior.family == "beta" else left
        is_half = (row.is_variance or row.is_smooth) and prior.support[0] == -inf and prior.family != FLAT
        notes = ["positive half"] * is_half + ([prior.on] if prior.on and row.op != "~~" else [])
        return Line(left, rf"\sim {_distribution(prior)}", tex.text(", ".join(notes)))

    def _joint_priors(self) -> Iterator[Line]:
        symbols = self.symbols
        for block in symbols.cells.parameters.blocks:
            index = next(iter(block.pairs.values()))
            if not (prior := self.shared.rows(index)[0].prior) or prior.family not in JOINT:
                continue
            if matrix := symbols.cells.matrix_of(block):
                is_covariance = prior.family in WISHARTS
                own = (
                    symbols.reference(symbols.cells.matrix_name(matrix))
                    if is_covariance
                    else symbols.correlations(block)
                )
                left = f"({own})^{{-1}}" if prior.scale == "prec" else str(own)
            else:
                left = tex.matrix([[1, rho := symbols.value(index)], [rho, 1]])
            note = tex.text("orthogonalized") if symbols.cells.is_orthogonalized(block) else ""
            yield Line(left, rf"\sim {_distribution(prior)}", note)
        for parameters, prior in normal_sets(self.spec).items():
            yield Line(tex.matrix([self._parameter(one)] for one in parameters), rf"\sim {_distribution(prior)}")


def _distribution(prior: Prior) -> str:
    arguments = [*map(tex.number, prior.arguments)]
    if prior.family == MULTI_NORMAL:
        arguments = [tex.matrix([tex.number(mean)] for mean in prior.means)]
    if prior.matrix:
        arguments = [arguments[0], tex.matrix(map(tex.number, row) for row in prior.matrix)]
        return rf"{tex.text(prior.family)}\left({', '.join(arguments)}\right)"
    if prior.family in WISHARTS:
        arguments = [arguments[0], tex.applied("diag", *arguments[1:]) if arguments[1:] else "I"]
    return tex.applied(prior.family, *arguments) if arguments else tex.text(prior.family)
