"""Auxiliary variables, which inform the missing values and are no part of the model.

They are regressed on all the model's observed variables, with residuals that covary freely. That restricts
nothing, so the likelihood is that of saturated correlates, and its factor for the model's variables stays as it was.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from semstan.data.collinearity import dependencies
from semstan.data.dataset import Dataset
from semstan.data.prepare import prepare
from semstan.data.source import Source
from semstan.errors import SemstanError
from semstan.ir.families import FAMILIES
from semstan.ir.hidden import auxiliaries
from semstan.ir.table import BETWEEN, WITHIN, Level, Spec
from semstan.options import Options


def prepare_with_auxiliaries(
    sources: Sequence[Source], spec: Spec, options: Options
) -> tuple[Spec, tuple[Dataset, ...]]:
    """The data, and `spec` with any auxiliary variables as outcomes that have no rows yet."""

    def prepared(own: Spec) -> tuple[Dataset, ...]:
        return tuple(prepare(source, own, options) for source in sources)

    if not options.auxiliary:
        return spec, prepared(spec)
    listed = ", ".join(options.auxiliary)
    extended = _with_outcomes(spec, sources[0], options)
    datasets = prepared(spec if sources[0].from_moments else extended)
    if not (incomplete := _incomplete(spec, datasets[0])):
        note = f"The model's variables have no missing values, so the auxiliary variables ({listed}) are not used."
        return spec, with_note(prepared(spec), note)
    _refuse_discrete(spec, incomplete)
    if constant := tuple(_constant(extended, datasets[0])):
        extended = replace(extended, absent=extended.absent + constant)
        datasets = prepared(extended)
    note = f"Auxiliary variables ({listed}) inform the missing values, by a regression on the model's variables."
    return extended, with_note(datasets, note)


def _with_outcomes(spec: Spec, source: Source, options: Options) -> Spec:
    if options.missing == "listwise":
        raise SemstanError('auxiliary= informs missing values, and missing="listwise" drops them. Choose one.')
    added: dict[int, list[str]] = {WITHIN: [], BETWEEN: []}
    for name in options.auxiliary:
        if name in (options.group, options.cluster):
            option = "group" if name == options.group else "cluster"
            raise SemstanError(f"{name} is the {option}= column, so it cannot be in auxiliary= too.")
        columns = source.dummies(name) or (name,)
        if any(column in level for column in (name, *columns) for level in spec.levels):
            raise SemstanError(f"{name} is a variable of the model, so it cannot be in auxiliary= too.")
        if options.cluster is None or not source.is_cluster_level(name, options.cluster, options.group):
            added[WITHIN] += columns
        added[BETWEEN] += columns
    levels = (
        Level(level.latents, (*level.outcomes, *added[number]), level.covariates)
        for number, level in enumerate(spec.levels, 1)
    )
    return replace(spec, levels=tuple(levels))


def _incomplete(spec: Spec, dataset: Dataset) -> list[str]:
    """The model's variables that lack a value in a group that uses them."""
    return [
        name
        for name in spec.observed
        if any(
            sample.counts[dataset.names.index(name)] < sample.n and (group, name) not in spec.absent
            for group, sample in enumerate(dataset.sample.groups)
        )
    ]


def _refuse_discrete(spec: Spec, incomplete: list[str]) -> None:
    for name in incomplete:
        family = spec.families.get(name, "probit")
        if family != "probit" and FAMILIES[family].discrete:
            remedy = 'link="probit"' if name in spec.categories else "a list of frames imputed with them"
            raise SemstanError(
                f"auxiliary= variables cannot inform the missing values of {name}, a {family} outcome. Use {remedy}."
            )


def _constant(spec: Spec, dataset: Dataset) -> Iterator[tuple[int, str]]:
    """The groups in which an auxiliary variable says nothing, such as a category that does not occur there."""
    for group, sample in enumerate(dataset.sample.groups):
        for name in auxiliaries(spec):
            if dependencies(sample, [name]):
                yield group, name


def with_note(datasets: tuple[Dataset, ...], note: str) -> tuple[Dataset, ...]:
    return tuple(replace(dataset, notes=(*dataset.notes, note)) for dataset in datasets)
