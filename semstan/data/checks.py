"""Data from which the model can't be estimated are refused, with the name of the column."""

from collections import defaultdict

import numpy as np

from semstan.data.categorical import categorical_covariates
from semstan.data.censoring import require_uncensored
from semstan.data.coding import dummy_origins
from semstan.data.dataset import Dataset
from semstan.data.logits import require_logits_seen
from semstan.data.moderators import only_in_data
from semstan.data.sample import Sample, dependencies
from semstan.data.units import require_distinct_levels
from semstan.errors import SemstanError
from semstan.ir.families import LATENT_LINK
from semstan.ir.table import ROW_LEVEL, Row, Spec

SPARE_ROWS = 5  # with fewer rows beyond the number of columns, rounded scores are collinear by chance
LEAVE_OUT = (
    "Leave it out of that group with group: blocks (where latent means are 0 unless written, as in f ~ 1), "
    "or drop the group."
)


def check(dataset: Dataset, spec: Spec) -> None:
    if not (sizes := np.bincount(dataset.group, minlength=spec.n_groups)).all():
        where = f"left ({_reasons(dataset)})" if dataset.dropped else "in one of the imputed frames"
        raise SemstanError(f"No rows of group {spec.groups[sizes.argmin()]} are {where}.")
    where = f" in the rows that are used ({_reasons(dataset)})" if dataset.dropped else ""
    for name, (column, place) in dummy_origins(spec, dataset.dummy_levels).items():
        if np.nanmax(dataset.column(name), initial=0) == 0:
            absent, rows = dataset.dummy_levels[column][place], where or " in every imputed frame"
            raise SemstanError(f"Level {absent} of {column} does not occur{rows}. Merge it with another level.")
    require_logits_seen(spec, dataset, where)
    fixing = only_in_data(spec)
    for name in (name for name in spec.observed if name not in fixing and name not in spec.owners):
        require_uncensored(name, spec.family(name), dataset.column(name), where)
        _require_variance(dataset.sample, name, where)
    check_predicting_outcomes(dataset, spec)
    if spec.multilevel:
        require_distinct_levels(dataset, spec)
        _check_parts(dataset, spec)
    own = untied_rows(spec)
    for group in range(spec.n_groups):
        for level in spec.level_numbers:
            part = _LevelCheck(dataset, spec, group, level, own[group, level])
            part.check_variances()
            part.check_predictors()
            part.check_outcomes()


def check_predicting_outcomes(dataset: Dataset, spec: Spec, lacking: frozenset[str] = frozenset()) -> None:
    by_value = {name for name in spec.families if spec.family(name).discrete_predictor}
    for row in spec.rows if by_value else ():
        if not row.is_coefficient or row.is_zero:
            continue
        for name in by_value.intersection(row.predictors) - lacking:
            if spec.is_cluster_part(spec.node(name, row.level)):  # which is normal, and never observed
                continue
            if count := np.isnan(dataset.column(name)[dataset.group == row.group]).sum():
                link = f"the {LATENT_LINK} link (it then predicts by its latent response)"
                remedy = link if name in spec.categories else "a list of imputed frames"
                raise SemstanError(
                    f"{name} predicts {row.outcome.name} by its observed value, but {count} of its values are "
                    f'missing. Use missing="listwise" or {remedy}.',
                    row.span,
                )


def _reasons(dataset: Dataset) -> str:
    return "; ".join(f"{count} dropped for {reason}" for reason, count in dataset.dropped.items())


def _require_variance(sample: Sample, name: str, where: str, remedy: str = "Take it out of the model.") -> None:
    place = sample.names.index(name)
    if not sample.pairs[place, place]:
        raise SemstanError(f"{name} has no values{where}. {remedy}")
    if sample.sd[place] <= 1e-14 * abs(sample.mean[place]):
        raise SemstanError(f"{name} has no variance{where}: all its values are the same. {remedy}")


def untied_rows(spec: Spec) -> dict[tuple[int, int], list[Row]]:
    """By group and level, the free rows without a tie, a constraint or approximate invariance."""
    informed, found = spec.linked, defaultdict(list)
    for parameter, holders in spec.holders.items():
        if len(holders) == 1 and parameter not in informed and not spec.rows[holders[0]].shrunk:
            row = spec.rows[holders[0]]
            found[row.group, row.level].append(row)
    return found


def _check_parts(dataset: Dataset, spec: Spec) -> None:
    """A variable must vary at its own level, and at each higher one where it predicts."""
    predictors = {(name, row.level) for row in spec.rows if row.op == "~" for name in row.predictors}
    for name in filter(spec.is_split, spec.observed):
        place = spec.observed.index(name)
        if name not in spec.owners:
            _require_varying(dataset, spec, name)
        for part in spec.parts(name)[1:]:
            if part in predictors and dataset.level_sample(part.level).sd[place] < 1e-6 * dataset.sample.sd[place]:
                unit = spec.level(part.level).name or "cluster"
                between = "at that level" if spec.level(part.level).name else "between clusters"
                raise SemstanError(f"{name} has the same mean in every {unit}, so it can't predict {between}.")
    # The normal model of an incomplete covariate would have a variance of 0, and its density no bound.
    categorical = {name for one in categorical_covariates(spec, dataset) for name in one.columns}
    for name in spec.covariates if not spec.has_lags else ():
        if not dataset.is_complete(name) and name not in categorical:
            _require_varying(dataset, spec, name, ", so its missing values need a model of that level")


