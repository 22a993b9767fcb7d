"""The fixed algorithms, each a Stan function in a file of its own name."""

import re
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from importlib.resources import files

from semstan.stan.code import Code, lines, uncommented
from semstan.stan.expressions import Name


class _Function(Code):
    @cached_property
    def names(self) -> frozenset[Name]:
        """Only functions. Its variables are its own, so a user's may be called the same."""
        return frozenset(map(Name, re.findall(r"\w+(?=\()", uncommented(self.spelling))))


def functions_called(names: Collection[Name]) -> Code:
    """Those among `names`, each after those that it calls in turn.

    Those of series come last, each before those that it calls. stanc inlines a function that it has already read, and
    with their depth of calls would then take seconds.
    """
    of_series, found = _library("functions/series"), dict[Name, Code]()
    library = {**_library("functions"), **of_series}

    def include(called: Collection[Name]) -> None:
        for name in sorted(library.keys() & called, key=lambda name: name.text):
            include(library[name].names - {name})
            found.setdefault(name, library[name])

    include(names)
    order = [*(name for name in found if name not in of_series), *filter(of_series.__contains__, reversed(found))]
    return lines(found[name] for name in order)


@cache
def _library(folder: str) -> Mapping[Name, Code]:
    found = (file for file in (files("semstan.templates") / folder).iterdir() if file.is_file())
    return {Name(file.name.removesuffix(".stan")): _Function((file.read_text("utf-8"),)) for file in found}
