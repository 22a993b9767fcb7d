"""The marginal plans of a mixture: each unit's likelihood in each class, and then the log of their sum."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace

from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning import marginal
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure

SUMMED = "The class is summed out."


def mixtures(structure: Structure, by_unit: Callable[[Structure], Iterator[Plan]]) -> Iterator[Plan]:
    """`by_unit` gives the plans of a model without classes.

    There are none if a logit depends on an unknown, or if classes of rows share their cluster's effects.
    """
    spec = structure.spec
    logits = [membership(structure), *(node for one in spec.categorical for node in spec.logits(one))]
    if any(structure.unknown(term) for node in logits for term in structure.system[node].terms):
        return
    if spec.multilevel and (spec.categorical or structure.full.class_level == ROW_LEVEL):
        return
    if not (spec.multilevel or spec.categorical) and next(marginal.moments(structure), None):
        description = "The likelihood is exact." + (
            " Latent variables are integrated out." if structure.latents else ""
        )
        yield summed(structure, Plan("mixture", description, exact=tuple(structure.latents)))
        return
    for plan in by_unit(completed(structure)):
        yield summed(structure, plan)


def summed(structure: Structure, plan: Plan) -> Plan:
    classes = structure.full.classes
    return replace(plan, description=f"{plan.description} {SUMMED}", classes=classes) if classes > 1 else plan


def completed(structure: Structure) -> Structure:
    """As it is for rows whose missing categories are filled in. A mixture sums over those outside the classes."""
    if not structure.spec.categorical:
        return structure
    filled = copy(structure)
    filled.spec = replace(structure.spec, categorical=())
    return filled


def membership(structure: Structure) -> Node:
    """The variable whose equation gives a class's log odds against the first."""
    assert structure.full.membership
    return structure.full.membership


def differs(structure: Structure, index: int | None) -> bool:
    """Whether a shared row has other values in some classes of a group."""
    full = structure.full
    rows = [structure.shared.row(index, cell) for cell in range(full.n_groups)]
    keys = [row and (row.parameter, row.value) for row in rows]
    return any(key != keys[cell - full.class_of(cell)] for cell, key in enumerate(keys))


def slopes_differ(structure: Structure, node: Node) -> bool:
    return _any_differs(structure, [term.row for term in structure.system[node].terms])


def spread_differs(structure: Structure, node: Node) -> bool:
    """Whether a residual's variance or one of its covariances does."""
    equation = structure.system[node]
    return _any_differs(structure, [equation.variance, *equation.covariances.values()])


def equation_differs(structure: Structure, node: Node) -> bool:
    """Whether any of its numbers does, or any of its distributional parameters'."""
    equation = structure.system[node]
    return (
        _any_differs(structure, [equation.intercept, equation.extra, *equation.thresholds])
        or slopes_differ(structure, node)
        or spread_differs(structure, node)
        or any(equation_differs(structure, other) for other in equation.distributional)
        or any(equation_differs(structure, logit.node) for logit in equation.logits)
    )


def _any_differs(structure: Structure, indices: list[int | None]) -> bool:
    return any(differs(structure, index) for index in indices)
