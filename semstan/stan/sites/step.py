"""What every kind of site shares: its variable, that variable's standardization, and the pseudo-observation.

The site's variable u is written as centre + scale * z, where the centre and the scale are functions of the parameters.
The cavity is data, and is that of z, so that it follows a factor whose mean or SD moves.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from semstan.arrays import Floats
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.planning.plan import Site
from semstan.stan.algebra import ONE, Sum, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, joined
from semstan.stan.integration.quadratic import Linear, Quadratic
from semstan.stan.row_table import split_predictor


class Moments(NamedTuple):
    mean: Floats
    variance: Floats

    def standardized(self, by: "Moments") -> "Moments":
        """Each has a first axis of draws, over which the result is pooled."""
        mean, variance = (self.mean - by.mean) / by.variance**0.5, self.variance / by.variance
        return Moments(mean.mean(axis=0), variance.mean(axis=0) + mean.var(axis=0))


class Step(ABC):
    """The site's variable is the sum of `weights` times latents. The step finds its cumulants up to this `degree`."""

    code: Code
    common: Sequence[Name | str] = ()  # the data that are the same for all groups

    def __init__(self, columns: Columns, site: Site, degree: int) -> None:
        self.columns, self.cells, self.site, self.degree = columns, columns.cells, site, degree
        first, *others = site.latents
        self.weight = columns.weight  # of each row
        of_factor = site.tabulated and not others and self.cells.spec.is_latent(first)
        self.label = self.cells.variable(first if of_factor else site.items[0])
        self.weights = split_predictor(columns, site.items[0])[1] if others else {first: ONE}

    @abstractmethod
    def write(self, mean: Sum, variance: Sum) -> None:
        """Set `code`, from the mean and variance of u in each row before any site."""

    @abstractmethod
    def data(self, rows: Rows, prior: Moments, cavity: Moments, posterior: Moments, order: int) -> dict[Any, Any]:
        """The moments of u are draw × row. `prior` has what the arguments of `write` come to."""

    def add_to(self, form: Quadratic, latents: Mapping[Node, Linear]) -> None:
        """Add precision * u^2 - 2 * information * u. `latents` has each latent in terms of the form's variables."""
        terms = [(key, weight * x) for node, weight in self.weights.items() for key, x in latents[node].items()]
        u = {key: total(x for other, x in terms if other == key) for key, _ in terms}
        form.add(u, u, self.by_row("precision"))
        form.add(u, {None: ONE}, self.by_row("information") * -2)

    def by_row(self, suffix: str) -> Sum:
        """One of the results of `code`, such as the pseudo-observation's precision, for each row."""
        return vector(self.name(suffix))

    def name(self, suffix: str) -> Name:
        return joined(self.label, "_", suffix)

    def _cavity_data(self, cavity: Moments) -> dict[Any, Any]:
        return {self.name("cavity_mean"): cavity.mean, self.name("cavity_precision"): 1 / cavity.variance}
