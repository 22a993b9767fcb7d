"""The priors of what a hypothesis tests, at several widths, and the draws reweighted to each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.unconstrained import Unconstrained
from semstan.results.hypotheses import prior_mass as priors
from semstan.results.hypotheses.integrals import (
    effective_size,
)
from semstan.results.hypotheses.joint import Joint
from semstan.results.hypotheses.statements import Hypothesis
from semstan.results.hypotheses.widths import with_width

WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
FEWEST_REWEIGHTED = 0.05  # the effective share of the draws that another prior must leave


class TestedPriors:
    """`margin` is the prior of the tested parameters, with all that it depends on; `columns` are their coordinates."""

    def __init__(self, joint: Joint, hypothesis: Hypothesis, rng: np.random.Generator) -> None:
        self.joint, self.hypothesis, self.rng = joint, hypothesis, rng
        spec, self.valid = joint.space.spec, joint.values[0, 0]
        linked = priors.linked_to(spec, hypothesis.parameters)
        self.margin = Unconstrained(priors.margin(spec, linked, self.valid), joint.space.raw)
        self.columns = joint.space.columns(self.margin.numbers)

    def widths(self) -> Iterator[tuple[float, Unconstrained, Floats]]:
        """The priors at each width that the draws can be reweighted to, with the log weights."""
        for width in WIDTHS:
            spec = self.margin.spec
            other = spec if width == 1 else with_width(spec, self.hypothesis.parameters, width, self.joint.values)
            if other is not None:
                space = Unconstrained(other, self.margin.raw)
                space.ends = self.margin.ends  # the same coordinates, though a uniform prior's range changes
                weights = self.log_change(space, self.joint.points)
                if effective_size(weights) > FEWEST_REWEIGHTED * weights.size:
                    yield width, space, weights

    def log_change(self, space: Unconstrained, points: Floats) -> Floats:
        before, after = (one.log_prior(points[..., self.columns]) for one in (self.margin, space))
        return after - np.where(np.isfinite(before), before, 0.0)

    def described(self, space: Unconstrained) -> str:
        found = (space.spec.row_of(number).prior for number in self.hypothesis.parameters)
        return "; ".join(dict.fromkeys(str(replace(one, arguments=_rounded(one.arguments))) for one in found if one))


def _rounded(numbers: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(float(f"{number:.6g}") for number in numbers)
