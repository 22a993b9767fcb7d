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
    """Those among `names`, each after those that it calls in turn."""
    library, found = _library(), dict[Name, Code]()

    def include(called: Collection[Name]) -> None:
        for name in sorted(library.keys() & called, key=lambda name: name.text):
            include(library[name].names - {name})
            found.setdefault(name, library[name])

    include(names)
    return lines(found.values())


@cache
def _library() -> Mapping[Name, Code]:
    folder = files("semstan.templates") / "functions"
    return {Name(file.name.removesuffix(".stan")): _Function((file.read_text("utf-8"),)) for file in folder.iterdir()}
