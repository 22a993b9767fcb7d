"""How journals name the columns of semstan's results, and what a table's note says of each."""

from collections.abc import Collection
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
# A result is told by a column that only it has.
TITLES = {
    "smallest": "Comparison of Numbers of Classes",
    "fewest_items": "Comparison of Numbers of Factors",
    "elpd": "Model Comparison",
    "ppp": "Model Comparison",
    "mi": "Modification Indices",
    "via": "Direct, Indirect, and Total Effects",
    "against": "Comparisons Between Classes",
    "differs": "Differences Between Groups",
    "log_bf": "Bayes Factors",
    "residual": "Residuals",
    "left_out": "Reliabilities",
    "ess_bulk": "Parameter Estimates",
}
_DIAGNOSTICS = "diag_diff", "high_k", "integration_error", "monte_carlo_error", "converged", "p_worse", "r_hat"
# These serve the analyst and not the reader. What they warn of goes into the note.
_TECHNICAL = {
    "elpd": _DIAGNOSTICS,
    "ppp": _DIAGNOSTICS,
    "mi": ("add", "remove", "group_partial"),
    "ess_bulk": ("label", "free", "value", "prior", "r_hat", "ess_bulk", "ess_tail"),
}
ORDER = "parameters", "elpd", "se", "p", "elpd_diff", "dse", "weight"  # of a comparison; its other columns follow
IN_WORDS = "effect", "scale", "restriction", "step", "kind"  # their cells are no names of variables


class Column(NamedTuple):
    """A `bounded` quantity can't exceed 1."""

    head: Head
    digits: int | None = None
    meaning: str = ""
    bounded: bool = False
    is_probability: bool = False
    is_ratio: bool = False  # of any order of magnitude


_EFFECTIVE = italic("p") + subscript("LOO")
_POSITIVE = f"{italic('P')}(>0)"
_COMPARED = {
    "parameters": Column(("Parameters",), 0),
    "elpd": Column(
        ("ELPD", "Estimate"), 1, "ELPD = expected log predictive density, by leave-one-out cross-validation."
    ),
    "se": Column(("ELPD", SE), 1),
    "elpd_diff": Column(("ΔELPD", "Estimate"), 1),
    "dse": Column(("ΔELPD", SE), 1),
    "p": Column((_EFFECTIVE,), 1, f"{_EFFECTIVE} = effective number of parameters."),
    "weight": Column(("Weight",), 2, "Weight = stacking weight.", bounded=True),
    "ppp": Column(("PPP",), 3, PPP, is_probability=True),
    "entropy": Column(("Entropy",), 2, bounded=True),
    "smallest": Column(("Smallest",), 2, "Smallest = the smallest class's share.", bounded=True),
    "fewest_items": Column(("Items",), 0, "Items = the fewest standardized loadings beyond .30 that any factor has."),
}
_OTHERS = {
    "mi": Column(("MI",), 1, "MI = modification index, the expected fall in chi-square if that alone is freed."),
    "epc": Column(("EPC", "Raw"), None, "EPC = expected parameter change."),
    "std_epc": Column(("EPC", "Standardized"), 2),
    "z": Column((italic("z"),), 2),
    "latent_class": Column(("Class",), 0),
    "via": Column(("Via",)),
    "p_positive": Column(
        (_POSITIVE,), 3, f"{_POSITIVE} = posterior probability of a positive value.", is_probability=True
    ),
    "sd": Column((italic("SD"),)),
}
_BAYES_FACTORS = {
    "width": Column(("Prior width",), 2, "Prior width = multiple of the stated prior's."),
    "bf": Column(("BF",), None, "BF = Bayes factor; above 1 it favors the hypothesis.", is_ratio=True),
    "log_bf": Column(("log BF",), 2),
    "error": Column(("MCSE",), 2, "MCSE = Monte Carlo standard error of log BF."),
}


def technical(names: Collection[str]) -> set[str]:
    return {name for sign, own in _TECHNICAL.items() if sign in names for name in own}


def known_column(name: str, title: str, compares: bool) -> Column | None:
    """An index may be that of one level, or a change, as in "SRMR within_diff"."""
    stem = name.removesuffix("_diff")
    if compares and (index := stem.partition(" ")[0]) in INDICES:
        return Column((stem if stem == name else f"Δ{stem}",), 3, f"{index} = {INDICES[index]}.", bounded=True)
    return (_OTHERS | (_COMPARED if compares else _BAYES_FACTORS if title == TITLES["log_bf"] else {})).get(name)
