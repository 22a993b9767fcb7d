"""One group's thresholds, means, slopes and correlations as a vector: in the data, and as a model implies them.

These are the statistics that weighted least squares fits (Muthén, 1984). All are given the covariates.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.design_variance import Deviations
from semstan.ir.hidden import auxiliaries
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import chunks, diagonal
from semstan.planning.structure import structure_of, structures_of
from semstan.results.checks.linear import design_of, reduced_form, why_not_constant
from semstan.results.checks.normal import basis_of, on_basis
from semstan.results.checks.polychoric.margins import continuous_margin, ordinal_margin
from semstan.results.checks.polychoric.pairs import correlation

FEWEST_ROWS = 10  # that have both of a pair, for it to have a correlation
LOGISTIC_VARIANCE = 1.702**2  # of the normal distribution that is nearest to the logistic


@dataclass(frozen=True, eq=False)
class Layout:
    """The vector has each outcome's margin, and then the correlations of `pairs` (2 × pairs, places in `outcomes`).

    An item's margin is its thresholds (`cuts` says which) and slopes, over its latent response's residual SD. That of
    a continuous outcome, which has no cuts, is its mean, log SD and slopes. The slopes are on standardized orthogonal
    combinations of the `inputs`: the constant and those are `basis @` the constant and these.
    """

    spec: Spec
    group: int
    outcomes: list[str]
    cuts: list[Ints]
    inputs: list[tuple[Node, ...]]
    basis: Floats
    pairs: Ints

    @property
    def n_slopes(self) -> int:
        return self.basis.shape[1] - 1

    @cached_property
    def starts(self) -> Ints:
        """Where each margin starts, and last where the correlations do."""
        return np.cumsum([0, *((len(cuts) or 2) + self.n_slopes for cuts in self.cuts)])

    def implied(self, values: Floats) -> Floats:
        """Draws × statistics, from draws × the table's rows."""
        return self.implied_with_correlations(values)[0]

    def implied_with_correlations(self, values: Floats) -> tuple[Floats, Floats]:
        """With the whole correlation matrices, which also have the pairs that the data lack."""
        system = structure_of(self.spec, self.group).system
        slopes, cov = reduced_form(system, self.outcomes, self.inputs, values)
        slopes, margins = slopes @ self.basis, []
        for place, name in enumerate(self.outcomes):
            if not self.spec.family(name).normal_residual:
                cov[:, place, place] += (LOGISTIC_VARIANCE - 1) * values[:, system[Node(name)].variance]
        sd = np.sqrt(diagonal(cov))
        for place, (name, cuts) in enumerate(zip(self.outcomes, self.cuts, strict=True)):
            mean, rest, own = slopes[:, place, :1], slopes[:, place, 1:], sd[:, place, None]
            thresholds = values[:, np.array(system[Node(name)].thresholds, np.intp)[cuts]]
            margins += [(thresholds - mean) / own, rest / own] if len(cuts) else [mean, np.log(own), rest]
        correlations = cov / sd[:, :, None] / sd[:, None, :]
        return np.hstack([*margins, correlations[:, *self.pairs]]), correlations


@dataclass(frozen=True, eq=False)
class SampleMoments:
    """The estimates from a group's `n` rows, each from those that have its variables, and their sampling covariance.

    `variances` are its diagonal, but without what imputation or a survey's PSUs add. With weights, `n` is their sum.
    Under a survey design, `deviations` are those of the rows' influence.
    """

    layout: Layout
    n: float
    estimates: Floats
    cov: Floats
    variances: Floats
    deviations: Floats | None = None


def why_no_polychorics(spec: Spec) -> str | None:
    """What keeps the continuous outcomes and the latent responses from being jointly normal, given the covariates."""
    for name in (name for name in spec.families if name not in spec.owners and not spec.family(name).cumulative):
        return f"the {spec.families[name]} outcome {name}"
    if spec.multilevel:
        return "ordinal items at two levels" if spec.categories else "two levels"
    if reason := why_not_constant(spec):
        return reason
    for model in structures_of(spec):
        for factors in (factors for factors in model.products if not all(map(spec.is_covariate, factors))):
            beside = "" if any(map(spec.is_latent, factors)) or not spec.categories else " beside ordinal items"
            return f"the product {':'.join(node.name for node in factors)}{beside}"
        for node in model.linked_predictors:
            return f"the logit item {node.name} as a predictor"
    return None


def sample_moments(spec: Spec, dataset: Dataset, group: int, basis: Floats | None = None) -> SampleMoments:
    """Incomplete covariates are among the outcomes, and auxiliary variables are left out. Covariates must be complete.

    Imputed frames pass the `basis` of the first, so that their slopes mean the same.
    """
    model, rows, left_out = structure_of(spec, group), dataset.group == group, auxiliaries(spec)
    inputs = [*((Node(name),) for name in spec.level(ROW_LEVEL).covariates), *model.products]
    design = design_of(dataset, inputs)[rows]
    weights = np.ones(len(design)) if dataset.weights is None else dataset.weights[rows]
    basis = basis_of(np.sqrt(weights)[:, None] * design) if basis is None else basis
    given = on_basis(design, basis)
    columns = {node.name: dataset.column(node.name)[rows] for node in model.outcomes if node.name not in left_out}
    margins = [
        (ordinal_margin if name in spec.categories else continuous_margin)(name, column, given, weights)
        for name, column in columns.items()
        if len(np.unique(column[~np.isnan(column)])) > 1
    ]
    pairs = [
        (i, j)
        for i, j in combinations(range(len(margins)), 2)
        if (margins[i].seen & margins[j].seen).sum() >= FEWEST_ROWS
    ]
    names, cuts = [margin.name for margin in margins], [margin.cuts for margin in margins]
    layout = Layout(spec, group, names, cuts, inputs, basis, np.array(pairs, np.intp).reshape(-1, 2).T)
    first = layout.starts[-1]
    estimates, influence = np.zeros(first + len(pairs)), np.zeros((first + len(pairs), len(given)), np.float32)
    for start, end, margin in zip(layout.starts, layout.starts[1:], margins, strict=False):
        estimates[start:end], influence[start:end] = margin.estimates, margin.influence.T
    for place, (i, j) in enumerate(pairs, first):
        estimates[place], influence[place] = correlation(margins[i], margins[j], layout.n_slopes > 0)
    parts = ((some, influence[:, some].astype(float)) for some in chunks(len(given), len(estimates), 2**22))
    if dataset.design is None:
        cov = sum((part @ part.T for _, part in parts), np.zeros(()))
        return SampleMoments(layout, weights.sum(), estimates, cov, np.diag(cov))
    deviations, psu = Deviations(dataset.design), dataset.design.psu[rows]
    root = sum((deviations(part.T, psu[some]) for some, part in parts), np.zeros(()))
    variances = np.einsum("ij,ij->i", influence, influence, dtype=float)
    return SampleMoments(layout, weights.sum(), estimates, root.T @ root, variances, root)
