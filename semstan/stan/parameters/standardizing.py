"""Tuning: ordinal items' loadings and thresholds are sampled on the scale of a standardized latent response.

The data determine an item's standardized loading and thresholds. If it may be almost free of error, the raw ones can
all grow together, along a long curved ridge. So a loading is sampled as Fisher's z of its standardized value, a
factor's SD as that of its marker, and thresholds over the SD of their latent response. The gaps between thresholds
are about gamma distributed, so their cube roots are nearly normal, even for a rare category.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from semstan.analysis.scales import RESPONSE_TO_NOISE
from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.stan.code import Code
from semstan.stan.expressions import Name, joined
from semstan.stan.parameters.ordinal_items import Key, Loading
from semstan.stan.parameters.softplus import inverse_softplus
from semstan.stan.parameters.vectors import Parameters, Vector
from semstan.stan.templates import render

SHARPNESS = 6  # of the softplus that keeps a marker's z and a gap's cube root positive: it is linear above 1 / 6
LEAST_SD = 0.07  # of a factor's typical SD. Below it the data say little of the loadings, which then don't follow it
GAP_UNIT = 0.125  # the gap whose cube root is 1, so that this varies about as much as the other coordinates


class Standardizing:
    """`results` names each standardized vector as this step leaves it."""

    def __init__(self, parameters: Parameters, results: Mapping[Vector, Name]) -> None:
        self.items, self.results = parameters.items, results
        self.markers, self.loadings = (next((v for v in results if v.symbol == s), None) for s in ("sigma", "lambda"))
        self.thresholds = [vector for vector in results if vector.symbol == "tau"]

    def source(self, vector: Vector) -> Name:
        return joined(vector.name, "_standardized")

    def code(self) -> Code:
        return render(
            "parameters/standardizing",
            markers=self.markers,
            loadings=self.loadings,
            thresholds=[(vector, len(self._behind(vector))) for vector in self.thresholds],
            results=self.results,
            sharpness=SHARPNESS,
        )

    def data(self, sds: Mapping[Node, float]) -> dict[str, Any]:
        return {f"{v.name}_{key}": value for v in self.results for key, value in self._constants(v, sds).items()}

    def sampled(self, values: Mapping[Vector, Floats], sds: Mapping[Node, float]) -> dict[Name, Floats]:
        """The step backwards, from each vector's values under its name in `results`."""
        factor_sds, loadings = (np.r_[1.0, values[one] if one else []] for one in (self.markers, self.loadings))
        found = {}
        for vector, value in values.items():
            own = self._constants(vector, sds)
            if vector is self.markers:
                value = _before_softplus(np.arcsinh(value / own["unit"]))
            elif vector is self.loadings:
                value = np.arcsinh(value * np.hypot(own["weight"] * factor_sds[own["sd"] - 1], own["least"]))
            else:
                slopes = own["weight"] * loadings[own["loading"] - 1] * factor_sds[own["sd"] - 1]
                value = value / np.sqrt(1 + np.square(slopes).sum(axis=0))
                if vector.ordered:
                    gaps = np.diff(value.reshape(-1, vector.ordered)).ravel()
                    value[own["gaps"] - 1] = _before_softplus(np.cbrt(gaps / GAP_UNIT))
            found[self.source(vector)] = value
        return found

    def _constants(self, vector: Vector, sds: Mapping[Node, float]) -> dict[str, Any]:
        if vector is self.markers:
            return {"unit": np.array([self.items.markers[parameter] for parameter in vector.parameters])}
        if vector is self.loadings:
            own = [self.items.loadings[parameter] for parameter in vector.parameters]
            least = [LEAST_SD * sds[one.factor] / one.noise if isinstance(one.sd, int) else 0 for one in own]
            return self._slopes([own], sds, 0) | {"least": np.array(least)}
        return self._slopes(self._behind(vector), sds, slice(None)) | _gaps(vector)

    def _behind(self, vector: Vector) -> list[list[Loading | None]]:
        """The first loading of each threshold's item, then any second ones, and so on."""
        own = [self.items.thresholds.get(parameter, []) for parameter in vector.parameters]
        return [[one[k] if k < len(one) else None for one in own] for k in range(max(map(len, own)))]

    def _slopes(
        self, table: Sequence[Sequence[Loading | None]], sds: Mapping[Node, float], rows: int | slice
    ) -> dict[str, Any]:
        """Each loading times its factor's SD over the noise's, as a `weight` and the places of what is free in it."""
        loading_at, sd_at = (_places(vector) for vector in (self.loadings, self.markers))
        shape = len(table), max(map(len, table), default=1)
        weight, loading, sd = np.zeros(shape), np.ones(shape, dtype=int), np.ones(shape, dtype=int)
        for at in np.ndindex(shape):
            if one := table[at[0]][at[1]]:
                spread = sds[one.factor] / RESPONSE_TO_NOISE if one.sd is None else _fixed(one.sd)
                weight[at] = _fixed(one.value) * spread / one.noise
                loading[at], sd[at] = loading_at.get(one.value, 1), sd_at.get(one.sd, 1)
        return {"weight": weight[rows], "loading": loading[rows], "sd": sd[rows]}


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
