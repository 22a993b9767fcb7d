"""A file's column names, and which of the columns are read."""

from collections.abc import Sequence
from dataclasses import dataclass

from semstan.data.column import Codebook
from semstan.data.selection import Selection


@dataclass(frozen=True)
class Header:
    """The names as `written` and as the model has them, the `places` that are read, and those of them with `ids`."""

    written: Sequence[str]
    columns: Sequence[str]
    places: list[int]
    ids: list[int]

    @classmethod
    def of(cls, written: Sequence[str], selection: Selection) -> "Header":
        columns = selection.respelled(written)
        places = selection.places(columns)
        return cls(written, columns, places, [place for place in places if columns[place] in selection.ids])

    @property
    def names(self) -> dict[str, str]:
        """The model's name for each column that is read."""
        return {self.written[place]: self.columns[place] for place in self.places}

    def codebook(self, notes: tuple[str, ...] = (), decimal: str | None = None) -> Codebook:
        if respelled := [f"{written} as {name}" for written, name in self.names.items() if written != name]:
            notes += (f"The header is in another case, and was matched: {', '.join(respelled[:3])}{_more(respelled)}.",)
        return Codebook(tuple(self.columns), decimal=decimal, is_file=True, notes=notes)


def _more(listed: Sequence[str]) -> str:
    return f" and {len(listed) - 3} more" if len(listed) > 3 else ""
