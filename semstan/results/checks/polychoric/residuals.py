"""Residual polychoric correlations, thresholds and means, with their standard errors under a survey design."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from semstan.ir.table import ROW_LEVEL
from semstan.results.checks.chi_square import Frame
from semstan.results.checks.polychoric.least_squares import LeastSquares
from semstan.results.checks.polychoric.moments import Layout
from semstan.results.checks.polychoric.pooling import pooled_moments
from semstan.results.checks.sample_statistics import CORRELATIONS, MEANS, THRESHOLDS
from semstan.results.checks.statistics import standardized
from semstan.results.checks.units import own_outcomes
from semstan.results.quantities import place


def polychoric_residuals(frames: list[Frame], imputed: bool, kind: str, rng: np.random.Generator) -> pd.DataFrame:
    """Against the least squares fit, which takes out of the errors just the directions of the free parameters."""
    spec, groups = frames[0].spec, pooled_moments(frames, imputed, rng).groups
    problem = LeastSquares(spec, groups, np.concatenate([frame.values for frame in frames]))
    solution = problem.solution()
    free, residuals = solution.free, problem.residuals(solution.values)[0]
    across = problem.times_cov(free)
    sampling = np.concatenate([np.diag(group.cov) for group in groups]) / problem.errors**2
    absorbed = ((2 * across - free @ (free.T @ across)) * free).sum(axis=1)
    observed = np.concatenate([group.estimates for group in groups])
    z = standardized(residuals, absorbed, sampling, imputed=False)
    figures, rows = np.column_stack([observed, observed - residuals * problem.errors, z]), []
    for group, span in zip(groups, problem.spans, strict=True):
        where = place(spec, group.layout.group, ROW_LEVEL)
        for at, names in _named(group.layout, kind):
            rows.append({**names, **where} | dict(zip(("observed", "expected", "z"), figures[span][at], strict=True)))
    return pd.DataFrame(rows, columns=None if rows else ["lhs", "rhs", "observed", "expected", "z"])


def _named(layout: Layout, kind: str) -> Iterator[tuple[int, Mapping[str, object]]]:
    """The places of the user's statistics of one kind."""
    own = own_outcomes(layout.spec)
    for at, pair in enumerate(layout.pairs.T if kind == CORRELATIONS else (), layout.starts[-1]):
        lhs, rhs = (layout.outcomes[each] for each in pair)
        if lhs in own or rhs in own:
            yield at, {"lhs": lhs, "rhs": rhs}
    for name, start, cuts in zip(layout.outcomes, layout.starts, layout.cuts, strict=False):
        if kind == THRESHOLDS:
            yield from ((at, {"lhs": name, "op": "|", "rhs": f"t{cut + 1}"}) for at, cut in enumerate(cuts, start))
        elif kind == MEANS and name in own and not len(cuts):
            yield start, {"lhs": name, "op": "~1", "rhs": ""}
