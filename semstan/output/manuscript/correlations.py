"""The table of the latent variables' correlations, with their reliabilities."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from semstan.errors import SemstanError
from semstan.ir.grouping import grouped
from semstan.output.diagrams.texts import growth_factors
from semstan.output.manuscript.style import Subject, rows_at, stacked
from semstan.output.manuscript.table import JournalTable, Line
from semstan.output.manuscript.text import DASH, number, series
from semstan.results.implied import moments_in_batches
from semstan.results.intervals import describe
from semstan.results.quantities import place
from semstan.results.reliability import reliability

MOST_WITH_INTERVALS = 6  # latent variables; more would need too small a type


def correlations(subject: Subject) -> JournalTable:
    """Those that the model implies, so that they exist for latent variables with predictors too."""
    fit, style, spec = subject.fit, subject.style, subject.fit.spec
    _ = fit.scales  # refuses an edited likelihood
    matrices, omegas = _latent_correlations(subject), _omegas(subject)
    if not matrices:
        raise SemstanError('This model has no latent variables to correlate. Try the table "paths".')
    most = max(len(names) for names, _ in matrices.values())
    intervals = most <= MOST_WITH_INTERVALS if style.intervals is None else style.intervals
    panels, size = {}, most if most > 1 else 0
    for (group, level), (names, figures) in sorted(matrices.items()):
        lines = []
        for i, name in enumerate(names):
            below = [figures[i * len(names) + j] for j in range(i)]
            omega = [] if omegas is None else rows_at(omegas, factor=name, **place(spec, group, level))[:1] or [None]
            medians = [number(own.median, style.digits, True) if own else "" for own in omega]
            medians += [
                number(own.median, style.digits, True) if intervals else style.starred(own, True) for own in below
            ]
            rest = [DASH, *[""] * (size - i - 1)] if size else []
            lines.append(Line([f"{i + 1}. {style.name(name)}" if size else style.name(name), *medians, *rest]))
            limits = [style.bracketed(own, True) if own else "" for own in (*omega, *below)]
            if intervals and any(limits):
                lines.append(Line(["", *limits, *[""] * len(rest)], "interval"))
        panels[subject.place(group, level)] = lines
    heads = [("Latent variable",), *([] if omegas is None else [("ω",)]), *((str(k + 1),) for k in range(size))]
    if len(heads) == 1:
        raise SemstanError("This model has one latent variable and no reliability, so there is nothing to tabulate.")
    brackets = f", with {style.percent}equal-tailed credible intervals in brackets" if intervals else ""
    parts = [f"Entries are {subject.distribution} medians{brackets}."]
    parts += ["The correlations are those that the model implies."] if size else []
    if omegas is not None:
        parts.append("ω = McDonald's omega, the share of variance in the sum of a factor's items that is due to it.")
        if turned := dict.fromkeys(name for names in omegas["reversed"] if names for name in names.split(", ")):
            parts.append(f"Reversed for that sum: {'; '.join(map(style.name, turned))}.")
    what = series([*(["Correlations"] if size else []), *([] if omegas is None else ["Reliabilities"])])
    note = subject.note(*parts, last=style.star if size and not intervals else "")
    return JournalTable(f"{what} of the Latent Variables", heads, stacked(panels), note)


def _omegas(subject: Subject) -> pd.DataFrame | None:
    """None where no latent variable is a scale's factor. Nobody sums the waves of a growth model."""
    with suppress(SemstanError):
        found = reliability(subject.fit, subject.style.prob, "observed")
        found = found[~found["factor"].isin([node.name for node in growth_factors(subject.fit.spec)])]
        return found if len(found) else None
    return None


def _latent_correlations(subject: Subject) -> dict[tuple[int, int], tuple[list[str], list[Any]]]:
    """By group and level: the latent variables that vary, and the figures of their matrix, row after row."""
    spec, batches = subject.fit.spec, []
    written = {name for row in spec.rows if not row.hidden for name in (row.lhs, row.random)}
    names: dict[tuple[int, int], list[str]] = {}
    for _, moments in moments_in_batches(subject.fit):
        for key, each in moments.items():
            assert each.cov is not None
            latents = (k for k, node in enumerate(each.nodes) if node.name in spec.level(key[1]).latents)
            own = [k for k in latents if each.nodes[k].name in written and each.variance[:, k].any()]
            if own:
                names[key], sd = [each.nodes[k].name for k in own], np.sqrt(each.variance[:, own])
                matrix = each.cov[:, own][:, :, own] / (sd[:, :, None] * sd[:, None, :])
                batches.append((key, matrix.reshape(len(matrix), -1)))
    return {
        key: (names[key], list(describe(np.concatenate(own), subject.style.prob).itertuples()))
        for key, own in grouped(batches).items()
    }
