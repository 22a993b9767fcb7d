"""How the words after an option become its value."""

import argparse
import re
from collections.abc import Callable
from typing import Any


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def pairs(metavar: str, convert: Callable[[str], object] = str) -> dict[str, Any]:
    def pair(word: str) -> tuple[str, object]:
        # The last = before any arguments: a parameter's name may hold one, and so does censored(lower=0).
        at = re.sub(r"\([^()]*\)?\s*$", "", word).rfind("=")
        at = at if at >= 0 else word.rfind("=")
        name, value = word[: max(at, 0)].strip(), word[at + 1 :].strip()
        try:
            if name and value and not value.startswith("~"):
                return name, convert(value)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{word!r} is not of the form {metavar}")

    return {"nargs": "+", "type": pair, "action": _Collect, "metavar": metavar}


def numbers(text: str) -> float | list[float]:
    return [float(number) for number in text.split(",")] if "," in text else float(text)


class _Collect(argparse.Action):
    """Gathers the pairs of all uses of an option in one dict."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        collected = vars(namespace).setdefault(self.dest, {})
        for name, value in values:
            if name in collected:
                raise argparse.ArgumentError(self, f"{name} is given twice")
            collected[name] = value


class Rotation(argparse.Action):
    """One criterion, or a list of items for each factor."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        pairs = [word.partition("=") for word in values]
        target = {factor.strip(): [item.strip() for item in items.split(",")] for factor, _, items in pairs if items}
        if len(values) > 1 and len(target) < len(values):
            raise argparse.ArgumentError(self, "give one criterion, or FACTOR=ITEM,ITEM once for each factor")
        setattr(namespace, self.dest, target or values[0])


class Centre(argparse.Action):
    """One word for all predictors, or a dict by column. A name alone means the grand mean."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        before = getattr(namespace, self.dest, None)
        if values in (["grand"], ["cluster"]) and before is None:
            setattr(namespace, self.dest, values[0])
        elif isinstance(before, str) or {"grand", "cluster"} & set(values):
            raise argparse.ArgumentError(self, "give either one word for all predictors or their names, not both")
        else:
            named = (word.rsplit("=", 1) if "=" in word else (word, "grand") for word in values)
            setattr(namespace, self.dest, (before or {}) | dict(named))


class Weights(argparse.Action):
    """One column, or a dict of them by level."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        before = getattr(namespace, self.dest, {})
        named = dict(word.split("=", 1) for word in values if "=" in word)
        if not named and len(values) == 1 and not before:
            setattr(namespace, self.dest, values[0])
        elif len(named) < len(values) or isinstance(before, str) or named.keys() & before.keys():
            raise argparse.ArgumentError(self, "give one column, or within=COLUMN and between=COLUMN once each")
        else:
            setattr(namespace, self.dest, before | named)


class ClusterSize(argparse.Action):
    """A list of sizes, or a dict of such lists by level."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        sizes: dict[str, list[int]] = {}
        for word in values:
            level, _, listed = map(str.strip, word.rpartition("="))
            try:
                sizes.setdefault(level, []).extend(map(int, listed.split(",")))
            except ValueError:
                raise argparse.ArgumentError(self, f"{word!r} is neither a whole number nor LEVEL=N,N") from None
        if "" in sizes and len(sizes) > 1:
            raise argparse.ArgumentError(self, "give sizes either by level or without, not both")
        setattr(namespace, self.dest, sizes.get("", sizes))


class MissingCodes(argparse.Action):
    """Gathers one list for all columns, or a dict of lists by column."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        for word in values:
            column, _, listed = map(str.strip, word.rpartition("="))
            try:
                is_none = listed.lower() in ("none", "[]")  # brackets are how messages spell the option
                codes = [] if is_none else [float(code) for code in listed.strip("[],").split(",")]
            except ValueError:
                raise argparse.ArgumentError(self, f"{word!r} is not a number, COLUMN=CODE,CODE or none") from None
            collected = vars(namespace).setdefault(self.dest, {} if column else [])
            if isinstance(collected, dict) != bool(column):
                raise argparse.ArgumentError(self, "give codes either for all columns or by column, not both")
            (collected.setdefault(column, []) if column else collected).extend(codes)
