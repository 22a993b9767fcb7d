"""A row of the parameter table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import permutations, zip_longest
from math import inf
from typing import NamedTuple

from semstan.errors import Span
from semstan.ir.prior import STANDARDIZED, Prior
from semstan.ir.variables import ROW_LEVEL, Node


def lag_text(name: str, lag: int) -> str:
    return f"lag({name},{lag})" if lag > 1 else f"lag({name})" if lag else name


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
    `random` row is fixed at 0 and names the cluster-level latent that takes its place. A random variance is fixed
    at 1, and its latent is the log of what multiplies that. `hidden` rows complete the model without being the user's,
    such as those of incomplete covariates.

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

    @property
    def concurrent(self) -> tuple[str, ...]:
        """Those of its predictors that are of the same occasion as its outcome."""
        return tuple(name for name, lag in zip_longest(self.predictors, self.lags) if not lag)

    def factor_texts(self, quote: Callable[[str], str] = str) -> tuple[str, ...]:
        """The text of each factor of the right side: `x`, `s(x)`, `lag(x)` or `lag(x,2)`."""
        names = tuple(map(quote, self.moderation.by if self.moderation else self.factors or (self.rhs,)))
        if self.knots:
            return (f"s({names[0]})[{self.knot}]" if self.knot else f"s({names[0]})",)
        if not self.lags:
            return names
        return tuple(lag_text(name, lag) for name, lag in zip(names, self.lags, strict=True))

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
