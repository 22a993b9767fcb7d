"""Finding weak marker indicators, and advice on a better way to scale their factor."""

import re
from collections.abc import Iterator

import numpy as np

from semstan.ir.table import Row, Spec
from semstan.ir.text import statement
from semstan.options import Options
from semstan.results.fitted import Fitted

WEAK = 0.3  # a standardized loading
BETTER = 1.5  # times the marker's loading: an indicator worth moving to

type Loadings = dict[str, list[int]]  # a factor's rows for each indicator, one in each group


def weak_markers(fit: Fitted) -> Iterator[str]:
    spec = fit.spec
    factors = list(_marked_factors(spec))
    if fit.posterior.prior_only or not factors:
        return
    values = fit.values(standardized=True)
    for markers, others in factors:
        # The size in each draw, since a weak marker lets the other loadings swing between signs.
        size = {i: float(np.median(np.abs(values[..., i]))) for rows in (markers, *others) for i in rows}
        marker = min(markers, key=size.__getitem__)
        best = max((min(rows, key=size.__getitem__) for rows in others), key=size.__getitem__)
        if size[marker] < WEAK and size[best] > BETTER * size[marker]:
            row = spec.rows[marker]
            yield (
                f"{spec.row_name(row)} is a weak marker (standardized loading {size[marker]:.2f}), so the scale of "
                f"{row.lhs} is poorly determined. {_advice(spec, fit.options, row, spec.rows[best], size[best])}"
            )


def _factors(spec: Spec) -> dict[tuple[str, int], Loadings]:
    factors: dict[tuple[str, int], Loadings] = {}
    for index, row in enumerate(spec.rows):
        if row.op == "=~" and row.value != 0 and not row.shrunk:
            factors.setdefault((row.lhs, row.level), {}).setdefault(row.rhs, []).append(index)
    return factors


def _marked_factors(spec: Spec) -> Iterator[tuple[list[int], list[list[int]]]]:
    """The fixed loading and the free ones of each factor that takes its scale from one fixed loading.

    The fixed loading of a latent-basis curve is no such marker: it says over which interval change is measured.
    """
    scaled = {(row.lhs, row.level) for row in spec.rows if row.is_variance and row.free}
    factors = _factors(spec)
    fixed = {
        key: [item for item, rows in own.items() if not all(spec.rows[index].free for index in rows)]
        for key, own in factors.items()
    }
    curves = [set(items) for key, items in fixed.items() if len(items) == len(factors[key]) > 1]
    for key, own in factors.items():
        if key in scaled and len(own) > len(fixed[key]) == 1 and not any(own.keys() <= items for items in curves):
            markers = [index for index in own[fixed[key][0]] if not spec.rows[index].free]
            yield markers, [rows for item, rows in own.items() if item not in fixed[key]]


def _advice(spec: Spec, options: Options, marker: Row, best: Row, size: float) -> str:
    if not _scale_is_arbitrary(spec, marker, best):
        return (
            f"{best.rhs} ({size:.2f}) would serve better, if you restate the equalities and fixed values that rest on "
            "this scale."
        )
    if not _is_default(marker):
        groups = range(spec.n_groups)
        terms = [(marker, dict.fromkeys(groups, "NA")), (best, dict.fromkeys(groups, "1"))]
        return f"Make {best.rhs} ({size:.2f}) the marker, by changing these two terms: {statement(spec, terms)}."
    other = ', or use identification="standardized"' if _may_standardize(spec, options) else ""
    return f"List {best.rhs} first ({size:.2f}){other}."


def _is_default(row: Row) -> bool:
    """Whether a loading is 1 only because it is listed first, with no modifier."""
    return row.value == 1 and row.span is not None and bool(re.search(r"=\s*~\s*$", row.span.text[: row.span.start]))


def _is_restricted(spec: Spec, row: Row, across_groups: bool) -> bool:
    """Whether a row is fixed at other than 0, or bound to others. `across_groups` allows ties to its own copies."""
    if row.parameter is None:
        return not row.is_zero
    partners = [spec.rows[index] for index in spec.holders[row.parameter]]
    related = (*spec.related, *(one.parameters for one in spec.similar))
    if any(row.parameter in numbers for numbers in related) or any(other.slot != row.slot for other in partners):
        return True
    return len(partners) > 1 and not across_groups


def _scale_is_arbitrary(spec: Spec, marker: Row, best: Row) -> bool:
    """Whether moving the marker would leave the model as it is."""
    name, shared = marker.lhs, best.parameter is not None and len(spec.holders[best.parameter]) == spec.n_groups
    rows = [row for row in spec.rows if name in (row.lhs, row.rhs, *row.factors) and not row.hidden]
    # A higher factor takes its own scale from this one, whatever that is.
    rows = [row for row in rows if row.slot != marker.slot and not (row.rhs == name and _is_default(row))]
    return not marker.label and not best.label and not any(_is_restricted(spec, row, shared) for row in rows)


def _may_standardize(spec: Spec, options: Options) -> bool:
    """Whether fixing every latent variance in place of its marker would leave the model as it is."""
    latents = {node.name for node in spec.latent_nodes} - {row.random for row in spec.rows}
    rows = [row for row in spec.rows if not latents.isdisjoint((row.lhs, row.rhs, *row.factors))]
    if options.group_partial or latents != {row.lhs for row in rows if row.op == "=~" and _is_default(row)}:
        return False
    shared = "loadings" in options.group_equal
    rows = [row for row in rows if not (row.op == "=~" and _is_default(row))]
    return not any(
        _is_restricted(spec, row, shared and not row.label) or (row.is_variance and (row.span or row.is_zero))
        for row in rows
    )
