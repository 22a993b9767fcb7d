"""The log density of each person's rows with all its constants, given that person's cluster-level variables."""

from dataclasses import replace

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import pattern_codes
from semstan.errors import SemstanError
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node, Spec
from semstan.numerics.equations import Lookup
from semstan.numerics.series.filter import filtered
from semstan.numerics.series.form import Form, all_forms, form_of, is_series
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.space import Effects, StateSpace
from semstan.numerics.series.stretches import Stretches, reduced

FIXED = 1e-9  # a variance at generic values, which are of order 1, that can only be rounding error


def why_no_filter(spec: Spec) -> str | None:
    """What keeps the rows from being jointly normal, given their cluster's variables."""
    if len(spec.levels) > 2:
        return "more than two levels"
    for form in all_forms(spec):
        for node in (node for node in form.structure.families if node.is_row_level):
            name = spec.owners.get(node.name, node.name)
            return f"the {'ordinal' if spec.family(name).ordinal else spec.family(name).name} outcome {name}"
        for _, term in form.nonlinear:
            return f"the product {':'.join(node.name for node in term.factors if node.is_row_level)}"
    if spec.varying:
        return "moderated variances"
    return "a categorical covariate that has missing values" if spec.categorical else None


def require_filter(
    spec: Spec, what: str = "The likelihood", advice: str = "Check the model with fit.ppp() and fit.residuals()."
) -> None:
    if is_series(spec) and (reason := why_no_filter(spec)):
        raise SemstanError(
            f"{what} is not available for a model with {'lags' if spec.has_lags else 'random variances'} and {reason}: "
            f"its states and effects are sampled, and can't be integrated out. {advice}"
        )


class Series:
    """One group's rows, prepared once. `persons` are their clusters' numbers, or else 0 for the one series.

    Of the cluster-level variables that rows inherit, the log density is a quadratic in the `linear` ones, given the
    `dynamic` ones.
    """

    def __init__(self, spec: Spec, dataset: Dataset, group: int = 0) -> None:
        require_filter(spec)
        self.form = form = form_of(spec, group)
        grid = Grid.of_group(form, dataset)
        self.persons, self.dynamic, self.known = grid.persons, form.dynamic, grid.known_effects()
        self.linear = [node for node in form.structure.inherited if node not in (*self.dynamic, *self.known)]
        values = np.array([grid.column(node.name) for node in form.measured])
        seen = ~np.isnan(values)
        self.stretches = data = reduced(grid, np.nan_to_num(values), seen, _fixed(form, grid, seen))
        self.observations = np.bincount(grid.person, seen.sum(axis=0))
        self._by_person, self._counts = np.argsort(data.person, kind="stable"), np.bincount(data.person)

    def density(self, row: Lookup, effects: Effects, persons: Ints) -> Polynomial:
        """For these places in `persons`, along the last axis. A linear effect may be a polynomial of degree 1."""
        counts = self._counts[persons]
        owner, first = np.repeat(np.arange(len(persons)), counts), counts.cumsum() - counts
        own = self._by_person[np.arange(len(owner)) + ((self._counts.cumsum() - self._counts)[persons] - first)[owner]]
        order = np.argsort(own, kind="stable")
        data, known = self.stretches.take(own[order]), {node: own[persons] for node, own in self.known.items()}
        space = StateSpace(self.form, row, {**known, **effects}, whole=True)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # values that have no density
            sums = _sums(space.take(owner[order]), data)
        sums = np.add.reduceat(sums.take(np.argsort(order), axis=-1), first, axis=-1) / -2
        sums[0] -= np.log(2 * np.pi) / 2 * self.observations[persons]
        pairs = zip(*np.triu_indices(len(space.columns)), sums, strict=True)
        return Polynomial(
            (tuple(sorted(space.columns[i] + space.columns[j])), own if i == j else 2 * own) for i, j, own in pairs
        )

    def quadratic(self, row: Lookup, effects: Effects, persons: Ints) -> tuple[Floats, Floats, Floats]:
        """The same as `constant + score @ b - b @ precision @ b / 2` in the `linear` effects b; matrix axes first."""
        symbols = {node: Polynomial.symbol(node) for node in self.linear}
        found = self.density(row, {**symbols, **effects}, persons)
        zero, size = np.zeros_like(found.constant), len(self.linear)

        def term(*nodes: Node) -> Floats:
            return found.terms.get(tuple(sorted(nodes)), zero)

        score = np.reshape([term(node) for node in self.linear], (size, *zero.shape))
        precision = [-(1 + (a == b)) * term(a, b) for a in self.linear for b in self.linear]
        return found.constant, score, np.reshape(precision, (size, size, *zero.shape))

    @property
    def cost(self) -> float:
        """About how many numbers the filter's arrays hold for one person."""
        return len(self.stretches.person) / len(self.persons)


def _sums(space: StateSpace, data: Stretches) -> Floats:
    """For each stretch, the upper triangle of its errors' weighted products, the first with the log determinant."""
    width = len(space.columns)
    found = np.zeros((width * (width + 1) // 2, *space.batch[:-1], len(data.starts)))
    longest_lead = data.lead.max()
    for number, step in enumerate(filtered(space, data)):
        count = len(step.cells)
        counted = number >= data.lead[:count] if number < longest_lead else None
        for update in step.updates:
            weight, counts = update.weight, data.counts[:count]
            if counted is not None:
                weight, counts = weight * counted, counts * counted
            found[0, ..., :count] += counts * np.log(update.variance)
            weighted, first = update.error * weight, 0
            for column in range(width):
                found[first : first + width - column, ..., :count] += weighted[column] * update.error[column:]
                first += width - column
    return found


def _fixed(form: Form, grid: Grid, seen: Flags) -> Flags:
    """Whether the data of the last `order` occasions fix the carried state, whatever came before."""
    if not form.order:
        return np.ones(len(grid), dtype=bool)
    cells = np.flatnonzero(np.arange(len(grid)) - grid.starts[grid.person] >= form.order - 1)
    found = np.zeros(len(grid), dtype=bool)
    if len(cells) and _fixes(form, np.ones((len(seen), 1, form.order), dtype=bool))[0]:
        windows = seen[:, cells[:, None] + np.arange(1 - form.order, 1)]
        codes = pattern_codes(windows.swapaxes(0, 1).reshape(len(cells), -1))
        found[cells] = _fixes(form, windows[:, np.unique(codes, return_index=True)[1]])[codes]
    return found


def _fixes(form: Form, windows: Flags) -> Flags:
    """For measurements × windows × occasions, by a filter at generic values that starts from independent states."""
    rng, spec = np.random.default_rng(0), form.structure.spec
    values = rng.uniform(0.3, 0.7, (len(spec.rows), 1)) * [[0.02 if row.is_covariance else 1] for row in spec.rows]
    space = StateSpace(form, values.__getitem__, {node: rng.uniform(0.3, 0.7, 1) for node in form.structure.inherited})
    space.start = space.start._replace(cov=np.eye(len(form.state))[..., None])
    count, seen = windows.shape[1], windows.reshape(len(windows), -1)
    each, inputs = np.zeros(count, dtype=np.intp), np.zeros((len(form.inputs), seen.shape[1]))
    data = Stretches(
        each, each, each + form.order, each, np.ones(count), inputs[None, :, :count], 0.0 * seen[:, None], seen, inputs
    )
    *_, last = filtered(space, replace(data, starts=np.arange(count) * form.order), redundant=True)
    return np.broadcast_to(np.trace(last.after[: space.carried, : space.carried]) < FIXED, count)
