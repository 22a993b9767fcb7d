"""Numbers that arrived as text."""

import re
from collections.abc import Sequence

import numpy as np

from semstan.arrays import Floats

MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>")  # in any column
NO_NUMBER = frozenset(map(str.lower, MISSING))  # among numbers, in any case

_SPACES = " \u00a0\u202f'’"
_LOOKS_NUMERIC = re.compile(rf"[\s$€£(<>+\-−]*[\d.,{_SPACES}]*\d\.?(?:[eE][+-]?\d+)?[\s%€)]*")


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    return re.compile(rf"[+\-−]?(?:(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)")


_NOTATIONS = {
    ".": (_notation(".", "," + _SPACES), str.maketrans("−", "-", "," + _SPACES)),
    ",": (_notation(",", "." + _SPACES), str.maketrans("−,", "-.", "." + _SPACES)),
}


def read_numerals(texts: Sequence[str], decimal: str) -> Floats:
    """Each text as a number with this decimal mark, or NaN if it is none."""
    pattern, plain = _NOTATIONS[decimal]
    return np.array([float(text.translate(plain)) if pattern.fullmatch(text.lower()) else np.nan for text in texts])


def looks_numeric(text: str) -> bool:
    """Whether a text is a number in any dress, such as `12 %`, and so is not the name of a category."""
    return _LOOKS_NUMERIC.fullmatch(text) is not None
