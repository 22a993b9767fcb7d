"""The equalities that a step of measurement invariance should not have imposed."""

from collections.abc import Collection

import pandas as pd
from scipy.special import chdtri

from semstan.ir.table import Row
from semstan.language.invariance import equality_class
from semstan.results.modifications.restrictions import EQUAL, FIXED, Restriction
from semstan.results.modifications.table import Modifications

LEVEL = 0.05  # the chance of naming any in a step that holds
MOST = 10  # of one step. Beyond a few, the quadratic approximation says little
COLUMNS = ["parameter", "mi", "epc", "std_epc", "group_partial"]


def breaks(found: Modifications, words: Collection[str], labels: Collection[str]) -> pd.DataFrame:
    """Those of some classes of `group_equal`, the worst first. `labels` are the ones that tie waves.

    Each is tested with those before it freed, since one item that differs makes the others seem to.
    """
    own = {at: each.row for at, each in enumerate(found.restrictions) if each.row and _is_held(found, each, labels)}
    own = {at: row for at, row in own.items() if equality_class(found.spec, row) in words}
    table, freed, records = found.table(), list[int](), []
    limit = chdtri(1, LEVEL / max(table.index.isin(own).sum(), 1))
    while len(freed) < MOST and len(left := table[table.index.isin(own) & (table["mi"] > limit)]):
        # Of tests that are the same, the later group's or wave's leaves the first as the reference.
        at = int(left.index[left["mi"] > 0.999 * left["mi"].max()].max())
        figures = [left[name][at] for name in ("mi", "epc", "std_epc")]
        records.append([found.spec.row_name(own[at]), *figures, _partial(found, at, own[at], bool(labels))])
        freed.append(at)
        table = found.table(freed).drop(freed, errors="ignore")
    return pd.DataFrame(records, columns=COLUMNS)


def _is_held(found: Modifications, each: Restriction, labels: Collection[str]) -> bool:
    """By the step, and not by the user's text."""
    if (row := each.row) is None:
        return False
    if each.kind == EQUAL:
        return row.label in labels or bool(each.advice.group_partial)
    is_item = row.lhs in found.spec.categories and (row.op == "~1" or row.is_variance)
    return each.kind == FIXED and (is_item or found.adviser.is_marker(row))


def _partial(found: Modifications, at: int, row: Row, over_waves: bool) -> str:
    """Empty for a marker, which `group_partial` can't free."""
    if found.adviser.is_marker(row):
        return ""
    return found.spec.row_name(row) if over_waves else found.restrictions[at].advice.group_partial
