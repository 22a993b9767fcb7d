"""Latent variables whose sign the likelihood leaves open, and how their draws get one orientation.

Turning a latent's sign turns every row in which it appears an odd number of times. Sets of latents and of rows are
integers with one bit each, so that finding what may turn is linear algebra modulo 2.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import xor

import numpy as np

from semstan.arrays import Floats
from semstan.ir.formulas import as_linear, formula_parity, simplified
from semstan.ir.linear import CONSTANT, unknowns
from semstan.ir.prior import JOINT, SYMMETRIC
from semstan.ir.ranges import prior_range
from semstan.ir.table import BETWEEN, Inequality, Node, Row, Spec


@dataclass(frozen=True)
class Reflection:
    """Latents (with their groups) that can turn together, the rows that turn with them, and the row kept positive."""

    latents: tuple[tuple[int, Node], ...]
    rows: tuple[int, ...]
    anchor: int


def reflections(spec: Spec, heed_bounds: bool = True) -> list[Reflection]:
    """Independent turns that leave the likelihood as it is; none of them turns another's anchor."""
    nodes = [Node(name, number) for number, level in enumerate(spec.levels, 1) for name in level.latents]
    latents = [(group, node) for group in range(spec.n_groups) for node in nodes if node not in spec.distributional]
    bit = {latent: 1 << place for place, latent in enumerate(latents)}
    parity = [reduce(xor, (bit.get((row.group, node), 0) for node in _signed(spec, row)), 0) for row in spec.rows]

    turns = list(bit.values())
    for condition in set(_conditions(spec, parity, heed_bounds)):
        turns = _eliminate(turns, condition)[1]
    anchored: list[tuple[int, int]] = []
    for index in sorted(range(len(spec.rows)), key=lambda index: spec.rows[index].op != "=~"):
        if turns and spec.rows[index].free and (found := _eliminate(turns, parity[index]))[0]:
            pivot, turns = found
            anchored = [(anchor, turn ^ pivot * _odd(turn, parity[index])) for anchor, turn in anchored]
            anchored.append((index, pivot))
    return [
        Reflection(
            tuple(latent for latent in latents if bit[latent] & turn),
            tuple(index for index, row in enumerate(spec.rows) if row.free and _odd(turn, parity[index])),
            anchor,
        )
        for anchor, turn in anchored
    ]


def with_sign_bounds(spec: Spec) -> Spec:
    """Bound an anchor where the priors are not symmetric, since turning draws would then change the posterior.

    Nor is an inequality such as `a > b`, which the factor would otherwise escape by turning.
    """
    bounds = {}
    unordered = replace(spec, inequalities=tuple(filter(_sets_sign, spec.inequalities)))
    turns = reflections(unordered)
    open_rows = {turn.rows for turn in (reflections(spec) if spec.inequalities else turns)}
    for reflection in turns:
        if reflection.rows not in open_rows or not all(_symmetric(spec.rows[index]) for index in reflection.rows):
            anchor = spec.rows[reflection.anchor]
            bounds[anchor.parameter] = {"upper": 0.0} if _prior_centre(anchor) < 0 else {"lower": 0.0}
    rows = (
        replace(row, lower=bound.get("lower", row.lower), upper=bound.get("upper", row.upper))
        if (bound := bounds.get(row.parameter))
        else row
        for row in spec.rows
    )
    return replace(spec, rows=tuple(rows)) if bounds else spec


def orientation(spec: Spec, turns: list[Reflection], values: Floats, reference: Floats) -> list[Floats]:
    """For each reflection, -1 for the draws that must turn and 1 for the rest.

    A draw is compared with `reference` on all the factor's loadings, so that a weak first loading keeps its
    whole posterior, negative part included.
    """
    times_turned = np.bincount([index for turn in turns for index in turn.rows], minlength=len(spec.rows))
    signs = []
    for turn in turns:
        rows = [i for i in turn.rows if times_turned[i] == 1 and spec.rows[i].op == spec.rows[turn.anchor].op]
        spread = np.abs(values[..., rows]).reshape(-1, len(rows)).var(axis=0)
        agreement = values[..., rows] @ (reference[rows] / np.where(spread > 0, spread, 1.0))
        signs.append(np.where((agreement < 0) != (reference[turn.anchor] < 0), -1.0, 1.0))
    return signs


def turned(values: Floats, turns: Iterable[Reflection], signs: Iterable[Floats | float]) -> Floats:
    values = values.copy()
    for turn, sign in zip(turns, signs, strict=True):
        values[..., turn.rows] *= np.asarray(sign)[..., None]
    return values


def _signed(spec: Spec, row: Row) -> list[Node]:
    if row.is_coefficient:
        random = [Node(row.random, BETWEEN)] if row.random else []
        return [row.outcome, *(spec.node(name, row.level) for name in row.predictors), *random]
    return [row.outcome, Node(row.rhs, row.level)] if row.op == "~~" else [row.outcome]


def _conditions(spec: Spec, parity: list[int], heed_bounds: bool) -> Iterable[int]:
    """Sets of latents of which an even number must turn."""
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


def _odd(turn: int, latents: int) -> int:
    return (turn & latents).bit_count() % 2


def _eliminate(turns: list[int], latents: int) -> tuple[int, list[int]]:
    """One turn that is odd on `latents` (0 if none is), and a basis of those that are even."""
    pivot = next((turn for turn in turns if _odd(turn, latents)), 0)
    return pivot, [turn ^ pivot * _odd(turn, latents) for turn in turns if turn != pivot]


def _prior_centre(row: Row) -> float:
    prior = row.prior
    if prior is None or prior.family in JOINT:
        return 0.0
    if prior.family == "beta":
        return prior.arguments[0] - prior.arguments[1]
    return prior.arguments[-2] if prior.family in SYMMETRIC else sum(prior_range(row))


def _symmetric(row: Row) -> bool:
    return row.lower == -row.upper and _prior_centre(row) == 0
