"""Tuning: ordinal items' loadings and thresholds are sampled on the scale of a standardized latent response.

The data determine an item's standardized loading and thresholds. If it may be almost free of error, the raw ones can
all grow together, along a long curved ridge. So a loading is sampled about as its standardized value, a
factor's SD as that of its marker, and thresholds over the SD of their latent response. The gaps between thresholds
are about gamma distributed, so their cube roots are nearly normal, even for a rare category.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from semstan.analysis.scales import RESPONSE_TO_NOISE, Typical
from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.stan.code import Code
from semstan.stan.expressions import Name, joined
from semstan.stan.parameters.bend import Bend
from semstan.stan.parameters.ordinal_items import Key, Loading
from semstan.stan.parameters.scaled_coefficients import FLOOR, ScaledCoefficients
from semstan.stan.parameters.softplus import inverse_softplus
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import Parameters, Vector
from semstan.stan.templates import macros

SHARPNESS = 6  # of the softplus that keeps a marker's loading and a gap's cube root positive: it is linear above 1 / 6
GAP_UNIT = 0.125  # the gap whose cube root is 1, so that this varies about as much as the other coordinates


class Standardizing:
    """`result` names a vector as these steps leave it, and `results` has that name for each standardized one."""

    def __init__(self, parameters: Parameters, scaled: ScaledCoefficients, result: Callable[[Vector], Name]) -> None:
        self.spec, self.items, self._scaled, self._result = parameters.spec, parameters.items, scaled, result
        self.results = {vector: result(vector) for vector in parameters.vectors if vector.standardized}
        self.markers = next((vector for vector in self.results if vector.symbol == "sigma"), None)
        self.loadings = next((vector for vector in self.results if vector.symbol == "lambda"), None)
        self.thresholds = [vector for vector in self.results if vector.symbol in ("tau", "psi")]
        self._write = macros("parameters/standardizing")

    def source(self, vector: Vector) -> Name:
        return joined(vector.name, "_standardized")

    def followed(self) -> set[int | None]:
        """The parameters that bear on several groups only through those that are standardized by them."""
        spec, items = self.spec, self.items
        behind = items.behind | {parameter: [one] for parameter, one in items.loadings.items()}
        across = (p for v in self.results for p in v.parameters if len({row.group for row in spec.rows_of(p)}) > 1)
        sds = {one.sd for parameter in across for one in behind.get(parameter, ()) if isinstance(one.sd, int)}
        return {*sds, *(spec.rows[index].parameter for sd in sds for index in self._scaled.explained.get(sd, ()))}

    def factor_sds(self) -> Step:
        """The SDs that ordinal markers set."""
        sds = self.markers
        return Step(self._write.markers(sds.name, len(sds.parameters), Bend(), SHARPNESS) if sds else Code())

    def steps(self) -> Iterator[Step]:
        """The loadings and thresholds, once all SDs are known."""
        sds, loadings = self.markers and self.markers.name, self.loadings and self.results[self.loadings]
        if self.markers and self._scaled.explained:
            sizes = len(self.markers.parameters), self._scaled.width
            yield Step(self._write.totals(sds, *sizes, self._scaled.input_vector(self._result)))
            sds = joined(self.markers.name, "_total")
        if self.loadings:
            yield Step(self._write.loadings(self.loadings.name, len(self.loadings.parameters), loadings, sds, Bend()))
        for vector in self.thresholds:
            factors = len(self._behind(vector))
            yield Step(self._write.thresholds(vector, self.results[vector], factors, loadings, sds, SHARPNESS))

    def data(self, typical: Typical) -> dict[str, Any]:
        return {f"{v.name}_{key}": value for v in self.results for key, value in self._constants(v, typical).items()}

    def sampled(self, values: Mapping[Vector, Floats], inputs: Floats, typical: Typical) -> dict[Name, Floats]:
        """The steps backwards, from each vector as they leave it, and the `inputs` of the scaled coefficients."""
        constants = {vector: self._constants(vector, typical) for vector in values}
        sds, loadings = (np.r_[1.0, values[one] if one else []] for one in (self.markers, self.loadings))
        if self.markers:
            sds[1:] = np.sqrt(sds[1:] ** 2 + constants[self.markers]["explained"] @ inputs**2)
        found = {}
        for vector, value in values.items():
            own = constants[vector]
            if vector is self.markers:
                value = _before_softplus(Bend().inverse(value / own["unit"]))
            elif vector is self.loadings:
                value = Bend().inverse(value * np.hypot(own["weight"] * sds[own["sd"] - 1], own["least"]))
            else:
                slopes = own["weight"] * loadings[own["loading"] - 1] * sds[own["sd"] - 1]
                value = value / np.sqrt(1 + np.square(slopes).sum(axis=0))
                if vector.symbol == "psi":
                    value = _before_softplus(value)
                elif vector.ordered:
                    gaps = np.diff(value.reshape(-1, vector.ordered)).ravel()
                    value[own["gaps"] - 1] = _before_softplus(np.cbrt(gaps / GAP_UNIT))
            found[self.source(vector)] = value
        return found

    def _constants(self, vector: Vector, typical: Typical) -> dict[str, Any]:
        sds, members = typical.scale, vector.parameters
        if vector is self.markers:
            shares = self._scaled.shares([self._scaled.explained.get(p, frozenset()) for p in members], typical)
            variances = np.array([[sds[self.spec.row_of(parameter).outcome] ** 2] for parameter in members])
            return {"unit": np.array([self.items.markers[p] for p in members]), "explained": variances * shares}
        if vector is self.loadings:
            own = [self.items.loadings[parameter] for parameter in members]
            least = [FLOOR * sds[one.factor] / one.noise if isinstance(one.sd, int) else 0 for one in own]
            return {key: rows[0] for key, rows in self._slopes([own], sds).items()} | {"least": np.array(least)}
        return self._slopes(self._behind(vector), sds) | _gaps(vector)

    def _behind(self, vector: Vector) -> list[list[Loading | None]]:
        """The first loading of each threshold's item, then any second ones, and so on."""
        own = [self.items.behind.get(parameter, []) for parameter in vector.parameters]
        return [[one[k] if k < len(one) else None for one in own] for k in range(max(map(len, own)))]

    def _slopes(self, table: Sequence[Sequence[Loading | None]], sds: Mapping[Node, float]) -> dict[str, Any]:
        """Each loading times its factor's SD over the noise's, as a `weight` and the places of what is free in it."""
        loading_at, sd_at = (_places(vector) for vector in (self.loadings, self.markers))
        shape = len(table), max(map(len, table), default=1)
        weight, loading, sd = np.zeros(shape), np.ones(shape, dtype=int), np.ones(shape, dtype=int)
        for at in np.ndindex(shape):
            if one := table[at[0]][at[1]]:
                spread = sds[one.factor] / RESPONSE_TO_NOISE if one.sd is None else _fixed(one.sd)
                weight[at] = _fixed(one.value) * spread / one.noise
                loading[at], sd[at] = loading_at.get(one.value, 1), sd_at.get(one.sd, 1)
        return {"weight": weight, "loading": loading, "sd": sd}


def _gaps(vector: Vector) -> dict[str, Any]:
    """An item's middle threshold is sampled itself, and each other one as its gap to the next one inwards."""
    if not vector.ordered:
        return {}
    places, middle = np.arange(len(vector.parameters)).reshape(-1, vector.ordered) + 1, vector.ordered // 2
    below = np.tri(vector.ordered, vector.ordered - 1, -1)
    return {
        "middle": np.repeat(places[:, middle], vector.ordered),
        "gaps": np.delete(places, middle, axis=1).ravel(),
        "sums": GAP_UNIT * (below - below[middle]),
    }


def _places(vector: Vector | None) -> dict[Key | None, int]:
    """In a Stan vector that has a 1 first, for what is fixed."""
    return {parameter: place for place, parameter in enumerate(vector.parameters if vector else (), 2)}


def _fixed(key: Key) -> float:
    return key[0] if isinstance(key, tuple) else 1.0


def _before_softplus(value: Floats) -> Floats:
    return inverse_softplus(SHARPNESS * value) / SHARPNESS
