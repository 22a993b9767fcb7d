"""One column of the user's data, read as numbers or as categories."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.numerals import (
    MISSING,
    NO_NUMBER,
    as_known,
    looks_like_time,
    looks_numeric,
    read_numerals,
    text_as_numbers,
)
from semstan.errors import SemstanError

MOST_CATEGORIES = 30
MOST_FRACTIONS = 12  # categories, if they are not whole numbers
MOST_DUMMIES = 200
LARGEST_VALUE = 1e100  # beyond it, sums of squares overflow
DAMAGED = "\ufffd"  # in place of a byte that is no character


def as_text(value: Any) -> str:
    """A value as text, with normalized spaces and accents, and with 1.0 written as 1."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else " ".join(unicodedata.normalize("NFC", str(value)).split())


@dataclass(frozen=True)
class Codebook:
    """Metadata: the names of all `columns`, the value `labels`, and the labelled columns that are numeric `scales`.

    `titles` are the variable labels.
    """

    columns: tuple[str, ...] = ()
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    scales: frozenset[str] = frozenset()
    decimal: str | None = None
    is_file: bool = False
    notes: tuple[str, ...] = ()
    titles: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Column:
    """`row_name` describes a position for a message."""

    name: str
    series: pd.Series
    row_name: Callable[[int], str]
    codebook: Codebook

    @cached_property
    def _distinct(self) -> tuple[Ints, list[str]]:
        """The distinct values as text, by first appearance, and each row's place among them (-1 if missing)."""
        try:
            codes, values = pd.factorize(self.series)
        except TypeError:
            raise SemstanError(f"{self.name} holds lists or the like, where each row needs a single value.") from None
        if self.series.dtype.kind in "iu":
            return codes, list(map(str, values.tolist()))
        texts = [as_text(value) for value in values]
        for code in (code for code, text in enumerate(texts) if DAMAGED in text and self.codebook.is_file):
            row = self.row_name(int(np.argmax(codes == code)))
            raise SemstanError(f"{self.name} is damaged in {row}: {texts[code][:60]!r}. Correct it, and save as UTF-8.")
        # As in a file, marks such as NA are missing, unless a Categorical declares them as levels.
        return _merged(codes, texts if self._declared else ["" if text in MISSING else text for text in texts])

    @cached_property
    def named(self) -> tuple[Ints, list[str]]:
        """The same, with a file's value labels in place of their codes."""
        codes, texts = self._distinct
        labels = self._labels
        return _merged(codes, [labels.get(text, text) for text in texts]) if labels else (codes, texts)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Of the codes that occur, lowest first. Stata labels its missing values too, under letters."""
        given = self.codebook.labels.get(self.name, {})
        occurring = set(self._distinct[1] if given else ())
        codes = sorted(code for code in given if as_text(code) in occurring)
        labels = {as_text(code): as_text(given[code]) for code in codes}
        # Codes that share a label are still different values.
        return labels if len(set(labels.values())) == len(labels) and all(labels.values()) else {}

    @cached_property
    def _declared(self) -> list[str] | None:
        if not isinstance(self.series.dtype, pd.CategoricalDtype):
            return None
        return list(dict.fromkeys(as_text(category) for category in self.series.dtype.categories))

    @property
    def _declares_numbers(self) -> bool:
        return self._declared is not None and self.series.cat.categories.dtype.kind in "fiub"

    @cached_property
    def _is_boolean(self) -> bool:
        if self.series.dtype.kind != "O" or self._declared is not None:
            return self.series.dtype.kind == "b"
        texts = {text.lower() for text in self._distinct[1]}
        return bool(texts) and texts <= {"true", "false"}

    @property
    def is_ordered(self) -> bool:
        return self._is_boolean or bool(getattr(self.series.dtype, "ordered", False))

    @property
    def is_text(self) -> bool:
        return self.series.dtype.kind == "O" and self._declared is None and not self._is_boolean

    @cached_property
    def _is_time(self) -> bool:
        kind = pd.api.types.infer_dtype(self.series)
        if kind in ("date", "time", "datetime", "datetime64", "timedelta", "timedelta64", "period"):
            return True
        return self.is_text and 2 * sum(map(looks_like_time, self._distinct[1])) > len(self._distinct[1])

    @cached_property
    def _is_words(self) -> bool:
        """Whether this is text by intent, rather than numbers with some text among them."""
        if self.series.dtype.kind != "O" or self._is_boolean or self._is_time:
            return False
        codes, texts = self._distinct
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
        numeric = np.array([looks_numeric(text) for text in texts], dtype=bool)
        given = np.array([text.lower() not in NO_NUMBER for text in texts], dtype=bool)
        return bool(2 * counts[numeric].sum() < counts[given].sum() and 2 * numeric.sum() < given.sum())

    @property
    def holds_words_or_times(self) -> bool:
        return self._is_time or self._is_words

    @cached_property
    def numbers(self) -> Floats:
        kind = self.series.dtype.kind
        if kind in "fiub":
            return self.series.to_numpy(dtype=float, na_value=np.nan)
        if self._declares_numbers:
            return np.append(self.series.cat.categories.to_numpy(dtype=float), np.nan)[self.series.cat.codes]
        if kind != "O" or self._is_time:
            what = "dates or times" if self._is_time else f"values of type {self.series.dtype}"
            raise SemstanError(
                f"{self.name} holds {what}. Turn them into plain numbers, such as years since a start, or into a "
                "pandas Categorical if each is a category of its own."
            )
        codes, texts = self._distinct
        if self._is_boolean:
            return np.append([float(text.lower() == "true") for text in texts], np.nan)[codes]
        cells = self.series.unique() if self.series.dtype == object else ()
        is_number = pd.Index(texts).isin([as_text(cell) for cell in cells if not isinstance(cell, str)])
        values = text_as_numbers(self.name, texts, is_number, self.codebook.decimal, self._is_words, self._found)
        return np.append(values, np.nan)[codes]

    def _found(self, code: int | np.intp) -> str:
        codes, texts = self._distinct
        return f"{texts[code][:60]!r} in {self.row_name(int(np.argmax(codes == code)))}"

    @cached_property
    def categories(self) -> tuple[str | float, ...]:
        """The categories that occur in an ordinal item, lowest first."""
        if self._declared is not None and self.is_ordered:
            if self._declares_numbers:
                return tuple(map(float, self.series.cat.remove_unused_categories().cat.categories))
            return tuple(text for text in self._declared if text in self._distinct[1])
        if self._is_words:
            raise SemstanError(
                f"{self.name} holds text with no declared order ({self._found(0)}), so it can't be an ordinal item. "
                "Code it as numbers, or use pandas.Categorical(values, categories=[lowest, ...], ordered=True)."
            )
        values = np.sort(pd.unique(self.numbers))
        values = values[~np.isnan(values)]
        if len(values) > (MOST_CATEGORIES if (values == values.round()).all() else MOST_FRACTIONS):
            raise SemstanError(
                f"{self.name} has {len(values)} different values, so it looks continuous. Leave it out of ordered=, "
                "or make it an ordered pandas Categorical if these really are categories."
            )
        return tuple(values.tolist())

    @property
    def is_declared(self) -> bool:
        return self._declared is not None

    @property
    def declared_categories(self) -> tuple[str | float, ...]:
        """Those of an ordinal item, chosen or not, lowest first; none unless it is a Categorical."""
        if self._declares_numbers:
            numbers = map(float, self.series.cat.categories)
            return tuple(numbers if self.is_ordered else sorted(numbers))
        return tuple(filter(None, self._declared)) if self._declared and self.is_ordered else ()

    @property
    def numerals(self) -> Floats:
        """The values that are numbers, or text that reads as one, with NaN for all others."""
        if self.series.dtype.kind in "fiu" or self._declares_numbers:
            return self.numbers
        codes, texts = self._distinct
        first = self.codebook.decimal or "."
        read, other = read_numerals(texts, first), read_numerals(texts, "," if first == "." else ".")
        return np.append(np.where(np.isnan(read), other, read), np.nan)[codes]

    @cached_property
    def levels(self) -> tuple[str, ...] | None:
        """The levels of a categorical covariate, the reference first; None for a numeric one."""
        if self._declared is not None:
            if self.is_ordered and self._declares_numbers:
                return None
            order = self._declared
        elif self._labels and self.name not in self.codebook.scales and set(self._distinct[1]) <= set(self._labels):
            order = list(self._labels.values())
        elif self._is_words:
            order = sorted(self.named[1], key=lambda text: (text.casefold(), text))
        else:
            return None
        occurring = set(self.named[1])
        return tuple(text for text in order if text in occurring)

    @cached_property
    def nominal_categories(self) -> tuple[str | float, ...]:
        """Those that occur in a nominal outcome, in the order of a covariate's levels, or else of their numbers."""
        found: tuple[str | float, ...] | None = self.levels
        if self._declares_numbers:
            found = tuple(map(float, self.series.cat.remove_unused_categories().cat.categories))
        elif found is None:
            found = tuple(np.unique(self.numbers[~np.isnan(self.numbers)]).tolist())
        if not found:
            raise SemstanError(f"{self.name} has no values. Take it out of the model.")
        if len(found) > MOST_CATEGORIES and not self.is_declared:
            raise SemstanError(
                f"{self.name} has {len(found):,} different values, such as {as_text(found[0])[:60]!r}: too many for a "
                "nominal outcome, where each has an equation. Merge the rare ones, or make it a pandas Categorical if "
                "they really are categories."
            )
        return found

    def places(self, known: tuple[str | float, ...]) -> Floats:
        """Each row's place among these categories, from 0: NaN if it is missing and -1 if it is none of them."""
        if all(isinstance(category, str) for category in known):
            codes, texts = self.named
            place = {str(category): index for index, category in enumerate(known)}
            return np.array([*(place.get(text, -1) for text in as_known(texts, place)), np.nan])[codes]
        return np.where(np.isnan(self.numbers), np.nan, pd.Index(known).get_indexer(pd.Index(self.numbers)))

    def value_at(self, position: int) -> str:
        return f"{as_text(self.series.iloc[position])[:60]!r} in {self.row_name(position)}"


def _merged(codes: Ints, texts: list[str]) -> tuple[Ints, list[str]]:
    """Join the values that read alike. A blank one is missing."""
    place = {text: index for index, text in enumerate(dict.fromkeys(filter(None, texts)))}
    if len(place) == len(texts):
        return codes, texts
    return np.array([*(place.get(text, -1) for text in texts), -1], dtype=np.intp)[codes], list(place)
