"""Text files, in the encodings that editors and spreadsheets save."""

import os
import unicodedata
from pathlib import Path

import chardet

from semstan.errors import SemstanError, did_you_mean

# Given a free choice, a detector takes a file with one accent in it for Chinese or Thai.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def existing(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if os.path.isdir(path):
        raise SemstanError(f"{name} is a folder, not a file.")
    if not os.path.exists(path):
        beside = os.listdir(path.parent) if os.path.isdir(path.parent) and os.access(path.parent, os.R_OK) else []
        raise SemstanError(f"There is no file {str(name)[:300]}.{did_you_mean(path.name, beside)}")
    return path


def read_text(path: Path) -> str:
    """With plain line ends, and with accents in the form in which a keyboard types them."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SemstanError(f"{path} can't be read: {error.strerror}.") from None
    encoding = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        raise SemstanError(f"{path} is not a text file.")
    text = content.decode(encoding, errors="replace")  # damage matters only in a column that is used
    if not text or text.isspace():
        raise SemstanError(f"{path} is empty.")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def read_model(path: str | os.PathLike[str]) -> str:
    return read_text(existing(path))
