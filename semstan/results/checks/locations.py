"""Residual means and thresholds: the variables whose level the model gets wrong."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.errors import SemstanError
from semstan.ir.classes import pooled
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.results.checks.chi_square import Frame, frames_of
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.sample_statistics import MEANS, THRESHOLDS, Key
from semstan.results.checks.statistics import comparisons, standardized
from semstan.results.checks.survey.noise import DesignNoise
from semstan.results.checks.units import own_outcomes
from semstan.results.fitted import Fitted
from semstan.results.quantities import place

DRAWS = 4000


class Locations:
    """The means of the outcomes that are not ordinal, and the normal quantiles of the items' cumulative shares."""

    def __init__(self, spec: Spec, dataset: Dataset) -> None:
        self.spec, self.columns, self.rows = spec, dataset.names, split_rows(dataset.group)
        self.names = {ROW_LEVEL: _located(spec)}
        # A cluster's own outcome is repeated over its rows, and counts once.
        self.firsts = {
            level: np.isin(np.arange(len(dataset)), dataset.unit_rows(level)) for level in spec.level_numbers
        }

    def __call__(self, table: Floats) -> dict[Key, Floats]:
        found: dict[Key, list[Floats]] = {}
        for group, rows in enumerate(self.rows):
            for name in self.names[ROW_LEVEL]:
                column = table[:, self.columns.index(name), rows[self.firsts[self.spec.node(name).level][rows]]]
                count = np.count_nonzero(~np.isnan(column[0])) or np.nan
                if name in self.spec.categories:
                    below = [np.count_nonzero(column <= k, axis=1) for k in range(1, len(self.spec.categories[name]))]
                    shares = np.clip(below, 0.5, count - 0.5) / count
                    found.setdefault((THRESHOLDS, group, ROW_LEVEL), []).extend(ndtri(shares))
                else:
                    found.setdefault((MEANS, group, ROW_LEVEL), []).append(np.nansum(column, axis=1) / count)
        return {key: np.column_stack(figures) for key, figures in found.items()}


def _located(spec: Spec) -> list[str]:
    """The outcomes and the columns of their logits, whose means are shares. A nominal outcome has only those."""
    names = (one for name in own_outcomes(spec) for one in (name, *spec.outcome_logits.get(name, ())))
    return [name for name in names if name not in spec.nominal]


def location_keys(spec: Spec, kind: str) -> list[tuple[str, str, str]]:
    own = _located(spec)
    if kind == MEANS:
        keys = [(name, "~1", "") for name in own if name not in spec.categories]
    else:
        keys = [(name, "|", f"t{k}") for name in own for k in range(1, len(spec.categories.get(name, ())))]
    if not keys:
        other = THRESHOLDS if kind == MEANS else MEANS
        which = "All" if kind == MEANS else "None"
        raise SemstanError(f'{which} of the outcomes are ordinal, so there are no residual {kind}. Use kind="{other}".')
    return keys


def location_residuals(fit: Fitted, kind: str, draws: int | None, rng: np.random.Generator) -> pd.DataFrame:
    """`lhs op rhs`, any `group`, and `observed expected z`."""
    spec, own, keys = pooled(fit.spec), own_outcomes(fit.spec), location_keys(fit.spec, kind)
    if why_not_linear(fit.spec):
        found = comparisons(fit, draws, rng, Locations)
        figures = [np.array([c.in_data, c.expected, c.z(fit.frames > 1)]) for c in found if c.check == kind]
    else:
        frames = frames_of(fit, draws, DRAWS)
        noise = DesignNoise(frames[0]) if fit.options.is_survey else None
        figures = [_from_moments(frames, group, own, noise) for group in range(spec.n_groups)]
    rows = [
        dict(zip(("lhs", "op", "rhs"), key, strict=True))
        | {name: value for name, value in place(spec, group, ROW_LEVEL).items() if name == "group"}
        | dict(zip(("observed", "expected", "z"), numbers, strict=True))
        for group, each in enumerate(figures)
        for key, numbers in zip(keys, each.T, strict=True)
    ]
    return pd.DataFrame(rows).dropna(subset="observed")


def _from_moments(frames: list[Frame], number: int, names: list[str], noise: DesignNoise | None) -> Floats:
    """The observed means are the saturated model's, which values that are missing at random don't bias."""
    observed, implied, sampling = [], [], []
    for frame in frames:
        group, centre = frame.groups[number], frame.centres[number]
        data = group.data
        average = data.design @ data.design[0] / data.n
        observed.append(data.saturated(centre)[0].slopes[0] @ average)
        implied.append(np.concatenate([normal.slopes @ average for _, normal in group.normals(frame.values)]))
        precisions, pattern = data.pattern_precisions(centre.cov[0])
        sampling.append(np.diag(np.linalg.inv(np.tensordot(np.bincount(pattern, data.weights), precisions, 1))))
    gaps = np.concatenate(np.array(observed)[:, None] - implied)
    z = standardized(gaps.mean(axis=0), gaps.var(axis=0), np.mean(sampling, axis=0), len(frames) > 1)
    if noise is not None:
        residuals, first = np.array(observed) - np.mean(implied, axis=1), frames[0].groups[number].data
        average = first.design @ first.design[0] / first.n
        z = residuals.mean(axis=0) / noise.errors(number, lambda normal: normal.slopes @ average, residuals)
    figures = pd.DataFrame([np.mean(observed, axis=0), np.mean(implied, axis=(0, 1)), z], columns=group.outcomes)
    return figures.reindex(columns=names).to_numpy()
