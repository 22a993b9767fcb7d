"""The distributions that an outcome can have: their rules, and their densities and random draws in NumPy.

To add a family, list a subclass of `Family` in `FAMILIES`, and write its `templates/functions/<name>_log_p.stan`.
"""

import re
from functools import cache

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.families.base import Family, Response
from semstan.ir.families.censored import Censored
from semstan.ir.families.continuous import Normal, StudentT
from semstan.ir.families.counts import Count, NegativeBinomial, Poisson
from semstan.ir.families.logits import BERNOULLI, LOG_ODDS, MIXING_LOG_ODDS, StandIn, WithLogits
from semstan.ir.families.nominal import Nominal, category_name
from semstan.ir.families.ordinal import Logit, Ordinal, Probit, predicting_values
from semstan.ir.families.partial_credit import PartialCredit
from semstan.ir.families.zeros import (
    HurdleLognormal,
    WithZeros,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
    zero_name,
)

__all__ = [
    "BERNOULLI",
    "EXTRAS",
    "FAMILIES",
    "LATENT_LINK",
    "LINKS",
    "LOGIT_FAMILIES",
    "NORMAL",
    "Count",
    "Family",
    "Logit",
    "Ordinal",
    "Response",
    "StandIn",
    "WithLogits",
    "WithZeros",
    "category_name",
    "family_named",
    "predicting_values",
    "zero_name",
]

NORMAL = Normal()
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        *(Probit(), Logit(), Poisson(), NegativeBinomial(), StudentT(), Censored(), PartialCredit()),
        *(ZeroInflatedPoisson(), ZeroInflatedNegativeBinomial(), HurdleLognormal(), Nominal()),
    )
}
LOGIT_FAMILIES: dict[str, Family] = {f.name: f for f in (LOG_ODDS, MIXING_LOG_ODDS, BERNOULLI)}  # which nobody chooses
EXTRAS = tuple(dict.fromkeys(family.extra for family in FAMILIES.values() if family.extra))
LINKS = tuple(name for name, family in FAMILIES.items() if family.cumulative)
LATENT_LINK = next(name for name in LINKS if FAMILIES[name].latent_response)  # the one that messages suggest

_CALL = re.compile(r"\s*(\w+)\s*(?:\((.*)\))?\s*", re.DOTALL)


def family_named(text: str) -> Family:
    """From a name, with any arguments, as in `censored(lower=0)`."""
    known = {NORMAL.name: NORMAL} | FAMILIES
    call = _CALL.fullmatch(text)
    if call is None or call[1] not in known:
        name = text.partition("(")[0].strip()
        hint = " Its brackets must close at the end." if name in known else did_you_mean(name, known)
        raise SemstanError(f"families does not take {text!r}.{hint} The choices are {', '.join(known)}.")
    return _with_arguments(known[call[1]], call[2] or "")


@cache
def _with_arguments(family: Family, text: str) -> Family:
    arguments: dict[str, float] = {}
    for word in filter(str.strip, text.split(",")):
        key, _, number = map(str.strip, word.partition("="))
        if key in arguments:
            raise SemstanError(f"{family.name}({text}) gives {key} twice.")
        try:
            arguments[key] = float(number)
        except ValueError:
            arguments[key] = float("nan")  # which the family refuses, with an example
    return family.with_arguments(arguments)
