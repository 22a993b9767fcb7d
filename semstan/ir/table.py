"""The parameter table: one row for each number in the model's equations.

Arrays of parameter values have the rows as their last axis, fixed and hidden rows included, on the user's scale
(variances and covariances, not SDs and correlations).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from semstan.ir.constraints import Constraint, Definition, Inequality, Similar
from semstan.ir.exploratory import Exploratory
from semstan.ir.grouping import grouped
from semstan.ir.prior import Basis
from semstan.ir.row import Moderation, Row
from semstan.ir.splines import Information, Spline, normal_points
from semstan.ir.variables import ROW_LEVEL, Categorical, Distributional, Level, Node, Variables

__all__ = [
    "BETWEEN",
    "CLASS",
    "ROW_LEVEL",
    "WITHIN",
    "Moderation",
    "Node",
    "Row",
    "Spec",
]  # all that reading a table takes

WITHIN, BETWEEN = ROW_LEVEL, 2  # only for methods that are inherently of two levels
CLASS = "class"  # the name of a mixture's latent class


@dataclass(frozen=True)
class Spec(Variables):
    """A model with every default filled in.

    `categories` has the ordered labels of each ordinal outcome. `absent` lists the (group, outcome) pairs that a
    `group:` block leaves out, whose values are not used. `equations` is the model as it was read, as text that reads
    back as the same model. `basis` comes with the default priors, as do the smooths' `splines` and `information`.
    With `exploratory` blocks the table is not identified without their rotation; see `ir/turning.py`.
    With lags and data, `sample_means` has each column's mean in each group; see `ir/origins.py`.

    A mixture has several `classes`, of the units of `class_level`, which is 0 without `classes=`. Its `groups`, and a
    row's `group`, are then the cells: each class of each of the `user_groups`, with the class running fastest.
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
    classes: int = 1
    class_level: int = 0
    sample_means: Mapping[str, tuple[float, ...]] = field(default_factory=dict, compare=False)

    @property
    def n_groups(self) -> int:
        return max(len(self.groups), 1)

    @property
    def user_groups(self) -> tuple[str, ...]:
        """The values of the `group=` column, which `Dataset.group` counts."""
        if self.classes == 1:
            return self.groups
        first = self.groups[:: self.classes]
        return tuple(name.removesuffix(f", {CLASS} 1") for name in first if name != f"{CLASS} 1")

    @property
    def n_user_groups(self) -> int:
        return self.n_groups // self.classes

    @property
    def has_group_blocks(self) -> bool:
        return any(line.startswith("group:") for line in self.equations)

    def cell(self, group: int, latent_class: int) -> int:
        """All three count from 0."""
        return group * self.classes + latent_class

    def group_of(self, cell: int) -> int:
        return cell // self.classes

    def class_of(self, cell: int) -> int:
        return cell % self.classes

    @property
    def membership(self) -> Node | None:
        """The log odds of a cell's class against the first, which has no rows for it. It has no residual."""
        return node if self.class_level and (node := Node(CLASS, self.class_level)) in self.distributional else None

    def is_membership(self, row: Row) -> bool:
        return row.lhs == CLASS and row.outcome == self.membership

    @property
    def without_shrunk(self) -> "Spec":
        """The model as it was written. Rows after a shrunk one change their places."""
        kept = tuple(row for row in self.rows if not row.shrunk)
        return self if len(kept) == len(self.rows) else replace(self, rows=kept)

    def with_level(self, level: int, **changes: Any) -> "Spec":
        levels = (*self.levels[: level - 1], replace(self.level(level), **changes), *self.levels[level:])
        return replace(self, levels=levels)

    def random_nodes(self, row: Row) -> tuple[Node, ...]:
        """The cluster-level latents whose sum is a random coefficient, innermost first. The last has its mean."""
        assert row.random is not None
        return tuple(Node(row.random, at) for at in self.levels_above(row.level) if row.random in self.level(at))

    def random_node(self, row: Row) -> Node:
        """The part of a random coefficient that has its mean. With two levels that is all of it."""
        return self.random_nodes(row)[-1]

    @cached_property
    def max_lag(self) -> int:
        return max((lag for row in self.rows for lag in row.lags), default=0)

    @property
    def has_lags(self) -> bool:
        return self.max_lag > 0

    @cached_property
    def random_variances(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.random and row.is_variance)

    def has_random_variance(self, node: Node, group: int) -> bool:
        return any(row.outcome == node and row.group == group for row in self.random_variances)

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

    @cached_property
    def derived(self) -> frozenset[int]:
        """The parameters that an equality sets, and which are therefore not sampled."""
        return frozenset(one.parameter for one in self.constraints)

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
        if row.op == "~~":  # a random SD has the unit of its side
            sides = row.outcome, Node(row.rhs, row.level)
            return [(node, 1) for node in sides if not self.has_random_variance(node, row.group)]
        return [(row.outcome, 1)] if row.is_location else []

    def is_cut(self, row: Row) -> bool:
        """Whether it is a threshold that must be in order with its item's others."""
        return row.is_threshold and self.family(row.lhs).cumulative

    def prior_class(self, row: Row) -> str:
        """The key of `priors=` that covers a row."""
        latent = self.is_latent(Node(row.lhs, row.level))
        if row.knots:
            return "smooth_weights" if row.knot else "smooth_sd"
        if row.is_variance:
            return "latent_sd" if latent else "residual_sd"
        if row.op == "~1":
            return "membership" if self.is_membership(row) else "means" if latent else "intercepts"
        if row.op == "|":
            return "thresholds" if row.is_threshold else row.rhs
        return {"=~": "loadings", "~": "regressions", "~~": "correlations", ":~": "moderations"}[row.op]

    def where(self, cell: int) -> str:
        """For the end of a phrase: " in group a", " in class 2", " in group a, class 2", or nothing."""
        return f" in {'group ' * bool(self.user_groups)}{self.groups[cell]}" if self.groups else ""

    def place_names(self, row: Row) -> list[str]:
        """A row's group, class and level, where the model has several."""
        places = [self.groups[row.group]] if self.groups else []
        if self.classes > 1:
            places = [group for group in places[0].rpartition(", ")[::2] if group]
        return [*places, self.level_name(row.level)] if self.multilevel else places

    def row_name(self, row: Row) -> str:
        """As messages and results name it: `visual =~ x2`, `x1 ~1 [Pasteur]`, `y ~1 [class 2]`, `y ~~ y [between]`."""
        places = self.place_names(row)
        return f"{row} [{', '.join(places)}]" if places else str(row)
