"""Standardized moments: the data's means, SDs and correlations on the scales of the model's equations."""

from itertools import product
from statistics import NormalDist

import numpy as np

from semstan.analysis.scales import Scales
from semstan.analysis.starts.levels import LEAST_SD, SampleMoments, moments_by_level
from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.logits import stand_in, with_stand_ins
from semstan.data.rows import values_as_predictor
from semstan.data.sample import Sample, positive_definite, weights_of
from semstan.ir.dynamics import residual_latents
from semstan.ir.equations import Equations, all_equations
from semstan.ir.table import ROW_LEVEL, Node, Spec

BORROWED_ROWS = 10  # the weight of the pooled correlations in a group's own
NORMAL = NormalDist()


class LevelMoments:
    """One level of one group. Latents start out uncorrelated, with their typical SD, and are then filled in.

    A latent's `sd` is negative if the model has it the other way round. `mean` holds the observed variables, on the
    scale of their link; an ordinal one has `cuts` instead, its thresholds in SDs from its mean. `as_predictor` has the
    mean and SD of those that predict by their observed value.
    """

    def __init__(self, spec: Spec, group: int, level: int, system: Equations, scales: Scales) -> None:
        self.spec, self.group, self.level, self.system, own = spec, group, level, system, spec.level(level)
        self.observed = [Node(name, level) for name in own.outcomes + own.covariates]
        nodes = [*self.observed, *(Node(name, level) for name in own.latents)]
        self.place = {node: index for index, node in enumerate(nodes)}
        self.correlation, self.sd = np.eye(len(nodes)), np.array([scales[node] for node in nodes])
        ordinal = {node: len(spec.categories[node.name]) for node in self.observed if spec.family(node.name).ordinal}
        self.cuts = {node: _cuts(np.ones(count)) for node, count in ordinal.items()}
        self.mean = {node: 0.0 for node in self.observed if node not in ordinal}
        self.as_predictor: dict[Node, tuple[float, float]] = {}
        # For each modelled variable, the rows and predictors of its terms that are one variable of this level.
        self.paths: dict[Node, list[tuple[int, Node]]] = {node: [] for node in system if node.level == level}
        self.scales, self.residuals = (
            scales,
            residual_latents(spec, group) if spec.has_lags and level == ROW_LEVEL else {},
        )
        self.unlagged: dict[int, int] = {}  # the place of each lagged predictor, and that of its variable

    def sd_of(self, node: Node) -> float:
        return self.sd[self.place[node]]

    def standardized(self, value: float, parent: Node, node: Node) -> float:
        """A coefficient in SDs of its outcome for an SD of its predictor."""
        return value * self.predictor_sd(parent) / self.sd_of(node)

    def standardized_paths(self, values: Floats) -> Floats:
        paths = np.zeros_like(self.correlation)
        for node, own in self.paths.items():
            for row, parent in own:
                paths[self.place[node], self.place[parent]] += self.standardized(values[row], parent, node)
        return paths

    def predictor_sd(self, node: Node) -> float:
        return self.as_predictor[node][1] if node in self.as_predictor else self.sd_of(node)

    def regression(self, parents: list[int], target: Floats) -> Floats:
        """Standardized weights. Correlations of latents are estimates, and need not fit together."""
        if len(parents) == 1:
            return target
        values, vectors = np.linalg.eigh(self.correlation[np.ix_(parents, parents)])
        floor = 1e-8 if max(parents) < len(self.observed) else 0.1
        return vectors @ (target @ vectors / values.clip(floor))

    def explained(self, node: Node) -> float:
        """The share of a variable's variance that its predictors account for, kept clear of 1."""
        parents = [self.place[parent] for _, parent in self.paths[node]]
        target = self.correlation[self.place[node], parents]
        return min(float(self.regression(parents, target) @ target), 0.85) if parents else 0.0


def standardized_moments(spec: Spec, dataset: Dataset | None, scales: Scales) -> list[LevelMoments]:
    """Group by group, the innermost level first."""
    systems = all_equations(spec)
    places = product(range(spec.n_groups), spec.level_numbers)
    found = {(group, level): LevelMoments(spec, group, level, systems[group], scales) for group, level in places}
    for index, row in enumerate(spec.rows):
        moments = found[row.group, row.level]
        is_path = row.is_coefficient and not row.is_zero and len(row.predictors) == 1 and not (row.knots or row.lags)
        if is_path and (parent := Node(row.predictors[0], row.level)) in moments.place:
            moments.paths[row.outcome].append((index, parent))
    if dataset is not None:
        linear = with_stand_ins(spec, dataset, [*spec.outcome_logits, *spec.owners])
        samples = [moments_by_level(spec, linear, group) for group in range(spec.n_groups)]
        for level in spec.level_numbers:
            own = [moments for moments in found.values() if moments.level == level]
            _fill_from_data(spec, dataset, linear, own, [each[level - 1] for each in samples])
    return list(found.values())


