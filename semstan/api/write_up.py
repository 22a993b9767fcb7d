"""Results as journal tables, and documents of them."""

from collections.abc import Iterator
from typing import Any

from semstan.api.fit import Fit
from semstan.errors import SemstanError
from semstan.output.files import PathLike
from semstan.output.labels import LabelsLike, labels_for
from semstan.output.manuscript import things as known
from semstan.output.manuscript.page import Part
from semstan.output.manuscript.style import Style
from semstan.output.manuscript.table import JournalTable
from semstan.output.manuscript.writing import document_format, write


def table(
    results: Any, title: str | None = None, note: str = "", labels: LabelsLike = None, digits: int = 2
) -> JournalTable:
    """A comparison of models or any frame of results as a journal's table. `note` goes before its own."""
    if isinstance(results, Fit):
        raise SemstanError('A fit has several tables. Name one, as in fit.table("loadings").')
    return known.retitled(known.table_of(results, Style(labels_for(labels), digits=digits)), title, note)


def write_up(path: PathLike, *things: Any, labels: LabelsLike = None, prob: float = 0.95, digits: int = 2) -> None:
    """Write a .docx, .tex or .md file, with its tables and figures numbered.

    A thing is a fit (its methods paragraph, tables and diagram), a table, a comparison of models, a frame, a diagram,
    a Matplotlib figure, or text, in which a line that starts with "# " is a heading. A mapping gives things titles.
    """
    document_format(path)
    flat = list(_flattened(things, None))
    if not flat:
        raise SemstanError('There is nothing to write. Name it after the file, as in write_up("results.docx", fit).')
    datasets = [dataset for _, thing in flat if isinstance(thing, Fit) for dataset in thing.fitted.datasets[:1]]
    style, parts = Style(labels_for(labels, datasets), prob, digits), list[Part]()
    for title, thing in flat:
        if isinstance(thing, Fit):
            parts += known.titled(title, thing._parts(labels, prob, digits))
        else:
            parts += known.parts_of(thing, title, style)
    write(parts, path)


def _flattened(thing: Any, title: str | None) -> Iterator[tuple[str | None, Any]]:
    if isinstance(thing, dict):
        for name, own in thing.items():
            yield from _flattened(own, str(name))
    elif type(thing) in (list, tuple):
        yield from [(None, f"# {title}")] if title else []
        for own in thing:
            yield from _flattened(own, None)
    else:
        yield title, thing
