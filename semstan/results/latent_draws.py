"""The sampled latent of one unit, by a name such as `visual[3]`: the variable, then the row's or the cluster's id."""

import re
from typing import NamedTuple

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.errors import SemstanError, abridged
from semstan.ir.table import Node
from semstan.language.names import Names
from semstan.results import quantities
from semstan.results.fitted import Fitted

MOST_NAMED = 5


class LatentUnit(NamedTuple):
    name: str
    node: Node
    place: int

    def draws(self, fit: Fitted) -> Floats:
        """Chain × draw."""
        return fit.posterior.latents[self.node][..., self.place]


def latent_units(fit: Fitted, name: str) -> list[LatentUnit]:
    """None if the name is not a latent variable's, and several if the data's index repeats the id."""
    spec = fit.spec
    if Names(spec).find(name) or name in (definition.name for definition in spec.definitions):
        return []
    nodes = dict.fromkeys([*spec.latent_nodes, *fit.posterior.latents])
    spelled = {quantities.node_name(spec, node): node for node in nodes}
    plain = {node.name: node for node in nodes if sum(node.name == other.name for other in nodes) == 1}
    for variable, node in (spelled | plain).items():
        if found := re.fullmatch(rf"\s*{re.escape(variable)}\s*(?:\[(.*)\]\s*)?", name):
            return _units(fit, variable, node, found[1])
    if several := [variable for variable, node in spelled.items() if name.partition("[")[0].strip() == node.name]:
        raise SemstanError(f"Say which level {name} is of: {' or '.join(f'{one}[id]' for one in several)}.")
    return []


def _units(fit: Fitted, variable: str, node: Node, written: str | None) -> list[LatentUnit]:
    if node not in fit.posterior.latents:
        raise SemstanError(f"This fit has no draws of {variable}: {_why_not(fit)}")
    ids = [as_text(one) for one in fit.datasets[0].unit_ids(node.level)]
    places = [place for place, one in enumerate(ids) if written is not None and one.strip() == written.strip()]
    if not places:
        what = "a row's label in the data's index" if node.is_row_level else "a cluster's id"
        absent = "" if written is None else f"No unit that was fitted has the id {written}. "
        raise SemstanError(
            f"{absent}Name one unit of {variable} by {what}, as in {variable}[{ids[0]}]. "
            f"The ids are {abridged(ids, MOST_NAMED)}."
        )
    return [LatentUnit(f"{variable}[{ids[place]}]", node, place) for place in places]


def _why_not(fit: Fitted) -> str:
    if fit.posterior.prior_only:
        return "prior_only samples the parameters alone."
    if fit.options.form == "conditional":
        return "its program does not sample it for each unit. fit.scores() gives each unit's posterior."
    return (
        "the marginal form integrates latent variables out, or drops their draws. "
        'Fit the model with form="conditional" for their chains, or see fit.scores().'
    )
