"""The outcomes of one level, as sums of products.

Given all standard normals, a row of outcomes is a multivariate regression on a wide, sparse table: the data, and then a
block of columns for each unit of a sampled level. Rows with the same error covariance matrix form a *pattern*.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import pattern_codes
from semstan.data.rows import Product, Rows
from semstan.data.sufficient import cross_product_root
from semstan.stan.expressions import Expression
from semstan.stan.levels.pseudo_rows import Design, pseudo_rows
from semstan.stan.levels.reduced import Part, ReducedForm
from semstan.stan.levels.sparse import sparse_data, spread
from semstan.stan.literals import indices

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Table(NamedTuple):
    """`values` has the outcomes and then the fixed columns. `designs` go by the level of their part."""

    values: Floats
    pattern: Ints
    designs: dict[int, Design]
    of_patterns: dict[str, Any]  # their data


class Observations:
    """`averaged` is the level whose units' means stand for their rows, if any. It is integrated out in that step."""

    def __init__(self, form: ReducedForm, sampled: Collection[int], averaged: int | None = None) -> None:
        self.form, self.outcomes, self.suffix = form, form.tier.outcomes, form.regression.suffix
        self.has_missing = any(node.name in form.cells.structure.incomplete for node in self.outcomes)
        self.width = len(self.outcomes) + len(form.fixed)
        self.sampled = [part for part in form.parts if part.level in sampled]
        self.averaged = next((part for part in form.parts if part.level == averaged), None)
        self.exact = next((part for part in form.parts if part.level not in (*sampled, averaged)), None)

    def places(self, part: Part) -> Expression:
        """Of a part's columns among the coefficients."""
        return indices([len(self.outcomes) + self.form.columns.index(column) for column in part.columns])

    def data(self, rows: Rows) -> dict[str, Any]:
        from scipy.linalg import block_diag
        from scipy.sparse import csr_array, hstack

        table, roots, s = self._table(rows), [], self.suffix
        # With orthonormal columns the sums keep their digits, even for a quadratic in calendar years.
        values, root = _orthonormal(table.values)
        designs = {}
        for part in self.form.parts:
            design = table.designs[part.level]
            columns, own = _orthonormal(design.columns) if len(part.design) > 1 else (design.columns, np.eye(1))
            designs[part.level] = design._replace(columns=columns)
            roots += [own] * len(part.normals)

        wide = csr_array(hstack([csr_array(values), *(designs[part.level].spread for part in self.sampled)]))
        by_pattern = _by_pattern(wide, table.pattern)
        found = {key + s: value for key, value in table.of_patterns.items()}
        found |= {f"basis{s}": block_diag(root, *roots).T, f"width{s}": wide.shape[1]}
        found[f"column_of{s}"] = np.repeat(1 + np.arange(len(self.outcomes)), len(self.outcomes))
        found |= sparse_data(f"squares{s}", _lower_triangles(csr_array(by_pattern.T @ wide)))
        if self.exact:
            found |= _unit_sums(s, designs[self.exact.level], by_pattern, table.pattern)
        if self.sampled:
            levels = [part.level for part in self.sampled]
            for level, (pseudo, weights) in pseudo_rows(values, root, len(self.outcomes), designs, levels).items():
                by_pattern = _by_pattern(csr_array(pseudo), table.pattern)
                found |= _unit_sums(f"{s}_{level}", designs[level], by_pattern, table.pattern, weights)
        return found

    def _table(self, rows: Rows) -> Table:
        level, size = self.form.level, len(self.outcomes)
        kept = rows.first_of(level)
        seen = ~np.isnan(rows.take(kept).outcomes(self.outcomes))
        informative = np.flatnonzero(seen.any(axis=1)) if seen.any() else np.arange(1)
        kept, seen = kept[informative], seen[informative]
        own = rows.take(kept)
        outcomes, fixed = own.outcomes(self.outcomes), _columns(own, self.form.fixed)
        # Missing values have no weight, so any number will do. These keep the residuals small.
        for column, has in zip(outcomes.T, seen.T, strict=True):
            if not has.all():
                column[~has] = fixed[~has] @ np.linalg.lstsq(fixed[has], column[has])[0]
        designs = {
            part.level: Design(_columns(own, part.design), rows.unit(part.level)[kept], len(rows.first_of(part.level)))
            for part in self.form.parts
        }
        values = np.hstack([outcomes, fixed])
        if self.averaged:
            return _averaged(values, designs, designs[self.averaged.level].unit)
        pattern = pattern_codes(seen) if self.has_missing else np.zeros(len(kept), dtype=np.intp)
        masks = seen[np.unique(pattern, return_index=True)[1]]
        pairs = (masks[:, :, None] & masks[:, None, :]).reshape(-1, size * size)
        return Table(values, pattern, designs, {"P": len(masks), "count": np.bincount(pattern), "observed": pairs})


