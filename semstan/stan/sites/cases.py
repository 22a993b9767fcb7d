"""A site whose rows share the work: those with the same answers and like cavities are one *case*."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import Sum, vector
from semstan.stan.expressions import at, call
from semstan.stan.sites.step import Moments, Step


class CaseStep(Step):
    """All rows have one centre and one scale."""

    def by_row(self, suffix: str) -> Sum:
        return vector(at(self.name(suffix), self.name("case")))

    def _case_data(self, rows: Rows, case: Ints) -> tuple[Ints, dict[Any, Any]]:
        """With the first row of each case."""
        first, count = np.unique(case, return_index=True)[1], np.bincount(case, rows.weights)
        return first, {self.name("cases"): len(first), self.name("case"): case + 1, self.name("count"): count}


def mean_over_rows(variance: Sum) -> Any:
    return call("mean", variance) if variance.is_vector else variance


def over_rows(prior: Moments) -> Moments:
    """The centre and the squared scale that the rows share."""
    variance = prior.variance.mean(axis=1) + prior.mean.var(axis=1)
    return Moments(prior.mean.mean(axis=1, keepdims=True), variance[:, None])


def patterns(rows: Rows, columns: Sequence[Node]) -> tuple[Ints, Ints]:
    """A row with each distinct pattern of values, and each row's pattern."""
    pattern = np.zeros(len(rows), dtype=np.int64)
    for column in np.nan_to_num(rows.outcomes(columns), nan=-np.inf).T:
        answers, answer = np.unique(column, return_inverse=True)
        _, first, pattern = np.unique(pattern * len(answers) + answer, return_index=True, return_inverse=True)
    return first, pattern
