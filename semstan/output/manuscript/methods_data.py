"""The sentences of a methods paragraph that describe the cases and their missing values."""

from collections.abc import Iterator

from semstan.arrays import Flags
from semstan.data.clock import NUMBERS, Clock
from semstan.data.dataset import Dataset
from semstan.errors import counted
from semstan.inference.posterior import Change
from semstan.ir.hidden import auxiliaries
from semstan.ir.table import BETWEEN, Spec
from semstan.output.manuscript.style import Style, in_clusters
from semstan.output.manuscript.text import literal, series, some
from semstan.output.occasions import SeriesSizes
from semstan.output.summary import missing_values, named_columns
from semstan.output.survey import effects_range
from semstan.results.design_effects import design_figures
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted

REASONS = {"no outcome observed": "having no observed outcome"}


def data_sentences(fit: Fitted, style: Style) -> Iterator[str]:
    if fit.posterior.prior_only:
        yield "The likelihood was left out, so the draws describe the priors and not the data."
        return
    spec, dataset = fit.spec, fit.datasets[0]
    innermost = (spec.multilevel and spec.level(BETWEEN).name) or "cluster"
    for names, mean in (
        (dataset.centres, "the grand mean"),
        (dataset.cluster_centres, f"{style.name(innermost)} means"),
    ):
        if names:
            yield f"We centered {series(map(style.name, names))} on {mean}."
    cases = counted(len(dataset), "case")
    if dataset.from_moments:
        yield f"The data were the summary statistics of {cases}, not the cases themselves."
        return
    cases += in_clusters(spec, dataset, style)
    dropped = series(f"{count:,} for {literal(REASONS.get(why, why))}" for why, count in dataset.dropped.items())
    yield f"The analysis used {cases}{f', after excluding {dropped}' if dropped else ''}."
    if spec.has_lags and dataset.clock is not None:
        yield from _occasions(dataset, dataset.clock, fit.options.time_step is not None)
        yield from _unknown_covariates(spec, dataset, style)
    if fit.options.is_survey:
        yield from _design(fit)
    if fit.frames > 1:
        yield f"Each of {fit.frames} imputed data sets was analyzed separately, and their draws were pooled."
    missing = missing_values(spec, dataset)
    if missing.any() and not has_changed(fit.posterior, Change.LIKELIHOOD):
        yield from _missing(spec, style, named_columns(spec, dataset), missing)
    elif not missing.any() and fit.frames == 1:
        yield f"No values were missing{' in those cases' if dropped else ''}."


def _occasions(dataset: Dataset, clock: Clock, is_rounded: bool) -> Iterator[str]:
    sizes = SeriesSizes.of(dataset)
    step = f", {clock.step_text} apart" if clock.unit != NUMBERS or clock.step != 1 else ""
    yield f"They formed {sizes.text}{step}{', with each time moved to the nearest occasion' if is_rounded else ''}."
    if sizes.skipped:
        yield f"Skipped occasions, {sizes.skipped_text}, were treated as missing at random."


def _unknown_covariates(spec: Spec, dataset: Dataset, style: Style) -> Iterator[str]:
    if dataset.schedules:
        names = some(map(style.name, dataset.schedules))
        yield f"At skipped occasions, {names} kept to the schedule that the other occasions showed."
    own = dict.fromkeys(row.lhs for row in spec.rows if row.hidden and row.lags and row.lhs not in dataset.schedules)
    if own:
        yield f"Where unknown, as before a series, {some(map(style.name, own))} followed a first-order autoregression."


def _design(fit: Fitted) -> Iterator[str]:
    options, figures = fit.options, design_figures(fit.datasets[0])
    if options.weight_columns:
        scaled = "the number of cases"
        if fit.spec.multilevel:
            sums = {"within": "each cluster's size for cases", "between": "the number of clusters for clusters"}
            scaled = series(sums[level] for level in options.weight_columns)
        yield (
            f"The likelihood was weighted by sampling weights, scaled to sum to {scaled} (Kish's effective sample "
            f"size {figures['kish_size']:,.0f})."
        )
    unit = "primary sampling unit" if options.psu else "cluster" if fit.spec.multilevel else "case"
    strata = f" in {figures['strata']:,} strata" if figures["strata"] > 1 else ""
    yield (
        "The posterior draws were rescaled to the design-based sandwich covariance (Williams & Savitsky, 2021), with "
        f"{counted(int(figures['psus']), unit)}{strata} taken as sampled with replacement, and widened to allow for "
        f"the design's {counted(int(figures['df']), 'degree')} of freedom."
    )
    if fit.posterior.unscaled is not None:
        yield f"Design effects ranged {effects_range(fit)}."


def _missing(spec: Spec, style: Style, names: list[str], missing: Flags) -> Iterator[str]:
    share = f"{missing.mean():.1%}" if missing.mean() >= 0.0005 else "under 0.1%"
    count, rows = int(missing.sum()), int(missing.any(axis=1).sum())
    yield (
        f"The likelihood used every observed value, assuming that the {counted(count, 'missing value')} ({share}, in "
        f"{counted(rows, 'case')}) {'were' if count > 1 else 'was'} missing at random."
    )
    outcomes = {row.outcome.name for row in spec.rows if not row.hidden}.union(spec.nominal)
    if covariates := [name for name, own in zip(names, missing.T, strict=True) if own.any() and name not in outcomes]:
        yield f"Incomplete covariates ({some(map(style.name, covariates))}) were modeled along with the outcomes."
    if helping := auxiliaries(spec):
        role = "auxiliary variables" if helping[1:] else "an auxiliary variable"
        yield f"We included {some(map(style.name, helping))} as {role}."
