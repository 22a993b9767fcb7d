"""A study's results file: a line of JSON that describes the study, then one for each finished replication."""

import json
import os
import warnings
from dataclasses import asdict
from typing import Any

from semstan.api.model import SAMPLING_DEFAULTS
from semstan.errors import SemstanError
from semstan.options import Options
from semstan.output.files import PathLike, replacing, resolved

FORMAT, VERSION = "semstan study", 1
RELEASE = "version of semstan"  # the one entry of a description that may differ
MODEL_OPTIONS = POPULATION_OPTIONS, FIT_OPTIONS = "population options", "fit options"
SAMPLING_OPTIONS = "sampling options"

type Record = dict[str, Any]


class ResultsFile:
    """An append-only file. Only a line with its line break counts, so an interrupted write is ignored."""

    def __init__(self, path: PathLike) -> None:
        self.path = resolved(path)
        try:
            content = self.path.read_bytes() if self.path.exists() else b""
        except OSError as error:
            raise SemstanError(f"Can't read {path}: {error.strerror}.") from error
        *self._lines, torn = content.split(b"\n")
        self._whole = len(content) - len(torn)
        self.study: Record | None = self._header() if content else None

    def resume(self, study: Record) -> list[Record]:
        """The replications so far, with the file made ready for more."""
        study = json.loads(_encoded(study))
        if self.study is None:
            with replacing(self.path) as scratch:
                scratch.write_bytes(_encoded({"format": FORMAT, "version": VERSION, "study": study}))
            return []
        now, then = _comparable(study), _comparable(self.study)
        if differing := [key for key in now | then if now.get(key) != then.get(key) and key != RELEASE]:
            raise SemstanError(
                f"{self.path} holds the results of another study, which differs in its {', '.join(differing)}. "
                "Name another file, or delete this one to start again."
            )
        if (began := self.study.get(RELEASE)) != study.get(RELEASE):
            warnings.warn(
                f"{self.path} was begun by semstan {began}, whose results are kept. Its default priors may differ from "
                "this release's: name another file to compute all replications alike.",
                stacklevel=1,
            )
        records = [self._record(number, line) for number, line in enumerate(self._lines[1:], 2)]
        os.truncate(self.path, self._whole)
        return records

    def add(self, record: Record) -> None:
        with self.path.open("ab") as file:
            file.write(_encoded(record))

    def _header(self) -> Record:
        header = _decoded(self._lines[0] if self._lines else b"")
        if header.get("format") != FORMAT or "study" not in header:
            raise SemstanError(f"{self.path} exists and is not the results file of a study. Name another file.")
        if header.get("version") != VERSION:
            raise SemstanError(
                f"{self.path} has format version {header.get('version')}, and this semstan reads version {VERSION}."
            )
        return header["study"]

    def _record(self, number: int, line: bytes) -> Record:
        if not (record := _decoded(line)).keys() >= {"n", "replication"}:
            raise SemstanError(f"Line {number} of {self.path} is damaged. Delete that line, and it is computed again.")
        return record


def _comparable(study: Record) -> Record:
    """A description with defaults for the options that its release lacked. No `kind` means "sem"."""
    defaults = json.loads(_encoded(asdict(Options())))
    completed = {key: defaults | study[key] for key in MODEL_OPTIONS if key in study}
    study = study | {SAMPLING_OPTIONS: SAMPLING_DEFAULTS | study.get(SAMPLING_OPTIONS, {})}
    return study | {key: options | {"kind": options["kind"] or "sem"} for key, options in completed.items()}


def _encoded(record: Record) -> bytes:
    return json.dumps(record, default=lambda number: number.item()).encode() + b"\n"


def _decoded(line: bytes) -> Record:
    try:
        record = json.loads(line)
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
