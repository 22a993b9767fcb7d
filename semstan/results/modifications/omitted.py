"""The parameters that a model leaves at 0 by not naming them."""

from collections.abc import Iterator
from itertools import combinations, product

from semstan.ir.equations import ancestors, equations
from semstan.ir.families import NORMAL
from semstan.ir.table import Node, Row, Spec


class Roles:
    """What each variable does in one group and level, by the user's own rows."""

    def __init__(self, spec: Spec, group: int, level: int, items: bool) -> None:
        self.spec, self.group, self.level = spec, group, level
        self.rows = [row for row in spec.rows if (row.group, row.level) == (group, level) and not row.hidden]
        loadings, paths = ([row for row in self.rows if row.op == op] for op in ("=~", "~"))
        self.factors = dict.fromkeys(row.lhs for row in loadings)
        self.indicators = dict.fromkeys(row.rhs for row in loadings)
        self.higher_order = {row.lhs for row in loadings if self.is_latent(row.rhs)}
        self.regressed = dict.fromkeys(row.lhs for row in paths)
        self.predictors = dict.fromkeys(name for row in paths for name in row.predictors if name in spec.level(level))
        self.modelled = {row.lhs for row in self.rows if not row.moderation}
        variances = {row.lhs for row in self.rows if row.is_variance and not row.is_zero}
        varying = (name for name in spec.level(level).modelled if name in variances)
        self.covarying = [name for name in varying if items or spec.family_at(Node(name, level)) is NORMAL]

    def is_latent(self, name: str) -> bool:
        return self.spec.is_latent(Node(name, self.level))

    def is_only_an_item(self, name: str) -> bool:
        structural = self.is_latent(name) or name in self.regressed or name in self.predictors
        return name in self.indicators and not structural

    def omitted(self, loops: bool) -> Iterator[Row]:
        """Cross-loadings, covariances and regressions. `loops` is whether they may close a feedback loop."""
        system, level = equations(self.spec, self.group), self.level
        above = {name: ancestors(system, Node(name, level)) for name in self.factors | self.predictors | self.regressed}
        paths = {(row.outcome.name, row.predictors) for row in self.rows if row.is_coefficient and not row.knots}
        for row in (*self._loadings(), *self._regressions()):
            (predictor,), outcome = row.predictors, row.outcome
            # A logit is no predictor, and what it depends on, its outcome does.
            if predictor in self.spec.owners or self._is_after_owner(outcome, predictor, above):
                continue
            circular = outcome in above.get(predictor, ()) or outcome.name == predictor
            if (outcome.name, row.predictors) not in paths and not (circular and (row.op == "=~" or not loops)):
                paths.add((outcome.name, row.predictors))
                if outcome.name != predictor and not (predictor in self.indicators and self._loads(predictor, row.lhs)):
                    yield row
        slots = {row.slot for row in self.rows}
        for pair in combinations(self.covarying, 2):
            mixed = any(map(self.is_only_an_item, pair)) and any(name in self.factors for name in pair)
            if not mixed and (row := self._row(pair[0], "~~", pair[1])).slot not in slots:
                yield row

    def _is_after_owner(self, outcome: Node, predictor: str, above: dict[str, set[Node]]) -> bool:
        owner = self.spec.owners.get(outcome.name)
        return owner is not None and (owner == predictor or Node(owner, self.level) in above.get(predictor, ()))

    def _row(self, lhs: str, op: str, rhs: str) -> Row:
        return Row(lhs, op, rhs, self.group, self.level, value=0.0)

    def _loads(self, indicator: str, factor: str) -> bool:
        return any((row.lhs, row.op, row.rhs) == (factor, "=~", indicator) for row in self.rows)

    def _loadings(self) -> Iterator[Row]:
        for factor, name in product(self.factors, self.indicators):
            if name in self.modelled and (factor in self.higher_order or not self.is_latent(name)):
                yield self._row(factor, "=~", name)

    def _regressions(self) -> Iterator[Row]:
        """Among the variables of the structural model, if there is one; and of every indicator on the covariates."""
        if not self.regressed:
            return
        covariates = [name for name in self.predictors if name not in self.modelled]
        structural = [name for name in self.regressed | self.predictors | self.factors if name in self.modelled]
        outcomes = [name for name in self.regressed if not self.is_only_an_item(name)]
        items = [name for name in self.indicators if name in self.modelled]
        for outcome, name in product(outcomes, structural):
            is_item = name in self.indicators and not self.is_latent(name) and name not in self.predictors
            if not is_item and (self.is_latent(outcome) or outcome not in self.indicators or name in self.predictors):
                yield self._row(outcome, "~", name)
        for outcome, name in product(dict.fromkeys([*structural, *items]), covariates):
            yield self._row(outcome, "~", name)

    def displaced(self, row: Row) -> list[Row]:
        """The covariances whose default would change with a new regression, as rows with their present values."""
        newly = [row.lhs] if row.lhs not in self.regressed else []
        newly += [row.rhs] if row.rhs in self.regressed and row.rhs not in self.predictors else []
        newly = [name for name in newly if row.op == "~" and name not in self.indicators]
        kept = [own for own in self.rows if own.is_covariance and {own.lhs, own.rhs}.intersection(newly)]
        busy = self.predictors | self.indicators
        if row.lhs in newly and row.lhs not in busy:  # it would covary with the other terminal outcomes
            others = (name for name in self.regressed if name not in busy and name in self.covarying)
            added = (self._row(row.lhs, "~~", name) for name in others)
            kept += [own for own in added if all(own.slot != other.slot for other in kept)]
        return kept
