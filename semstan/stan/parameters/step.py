"""One step from what is sampled to the model's parameters or their priors."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from semstan.stan.code import Code


class Step(NamedTuple):
    """Its lines for each block of the program, and the values of the data that they declare."""

    code: Code
    data: Mapping[Any, Any] = {}


def in_sequence(steps: Iterable[Step]) -> Step:
    steps = list(steps)
    return Step(Code(tuple(step.code for step in steps)), {k: v for step in steps for k, v in step.data.items()})
