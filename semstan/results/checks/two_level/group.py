"""One group of a random-intercept model as a regression at each level, with its saturated and independence models."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.sufficient import covariance_root
from semstan.errors import SemstanError
from semstan.ir.hidden import auxiliaries, hidden_variables
from semstan.ir.table import BETWEEN, WITHIN, Node, Spec
from semstan.numerics.batches import diagonal
from semstan.planning.structure import structure_of
from semstan.results.checks.linear import design_of, reduced_form
from semstan.results.checks.normal import Normal, basis_of, on_basis
from semstan.results.checks.two_level.likelihood import Clustered, Level, Levels

LEVELS = WITHIN, BETWEEN
SINGULAR = 1e-6  # an eigenvalue of the saturated correlations within clusters


def _written(spec: Spec) -> set[str]:
    """The observed variables whose equations are the user's, and not those of covariates."""
    return {row.outcome.name for row in spec.rows if not row.hidden and row.is_variance}.intersection(spec.outcomes)


def modelled_covariates(spec: Spec) -> list[str]:
    """The incomplete covariates of the rows, which are imputed and then conditioned on."""
    left_out = _written(spec).union(auxiliaries(spec))
    return [name for name in spec.level(WITHIN).outcomes if name not in left_out and not spec.is_split(name)]


def why_not_intercepts(spec: Spec) -> str | None:
    """What keeps the outcomes from having one covariance matrix at each level, given the covariates."""
    for row in (row for row in spec.rows if row.random):
        return f"the random coefficient {row.random}"
    given = modelled_covariates(spec)
    for name in (name for name in spec.outcomes if given and spec.is_split(name) and name not in _written(spec)):
        return f"missing values of {given[0]} beside {name}, which is split over the levels without an equation"
    for model in (structure_of(spec, group) for group in range(spec.n_groups)):
        for factors in model.products:
            if not all(spec.is_covariate(node) or node.name in given for node in factors):
                return f"two levels and the product {':'.join(node.name for node in factors)}"
        for node in (node for node in model.system if node.is_row_level and node.name not in given):
            for parent in (one for one in model.system[node].parents if one in model.system and one.level != WITHIN):
                return f"{parent.name}, which is modelled between clusters, as a predictor within them"
    return None


