"""The parameter table: one row for each number in the model's equations.

Arrays of parameter values have the rows as their last axis, fixed and hidden rows included, on the user's scale
(variances and covariances, not SDs and correlations).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from math import inf
from typing import Any, NamedTuple

from semstan.errors import Span
from semstan.ir.constraints import Constraint, Definition, Inequality, Similar
from semstan.ir.exploratory import Exploratory
from semstan.ir.grouping import grouped
from semstan.ir.prior import STANDARDIZED, Basis, Prior
from semstan.ir.splines import Information, Spline, normal_points
from semstan.ir.variables import ROW_LEVEL, Categorical, Distributional, Level, Node, Variables

__all__ = ["BETWEEN", "ROW_LEVEL", "WITHIN", "Moderation", "Node", "Row", "Spec"]  # all that reading a table takes

WITHIN, BETWEEN = ROW_LEVEL, 2  # only for methods that are inherently of two levels


class Moderation(NamedTuple):
    """The row that a `:~` row changes, by its `sorted_sides`, and the moderator or product of moderators that does so.

    Stan and the default priors take a variance, covariance or threshold where the moderator is at its `centre`.
    """

    lhs: str
    op: str
    rhs: str
    by: tuple[str, ...]
    centre: float = 0.0


@dataclass(frozen=True)
class Row:
    """A fixed row has a `value`; a free one has a `parameter` number, which tied rows share.

    `|` rows are thresholds (`t1`, `t2`, ...) or a family's extra parameter. `factors` names the variables of a
    product or of a lagged term, since `rhs` is only its text, and `lags` has the lag of each if any is lagged. A
    `random` row is fixed at 0 and names the cluster-level latent that takes its place. `hidden` rows complete the
    model without being the user's, such as those of incomplete covariates.

    The row `y ~ s(x)` has a number of `knots`, and holds the SD of the changes of slope at them. A hidden row holds the
    weight of each `knot`, counted from 1. See `ir/splines.py`.

    The row `label :~ x` has a `moderation`. If that is of a coefficient or an intercept, the row is a coefficient too,
    with an `outcome` and `predictors`. A row under `data()` is fixed at 0 (a variance at 1) and names its `column`,
    which a hidden `:~` row brings in. A row that `varies` is kept even where it is 0. See `ir/moderation.py`.
    """

    lhs: str
    op: str
    rhs: str = ""
    group: int = 0
    level: int = ROW_LEVEL
    label: str = ""
    value: float | None = None
    parameter: int | None = None
    factors: tuple[str, ...] = ()
    lags: tuple[int, ...] = ()
    random: str | None = None
    start: float | None = None
    lower: float = -inf
    upper: float = inf
    prior: Prior | None = None
    hidden: bool = False
    span: Span | None = field(default=None, compare=False)
    knots: int = 0
    knot: int = 0
    moderation: Moderation | None = None
    column: str | None = None
    varies: bool = False

    def __str__(self) -> str:
        return f"{self.lhs} {self.op} {self.rhs}".rstrip()

    @property
    def free(self) -> bool:
        return self.parameter is not None

    @property
    def shrunk(self) -> bool:
        """Whether `cross_loadings=` or `residual_covariances=` freed it, under a prior that holds it near 0."""
        return self.prior is not None and self.prior.scale == STANDARDIZED

    @property
    def is_zero(self) -> bool:
        return self.value == 0 and self.random is None and not self.varies

    @property
    def is_coefficient(self) -> bool:
        return self.moderation.op in ("=~", "~", "~1") if self.moderation else self.op in ("=~", "~")

    @property
    def is_smooth(self) -> bool:
        """Whether it is a smooth's SD."""
        return bool(self.knots) and not self.knot

    @property
    def is_variance(self) -> bool:
        return self.op == "~~" and self.lhs == self.rhs

    @property
    def is_covariance(self) -> bool:
        return self.op == "~~" and self.lhs != self.rhs

    @property
    def is_threshold(self) -> bool:
        return self.op == "|" and self.rhs[1:].isdigit()

    @property
    def is_extra(self) -> bool:
        """Whether it is a family's extra parameter, such as `y | shape`."""
        return self.op == "|" and not self.is_threshold

    @property
    def is_location(self) -> bool:
        return self.op == "~1" or self.is_threshold

    @property
    def outcome(self) -> Node:
        """The variable in whose equation this row stands."""
        own = self.moderation or self
        return Node(own.rhs if own.op == "=~" else own.lhs, self.level)

    @property
    def predictors(self) -> tuple[str, ...]:
        """What a coefficient multiplies."""
        return (self.lhs,) if self.op == "=~" else self.factors or (self.rhs,)

    def factor_texts(self, quote: Callable[[str], str] = str) -> tuple[str, ...]:
        """The text of each factor of the right side: `x`, `s(x)`, `lag(x)` or `lag(x,2)`."""
        names = tuple(map(quote, self.moderation.by if self.moderation else self.factors or (self.rhs,)))
        if self.knots:
            return (f"s({names[0]})[{self.knot}]" if self.knot else f"s({names[0]})",)
        if not self.lags:
            return names
        factors = zip(names, self.lags, strict=True)
        return tuple(f"lag({name},{lag})" if lag > 1 else f"lag({name})" if lag else name for name, lag in factors)

    def sides(self) -> list[tuple[str, str]]:
        """Each way round that a row may be written."""
        if self.is_covariance:
            return [(self.lhs, self.rhs), (self.rhs, self.lhs)]
        return [(self.lhs, rhs) for rhs in dict.fromkeys(map(":".join, permutations(self.factor_texts())))]

    @property
    def slot(self) -> tuple[str, str, tuple[str, ...], int]:
        """What this row means apart from its group, whichever way round it was written."""
        if self.op == "~~":
            first, second = sorted((self.lhs, self.rhs))
            return first, self.op, (second,), self.level
        lhs = " ".join(self.moderation[:3]) if self.moderation else self.lhs
        return lhs, self.op, tuple(sorted(self.factor_texts())), self.level

    @property
    def sorted_sides(self) -> tuple[str, str, str]:
        lhs, op, factors, _ = self.slot
        return lhs, op, ":".join(factors)


