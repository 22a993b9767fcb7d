"""The normal part of a nonlinear model, as a quadratic form in a few latent terms.

The latent terms are the explicit latents, the effects of the cluster, and each equation's sum of products. Given them,
a unit's data are a multivariate regression. Its whitened residual is `from_data * (1, x, y) + from_latent * terms`, so
that minus twice the log density is

    (a part without latents) + 2 * score' * terms + terms' * W * terms,

with a score for each unit and a precision matrix W for each missingness pattern.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import Pattern, patterns
from semstan.data.rows import Rows
from semstan.data.sample import weights_of
from semstan.data.sufficient import cross_product_root, square_root
from semstan.ir.equations import Term
from semstan.ir.table import ROW_LEVEL, Node
from semstan.stan.algebra import ONE, Sum, vector
from semstan.stan.code import Code
from semstan.stan.expressions import ALL, Expression, Name, at, call, joined, negated, row_of, transposed
from semstan.stan.integration.patterns import PatternLoop
from semstan.stan.integration.quadratic import Linear, Quadratic, named
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import appended, indices
from semstan.stan.ragged import runs, stack
from semstan.stan.splines import term_value
from semstan.stan.templates import macros

RIDGE = 1e-10  # keeps W invertible where the data say nothing of a product; more would drag latents far from 0
MANY_TARGETS = 8  # from here on, correcting the complete rows' form for a pattern costs less than factorizing anew


class Whitening:
    """The regression's targets are `outcomes` and then `latents`. `size` names the number of units.

    `code` defines what the other methods have been asked for, so it is called last.
    """

    def __init__(
        self, regression: Regression, outcomes: Sequence[Node], latents: Sequence[Node], size: str, suffix: str = ""
    ) -> None:
        self.regression, self.outcomes, self.latents, self.size = regression, list(outcomes), list(latents), size
        self.suffix = suffix or regression.suffix
        has_missing = any(node.name in regression.structure.incomplete for node in outcomes)
        self.patterns = PatternLoop(size, self.suffix, has_missing)
        self.width = 1 + len(regression.known) + len(outcomes)
        self.columns = [*regression.known_labels, *(node.name for node in outcomes)]  # after the column of ones
        self.labels = [Name(node.name, node) for node in (*latents, *regression.cluster_effects)]
        self.labels += [joined(Name(node.name, node), "_products") for node in regression.products]
        self.diffuse: list[Node] = []  # equations whose products have a flat prior in `centre_and_scale`, and are not 0
        self.summed = True  # whether `code` adds the part without latents to the target, from sufficient statistics
        self._solved: list[int] = []
        self._write = macros("integration/whitening")

    def add_units(
        self, form: Quadratic, conditioned: Mapping[Node, Sum], known: Callable[[Node], Sum], lines: list[Code]
    ) -> None:
        """Add all that depends on the latent terms, where each row of the table is a unit."""
        self.add_to(form, self.unit_terms(conditioned, known, lines), self.unit_scores())

    def unit_terms(
        self, conditioned: Mapping[Node, Sum], known: Callable[[Node], Sum], lines: list[Code]
    ) -> list[Linear]:
        """The latent terms, each linear in the latents that are not conditioned on."""

        def linear(term: Term) -> Iterable[tuple[Hashable, Sum]]:
            latent = next((f for f in self.regression.structure.unknown(term) if f not in conditioned), None)
            cells = self.regression.cells
            yield latent, term_value(cells, term, lambda f: ONE if f == latent else conditioned.get(f) or known(f))

        terms: list[Linear] = [{None: conditioned[n]} if n in conditioned else {n: ONE} for n in self.latents]
        return terms + self.products(linear, lines)

    def unit_scores(self) -> list[Linear]:
        scores = (self.patterns.per_unit(self._write.score(self, label, k)) for k, label in enumerate(self.labels, 1))
        return [{None: score} for score in scores]

    def products(self, linear: Callable[[Term], Iterable[tuple[Hashable, Sum]]], lines: list[Code]) -> list[Linear]:
        """Each equation's sum of products. `linear` gives the variables in which one is linear, with coefficients."""
        found: list[Linear] = []
        for outcome, terms in self.regression.products.items():
            combination: dict[Hashable, Sum] = defaultdict(Sum)
            for variable, value in (entry for term in terms for entry in linear(term)):
                combination[variable] += value
            for variable, value in combination.items():
                if len(value.terms) > 1 or any(term.smooth for term in terms):
                    name = Name(outcome.name, (outcome, variable))
                    latent = Name(variable.name, variable) if isinstance(variable, Node) else None
                    combination[variable] = named(value, lines, self._write.coefficient, name, latent, self.size)
            found.append(combination)
        return found

    def add_to(self, form: Quadratic, terms: Sequence[Linear], scores: Sequence[Linear]) -> None:
        """Add 2 * score' * terms + terms' * W * terms."""
        for i, (left, score) in enumerate(zip(terms, scores, strict=True)):
            form.add(left, score, ONE * 2)
            for j, right in enumerate(terms):
                form.add(left, right, self.precision(i, j))

    def precision(self, i: int, j: int) -> Sum:
        """An entry of W, counted from 0."""
        place = sorted((i + 1, j + 1))
        return self.patterns.per_pattern(at("W" + self.suffix, *place), self._write.precision, *place)

    def log_det(self) -> Sum:
        """Of the Cholesky factor of the targets that a unit has."""
        size = "n" if self.patterns.has_missing else len(self.regression.targets)
        of_root = macros("linear/cholesky").log_det("L" + self.suffix, size)
        return self.patterns.per_pattern(of_root, self._write.log_det)

    def unit_deviance(self, count: Sum | None = None, squares: Code | None = None) -> Sum:
        """The part without latents for each unit, in place of its sum. A unit of several rows brings its own sums."""
        self.summed = False
        count = count or vector(at("table" + self.suffix, ALL, 1))
        return count * self.log_det() * 2 + self.patterns.per_unit(squares or self._write.squares(self))

    def centre_and_scale(self, node: Node) -> tuple[Sum, Sum]:
        """A latent's conditional mean and SD given the unit's data, with the products set to 0 unless `diffuse`."""
        place, name = self.latents.index(node) + 1, self.regression.cells.variable(node)
        scale = call("sqrt", at("V" + self.suffix, place, place))
        return self.centre(node), self.patterns.per_pattern(scale, self._write.scale, name)

    def centre(self, node: Node) -> Sum:
        first, products = len(self.latents) + len(self.regression.cluster_effects), list(self.regression.products)
        self._solved = [*range(len(self.latents)), *(first + products.index(own) for own in self.diffuse)]
        name, place = self.regression.cells.variable(node), self.latents.index(node) + 1
        return self.patterns.per_unit(self._write.centre(self, name, indices(self._solved), place))

    def covariance(self, a: Node, b: Node) -> Sum:
        """Of two latents about their `centre`."""
        place = sorted(self.latents.index(node) + 1 for node in (a, b))
        return self.patterns.per_pattern(at("V" + self.suffix, *place), self._write.covariance, *place)

    @property
    def to_residual(self) -> Expression:
        """The matrix that takes (1, x, y, latent terms) to the targets' residuals."""
        regression = self.regression
        slopes = [negated(regression.name("Pi"))] if regression.known else []
        inputs = [negated(regression.name("Delta"))] if regression.input_labels else []
        identity = call("identity_matrix", len(regression.targets))
        return appended("col", [negated(regression.name("mu")), *slopes, identity, *inputs])

    def code(self) -> Code:
        """It follows the code of the regression."""
        ridge = transposed(row_of([0] * len(self.latents) + [RIDGE] * len(self.diffuse)))
        solved = indices(self._solved) if self._solved else None
        write = macros("integration/downdating") if self._is_downdated else self._write
        return write.whitening(self, solved, len(self._solved), ridge)

    def table(self, rows: Rows) -> tuple[Floats, list[Pattern]]:
        """The rows as (1, x, y) with 0 for each missing value, and their missingness patterns."""
        table = rows.table(self.regression.known, self.outcomes)
        if self.patterns.has_missing and not self.latents:
            # A row with no target, which is there for its cluster's own values, passes as complete with no weight.
            table[np.isnan(table[:, -len(self.outcomes) :]).all(axis=1)] = 0
        return np.nan_to_num(table), patterns(table)

    def data(
        self, table: Floats, found: list[Pattern], units: Sequence[int] = (), weights: Floats | None = None
    ) -> dict[str, Any]:
        """`units` counts the units of each pattern, if they are not its rows."""
        roots = [cross_product_root(table[pattern.rows], weights_of(weights, pattern.rows)) for pattern in found]
        counts = table[:, 0] if weights is None else table[:, 0] * weights
        values: dict[str, Any] = {"table": table[in_order(found)], "count": counts.sum(), "root": square_root(roots[0])}
        if self.patterns.has_missing:
            latents = np.ones(len(self.latents), dtype=bool)
            observed = [np.r_[pattern.observed[-len(self.outcomes) :], latents] for pattern in found]
            values |= self.patterns.data(observed, units or [len(pattern.rows) for pattern in found])
            values |= {"R": sum(map(len, roots)), "root": stack(roots, self.width)} | runs("root", [*map(len, roots)])
            values |= {"count": [counts[pattern.rows].sum() for pattern in found]}
        if self._is_downdated:
            values |= self._filled(table, found, weights, values["count"])
        return {key + self.suffix: value for key, value in values.items()}

    def unit_data(self, rows: Rows, level: int = ROW_LEVEL) -> tuple[dict[str, Any], Ints]:
        """The data where each row is a unit of that level, and the order in which they have the units."""
        table, found = self.table(rows)
        return self.data(table, found, weights=rows.unit_weights(level)), in_order(found)

    @property
    def _is_downdated(self) -> bool:
        """Whether patterns with few missing values count as complete, and are then corrected for them."""
        is_large = len(self.regression.targets) >= MANY_TARGETS
        return self.patterns.has_missing and self.summed and bool(self.labels) and is_large

    def _filled(self, table: Floats, found: list[Pattern], weights: Floats | None, counts: Floats) -> dict[str, Any]:
        """The data of those patterns. Means stand in for missing values, since a far-off 0 would cost digits."""
        missing = [np.flatnonzero(~pattern.observed) for pattern in found]
        few = [0 < 2 * len(own) <= len(self.outcomes) for own in missing]
        present = sum(table[pattern.rows, 0].sum() * pattern.observed for pattern in found)
        means = table.sum(axis=0) / np.maximum(present, 1)
        roots = [
            cross_product_root(np.where(one.observed, table[one.rows], means), weights_of(weights, one.rows))
            for one in found
        ]
        filled = [1 + own for own, is_few in zip(missing, few, strict=True) if is_few]
        return {
            "root": stack(roots, self.width),
            "filled_root": square_root(stack(list(compress(roots, few)), self.width)),
            "filled_count": sum(compress(counts, few)),
            "S_filled": sum(map(len, filled)),
            "filled": np.concatenate([np.empty(0, dtype=np.intp), *filled]),
            **runs("filled", np.multiply([*map(len, missing)], few)),
        }


def in_order(found: list[Pattern]) -> Ints:
    return np.concatenate([pattern.rows for pattern in found])
