"""Each person's likelihood as a sum over a grid: over the first factor, the hub, and given it over each spoke."""

from collections.abc import Sequence
from dataclasses import dataclass

from semstan.ir.table import Node
from semstan.stan.algebra import Sum, vector
from semstan.stan.declarations import Declaration
from semstan.stan.grid.item_table import ItemTable
from semstan.stan.part import Line, render, text

NORMAL_WEIGHT = "vector[Q] weight = spacing .* exp(-0.5 * square(node'));  // a normal density"


@dataclass(frozen=True)
class Axis:
    """A factor with the items that are summed over it. It is `crossed` if some of them load on the hub as well."""

    node: Node
    name: str
    tables: list[ItemTable]
    crossed: bool


class GridSums:
    """Where all persons' factors have one distribution, so that a row of the data is a pattern of answers.

    Sums are `guarded` against underflow by taking out each row's largest term.
    """

    spread = "V"  # the factors' covariance over all of them

    def __init__(self, axes: Sequence[Axis], guarded: bool) -> None:
        self.axes, self.guarded = axes, guarded

    def code(self, prepared: str) -> str:
        """`prepared` computes the factors' distribution."""
        hub, *spokes = self.axes
        return render(
            "grid",
            prepared=prepared,
            centring=self._centring(),
            hub=hub.name,
            at_hub=self._at_hub(),
            spokes=[self._spoke(axis, k) for k, axis in enumerate(spokes, 2)],
            constant=self._first_constant(),
            spread=self.spread,
            total=self._total(),
        )

    def lone_factor(self, mean: Sum, sd: Sum) -> str:
        """The shorter code for one factor that nothing predicts."""
        nodes = Declaration("row_vector[Q]", self.axes[0].name, value=str(mean + sd * vector("node")))
        return text([nodes, self._at_hub(), "", self._total()])

    def _centring(self) -> str:
        return render("grid_shared", d=len(self.axes))

    def _at_hub(self) -> str:
        return text([NORMAL_WEIGHT, self._at_nodes(self.axes[0], "likelihood", "peak", [])])

    def _spoke(self, axis: Axis, k: int) -> str:
        return render(
            "grid_crossed" if axis.crossed else "grid_spoke",
            name=axis.name,
            hub=self.axes[0].name,
            k=k,
            variance=self._variance_given_hub(k) if axis.crossed else f"{self.spread}[{k}, {k}]",
            at_nodes=self._at_nodes(axis, "own", "own_peak", self._pull(axis, k)),
            constant=self._later_constant(axis),
        )

    def _first_constant(self) -> str:
        """The log of the grid's width over the factor's SD, for all persons."""
        return ""

    def _later_constant(self, axis: Axis) -> str:
        """Left out where it is 0: computed, it rounds to infinity at a correlation near 1, and traps a chain there."""
        return "" if axis.crossed else "sum(persons) * log(width / sqrt(unexplained))"

    def _variance_given_hub(self, k: int) -> str:
        return "unexplained"

    def _pull(self, axis: Axis, k: int) -> list[str]:
        return []

    def _over_persons(self, value: str) -> str:
        return f"dot_product(persons, {value})"

    def _total(self) -> str:
        return f"target += {self._over_persons('log(likelihood * weight)')};"

    def _at_nodes(self, axis: Axis, name: str, peak: str, tilts: list[str]) -> str:
        """Each person's likelihood at each node: the product of their answers' probabilities, and of any tilts."""
        width = "Q * Q" if axis.crossed else "Q"
        kind, log = f"matrix[N, {width}]", " + ".join([*(table.log_likelihood for table in axis.tables), *tilts])
        lines: list[Line] = [table.code() for table in axis.tables]
        if not (log and self.guarded):
            return text([*lines, Declaration(kind, name, value=f"exp({log})" if log else "rep_matrix(1, N, Q)")])
        lines += [
            Declaration(kind, f"log_{name}", value=log),
            Declaration("vector[N]", peak, value=f"row_peaks(log_{name})"),
            f"target += {self._over_persons(peak)};",
            Declaration(kind, name, value=f"exp(log_{name} - rep_matrix({peak}, {width}))"),
        ]
        return text(lines)


class TiltedSums(GridSums):
    """Where covariates or continuous outcomes give each person's factors means of their own, the `centres`."""

    spread = "spread"

    def __init__(self, axes: Sequence[Axis], centres: Sequence[Sum]) -> None:
        super().__init__(axes, guarded=True)
        self.centres = centres

    def _centring(self) -> str:
        means = ", ".join(f"mean({centre})" for centre in self.centres)
        return render("grid_tilted", d=len(self.axes), centres=self.centres, means=means)

    def _at_hub(self) -> str:
        hub, density = self.axes[0], "rep_matrix(-0.5 * spread[1, 1] / V[1, 1] * square(node), N)"
        at_nodes = self._at_nodes(hub, "likelihood", "peak", [*self._pull(hub, 1), density])
        return text(["vector[Q] weight = spacing;", at_nodes])

    def _first_constant(self) -> str:
        return "0.5 * N * log(spread[1, 1])"

    def _later_constant(self, axis: Axis) -> str:
        return "N * log(width)"

    def _variance_given_hub(self, k: int) -> str:
        return f"spread[{k}, {k}] - 2 * slope * spread[1, {k}] + square(slope) * spread[1, 1]"

    def _pull(self, axis: Axis, k: int) -> list[str]:
        return [f"pull[, {k}] * ({axis.name} - centre[{k}])"]

    def _over_persons(self, value: str) -> str:
        return f"sum({value})"
