"""Latent variables whose sign the likelihood does not identify, and how their draws get one orientation.

Reflecting a latent changes the sign of every row in which it appears an odd number of times. Sets of latents and of
rows are integers with one bit each, so that finding the possible reflections is linear algebra modulo 2.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import xor

import numpy as np

from semstan.analysis.priors.stated import normal_sets
from semstan.arrays import Floats
from semstan.ir.constraints import Inequality
from semstan.ir.equations import residual_blocks
from semstan.ir.formulas import CONSTANT, as_linear, formula_parity, simplified, unknowns
from semstan.ir.prior import FLAT, JOINT, SYMMETRIC
from semstan.ir.ranges import prior_range
from semstan.ir.shared import shared
from semstan.ir.table import Node, Row, Spec


@dataclass(frozen=True)
class Reflection:
    """Latents (with their groups) that reflect together, the rows that change sign, and the row kept positive."""

    latents: tuple[tuple[int, Node], ...]
    rows: tuple[int, ...]
    anchor: int


def reflections(spec: Spec, heed_bounds: bool = True) -> list[Reflection]:
    """Independent reflections that leave the likelihood as it is; none changes the sign of another's anchor."""
    nodes = [node for node in spec.latent_nodes if node not in spec.distributional]
    latents = [(group, node) for group in range(spec.n_groups) for node in nodes]
    bit = {latent: 1 << place for place, latent in enumerate(latents)}
    parity = []
    for row in spec.rows:
        signed = [node for node, _ in spec.unit_powers(row)] + ([spec.random_node(row)] if row.random else [])
        if row.is_covariance:  # also where a side has no unit, since its variance is random
            signed = [row.outcome, Node(row.rhs, row.level)]
        if row.moderation and row.moderation.op == "~~":  # Fisher's z turns with its covariance
            signed += [row.outcome, Node(row.moderation.rhs, row.level)]
        if row.knots:  # an SD keeps its sign, and its weights follow their outcome
            signed = [row.outcome] if row.knot else []
        parity.append(reduce(xor, (bit.get((row.group, node), 0) for node in signed), 0))

    flips = list(bit.values())
    sums = ((row.group, pair) for row in spec.rows if row.random for pair in pairwise(spec.random_nodes(row)))
    together = (bit.get((group, one), 0) ^ bit.get((group, other), 0) for group, (one, other) in sums)
    for condition in {*_conditions(spec, parity, heed_bounds), *together}:
        flips = _eliminate(flips, condition)[1]
    anchored: list[tuple[int, int]] = []
    for index in sorted(range(len(spec.rows)), key=lambda index: spec.rows[index].op != "=~"):
        if flips and spec.rows[index].free and (found := _eliminate(flips, parity[index]))[0]:
            pivot, flips = found
            anchored = [(anchor, flip ^ pivot * _odd(flip, parity[index])) for anchor, flip in anchored]
            anchored.append((index, pivot))
    return [
        Reflection(
            tuple(latent for latent in latents if bit[latent] & flip),
            tuple(index for index, row in enumerate(spec.rows) if row.free and _odd(flip, parity[index])),
            anchor,
        )
        for anchor, flip in anchored
    ]


def with_sign_bounds(spec: Spec) -> Spec:
    """Bound an anchor where the priors are not symmetric, since reflecting draws would change the posterior.

    The same goes for an inequality such as `a > b`, which the factor would otherwise escape by a reflection,
    and for the predictor of a smooth, whose knots stay where they are.
    """
    rows = list(spec.rows)
    unordered = replace(spec, inequalities=tuple(filter(_sets_sign, spec.inequalities)))
    flips = reflections(unordered)
    free_rows = {flip.rows for flip in (reflections(spec) if spec.inequalities else flips)}
    smoothed = {spec.node(row.factors[0], row.level) for row in spec.rows if row.knot}
    for reflection in flips:
        own = (spec.rows[index] for index in reflection.rows)
        lopsided = any(row.lower != -row.upper or _prior_centre(row) for row in own)
        bent = not smoothed.isdisjoint(node for _, node in reflection.latents)
        if reflection.rows not in free_rows or lopsided or bent or _turns_correlation(spec, reflection):
            anchor = spec.rows[reflection.anchor]
            is_negative = _prior_centre(anchor) < 0
            for index in spec.holders[anchor.parameter or 0]:
                rows[index] = replace(rows[index], upper=0.0) if is_negative else replace(rows[index], lower=0.0)
    return replace(spec, rows=tuple(rows))


