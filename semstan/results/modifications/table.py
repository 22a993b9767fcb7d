"""The table of modification indices: which likelihood gives the scores, and where they are taken."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.ir.table import Row, Spec
from semstan.ir.turning import names_any
from semstan.language.syntax import statement_text
from semstan.numerics.completed import imputations
from semstan.results.checks.directions import completed, independent_rows, jacobian
from semstan.results.checks.draws import evenly_spaced, generator, require_posterior, thinned
from semstan.results.checks.polychoric.moments import sample_moments, why_no_polychorics
from semstan.results.checks.survey.scope import OPTIONS
from semstan.results.fitted import Fitted
from semstan.results.modifications.advice import Advice, Adviser
from semstan.results.modifications.centre import centre
from semstan.results.modifications.normal import is_linear_normal, normal_block
from semstan.results.modifications.ordinal import ordinal_block
from semstan.results.modifications.origin import near_origin
from semstan.results.modifications.restrictions import OMITTED, Restriction, restrictions
from semstan.results.modifications.score_test import Quadratic, pooled
from semstan.results.modifications.units import unit_quadratic
from semstan.results.quantities import place, place_columns
from semstan.results.scales import Scales
from semstan.results.standardized import standard_unit

IMPUTATIONS = 10  # of missing categorical covariates
MOST_ROWS = 6_000  # of one group, omitted ones included: the information has the square of this many numbers
MOST_CELLS = 10**8  # in the matrices of directions
METHODS = {"normal": "the Fisher information", "ordinal": "polychoric correlations", "units": "the units' scores"}


class Modifications:
    """A fit's restrictions, and its fit function to second order around the middle of each frame's posterior."""

    def __init__(self, fit: Fitted, text: str) -> None:
        require_posterior(fit, "a modification index")
        if fit.options.is_survey and fit.spec.multilevel:
            raise SemstanError(
                f"With {OPTIONS}, modification indices can be had only for models of one level. Fit the model that "
                "you have in mind, and use semstan.compare()."
            )
        if fit.spec.is_crossed:
            raise SemstanError(
                "Modification indices need independent units, which crossed levels lack. fit.residuals() shows the "
                "pairs of variables that each level leaves unexplained."
            )
        exploratory = {node for block in fit.spec.exploratory for node in block.nodes}
        fit = near_origin(fit.unscaled.unrotated)  # identified; what names its factors means nothing after rotation
        self.fit, self.spec = fit, fit.spec
        spec, frames = fit.spec, thinned(fit, fit.n_draws)
        if not fit.options.orient:  # chains may be in mirror modes, and the middle of those is no fit
            frames = [(dataset, draws[: fit.posterior.values.shape[1]]) for dataset, draws in frames]
        self.centres = np.array([centre(spec, *frame) for frame in frames])
        self.scales = Scales.of(spec, fit.datasets, self.centres[:, None])
        ordinal = bool(spec.categories) and not spec.varying and not why_no_polychorics(spec)
        self.method = "normal" if is_linear_normal(spec) else "ordinal" if ordinal else "units"
        self.adviser = Adviser(spec, text, fit.options)
        self.sizes = self._sizes(spec.rows)
        loops = self.method == "normal" and not any(row.factors for row in spec.rows)
        found = restrictions(self.adviser, self.centres[0], self.sizes, loops, self.method == "ordinal")
        self.restrictions = [each for each in found if not (each.row and names_any(spec, each.row, exploratory))]
        try:
            self.frames = [self._quadratic(*frame) for frame in self._complete_covariates(frames)]
        except np.linalg.LinAlgError:
            message = "The middle of this posterior is no valid model, so it has no modification indices."
            raise SemstanError(f"{message} See fit.diagnostics.") from None

    def table(self, freed: Sequence[int] = ()) -> pd.DataFrame:
        """The best first, indexed by their places in `restrictions`. The `freed` are taken to be lifted."""
        mi, epc = pooled(self.frames, freed)
        kept = np.flatnonzero(np.isfinite(mi))
        kept = kept[np.argsort(-mi[kept].round(6), kind="stable")]
        own = [self.restrictions[at] for at in kept]
        names = pd.DataFrame(list(map(self._names, own)), columns=["lhs", "op", "rhs", *place_columns(self.spec)])
        if "level" in names:
            names = names.astype({"level": "Int64"})
        units = np.array([self._standardizing(each) for each in own])
        table = names.assign(restriction=[each.kind for each in own], mi=mi[kept], epc=epc[kept])
        table = table.assign(std_epc=epc[kept] * units)
        table = table.join(pd.DataFrame([each.advice for each in own], columns=list(Advice._fields))).set_axis(kept)
        table.attrs["method"] = METHODS[self.method]
        return table

    def _complete_covariates(self, frames: list[tuple[Dataset, Floats]]) -> Iterator[tuple[Dataset, Floats]]:
        rng = generator(self.fit, None)
        for (dataset, draws), point in zip(frames, self.centres, strict=True):
            if self.spec.categorical and self.method != "units":
                some = draws[evenly_spaced(len(draws), -(-IMPUTATIONS // len(frames)))]
                yield from ((each, point) for each in imputations(self.spec, some, dataset, rng))
            else:
                yield dataset, point

    def _quadratic(self, dataset: Dataset, point: Floats) -> Quadratic:
        spec, firsts = self.spec, np.array(independent_rows(self.spec), np.intp)
        omitted = [each.row for each in self.restrictions if each.kind == OMITTED and each.row is not None]
        count = len(spec.rows) + len(omitted)
        if count > MOST_ROWS * spec.n_groups or count**2 > MOST_CELLS:
            raise SemstanError(
                f"This model has {len(self.restrictions):,} restrictions, too many for modification indices. Ask for "
                "those of a model with fewer variables or groups, or use fit.residuals()."
            )
        sizes = np.concatenate([self.sizes, self._sizes(omitted)])
        free = jacobian(partial(completed, spec), point, firsts, sizes) * sizes[firsts]
        if self.method == "units":
            steps = [self._size(each) for each in self.restrictions]
            return unit_quadratic(spec, dataset, point, free, self.restrictions, steps, self.fit.frames)
        released = np.zeros((count, len(self.restrictions)))
        released[len(spec.rows) + np.arange(len(omitted)), [each.kind == OMITTED for each in self.restrictions]] = 1
        for at, each in enumerate(self.restrictions):
            released[list(each.moves), at] = list(each.moves.values())
        whole, values = _without_zeros(spec, omitted), np.pad(point, (0, len(omitted)))
        free = np.pad(free, ((0, len(omitted)), (0, 0)))
        moving, groups = free.any(axis=1) | released.any(axis=1), np.array([row.group for row in whole.rows])
        blocks = []
        for group in range(spec.n_groups):
            at_rows = values, np.flatnonzero(moving & (groups == group)), sizes
            if self.method == "normal":
                blocks.append(normal_block(whole, dataset, group, *at_rows))
            else:
                blocks.append(ordinal_block(whole, sample_moments(spec, dataset, group), *at_rows))
        return Quadratic(blocks, free, released)

    def _unit(self, row: Row) -> float:
        return float(standard_unit(self.spec, row, self.scales).mean())

    def _sizes(self, rows: Sequence[Row]) -> Floats:
        """What is 1 when standardized, or else 1."""
        units = np.array([1.0 if row.knot else self._unit(row) for row in rows])
        return 1 / np.where(np.isfinite(units) & (units > 0), units, 1)

    def _size(self, each: Restriction) -> float:
        if each.row is not None:
            return float(self._sizes([each.row])[0])
        return min(self.sizes[index] / abs(step) for index, step in each.moves.items())

    def _standardizing(self, each: Restriction) -> float:
        """An equality has a unit if it compares one parameter with another or with a number."""
        if each.equality is None:
            return self._unit(each.row) if each.row else np.nan
        sides = each.equality.left, each.equality.right
        rows = [self.spec.rows[at] for side in sides if side.is_name for at in self.adviser.names.find(side.text)]
        simple = rows and all(side.is_name or not list(side.names()) for side in sides)
        return self._unit(rows[0]) if simple else np.nan

    def _names(self, each: Restriction) -> dict[str, object]:
        if (row := each.row) is not None:
            return {"lhs": row.lhs, "op": row.op, "rhs": row.rhs} | place(self.spec, row.group, row.level)
        assert each.equality is not None
        left, _, right = statement_text(each.equality, {}).partition(" == ")
        return {"lhs": left, "op": "==", "rhs": right}


def _without_zeros(spec: Spec, omitted: Sequence[Row]) -> Spec:
    """The table with the omitted rows last. Equations leave out a row that is fixed at 0, so here those are free."""
    rows = enumerate((*spec.rows, *omitted), max(spec.holders, default=-1) + 1)
    freed = (replace(row, value=None, parameter=at) if row.is_zero and not row.hidden else row for at, row in rows)
    return replace(spec, rows=tuple(freed))
