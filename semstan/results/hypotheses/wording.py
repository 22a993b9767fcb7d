"""A Bayes factor as a result: its numbers, and the sentences that say which way it points."""

from dataclasses import dataclass
from math import floor, log
from typing import NamedTuple

import numpy as np
import pandas as pd

AT_MOST, AT_LEAST = "at most", "at least"
STRENGTHS = {100: "extreme", 30: "very strong", 10: "strong", 3: "moderate", 0: "weak"}  # after Jeffreys's scale
LONGEST = 20  # characters of a hypothesis that a sentence repeats
UNCONSTRAINED, COMPLEMENT = "the unconstrained model", "its complement"


class Ratio(NamedTuple):
    """A log Bayes factor and its Monte Carlo error, or else a `bound` on it."""

    width: float
    prior: str
    against: str
    log_bf: float
    error: float
    bound: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactor:
    """`bf` is above 1 if the data favour the `hypothesis`; `error` is the Monte Carlo standard error of `log_bf`.

    Where `bound` is "at most" or "at least", the draws give only that. `table` has these figures for each `width` of
    the priors, as a multiple of theirs, `against` each alternative.
    """

    hypothesis: str
    ratios: tuple[Ratio, ...]
    notes: tuple[str, ...]

    @property
    def log_bf(self) -> float:
        return self._stated[0].log_bf

    @property
    def bf(self) -> float:
        return float(self.table["bf"][self.ratios.index(self._stated[0])])

    @property
    def error(self) -> float:
        return self._stated[0].error

    @property
    def bound(self) -> str:
        return self._stated[0].bound

    @property
    def against_complement(self) -> "BayesFactor | None":
        """For inequalities, the same against all the values that break them."""
        own = tuple(one for one in self.ratios if one.against == COMPLEMENT)
        return BayesFactor(self.hypothesis, own, self.notes) if own else None

    @property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(list(self.ratios))
        with np.errstate(over="ignore"):
            table.insert(3, "bf", np.exp(table["log_bf"]))
        return table

    @property
    def _stated(self) -> list[Ratio]:
        return [one for one in self.ratios if one.width == 1]

    def __float__(self) -> float:
        return self.bf

    def __repr__(self) -> str:
        lines = [line for one in self._stated for line in _sentences(self.hypothesis, one)]
        own = [one for one in self.ratios if one.against == self._stated[-1].against]
        if len(own) > 1:
            lines.append(f"  Against {own[0].against}, with priors of other widths:")
            size = max(len(_figure(one)) for one in own)
            lines += [f"    × {one.width:<4g} {_figure(one):>{size}}  {one.prior}" for one in own]
        return "\n".join([*lines, *(f"  {note}" for note in self.notes)])


def _sentences(hypothesis: str, one: Ratio) -> list[str]:
    error = "a bound, since the draws don't reach that far" if one.bound else f"Monte Carlo error {_share(one.error)}"
    first = f"Bayes factor for {hypothesis} against {one.against}: {_figure(one)} ({error})."
    is_for = one.log_bf > 0
    if (one.bound == AT_MOST) == is_for and one.bound:
        return [first, "  That does not say which way the data point. Fit again with more draws."]
    if not one.bound and abs(one.log_bf) < 2 * one.error:
        return [first, "  The data favour neither, to within that error."]
    hypothesis = hypothesis if len(hypothesis) <= LONGEST else "the hypothesis"
    better, worse = (hypothesis, one.against) if is_for else (one.against, hypothesis)
    strength = next(word for least, word in STRENGTHS.items() if not least or abs(one.log_bf) >= log(least))
    times = f"{'at least ' if one.bound else ''}{_number(abs(one.log_bf))} times as likely"
    side = "for" if is_for else "against"
    return [first, f"  The data are {times} under {better} as under {worse}: {strength} evidence {side} {hypothesis}."]


def _figure(one: Ratio) -> str:
    return f"{one.bound} {_number(one.log_bf)}".strip()


def _number(log_value: float) -> str:
    """To three digits, however large."""
    if -log(1000) < log_value < log(100_000):
        return f"{float(f'{np.exp(log_value):.3g}'):,g}"
    power = floor(log_value / log(10) + 0.002)
    return f"{np.exp(log_value - power * log(10)):.1f}e{power}"


def _share(error: float) -> str:
    return f"{error:.1%}" if error < 0.3 else f"a factor of {np.exp(error):.2g}"
