"""The stationary start of each series, and the first-order autoregression as textbooks write it."""

from collections.abc import Sequence

from semstan.ir.equations import Lagged
from semstan.ir.table import BETWEEN, Node
from semstan.stan.algebra import ONE, Atom, Sum, applied, scalar, vector
from semstan.stan.code import Code, lines
from semstan.stan.conditional.transition import Transition
from semstan.stan.conditional.unit_values import UnitValues
from semstan.stan.expressions import Call, Expression, Index, Name, at, call, infix, row_of, span, transposed
from semstan.stan.literals import appended, matrix_of
from semstan.stan.loops import Place
from semstan.stan.templates import macros

SERIES, OCCASION = Name("j"), Name("n")  # the counters of loops


class Start:
    """Near or beyond the edge of stationarity the transition is scaled by `shrink`, up to the first occasion.

    The ordinary equations then hold at that occasion too, if the values before it are scaled by `shrink` instead.
    Both apply to distances from the variables' origins.
    """

    def __init__(self, values: UnitValues) -> None:
        self.values, self.lags, self.transition = values, values.lags, Transition(values)
        self._write = macros("conditional/start")

    @property
    def is_autoregression(self) -> bool:
        """Whether variables depend on their own and each other's last values alone, and nothing else has a lag."""
        system, nodes = self.values.system, self.transition.nodes

        def is_simple(node: Node) -> bool:
            if node not in nodes:
                return not any(term.lags for term in system[node].terms)
            changing = [[f for f in term.factors if f.is_row_level] for term in system[node].terms]
            concurrent = any(parent.is_row_level for parent in system[node].predictors)
            closed = set(system[node].covariances).issubset(nodes) and self.values.structure.has_variance(node)
            return closed and not concurrent and all(len(own) < 2 and set(own) <= set(nodes) for own in changing)

        return self.transition.state == [Lagged(node, 1) for node in nodes] and all(map(is_simple, system))

    def before(self) -> list[Code]:
        """The density of the values before each series."""
        state = [self.lags.before(*one) for one in self.transition.state]
        if len(state) < 2:
            return [self._before_one(*state)] if state else []
        if self.values.cells.notation is None and (_differs(self.transition.matrix) or _differs(self.transition.noise)):
            return [self._write.before_several(self._before_all(state))]
        mean = infix("shrink", "*", self._mean()) if self.transition.drift else self._mean()
        if any(origins := self.transition.origins):
            mean = infix(mean, "+", infix(infix(1, "-", "shrink"), "*", _column(origins)))
        return [self._write.before_several(self._each(self._write.several(_column(state), mean), names_shrink=True))]

    def autoregression(self) -> Code:
        """The density of whole series, for which the values before them are integrated out."""
        lags, write, transition = self.lags, self._write, self.transition
        state = [lags.lagged(node, 0) for node in transition.nodes]
        first, last = (at(lags.first, SERIES), at(lags.last, SERIES)) if lags.size else (1, Name("N"))
        second, drift = infix(first, "+", 1) if lags.size else 2, transition.drift
        if len(state) > 1:
            now, before, start = (
                transposed(row_of(at(one, row) for one in state)) for row in (OCCASION, infix(OCCASION, "-", 1), first)
            )
            mean = infix("A", "*", before)
            mean = infix(_column(drift[0]), "+", mean) if drift else mean
            body = write.vector_autoregression(len(state), start, self._mean(), span(second, last), now, mean)
            return write.autoregression(transition.nodes, self._each(body))
        (y,), phi, sd = state, _entry(transition.matrix[0][0]), _entry(transition.sd(*transition.nodes))
        intercept = _entry(drift[0][0]) if drift else Sum()
        mean = intercept + phi * vector(at(y, span(first, infix(last, "-", 1))))
        scaled = write.scaled(phi)
        at_start = intercept + _bracketed(phi - scalar(scaled.name)) * transition.origins[0]
        body = write.one(at(y, first), at(y, span(second, last)), at_start or None, mean, sd)
        return write.autoregression(transition.nodes, self._loop([(scaled, transition.matrix[0][0].is_vector)], body))

    def _before_one(self, before: Sum) -> Code:
        transition, write = self.transition, self._write
        ((phi,),), ((variance,),) = transition.matrix, transition.noise
        kind = vector if phi.is_vector else scalar
        scaled = write.scaled_each(phi, phi.is_vector and self.lags.size)
        shrink, phi_start = (kind(variable.name) for variable in scaled.variables)
        reach, mean, (origin,) = applied("inv", ONE - phi_start), Sum(), transition.origins
        for order, (difference,) in reversed([*enumerate(transition.drift)]):
            difference += Sum() if order else _bracketed(phi - phi_start) * origin
            mean = reach * _bracketed(difference - phi_start * mean)
        sd = applied("sqrt", variance) if len(transition.nodes) > 1 else transition.sd(*transition.nodes)
        spread = shrink * sd * applied("inv_sqrt", ONE - phi_start * phi_start)
        return write.before_one(scaled, before, shrink * mean + _bracketed(ONE - shrink) * origin, spread)

    def _before_all(self, state: Sequence[Sum]) -> Code:
        """For the tuned program: all series in each statement, with each one's matrices in a row."""
        transition, size = self.transition, self.lags.size
        assert size

        def table(*rows: Sequence[Sum]) -> Expression:
            return appended("col", [entry.filled(size) for row in rows for entry in row])

        drift = [*map(table, reversed(transition.drift))]
        origins = row_of(transition.origins) if any(transition.origins) else None
        return self._write.all_at_once(
            size, len(state), table(*transition.matrix), table(*transition.noise), drift, origins, table(state)
        )

    def _mean(self) -> Expression:
        """Of the state on its trend, from the highest difference down."""
        mean: Expression | None = None
        differences = [*map(_column, self.transition.drift)]
        if any(origins := self.transition.origins):
            differences[0] = infix(differences[0], "+", infix(infix("A", "-", "A_start"), "*", _column(origins)))
        for difference in reversed(differences):
            added = infix(difference, "-", infix("A_start", "*", mean)) if mean else difference
            mean = call("stationary_mean", "A_start", added)
        return mean or call("rep_vector", 0, len(self.transition.state))

    def _each(self, body: Code, names_shrink: bool = False) -> Code:
        """With the matrices that it needs."""
        matrix, noise, write, k = self.transition.matrix, self.transition.noise, self._write, len(self.transition.state)
        differs, noise_differs = _differs(matrix), _differs(noise)
        definitions = [
            (write.transition(k, _matrix(matrix), self.transition.state, names_shrink), differs),
            (write.noise(k, _matrix(noise)), noise_differs),
            (write.stationary(k), differs or noise_differs),
        ]
        return self._loop(definitions, body)

    def _loop(self, definitions: Sequence[tuple[Code, bool]], body: Code) -> Code:
        """Over the series. Only the definitions that differ between them stand inside."""
        shared, own = ([code for code, differs in definitions if differs == side] for side in (False, True))
        if not self.lags.size:
            return lines([*shared, body])
        return self._write.each_series(shared, self.lags.size, self.values.units.word(BETWEEN), own, body)


def _differs(matrix: Sequence[Sequence[Sum]]) -> bool:
    return any(entry.is_vector for row in matrix for entry in row)


def _bracketed(value: Sum) -> Sum:
    return value if len(value.terms) < 2 else (vector if value.is_vector else scalar)(value.factor)


def _entry(value: Sum) -> Sum:
    """For one series, inside the loop over them."""

    def of_series(one: Expression) -> Expression:
        match one:
            case Sum():
                return _entry(one)
            case Call(function, (Sum() as argument,)):  # from `applied`
                return Call(function, (_entry(argument),))
            case Index(base, (Name() as index,)) if not isinstance(index, Place):  # a higher level's values
                return at(base, at(index, SERIES))
        return at(one, SERIES)

    def taken(atom: Atom) -> Atom:
        return Atom(False, of_series(atom.value).factor) if atom.is_vector else atom

    return Sum(tuple((tuple(map(taken, atoms)), weight) for atoms, weight in value.terms))


def _column(entries: Sequence[Sum]) -> Expression:
    return transposed(row_of(map(_entry, entries)))


def _matrix(rows: Sequence[Sequence[Sum]]) -> Expression:
    return matrix_of([[*map(_entry, row)] for row in rows])
