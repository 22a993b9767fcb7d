"""Turning the draws of a factor whose sign the likelihood leaves open, and relabelling those of latent classes."""

import numpy as np

from semstan.analysis.signs import orientation, reflected
from semstan.arrays import Flags, Floats
from semstan.inference.latents import Signs
from semstan.inference.mixture.relabelling import Orders, class_orders, reordered
from semstan.inference.problem import Problem
from semstan.inference.target import Target
from semstan.ir.table import Node


def oriented(problem: Problem, target: Target, values: Floats, reference: Floats) -> tuple[Floats, Signs]:
    """The values in one orientation, and the sign that each turned latent takes in each draw.

    An edited program's are left alone: its density may not be symmetric, and what it adds would not turn with them.
    """
    spec = problem.spec
    turns = problem.reflections if problem.options.orient and _is_symmetric(target) else []
    signs = orientation(spec, turns, values, reference)
    by_latent: dict[tuple[int, Node], Floats] = {}
    for turn, sign in zip(turns, signs, strict=True):
        # A mixture keeps only the latents that all classes measure alike, so the first class stands for its group.
        latents = ((spec.group_of(cell), node) for cell, node in turn.latents if not spec.class_of(cell))
        by_latent |= {latent: by_latent.get(latent, 1.0) * sign for latent in latents}
    return reflected(values, turns, signs), by_latent


def labelled(problem: Problem, target: Target, values: Floats, reference: Floats) -> tuple[Floats, Orders]:
    """A mixture's draws (chain × draw × row) under the labels of `reference`, and the orders that gave them those.

    It comes before orientation, which is by class. Draws from the prior or from an edited program are left alone.
    """
    is_wanted = problem.spec.classes > 1 and _is_symmetric(target)
    orders = class_orders(problem.spec, values, reference) if is_wanted else {}
    return reordered(problem.spec, values, orders), orders


def _is_symmetric(target: Target) -> bool:
    return target.dataset is not None and not target.edited


def mirrored(problem: Problem, values: Floats) -> Flags:
    """Which draws have a factor that points the other way than at the starts."""
    signs = orientation(problem.spec, problem.reflections if problem.options.orient else [], values, problem.starts)
    return np.any([np.zeros(values.shape[:-1], dtype=bool), *(sign < 0 for sign in signs)], axis=0)
