"""What each class is like: the means of the outcomes in it, or the probabilities of their categories."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec
from semstan.numerics.classes import log_membership
from semstan.numerics.covariates import covariate_model
from semstan.numerics.equations import lookup, response_of
from semstan.numerics.membership import in_class
from semstan.numerics.moments import ImpliedMoments, implied_moments, summed_moments
from semstan.planning.structure import Structure, structure_of
from semstan.results.cells import as_groups
from semstan.results.checks.draws import evenly_spaced, generator, thinned
from semstan.results.checks.made_up_design import with_design
from semstan.results.checks.replicates import generated
from semstan.results.checks.units import chosen_outcomes
from semstan.results.classes.membership import FEWEST_FOR_INTERVALS, class_place, has_predictors, require_classes
from semstan.results.fitted import Fitted
from semstan.results.intervals import labelled

DRAWS = 2000
NODES = 41  # of the Gauss-Hermite rule over a linear predictor
SIMULATED_ROWS = 20_000  # for each class at each draw, which leaves an error of at most 0.004 in a probability

type Figures = dict[tuple[int, str], Floats]  # by cell and outcome: categories (or one mean) × draws

_KEPT: WeakKeyDictionary[Fitted, Figures] = WeakKeyDictionary()  # a report asks for them three times


def class_profiles(fit: Fitted, names: list[str] | None, prob: float) -> pd.DataFrame:
    """`name`, `category` (blank for a mean), any `group`, and `latent_class`, over each class's own covariates."""
    require_classes(fit, "class profiles")
    fit = with_design(fit, None, "class profiles")
    spec, chosen = fit.spec, chosen_outcomes(fit.spec, names)
    asked = [(cell, name) for name in chosen for cell in range(spec.n_groups) if (cell, name) not in spec.absent]
    found = _KEPT.setdefault(fit, {})
    new = {(cell, name): _has_formula(structure_of(spec, cell), spec.node(name)) for cell, name in asked - found.keys()}
    found |= _by_formula(fit, [pair for pair in new if new[pair]])
    found |= _by_simulation(fit, [pair for pair in new if not new[pair]])
    tables = []
    for cell, name in asked:
        shown = shown_categories(spec.categories.get(name, ()))
        keys = [{"name": name, "category": category} | class_place(spec, cell) for category in shown.values()]
        draws = found[cell, name][list(shown)] + fit.datasets[0].centres.get(name, 0.0)
        tables.append(labelled(keys, list(draws), prob, list(keys[0])).assign(order=chosen.index(name)))
    table = pd.concat(tables).rename_axis("place").sort_values(["order", "place"], kind="stable")
    return table.drop(columns="order").reset_index(drop=True)


def shown_categories(categories: Sequence[str | float]) -> dict[int, str]:
    """By their places. The second of two says it all, and a mean has a blank."""
    return dict(list(enumerate(map(as_text, categories)))[len(categories) == 2 :]) or {0: ""}


def _has_formula(model: Structure, node: Node) -> bool:
    """Whether the mean of the linear predictor is all that it takes, or else that predictor is normal."""
    spec = model.spec
    if spec.family(node.name).additive:
        return True
    if logits := model.system[node].logits:  # then all its predictors must be constant
        return not model.system[node].parents and not any(
            spec.is_split(one.node.name) for one in (model.system[node], *logits)
        )
    parts = [node, *spec.parts_above(node)]
    sources = model.upstream(parts).difference(parts)
    if spec.varying or model.system[node].distributional or not sources <= set(model.system) - set(model.linked):
        return False
    return all(len(term.factors) == 1 for each in (*parts, *sources) for term in model.system[each].terms)


def _by_formula(fit: Fitted, asked: list[tuple[int, str]]) -> Figures:
    spec, frames = fit.spec, thinned(fit, DRAWS) if asked else []
    has_covariates = any(row.op == "~" and not row.hidden and not spec.is_membership(row) for row in spec.rows)
    # Each class's covariates change with the draw too, but a model of incomplete ones is too slow to fit at each.
    if asked and has_covariates and has_predictors(spec) and not covariate_model(spec):
        frames = [(dataset, point[None]) for dataset, own in thinned(fit, FEWEST_FOR_INTERVALS) for point in own]
    cells = (as_groups(spec, *frame) for frame in frames)
    moments = [(values, implied_moments(spec, values, dataset, covariances=False)) for dataset, values in cells]
    return {
        (cell, name): np.hstack([_expected(spec, cell, spec.node(name), *each) for each in moments])
        for cell, name in asked
    }


def _expected(
    spec: Spec, cell: int, node: Node, values: Floats, implied: dict[tuple[int, int], ImpliedMoments]
) -> Floats:
    mean, variance, explained = summed_moments(spec, implied, cell, node)
    family = spec.family(node.name)
    if family.additive:
        return mean[None]
    equation, own = structure_of(spec, cell).system[node], implied[cell, node.level]
    logits = [own.mean[:, own.nodes.index(logit.node), None] for logit in equation.logits]
    response = response_of(equation, lookup(values), mean[:, None], logits)
    if family.latent_response:
        response, weights = replace(response, scale=np.sqrt(variance)[:, None]), np.ones(1)
    else:
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES if explained.max() > 1e-12 else 1)
        response = replace(response, predictor=mean[:, None] + np.sqrt(explained)[:, None] * nodes)
    figures = family.probabilities(response) if node.name in spec.categories else family.expected(response)[None]
    return figures @ weights / weights.sum()


def _by_simulation(fit: Fitted, asked: list[tuple[int, str]]) -> Figures:
    """All draws use the same random numbers, so that those don't widen the intervals."""
    spec, seed = fit.spec, int(generator(fit, None).integers(2**31))
    separate = replace(spec, classes=1)
    found: dict[tuple[int, str], list[Floats]] = {pair: [] for pair in asked}
    for dataset, values in thinned(fit, FEWEST_FOR_INTERVALS) if asked else ():
        design = _some_units(spec, dataset)
        views = [in_class(spec, design, number) for number in range(spec.classes)]
        for point in values:
            weights = np.exp(log_membership(spec, point, design))[:, design.unit(spec.class_level)]
            weights = weights if design.weights is None else weights * design.weights
            copies = np.tile(point, (-(-SIMULATED_ROWS // len(design)), 1))
            columns = [generated(separate, copies, view, np.random.default_rng(seed)) for view in views]
            for cell, name in asked:
                number, rows = spec.class_of(cell), design.group == spec.group_of(cell)
                drawn, codes = columns[number][name][:, rows], range(1, len(spec.categories.get(name, ())) + 1)
                means = [(drawn == code).mean(axis=0) for code in codes] or [drawn.mean(axis=0)]
                found[cell, name].append(np.average(means, axis=1, weights=weights[number, rows]))
    return {pair: np.transpose(draws) for pair, draws in found.items()}


def _some_units(spec: Spec, dataset: Dataset) -> Dataset:
    """Those of a large group are thinned evenly, to about as many rows as are simulated."""
    unit, kept = dataset.unit(spec.top_level), []
    for group in range(spec.n_user_groups):
        own = np.unique(unit[rows := dataset.group == group])
        kept.append(own[evenly_spaced(len(own), min(len(own), -(-len(own) * SIMULATED_ROWS // int(rows.sum()))))])
    return dataset.take(np.flatnonzero(np.isin(unit, np.concatenate(kept))))
