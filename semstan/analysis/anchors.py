"""The anchor items and starting loadings of unrotated exploratory factors, from a principal-axis solution.

Pivoting takes the items that span the factors best, so neither a weak first item nor the items' order matters.
"""

from dataclasses import replace

import numpy as np

from semstan.analysis.scales import variable_scales
from semstan.analysis.starts.moments import LevelMoments, standardized_moments
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.exploratory import Exploratory
from semstan.ir.table import Node, Spec
from semstan.ir.turning import loading_rows, unrotated

ITERATIONS = 20
MOST_COMMON = 0.85  # of an item's variance, so that no residual starts at its bound
LEAST_EIGENVALUE = 0.05  # a factor that starts at 0 would sit on a saddle


def anchored(spec: Spec, dataset: Dataset | None) -> tuple[Spec, Spec]:
    """The model with its anchors, and its unrotated model with starts. Latent items keep the default of both."""
    if dataset is None:
        return spec, unrotated(spec)
    default = unrotated(spec)
    moments = {
        (one.group, one.level): one for one in standardized_moments(default, dataset, variable_scales(default, dataset))
    }
    blocks, starts = list(spec.exploratory), dict[int | None, float]()
    for number, block in enumerate(blocks):
        if block.follows is None and all(item in spec.outcomes for item in block.items):
            # Groups take the same anchors, which keeps one program for all.
            alike = (
                one
                for one in blocks
                if (one.level, one.factors, one.items) == (block.level, block.factors, block.items)
            )
            pooled = np.mean([_correlations(moments[one.group, one.level], block) for one in alike], axis=0)
            pivots = _pivots(_principal_axes(pooled, len(block.factors)))
            blocks[number] = block = replace(block, anchors=block.anchors or tuple(block.items[at] for at in pivots))
            values = _starts(spec, block, moments[block.group, block.level])
            for index, value in zip(loading_rows(spec, block).flat, values.flat, strict=True):
                starts[spec.rows[index].parameter] = float(value)
    spec = replace(spec, exploratory=tuple(blocks))
    sampled = unrotated(spec)
    rows = (replace(row, start=starts[row.parameter]) if row.parameter in starts else row for row in sampled.rows)
    return spec, replace(sampled, rows=tuple(rows))


def triangular(anchors: Floats) -> Floats:
    """The orthogonal matrices that make the anchors' loadings lower triangular, with a positive diagonal."""
    turn, triangle = np.linalg.qr(anchors.mT)
    return turn * np.where(np.diagonal(triangle, axis1=-2, axis2=-1) < 0, -1.0, 1.0)[..., None, :]


def _correlations(moments: LevelMoments, block: Exploratory) -> Floats:
    places = [moments.place[Node(item, block.level)] for item in block.items]
    return moments.correlation[np.ix_(places, places)]


def _principal_axes(correlation: Floats, count: int) -> Floats:
    """Standardized loadings, items × factors."""
    reduced = correlation.copy()
    common = np.abs(correlation - np.eye(len(correlation))).max(axis=1)
    for _ in range(ITERATIONS):
        np.fill_diagonal(reduced, common.clip(max=MOST_COMMON))
        values, vectors = np.linalg.eigh(reduced)
        loadings = vectors[:, -count:] * np.sqrt(values[-count:].clip(LEAST_EIGENVALUE))
        common = (loadings**2).sum(axis=1)
    return loadings / np.sqrt((common / MOST_COMMON).clip(1))[:, None]


def _pivots(loadings: Floats) -> list[int]:
    """Each is the item with the most common variance that the earlier ones don't share."""
    found = []
    for _ in range(loadings.shape[1]):
        found.append(int((loadings**2).sum(axis=1).argmax()))
        row = loadings[found[-1]]
        loadings = loadings - np.outer(loadings @ row, row) / (row @ row)
    return found


def _starts(spec: Spec, block: Exploratory, moments: LevelMoments) -> Floats:
    loadings = _principal_axes(_correlations(moments, block), len(block.factors))
    loadings = loadings @ triangular(loadings[[block.items.index(item) for item in block.anchors]])
    for item, row in zip(block.items, loadings, strict=True):
        node = Node(item, block.level)
        if item in spec.categories and not spec.is_cluster_part(node):  # its residual sets its scale
            row *= spec.family(item).noise_sd / np.sqrt(1 - row @ row)
        else:
            row *= moments.sd_of(node)
    return loadings
