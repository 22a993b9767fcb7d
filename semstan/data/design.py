"""How the rows were sampled: their strata and primary sampling units (PSUs)."""

from dataclasses import dataclass, replace

import numpy as np

from semstan.arrays import Flags, Ints


@dataclass(frozen=True, eq=False)
class Design:
    """`psu` has each row's PSU, and `stratum_of_psu` each PSU's stratum; both count from 0.

    PSUs are numbered in the whole sample, before any row is dropped, so some may have no rows. They still count in the
    variance, with totals of 0: that is the design-based answer for a subpopulation. Without `psu=` each row is a PSU,
    or each cluster of a two-level model.
    """

    psu: Ints
    stratum_of_psu: Ints

    @property
    def stratum(self) -> Ints:
        """Each row's."""
        return self.stratum_of_psu[self.psu]

    @property
    def psus_in_stratum(self) -> Ints:
        return np.bincount(self.stratum_of_psu)

    def take(self, rows: Ints | Flags | slice) -> "Design":
        return replace(self, psu=self.psu[rows])
