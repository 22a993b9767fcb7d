"""A published covariance matrix as data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.data.sample import correlation_of
from semstan.errors import SemstanError
from semstan.ir.table import Spec

MOST_CELLS = 500_000_000


class Moments:
    """A covariance matrix (divisor n - 1), the sample size and, if they are known, the means.

    `cov` is a frame with the variables' names as its columns, or an array with `names`. A lower triangle will do: as
    rows of growing length, as one flat list, or as a square with nothing above the diagonal. `mean` is in the same
    order, or maps names to means.
    """

    def __init__(self, cov: Any, n: int, mean: Any = None, names: Sequence[str] | None = None) -> None:
        if isinstance(cov, dict):
            cov = pd.DataFrame(cov)
        if names is None and not isinstance(cov, pd.DataFrame):
            raise SemstanError("Moments needs the variables' names: pass names=[...], or a frame with named columns.")
        if names is not None and not np.iterable(names):
            raise SemstanError(f"names takes a list of names, not {names!r}.")
        self.names = tuple(as_text(name) for name in (cov.columns if names is None else names))
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise SemstanError(f"The covariance matrix has several variables called {repeated[0]}.")
        self.cov = _checked(_square(cov, len(self.names)), self.names)
        self.n = _sample_size(n, len(self.names))
        self.mean = None if mean is None else _means(mean, self.names)

    def __repr__(self) -> str:
        return f"Moments({', '.join(self.names)}; n={self.n}{'; no means' if self.mean is None else ''})"

    def rows(self) -> pd.DataFrame:
        """Rows with exactly these moments, which is all that a linear normal model sees of any data."""
        rows = np.random.default_rng(0).standard_normal((self.n, len(self.names)))
        rows -= rows.mean(axis=0)
        rows = np.linalg.qr(rows).Q @ np.linalg.cholesky((self.n - 1) * self.cov).T
        return pd.DataFrame(rows if self.mean is None else rows + self.mean, columns=list(self.names))


def needs_rows(what: str) -> SemstanError:
    return SemstanError(f"Means and covariances are not enough for {what}. Pass the rows of data instead.")


def moments_notes(moments: Sequence[Moments]) -> Iterator[str]:
    if any(each.mean is None for each in moments):
        yield "No means were given, so they are taken as 0 and the intercepts say nothing."
    if any((each.cov.diagonal() == 1).all() for each in moments):
        yield "The matrix looks like correlations, but is treated as covariances: read the standardized estimates."


def check_moments_suffice(moments: Sequence[Moments], spec: Spec, group: str | None) -> None:
    """Refuse a model whose likelihood depends on more of the data than was given."""
    needs = [f"data({row.column})" for row in spec.rows if row.column]
    needs += [f"the moderation {row}" for row in spec.rows if row.moderation and row.moderation.op != "~1"]
    needs += [f"the product {row.rhs}" for row in spec.rows if len(row.predictors) > 1]
    needs += [f"the smooth {row.rhs}" for row in spec.rows if row.is_smooth]
    needs += [f"the {family} outcome {name}" for name, family in spec.families.items()]
    if spec.multilevel:
        needs.append("a two-level model")
    if group in moments[0].names:
        needs.append(f"grouping by {group}")
    if needs:
        raise needs_rows(needs[0])
    intercepts = {row.parameter for row in spec.rows if row.op == "~1" and row.free}
    intercepts -= spec.derived
    known = [each.mean is not None for each in moments]
    n_means = len(spec.levels[0].outcomes) * spec.n_groups - len(spec.absent)
    if not all(known) and (any(known) or len(intercepts) < n_means):
        reason = "some groups have them" if any(known) else "this model restricts them"
        raise SemstanError(f"The means are needed, since {reason}. Pass them as Moments(cov, n=..., mean=...).")


def _floats(values: Any, what: str) -> Floats:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise SemstanError(f"{what} must hold numbers only: {error}") from None


def _square(cov: Any, size: int) -> Floats:
    if isinstance(cov, pd.DataFrame):
        if cov.index.is_unique and set(cov.index) == set(cov.columns):
            cov = cov.loc[cov.columns]
        elif len(cov) == size > len(odd := cov.index.difference(cov.columns)) and cov.index.dtype.kind == "O":
            raise SemstanError(f"The covariance matrix has different names on its rows and columns: {list(odd)}.")
    elif isinstance(cov, list | tuple) and [np.size(row) for row in cov] == list(range(1, size + 1)):
        cov = np.concatenate([np.ravel(row) for row in cov])
    matrix = _floats(cov, "The covariance matrix")
    if matrix.shape == (size * (size + 1) // 2,):
        triangle, matrix = matrix, np.zeros((size, size))
        matrix[np.tril_indices(size)] = triangle
    if matrix.shape != (size, size) or not size:
        raise SemstanError(f"{size} variables need a {size} by {size} covariance matrix, not one of {matrix.shape}.")
    above = np.triu_indices(size, 1)
    for half in (matrix, matrix.T):
        if not np.nan_to_num(half[above]).any():
            half[above] = half.T[above]
            break
    return matrix


def _checked(cov: Floats, names: tuple[str, ...]) -> Floats:
    for i, j in np.argwhere(~np.isfinite(cov))[:1]:
        raise SemstanError(f"The covariance matrix has no finite entry for {names[i]} and {names[j]}.")
    for i in np.flatnonzero(np.diag(cov) <= 0)[:1]:
        raise SemstanError(f"The variance of {names[i]} is given as {cov[i, i]:g}, but it must be positive.")
    correlation = correlation_of(cov)
    for i, j in np.argwhere(np.abs(correlation - correlation.T) > 1e-6)[:1]:
        raise SemstanError(
            f"The covariance matrix is not symmetric: it gives {names[i]} and {names[j]} both {cov[i, j]:g} and "
            f"{cov[j, i]:g}."
        )
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < 1e-10:
        weights = np.abs(vectors[:, 0])
        suspects = ", ".join(name for name, weight in zip(names, weights, strict=True) if weight > weights.max() / 3)
        raise SemstanError(f"The covariance matrix is not positive definite. Check the entries of {suspects}.")
    return (cov + cov.T) / 2


def _sample_size(n: Any, size: int) -> int:
    if isinstance(n, bool) or not isinstance(n, int | float | np.integer | np.floating) or not float(n).is_integer():
        raise SemstanError(f"n is the number of cases, a whole number, not {n!r}.")
    if n <= size:
        raise SemstanError(f"n is {n}, but a positive definite matrix of {size} variables needs over {size} cases.")
    if n * size > MOST_CELLS:
        raise SemstanError(f"n is {n:,}; with {size} variables it can be at most {MOST_CELLS // size:,}.")
    return int(n)


def _means(mean: Any, names: tuple[str, ...]) -> Floats:
    if isinstance(mean, dict) or (isinstance(mean, pd.Series) and not isinstance(mean.index, pd.RangeIndex)):
        by_name = {as_text(name): value for name, value in mean.items()}
        if lacking := [name for name in names if name not in by_name]:
            raise SemstanError(f"No mean is given for {', '.join(lacking)}.")
        mean = [by_name[name] for name in names]
    means = _floats(mean, "The means")
    if means.shape != (len(names),) or not np.isfinite(means).all():
        raise SemstanError(f"mean needs one finite number for each of the {len(names)} variables.")
    return means
