"""Users' names as Stan identifiers and inside Stan comments.

Code is generated with a placeholder for each name. Once the whole program exists, each becomes the closest
identifier that neither Stan nor the program itself uses.
"""

import re
import unicodedata
from collections.abc import Hashable, Sequence

from semstan.ir.table import Node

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
# Control characters: `comment` lets none through, so users' text can't pose as a placeholder or as glue.
PLACEHOLDER = re.compile(r"\x02(\d{6})\x03")
GLUE = "\x01"  # a space at which no line is broken


def comment(text: str) -> str:
    """Text that stays on its comment line, whatever it holds."""
    return "".join(character if character.isprintable() else " " for character in text).replace("#include", "# include")


def glued(text: str) -> str:
    return comment(text).replace(" ", GLUE)


def identifiers(code: str) -> set[str]:
    return set(re.findall(r"[A-Za-z]\w*|\x02\d+\x03", re.sub(r"//.*", "", code)))


class Names:
    def __init__(self) -> None:
        self._wishes: list[str] = []
        self._placeholders: dict[Hashable, str] = {}
        self._final: list[str] = []

    def __call__(self, wish: str, key: Hashable = None) -> str:
        """A placeholder for an identifier like `wish`; `key` tells apart different things of the same name."""
        if (wish, key) not in self._placeholders:
            self._placeholders[wish, key] = f"\x02{len(self._wishes):06}\x03"
            self._wishes.append(PLACEHOLDER.sub(lambda found: self._wishes[int(found[1])], wish))
        return self._placeholders[wish, key]

    def settle(self, code: str) -> None:
        taken = identifiers(code) | RESERVED
        final = {}
        # Names that are already fine go first, so that x_1 stays x_1 beside x.1.
        for place in sorted(range(len(self._wishes)), key=lambda i: _plain(self._wishes[i]) != self._wishes[i]):
            base = name = _plain(self._wishes[place])
            for attempt in range(len(taken) + 1):
                if name not in taken:
                    break
                name = f"{base}_v{attempt + 1 if attempt else ''}"
            final[place] = name
            if f"\x02{place:06}\x03" in code:
                taken.add(name)
        self._final = [final[place] for place in range(len(final))]

    def resolve(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda found: self._final[int(found[1])], text)


def _plain(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = re.sub(r"[^A-Za-z0-9]+", "_", letters)[:LONGEST].strip("_")
    return plain if plain[:1].isalpha() else f"v{plain}"


def listed(nodes: Sequence[Node]) -> str:
    """Variables' names as a phrase for a comment."""
    *first, last = [node.name for node in nodes] or [""]
    return comment(f"{', '.join(first)} and {last}" if first else last)
