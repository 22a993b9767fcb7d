"""The words that stand for variables in tables and diagrams."""

import csv
import os
from collections.abc import Mapping, Sequence

from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, mapped

type LabelsLike = Mapping[str, str] | str | os.PathLike[str] | None

SEPARATORS = ",;\t"
EXAMPLE = '{"x1": "Visual perception"}'


def labels_for(labels: LabelsLike, datasets: Sequence[Dataset] = ()) -> dict[str, str]:
    """Those that an SPSS or Stata file carried, and over them a mapping or a file of the user's.

    Names that the model lacks are no mistake, since one codebook serves all the models of a study.
    """
    given = _read(labels) if isinstance(labels, str | os.PathLike) else mapped("labels", labels, EXAMPLE)
    for name, label in given.items():
        if not isinstance(label, str):
            raise SemstanError(f"A label is text, as in {EXAMPLE}, but that of {name} is {label!r}.")
    carried = {name: label for dataset in datasets for name, label in dataset.labels.items()}
    return {name: label for name, label in (carried | given).items() if label.strip()}


def _read(name: str | os.PathLike[str]) -> dict[str, str]:
    """A line for each variable: its name, a separator, and its label, which may be quoted as in CSV."""
    from semstan.data.files.text import existing, read_text

    labels = {}
    for number, line in enumerate(read_text(existing(name)).split("\n"), 1):
        if line.strip():
            if not (separator := next((sign for sign in line if sign in SEPARATORS), None)):
                raise SemstanError(f"Line {number} of {name} needs a name and a label, as in: x1,Visual perception")
            variable, *rest = next(csv.reader([line], delimiter=separator))
            labels[variable.strip()] = separator.join(rest).strip(f" {separator}")
    return labels