def _columns(rows: Rows, products: Sequence[Product]) -> Floats:
    return np.column_stack([rows.design([product]) if product else np.ones(len(rows)) for product in products])


def _averaged(values: Floats, designs: Mapping[int, Design], cluster: Ints) -> Table:
    """The clusters' means, with a pattern for each size, and then a root of the deviations from them as one more."""
    sizes, first = np.bincount(cluster), np.unique(cluster, return_index=True)[1]
    means = np.column_stack([np.bincount(cluster, column) for column in values.T]) / sizes[:, None]
    deviations = cross_product_root(values - means[cluster])
    distinct, pattern, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    more = (0, len(deviations))
    shares = np.r_[np.column_stack([1 / distinct, np.ones(len(distinct))]), [[1, 0]]]
    return Table(
        np.vstack([means, deviations]),
        np.pad(pattern, more, constant_values=len(distinct)),
        {
            level: Design(np.pad(own.columns[first], (more, (0, 0))), np.pad(own.unit[first], more), own.units)
            for level, own in designs.items()
        },
        {"P": len(shares), "count": np.r_[counts, len(values) - len(means)], "shares": shares},
    )


def _orthonormal(table: Floats) -> tuple[Floats, Floats]:
    """Columns with a mean square of 1, and the square matrix that takes them back to the table."""
    columns, root = np.linalg.qr(table)
    lacking, scale = table.shape[1] - len(root), np.sqrt(len(table))
    return np.pad(columns * scale, ((0, 0), (0, lacking))), np.pad(root / scale, ((0, lacking), (0, 0)))


def _by_pattern(table: "csr_array", pattern: Ints) -> "csr_array":
    """With a block of columns for each pattern."""
    from scipy.sparse import csr_array

    count, width = table.shape
    columns = table.indices + width * np.repeat(pattern, np.diff(table.indptr))
    return csr_array((table.data, columns, table.indptr), shape=(count, width * (pattern.max() + 1)))


def _lower_triangles(stack: "csr_array") -> "csr_array":
    """Of symmetric matrices that lie one below the other, doubled off the diagonal to give the same quadratic forms."""
    rows = np.repeat(np.arange(stack.shape[0]), np.diff(stack.indptr)) % stack.shape[1]
    stack.data *= 1 + np.sign(rows - stack.indices)
    return stack


def _unit_sums(
    suffix: str, design: Design, by_pattern: "csr_array", pattern: Ints, weights: Floats | float = 1.0
) -> dict[str, Any]:
    """Each unit's sums of its design's columns times the table's, and times their own, for `unit_forms.stan`."""
    from scipy.sparse import csr_array, hstack

    totals = [spread((weights * column)[:, None], design.unit, design.units).T for column in design.columns.T]
    tables = {"cross": by_pattern, "gram": spread(design.columns, pattern, int(pattern.max()) + 1)}
    found: dict[str, Any] = {}
    for name, table in tables.items():
        found |= sparse_data(name + suffix, csr_array(hstack([total @ table for total in totals])))
    return found
