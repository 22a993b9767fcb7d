"""The rough mean and SD of every variable, which put priors and starts on the scale of the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log, prod

import numpy as np

from semstan.analysis.starts.scales import predictor_scales, row_units, variable_scales
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import values_as_predictor
from semstan.ir.equations import equations
from semstan.ir.table import Node, Spec


@dataclass(frozen=True, eq=False)
class Typical:
    """`mean` and `scale` are on the scale of an outcome's link; `as_predictor` has the pair where that differs.

    `units` holds the size that each row of the table would have if its standardized value were 1.
    """

    mean: Mapping[Node, float]
    scale: Mapping[Node, float]
    as_predictor: Mapping[Node, tuple[float, float]]
    units: Floats

    def centre(self, node: Node) -> float:
        return self.as_predictor[node][0] if node in self.as_predictor else self.mean[node]

    def spread(self, node: Node) -> float:
        return self.as_predictor[node][1] if node in self.as_predictor else self.scale[node]


def typical(spec: Spec, dataset: Dataset | None, starts: Floats) -> Typical:
    scales, discrete = variable_scales(spec, dataset), predictor_scales(spec, dataset)
    seen = {} if dataset is None else dict(zip(dataset.names, map(float, dataset.sample.mean), strict=True))
    as_predictor = {
        node: (0.0 if dataset is None else float(np.nanmean(values_as_predictor(spec, dataset, node.name))), sd)
        for node, sd in discrete.items()
    }
    system, means = equations(spec), dict[Node, float]()

    def mean(node: Node) -> float:
        if node not in means:
            means[node] = 0.0  # ends a feedback loop
            means[node] = implied(node) if spec.is_latent(node) or spec.parts_above(node) else observed(node)
        return means[node]

    def implied(node: Node) -> float:
        equation = system[node]
        terms = [
            (1.0 if term.row is None else starts[term.row])
            * prod(as_predictor[f][0] if f in as_predictor else mean(f) for f in term.factors)
            for term in equation.terms
        ]
        return float(sum(terms) + (0.0 if equation.intercept is None else starts[equation.intercept]))

    def observed(node: Node) -> float:
        family, value = spec.family(node.name), seen.get(node.name, 0.0)
        if family.discrete:
            value = log(value) if family.counts and value > 0 else 0.0
        return value - sum(map(mean, spec.parts(node.name)[:-1]))

    return Typical({node: mean(node) for node in scales}, scales, as_predictor, row_units(spec, scales, discrete))
