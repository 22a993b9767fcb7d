"""From the draws of an unrotated model to those of its rotated table, and back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.analysis.anchors import triangular
from semstan.arrays import Floats
from semstan.data.dataset import Clusters, Dataset
from semstan.inference.posterior import Posterior
from semstan.ir.exploratory import Exploratory
from semstan.ir.table import Node, Spec
from semstan.ir.turning import anchors_of, covariance_rows, leader, loading_rows, turned, unrotated
from semstan.numerics.alignment import aligned_turns
from semstan.numerics.moments import implied_moments

RIVALLED = 0.1  # of the draws; a rival optimum that wins in more of them is reported

type Matrices = dict[int, Floats]  # for each leading block, the M of each draw that takes its factors f to M f


def rotated_posterior(spec: Spec, datasets: Sequence[Dataset], posterior: Posterior) -> Posterior:
    """`spec` is the table that is reported, and `posterior` has the draws of its unrotated model."""
    notes: list[str] = []

    def matrices(values: Floats, draws: int) -> Matrices:
        found, centres = {}, dict[object, Floats]()
        sds = _conditional_sds(spec, datasets[0] if datasets else None, values)
        for number, block in _leaders(spec):
            units = np.stack([sds[block.group, Node(item, block.level)] for item in block.items], axis=-1)
            key = block.name, block.level, block.factors, block.items
            own = aligned_turns(block, values[:, loading_rows(spec, block)] / units[..., None], draws, centres.get(key))
            found[number] = own.turns.mT
            centres.setdefault(key, own.centre)
            if own.rivalled > RIVALLED and not posterior.prior_only:
                notes.append(_rivalry(spec, block, own.rivalled))
        return found

    return replace(_turned(spec, spec, datasets, posterior, matrices), notes=(*posterior.notes, *notes))


def unrotated_posterior(spec: Spec, datasets: Sequence[Dataset], posterior: Posterior) -> Posterior:
    """The draws as they were sampled, but for the factors' signs: each anchor's last loading is positive."""

    def matrices(values: Floats, _: int) -> Matrices:
        found = {}
        for number, block in _leaders(spec):
            root = np.linalg.cholesky(values[:, covariance_rows(spec, block)])
            turn = triangular(values[:, loading_rows(spec, block, anchors_of(block))] @ root)
            found[number] = np.linalg.inv(root @ turn)
        return found

    return _turned(spec, unrotated(spec), datasets, posterior, matrices)


def _leaders(spec: Spec) -> Iterator[tuple[int, Exploratory]]:
    return ((number, block) for number, block in enumerate(spec.exploratory) if block.follows is None)


def _turned(
    spec: Spec, table: Spec, datasets: Sequence[Dataset], posterior: Posterior, find: Callable[[Floats, int], Matrices]
) -> Posterior:
    """As values of `table`. `find` gets the draws with all other values after them, and their number."""
    warmup = posterior.warmup_draws
    parts = [posterior.values, warmup and warmup.values, posterior.mode, posterior.starts, posterior.unscaled]
    flat = [np.empty((0, len(spec.rows))) if part is None else part.reshape(-1, len(spec.rows)) for part in parts]
    ends = np.cumsum([len(part) for part in flat])
    matrices = find(stacked := np.concatenate(flat), len(flat[0]))
    stacked = turned(spec, stacked, matrices)
    for index, row in enumerate(table.rows):
        if row.value is not None:
            stacked[:, index] = row.value
    values, early, mode, starts, unscaled = (
        None if part is None else own.reshape(part.shape)
        for part, own in zip(parts, np.split(stacked, ends[:-1]), strict=True)
    )

    def latents(draws: Mapping[Node, Floats], part: slice) -> Mapping[Node, Floats]:
        return (
            _turned_latents(spec, datasets[0], draws, {key: own[part] for key, own in matrices.items()})
            if draws
            else {}
        )

    if warmup and early is not None:
        warmup = warmup._replace(values=early, latents=latents(warmup.latents, slice(ends[0], ends[1])))
    assert values is not None
    kept = latents(posterior.latents, slice(ends[0]))
    return replace(
        posterior, values=values, mode=mode, starts=starts, latents=kept, warmup_draws=warmup, unscaled=unscaled
    )


def _turned_latents(
    spec: Spec, dataset: Dataset, draws: Mapping[Node, Floats], matrices: Matrices
) -> dict[Node, Floats]:
    """Chain × draw × unit. A block of which only some factors were kept is left out, as integrated latents are."""
    found = {node: own.copy() for node, own in draws.items()}
    partial = {node for block in spec.exploratory if not draws.keys() >= set(block.nodes) for node in block.nodes}
    for number, block in enumerate(spec.exploratory):
        if partial.isdisjoint(block.nodes):
            units = dataset.group[dataset.unit_rows(block.level)] == block.group
            scores = np.stack([draws[node][..., units] for node in block.nodes], axis=-2)
            matrix = matrices[leader(spec, number)]
            scores = matrix.reshape(*scores.shape[:2], *matrix.shape[1:]) @ scores
            for place, node in enumerate(block.nodes):
                found[node][..., units] = scores[:, :, place]
    return {node: own for node, own in found.items() if node not in partial}


def _conditional_sds(spec: Spec, dataset: Dataset | None, values: Floats) -> dict[tuple[int, Node], Floats]:
    """Each variable's implied SD given the covariates, by group: what is left when their coefficients are 0."""
    if dataset is None:
        groups, index = np.arange(spec.n_groups), pd.RangeIndex(spec.n_groups)
        clusters = tuple(Clusters(groups, index) for _ in spec.cluster_levels)
        dataset = Dataset(spec.observed, np.zeros((len(groups), len(spec.observed))), groups, index, clusters)
    completed = {row.outcome for row in spec.rows if row.hidden and row.is_variance and row.free}
    given = completed | {Node(name, at) for at in spec.level_numbers for name in spec.level(at).covariates}
    effects = [
        row.is_coefficient and {spec.node(name, row.level) for name in row.predictors} <= given for row in spec.rows
    ]
    whole = implied_moments(spec, values, dataset, covariances=False)
    rest = implied_moments(spec, np.where(effects, 0.0, values), dataset, covariances=False) if any(effects) else whole
    found: dict[tuple[int, Node], Floats] = {}
    for (group, level), own in rest.items():
        # A count's noise depends on its mean, which the covariates must still set.
        variance = own.variance - own.residual_variance + whole[group, level].residual_variance
        found |= {(group, node): np.sqrt(variance[:, place].clip(1e-300)) for place, node in enumerate(own.nodes)}
    return found


def _rivalry(spec: Spec, block: Exploratory, share: float) -> str:
    where = spec.where(block.group)
    return (
        f"The {block.rotation} rotation of {', '.join(block.factors)}{where} has a rival optimum, which is the better "
        f"one in {share:.0%} of the draws. The estimates follow one optimum, and their intervals leave the other out. "
        "Fit is the same under both. Compare another rotation or a target, or try fewer factors."
    )
