"""Residual correlations: the pairs of variables whose association the model gets wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.ir.table import ROW_LEVEL
from semstan.results.checks.chi_square import CELLS, FEWEST, Frame, frames_of
from semstan.results.checks.draws import FEWEST_REPLICATES, draw_count, generator, require_posterior
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.sample_statistics import CORRELATIONS
from semstan.results.checks.sampling_error import correlation_variances
from semstan.results.checks.statistics import comparisons, standardized
from semstan.results.fitted import Fitted
from semstan.results.quantities import place, place_columns

DRAWS = 4000


class _Matrices(NamedTuple):
    """The correlations of one group and level. `observed` is NaN for a pair that is left out."""

    group: int
    level: int
    names: list[str]
    observed: Floats
    expected: Floats
    z: Floats


def residuals(fit: Fitted, draws: int | None, seed: int | None) -> pd.DataFrame:
    """A row for each pair, the worst first: `lhs rhs`, any `group level`, `observed expected residual z`."""
    require_posterior(fit, "a residual correlation", FEWEST_REPLICATES)
    spec, rng = fit.spec, generator(fit, seed)
    if why_not_linear(spec):
        found = list(_from_replicates(fit, draws, rng))
    else:
        frames = frames_of(fit, draws, DRAWS)
        found = [_from_moments(frames, group, rng) for group in range(spec.n_groups)]
    rows = [
        (each.names[i], each.names[j], *place(spec, each.group, each.level).values(), *(m[i, j] for m in each[3:]))
        for each in found
        for i, j in np.argwhere(np.triu(np.isfinite(each.observed), 1))
    ]
    keys, figures = ["lhs", "rhs", *place_columns(spec)], dict.fromkeys(["observed", "expected", "z"], "float")
    table = pd.DataFrame(rows, columns=[*keys, *figures]).astype(figures)
    table.insert(len(keys) + 2, "residual", table["observed"] - table["expected"])
    return table.sort_values("z", key=abs, ascending=False, ignore_index=True)


def _from_replicates(fit: Fitted, draws: int | None, rng: np.random.Generator) -> Iterator[_Matrices]:
    for each in comparisons(fit, draws, rng):
        if each.check == CORRELATIONS:
            yield _Matrices(each.group, each.level, each.names, each.in_data, each.expected, each.z(fit.frames > 1))


def _from_moments(frames: list[Frame], number: int, rng: np.random.Generator) -> _Matrices:
    """The observed correlations are the saturated model's, which values that are missing at random don't bias."""
    observed, sampling, sums = [], [], []
    count = draw_count(None, len(frames[0].dataset.names) ** 2, CELLS, FEWEST, DRAWS)
    for frame in frames:
        group, centre = frame.groups[number], frame.centres[number]
        data = group.data
        observed.append(data.implied_correlation(data.saturated(centre)[0])[0])
        sampling.append(correlation_variances(data, centre, -(-count // len(frames)), rng))
        each = (data.implied_correlation(normal) for _, normal in group.normals(frame.values))
        sums.append(
            np.sum([[part.sum(axis=0), np.square(part).sum(axis=0)] for part in each], axis=0) / len(frame.values)
        )
    implied, squares = np.stack(sums, axis=1)
    gaps = observed - implied
    absorbed = (squares - implied**2).mean(axis=0) + gaps.var(axis=0)
    mean, expected = np.mean(observed, axis=0), implied.mean(axis=0)
    z = standardized(_cautious_residual(mean, expected), absorbed, np.mean(sampling, axis=0), len(frames) > 1)
    names = group.outcomes + [":".join(node.name for node in factors) for factors in group.inputs]
    size = len(group.outcomes)
    given = np.array([place not in group.blocks.outcomes for place in range(len(names))])
    left_out = np.append(np.isin(range(size), group.blocks.auxiliaries), ~data.varying)
    mean[(given & given[:, None]) | left_out | left_out[:, None]] = np.nan
    mean[:size, :size][data.pairs == 0] = np.nan
    return _Matrices(number, ROW_LEVEL, names, mean, expected, z)


def _cautious_residual(observed: Floats, expected: Floats) -> Floats:
    """A correlation from few rows is skewed towards 0, so the residual on Fisher's scale counts where it is smaller."""
    one, other = np.arctanh(np.clip([observed, expected], -1 + 1e-12, 1 - 1e-12))
    return np.sign(one - other) * np.minimum(np.abs(observed - expected), np.abs(one - other) * (1 - expected**2))
