"""The distributions that an outcome can have: their rules, and their densities and random draws in NumPy.

To add a family, list a subclass of `Family` in `FAMILIES`, and write its `templates/functions/<name>_log_p.stan`.
"""

from semstan.ir.families.base import Family, Response
from semstan.ir.families.continuous import Normal, StudentT
from semstan.ir.families.counts import Count, NegativeBinomial, Poisson
from semstan.ir.families.ordinal import Logit, Ordinal, Probit, predicting_values

__all__ = [
    "EXTRAS",
    "FAMILIES",
    "LATENT_LINK",
    "LINKS",
    "NORMAL",
    "Count",
    "Family",
    "Logit",
    "Ordinal",
    "Response",
    "predicting_values",
]

NORMAL = Normal()
FAMILIES: dict[str, Family] = {f.name: f for f in (Probit(), Logit(), Poisson(), NegativeBinomial(), StudentT())}
EXTRAS = tuple(dict.fromkeys(family.extra for family in FAMILIES.values() if family.extra))
LINKS = tuple(name for name, family in FAMILIES.items() if family.ordinal)
LATENT_LINK = next(name for name in LINKS if FAMILIES[name].latent_response)  # the one that messages suggest
