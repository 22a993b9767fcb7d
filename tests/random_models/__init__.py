"""Seeded random models that are valid and identified by construction, each with its options and small data."""

from typing import NamedTuple

import pandas as pd

from random_models.data import GROUPS, frame_of
from random_models.draft import COUNTS, Draft
from random_models.structures import between_level, within_level

CONSTRAINTS = {
    "tie": ("{a} == {b}", "{a} == 0.7"),
    "linear equality": ("{a} + {b} == 1.5", "{a} == 2*{b}"),
    "nonlinear equality": ("{a} == {b}^2 + 0.2", "{a} == exp({b} - 1)"),
    "inequality": ("{a} > -4", "{a} > {b}", "{a} + {b} < 5", "{a} > {b}^2 - 3"),
}
DEFINITIONS = ("{a}*{b}", "({a} - {b})/2", "exp(-{a}) + abs({b})^2")


class RandomModel(NamedTuple):
    """`features` names what the model has, for counting them and for judging a refusal."""

    text: str
    options: dict
    data: pd.DataFrame | None = None
    features: frozenset = frozenset()


def random_model(seed, with_data=True):
    """Without data, the text has its groups and thresholds, and the options lack `group=` and `cluster=`."""
    draft = Draft(seed, with_data)
    within_level(draft)
    if draft.wants("levels"):
        between_level(draft)
    _constrain(draft)
    _declare_families(draft)
    if draft.n_groups > 1:
        _share_between_groups(draft)
    _choose_latent_covariance(draft)
    text, data = _text(draft), frame_of(draft) if with_data else None
    if with_data and draft.between:
        draft.options["cluster"] = "school"
    if with_data and draft.n_groups > 1:
        draft.options["group"] = "site"
    features = draft.features | {draft.identification, draft.options["form"]}
    return RandomModel(text, draft.options, data, frozenset(features))


def _constrain(draft):
    if len(draft.labels) > 1:
        a, b = draft.rng.permutation(draft.labels)[:2]
        draft.features.add(kind := draft.pick(*CONSTRAINTS))
        draft.tail.append(draft.pick(*CONSTRAINTS[kind]).format(a=a, b=b))
    if draft.labels and draft.has("definition", 0.6):
        formula = draft.pick(*DEFINITIONS).format(a=draft.labels[0], b=draft.labels[-1])
        draft.tail.append(f"{draft.label('d')[0]} := {formula}")


def _declare_families(draft):
    ordinal = [one for one in draft.variables if one.categories]
    if draft.with_data and draft.chance(0.8):
        draft.options["ordered"] = [one.name for one in ordinal]
    else:
        for one in ordinal:
            draft.write(f"{one} | {' + '.join(f't{k}' for k in range(1, one.categories))}", one.between)
    draft.options["families"] = {one.name: one.kind for one in draft.variables if one.kind in (*COUNTS, "student_t")}


def _share_between_groups(draft):
    draft.features.add("groups")
    most = 3 if "zero variance in one group" in draft.features else 4
    shared = ["loadings", "thresholds", "intercepts", "residuals"][: draft.rng.integers(most + 1)]
    if draft.chance(0.25):
        shared.append("regressions")
    similar = [word for word in shared if word in draft.unlabelled]
    if similar and draft.with_data and draft.has("group_similar", 0.3):
        draft.options["group_similar"] = {similar[-1]: 0.1}
        shared.remove(similar[-1])
    if shared and draft.has("group_equal"):
        draft.options["group_equal"] = shared


def _choose_latent_covariance(draft):
    """The textbook ways to correlate latents take only matrices with every entry free."""
    restricting = {"groups", "levels", "bifactor", "singular covariance", "residual covariance", "zero disturbance"}
    if draft.options["form"] == "conditional" and not restricting & draft.features and draft.chance(0.5):
        way = "correlation" if draft.identification == "standardized" else draft.pick("correlation", "covariance")
        draft.options["latent_covariance"] = way
        draft.features.add("latent_covariance")


def _text(draft):
    def block(*more):
        within = [*draft.lines, *more]
        return ["level: within", *within, "level: between", *draft.between] if draft.between else within

    lines = block()
    if draft.group_blocks:
        first = block(*(f"{one.parents[0]} =~ {one}" for one in draft.first_group_only))
        later = [line for group in GROUPS[1 : draft.n_groups] for line in (f"group: {group}", *lines)]
        lines = [f"group: {GROUPS[0]}", *first, *later]
    return draft.pick("\n", "\n", "\r\n", "  # a remark\n\n").join(lines + draft.tail)
