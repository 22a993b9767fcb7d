"""What relates parameters to each other: definitions, equalities, inequalities and approximate invariance."""

from dataclasses import dataclass, field
from functools import cached_property

from semstan.ir.expressions import Call, Expression, names
from semstan.ir.formulas import CONSTANT, as_linear, unknowns


@dataclass(frozen=True)
class Definition:
    """`name := expression`, over labels and the definitions before it."""

    name: str
    expression: Expression
    text: str


@dataclass(frozen=True)
class Constraint:
    """An equality, solved for one parameter in terms of others that no constraint sets.

    A linear one is a constant plus multiples of them. A nonlinear one has a `formula` instead, in which each name is
    a parameter's number.
    """

    parameter: int
    constant: float
    weights: tuple[tuple[int, float], ...]
    formula: Expression | None = None

    @classmethod
    def of(cls, parameter: int, formula: Expression) -> "Constraint":
        if (form := as_linear(formula)) is None:
            return cls(parameter, 0.0, (), formula)
        return cls(parameter, form.get(CONSTANT, 0.0), tuple(sorted((key, form[key]) for key in unknowns(form))))

    @property
    def expression(self) -> Expression:
        """The parameter's value as a formula, linear or not."""
        if self.formula is not None:
            return self.formula
        return Call("+", (self.constant, *(Call("*", (weight, str(number))) for number, weight in self.weights)))

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        return tuple(map(int, names(self.expression)))


@dataclass(frozen=True)
class Inequality:
    """`larger > smaller`, as formulas of parameters that no constraint sets, each named by its number.

    `weakest` is the parameter that starts nearest to 0. Of a product, that factor is the best one to bound.
    One that is not `enforced` is left out of the program, and applied to its draws.
    """

    larger: Expression
    smaller: Expression
    weakest: int | None = field(default=None, compare=False)
    enforced: bool = True

    @property
    def slack(self) -> Expression:
        """What must be positive."""
        return Call("-", (self.larger, self.smaller))

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        return tuple(map(int, names(self.slack)))


@dataclass(frozen=True)
class Similar:
    """Approximate invariance: the difference between any two of these parameters has a normal prior with this SD."""

    parameters: tuple[int, ...]
    sd: float
