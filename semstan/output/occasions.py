"""What the summary and the methods paragraph say about time series and random variances."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from semstan.arrays import Ints
from semstan.data.dataset import Dataset
from semstan.errors import counted
from semstan.ir.table import Node, Row, Spec


class SeriesSizes(NamedTuple):
    """`lengths` count each series' occasions from its first row to its last, and `skipped` those without a row."""

    lengths: Ints
    skipped: int

    @classmethod
    def of(cls, dataset: Dataset) -> "SeriesSizes":
        assert dataset.occasion is not None
        order = np.argsort(dataset.series, kind="stable")
        starts, occasion = np.unique(dataset.series[order], return_index=True)[1], dataset.occasion[order]
        lengths = np.maximum.reduceat(occasion, starts) - np.minimum.reduceat(occasion, starts) + 1
        return cls(lengths, int(lengths.sum()) - len(dataset))

    @property
    def text(self) -> str:
        """As "40 series of 28 to 30 occasions"."""
        shortest = f"{self.lengths.min():,} to " if np.ptp(self.lengths) else ""
        return f"{len(self.lengths):,} series of {shortest}{counted(int(self.lengths.max()), 'occasion')}"

    @property
    def skipped_text(self) -> str:
        return f"{self.skipped:,} of {self.lengths.sum():,} ({self.skipped / self.lengths.sum():.1%})"


def occasion_lines(spec: Spec, dataset: Dataset) -> Iterator[str]:
    if dataset.clock is None:
        return
    if not spec.has_lags:
        yield f"The model has no lag(), so the order of {dataset.clock.column} plays no part."
        return
    sizes = SeriesSizes.of(dataset)
    skipped = f"{sizes.skipped_text} are skipped, and count as missing" if sizes.skipped else "none is skipped"
    yield f"{sizes.text} ({dataset.clock.column}); {skipped}."


def random_variance_lines(spec: Spec) -> Iterator[str]:
    for lhs, name in dict.fromkeys((row.lhs, row.random) for row in spec.random_variances):
        yield f"{name} is the log of each cluster's residual variance of {lhs}."
    for name, fixed in {str(row): fixed for row, fixed in beside_random_variances(spec, spec.rows)}.items():
        factor = f" times the residual SD of {fixed}" if fixed else ""
        yield f"{name} is a correlation{factor}, the same in all clusters."


def beside_random_variances(spec: Spec, rows: Iterable[Row]) -> Iterator[tuple[Row, str]]:
    """The covariances that stand for correlations, each with any variable of theirs whose variance is fixed."""
    for row in (row for row in rows if row.is_covariance and not row.is_zero and not row.hidden):
        fixed = [one for one in (row.lhs, row.rhs) if not spec.has_random_variance(Node(one, row.level), row.group)]
        if len(fixed) < 2:
            yield row, "".join(fixed)