@dataclass(frozen=True)
class Spec(Variables):
    """A model with every default filled in.

    `categories` has the ordered labels of each ordinal outcome. `absent` lists the (group, outcome) pairs that a
    `group:` block leaves out, whose values are not used. `equations` is the model as it was read, as text that reads
    back as the same model. `basis` comes with the default priors, as do the smooths' `splines` and `information`.
    With `exploratory` blocks the table is not identified without their rotation; see `ir/turning.py`.
    """

    rows: tuple[Row, ...]
    levels: tuple[Level, ...]
    groups: tuple[str, ...] = ()
    definitions: tuple[Definition, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    similar: tuple[Similar, ...] = ()
    families: Mapping[str, str] = field(default_factory=dict)
    categories: Mapping[str, tuple[str | float, ...]] = field(default_factory=dict)
    absent: tuple[tuple[int, str], ...] = ()
    inequalities: tuple[Inequality, ...] = ()
    categorical: tuple[Categorical, ...] = ()
    distributional: Mapping[Node, Distributional] = field(default_factory=dict)
    basis: Basis | None = None
    equations: tuple[str, ...] = field(default=(), compare=False)
    splines: tuple[Spline, ...] = ()
    information: tuple[Information, ...] = ()
    exploratory: tuple[Exploratory, ...] = ()

    @property
    def n_groups(self) -> int:
        return max(len(self.groups), 1)

    @property
    def without_shrunk(self) -> "Spec":
        """The model as it was written. Rows after a shrunk one change their places."""
        kept = tuple(row for row in self.rows if not row.shrunk)
        return self if len(kept) == len(self.rows) else replace(self, rows=kept)

    def with_level(self, level: int, **changes: Any) -> "Spec":
        levels = (*self.levels[: level - 1], replace(self.level(level), **changes), *self.levels[level:])
        return replace(self, levels=levels)

    def random_node(self, row: Row) -> Node:
        """The cluster-level latent variable that is a random coefficient."""
        assert row.random is not None
        return self.node(row.random, self.levels_above(row.level)[0])

    def spline(self, node: Node, knots: int) -> Spline:
        """Until its knots are placed, they suit a standard normal variable."""
        placed = (one for one in self.splines if one.node == node and len(one.knots) == knots)
        return next(placed, None) or Spline.over(node, knots, normal_points())

    @cached_property
    def holders(self) -> dict[int, list[int]]:
        """The rows of each free parameter."""
        return grouped((row.parameter, index) for index, row in enumerate(self.rows) if row.parameter is not None)

    @cached_property
    def moderations(self) -> dict[int, list[int]]:
        """The `:~` rows of each row that has any."""
        rows = list(enumerate(self.rows))
        found = grouped(((*row.moderation[:3], row.group, row.level), i) for i, row in rows if row.moderation)
        keys = ((i, (*row.sorted_sides, row.group, row.level)) for i, row in (rows if found else ()))
        return {index: found[key] for index, key in keys if key in found}

    @cached_property
    def varying(self) -> dict[int, list[int]]:
        """The same for variances, covariances and thresholds. A covariance follows its variances, with no such row."""
        found = {index: own for index, own in self.moderations.items() if self.rows[index].op in ("~~", "|")}
        covariances = (i for i, row in enumerate(self.rows if found else ()) if row.is_covariance and not row.is_zero)
        return {i: [] for i in covariances if not found.keys().isdisjoint(self.variances_of(self.rows[i]))} | found

    def variances_of(self, row: Row) -> list[int]:
        """The rows of a covariance's variances."""
        keys = ((Node(name, row.level), row.group) for name in (row.lhs, row.rhs))
        return [self._variances[key] for key in keys if key in self._variances]

    @cached_property
    def _variances(self) -> dict[tuple[Node, int], int]:
        return {(row.outcome, row.group): index for index, row in enumerate(self.rows) if row.is_variance}

    def rows_of(self, parameter: int | None) -> list[Row]:
        """The rows that hold a parameter; none for a fixed row's None."""
        return [] if parameter is None else [self.rows[index] for index in self.holders[parameter]]

    def row_of(self, parameter: int) -> Row:
        """The row that decides a parameter's scale and its prior: a variance if it holds one, else its first."""
        rows = self.rows_of(parameter)
        return next((row for row in rows if row.is_variance), rows[0])

    @property
    def visible_constraints(self) -> tuple[Constraint, ...]:
        return tuple(one for one in self.constraints if not self.rows[self.holders[one.parameter][0]].hidden)

    @property
    def related(self) -> list[tuple[int, ...]]:
        """The parameters of each equality and each inequality."""
        return [(one.parameter, *one.inputs) for one in self.constraints] + [one.inputs for one in self.inequalities]

    @cached_property
    def constrained(self) -> frozenset[int]:
        """The parameters that an equality or an inequality mentions."""
        return frozenset[int]().union(*self.related)

    @cached_property
    def linked(self) -> frozenset[int]:
        """The constrained parameters and those held similar across groups, all of which must keep the table's scale."""
        return self.constrained.union(*(similar.parameters for similar in self.similar))

    @property
    def n_parameters(self) -> int:
        restrictions = len(self.visible_constraints) + sum(block.restrictions for block in self.exploratory)
        return sum(not self.rows[rows[0]].hidden for rows in self.holders.values()) - restrictions

    def unit_powers(self, row: Row) -> list[tuple[Node, int]]:
        """A row's unit of measurement, as a product of powers of its variables' units."""
        if row.knot:
            return []
        if row.is_coefficient:
            return [(row.outcome, 1), *((self.node(name, row.level), -1) for name in row.predictors)]
        if row.moderation:  # of a threshold, a log variance or Fisher's z
            own = [(row.outcome, 1)] if row.moderation.op == "|" else []
            return [*own, *((self.node(name, row.level), -1) for name in row.moderation.by)]
        if row.op == "~~":
            return [(row.outcome, 1), (Node(row.rhs, row.level), 1)]
        return [(row.outcome, 1)] if row.is_location else []

    def prior_class(self, row: Row) -> str:
        """The key of `priors=` that covers a row."""
        latent = self.is_latent(Node(row.lhs, row.level))
        if row.knots:
            return "smooth_weights" if row.knot else "smooth_sd"
        if row.is_variance:
            return "latent_sd" if latent else "residual_sd"
        if row.op == "~1":
            return "means" if latent else "intercepts"
        if row.op == "|":
            return "thresholds" if row.is_threshold else row.rhs
        return {"=~": "loadings", "~": "regressions", "~~": "correlations", ":~": "moderations"}[row.op]

    def place_names(self, row: Row) -> list[str]:
        """A row's group and level, where the model has several."""
        places = [self.groups[row.group]] if self.groups else []
        return [*places, self.level_name(row.level)] if self.multilevel else places

    def row_name(self, row: Row) -> str:
        """A row as messages and results name it: `visual =~ x2`, `x1 ~1 [Pasteur]`, `y ~~ y [between]`."""
        places = self.place_names(row)
        return f"{row} [{', '.join(places)}]" if places else str(row)
