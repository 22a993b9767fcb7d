"""Which of a table's columns a model uses, and what the header calls them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from unicodedata import normalize

from semstan.options import Options


@dataclass(frozen=True)
class Selection:
    """`variables` is None for all columns. A `starred` name stands before a `*`, and may be a label instead."""

    variables: frozenset[str] | None = None
    starred: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()

    @classmethod
    def of(cls, options: Options, variables: Iterable[str] | None = None, starred: Iterable[str] = ()) -> "Selection":
        ids = frozenset(name for name in (options.group, options.cluster) if name is not None)
        named = None if variables is None else frozenset({*variables, *options.auxiliary, *ids})
        return cls(named, frozenset(starred), ids)

    def places(self, header: Sequence[str]) -> list[int]:
        if self.variables is None:
            return list(range(len(header)))
        wanted = {normalize("NFC", name) for name in self._columns(header) | self.starred}
        return [place for place, name in enumerate(header) if normalize("NFC", name) in wanted]

    def respelled(self, header: Sequence[str]) -> list[str]:
        """A file's header, with the model's spelling of each name that only one column fits, whatever its case."""
        variables = self._columns(header)
        spellings = _spellings(variables, header)
        if spellings:  # otherwise the text follows the header's case, and a*x beside a column A has a label
            spellings = _spellings(variables | self.starred, header) | spellings
        return [spellings.get(name, name) for name in header]

    def _columns(self, header: Sequence[str]) -> frozenset[str]:
        """The variables; and for one that is no column, such as town_b, those that it could be a dummy of."""
        variables, known = self.variables or self.ids, {name.casefold() for name in header}
        others = (name for name in variables if name.casefold() not in known)
        return variables.union(name[:end] for name in others for end, letter in enumerate(name) if letter == "_")


def _spellings(names: Iterable[str], header: Sequence[str]) -> dict[str, str]:
    ours: dict[str, list[str]] = defaultdict(list)
    theirs: dict[str, list[str]] = defaultdict(list)
    for found, listed in ((ours, (normalize("NFC", name) for name in names)), (theirs, header)):
        for name in listed:
            found[name.casefold()].append(name)
    pairs = ((theirs[folded], own) for folded, own in ours.items())
    return {column[0]: own[0] for column, own in pairs if len(column) == len(own) == 1 and column != own}
