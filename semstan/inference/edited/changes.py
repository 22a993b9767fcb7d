"""What an edit has changed, found from the difference between the two programs' log densities.

If it is constant, the posterior is the model's. If it is the same function of the parameters for other data and other
latents, only priors have changed. Any doubt counts as a change of the likelihood.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Clusters, Dataset
from semstan.engines.interface import EngineError
from semstan.errors import SemstanError
from semstan.inference.edited.starts import nearest
from semstan.inference.edited.target import EditedTarget
from semstan.inference.orientation import mirrored
from semstan.inference.posterior import Change, Posterior
from semstan.inference.problem import Problem
from semstan.inference.target import Target

DRAWS = 12
FAR = (1.0, 3.0)  # units: priors that agree over the draws may differ away from them
TOLERANCE = 1e-10  # of the log density

type Draw = tuple[Floats, Mapping[str, Floats]]  # the table's values, and the new parameters


def with_edit_judged(problem: Problem, target: Target, posterior: Posterior, known: Change | None = None) -> Posterior:
    """With what the edit changed, and added quantities under names that the model doesn't use."""
    if known is None and not isinstance(target, EditedTarget):
        return posterior
    change = _change(target, posterior, problem.starts) if isinstance(target, EditedTarget) else known
    spec, notes = problem.spec, posterior.notes
    taken = {*(row.label for row in spec.rows), *(one.name for one in spec.definitions)}
    names = {name: f"{name}_edited" if name in taken else name for name in posterior.added}
    if posterior.tuned and (share := mirrored(problem, posterior.values).mean()):
        notes += (
            f"A factor points the other way in {share:.1%} of the draws, and an edited program's are not turned. "
            "To choose its sign, give one of its loadings a lower bound of 0 in the program.",
        )
    if warmup := posterior.warmup_draws:
        warmup = warmup._replace(added={names[name]: draws for name, draws in warmup.added.items()})
    added = {names[name]: draws for name, draws in posterior.added.items()}
    return replace(posterior, edited=str(change), added=added, warmup_draws=warmup, notes=notes)


def _change(target: EditedTarget, posterior: Posterior, starts: Floats) -> Change:
    rng = np.random.default_rng(0)
    places = list(zip(*(rng.integers(length, size=DRAWS) for length in posterior.values.shape[:2]), strict=True))
    new = [name for name in posterior.added if name in target.engine.parameters and name not in target.latents]
    draws = [(posterior.values[place], {name: posterior.added[name][place] for name in new}) for place in places]
    with suppress(EngineError, SemstanError, KeyError, np.linalg.LinAlgError), np.errstate(all="ignore"):
        points = list(_points(target, draws, rng))
        densities = _densities(target, points)
        if _is_constant(densities) and _is_same_everywhere(target, points, rng):
            return Change.QUANTITIES
        other = _with_other_data(target, starts)
        again = _densities(other, list(_points(other, draws, rng)))
        if _is_constant(densities + again[:, ::-1]):
            return Change.PRIORS
    return Change.LIKELIHOOD


def _points(target: EditedTarget, draws: Sequence[Draw], rng: np.random.Generator) -> Iterator[Floats]:
    """The draws' parameters, with latents at random."""
    for values, new in draws:
        centre = target.point(values)
        spread = target.point(values, latent_offset=1.0) - centre
        yield nearest(target.engine, new, centre + spread * rng.uniform(-1, 1, len(spread)))


def _densities(target: EditedTarget, points: list[Floats]) -> Floats:
    """Point × (edited, original). NaN for a point beyond the original's bounds."""
    found = np.full((len(points), 2), np.nan)
    for row, point in zip(found, points, strict=True):
        with suppress(EngineError):
            same = target.original.engine.unconstrain(target.engine.constrain(point))
            # The estimates must mean what the original program would make of them.
            if np.allclose(target.values(point), target.original.values(same), atol=0, equal_nan=True):
                row[:] = target.density(point[None])[0], target.original.density(same[None])[0]
    return found


def _is_constant(densities: Floats) -> bool:
    """Whether two columns differ by a constant."""
    if not np.isfinite(densities).all():
        return False
    gaps, sizes = densities[:, 0] - densities[:, 1], np.abs(densities).sum(axis=1)
    least = np.argmin(sizes)
    return bool((np.abs(gaps - gaps[least]) <= TOLERANCE * (sizes + 100)).all())


def _is_same_everywhere(target: EditedTarget, points: list[Floats], rng: np.random.Generator) -> bool:
    if target.engine.parameters != target.original.engine.parameters:
        return False
    units = np.r_[target.units, np.zeros(target.engine.dimension - len(target.units))]
    far = [point + reach * units * rng.standard_normal(len(units)) for point in points for reach in FAR]
    densities = _densities(target, [*points, *far])
    return _is_constant(densities[np.isfinite(densities[:, 1])])


def _with_other_data(target: EditedTarget, starts: Floats) -> EditedTarget:
    assert target.dataset is not None
    dataset, program = _twice_and_backwards(target.dataset), target.program
    original = Target(program, dataset, target.typical, program.likelihood.adaptation(starts, dataset), target.nodes)
    return EditedTarget(original, target.code, starts, target.more_data)


def _twice_and_backwards(dataset: Dataset) -> Dataset:
    """Each row and each cluster twice, and in another place, so that an edit that concerns only the first shows."""
    rows = np.tile(np.arange(len(dataset))[::-1], 2)
    second = np.arange(len(rows)) >= len(dataset)
    clusters = tuple(
        Clusters(
            len(one.ids) * (1 + second) - 1 - one.of_row[rows],
            one.ids.append(one.ids),
            None if one.weights is None else np.tile(one.weights[::-1], 2),
        )
        for one in dataset.clusters
    )
    return replace(dataset.take(rows), clusters=clusters)