def orientation(spec: Spec, flips: list[Reflection], values: Floats, reference: Floats) -> list[Floats]:
    """For each reflection, -1 for the draws to reflect and 1 for the rest.

    A draw is compared with `reference` on all the factor's loadings, so that a weak first loading keeps its
    whole posterior, negative part included.
    """
    times_flipped = np.bincount([index for flip in flips for index in flip.rows], minlength=len(spec.rows))
    signs = []
    for flip in flips:
        rows = [i for i in flip.rows if times_flipped[i] == 1 and spec.rows[i].op == spec.rows[flip.anchor].op]
        spread = np.abs(values[..., rows]).reshape(-1, len(rows)).var(axis=0)
        agreement = values[..., rows] @ (reference[rows] / np.where(spread > 0, spread, 1.0))
        signs.append(np.where((agreement < 0) != (reference[flip.anchor] < 0), -1.0, 1.0))
    return signs


def reflected(values: Floats, flips: Iterable[Reflection], signs: Iterable[Floats | float]) -> Floats:
    values = values.copy()
    for flip, sign in zip(flips, signs, strict=True):
        values[..., flip.rows] *= np.asarray(sign)[..., None]
    return values


def _conditions(spec: Spec, parity: list[int], heed_bounds: bool) -> Iterable[int]:
    """Sets of latents of which an even number must be reflected."""
    for row, latents in zip(spec.rows, parity, strict=True):
        low, high = prior_range(row)
        one_signed = heed_bounds and (max(low, row.lower) >= 0 or min(high, row.upper) <= 0)
        if latents and not row.is_zero and (not row.free or one_signed):
            yield latents
    tied = [[p] for p in spec.holders] + [list(similar.parameters) for similar in spec.similar]
    for parameters in tied:
        rows = [index for parameter in parameters for index in spec.holders[parameter]]
        yield from (parity[rows[0]] ^ parity[index] for index in rows[1:])
    of_parameter, conditions = {str(number): parity[rows[0]] for number, rows in spec.holders.items()}, list[int]()
    for one in spec.constraints:
        yield of_parameter[str(one.parameter)] ^ formula_parity(simplified(one.expression), of_parameter, conditions)
    for inequality in spec.inequalities if heed_bounds else ():
        yield formula_parity(simplified(inequality.slack), of_parameter, conditions)
    yield from conditions


def _sets_sign(inequality: Inequality) -> bool:
    """Whether it says on which side of 0 a sum lies, as `a + b > 0` does."""
    form = as_linear(inequality.slack) or {}
    return form.get(CONSTANT, 0.0) <= 0 and len({form[number] > 0 for number in unknowns(form)}) == 1


def _odd(flip: int, latents: int) -> int:
    return (flip & latents).bit_count() % 2


def _eliminate(flips: list[int], latents: int) -> tuple[int, list[int]]:
    """One reflection that is odd on `latents` (0 if none is), and a basis of those that are even."""
    pivot = next((flip for flip in flips if _odd(flip, latents)), 0)
    return pivot, [flip ^ pivot * _odd(flip, latents) for flip in flips if flip != pivot]


def _turns_correlation(spec: Spec, reflection: Reflection) -> bool:
    """Whether a prior's matrix has an entry other than 0 between something that turns and something that does not."""
    rows = [spec.rows[index] for index in reflection.rows]
    turned = {row.parameter for row in rows}
    matrices = [(prior.matrix, [one in turned for one in members]) for members, prior in normal_sets(spec).items()]
    for row in rows:
        if row.is_covariance and row.prior and row.prior.matrix:
            block = next(nodes for nodes in residual_blocks(shared(spec).system) if row.outcome in nodes)
            if len(block) == len(row.prior.matrix):  # any other size is refused later
                matrices.append((row.prior.matrix, [(row.group, node) in reflection.latents for node in block]))
    return any(np.array(matrix)[np.not_equal.outer(turns, turns)].any() for matrix, turns in matrices)


def _prior_centre(row: Row) -> float:
    prior = row.prior
    if prior is None or prior.family in (*JOINT, FLAT):
        return 0.0
    if prior.family == "beta":
        return prior.arguments[0] - prior.arguments[1]
    return prior.arguments[-2] if prior.family in SYMMETRIC else sum(prior_range(row))
