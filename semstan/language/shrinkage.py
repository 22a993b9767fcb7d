"""The rows that `cross_loadings=` and `residual_covariances=` free (Muthén and Asparouhov 2012).

They are added to the finished table, so no marker, label, constraint or class of priors reaches them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, count, product
from numbers import Real
from typing import Any

import numpy as np

from semstan.errors import SemstanError, abridged
from semstan.ir.equations import all_equations, ancestors
from semstan.ir.families import NORMAL
from semstan.ir.prior import STANDARDIZED, Prior
from semstan.ir.table import Node, Row, Spec
from semstan.language.syntax import within_limit
from semstan.options import Options

USUAL_SD = 0.1
NARROWEST, WIDEST = 0.001, 0.35  # SDs; a wider prior no longer identifies the model
# Heavier tails or a narrower peak, as a Cauchy's, make rival sparse solutions into modes that chains seldom leave.
SPARSE = Prior("student_t", (3.0, 0.0, 0.05))
NAMED = 6  # variables in a message


def checked_shrinkage(option: str, value: Any) -> float | str | None:
    if isinstance(value, bool | np.bool_):
        return USUAL_SD if value else None
    if isinstance(value, Real) and NARROWEST <= float(value) <= WIDEST:
        return float(value)
    if isinstance(value, str) and value == SPARSE.family:
        return SPARSE.family
    raise SemstanError(
        f"{option} takes a prior SD on the standardized scale, from {NARROWEST:g} to {WIDEST:g} (True means "
        f'{USUAL_SD:g}), or "{SPARSE.family}" for a sparse prior that spares large ones; not {value!r}.'
    )


def with_shrunk_rows(spec: Spec, options: Options) -> Spec:
    added: list[Row] = []
    numbers = count(max(spec.holders, default=-1) + 1)
    for option, word, candidates in (
        ("cross_loadings", "loadings", _cross_loadings),
        ("residual_covariances", "residual.covariances", _residual_covariances),
    ):
        if not (setting := getattr(options, option)):
            continue
        if spec.exploratory and option == "cross_loadings":
            raise SemstanError("cross_loadings= can't go with efa(), whose rotation settles them. Use one of the two.")
        if spec.varying:
            raise SemstanError(
                f"{option}= needs one standardized scale, so it can't go with :~ on a variance, a covariance or a "
                "threshold. Write the rows that you need, with priors of your own."
            )
        tied = word in options.group_equal
        if word in options.group_similar or (tied and option == "residual_covariances"):
            raise SemstanError(
                f"{option}= gives each group's {word} their own priors, so it can't go with {word} in "
                f"{'group_equal' if tied else 'group_similar'}. Leave one of them out."
            )
        prior = SPARSE if setting == SPARSE.family else Prior("normal", (0.0, float(setting)))
        for row in _unwritten(spec, option, candidates(spec)):
            own = [next(numbers)] * spec.n_groups if tied else [next(numbers) for _ in range(spec.n_groups)]
            row = replace(row, prior=replace(prior, scale=STANDARDIZED))
            added += [replace(row, group=group, parameter=number) for group, number in enumerate(own)]
            within_limit(len(spec.rows) + len(added), "rows in the parameter table")
    return replace(spec, rows=(*spec.rows, *sorted(added, key=lambda row: row.group))) if added else spec


def _loadings(spec: Spec, level: int) -> list[Row]:
    """Those of a level's observed indicators."""
    own = (row for row in spec.rows if row.op == "=~" and row.level == level and not row.hidden)
    return [row for row in own if not spec.is_latent(row.outcome)]


def _cross_loadings(spec: Spec) -> Iterator[Row]:
    """Of each factor that has observed indicators, on those of the others, unless the two are linked by a path."""
    paths = {(row.outcome, row.predictors) for row in spec.rows if row.op == "~"}
    systems = all_equations(spec)
    for level in spec.level_numbers:
        loadings = _loadings(spec, level)
        items = dict.fromkeys(row.outcome for row in loadings)
        for factor in dict.fromkeys(row.lhs for row in loadings):
            causes = set[Node]().union(*(ancestors(system, Node(factor, level)) for system in systems))
            own = (item for item in items if item not in causes and (item, (factor,)) not in paths)
            yield from (Row(factor, "=~", item.name, level=level) for item in own)


def _residual_covariances(spec: Spec) -> Iterator[Row]:
    """Between the observed indicators of a level that have a residual."""
    constant = {row.outcome for row in spec.rows if row.is_variance and row.is_zero}
    for level in spec.level_numbers:
        items = dict.fromkeys(row.outcome for row in _loadings(spec, level) if row.outcome not in constant)
        if others := [item.name for item in items if spec.family_at(item) is not NORMAL]:
            raise SemstanError(
                f"residual_covariances= is for continuous, normal indicators, unlike {abridged(others, NAMED)}: with "
                "every pair covarying, their likelihood is out of reach. Write the few covariances that you need."
            )
        yield from (Row(one.name, "~~", other.name, level=level) for one, other in combinations(items, 2))


def _unwritten(spec: Spec, option: str, candidates: Iterator[Row]) -> list[Row]:
    """Those that no group has. One Stan vector serves all groups, so a row can't be among them in only some."""
    written, rows = {(row.slot, row.group) for row in spec.rows}, list(candidates)
    present = {(row.lhs, row.level, row.group) for row in spec.rows if row.is_variance and not row.hidden}
    varying = {(name, level) for name, level, _ in present}
    unwritten = [row for row in rows if not all((row.slot, group) in written for group in range(spec.n_groups))]
    for row, group in product(unwritten, range(spec.n_groups)):
        if (row.slot, group) in written:
            raise SemstanError(f"{row} is written for only some groups. With {option}=, write it for all or for none.")
        for name in (row.lhs, row.rhs):
            if (name, row.level) in varying and (name, row.level, group) not in present:
                raise SemstanError(f"{option}= needs the same variables in all groups, but one lacks {name}.")
    if not unwritten:
        needs = "two factors with observed indicators" if option == "cross_loadings" else "a factor's indicators"
        raise SemstanError(
            f"{option}= has nothing to free: {'the text has them all' if rows else f'it needs {needs}'}."
        )
    return unwritten
