"""A draft's data: its variables coded by their kinds, with values missing at random."""

import numpy as np
import pandas as pd

from random_models.draft import COUNTS, COVARIATES

GROUPS = ("north", "south", "west")
MISSING = 0.12  # of the values of an incomplete variable
SHARES = {"binary": (0.5,), "text": (1 / 3, 2 / 3), "skewed": (0.7, 0.87)}  # below each cut


def frame_of(draft):
    observed = [one for one in draft.variables if one.is_outcome or (one.kind in COVARIATES and one.predicts)]
    columns = {one.name: _column(draft, one) for one in observed}
    frame = pd.DataFrame(columns | {"school": draft.cluster, "site": np.array(GROUPS)[draft.group]})
    for variable in observed:
        if draft.wants("missing values", 0.35 if variable.is_outcome else 0.6):
            draws = draft.rng.random(len(frame))
            lacks = (draws[draft.cluster] if variable.between else draws) < MISSING
            if variable.between:  # two clusters of a group at most, which leaves it every category
                lacks &= _ranks(draft, draws[draft.cluster]) < 0.2
            frame[variable.name] = frame[variable.name].mask(lacks)
    incomplete = [one for one in observed if frame[one.name].isna().any()]
    if len(incomplete) == 1 and draft.has("listwise deletion", 0.2):
        draft.options["missing"] = "listwise"
        return frame
    for variable in incomplete:
        draft.features.update(_incomplete(draft, variable))
    if incomplete and draft.has("auxiliary variable", 0.2):
        draft.options["auxiliary"] = [name := draft.name("aux")]
        frame[name] = np.where(draft.rng.random(len(frame)) < 0.05, np.nan, incomplete[0].values + draft.noise())
    return frame


def _column(draft, variable):
    """Categories are cut at each group's quantiles, so that every group has them all."""
    if variable.kind in COUNTS:
        counts = draft.rng.poisson(np.exp(0.5 + 0.4 * variable.values.clip(-2, 2))).clip(0, 5)
        return counts[draft.cluster] if variable.between else counts
    cuts = SHARES.get(variable.kind, np.linspace(0, 1, variable.categories + 1)[1:-1])
    if not len(cuts):
        return variable.values + draft.pick(0, 0, 1, -2)
    codes = np.digitize(_ranks(draft, variable.values), cuts, True)
    return np.array(["a", "b", "c"], dtype=object)[codes] if variable.kind == "text" else codes


def _ranks(draft, values):
    """Among each group's distinct values, as shares."""
    return pd.Series(values).groupby(draft.group).rank(method="dense", pct=True).to_numpy()


def _incomplete(draft, variable):
    """The features that come of a variable's missing values."""
    if variable.is_outcome:
        yield "incomplete outcome"
        if variable.kind in ("logit", *COUNTS):
            yield "incomplete logit or count outcome"
            if variable.predicts:
                yield "incomplete logit or count predictor"
    elif variable.kind == "number":
        yield "incomplete continuous covariate"
    elif variable.split:
        yield "incomplete binary covariate at both levels"
    else:
        yield "incomplete categorical covariate"
        if any(one.exact and one.is_outcome and variable in one.parents for one in draft.variables):
            yield "incomplete categories predict an exact indicator"
