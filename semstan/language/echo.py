"""The model as it was read, as text that gives the same model again with the same data and options.

It has all that the user wrote, the paths and covariances that defaults added, and whatever else is fixed or freed.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf

from semstan.ir.grouping import grouped
from semstan.ir.table import CLASS, ROW_LEVEL, Row, Spec
from semstan.ir.text import PLAIN_NAME, number_text, quoted, right_side, string_text
from semstan.language.defaults import could_be_complete
from semstan.language.draft import Draft
from semstan.language.modifiers import Setting, modifier_text
from semstan.language.parser import parse
from semstan.language.sharing import sharing_lines
from semstan.language.statements import Script, class_indicators, random_parts, read
from semstan.language.syntax import Header, statement_text
from semstan.options import Options

VARIANCES_IN_A_LINE = 4


def equations_of(spec: Spec, text: str, options: Options) -> tuple[str, ...]:
    """For a table that has no equations of its own. Its priors and bounds may be defaults, and are left out."""
    draft = Draft(spec)
    for row in spec.rows:
        draft.add(replace(row, prior=None, lower=-inf, upper=inf))
    return Echo(draft, spec, read(parse(text)), options, lambda label: label not in spec.observed).lines(False)


class Echo:
    """`draft` is the table before its ties and constraints are applied, and `spec` after.

    `is_label` tells whether a name before `*` in a regression would be read as a label.
    """

    def __init__(
        self, draft: Draft, spec: Spec, script: Script, options: Options, is_label: Callable[[str], bool]
    ) -> None:
        self.draft, self.spec, self.script, self.options, self.is_label = draft, spec, script, options, is_label
        self.blocks = {(one.group, name, one.level): one.name for one in spec.exploratory for name in one.factors}
        self.first_loadings = {indices[0] for row, indices in draft.loadings() if not self._block(row, row.lhs)}
        # A default covariance with a residual that does not vary has become 0.
        self.rows = [
            replace(row, value=0.0) if row.is_covariance and row.span is None and final.is_zero else row
            for row, final in zip(draft.rows, spec.rows, strict=False)
        ]
        self.visible = [i for i, row in enumerate(self.rows) if not row.hidden and not draft.is_saturating(row)]
        self.visible = [index for index in self.visible if not self.rows[index].moderation]
        self.shown = {index for index in self.visible if not self._is_default(self.rows[index])}
        if could_be_complete(spec, [self.rows[index] for index in self.shown]):
            self.shown |= {i for i in self.visible if self.rows[i].is_variance and self.rows[i].value is None}
        if script.scale_factors:  # which take the place of the items' default variances
            defaults = (i for i in self.visible if self.rows[i].is_variance and self.rows[i].span is None)
            self.shown -= {index for index in defaults if self.rows[index].lhs in spec.categories}

    def lines(self, counts_groups: bool) -> tuple[str, ...]:
        """`counts_groups` is whether the text alone must tell how many groups there are."""
        spec, blocks = self.spec, any(block[-1].kind == "group" for block in self.script.blocks)
        by_class = any(block[-1].kind == CLASS for block in self.script.blocks)
        if spec.class_level and (blocks or by_class or (counts_groups and spec.user_groups)):
            return (*_as_written(self.script), *sharing_lines(spec))
        lines = [] if blocks else list(self._levels(self.visible, None))
        if blocks or (counts_groups and spec.user_groups and not any("c(" in line for line in lines)):
            lines = list(self._groups(counts_groups))
        lines += sharing_lines(spec)
        lines += [statement_text(statement, {}) for statement in self.script.moderating + self.script.constraints]
        lines += _effects_lines(self.draft)
        return (*lines, *(f"{quoted(one.name)} := {one.text}" for one in spec.definitions))

    def _block(self, row: Row, name: str) -> str | None:
        """The `efa()` block of a factor in this row's group and level."""
        return self.blocks.get((row.group, name, row.level))

    def _is_default(self, row: Row) -> bool:
        spec = self.spec
        if row.span or row.label or row.is_coefficient:
            return False
        if row.op == "~~" and self._block(row, row.lhs) and self._block(row, row.lhs) == self._block(row, row.rhs):
            return True
        if row.is_covariance:
            variances = (self.draft.own(name, "~~", row.group, row.level) for name in (row.lhs, row.rhs))
            return any(index is not None and spec.rows[index].is_zero for index in variances)
        ordinal = row.lhs in spec.categories
        if row.is_variance:
            return row.value == (1 if ordinal else None) and row.level == ROW_LEVEL
        if row.op == "~1":
            within_part = spec.parts_above(row.outcome)
            return row.value == (0 if ordinal or within_part or spec.is_latent(row.outcome) else None)
        return row.value is None

    def _groups(self, named_by_text: bool) -> Iterator[str]:
        """Where the data name the groups, a number can stand for a name that doesn't print."""
        own = grouped((self.rows[index].group, index) for index in self.visible)
        for group, name in enumerate(self.spec.groups):
            yield f"group: {string_text(name) if name and (named_by_text or name.isprintable()) else group + 1}"
            yield from (f"  {line}" for line in self._levels(own.get(group, []), group))

    def _levels(self, indices: list[int], group: int | None) -> Iterator[str]:
        """The lines of one group, or those that all groups share."""
        for level in self.spec.level_numbers:
            own = [index for index in indices if self.rows[index].level == level]
            lines = [*self._phantoms(own, level), *self._formulas(own), *self._scale_factors(group, level)]
            if of_class := class_indicators(term for term in self.script.terms if term.level == level):
                lines.insert(0, f"{CLASS} =~ {' + '.join(map(quoted, of_class))}")
            saturated = (name for name in self.spec.level(level).outcomes if self._is_saturated(name, group, level))
            lines += [f"# {name} only predicts here, and has a saturated model" for name in saturated]
            if self.spec.multilevel:
                name = self.spec.level_name(level)
                header = name if PLAIN_NAME.fullmatch(name) else string_text(name) if name.isprintable() else level
                lines = [f"level: {header}", *(f"  {line}" for line in lines)]
            yield from lines

    def _is_saturated(self, name: str, group: int | None, level: int) -> bool:
        variance = self.draft.own(name, "~~", group or 0, level)
        return variance is not None and self.draft.is_saturating(self.rows[variance])

    def _phantoms(self, indices: list[int], level: int) -> Iterator[str]:
        rows = [self.rows[index] for index in indices]
        present = {row.lhs for row in rows if not self.spec.is_membership(row)} - {r.lhs for r in rows if r.op == "=~"}
        present -= set(random_parts(self.script.terms, level))
        return (f"{quoted(name)} =~ 0" for name in self.spec.level(level).latents if name in present)

    def _formulas(self, indices: list[int]) -> Iterator[str]:
        """One line for each left side and operator; intercepts that are alike share one, and variances another."""
        slots = grouped((self.rows[index].slot, index) for index in indices)
        terms: dict[tuple[str, str], list[str]] = {}
        intercepts: dict[str, list[str]] = {}
        variances, exploratory = [], dict[tuple[str, str], list[str]]()
        for places in (places for places in slots.values() if not self.shown.isdisjoint(places)):
            row = self.rows[places[0]]
            lhs, term = quoted(row.lhs), self._modifiers(places) + right_side(row)
            if row.op == "~1":
                intercepts.setdefault(term, []).append(lhs)
            elif row.is_variance:
                variances.append(f"{lhs} ~~ {term}")
            elif row.op == "=~" and (block := self._block(row, row.lhs)):
                exploratory.setdefault((block, lhs), []).append(term)
            else:
                terms.setdefault((lhs, row.op), []).append(term)
        lines = (((b, " + ".join(own)), f"efa({string_text(b)})*{lhs}") for (b, lhs), own in exploratory.items())
        yield from (f"{' + '.join(left)} =~ {right}" for (_, right), left in grouped(lines).items())
        yield from (f"{lhs} {op} {' + '.join(right)}" for (lhs, op), right in terms.items())
        for start in range(0, len(variances), VARIANCES_IN_A_LINE):
            yield "; ".join(variances[start : start + VARIANCES_IN_A_LINE])
        yield from (f"{' + '.join(left)} ~ {term}" for term, left in intercepts.items())

    def _modifiers(self, places: Sequence[int]) -> str:
        """Those of one row in each group."""
        row, settings = self.rows[places[0]], [self._settings(index) for index in places]
        keys = dict.fromkeys(key for own in settings for key in own)
        if all(own.get("value") is None for own in settings) and not self._needs_freeing(places[0]):
            keys.pop("value", None)
        bare = row.op != "~" or not row.label or self.is_label(row.label)
        entries: list[list[Setting | None]] = [[(k, own[k]) if k in own else None for own in settings] for k in keys]
        return "".join(f"{modifier_text(each, bare)}*" for each in entries)

    def _settings(self, index: int) -> dict[str, object]:
        row = self.rows[index]
        if row.random:
            return {"random": row.random}
        if row.column:
            return {"column": row.column}
        given = {"label": row.label or None, "equal": self.draft.equal.get(index), "prior": row.prior}
        numbers = {"start": row.start if row.value is None else None, "lower": row.lower, "upper": row.upper}
        if row.is_smooth and row.lower == 0:
            del numbers["lower"]
        stated = {key: value for key, value in (numbers | given).items() if value not in (None, -inf, inf)}
        return {"value": row.value, **stated}

    def _needs_freeing(self, index: int) -> bool:
        row = self.rows[index]
        standardized = self.options.identification == "standardized" and index in self.draft.stated
        return index in self.first_loadings or (standardized and row.is_variance)

    def _scale_factors(self, group: int | None, level: int) -> Iterator[str]:
        for term in self.script.scale_factors:
            if term.level == level and (group is None or term.group in (None, group)):
                own = (m.settings if group is None else [m.settings[group % len(m.settings)]] for m in term.modifiers)
                modifiers = "".join(f"{modifier_text(settings)}*" for settings in own)
                yield f"{quoted(term.lhs.text)} ~*~ {modifiers}{quoted(term.names[0])}"


def _as_written(script: Script) -> Iterator[str]:
    """What a mixture's blocks share depends on where each formula stands, so they keep their places."""
    blocks, depth = iter(script.blocks), 0
    for item in script.items:
        if isinstance(item, Header):
            depth = len(next(blocks))
            yield "  " * (depth - 1) + f"{item.kind}: {string_text(item.name) if item.quoted else item.name}"
        else:
            yield "  " * depth + statement_text(item, {})


def _effects_lines(draft: Draft) -> Iterator[str]:
    """The sums that effects coding fixes. One that each group repeats is shown for the first."""
    sums = [([draft.rows[index] for index in weights], total) for weights, total in draft.equalities if weights]
    repeats = Counter(rows[0].slot for rows, _ in sums)
    for rows, total in sums:
        names = " + ".join(quoted(row.label or draft.spec.row_name(row)) for row in rows)
        if repeats[rows[0].slot] < max(draft.spec.n_groups, 2):
            yield f"{names} == {number_text(total)}"
        elif rows[0].group == 0:
            yield f"{names} == {number_text(total)}  # likewise in each group"
