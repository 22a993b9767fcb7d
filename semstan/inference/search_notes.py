"""What the user is told of a mixture's search for modes."""

import numpy as np

from semstan.arrays import Floats
from semstan.errors import counted
from semstan.inference.found import Search
from semstan.inference.initialization import Initialization
from semstan.inference.mixture.surplus import has_surplus
from semstan.inference.problem import Problem
from semstan.inference.retry import stay_apart
from semstan.inference.settings import Settings
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.numerics.classes import class_sizes

APART = (
    "The chains stay in separate modes, so the estimates mix those in arbitrary shares. Try another number of "
    "classes, or more parameters that are equal across classes."
)
MIXING = "Chains were started in each and move between them, so the estimates average over them."
UNVISITED = "Some may have had no chain, which R-hat can't show."


def search_notes(
    problem: Problem, initial: Initialization, settings: Settings, values: Floats, first: bool
) -> list[str]:
    """`values` are the relabelled draws. Imputed frames after the `first` give only their warnings."""
    if (search := problem.search) is None:
        return []
    found = (initial.modes[0].starts if initial.modes else 0) or search.modes[0].starts
    summary, warnings = [_summary(problem.spec, search, found)] if first else [], []
    if found == 1 and not search.rough:
        more = 5 * max(search.starts, 20)
        warnings.append(f"Only one start found the best mode, so a better one may exist. Try starts={more}.")
    if len(initial.modes) > 1:
        is_spread = not settings.inits and settings.chains >= len(initial.modes)
        free = values[..., [rows[0] for rows in problem.spec.holders.values()]]
        outcome = APART if stay_apart(free) else MIXING if is_spread else UNVISITED
        warnings.append(f"{_rivals(problem.spec, initial)} {outcome}")
    # A surplus class has as many shallow modes as there are places to put it.
    return summary if not warnings or has_surplus(problem, values) else summary + warnings


def _summary(spec: Spec, search: Search, found: int) -> str:
    units = "rows" if spec.class_level == ROW_LEVEL else "clusters"
    made = f"The search for modes made {counted(search.starts, 'start')}"
    made += f" on {search.units:,} of the {units}" if search.units else ""
    if search.rough:
        return f"{made}. With sampled latent variables it ranks them only roughly, so compare a few seeds."
    return f"{made} and ran {search.finished} to the end, of which {found} found the best mode."


def _rivals(spec: Spec, initial: Initialization) -> str:
    target, modes, each = initial.target, initial.modes, list[str]()
    assert target.dataset is not None
    sizes = class_sizes(spec, target.values(np.array([mode.point for mode in modes])), target.dataset)
    for mode, own in zip(modes, sizes, strict=True):
        mass = f"{np.exp(mode.log_mass - modes[0].log_mass):.2g} times the first one's mass, " if each else ""
        shares = ", ".join(f"{size:.0%}" for size in sorted(own, reverse=True))
        each.append(f"classes of {shares} ({mass}found by {counted(mode.starts, 'start')})")
    return f"The posterior has {len(modes)} rival modes: {'; '.join(each)}."
