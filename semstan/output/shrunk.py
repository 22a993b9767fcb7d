"""A summary's section on the rows that `cross_loadings=` or `residual_covariances=` freed."""

from collections.abc import Sequence
from typing import NamedTuple

from semstan.output.document import Block, Paragraph, Section, Table, number

TITLES = {"=~": "Cross-Loadings", "~~": "Residual Covariances"}
MOST_LISTED = 20  # of those whose intervals include 0


class Shrunk(NamedTuple):
    """A row's line in the summary, whether its interval excludes 0, and its standardized value."""

    line: list[str]
    is_clear: bool
    standardized: float


def shrunk_section(op: str, header: list[str], rows: Sequence[Shrunk]) -> Section:
    """First those whose intervals exclude 0, and the larger before the smaller."""
    rows = sorted(rows, key=lambda row: (not row.is_clear, -abs(row.standardized)))
    clear = sum(row.is_clear for row in rows)
    listed = rows if len(rows) - clear <= MOST_LISTED else rows[:clear]
    about = f"The interval excludes 0 for {clear or 'none'} of the {len(rows)}{', listed first' if clear else ''}."
    if len(listed) < len(rows):
        largest = number(abs(rows[clear].standardized))
        about += f" fit.estimates() has the rest, whose standardized values are within ±{largest}."
    blocks: list[Block] = [Table(header, [row.line for row in listed])] if listed else []
    return Section(TITLES[op], [Paragraph(about), *blocks])
