"""A fit at a glance: the verdict first, then the model, the data, the estimates and the priors."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from platform import python_version
from typing import NamedTuple

import numpy as np
import pandas as pd

from semstan.analysis.priors.classes import is_class_specific
from semstan.arrays import Flags, Ints
from semstan.data.dataset import Dataset
from semstan.data.units import crossed_pairs
from semstan.errors import counted
from semstan.inference.diagnostics import Diagnostics
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.language.invariance import equality_class
from semstan.options import Options
from semstan.output.classes import class_sections
from semstan.output.document import Block, Code, Document, Paragraph, Section, Table
from semstan.output.occasions import occasion_lines, random_variance_lines
from semstan.output.survey import design_sections
from semstan.output.tables import Columns, estimate_sections, icc_sections
from semstan.results.edits import description
from semstan.results.fitted import Fitted


def summary(fit: Fitted, diagnostics: Diagnostics, priors: pd.DataFrame, columns: Columns) -> Document:
    opening = [verdict_section(fit, diagnostics), model_section(fit), data_section(fit)]
    opening += [*design_sections(fit), *class_sections(fit, columns)]
    return Document.of(
        [*opening, *icc_sections(fit, columns), *estimate_sections(fit, columns), priors_section(priors)]
    )


def verdict_section(fit: Fitted, found: Diagnostics) -> Section:
    verdict = Paragraph(found.verdict, "good" if found.converged else "warning")
    paragraphs = [verdict, *(Paragraph(f"Note: {note}") for note in found.notes), Paragraph(run_line(fit))]
    if found.speed:
        paragraphs.append(Paragraph(str(found.speed)))
    if fit.posterior.edited:
        paragraphs.insert(1, Paragraph(description(fit.posterior), "warning"))
    if fit.posterior.prior_only:
        paragraphs.insert(1, Paragraph("Prior only: these draws come from the priors, not the data.", "warning"))
    return Section("", paragraphs)


class Provenance(NamedTuple):
    """What reports and saved files keep beside a fit: the model's text, its program, priors and software versions."""

    text: str
    stan_code: str
    priors: pd.DataFrame
    versions: Mapping[str, str]


def run_line(fit: Fitted) -> str:
    posterior = fit.posterior
    chains, draws = posterior.values.shape[:2]
    frames = f" for each of {fit.frames} imputed frames" if fit.frames > 1 else ""
    remarks = ("" if posterior.tuned else ", untuned") + (", edited program" if posterior.edited else "")
    return (
        f"{counted(chains // fit.frames, 'chain')} of {counted(draws, 'draw')}{frames}, after {posterior.warmup:,} of "
        f"warmup ({posterior.backend}{remarks}, seed {posterior.seed}, {posterior.seconds:.1f} s)."
    )


def versions(backend: str) -> dict[str, str]:
    engine = {"cmdstan": "cmdstanpy"}.get(backend, "stanli")
    packages = dict.fromkeys(("semstan", engine, "stanli", "numpy", "scipy", "pandas", "arviz"))
    return {name: version(name) for name in packages} | {"Python": python_version()}


def model_section(fit: Fitted) -> Section:
    spec, options = fit.spec, fit.options
    as_written = (options.kind, options.identification) == ("lavaan", "marker")
    scale = "identified as written" if as_written else f"{options.identification} identification"
    if rotations := list(dict.fromkeys(f"{block.method} rotation" for block in spec.exploratory)):
        exploratory = {node for block in spec.exploratory for node in block.nodes}
        has_others = any(row.op == "=~" and Node(row.lhs, row.level) not in exploratory for row in spec.rows)
        scale = "; ".join([*rotations, scale] if has_others else rotations)
    kind = f'kind="{options.kind}"; ' if options.kind in ("growth", "lavaan") else ""
    facts = f"{counted(spec.n_parameters, 'free parameter')}; {kind}{scale}; {options.form} form."
    lines = [facts, *_equalities(options), *_classes(spec), *_families(spec), *_non_normal_predictors(spec)]
    lines += random_variance_lines(spec)
    return Section("Model", [Code("\n".join(spec.equations)), *map(Paragraph, lines)])


def _equalities(options: Options) -> Iterator[str]:
    if options.group_equal:
        but = f", except {', '.join(options.group_partial)}" if options.group_partial else ""
        yield f"Equal across groups: {', '.join(options.group_equal)}{but}."
    for name, sd in options.group_similar.items():
        yield f"Approximately equal across groups: {name}, with differences of SD {sd:g}."


def _classes(spec: Spec) -> Iterator[str]:
    if spec.classes == 1:
        return
    units = "" if not spec.multilevel else " of rows" if spec.class_level == ROW_LEVEL else " of clusters"
    own = (row for row in spec.rows if is_class_specific(spec, row.parameter) and not spec.is_membership(row))
    words = ", ".join(dict.fromkeys(equality_class(spec, row) for row in own)) or "fixed values"
    yield f"{spec.classes} latent classes{units}, which differ in: {words}."


