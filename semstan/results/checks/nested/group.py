"""One group of a random-intercept model as a regression at each level, with its saturated and independence models."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise, zip_longest

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.sufficient import covariance_root
from semstan.errors import SemstanError
from semstan.ir.hidden import auxiliaries, hidden_variables
from semstan.ir.table import WITHIN, Node, Spec
from semstan.numerics.batches import diagonal
from semstan.planning.structure import structure_of, structures_of
from semstan.results.checks.linear import design_of, reduced_form
from semstan.results.checks.nested.likelihood import Clustered, Level, Levels
from semstan.results.checks.normal import Normal, basis_of, on_basis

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
    if spec.is_crossed:
        return "crossed levels"
    for parts in (parts for parts in map(spec.parts, spec.outcomes) if parts[-1].level - parts[0].level >= len(parts)):
        return f"{parts[0].name}, which skips a level"
    given, hidden, deep = modelled_covariates(spec), hidden_variables(spec), len(spec.levels) > 2
    for name in (name for name in spec.outcomes if given and spec.is_split(name) and name not in _written(spec)):
        return f"missing values of {given[0]} beside {name}, which is split over the levels without an equation"
    for model in structures_of(spec):
        for factors in model.products:
            is_known = all(spec.is_covariate(node) or node.name in given for node in factors)
            if not is_known or (deep and len({node.level for node in factors}) > 1):
                levels = "more than two levels" if deep else "two levels"
                return f"{levels} and the product {':'.join(node.name for node in factors)}"
        for node in (node for node in model.system if node.name not in given):
            for parent in (
                one for one in model.system[node].parents if one in model.system and one.level != node.level
            ):
                if parent.name in hidden:
                    return f"missing values of {node.name}, a covariate of the {spec.level_name(node.level)} level"
                return f"{parent.name}, which is modelled between clusters, as a predictor within them"
    return None


class NestedGroup:
    """Several datasets are stacked. Designs are on their `bases`, and a split outcome has its mean at its top."""

    def __init__(self, spec: Spec, group: int, datasets: Sequence[Dataset]) -> None:
        model, given = structure_of(spec, group), modelled_covariates(spec)
        self.system = {node: own for node, own in model.system.items() if node.name not in given}
        parts = [dataset.in_group(group) for dataset in datasets]
        # Covariates come first and auxiliary variables last, so that a Cholesky factor regresses each on those before.
        roles = dict.fromkeys(_written(spec), 1) | dict.fromkeys(auxiliaries(spec), 2)
        seen = [n.name for n in model.outcomes if n in self.system and not np.isnan(parts[0].column(n.name)).all()]
        seen.sort(key=lambda name: roles.get(name, 0))
        self.levels, self.names, splits = spec.level_numbers, list[list[str]](), list[Ints]()
        observed = [[name for name in seen if spec.node(name).level == level] for level in self.levels]
        for level, own in zip(self.levels, observed, strict=True):
            below = self.names[-1] if self.names else []
            splits.append(np.flatnonzero([name in spec.level(level).outcomes for name in below]))
            self.names.append([below[place] for place in splits[-1]] + own)
        self.roles = [np.array([roles.get(name, 0) for name in names]) for names in self.names]
        self.inputs = [self._inputs(spec, level) for level in self.levels]

        columns = [
            np.concatenate([design_of(part, inputs)[part.unit_rows(level)] for part in parts])
            for level, inputs in zip(self.levels, self.inputs, strict=True)
        ]
        self.bases = [basis_of(design) for design in columns]
        designs = [np.column_stack([own[:, 0], on_basis(own, b)]) for own, b in zip(columns, self.bases, strict=True)]
        tables = [
            np.concatenate([part.columns(own)[part.unit_rows(level)] for part in parts])
            for level, own in zip(self.levels, observed, strict=True)
        ]
        owners = [_owners(parts, level) for level in spec.cluster_levels]
        self.data, cluster = Clustered.of(list(zip(designs, tables, strict=True)), owners, splits[1:]), owners[0]
        # A product across the levels is largely its between factor, unless the other is centred. That part is between.
        self._shared = np.zeros((designs[0].shape[1], designs[1].shape[1]))
        if any(len({node.level for node in factors}) > 1 for factors in self.inputs[0]):
            self._shared[1:] = np.linalg.lstsq(designs[1][cluster], designs[0][:, 1:])[0].T
        left = (designs[0] - designs[1][cluster] @ self._shared.T)[:, 1:]
        self._left = left.T @ left / len(left)
        self.sizes = [len(design) for design in designs]
        self._where = spec.where(group)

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
        for level, names, inputs, basis in zip(self.levels, self.names, self.inputs, self.bases, strict=True):
            slopes, cov = reduced_form(self.system, names, inputs, values, level)
            found.append(Normal(slopes @ basis, cov))
        for (lower, upper), tier in zip(pairwise(found), self.data.tiers, strict=True):
            upper.slopes[:, : len(tier.split), 0] += lower.slopes[:, tier.split, 0]
            lower.slopes[:, tier.split, 0] = 0
        return found

    def free(self, level: int, independent: bool = False) -> Level:
        """Flags for the slopes and the Cholesky factor of a level (from 0) that is saturated or `independent`."""
        roles = self.roles[level]
        slopes, root = np.ones((len(roles), self.bases[level].shape[1]), bool), np.tri(len(roles), dtype=bool)
        if independent:
            slopes[roles == 1, 1:] = False
            related = (roles == 2) | (roles == 2)[:, None] | ((roles == 0) & (roles == 0)[:, None])
            root &= related | np.eye(len(roles), dtype=bool)
        if level < len(self.data.tiers):
            slopes[self.data.tiers[level].split, 0] = False
        return Level(slopes, root)

    @cached_property
    def _together(self) -> list[np.ndarray]:
        """At each level, the pairs that some unit has both of."""
        has = [self.data.seen]
        for tier in self.data.tiers:
            has.append(np.hstack([(tier.makeup @ (1.0 * has[-1]))[:, tier.split] > 0, tier.kind_seen]))
        return [seen.T @ seen for seen in has]

    def count(self, level: int, independent: bool = False) -> int:
        """The parameters of such a level."""
        slopes, root = self.free(level, independent)
        return int(slopes.sum() + (root & self._together[level]).sum())

    def saturated(self, start: Levels) -> tuple[float, Levels]:
        try:
            value, levels = self.data.maximum(start, list(map(self.free, range(len(start)))))
            sd = np.sqrt(np.diag(start[0].cov))
            exists = np.linalg.eigvalsh(levels[0].cov / np.outer(sd, sd)).min(initial=1) > SINGULAR
        except np.linalg.LinAlgError:
            exists = False
        each = zip(self.sizes, self.names, self.bases, strict=True)
        if not exists or any(size < len(names) + basis.shape[1] for size, names, basis in each):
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
        (within, between, *above), split = levels, self.data.tiers[0].split
        moved = between.slopes.copy()
        moved[:, : len(split)] += within.slopes[:, split] @ self._shared
        normals = within, Normal(moved, between.cov), *above
        for roles, basis, normal, root in zip_longest(self.roles, self.bases, normals, [covariance_root(self._left)]):
            own = Normal(normal.slopes @ np.linalg.pinv(basis), normal.cov).only(np.flatnonzero(roles < 2).tolist())
            cov = own.moments(basis if root is None else np.hstack([basis[:, :1], basis[:, 1:] @ root]))[1]
            sd = np.sqrt(diagonal(cov)).clip(1e-150)
            yield (cov / sd[:, :, None] / sd[:, None, :])[:, *np.triu_indices(cov.shape[1])]


def _owners(parts: Sequence[Dataset], level: int) -> Ints:
    """For each unit of the level below, in one dataset after another, its unit at this level."""
    starts = np.cumsum([0, *(len(part.unit_ids(level)) for part in parts)])
    return np.concatenate(
        [part.unit(level)[part.unit_rows(level - 1)] + k for part, k in zip(parts, starts, strict=False)]
    )
