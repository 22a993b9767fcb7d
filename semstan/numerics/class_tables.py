"""The likelihood in each class of the common mixtures, as one matrix product.

In latent class, profile, growth and regression mixtures a row's log density is linear in features that all classes and
draws share: an indicator of each answer, and the squares and products of the normal outcomes and their predictors.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.equations import Equation
from semstan.ir.matrices import linear_system
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import diagonal
from semstan.numerics.equations import lookup, response_of
from semstan.planning.structure import Structure, structure_of

MOST_COLUMNS = 30  # with more, their products cost more than solving for each row
MOST_FEATURES = 2e7  # of all rows together, to bound the memory
IMPOSSIBLE = -1e30  # in place of the log of 0, which a matrix product would turn into NaN

type Coefficients = Callable[[Structure, Floats], Floats]  # for a class and some draws: draws × features


class ClassTables:
    """One group's features (features × rows), and what gives their coefficients."""

    def __init__(self, rows: Rows, structures: list[Structure]) -> None:
        self.places, self.structures = rows.places, structures
        features, self._coefficients = zip(*_parts(rows, structures), strict=True)
        self.features = np.concatenate(features)

    def log_densities(self, values: Floats) -> Floats:
        """Draws × classes × rows."""
        each = [np.hstack([part(structure, values) for part in self._coefficients]) for structure in self.structures]
        flat = np.stack(each, axis=1).reshape(-1, len(self.features))
        return (flat @ self.features).reshape(len(values), len(each), -1)


def class_tables(spec: Spec, dataset: Dataset) -> list[ClassTables] | None:
    """For each group that has rows; None if the model or its missing values need the general method."""
    if spec.multilevel or spec.varying or spec.categorical:
        return None
    found = []
    for group in np.unique(dataset.group).tolist():
        rows = Rows(spec, dataset, group, np.flatnonzero(dataset.group == group), dataset)
        structures = [structure_of(spec, spec.cell(group, k)) for k in range(spec.classes)]
        if not _applies(rows, structures):
            return None
        found.append(ClassTables(rows, structures))
    return found


def _applies(rows: Rows, structures: list[Structure]) -> bool:
    for one in structures:
        items = [one.system[node] for node in one.with_density]
        if one.latent_responses or one.linked_predictors or one.outcomes != structures[0].outcomes:
            return False
        if any(
            item.parents or not (one.families[item.node].cumulative or item.node.name in one.spec.nominal)
            for item in items
        ):
            return False
    normal, regressors = structures[0].normal_outcomes(), _regressors(structures)
    if not all(rows.spec.is_covariate(node) for factors in regressors for node in factors):
        return False
    if _are_independent(structures):
        return 5 * len(structures[0].outcomes) * len(rows) < MOST_FEATURES
    width = 1 + len(normal) + len(regressors)
    is_small = width <= MOST_COLUMNS and width**2 / 2 * len(rows) < MOST_FEATURES
    return is_small and not np.isnan(rows.outcomes(normal)).any()


def _normal_part(structure: Structure) -> dict[Node, Equation]:
    return {node: structure.system[node] for node in structure.normal(ROW_LEVEL)}


def _regressors(structures: list[Structure]) -> list[tuple[Node, ...]]:
    terms = ((one, node, term) for one in structures for node, own in _normal_part(one).items() for term in own.terms)
    known = (term for one, node, term in terms if not one.is_path(node, term))
    return list(dict.fromkeys(factors for term in known for factors, _ in term.regressors))


def _are_independent(structures: list[Structure]) -> bool:
    return not any(own.terms or own.covariances for one in structures for own in _normal_part(one).values())


def _parts(rows: Rows, structures: list[Structure]) -> Iterator[tuple[Floats, Coefficients]]:
    for node in structures[0].with_density:
        codes = np.arange(1.0, len(rows.spec.categories[node.name]) + 1)
        yield 1.0 * (rows.column(node.name) == codes[:, None]), partial(_item, node, codes)
    normal, regressors = structures[0].normal_outcomes(), _regressors(structures)
    for nodes in [[node] for node in normal] if _are_independent(structures) else [normal]:
        table = rows.table(regressors, nodes)
        seen = ~np.isnan(table).any(axis=1)
        centre = np.append(0.0, table[seen, 1:].sum(axis=0) / max(int(seen.sum()), 1))  # a year keeps its digits
        columns = np.where(seen, (table - centre).T, 0.0)
        first, second = np.triu_indices(len(columns))
        yield columns[first] * columns[second], partial(_normal, nodes, regressors, centre)


def _item(node: Node, codes: Floats, structure: Structure, values: Floats) -> Floats:
    equation, row = structure.system[node], lookup(values)
    intercepts = (own.intercept for own in (equation, *equation.logits))
    predictor, *logits = (np.zeros((len(values), 1)) if index is None else row(index) for index in intercepts)
    return structure.families[node].log_density(codes, response_of(equation, row, predictor, logits)).clip(IMPOSSIBLE)


def _normal(
    nodes: list[Node], regressors: list[tuple[Node, ...]], centre: Floats, structure: Structure, values: Floats
) -> Floats:
    """Of the products of a one, the centred regressors and the centred outcomes."""
    system = _normal_part(structure)
    is_alone = len(nodes) == 1 and not (system[nodes[0]].terms or system[nodes[0]].covariances)
    linear = linear_system({nodes[0]: system[nodes[0]]} if is_alone else system, values)
    places = [linear.place[node] for node in nodes]
    residual = np.zeros((len(values), len(nodes), len(centre)))
    residual[..., [1 + regressors.index(factors) for factors in linear.regressors]] = -linear.effects[:, places]
    residual[..., -len(nodes) :] = np.eye(len(nodes))
    residual[..., 0] = residual @ centre - linear.mean[:, places]
    root = np.linalg.cholesky(linear.cov_of(nodes))
    white = np.linalg.solve(root, residual)
    form = white.mT @ white
    form[:, 0, 0] += np.log(2 * np.pi * diagonal(root) ** 2).sum(axis=-1)
    first, second = np.triu_indices(len(centre))
    return form[:, first, second] * np.where(first == second, -0.5, -1.0)