def _fill_from_data(
    spec: Spec, observed: Dataset, dataset: Dataset, own: list[LevelMoments], samples: list[SampleMoments]
) -> None:
    """`dataset` has stand-ins for the outcomes with logits. The lists have an entry for each group."""
    nodes = own[0].observed
    is_additive = [stand_in(spec, node.name, observed.column)[0].additive for node in nodes]
    columns = [dataset.names.index(node.name) for node in nodes]
    block = np.ix_(columns, columns)
    correlations = _shrunk_to_pooled(spec, [each[0][block] for each in samples], [each[2][block] for each in samples])
    for moments, (_, sd, _), correlation in zip(own, samples, correlations, strict=True):
        sample = dataset.sample.groups[moments.group]
        attenuation = np.ones(len(nodes))
        for index, (node, column) in enumerate(zip(nodes, columns, strict=True)):
            known = sample if sample.counts[column] else dataset.sample
            moments.mean[node] = known.mean[column]
            if spec.family(node.name).discrete_predictor and not spec.is_cluster_part(node):
                rows = observed.group == moments.group if sample.counts[column] else slice(None)
                values = values_as_predictor(spec, observed, node.name)[rows]
                seen = Sample.of((), values[:, None], None, weights_of(observed.weights, rows))
                moments.as_predictor[node] = float(seen.mean[0]), float(seen.sd[0]) or 1.0
            if not is_additive[index]:
                attenuation[index] = _through_link(spec, dataset, moments, node, known, sd[column])
            elif sd[column] > 0:
                moments.sd[index] = sd[column]
        if (attenuation < 1).any():
            correlation = correlation / np.outer(attenuation, attenuation)
            np.fill_diagonal(correlation, 1.0)
        # Pairwise and between-level correlations need not fit together, and regressions on them would be huge.
        if (attenuation < 1).any() or np.linalg.eigvalsh(correlation).min(initial=0) < -1e-9:
            correlation = positive_definite(correlation, 0.05)
        moments.correlation[: len(nodes), : len(nodes)] = correlation


def _shrunk_to_pooled(spec: Spec, correlations: list[Floats], counts: list[Floats]) -> list[Floats]:
    """Shrink small groups towards the rest. Groups that share loadings must agree on signs, and so are pooled."""
    if len(correlations) == 1:
        return correlations
    pooled = np.sum(np.multiply(correlations, counts), axis=0) / np.sum(counts, axis=0).clip(1)
    np.fill_diagonal(pooled, 1.0)
    ends = ((spec.rows[rows[0]], spec.rows[rows[-1]]) for rows in spec.holders.values())
    if any(first.op == "=~" and first.group != last.group for first, last in ends):
        return [pooled] * len(correlations)
    pairs = zip(correlations, counts, strict=True)
    return [(count * own + BORROWED_ROWS * pooled) / (count + BORROWED_ROWS) for own, count in pairs]


def _through_link(spec: Spec, dataset: Dataset, moments: LevelMoments, node: Node, sample: Sample, sd: float) -> float:
    """Put an outcome on the scale of its link, and return the factor by which it weakens correlations."""
    column, index = dataset.names.index(node.name), moments.place[node]
    rows = slice(None) if sample is dataset.sample else dataset.group == moments.group
    total_sd = sample.sd[column] or dataset.sample.sd[column] or 1.0
    share = max(sd / total_sd, LEAST_SD)  # of the total SD, at this level
    is_part, family, attenuation = spec.is_cluster_part(node), spec.family(node.name), 1.0
    if family.ordinal:
        codes = np.nan_to_num(dataset.column(node.name)[rows]).astype(np.intp)
        counts = np.bincount(codes, weights_of(dataset.weights, rows), len(spec.categories[node.name]) + 1)
        cuts = moments.cuts[node] = _cuts(counts[1:])
        del moments.mean[node]
        attenuation = sum(map(NORMAL.pdf, cuts)) / total_sd
        moments.sd[index] *= share if is_part else 1.0
    elif node.name in spec.owners:
        marked = float(np.clip(sample.mean[column], 0.5 / sample.n, 1 - 0.5 / sample.n))
        moments.mean[node], moments.sd[index] = np.log(marked / (1 - marked)), share * family.noise_sd
        attenuation = NORMAL.pdf(NORMAL.inv_cdf(marked)) / total_sd
    elif linear := family.linear_moments(dataset.column(node.name)[rows]):
        moments.mean[node], moments.sd[index], attenuation = linear[0], share * linear[1], linear[2]
    elif family.counts:
        mean = max(sample.mean[column], 0.5 / sample.n)
        log_sd = np.sqrt(np.log1p((total_sd / mean) ** 2))
        moments.mean[node], moments.sd[index], attenuation = np.log(mean), share * log_sd, log_sd * mean / total_sd
    return 1.0 if is_part else float(np.clip(attenuation, 0.5, 1.0))


def _cuts(counts: Floats | Ints) -> Floats:
    shares = np.cumsum(counts + 0.5)  # half a case keeps an empty category open
    return np.array([NORMAL.inv_cdf(share) for share in shares[:-1] / shares[-1]])
