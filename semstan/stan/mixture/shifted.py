"""Normal outcomes whose classes differ in their means alone, so that one factorization serves them all."""

from collections.abc import Sequence

from semstan.ir.table import Node
from semstan.stan.algebra import Sum
from semstan.stan.code import Code
from semstan.stan.expressions import joined
from semstan.stan.integration.whitening import Whitening
from semstan.stan.linear.regression import Regression
from semstan.stan.templates import macros


class ShiftedMeans(Whitening):
    """The first class's density. The other classes' means enter as its unknown terms, each of which is 0 or 1.

    `log_ratios` has each row's log density in each later class, less that in the first.
    """

    def __init__(self, regression: Regression, outcomes: Sequence[Node], classes: int) -> None:
        super().__init__(_WithClasses(regression, classes), outcomes, (), "N")
        self.definitions, write = regression.code(), macros("mixture/shifted").log_ratio
        self.labels = [joined("class_", k) for k in range(2, classes + 1)]
        self.log_ratios: list[Sum] = [self.patterns.per_unit(write(self, k)) for k in range(2, classes + 1)]


class _WithClasses(Regression):
    def __init__(self, regression: Regression, classes: int) -> None:
        super().__init__(regression.cells, regression.nodes, regression.targets)
        self.classes = classes

    @property
    def input_labels(self) -> list[Code]:
        return [*map(macros("mixture/shifted").dummy, range(2, self.classes + 1))]
