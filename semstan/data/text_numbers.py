"""A column of text as numbers, under the one decimal mark that reads all of it."""

from collections.abc import Callable

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.data.numerals import NO_NUMBER, read_numerals
from semstan.errors import SemstanError


def text_as_numbers(
    name: str, texts: list[str], is_number: Flags, decimal: str | None, is_words: bool, found: Callable[[np.intp], str]
) -> Floats:
    """`texts` are the distinct values, and `found` words one of them with its row. `decimal` is the file's mark."""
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