class TwoLevelGroup:
    """Several datasets are stacked. Designs are on their `bases`, and split outcomes have their means between."""

    def __init__(self, spec: Spec, group: int, datasets: Sequence[Dataset]) -> None:
        model, given = structure_of(spec, group), modelled_covariates(spec)
        self.system = {node: own for node, own in model.system.items() if node.name not in given}
        parts = [dataset.take(np.flatnonzero(dataset.group == group)) for dataset in datasets]
        # Covariates come first and auxiliary variables last, so that a Cholesky factor regresses each on those before.
        roles = dict.fromkeys(_written(spec), 1) | dict.fromkeys(auxiliaries(spec), 2)
        seen = [n.name for n in model.outcomes if n in self.system and not np.isnan(parts[0].column(n.name)).all()]
        seen.sort(key=lambda name: roles.get(name, 0))
        rows = [name for name in seen if name in spec.level(WITHIN).outcomes]
        split = [name for name in rows if spec.is_split(name)]
        self.names = rows, split + [name for name in seen if name not in rows]
        self.roles = [np.array([roles.get(name, 0) for name in names]) for names in self.names]
        self.inputs = [self._inputs(spec, level) for level in LEVELS]

        columns = [
            np.concatenate([design_of(part, inputs)[part.unit_rows(level)] for part in parts])
            for level, inputs in zip(LEVELS, self.inputs, strict=True)
        ]
        self.bases = [basis_of(design) for design in columns]
        designs = [np.column_stack([own[:, 0], on_basis(own, b)]) for own, b in zip(columns, self.bases, strict=True)]
        own = [parts[0].names.index(name) for name in self.names[1][len(split) :]]
        tables = [part.columns(rows) for part in parts], [part.unit_means(BETWEEN)[:, own] for part in parts]
        starts = np.cumsum([0, *(len(table) for table in tables[1])])
        cluster = np.concatenate([part.unit(BETWEEN) + start for part, start in zip(parts, starts, strict=False)])
        within, between = zip(designs, map(np.concatenate, tables), strict=True)
        self.data = Clustered.of(within, between, cluster, np.array([rows.index(name) for name in split], np.intp))
        # A product across the levels is largely its between factor, unless the other is centred. That part is between.
        self._shared = np.zeros((designs[0].shape[1], designs[1].shape[1]))
        if any(len({node.level for node in factors}) > 1 for factors in self.inputs[0]):
            self._shared[1:] = np.linalg.lstsq(designs[1][cluster], designs[0][:, 1:])[0].T
        left = (designs[0] - designs[1][cluster] @ self._shared.T)[:, 1:]
        self._left = left.T @ left / len(left)
        self.sizes = len(cluster), int(starts[-1])
        self._where = f" in group {spec.groups[group]}" if spec.groups else ""

    def _inputs(self, spec: Spec, level: int) -> list[tuple[Node, ...]]:
        terms = (term for node, equation in self.system.items() if node.level == level for term in equation.terms)
        used = [factors for term in terms for factors, _ in term.regressors if factors[0] not in self.system]
        hidden = hidden_variables(spec)
        return list(
            dict.fromkeys([*((Node(n, level),) for n in spec.level(level).covariates if n not in hidden), *used])
        )

    def implied(self, values: Floats) -> list[Normal]:
        """Each level's regression at these draws."""
        found = []
        for level, names, inputs, basis in zip(LEVELS, self.names, self.inputs, self.bases, strict=True):
            slopes, cov = reduced_form(self.system, names, inputs, values, level)
            found.append(Normal(slopes @ basis, cov))
        found[1].slopes[:, : len(self.data.split), 0] += found[0].slopes[:, self.data.split, 0]
        found[0].slopes[:, self.data.split, 0] = 0
        return found

    def free(self, level: int, independent: bool = False) -> Level:
        """Flags for the slopes and the Cholesky factor of a level (0 or 1) that is saturated or `independent`."""
        roles = self.roles[level]
        slopes, root = np.ones((len(roles), self.bases[level].shape[1]), bool), np.tri(len(roles), dtype=bool)
        if independent:
            slopes[roles == 1, 1:] = False
            related = (roles == 2) | (roles == 2)[:, None] | ((roles == 0) & (roles == 0)[:, None])
            root &= related | np.eye(len(roles), dtype=bool)
        if level == 0:
            slopes[self.data.split, 0] = False
        return Level(slopes, root)

    @cached_property
    def _together(self) -> list[np.ndarray]:
        """At each level, the pairs that some unit has both of."""
        data = self.data
        has = np.hstack([(data.makeup @ (1.0 * data.seen))[:, data.split] > 0, data.kind_seen])
        return [seen.T @ seen for seen in (data.seen, has)]

    def count(self, level: int, independent: bool = False) -> int:
        """The parameters of such a level."""
        slopes, root = self.free(level, independent)
        return int(slopes.sum() + (root & self._together[level]).sum())

    def saturated(self, start: Levels) -> tuple[float, Levels]:
        try:
            value, levels = self.data.maximum(start, (self.free(0), self.free(1)))
            sd = np.sqrt(np.diag(start[0].cov))
            exists = np.linalg.eigvalsh(levels[0].cov / np.outer(sd, sd)).min(initial=1) > SINGULAR
        except np.linalg.LinAlgError:
            exists = False
        if not exists or self.sizes[1] < len(self.names[1]) + self.bases[1].shape[1]:
            raise SemstanError(
                f"Fit indices compare the model with a saturated one, and there are too few rows or clusters"
                f"{self._where} to estimate that. Use fit.ppp() and fit.residuals()."
            )
        return value, levels

    def residuals(self, saturated: Levels, implied: list[Normal]) -> list[Floats]:
        """Each level's for the SRMR, which here are of correlations; the covariates are among the variables."""
        observed = self._correlations([Normal(own.slopes[None], own.cov[None]) for own in saturated])
        return [one - other for one, other in zip(observed, self._correlations(implied), strict=True)]

    def _correlations(self, levels: list[Normal]) -> Iterator[Floats]:
        (within, between), shared = levels, self._shared
        moved = between.slopes.copy()
        moved[:, : len(self.data.split)] += within.slopes[:, self.data.split] @ shared
        left = covariance_root(self._left)
        for roles, basis, normal, root in zip(
            self.roles, self.bases, (within, Normal(moved, between.cov)), (left, None), strict=True
        ):
            own = Normal(normal.slopes @ np.linalg.pinv(basis), normal.cov).only(np.flatnonzero(roles < 2).tolist())
            cov = own.moments(basis if root is None else np.hstack([basis[:, :1], basis[:, 1:] @ root]))[1]
            sd = np.sqrt(diagonal(cov)).clip(1e-150)
            yield (cov / sd[:, :, None] / sd[:, None, :])[:, *np.triu_indices(cov.shape[1])]
