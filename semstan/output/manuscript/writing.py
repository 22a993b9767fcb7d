"""A document in the format that its file's suffix names."""

import re
from collections.abc import Sequence

from semstan.output.files import PathLike, replacing, resolved, suffix_of
from semstan.output.manuscript.page import Figure, Part

FORMATS = ("docx", "tex", "md")


def document_format(path: PathLike) -> str:
    return suffix_of(path, FORMATS, "A write-up")


def write(parts: Sequence[Part], path: PathLike) -> None:
    """LaTeX and Markdown can't hold figures, so those are written beside them."""
    if (form := document_format(path)) == "docx":
        from semstan.output.manuscript import word

        with replacing(path) as scratch:
            word.write(parts, scratch)
        return
    from semstan.output.manuscript import latex, markdown

    target, pictures = resolved(path), dict[int, str]()
    stem, kind = re.sub(r"[^\w-]", "-", target.stem), "pdf" if form == "tex" else "png"
    for place, part in enumerate(parts):
        if isinstance(part, Figure):
            pictures[place] = f"{stem}-figure-{len(pictures) + 1}.{kind}"
            with replacing(target.with_name(pictures[place])) as scratch:
                scratch.write_bytes(part.render(kind))
    with replacing(path) as scratch:
        scratch.write_text((latex if form == "tex" else markdown).document(parts, pictures), encoding="utf-8")
