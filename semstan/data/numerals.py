"""Numbers and dates that arrived as text."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.errors import SemstanError

MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>")  # in any column
NO_NUMBER = frozenset(map(str.lower, MISSING))  # among numbers, in any case

_SPACES = " \u00a0\u202f'’"
_LOOKS_NUMERIC = re.compile(rf"[\s$€£(<>+\-−]*[\d.,{_SPACES}]*\d\.?(?:[eE][+-]?\d+)?[\s%€)]*")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,4}(?:ary|ber)|ch|il|e|y|ust|t)?\.?"
_DAY = r"[0-3]?\d(?:\.|st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_WORD = r"[^\W\d_]"
_DATES = (
    r"\d{4}([-/._])[01]?\d\1[0-3]?\d",
    r"[0-3]?\d([-/.]) ?[0-3]?\d\2 ?(?:\d\d){1,2}",
    rf"{_YEAR}[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_YEAR}[- ]?(?:q[1-4]|m[01]?\d|w[0-5]?\d)|q[1-4][- /]{_YEAR}",
    rf"{_DAY}[- /]?(?:de |of )?{_WORD}{{3,10}}\.?,?[- /]?(?:de )?{_YEAR}",
    rf"(?:{_DAY}[- /]?)?{_MONTH}[- /]?(?:{_DAY},? )?(?:\d\d){{1,2}}",
    rf"{_DAY}[- /]?{_MONTH}|{_YEAR}[- /]?{_MONTH}(?:[- /]?{_DAY})?",
    r"\d{4}年\d\d?月(?:\d\d?日)?",
)
_CLOCK = r"\d\d?:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:[a-z]{1,4}|[+-]\d\d:?\d\d))?"
_TIME = re.compile(rf"(?:{_WORD}+,? )?(?:{'|'.join(_DATES)})(?:(?:t|,? ){_CLOCK})?|{_CLOCK}", re.IGNORECASE)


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
    """Whether a text is a number in any notation, such as `12 %`, and so is not the name of a category."""
    return _LOOKS_NUMERIC.fullmatch(text) is not None


def looks_like_time(text: str) -> bool:
    """Whether a text is a date or a time of day, as `2024-03-01`, `1/3/24 9:30` and `1. März 2024` are."""
    return _TIME.fullmatch(text) is not None


def as_known(texts: Sequence[str], known: Collection[str]) -> list[str]:
    """Ids in the spelling of the `known` ones, where one side has been read as numbers: `7` for `007`."""
    plain = {text: f"{float(text):.15g}" for text in (*texts, *known) if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", text)}
    if not any(all(plain.get(text, text) == text for text in side) for side in (texts, known)):
        return list(texts)
    ours, theirs = (Counter(plain.get(text) for text in side) for side in (texts, known))
    spelling = {plain[text]: text for text in known if text in plain and ours[plain[text]] == theirs[plain[text]] == 1}
    return [spelling.get(plain.get(text, text), text) for text in texts]


def text_as_numbers(
    name: str, texts: list[str], is_number: Flags, decimal: str | None, is_words: bool, found: Callable[[np.intp], str]
) -> Floats:
    """A column of text as numbers, under the one decimal mark that reads all of it.

    `texts` are the distinct values, and `found` describes one of them with its row. `decimal` is the file's mark.
    """
    given = np.array([text.lower() not in NO_NUMBER for text in texts], dtype=bool)
    point, comma = read_numerals(texts, "."), read_numerals(texts, ",")
    # A cell that is a number already has no mark to doubt, whatever the text cells around it use.
    comma[is_number] = point[is_number]
    unread = {mark: np.flatnonzero(given & np.isnan(read)) for mark, read in ((".", point), (",", comma))}
    fewest = min(unread.values(), key=len)
    if len(fewest) and is_words:
        raise SemstanError(
            f"{name} holds text, not numbers: {found(fewest[0])}. Text can be a predictor or a group. "
            "For an ordinal item, code it as numbers or make it an ordered pandas Categorical."
        )
    if len(fewest):
        raise SemstanError(
            f"{name} holds numbers, but also {found(fewest[0])}. Correct that value or leave it empty; "
            "if the values are categories, make the column a pandas Categorical."
        )
    if len(unread["."]) or len(unread[","]):
        return comma if len(unread["."]) else point
    differing = np.flatnonzero(given & (point != comma))
    if not len(differing):
        return point
    decimal = decimal or ("." if "." in texts[differing[0]] else None)
    if decimal is None:
        raise SemstanError(
            f"{name} holds {found(differing[0])}, where the comma may mark decimals or thousands. "
            "Write the numbers with a decimal point and without thousands separators."
        )
    return point if decimal == "." else comma
