"""How journals name the columns of semstan's results, and what a table's note says of each."""

from typing import NamedTuple

from semstan.output.manuscript.table import Head
from semstan.output.manuscript.text import italic, subscript

SE = italic("SE")
PPP = f"PPP = posterior predictive {italic('p')} value."
INDICES = {
    "BRMSEA": "Bayesian root mean square error of approximation",
    "BCFI": "Bayesian comparative fit index",
    "BTLI": "Bayesian Tucker–Lewis index",
    "SRMR": "standardized root mean square residual",
}
# They serve the analyst and not the reader. What they warn of goes into the note.
TECHNICAL = (
    *("diag_diff", "high_k", "integration_error", "monte_carlo_error", "converged", "p_worse"),
    *("mean", "label", "free", "value", "prior", "r_hat", "ess_bulk", "ess_tail"),
)


class Column(NamedTuple):
    """A `bounded` quantity can't exceed 1."""

    head: Head
    digits: int | None = None
    meaning: str = ""
    bounded: bool = False
    is_probability: bool = False


_ELPD = "ELPD = expected log predictive density, by leave-one-out cross-validation; higher is better."
_EFFECTIVE = italic("p") + subscript("LOO")
ORDER = "factors", "parameters", "elpd", "se", "p", "elpd_diff", "dse", "weight"  # of a comparison; the others follow
COMPARED = {
    "parameters": Column(("Parameters",), 0),
    "elpd": Column(("ELPD", "Estimate"), 1, _ELPD),
    "se": Column(("ELPD", SE), 1),
    "elpd_diff": Column(("ΔELPD", "Estimate"), 1),
    "dse": Column(("ΔELPD", SE), 1),
    "p": Column((_EFFECTIVE,), 1, f"{_EFFECTIVE} = effective number of parameters."),
    "weight": Column(("Weight",), 2, "Weight = stacking weight.", bounded=True),
    "ppp": Column(("PPP",), 3, PPP, is_probability=True),
    **{name: Column((name,), 3, f"{name} = {meaning}.", bounded=True) for name, meaning in INDICES.items()},
}
KNOWN = {
    "mi": Column(("MI",), 1, "MI = modification index, the expected fall in chi-square if the parameter is freed."),
    "epc": Column(("EPC", "Raw"), None, "EPC = expected parameter change."),
    "std_epc": Column(("EPC", "Standardized"), 2),
    "r_hat": Column(("R-hat",), 3),
    "z": Column((italic("z"),), 2),
    "via": Column(("Via",)),
    "sd": Column((italic("SD"),)),
}
