"""The sites of censored outcomes. A value between the limits is a normal observation as it stands."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.planning.plan import Site
from semstan.stan.algebra import ONE, Sum, applied, total, vector
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, joined
from semstan.stan.item_table import LOWER, UPPER
from semstan.stan.row_table import split_predictor
from semstan.stan.sites.step import Moments, Step
from semstan.stan.templates import macros


class Observation:
    """An outcome's uncensored values as the factor exp(log_scale + information * u - precision * u^2 / 2)."""

    def __init__(self, columns: Columns, item: Node, latents: Sequence[Node]) -> None:
        self.item, self.label, self.sd = item, columns.cells.variable(item), columns.cells.sd(item)
        rest, slopes = split_predictor(columns, item)
        seen, exact, kept = (vector(joined(self.label, end)) for end in ("_seen", "_exact", "_kept"))
        self.distance, self.slope = seen - rest, slopes[latents[0]] if len(latents) == 1 else ONE
        weight = applied("inv_square", self.sd)
        self.precision, self.information = exact * self.slope * self.slope * weight, kept * self.slope * weight
        self.log_scale = ((kept * kept * weight * -0.5 - exact * applied("log", self.sd)) * columns.weight).summed("N")

    def data(self, rows: Rows) -> dict[Any, Any]:
        y = rows.column(self.item.name)
        exact = np.isfinite(y) & (rows.spec.family(self.item.name).side(y) == 0)
        return {joined(self.label, "_seen"): np.nan_to_num(y), joined(self.label, "_exact"): exact}


class UncensoredStep(Step):
    """The uncensored values of a latent's indicators. Their censored ones are in the latent's table."""

    def __init__(self, columns: Columns, site: Site, degree: int) -> None:
        super().__init__(columns, site, degree)
        self.label = self.cells.variable(site.latents[0], "_uncensored")
        self._values = [Observation(columns, item, site.latents) for item in site.items]

    def write(self, mean: Sum, variance: Sum) -> None:
        values = self._values
        precision, information = total(one.precision for one in values), total(one.information for one in values)
        self.code = macros("sites/censored").uncensored(self, values, precision, information)

    def data(self, rows: Rows, prior: Moments, cavity: Moments, posterior: Moments, order: int) -> dict[Any, Any]:
        return {name: column for one in self._values for name, column in one.data(rows).items()}


class Tail(NamedTuple):
    """The rows in which an outcome is censored, with what the steps' common macros ask of a step."""

    label: Name
    degree: int
    weight: Sum
    given: Sum

    def name(self, suffix: str) -> Name:
        return joined(self.label, "_", suffix)


class CensoredStep(Step):
    """One outcome. Only its censored rows take a step of expectation propagation, which has a closed form."""

    def __init__(self, columns: Columns, site: Site, degree: int) -> None:
        super().__init__(columns, site, degree)
        self._value, self._rows = (
            Observation(columns, site.items[0], site.latents),
            joined(self.name("tail"), "_", "rows"),
        )
        self.tail = Tail(self.name("tail"), degree, self.weight.indexed(self._rows), vector("site_counted"))

    def write(self, mean: Sum, variance: Sum) -> None:
        value, place = self._value, self.name("place")
        self.code = macros("sites/censored").step(
            self,
            mean=mean.indexed(self._rows),
            variance=variance.indexed(self._rows),
            value=value,
            tail_slope=value.slope.indexed(self._rows),
            precision=vector(self.tail.name("precision")).indexed(place) + value.precision,
            information=vector(self.tail.name("information")).indexed(place) + value.information,
        )

    def data(self, rows: Rows, prior: Moments, cavity: Moments, posterior: Moments, order: int) -> dict[Any, Any]:
        (item,), cavity = self.site.items, cavity.standardized(prior)
        side = self.cells.spec.family_at(item).side(rows.column(item.name))
        censored = np.flatnonzero(side)
        # A last row that counts for nothing keeps the tail from being empty, and gives the other rows their zeros.
        tail, place = np.append(censored, 0), np.full(len(rows), len(censored) + 1)
        place[censored] = np.arange(1, len(tail))
        own = {"size": len(tail), "rows": tail + 1, "side": np.append(side[censored], 0)}
        own |= {"cavity_mean": cavity.mean[tail], "cavity_precision": 1 / cavity.variance[tail]}
        values = self._value.data(rows) | self._cavity_data(cavity) | {self.name("place"): place}
        return values | {self.tail.name(key): value for key, value in own.items()}


@dataclass(frozen=True, eq=False)
class _CensoredOnly(Rows):
    censored: frozenset[str]

    def column(self, name: str) -> Floats:
        y = super().column(name)
        if name not in self.censored:
            return y
        side = self.spec.family(name).side(y)
        return np.select([side < 0, side > 0], [LOWER, UPPER], np.nan)


def censored_only(rows: Rows, items: Sequence[Node]) -> Rows:
    """For a table: a censored item's answer is the limit that it is at, and else it has none."""
    names = frozenset(item.name for item in items if rows.spec.family(item.name).limits)
    return _CensoredOnly(**{own.name: getattr(rows, own.name) for own in fields(rows)}, censored=names)
