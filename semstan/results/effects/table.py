"""The table of effects."""

from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.inference.convergence import convergence
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node
from semstan.results.effects.conditions import Conditional, by_variable
from semstan.results.effects.products import INDIRECT, TOTAL_INDIRECT
from semstan.results.intervals import labelled, tails
from semstan.results.quantities import node_name

INDEX = "index"  # of moderated mediation
MOST_ROWS = 3000  # each has all its draws, and its R-hat

type Line = tuple[dict[str, object], Floats]


def effect_table(found: list[Conditional], at: Any, prob: float) -> pd.DataFrame:
    tails(prob)
    fit, chosen = found[0].fit, by_variable(found, "at", at, '{"w": [-1, 0, 1]}')
    lines = list(islice((line for each in found for line in _lines(each, chosen)), MOST_ROWS + 1))
    if len(lines) > MOST_ROWS:
        raise SemstanError(
            f"The table would have more than {MOST_ROWS:,} rows. Choose an outcome and a predictor, or fewer values "
            "of the moderators with at=."
        )
    keys = [key for key, _ in lines]
    draws = np.stack([np.broadcast_to(own, fit.posterior.values.shape[:-1]) for _, own in lines])
    columns = sorted(dict.fromkeys(name for key in keys for name in key), key=lambda name: name.startswith("at_"))
    table = labelled(keys, list(draws), prob, columns)
    table["p_positive"] = np.where(np.isnan(draws), np.nan, draws > 0).mean(axis=(1, 2))
    table = table.assign(**convergence(np.moveaxis(draws, 0, -1), fit.frames)._asdict())
    if "moderator" in table:
        table["moderator"] = table["moderator"].fillna("")
    scales = table.pop("scale")
    if any(each.pair.scale != each.pair.outcome.name for each in found):
        table["scale"] = scales
    table.attrs.update(prob=prob, notes=["Effects are standardized."] if found[0].standardized else [])
    return table


def _lines(each: Conditional, chosen: Mapping[Node, Any]) -> Iterator[Line]:
    """The effects, and then the index of each indirect one for each of its moderators."""
    pair, shared = each.pair, {**each.pair.key, "scale": each.pair.scale}
    varied = dict.fromkeys(each.moderators) | dict(chosen)
    effects = {effect: each.polynomial(effect, chosen) for effect in each.effects}
    for effect, polynomial in effects.items():
        yield from _at_values(each, polynomial, varied, shared | {"effect": effect.kind, "via": effect.via})
    indirect = [effect for effect in effects if effect.kind == INDIRECT]
    if len(indirect) != 1:
        indirect += [effect for effect in effects if effect.kind == TOTAL_INDIRECT]
    for effect in indirect:
        for moderator in each.columns(effects[effect]):
            if moderator in each.moderators and moderator != pair.predictor:
                for node, index in each.indices(effects[effect], moderator):
                    key = {"effect": INDEX, "via": effect.via, "moderator": node_name(each.fit.spec, node)}
                    yield from _at_values(each, index, varied, shared | key)


def _at_values(
    each: Conditional, polynomial: Polynomial, varied: Mapping[Node, Any], key: dict[str, object]
) -> Iterator[Line]:
    """A line for each combination of the values of those `varied` variables that the polynomial has."""
    columns = each.columns(polynomial)
    variables = [each.values(node) for node in varied if node in columns]
    for values in product(*(one.chosen(varied[one.node]) for one in variables)):
        point, cells = dict[Node, Floats | float](), dict(key)
        for one, value in zip(variables, values, strict=True):
            point |= one.point(value)
            cells[f"at_{node_name(each.fit.spec, one.node)}"] = one.shown(np.array([value]))[0]
        yield cells, each.held(polynomial, point).constant
