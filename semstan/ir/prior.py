"""A prior as a user states it."""

from dataclasses import dataclass
from math import inf

SYMMETRIC = ("normal", "student_t", "cauchy")
POSITIVE = ("lognormal", "gamma", "inv_gamma", "exponential")
JOINT = ("lkj", "inv_wishart")


@dataclass(frozen=True)
class Prior:
    """A distribution under Stan's name and arguments.

    On a variance, `scale` says what has that distribution: "sd", "var" or "prec". On a covariance it is the
    correlation, with `beta` stretched to (-1, 1).
    """

    family: str
    arguments: tuple[float, ...]
    scale: str | None = None

    def __str__(self) -> str:
        arguments = ", ".join(f"{argument:.15g}" for argument in self.arguments)
        return f"{self.family}({arguments})" + (f"[{self.scale}]" if self.scale else "")

    @property
    def support(self) -> tuple[float, float]:
        if self.family == "uniform":
            return self.arguments[0], self.arguments[1]
        if self.family == "beta":
            return 0.0, 1.0
        return (0.0, inf) if self.family in POSITIVE else (-inf, inf)
