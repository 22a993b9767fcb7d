"""A model's variables: the levels that they belong to, their roles and their families."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from semstan.ir.families import FAMILIES, LOGIT_FAMILIES, NORMAL, Family, family_named
from semstan.ir.grouping import grouped

ROW_LEVEL = 1  # levels of clusters follow: outwards if nested, in the user's order if crossed
LEVEL_NAMES = "within", "between"  # of the rows, and of a level of clusters that has no name of its own

# Distributional parameters, beside a family's `extra`. A logit is of one category against the reference.
MEAN, LOGIT, LOG_VARIANCE = "mean", "logit", "log variance"


class Node(NamedTuple):
    """A variable at one level."""

    name: str
    level: int = ROW_LEVEL

    @property
    def is_row_level(self) -> bool:
        return self.level == ROW_LEVEL


@dataclass(frozen=True)
class Categorical:
    """An incomplete binary or categorical covariate, whose `columns` stay among the covariates of its `level`.

    `values` has the columns' values in each category, the reference first. `Spec.logits` are its equations.
    """

    name: str
    level: int
    columns: tuple[str, ...]
    values: tuple[tuple[float, ...], ...]


class Distributional(NamedTuple):
    """A parameter of a variable's distribution, on the scale of its link, as a category's logit or a log variance."""

    variable: str
    parameter: str


@dataclass(frozen=True)
class Level:
    """The variables of one level. Outcomes are observed and modelled; covariates are conditioned on.

    A level of clusters is nested in its `parent`, and has none if it is the outermost or is crossed with the others.
    The rows are nested in every level. `name` is empty for the usual "within" and "between".
    """

    latents: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    name: str = ""
    parent: int | None = None

    @property
    def modelled(self) -> tuple[str, ...]:
        return self.outcomes + self.latents

    def __contains__(self, name: str) -> bool:
        return name in self.latents or name in self.outcomes or name in self.covariates


class Variables:
    """What a `Spec` can tell without its rows. `families` holds the outcomes that are not normal.

    An outcome of several levels is the sum of a latent part at each, and predicts at each level by that level's part.
    A node's equation is for its own mean, unless it stands for a `distributional` parameter of another variable.
    Such a node is latent, except that an outcome's own logits, as `zero(y)` and `y[b]`, count as outcomes too.
    """

    levels: tuple[Level, ...]
    families: Mapping[str, str]
    distributional: Mapping[Node, Distributional]

    @property
    def multilevel(self) -> bool:
        return len(self.levels) > 1

    @property
    def level_numbers(self) -> range:
        return range(ROW_LEVEL, len(self.levels) + 1)

    @property
    def cluster_levels(self) -> range:
        """The levels above the rows; none in a single-level model."""
        return self.level_numbers[1:]

    @property
    def top_level(self) -> int:
        """The outermost level, whose units are independent unless levels are crossed."""
        return len(self.levels)

    @property
    def is_crossed(self) -> bool:
        """Whether some two levels are such that neither lies in the other."""
        return any(self.level(level).parent != level + 1 for level in self.cluster_levels[:-1])

    def level(self, level: int) -> Level:
        return self.levels[level - 1]

    def level_name(self, level: int) -> str:
        return self.level(level).name or LEVEL_NAMES[0 if level == ROW_LEVEL else 1]

    def levels_above(self, level: int) -> tuple[int, ...]:
        """The levels in which this one is nested, innermost first."""
        if level == ROW_LEVEL:
            return tuple(self.cluster_levels)
        parent = self.level(level).parent
        return () if parent is None else (parent, *self.levels_above(parent))

    def levels_inside(self, level: int) -> tuple[int, ...]:
        """The levels that are nested in this one, the rows first."""
        return tuple(inner for inner in self.level_numbers if level in self.levels_above(inner))

    def node(self, name: str, level: int = ROW_LEVEL) -> Node:
        """What `name` means in an equation of `level`: the variable of that level, or else of the nearest above.

        By default that is where an observed variable is observed, and so where its family applies.
        """
        if name in self.level(level):
            return Node(name, level)
        having = (above for above in self.levels_above(level) if name in self.level(above))
        return Node(name, next(having, self.top_level))

    def parts(self, name: str) -> tuple[Node, ...]:
        """The parts whose sum is an outcome, innermost first. The last has the intercept."""
        return self._parts.get(name, ())

    @cached_property
    def _parts(self) -> dict[str, tuple[Node, ...]]:
        parts = ((name, Node(name, number)) for number in self.level_numbers for name in self.level(number).outcomes)
        return {name: tuple(nodes) for name, nodes in grouped(parts).items()}

    def parts_above(self, node: Node) -> tuple[Node, ...]:
        """The higher-level parts of the outcome of which `node` is a part; none for any other variable."""
        parts = self.parts(node.name)
        return parts[parts.index(node) + 1 :] if node in parts else ()

    def is_split(self, name: str) -> bool:
        return len(self.parts(name)) > 1

    def is_cluster_part(self, node: Node) -> bool:
        """Whether `node` is a higher-level part of a split outcome: a random intercept, which is latent."""
        return node in self.parts(node.name)[1:]

    def family(self, name: str) -> Family:
        if (text := self.families.get(name)) is None:
            return NORMAL
        return FAMILIES.get(text) or LOGIT_FAMILIES.get(text) or family_named(text)

    def family_at(self, node: Node) -> Family:
        """An outcome's family at the level where it is observed. Its cluster parts, like all else, are normal."""
        return self.family(node.name) if node.name in self.families and node == self.node(node.name) else NORMAL

    def stands_for(self, node: Node) -> Distributional:
        return self.distributional.get(node) or Distributional(node.name, MEAN)

    def logits(self, variable: Categorical | Node) -> tuple[Node, ...]:
        """The nodes for the log odds of a variable's categories after the reference, in their order."""
        nodes = (node for node, own in self.distributional.items() if own == (variable.name, LOGIT))
        return tuple(node for node in nodes if node.level == variable.level)

    @cached_property
    def owners(self) -> dict[str, str]:
        """The outcome that each of the outcomes' logits belongs to."""
        return {node.name: own.variable for node, own in self.distributional.items() if self.parts(node.name)}

    @cached_property
    def outcome_logits(self) -> dict[str, list[str]]:
        """The logits of each outcome that has any, in their family's order."""
        return grouped((owner, logit) for logit, owner in self.owners.items())

    @cached_property
    def nominal(self) -> tuple[str, ...]:
        """The outcomes that have no equation but their logits'."""
        return tuple(name for name in self.outcome_logits if not self.family(name).has_equation)

    def is_latent(self, node: Node) -> bool:
        return node.name in self.level(node.level).latents

    def is_unobserved(self, node: Node) -> bool:
        """A latent variable, or an outcome's random intercept."""
        return self.is_latent(node) or self.is_cluster_part(node)

    def is_covariate(self, node: Node) -> bool:
        return node.name in self.level(node.level).covariates

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """The columns that the model reads."""
        return tuple(dict.fromkeys(name for level in self.levels for name in level.outcomes + level.covariates))

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        return tuple(self._parts)

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        return tuple(name for level in self.levels for name in level.covariates)

    @cached_property
    def latent_nodes(self) -> tuple[Node, ...]:
        return tuple(Node(name, number) for number in self.level_numbers for name in self.level(number).latents)

    @cached_property
    def modelled_nodes(self) -> tuple[Node, ...]:
        """Those that have an equation."""
        return tuple(Node(name, number) for number in self.level_numbers for name in self.level(number).modelled)
