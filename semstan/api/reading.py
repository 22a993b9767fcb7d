"""From model text, data and options to a checked problem."""

import os
import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from semstan.analysis.ambiguity import unambiguous_spec
from semstan.analysis.identification import diagnosis
from semstan.analysis.identification.mixtures import require_enough_patterns
from semstan.errors import SemstanError
from semstan.inference.problem import Problem
from semstan.ir.classes import pooled, with_completion
from semstan.ir.dynamics import needed_covariates
from semstan.ir.hidden import without_unused_covariates
from semstan.language.build import named_columns
from semstan.language.options import checked

type ModelText = str | os.PathLike[str]

_FILE_NAME = re.compile(r"(~/)?([\w./-]+|[^~|=\n]*\.[A-Za-z]+)")  # no operator, and one word or an extension


def text_of(model: ModelText) -> str:
    """The syntax itself, or what a file holds. A string is a path if it exists or looks like one."""
    if isinstance(model, os.PathLike) or (
        isinstance(model, str) and (os.path.exists(model) or _FILE_NAME.fullmatch(model))
    ):
        from semstan.data.files.text import read_model

        return read_model(model)
    return model


def kept(data: Any) -> Any:
    """The data, safe from later changes to a frame or to the working directory. Pandas copies only on write."""
    if isinstance(data, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(data))
    return list(map(kept, data)) if isinstance(data, list) else copy(data)


def read_problem(model: ModelText, data: Any, keywords: Mapping[str, Any]) -> tuple[str, Problem]:
    options, text = checked(**keywords), text_of(model)
    if data is None:
        spec = unambiguous_spec(text, options, None)
        for name in needed_covariates(spec)[:1]:
            raise SemstanError(
                f"The lags need {name} at occasions before a series, so this model needs data: they tell whether "
                f"{name} is a trend, or how else to fill it in."
            )
        return text, Problem.of(spec, options, (), diagnosis.problem(spec))

    from semstan.data import loading
    from semstan.data.covariates import incomplete_covariates
    from semstan.data.prepare import completed, completed_by_auxiliaries, prepare

    sources = loading.load(data, options, named_columns(text))
    spec = unambiguous_spec(text, options, sources[0])
    if spec.classes > 1 and sources[0].from_moments:
        raise SemstanError("classes= needs the rows of the data: means and covariances say nothing about classes.")
    if options.classes == 1 and options.missing != "listwise":
        spec = without_unused_covariates(spec, incomplete_covariates(spec, prepare(sources, spec, options)[0]))
    full, datasets = completed(pooled(spec), sources, options)
    full = with_completion(spec, full)
    require_enough_patterns(spec, datasets[0])
    problem = Problem.of(full, options, datasets, diagnosis.problem(spec))
    if spec.classes == 1 and (other := completed_by_auxiliaries(spec, sources, options)):
        problem = replace(problem, with_auxiliaries=Problem.of(*other))
    return text, problem
