"""The rows of each group and level: after those that the user wrote, the defaults by lavaan's rules.

Under `kind="lavaan"` there is no marker, and the variances and covariances that are not written are 0.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

from semstan.errors import SemstanError
from semstan.ir.families import NORMAL, Family
from semstan.ir.grouping import grouped
from semstan.ir.table import CLASS, ROW_LEVEL, Node, Row, Spec
from semstan.ir.text import residual_owner
from semstan.language.draft import Draft
from semstan.language.outcomes import bar_names
from semstan.language.residuals import residual_names
from semstan.language.rotation import is_orthogonal
from semstan.language.statements import (
    Term,
    class_indicators,
    random_parts,
    right_names,
    variable_names,
)
from semstan.language.syntax import within_limit
from semstan.language.variables import latents_of, modelled_names
from semstan.language.written import add_written
from semstan.options import Options


def filled(spec: Spec, terms: list[Term], options: Options) -> Draft:
    """The written rows and the defaults of every group and level, and then the hidden rows."""
    draft = Draft(spec)
    modelled = set(modelled_names(terms))
    by_group = grouped((term.group, term) for term in terms)
    within_limit(len(by_group.get(None, ())) * spec.n_groups, "rows in the parameter table")
    hidden: list[Row] = []
    absent: list[tuple[int, str]] = []
    for group in range(spec.n_groups):
        own = by_group.get(group) or by_group[None]
        if spec.membership and spec.class_of(group) == 0:  # the reference
            own = [term for term in own if term.lhs.text != CLASS]
        blocks = [Block(draft, own, group, level, options) for level in spec.level_numbers]
        for block in blocks:
            block.fill(covariates={name for name in block.predictors if name not in modelled})
            hidden += block.hidden
        absent += [(group, name) for name in spec.outcomes if name not in blocks[0].named]
    for row in hidden:
        draft.add(row)
    for (group, name), count in Counter((spec.group_of(cell), name) for cell, name in absent).items():
        if count < spec.classes:
            lacking = next(cell for cell, other in absent if (spec.group_of(cell), other) == (group, name))
            raise SemstanError(
                f"{name} is not in the model of {spec.groups[lacking]}. All classes need the same outcomes."
            )
    draft.spec = replace(spec, absent=tuple(absent))
    return draft


class Block:
    """The rows of one group and level. `terms` are the group's, of all levels."""

    def __init__(self, draft: Draft, terms: list[Term], group: int, level: int, options: Options) -> None:
        self.draft, self.spec, self.group, self.level, self.options = draft, draft.spec, group, level, options
        self.terms = [term for term in terms if term.level == level]
        self.hidden: list[Row] = []
        self.as_written = options.kind == "lavaan"
        self.named = variable_names(terms)
        self.random = set(random_parts(terms, level))
        self.random_above = {name for at in self.spec.level_numbers[level:] for name in random_parts(terms, at)}
        variables, defined = self.spec.level(level), latents_of(terms, level)
        self.outcomes = [name for name in variables.outcomes if name in self.named]
        self.latents = [name for name in variables.latents if name in defined]
        self.regressed = dict.fromkeys(term.lhs.text for term in self.terms if term.op == "~")
        regressors = (self.spec.node(name, term.level) for term in terms if term.op == "~" for name in term.names)
        self.predictors = {node.name for node in regressors if node.level == level}
        # A lag is no path within an occasion, so the innovations of such variables covary as if it weren't there.
        paths = [term for term in terms if term.op == "~" and term.concurrent]
        self.explained = {term.lhs.text for term in paths if term.level == level}
        causes = (self.spec.node(name, term.level) for term in paths for name in term.concurrent)
        self.causes = {node.name for node in causes if node.level == level}
        self.scaling = _scaling(self.spec, terms, options)
        self.indicators: dict[str, dict[str, None]] = {name: {} for name in self.latents}
        for term in self.terms:
            if term.op == "=~" and term.factors:
                self.indicators[term.lhs.text][term.names[0]] = None
        self.exploratory = {term.lhs.text: term.efa for term in self.terms if term.efa}
        self.residuals = residual_names(self.latents)
        factors = (names for factor, names in self.indicators.items() if factor not in self.residuals.values())
        self.loads = Counter(name for names in factors for name in names)
        modelled = set(modelled_names(self.terms))
        self.only_predicting = [name for name in self.outcomes if name in self.predictors and name not in modelled]
        self.of_class = set(class_indicators(self.terms)) - set(self.latents)
        self.elsewhere = set(right_names((term for term in terms if term.level != level), "=~"))
        self.measured_above = set(right_names((term for term in terms if term.level > level), "=~"))

    def fill(self, covariates: set[str]) -> None:
        """`covariates` are the names that only ever predict."""
        self._check_latents()
        first = len(self.draft.rows)
        add_written(self.draft, self.terms, self.group, self.level)
        self._set_scales(range(first, len(self.draft.rows)))
        outcomes = [name for name in self.outcomes if name not in covariates]
        for name in outcomes:
            for rhs in self._bars(name):
                self.draft.add(self._row(name, "|", rhs))
        single = {name for names in self.indicators.values() if len(names) == 1 for name in names}
        for name in outcomes + self.latents:
            if self._family(name).has_scale:
                self.draft.add(self._row(name, "~~", name, self._variance(name, name in single)))
        self._add_covariances()
        if self.spec.membership == (CLASS, self.level) and self.spec.class_of(self.group):
            self.draft.add(self._row(CLASS, "~1", ""))
        for name in outcomes + self.latents:
            if self._family(name).has_equation:
                self.draft.add(self._row(name, "~1", "", self._intercept(name)))
        self._saturate_predictors(covariates)
        self._hide_what_is_left_out()

    def _row(self, lhs: str, op: str, rhs: str, value: float | None = None, hidden: bool = False) -> Row:
        return Row(lhs, op, rhs, self.group, self.level, value=value, hidden=hidden)

    def _family(self, name: str) -> Family:
        return self.spec.family_at(Node(name, self.level))

    def _bars(self, name: str) -> list[str]:
        return [] if self._family(name) is NORMAL else bar_names(self.spec, name)

    def _check_latents(self) -> None:
        undefined = set(self._modelled(self.spec.level(self.level).latents)) - set(self.latents)
        for piece in (piece for term in self.terms for piece in term.variables if piece.text in undefined):
            where = ("the group " if self.spec.user_groups else "") + self.spec.groups[self.group]
            raise SemstanError(f"{piece.text} has no indicators in {where}.", piece.span)

    def _modelled(self, names: Iterable[str]) -> list[str]:
        """All but the latent class, which has no distribution to complete."""
        return [name for name in names if (name, self.level) != self.spec.membership]

    def _is_standardized(self, name: str) -> bool:
        if name in self.exploratory:
            return True
        if name in self.residuals or name in self.residuals.values():  # whose variance the residual has
            return (
                name not in self.residuals
                and self.options.identification == "standardized"
                and residual_owner(name) in self.indicators
            )
        return self.options.identification == "standardized" and name in self.indicators and name not in self.random

    def _set_scales(self, written: range) -> None:
        """Fix the markers, or the latent variances even where they are written. A start gives the value."""
        for index in written:
            row = self.draft.rows[index]
            is_first = row.op == "=~" and row.rhs == next(iter(self.indicators[row.lhs]))
            is_first = is_first and row.lhs not in self.exploratory
            is_marker = is_first and self.options.identification == "marker" and not self.as_written
            if index not in self.draft.stated and (is_marker or (row.is_variance and self._is_standardized(row.lhs))):
                self.draft.change(index, value=1.0 if row.start is None else row.start)

    def _variance(self, name: str, single_indicator: bool) -> float | None:
        if (family := self._family(name)) is not NORMAL:
            return 1.0 if family.ordinal else None
        if self.as_written and name not in self.only_predicting:
            return 1.0 if self._is_standardized(name) else 0.0
        if single_indicator and self.loads[name] == 1 and name not in self.random:
            return 0.0
        return 1.0 if self._is_standardized(name) else None

    def _intercept(self, name: str) -> float | None:
        growth = self.options.kind == "growth"
        if name in self.residuals.values():
            return 0.0
        if name in self.indicators:
            # Where the same items have a factor at a higher level, that factor carries their mean.
            shared = not self.measured_above.isdisjoint(self.indicators[name])
            if name in self.random and name in self.random_above | self.scaling:
                return 0.0
            return None if name in self.random or (growth and not shared) else 0.0
        within_part = self.spec.parts_above(Node(name, self.level))
        if name in self.spec.owners or name in self.spec.outcome_logits:  # each predictor may have a curve, or none
            growth = growth and (name in self.loads or name in self.elsewhere)
        return 0.0 if growth or within_part or name in self.spec.categories else None

    def _add_covariances(self) -> None:
        """Exogenous factors covary, and so do terminal outcomes. Phantoms and rv() latents do only if written."""
        for block in grouped((block, name) for name, block in self.exploratory.items()).values():
            within_limit(len(block) ** 2 // 2, "rows in the parameter table")
            for one, other in combinations(block, 2):
                self.draft.add(self._row(one, "~~", other, 0.0 if is_orthogonal(self.options) else None))
        factors = [name for name in self.latents if self.indicators[name] and name not in self.random]
        factors = [name for name in factors if name not in self.residuals.values()]
        exogenous = [name for name in factors if name not in self.explained and name not in self.loads]
        terminal = [
            name
            for name in factors + self.outcomes
            if name in self.regressed or self.residuals.get(name) in self.regressed
            if name not in self.causes and name not in self.loads
            if self._family(name).normal_residual and name not in self.of_class
        ]
        for names in (exogenous, terminal):
            within_limit(len(names) ** 2 // 2, "rows in the parameter table")
            for one, other in combinations(names, 2):
                zero = self.options.orthogonal and one in self.indicators and other in self.indicators
                one, other = self.residuals.get(one, one), self.residuals.get(other, other)
                self.draft.add(self._row(one, "~~", other, 0.0 if zero or self.as_written else None))

    def _saturate_predictors(self, covariates: set[str]) -> None:
        """A saturated model for the outcomes that only predict in this block. It is hidden if they do so in all."""
        names = self.only_predicting
        self.draft.only_predicting |= {(name, self.group, self.level) for name in names}
        given = [name for name in self.spec.level(self.level).covariates if name in self.predictors]
        within_limit(len(names) * (len(names) // 2 + len(given)), "rows in the parameter table")
        rows = [self._row(name, "~", other, hidden=name in covariates) for name in names for other in given]
        for one, other in combinations([name for name in names if self._family(name).normal_residual], 2):
            rows.append(self._row(one, "~~", other, hidden={one, other} <= covariates))
        for name in (name for name in self.outcomes if name in covariates):
            rows.append(self._row(name, "~~", name, hidden=True))
            is_highest = self.level != ROW_LEVEL and not self.spec.parts_above(Node(name, self.level))
            rows.append(self._row(name, "~1", "", None if is_highest else 0.0, hidden=True))
        self.hidden += [row for row in rows if row.hidden]
        for row in rows:
            if not row.hidden:
                self.draft.add(row)

    def _hide_what_is_left_out(self) -> None:
        """A variable of other groups only is an unconnected standard normal here, so that all groups have one shape."""
        present = {*self.outcomes, *self.latents}
        for name in (name for name in self._modelled(self.spec.level(self.level).modelled) if name not in present):
            if (family := self._family(name)).has_scale:
                self.hidden.append(self._row(name, "~~", name, 1.0, hidden=True))
            for step, rhs in enumerate(self._bars(name)):
                value = float(step) if family.ordinal else family.extra_start
                self.hidden.append(self._row(name, "|", rhs, value, hidden=True))


def _scaling(spec: Spec, terms: list[Term], options: Options) -> set[str]:
    """The random log variances whose mean of 0 gives a variable its scale, as a variance of 1 otherwise would."""
    factors = latents_of(terms, ROW_LEVEL) if options.identification == "standardized" else ()
    variances = (term for term in terms if term.is_variance and term.lhs.text in (*factors, *spec.categories))
    return {name for term in variances for name in term.settings("random")}


def could_be_complete(spec: Spec, written: Iterable[Row]) -> bool:
    """Whether a text may be for `lavaan()`: in some group it writes as many variances as there are normal outcomes."""
    stated = Counter(row.group for row in written if row.is_variance and not row.is_zero and row.level == ROW_LEVEL)
    predicting = {row.lhs for row in spec.rows if row.hidden and row.parameter is not None}
    outcomes = set(spec.level(ROW_LEVEL).outcomes) - set(spec.families) - predicting
    absent = Counter(group for group, _ in spec.absent)
    return any(count >= len(outcomes) - absent[group] for group, count in stated.items())
