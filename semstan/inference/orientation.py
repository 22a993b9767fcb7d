"""Turning the draws of a factor whose sign the likelihood leaves open."""

import numpy as np

from semstan.analysis.signs import orientation, reflected
from semstan.arrays import Flags, Floats
from semstan.inference.latents import Signs
from semstan.inference.problem import Problem
from semstan.inference.target import Target
from semstan.ir.table import Node


def oriented(problem: Problem, target: Target, values: Floats, reference: Floats) -> tuple[Floats, Signs]:
    """The values in one orientation, and the sign that each turned latent takes in each draw.

    An edited program's are left alone: its density may not be symmetric, and what it adds would not turn with them.
    """
    turns = problem.reflections if problem.options.orient and target.dataset is not None and not target.edited else []
    signs = orientation(problem.spec, turns, values, reference)
    by_latent: dict[tuple[int, Node], Floats] = {}
    for turn, sign in zip(turns, signs, strict=True):
        by_latent |= {latent: by_latent.get(latent, 1.0) * sign for latent in turn.latents}
    return reflected(values, turns, signs), by_latent


def mirrored(problem: Problem, values: Floats) -> Flags:
    """Which draws have a factor that points the other way than at the starts."""
    signs = orientation(problem.spec, problem.reflections if problem.options.orient else [], values, problem.starts)
    return np.any([np.zeros(values.shape[:-1], dtype=bool), *(sign < 0 for sign in signs)], axis=0)
