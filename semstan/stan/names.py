"""Users' names as Stan identifiers: each becomes the closest one that neither Stan nor the program itself uses."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from itertools import count

from semstan.stan.code import words_of
from semstan.stan.expressions import Expression, Name
from semstan.stan.loops import Place

RESERVED = frozenset(
    """array auto break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex complex_matrix
    complex_row_vector complex_vector continue corr_matrix cov_matrix data else export extern false fatal_error for
    functions fvar generated get_lp if in increment_log_prob int jacobian lower matrix model multiplier offset ordered
    parameters positive_ordered print profile quantities real reject repeat return row_stochastic_matrix row_vector
    simplex static struct sum_to_zero_matrix sum_to_zero_vector target then transformed true tuple typedef unit_vector
    until upper var vector void while e pi sqrt2 log2 log10 not_a_number positive_infinity negative_infinity
    machine_precision T lp STAN_MAJOR STAN_MINOR STAN_PATCH STAN_MATH_MAJOR STAN_MATH_MINOR STAN_MATH_PATCH""".split()  # noqa: SIM905
)
LONGEST = 60


def identifiers_for(program: Expression, aliases: Mapping[Name, str] | None = None) -> dict[Name, str]:
    """An identifier for each name in the program that comes from a user. `aliases` respell some of its own."""
    aliases = aliases or {}
    taken = {name.text for name in program.names if name.owner is None} | RESERVED | set(aliases.values())
    wished = dict.fromkeys(leaf for leaf in program.leaves if isinstance(leaf, Name) and leaf.owner is not None)
    found = _other_counter(program, wished, taken) | dict(aliases)
    taken = taken.difference(name.text for name in found).union(found.values())
    # Names that are already fine go first, so that x_1 stays x_1 beside x.1.
    for name in sorted(wished, key=lambda name: _plain(name.text) != name.text):
        base = _plain(name.text)
        candidates = (f"{base}_v{attempt if attempt > 1 else ''}" if attempt else base for attempt in count())
        found[name] = next(candidate for candidate in candidates if candidate not in taken)
        taken.add(found[name])
    return found


def _other_counter(program: Expression, wished: Collection[Name], taken: set[str]) -> dict[Name, str]:
    """The loops over items give up their counter to a user's variable, such as a growth model's i."""
    counter, texts = Place.counter, {name.text for name in wished}
    if counter.text not in texts or counter in words_of(program.printed(dict.fromkeys([counter, *wished], "0"))):
        return {}  # in the latter case a template spells it out
    return next(({counter: other} for other in "kt" if other not in texts | taken), {})


def _plain(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = re.sub(r"[^A-Za-z0-9]+", "_", letters)[:LONGEST].strip("_")
    plain = re.sub(r"_lup[dm]f$", r"\g<0>_v", plain)  # Stan keeps these endings for functions
    return plain if plain[:1].isalpha() else f"v{plain}"
