"""The latents that a fit keeps, as generated quantities, for programs that compute them in the model block."""

from collections.abc import Sequence

from semstan.stan.code import Code, lines, needed
from semstan.stan.expressions import Name, joined
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.templates import macros


def drawn_name(latent: Name) -> Name:
    return joined(latent, "_draw")


def drawn_latents(likelihood: Likelihood) -> list[Code]:
    """The definition of a copy of each."""
    if not likelihood.generates_latents:
        return []
    variables = lines([likelihood.code.block("parameters"), *likelihood.derived]).variables
    kept = (variable for variable in variables if variable.name in likelihood.latents.values())
    return [macros("drawn").definition(one.type, drawn_name(one.name), one.name) for one in kept]


def generated_latents(drawn: Sequence[Code], derived: Sequence[Code]) -> Code:
    """For one group."""
    stores = [definition.redeclared(lambda variable: variable.name) for definition in drawn]
    return macros("drawn").generated(lines(drawn).variables, needed(derived, *stores), stores) if drawn else Code()
