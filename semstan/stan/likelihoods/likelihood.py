"""What the writer of a plan's likelihood provides."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.planning.plan import Plan
from semstan.stan.code import Code
from semstan.stan.expressions import Name
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render


class Likelihood:
    """It is written for one group, and the program repeats it. The base class writes none, for the prior alone."""

    derived: Sequence[Code] = ()  # definitions from its data and sampled latents, in order
    common: Sequence[Name | str] = ()  # the data that are the same for all groups

    def __init__(self, cells: Cells, plan: Plan) -> None:
        self.cells, self.structure, self.plan = cells, cells.structure, plan
        # Whether each unit's log likelihood is multiplied by its weight. A mixture weights the sum over classes.
        self.weighted = self.structure.weighted and not (plan.ignores_weights or plan.by_unit or plan.classes > 1)

    @cached_property
    def code(self) -> Code:
        """Its template, rendered: an opening comment and blocks."""
        return render("prior_only")

    def adaptation(self, values: Floats, dataset: Dataset) -> Any:
        """The centre and scale of each unit's conditioned latents over these draws, to place nodes or standardize."""
        return None

    def data(self, rows: Rows, adaptation: Any, nodes: int) -> dict[str, Any]:
        return {}

    def typical(self, typical: Typical) -> Mapping[Name, tuple[float, float]]:
        """The rough mean and SD of the sampled latents that are not standard normal, on the sampler's scale."""
        return {}

    @property
    def latents(self) -> Mapping[Node, Name]:
        """The variable that holds the draws of each latent that a fit should keep."""
        return {}

    @property
    def generates_latents(self) -> bool:
        """Whether those are worked out again for each draw, since Stan would return all that leads up to them too."""
        return False

    @property
    def standardizes_states(self) -> bool:
        """Whether it samples a series' states as all but independent standard normals, and no latent responses."""
        return False

    def unit_places(self, dataset: Dataset, level: int) -> Ints:
        """Where each of a level's units stands in those variables."""
        return np.argsort(np.argsort(dataset.group[dataset.unit_rows(level)], kind="stable"))

    @property
    def latent_places(self) -> Mapping[Node, int]:
        """For the latents that share an array, the place of each, counted from 0."""
        return {}
