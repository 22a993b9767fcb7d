"""Which results still hold for an edited program. Those that rest on a part that it changed are refused."""

from typing import NoReturn

import pandas as pd

from semstan.errors import SemstanError
from semstan.inference.posterior import Change, Posterior

# A changed likelihood may hide changed priors, so it counts as both.
_CHANGED_BY = {Change.PRIORS: (Change.PRIORS, Change.LIKELIHOOD), Change.LIKELIHOOD: (Change.LIKELIHOOD,)}
ADVICE = {
    Change.PRIORS: "State the priors with priors= instead.",
    Change.LIKELIHOOD: "Compute it in the program's generated quantities, or make the change in the model's text.",
}
_DESCRIPTIONS: dict[str, str] = {
    Change.QUANTITIES: "Its posterior is still the model's.",
    Change.PRIORS: "It has the model's likelihood, but other priors: see fit.stan_code.",
    Change.LIKELIHOOD: (
        "Its likelihood is not the model's, or could not be shown to be, so the model only lends the estimates their "
        "names, and its fixed values may not hold. Standardized estimates, R² and checks of fit are left out."
    ),
}


def has_changed(posterior: Posterior, part: Change) -> bool:
    return posterior.edited in _CHANGED_BY[part]


def require_unchanged(posterior: Posterior, part: Change, what: str, advice: str = "") -> None:
    if has_changed(posterior, part):
        refuse(part, what, advice)


def refuse(part: Change, what: str, advice: str = "") -> NoReturn:
    raise SemstanError(f"{what} {why(part)} {advice or ADVICE[part]}")


def why(part: Change) -> str:
    changed = "them" if part == Change.PRIORS else "it"
    return f"would use the model's {part}, but this fit ran an edited program, which may have changed {changed}."


def priors_table() -> pd.DataFrame:
    """In the place of `model.priors`."""
    return pd.DataFrame({"parameter": ["all"], "prior": ["edited"], "note": ["as fit.stan_code has them"]})


def description(posterior: Posterior) -> str:
    return f"Edited program: these draws come from your own Stan code. {_DESCRIPTIONS[posterior.edited]}"
