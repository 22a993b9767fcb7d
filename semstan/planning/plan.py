"""The plan: which latent variables are integrated out exactly, which by quadrature, and which are sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill
from typing import Literal

from semstan.ir.table import Node

type Method = Literal[
    "prior",
    "moments",
    "intercepts",
    "grid",
    "pair",
    "sites",
    "persons",
    "moderated",
    "clusters",
    "levels",
    "series",
    "mixture",
    "conditional",
]


@dataclass(frozen=True)
class Site:
    """Discrete outcomes that depend on the unknowns through one variable, and that expectation propagation replaces by
    one normal pseudo-observation of it.

    With one latent, the variable is that latent. With several there is one item, and the variable is the sum of its
    terms that hold them.
    """

    items: tuple[Node, ...]
    latents: tuple[Node, ...]
    tabulated: bool = False  # whether its items are evaluated on a grid; if not, it is one item in closed form
    uncensored: bool = False  # whether it has just the uncensored values of outcomes whose others are in a table

    @property
    def is_response(self) -> bool:
        """Whether the variable is a probit item's own latent response, which the answer confines to an interval."""
        return self.items == self.latents


@dataclass(frozen=True, repr=False)
class Plan:
    """Each latent variable is in one of `exact`, `quadrature` and `sampled`. The last two are the *conditioned*
    variables: given them, the rest of the model is linear and normal.
    """

    method: Method
    description: str
    unit_level: int = 1  # the likelihood is a product over this level's units
    exact: tuple[Node, ...] = ()
    quadrature: tuple[Node, ...] = ()
    sampled: tuple[Node, ...] = ()
    orders: tuple[int, ...] = ()  # ever finer quadrature rules to choose from, as nodes in each dimension
    first_order: int = 0  # the rule with which the mode is first found
    # The latents that appear in a unit's integrand. All others drop out when the linear equations are solved.
    explicit: tuple[Node, ...] = ()
    # On a grid that all rows share, the other factors are independent given the general ones.
    general: tuple[Node, ...] = ()
    bifactor: tuple[Node, ...] = ()  # the specific factors whose items load on a general factor too
    absorbed: tuple[Node, ...] = ()  # higher-level variables without a residual, solved with the rows' equations
    sites: tuple[Site, ...] = ()  # with any, the likelihood is an approximation even at the highest order
    skewed: bool = False  # whether the leading terms of the sites' skewness are added
    # Probit items of one factor whose residuals covary. A table has their joint answers, as if they were one item.
    pairs: tuple[tuple[Node, Node], ...] = ()
    by_unit: bool = False  # whether the program gives each unit's log likelihood, and not only their sum
    classes: int = 1  # with several, the method gives a unit's likelihood in each, and those are summed
    # A weight is a power of a unit's integral, which no power of the integrand gives. So with sampled latents the
    # program has no weights, and its draws are moved to the weighted posterior afterwards.
    ignores_weights: bool = False
    crossed: bool = False  # whether some levels don't nest, so that no units are independent

    @property
    def conditioned(self) -> tuple[Node, ...]:
        return self.quadrature + self.sampled

    @property
    def dimensions(self) -> int:
        return len(self.conditioned)

    @cached_property
    def eliminated(self) -> tuple[Node, ...]:
        """The explicit latents that are integrated exactly, by completing the square."""
        return without(self.explicit, self.conditioned)

    @cached_property
    def missing(self) -> tuple[Node, ...]:
        """The heavy-tailed predictors whose missing values are integrated by quadrature, like latents."""
        return without(self.quadrature, self.explicit)

    @property
    def separates_units(self) -> bool:
        """Whether it can be `by_unit`. Sufficient statistics pool the units, and sampled latents aren't integrated."""
        return self.method in ("grid", "persons", "clusters") and not self.sampled and not self.sites

    def __repr__(self) -> str:
        entries = {
            "method": self.method,
            "independent units": "none, since levels are crossed" if self.crossed else _units(self.unit_level),
            "integrated exactly": _names(self.exact),
            "pseudo-observations": "; ".join(_names(site.items) for site in self.sites if not site.uncensored),
            "by quadrature": _names(self.quadrature),
            "quadrature orders": ", ".join(map(str, self.orders)),
            "sampled": _names(self.sampled),
            "summed out": f"{self.classes} latent classes" if self.classes > 1 else "",
        }
        lines = [
            fill(value, 100, initial_indent=f"  {key:20}", subsequent_indent=" " * 22)
            for key, value in entries.items()
            if value
        ]
        return "\n".join([fill(self.description, 100), *lines])


def _units(level: int) -> str:
    return {1: "rows", 2: "clusters"}.get(level, f"clusters of level {level}")


def _names(nodes: Sequence[Node]) -> str:
    return ", ".join(node.name if node.level == 1 else f"{node.name} [level {node.level}]" for node in nodes)


def listed(nodes: Sequence[Node]) -> str:
    """Variables' names as a phrase."""
    *first, last = [node.name for node in nodes] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def without(nodes: Sequence[Node], others: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(node for node in nodes if node not in others)
