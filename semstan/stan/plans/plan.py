"""What every way of writing the likelihood provides."""

from collections.abc import Mapping, Sequence
from typing import Any

from semstan.analysis.priors.typical import Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Node
from semstan.stan.declarations import Declaration
from semstan.stan.rows import Rows


class NotApplicableError(Exception):
    """This plan can't write this model's likelihood, so the next one is tried."""


def require(condition: object) -> None:
    if not condition:
        raise NotApplicableError


class Plan:
    """A plan is written for one group; the program repeats it. This one has no likelihood, and samples the prior."""

    description = "There is no likelihood: this program draws from the prior."
    declarations: Sequence[Declaration] = ()  # of data
    parameters: Sequence[Declaration] = ()  # for each row or cluster
    derived: Sequence[Declaration] = ()  # computed from those, in order
    code = ""
    ladder: tuple[int, ...] = ()  # ever finer quadrature rules, as nodes in each dimension
    opening_rung = 2  # the one that finds the first mode

    def guide(self, values: Floats, dataset: Dataset) -> Any:
        """Where each unit's latent variables lie over these draws, for placing nodes or standardizing."""
        return None

    def data(self, rows: Rows, guide: Any, nodes: int) -> dict[str, Any]:
        return {}

    def typical(self, typical: Typical) -> Mapping[str, tuple[float, float]]:
        """The rough mean and SD of those of `parameters` that are not standard normal, on the sampler's scale."""
        return {}

    @property
    def latents(self) -> Mapping[Node, str]:
        """The variable that holds the draws of each latent that a fit should keep."""
        return {}
