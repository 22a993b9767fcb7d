"""A model and its data as far as the dataset, without any of the later stages."""

from pathlib import Path

import pandas as pd

from semstan.analysis.ambiguity import unambiguous_spec
from semstan.data.loading import load
from semstan.data.prepare import prepare
from semstan.language.build import named_columns
from semstan.language.options import checked


def holzinger():
    return pd.read_csv(Path(__file__).parents[1] / "examples" / "data" / "holzinger_swineford.csv")


def prepared(model, data, **keywords):
    """The spec and the dataset of the first frame."""
    options = checked(**keywords)
    source = load(data, options, named_columns(model))[0]
    spec = unambiguous_spec(model, options, source)
    return spec, prepare([source], spec, options)[0]


def by_name(spec, values):
    return {spec.row_name(row): value for row, value in zip(spec.rows, values, strict=True)}
