"""The draws of the latents that a fit keeps."""

from collections.abc import Mapping

from semstan.arrays import Floats
from semstan.inference.target import Target
from semstan.ir.moderation import rescalings
from semstan.ir.table import Node

type Signs = Mapping[tuple[int, Node], Floats]  # of each draw, for a latent in a group


def latent_draws(target: Target, variables: Mapping[str, Floats], signs: Signs | None = None) -> dict[Node, Floats]:
    """The conditional form's latents, back in the order of the data's rows or clusters."""
    program, dataset, found = target.program, target.dataset, {}
    for node, name in program.likelihood.latents.items():
        assert dataset is not None
        group = dataset.group[dataset.unit_rows(node.level)]
        values, place = variables.get(program.latent_variable(name)), program.likelihood.latent_places.get(node)
        units = program.likelihood.unit_places(dataset, node.level)
        if values is None or values.ndim != (3 if place is None else 4) or values.shape[-1] != units.max() + 1:
            continue  # an edited program may do without it
        values = values if place is None else values[..., place, :]
        values = values[..., units]
        spec = program.parameters.spec
        for variance, unit in rescalings(spec, program.table_values(variables)) if spec.varying else ():
            if variance.outcome == node:  # Stan has it with an SD of 1 at its moderators' means
                values[..., group == variance.group] *= unit[..., None]
        for (number, turned), sign in (signs or {}).items():
            if turned == node:
                values[..., group == number] *= sign[..., None]
        found[node] = values
    return found
