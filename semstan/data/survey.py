"""The columns that `weights=`, `strata=` and `psu=` name, read and checked before any row is dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.arrays import Flags, Floats, Ints
from semstan.data.column import Column, as_text
from semstan.data.dataset import Dataset
from semstan.data.design import Design
from semstan.data.moments import needs_rows
from semstan.data.source import Source, shared_values
from semstan.errors import SemstanError, abridged
from semstan.options import Options

NAMED = 5  # strata in a message
NO_WEIGHT = "a weight of 0"


def with_designs(sources: Sequence[Source], options: Options) -> tuple[Source, ...]:
    """Rows of weight 0 count only in the design. They lose their values, so they add no category, group or code."""
    first = sources[0]
    if not options.is_survey or first.design is not None:
        return tuple(sources)
    if len(options.id_columns(first.columns)) > 1:  # which the language refuses
        return tuple(sources)
    if first.from_moments:
        raise needs_rows(" and ".join(f"{name}=" for name in ("weights", "strata", "psu") if getattr(options, name)))
    weights = {level: _weights(first.column(name)) for level, name in options.weight_columns.items()}
    inside = np.ones(len(first.stacked), dtype=bool)
    for own in weights.values():
        inside &= own > 0
    if not inside.any():
        raise SemstanError(f"Every row has a weight of 0 in {' or '.join(options.weight_columns.values())}.")
    for place in np.flatnonzero(inside != np.tile(inside[first.rows], len(sources)))[:1]:
        raise SemstanError(
            f"The weight of {first.row_name(int(place))} is 0 in some frames and not in others. Imputed frames must "
            "have the same subpopulation."
        )
    changes = {} if inside.all() else {"stacked": _only(first.stacked, inside), "_read": {}}
    found = []
    for source in sources:
        by_level = {level: column[source.rows] for level, column in weights.items()}
        cluster = _clusters(source, options)
        if cluster is not None and "between" in by_level:
            _require_one_weight(source, by_level["between"], cluster, options)
        design = _design(source, options, cluster, inside[source.rows])
        found.append(replace(source, weights=by_level, design=design, **changes))
    return tuple(found)


def weighted(dataset: Dataset, weights: Mapping[str, Floats]) -> Dataset:
    """With its rows' weights by level, each scaled to a mean of 1: with two levels, those of rows in each cluster."""
    if not weights:
        return dataset
    rows = weights.get("within", np.ones(len(dataset)))
    rows = rows / rows.max()
    if not dataset.clusters:
        return replace(dataset, weights=rows / rows.mean())
    level = dataset.clusters[0]
    own = weights.get("between", np.ones(len(dataset)))[dataset.unit_rows(2)]
    own = own / own.max()
    own /= own.mean()
    return replace(
        dataset, weights=rows * (own / level.means(rows))[level.of_row], clusters=(replace(level, weights=own),)
    )


def _weights(column: Column) -> Floats:
    try:
        weights = column.numbers
    except SemstanError as error:
        raise SemstanError(f"The weights must be numbers. {error}") from None
    for wrong, what, remedy in (
        (np.isnan(weights), "missing", "Give every row a weight; one of 0 keeps a row in the design alone."),
        (np.isinf(weights), "infinite", "A weight is 1 over the probability of being sampled, which can't be 0."),
        (weights < 0, "negative", "Weights can't be below 0. If it is a code for a row outside the sample, make it 0."),
    ):
        if wrong.any():
            value = "" if what == "missing" else f" ({weights[wrong][0]:.7g})"
            raise SemstanError(f"The weight {column.name} is {what}{value} in {_where(column, wrong)}. {remedy}")
    return weights


def _where(column: Column, wrong: Flags, start: int = 0) -> str:
    first = column.row_name(start + int(wrong.argmax()))
    return f"{wrong.sum():,} rows, first in {first}" if wrong.sum() > 1 else first


def _only(frame: pd.DataFrame, rows: Flags) -> pd.DataFrame:
    """With missing values in all other rows. Long ids would lose digits as floats."""
    columns = (series.convert_dtypes() if series.dtype.kind in "iub" else series for _, series in frame.items())
    return pd.concat([series.where(rows) for series in columns], axis="columns")


def _clusters(source: Source, options: Options) -> Ints | None:
    if options.cluster is None:
        return None
    group = np.zeros(len(source.index), np.intp)
    if options.group is not None:
        group = source.column(options.group).named[0][source.rows]
    return source.cluster_codes(options.id_columns(source.columns), group)


def _require_one_weight(source: Source, weights: Floats, cluster: Ints, options: Options) -> None:
    shared, odd = shared_values(weights, cluster)
    for row in odd[:1]:
        raise SemstanError(
            f"{options.weight_columns['between']} is the weight of a cluster, but varies inside "
            f"{_cluster_name(source, options, row)}: {shared[cluster[row]]:.10g} and {weights[row]:.10g}. The weights "
            'of rows are weights={"within": ...}.'
        )


def _cluster_name(source: Source, options: Options, row: int) -> str:
    assert isinstance(options.cluster, str)
    return f"{options.cluster} {as_text(source.column(options.cluster).series.iloc[source.rows.start + row])}"


def _design(source: Source, options: Options, cluster: Ints | None, inside: Flags) -> Design:
    """A row that is in no PSU gets -1. It has no weight, or no cluster, and so is dropped."""
    stratum, unit = np.zeros(len(inside), np.intp), np.arange(len(inside)) if cluster is None else cluster
    if options.strata is not None:
        stratum = _ids(source, "strata", options.strata, inside)
    if options.psu is not None:
        unit = _ids(source, "psu", options.psu, inside)
    known, psu = (stratum >= 0) & (unit >= 0), np.full(len(inside), -1, dtype=np.intp)
    psu[known], cells = pd.factorize((unit * (width := stratum.max() + 1) + stratum)[known])
    stratum_of_psu, strata = pd.factorize(cells % width)
    if cluster is not None:
        for row in shared_values(np.where(known, psu, np.nan), cluster)[1][:1]:
            raise SemstanError(
                f"{_cluster_name(source, options, row)} has rows in several strata or PSUs, but each cluster must lie "
                "in one. If cluster ids recur, give each cluster an id of its own."
            )
    design = Design(psu, stratum_of_psu)
    if len(lonely := strata[design.psus_in_stratum == 1]) and (options.strata or options.psu):
        raise _lonely(source, options, lonely)
    return design


def _ids(source: Source, option: str, name: str, inside: Flags) -> Ints:
    column = source.column(name)
    ids = column.named[0][source.rows]
    if (lacking := (ids < 0) & inside).any():
        raise SemstanError(
            f"{name}, which {option}= names, is missing in {_where(column, lacking, source.rows.start)}. Every row "
            "with a weight needs its place in the design: fill in the ids, or remove these rows."
        )
    return ids


def _lonely(source: Source, options: Options, strata: Ints) -> SemstanError:
    if options.strata is None:
        return SemstanError(f"{options.psu} has a single value, and one PSU gives no sampling variance. Check psu=.")
    names = abridged([source.column(options.strata).named[1][code] for code in strata], NAMED)
    which = (
        f"Stratum {names} of {options.strata} has" if len(strata) == 1 else f"Strata {names} of {options.strata} have"
    )
    unit = "PSU" if options.psu else "cluster" if options.cluster else "row"
    return SemstanError(
        f"{which} only one {unit}, which gives no sampling variance. Merge such a stratum with a similar one, or leave "
        "strata= out, which makes intervals a little wider. If these data are a subpopulation, pass the whole sample, "
        "with weights of 0 for the other rows."
    )
