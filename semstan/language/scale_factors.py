"""`u ~*~ s*u`: given the covariates, the latent response of an ordinal item has an SD of 1/s.

That is lavaan's delta parameterization, in which the residual variance is what the predictors leave of the total. Where
the scale factors only choose units, residual variances of 1 give the same model, and we keep those.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from semstan.errors import SemstanError, Span
from semstan.ir.equations import Equations, all_equations, ancestors, causal_order
from semstan.ir.expressions import Expression
from semstan.ir.families import LATENT_LINK
from semstan.ir.formulas import call
from semstan.ir.table import ROW_LEVEL, Node
from semstan.language.draft import Draft
from semstan.language.names import Names, Ties
from semstan.language.statements import Script, Term


class ScaleFactor(NamedTuple):
    """Free unless it has a value."""

    value: float | None
    label: str
    span: Span | None


def apply_scale_factors(draft: Draft, script: Script, names: Names, ties: Ties) -> dict[int, Expression]:
    """Fix or free residual variances, and return the formula of each that follows from the other parameters."""
    written = _written(draft, script.scale_factors)
    if not written:
        return {}
    mentioned = {index for name in script.mentioned() for index in names.find(name)}
    ordinal = [i for i, row in enumerate(draft.rows) if row.is_variance and row.lhs in draft.spec.categories]
    unwritten = [i for i in ordinal if draft.rows[i].value == 1 and i not in draft.stated and not draft.rows[i].hidden]
    factors = dict.fromkeys(unwritten, ScaleFactor(1.0, "", script.scale_factors[0].span)) | written
    labelled: dict[str, int] = {}
    for index, factor in sorted(factors.items(), key=lambda item: item[1].value is None):
        labelled.setdefault(factor.label, index)
    fixed = [index for index, factor in factors.items() if factor.value is not None]
    tied = {i: labelled[f.label] for i, f in factors.items() if f.label and f.value is None and labelled[f.label] != i}
    for index in factors:
        draft.change(index, value=None)
    if not tied and all(factors[index].value == 1 for index in fixed) and _only_units(draft, fixed, ties, mentioned):
        for index in fixed:
            draft.change(index, value=1.0)
        return {}
    spec = draft.frozen()
    systems = all_equations(spec)
    explained = {i: _explained(draft, systems[spec.rows[i].group], i, factors[i].span) for i in factors}
    totals: dict[int, Expression] = {index: (factors[index].value or 1.0) ** -2 for index in fixed}
    totals |= {index: call("+", str(first), explained[first]) for index, first in tied.items()}
    return {index: call("-", total, explained[index]) for index, total in totals.items()}


def _written(draft: Draft, terms: list[Term]) -> dict[int, ScaleFactor]:
    """By the row of the item's residual variance."""
    spec, found = draft.spec, dict[int, ScaleFactor]()
    for term in terms:
        name, groups = term.lhs.text, range(spec.n_groups) if term.group is None else [term.group]
        what = f"The scale factor {name} ~*~ {name}"
        if term.names != (name,):
            raise SemstanError(f"A scale factor has one variable on both sides, as in {name} ~*~ 1*{name}.", term.span)
        if spec.multilevel:
            raise SemstanError(f"{what} needs a single-level model. Set the variance {name} ~~ {name}.", term.span)
        for group, factor in zip(groups, _read(term, len(groups), what), strict=True):
            if name in spec.observed and name not in spec.families and factor.value == 1:
                continue  # which every continuous variable has
            index = draft.own(name, "~~", group, ROW_LEVEL)
            if index is None or not spec.family(name).latent_response:
                raise SemstanError(f"{what} needs an ordinal item with a {LATENT_LINK} link: see ordered=.", term.span)
            if index in draft.stated and draft.rows[index].value is not None:
                raise SemstanError(f"{what} and the fixed {draft.name(index)} both set its unit. Keep one.", term.span)
            if found.setdefault(index, factor)[:2] != factor[:2]:
                raise SemstanError(f"{what} is given twice, in different ways.", term.span)
    return found


def _read(term: Term, n_groups: int, what: str) -> Iterator[ScaleFactor]:
    if any(len(modifier.settings) not in (1, n_groups) for modifier in term.modifiers):
        raise SemstanError(f"{what} takes one entry, or one for each group.", term.span)
    for group in range(n_groups):
        given = dict(filter(None, (modifier.settings[group % len(modifier.settings)] for modifier in term.modifiers)))
        value = given.get("value")
        if given.keys() - {"value", "label", "start"} or not (value is None or 1e-50 < value < 1e50):
            raise SemstanError(f"{what} takes a positive number, NA or a label.", term.span)
        yield ScaleFactor(value, given.get("label", ""), term.span)


def _only_units(draft: Draft, fixed: list[int], ties: Ties, mentioned: set[int]) -> bool:
    """Whether each of these items can change its unit on its own, with latents and other items following suit.

    A row keeps its unit if it is fixed, bounded, or `mentioned` in a definition or constraint.
    """
    spec, rows = draft.spec, draft.rows
    names = [*spec.level(ROW_LEVEL).latents, *spec.categories]
    units = np.zeros((len(rows), spec.n_groups * len(names)))  # the power of each variable's unit in each row's
    for index, row in enumerate(rows):
        for (name, _), power in spec.unit_powers(row):
            if name in names:
                units[index, row.group * len(names) + names.index(name)] += power
    bounded = {index for index, row in enumerate(rows) if {row.lower, row.upper} - {-np.inf, 0, np.inf}}
    kept = [index for index, row in enumerate(rows) if row.value or index in mentioned or index in bounded]
    sets = [*ties.sets().values(), *(indices for indices, _ in draft.similar)]
    alike = [units[first] - units[i] for first, *others in sets if rows[first].value != 0 for i in others]
    held = np.unique(np.vstack([np.zeros(units.shape[1]), units[kept], *alike]), axis=0)
    return bool(np.linalg.matrix_rank(np.vstack([held, units[fixed]])) == np.linalg.matrix_rank(held) + len(fixed))


def _explained(draft: Draft, system: Equations, index: int, span: Span | None) -> Expression:
    """The variance of a latent response given the covariates, less its residual variance, by tracing paths."""
    item = draft.rows[index].outcome
    behind = (ancestors(system, item) & system.keys()) | {item}
    order = causal_order({node: system[node] for node in system if node in behind})
    terms = [term for node in behind for term in system[node].terms if behind.intersection(term.factors)]
    linear = all(len(loop) == 1 for loop in order) and all(len(term.factors) == 1 for term in terms)
    if not linear or not all(draft.spec.family(node.name).normal_residual for node in behind):
        raise SemstanError(
            f"Scale factors (~*~) need {item.name} to be normal, with no product, feedback loop or other link behind "
            f"it. Set the items' residual variances instead, as in {item.name} ~~ 1*{item.name}.",
            span,
        )
    paths: dict[Node, list[Expression]] = {item: [1.0]}
    for (node,) in reversed(order):
        for term in (term for term in system[node].terms if term.factors[0] in behind):
            paths.setdefault(term.factors[0], []).append(call("*", str(term.row), _total(paths[node])))
    parts = []
    for one, other in combinations_with_replacement(paths, 2):
        if one == other != item and system[one].variance is not None:
            parts.append(call("*", call("^", _total(paths[one]), 2.0), str(system[one].variance)))
        elif other in system[one].covariances:
            parts.append(call("*", 2.0, _total(paths[one]), _total(paths[other]), str(system[one].covariances[other])))
    return _total(parts)


def _total(parts: Iterable[Expression]) -> Expression:
    return call("+", 0.0, *parts)
