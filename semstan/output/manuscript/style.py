"""What all tables share: the names of things, the cells of an estimate, and the sentences of their notes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from math import isnan
from typing import Any

import pandas as pd

from semstan.data.coding import dummy_origins
from semstan.data.dataset import Dataset
from semstan.errors import counted, switch, whole
from semstan.inference.diagnostics import Diagnostics
from semstan.ir.table import BETWEEN, Row, Spec
from semstan.output.document import digits_for
from semstan.output.manuscript.table import Head, Line
from semstan.output.manuscript.text import DASH, italic, literal, number, sentences
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails

MEDIAN, SD = italic("Mdn"), italic("SD")
FIXED = "A dash stands where a value is fixed or undefined."
AT_ZERO = "A moderated parameter is given where its moderators are 0."
NOT_CONVERGED = "The chains had not converged, so these figures are not to be relied on."


@dataclass(frozen=True)
class Style:
    """`intervals` is None to leave it to each table. A frame may not say what its `prob` is."""

    labels: Mapping[str, str] = field(default_factory=dict)
    prob: float = 0.95
    digits: int = 2
    standardized: bool = True
    intervals: bool | None = None
    knows_prob: bool = True

    def __post_init__(self) -> None:
        whole("digits", self.digits, 1)
        tails(self.prob)
        switch("standardized", self.standardized)
        switch("intervals", self.intervals or False)

    def name(self, name: object) -> str:
        return literal(self.labels.get(str(name), name))

    def parameter(self, lhs: str, op: str, rhs: Sequence[str]) -> str:
        """`rhs` has the factors of a product."""
        left, right = self.name(lhs), " × ".join(map(self.name, rhs))
        if op == "~~":
            return f"Variance of {left}" if list(rhs) == [lhs] else f"{left} ↔ {right}"
        forms = {"=~": f"{left} → {right}", "~": f"{right} → {left}", ":~": f"{left}, by {right}", ":=": left}
        return (forms | {"~1": f"Intercept of {left}", "|": f"{left}, {right}"}).get(
            op, f"{left} {literal(op)} {right}"
        )

    def row(self, row: Row) -> str:
        if moderation := row.moderation:
            lhs, op, rhs = moderation[:3]
            scale = "" if op != "~~" else " (log)" if lhs == rhs else f" (Fisher's {italic('z')})"
            return f"{self.parameter(lhs, op, rhs.split(':'))}{scale}, by {' × '.join(map(self.name, moderation.by))}"
        if row.is_smooth:
            return f"{self.name(row.factors[0])} → {self.name(row.lhs)}, {SD} of the smooth"
        if row.lags:
            return f"{' × '.join(self.factors(row))} → {self.name(row.lhs)}"
        return self.parameter(row.lhs, row.op, row.factor_texts())

    def factors(self, row: Row) -> list[str]:
        """Of a product, or of a lagged term."""
        pairs = zip_longest(row.factors, row.lags)
        return [self.name(name) + (f" ({italic('t')} − {lag})" if lag else "") for name, lag in pairs]

    def place(self, group: str, level: str, latent_class: int = 0) -> str:
        """The spanner over the lines of a group, a class, a level, or several of those."""
        name = self.name(group)
        parts = [name if any(map(str.isalpha, name)) else f"Group {name}"] if name else []
        parts += [f"Class {latent_class}"] if latent_class else []
        if level.isdecimal():
            parts.append(f"{'level' if parts else 'Level'} {level}")
        elif level:
            parts.append(f"{self.name(level if parts or level in self.labels else level[0].upper() + level[1:])} level")
        return ", ".join(parts)

    @property
    def percent(self) -> str:
        return f"{100 * self.prob:g}% " if self.knows_prob else ""

    def heads(self, *above: str, sd: bool = True, centre: str = MEDIAN) -> list[Head]:
        limits = [(*above, f"{self.percent}CrI", italic(end)) for end in ("LL", "UL")]
        return [(*above, centre), *([(*above, SD)] if sd else []), *limits]

    def places(self, figures: Any, bounded: bool) -> int:
        """More decimals than asked for, where a quantity in small units would read as zero."""
        size = max(abs(figures.median), figures.sd)
        return self.digits if bounded or size >= 10**-self.digits else digits_for(figures.sd or size, self.digits)

    def cells(self, figures: Any, bounded: bool = False, sd: bool = True) -> list[str]:
        """Under `heads`, for a row of `describe`."""
        values = figures.median, *([figures.sd] if sd else []), figures.lower, figures.upper
        places = self.places(figures, bounded)
        first, *rest = (number(value, places, bounded) for value in values)
        if sd and not round(figures.sd, places):  # it would read as if the value were known
            rest[0] = f"<{number(10.0**-places, places, bounded)}"
        return [first, *(rest if varies(figures) else [DASH] * len(rest))]

    def starred(self, figures: Any, bounded: bool) -> str:
        star = "*" if varies(figures) and (figures.lower > 0 or figures.upper < 0) else ""
        return number(figures.median, self.places(figures, bounded), bounded) + star

    def bracketed(self, figures: Any, bounded: bool) -> str:
        ends = (number(end, self.places(figures, bounded), bounded) for end in (figures.lower, figures.upper))
        return f"[{', '.join(ends)}]" if varies(figures) else ""

    def legend(self, of: str = "posterior", sd: bool = True) -> str:
        centre = f"{MEDIAN} and {SD} are the {of} median and standard deviation" if sd else f"{MEDIAN} = {of} median"
        return f"{centre}; {self.limits}"

    @property
    def limits(self) -> str:
        return f"CrI = equal-tailed credible interval; {italic('LL')} = lower limit; {italic('UL')} = upper limit."

    @property
    def star(self) -> str:
        return f"* The {self.percent}credible interval excludes zero."


@dataclass(frozen=True)
class Subject:
    """A fit that tables are made of."""

    fit: Fitted
    diagnostics: Diagnostics
    style: Style

    @property
    def distribution(self) -> str:
        return "prior" if self.fit.posterior.prior_only else "posterior"

    def note(self, *parts: str, lines: Sequence[Line] = (), last: str = "") -> str:
        """Cautions first, so that no table leaves without them."""
        posterior = self.fit.posterior
        cautions = {
            NOT_CONVERGED: not self.diagnostics.converged,
            "These figures describe the priors, not the data.": posterior.prior_only,
            "They come from an edited Stan program.": posterior.edited,
        }
        dashes = FIXED if any(DASH in line.cells[1:] for line in lines) else ""
        return sentences([*(text for text, holds in cautions.items() if holds), self._sample(), *parts, dashes, last])

    def place(self, group: int | None, level: int | None) -> str:
        spec = self.fit.spec
        name = spec.user_groups[spec.group_of(group)] if spec.user_groups and group is not None else ""
        number = spec.class_of(group) + 1 if spec.classes > 1 and group is not None else 0
        return self.style.place(name, spec.level_name(level) if spec.multilevel and level else "", number)

    def _sample(self) -> str:
        fit = self.fit
        if fit.posterior.prior_only or not fit.datasets:
            return ""
        dataset = fit.datasets[0]
        text = f"{italic('N')} = {len(dataset):,}"
        text += in_clusters(fit.spec, dataset, self.style)
        groups = enumerate(fit.spec.user_groups)
        sizes = [f"{self.style.place(name, '')}, {(dataset.group == k).sum():,}" for k, name in groups]
        text += f" ({'; '.join(sizes)})" if 1 < len(sizes) <= 6 else ""
        return text + (f", pooled over {fit.frames} imputations." if fit.frames > 1 else ".")


def varies(figures: Any) -> bool:
    return not isnan(figures.sd) and figures.sd > 0


def rows_at(frame: pd.DataFrame | None, **keys: object) -> list[Any]:
    rows = [] if frame is None else frame.itertuples()
    return [row for row in rows if all(getattr(row, key) == value for key, value in keys.items())]


def in_clusters(spec: Spec, dataset: Dataset, style: Style) -> str:
    """As " in 60 clusters", with each level's column where there are several."""
    text = ""
    for level in spec.cluster_levels:
        name, is_outer = spec.level(level).name, level == BETWEEN or spec.level(level - 1).parent == level
        text += f"{' in' if is_outer else ', crossed with'} {counted(len(dataset.unit_ids(level)), 'cluster')}"
        text += f" ({style.name(name)})" if name else ""
    return text


def within_one(rows: Iterable[Any]) -> bool:
    """A standardized coefficient can pass 1. Where one does, all beside it keep their leading zero."""
    return not any(abs(row.median) > 1 + 1e-9 for row in rows)


def stacked(panels: Mapping[str, Sequence[Line]]) -> list[Line]:
    """Each group's or level's lines under its spanner."""

    def lines() -> Iterator[Line]:
        for title, own in panels.items():
            yield from [Line([title], "spanner")] if title and own else []
            yield from own

    return list(lines())


def under(heading: str, rows: Sequence[Sequence[str]]) -> list[Line]:
    return [Line([heading], "heading"), *(Line(row, "indented") for row in rows)] if rows else []


def with_dummies(labels: Mapping[str, str], fit: Fitted) -> dict[str, str]:
    """A dummy is named by its column and its category, against the reference."""
    levels = fit.datasets[0].dummy_levels if fit.datasets else {}
    return {
        dummy: f"{labels.get(column, column)} ({levels[column][place]} vs. {levels[column][0]})"
        for dummy, (column, place) in dummy_origins(fit.spec, levels).items()
    } | dict(labels)
