"""Classes of rows inside clusters. Given their cluster's effects rows are independent, and Bayes' rule gives each one's
class. That is averaged over the effects' posterior by importance sampling.

The effects are standardized. The classes share them, and differ only in what they add to them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.hidden import without_auxiliaries
from semstan.ir.table import Node, Spec
from semstan.numerics.blocks import Units, blocks
from semstan.numerics.cluster_proposals import Proposals
from semstan.numerics.equations import linear_predictor, lookup
from semstan.numerics.integrand import Integrand, Integrator
from semstan.numerics.integration import evaluate, integrate
from semstan.numerics.membership import in_class, log_sum, predictors_of_class
from semstan.numerics.regression import Regression
from semstan.planning.mixture import differs, spread_differs
from semstan.planning.structure import Structure

TOLERANCE = 1e-2  # of a row's own integral, whose error is far below this bound and averages out
MOST_ROUNDS = 15  # of adapting to one draw; a posterior with two narrow modes never gets even weights


def are_inside_clusters(spec: Spec) -> bool:
    return spec.classes > 1 and spec.class_level != spec.top_level


def obstacle(spec: Spec, dataset: Dataset) -> str | None:
    """Why these rows' probabilities can't be found, if they can't."""
    for node in predictors_of_class(spec):
        if not dataset.is_complete(node.name):
            return f'{node.name} predicts class and has missing values. Use missing="listwise", or imputed frames.'
    structure = Structure(spec)
    for node in (node for node in structure.system if not node.is_row_level):
        paths = [term.row for term in structure.system[node].terms if structure.unknown(term)]
        if spread_differs(structure, node) or any(differs(structure, row) for row in paths):
            return f"the spread of {node.name} between clusters differs by class. Make it equal across the classes."
        if structure.nonlinear([node]):
            return f"the equation of {node.name} between clusters is not linear in its normal variables."
    return None


def row_probabilities(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean over the draws (classes × rows), and how many independent points a draw had for each cluster."""
    model = without_auxiliaries(spec)
    found, points = np.zeros((spec.classes, len(dataset))), np.zeros(len(dataset.unit_rows(spec.top_level)))
    by_class = (blocks(model, in_class(spec, dataset, k), scored=len(dataset)) for k in range(spec.classes))
    for of_group in zip(*by_class, strict=True):
        classes = _with_shared_effects(of_group, dataset)
        clusters = classes[0].units
        proposals = Proposals(clusters.plan.dimensions, len(clusters), rng)
        for one in values[:, None, : len(model.rows)]:
            for rows, shares, settled, counts in _at_draw(classes, one, proposals):
                found[:, rows] += shares
                points[clusters.places[settled]] += counts
    return found / len(values), points / len(values)


class _InClass:
    """One group's clusters, with all their rows in one class."""

    def __init__(self, units: Units, dataset: Dataset) -> None:
        self.units, self.dataset, self.integrator = units, dataset, Integrator(units, TOLERANCE, moments=False)

    def given(self, regression: Regression, clusters: Ints, effects: Floats) -> tuple[Floats, Floats, Floats]:
        """At each point: the clusters' own log density, and their rows' log odds of this class and log density."""
        structure, spec = self.units.structure, self.units.structure.spec
        assert regression.scored and spec.membership
        integrand = Integrand(regression, self.integrator, np.zeros_like(clusters), clusters, clusters.shape)
        evaluation = evaluate(integrand, effects)
        rows = evaluation.rows_given(regression.scored, evaluation.value)

        def predictor(node: Node) -> Any:
            column = self.dataset.column(node.name)[rows.units.places[rows.unit]]
            return column - sum(rows.outer[part] for part in spec.parts_above(node))

        logit = linear_predictor(structure.system[spec.membership], lookup(regression.values), predictor)
        return evaluation.log_height, np.broadcast_to(logit, rows.shape), integrate(rows)[0]


def _with_shared_effects(by_class: tuple[Units, ...], dataset: Dataset) -> list[_InClass]:
    """Every effect that any class needs gets a coordinate. Without `members`, a cluster's density omits its rows'."""
    needed = dict.fromkeys(node for units in by_class for node in units.plan.explicit)
    explicit = tuple(sorted(needed, key=by_class[0].structure.latent_responses.__contains__))
    plan = replace(by_class[0].plan, explicit=explicit, quadrature=(*explicit, *by_class[0].plan.missing))
    return [_InClass(replace(units, plan=plan, members=None), dataset) for units in by_class]


def _at_draw(
    classes: list[_InClass], values: Floats, proposals: Proposals
) -> Iterator[tuple[Ints, Floats, Ints, Floats]]:
    """As clusters' weights become even enough: their rows with their probabilities, and they with their points."""
    regressions = [Regression(one.units, values, {}) for one in classes]
    rows, waiting = classes[0].units.scored, np.arange(len(classes[0].units))
    assert rows
    for remaining in reversed(range(MOST_ROUNDS)):
        effects, log_proposal = proposals.draw(waiting)
        each = [one.given(own, waiting, effects) for one, own in zip(classes, regressions, strict=True)]
        heights, logits, densities = (np.array(arrays) for arrays in zip(*each, strict=True))
        joint = logits - log_sum(logits, axis=0) + densities
        of_rows, sizes = log_sum(joint, axis=0), rows.sizes[waiting]
        of_clusters = heights[0] + np.add.reduceat(of_rows, sizes.cumsum() - sizes, axis=-1)
        weights, counts, are_even = proposals.weigh(waiting, effects, of_clusters - log_proposal)
        with np.errstate(invalid="ignore"):  # a point far out may have no density, and then has no weight
            shares = np.nansum(np.exp(joint - of_rows) * weights.repeat(sizes, axis=-1), axis=1)
        settled = are_even | (not remaining)
        places = rows.places[np.isin(np.arange(len(rows.sizes)), waiting[settled]).repeat(rows.sizes)]
        yield places, shares[:, settled.repeat(sizes)], waiting[settled], counts[settled]
        if not len(waiting := waiting[~settled]):
            return