def _require_varying(dataset: Dataset, spec: Spec, name: str, why: str = "") -> None:
    own = spec.node(name).level
    seen = ~np.isnan(dataset.column(name))
    for level in reversed(spec.levels_above(own)):
        counts = [len(np.unique(dataset.unit(at)[seen])) for at in (own, level)]
        if (counts[0] > counts[1] or not why) and dataset.is_constant_in(name, level):
            unit, only = spec.level(level).name or "cluster", "" if spec.levels_above(level) else " only"
            raise SemstanError(
                f"{name} never varies inside a {unit}{why}. Name it at the {spec.level_name(level)} level"
                f"{only or ', and at none below'}."
            )


class _LevelCheck:
    """One level of one group. A level of clusters is judged on one row for each cluster."""

    def __init__(self, dataset: Dataset, spec: Spec, group: int, level: int, own_rows: list[Row]) -> None:
        self.dataset, self.spec, self.group, self.level, self.own_rows = dataset, spec, group, level, own_rows
        self.sample, self.where = dataset.level_sample(level).groups[group], spec.where(group)
        self.names = {name for name in spec.observed if spec.node(name).level == level}  # observed at this level
        terms = {row.rhs: row.moderation.by if row.moderation else row.factors for row in own_rows}
        self._products = {name: factors for name, factors in terms.items() if len(factors) > 1}

    def _complete(self, terms: list[str]) -> Sample:
        """A sample in which these columns, or products of columns, have the same rows."""
        counts = dict(zip(self.sample.names, self.sample.counts, strict=True))
        if all(counts.get(term) == self.sample.n for term in terms):
            return self.sample
        values, first = self.dataset.unit_means(self.level), self.dataset.unit_rows(self.level)
        rows = np.flatnonzero(self.dataset.group[first] == self.group)
        factors = [list(map(self.spec.observed.index, self._products.get(term, (term,)))) for term in terms]
        needed = sorted({place for places in factors for place in places})
        rows = rows[~np.isnan(values)[:, needed].any(axis=1)[rows]]
        columns = [values.T[places].take(rows, axis=1).prod(axis=0) for places in factors]
        return Sample.of(terms, np.array(columns).T)

    def check_variances(self) -> None:
        for row in self.own_rows if self.spec.groups else ():
            if row.is_variance or row.is_threshold:
                name, remedy = row.lhs, LEAVE_OUT
            elif row.op in ("~", ":~"):
                name, remedy = row.rhs, f"Fix its effect on {row.lhs} to 0 there, or hold it equal across groups."
            else:
                continue
            if name in self.names and (self.group, name) not in self.spec.absent:
                if row.is_variance and (family := self.spec.family(name)).limits:
                    own = self.dataset.column(name)[self.dataset.group == self.group]
                    require_uncensored(name, family, own, self.where, remedy)
                _require_variance(self.sample, name, self.where, remedy)

    def check_predictors(self) -> None:
        predictors = defaultdict(list)
        for row in self.own_rows:
            if (
                row.op == "~"
                and not (row.knots or row.lags)
                and all(name in self.names and name not in self.spec.families for name in row.predictors)
            ):
                predictors[row.lhs].append(row.rhs)
            elif row.moderation and self.names.difference(self.spec.families) >= set(row.moderation.by):
                predictors[f"{row.lhs} :~"].append(row.rhs)
        for names, outcome in {tuple(names): outcome for outcome, names in predictors.items()}.items():
            if len(names) >= self.sample.n:
                units = "rows" if self.level == ROW_LEVEL else "clusters"
                raise SemstanError(
                    f"{outcome} has {len(names)} predictors, but there are only {self.sample.n} {units}{self.where}."
                )
            if self._products.keys() & names or not (self.sample.complete and self.sample.is_regular):
                self._require_independent(list(names), set(names), f"the predictors of {outcome}")

    def check_outcomes(self) -> None:
        if self.sample.complete and self.sample.is_regular:
            return
        level = self.spec.level(self.level)
        seen = {name for name, count in zip(self.sample.names, self.sample.counts, strict=True) if count} & self.names
        outcomes = [name for name in level.outcomes if name in seen and name not in self.spec.families]
        covariates = [name for name in level.covariates if name in seen - only_in_data(self.spec)]
        self._require_independent(covariates + outcomes, set(outcomes), "the model")
        # Few rows may have all the variables, but a copy of one column shows in the rows that have just the two.
        for first, second in np.argwhere(np.triu(np.abs(self.sample.raw_correlation) > 0.95, 1)):
            pair = [self.sample.names[first], self.sample.names[second]]
            if set(pair) <= {*outcomes, *covariates} and not self.sample.complete:
                self._require_independent(pair, set(pair) if set(pair) & set(outcomes) else set(), "the model")

    def _require_independent(self, names: list[str], suspects: set[str], what: str) -> None:
        if not suspects or (len(names) == 1 and names[0] not in self._products):
            return
        sample = self._complete(names)
        for name, others in dependencies(sample, names).items():
            if name in self._products and not others and sample.n > SPARE_ROWS:
                raise SemstanError(f"The product {name} is the same in every row{self.where}. Take it out of {what}.")
            # With few rows any column follows from enough others, so it must hold in all rows that have these.
            involved, is_suspect = [*others, name], name in suspects and sample.n > len(others) + SPARE_ROWS
            if is_suspect and others and name in dependencies(self._complete(involved), involved):
                raise SemstanError(
                    f"{name} is an exact linear function of {', '.join(others)}{self.where}: the columns are "
                    f"collinear. Take one of them out of {what}."
                )