def _families(spec: Spec) -> Iterator[str]:
    for family in dict.fromkeys(own for name, own in spec.families.items() if name not in spec.owners):
        names = [name for name, own in spec.families.items() if own == family]
        kind = f"Ordinal, with a {family} link" if spec.family(names[0]).cumulative else f"Family {family}"
        yield f"{kind}: {', '.join(names)}."


def _non_normal_predictors(spec: Spec) -> Iterator[str]:
    predictors = (name for row in spec.rows if row.op == "~" and not row.hidden for name in row.predictors)
    for name in dict.fromkeys(name for name in predictors if name in spec.families):
        how = "latent response" if spec.family(name).latent_response else "observed value"
        yield f"{name} predicts other variables by its {how}."


def data_section(fit: Fitted) -> Section:
    if not fit.datasets:
        return Section("Data", [Paragraph("None. What rests on a covariate's variance is left blank.")])
    spec, dataset = fit.spec, fit.datasets[0]
    lines = [*_rows(dataset), *_missing(spec, dataset), *_clusters(fit, dataset), *occasion_lines(spec, dataset)]
    if fit.frames > 1:
        lines.append(f"The draws of {fit.frames} imputed frames are pooled; these counts are the first frame's.")
    lines += dict.fromkeys(note for each in fit.datasets for note in each.notes)
    blocks: list[Block] = list(map(Paragraph, lines))
    if spec.user_groups:
        blocks.append(_groups(fit, dataset))
    return Section("Data", blocks)


def _rows(dataset: Dataset) -> Iterator[str]:
    if dataset.from_moments:
        yield f"Means and covariances of {counted(len(dataset), 'case')}."
    elif dataset.dropped:
        reasons = ", ".join(f"{count:,} for {reason}" for reason, count in dataset.dropped.items())
        yield f"{counted(len(dataset), 'row')} used; {sum(dataset.dropped.values()):,} dropped: {reasons}."
    else:
        yield f"{counted(len(dataset), 'row')} used; none dropped."


def _missing(spec: Spec, dataset: Dataset) -> Iterator[str]:
    if dataset.from_moments:
        return
    if dataset.sample.complete:
        yield "No missing values."
        return
    missing = missing_values(spec, dataset)
    yield (
        f"{counted(int(missing.sum()), 'missing value')} ({missing.mean():.1%}) in "
        f"{counted(int(missing.any(axis=1).sum()), 'row')}; every observed value is used, assuming missing at random."
    )


def missing_values(spec: Spec, dataset: Dataset) -> Flags:
    """Rows × the observed variables that the user's model names."""
    missing = np.isnan(dataset.values)
    for cell, name in spec.absent:
        missing[dataset.group == spec.group_of(cell), dataset.names.index(name)] = False
    return missing[:, np.isin(dataset.names, named_columns(spec, dataset))]


def named_columns(spec: Spec, dataset: Dataset) -> list[str]:
    """In the data's order, which is not the table's once incomplete covariates have become outcomes."""
    hidden = {*hidden_variables(spec), *spec.owners}
    return [name for name in dataset.names if name not in hidden]


def _clusters(fit: Fitted, dataset: Dataset) -> Iterator[str]:
    spec = fit.spec
    for level in spec.cluster_levels:
        sizes, name, parent = np.bincount(dataset.unit(level)), spec.level(level).name, spec.level(level).parent
        line = f"{counted(len(sizes), 'cluster')} ({name or fit.options.cluster}) of {_sizes(sizes, 'row')}"
        if parent is not None:
            held = np.bincount(dataset.unit(parent)[dataset.unit_rows(level)])
            line += f", nested in {spec.level_name(parent)}, whose clusters hold {_sizes(held, 'of them', False)}"
        if crossed := [spec.level_name(other) for other, own in crossed_pairs(spec) if own == level]:
            line += f", crossed with {' and '.join(crossed)}"
        yield f"{line}."


def _sizes(sizes: Ints, what: str, has_plural: bool = True) -> str:
    largest = counted(int(sizes.max()), what) if has_plural else f"{sizes.max():,} {what}"
    return f"{largest} each" if np.ptp(sizes) == 0 else f"{sizes.min():,} to {largest} (mean {sizes.mean():.1f})"


def _groups(fit: Fitted, dataset: Dataset) -> Table:
    groups = fit.spec.user_groups
    counts = {"Rows": np.bincount(dataset.group, minlength=len(groups))}
    for level in fit.spec.cluster_levels:
        title = f"Clusters ({name})" if (name := fit.spec.level(level).name) else "Clusters"
        counts[title] = np.bincount(dataset.group[dataset.unit_rows(level)], minlength=len(groups))
    rows = [[name, *(f"{column[place]:,}" for column in counts.values())] for place, name in enumerate(groups)]
    return Table([f"Group ({fit.options.group})", *counts], rows)


def priors_section(priors: pd.DataFrame) -> Section:
    rows = priors[["parameter", "prior", "note"]].fillna("").astype(str).to_numpy().tolist()
    return Section("Priors", [Table(["Parameter", "Prior", "Note"], rows, text_columns=3)])
