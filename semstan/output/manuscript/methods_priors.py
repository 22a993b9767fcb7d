"""The sentences of a methods paragraph that give the priors: the user's in full, and the defaults by family."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from semstan.ir.grouping import grouped
from semstan.ir.prior import JOINT, ORTHOGONALIZED
from semstan.ir.table import Row, Spec
from semstan.output.manuscript.style import Style
from semstan.output.manuscript.text import literal, series, some
from semstan.results.fitted import Fitted

CLASSES = {
    "regressions": "regression coefficients",
    "means": "latent means",
    "residual_sd": "residual standard deviations",
    "latent_sd": "latent standard deviations",
    "smooth_sd": "standard deviations of the smooths",
    "moderations": "moderation coefficients",
    "shape": "shape parameters",
    "df": "degrees of freedom",
}
SCALES = {"sd": "standard deviation", "var": "variance", "prec": "precision"}


def prior_sentences(fit: Fitted, style: Style, priors: pd.DataFrame) -> Iterator[str]:
    """The table of priors tells the defaults from the user's, in a loaded fit too."""
    spec, notes = fit.spec, dict(zip(priors["parameter"], priors["note"].fillna(""), strict=True))
    sampled = fit.unrotated.spec
    rows = [row for row in map(sampled.row_of, sampled.holders) if row.prior and not row.hidden]
    yield from shrinkage_sentences(spec)
    rows = [row for row in rows if not row.shrunk]
    defaults = [row for row in rows if "; default" in f"; {notes.get(spec.row_name(row), '')}"]
    if stated := list(_stated(spec, style, rows, set(defaults))):
        yield f"We specified {'these priors:' if stated[1:] else 'the prior'} {'; '.join(stated)}."
    if families := grouped((_family(row), _class(spec, row)) for row in defaults):
        kinds = "; ".join(f"{family} for {series(dict.fromkeys(own))}" for family, own in families.items())
        which = "The other priors" if stated or any(row.shrunk for row in spec.rows) else "The priors"
        scaled = ", scaled to the data" if fit.datasets else ""
        moved = [row for row in defaults if row.prior and row.prior.on == ORTHOGONALIZED]
        scaled += " and stated for orthogonalized predictors and effects" if moved and fit.datasets else ""
        yield f"{which} were semstan's weakly informative defaults{scaled}: {kinds}."
    if any(len(block.factors) > 1 for block in spec.exploratory):
        yield "Priors were placed on the unrotated solution."


def shrinkage_sentences(spec: Spec) -> Iterator[str]:
    kinds = {"=~": ("cross-loadings", "standardized values"), "~~": ("residual covariances", "correlations")}
    for op, rows in grouped((row.op, row) for row in spec.rows if row.shrunk and row.prior).items():
        count, prior = len({row.parameter for row in rows}), _text(rows[0])
        yield f"We freed {count:,} {kinds[op][0]}, with {prior} priors on their {kinds[op][1]}."


def _stated(spec: Spec, style: Style, rows: list[Row], defaults: set[Row]) -> Iterator[str]:
    def name(row: Row) -> str:
        return style.row(row) + (f" [{literal(', '.join(places))}]" if (places := spec.place_names(row)) else "")

    for kind, own in grouped((spec.prior_class(row), row) for row in rows).items():
        for prior, holders in grouped((_prior(row), row) for row in own if row not in defaults).items():
            is_all = len(holders) == len(own) > 1
            yield f"{prior} for " + (f"the {CLASSES.get(kind, kind)}" if is_all else some(map(name, holders)))


def _text(row: Row) -> str:
    assert row.prior is not None
    return literal(replace(row.prior, scale=None, on=None))


def _prior(row: Row) -> str:
    """With what it is on."""
    assert row.prior is not None
    if row.prior.family in JOINT:
        matrix = (
            "correlation" if row.prior.family == "lkj" else "precision" if row.prior.scale == "prec" else "covariance"
        )
        return f"{_text(row)} on the {matrix} matrix"
    scale = "correlation" if row.is_covariance else SCALES.get(row.prior.scale or "")
    return f"{_text(row)} on the {scale}" if scale else _text(row)


def _class(spec: Spec, row: Row) -> str:
    """A model may have both single correlations and whole matrices, with different priors."""
    kind = spec.prior_class(row)
    return "correlation matrices" if row.prior and row.prior.family == "lkj" else CLASSES.get(kind, kind)


def _family(row: Row) -> str:
    assert row.prior is not None
    if row.prior.family == "normal":
        return "half-normal" if row.is_variance or row.is_smooth else "normal"
    return "uniform" if _text(row) == "beta(1, 1)" else _text(row).replace("lkj", "LKJ")
