"""The model of each step of measurement invariance. All are built before any is sampled."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from semstan.api.model import Model
from semstan.api.reading import ModelText
from semstan.errors import SemstanError, listed, one_of
from semstan.language.options import checked
from semstan.language.waves import EXAMPLE, Waves, checked_waves

# Ordinal items need their thresholds equal first, to put their latent responses on one scale.
STEPS = {"thresholds": "thresholds", "metric": "loadings", "scalar": "intercepts", "strict": "residuals"}
NAMES = "configural", *STEPS


class Steps(NamedTuple):
    """`added` has the classes that each step holds equal beyond the one before. `labels` are those that tie waves."""

    models: dict[str, Model]
    added: dict[str, list[str]]
    notes: list[str]
    labels: Collection[str]
    partial: Sequence[str]


def invariance_models(
    text: ModelText, data: Any, options: dict[str, Any], waves: object = None, steps: object = None
) -> Steps:
    """A step that restricts nothing more than the one before is left out, unless that one is."""
    wanted = _chosen(steps)
    given = checked(**options)
    if given.group is None and waves is None:
        raise SemstanError(
            f'Invariance is across groups or over waves: name their column, as in group="school", or give {EXAMPLE}.'
        )
    for word in (word for word in STEPS.values() if word in (*given.group_equal, *given.group_similar)):
        raise SemstanError(
            f"invariance() itself holds the {word} equal. Take them out of group_equal and group_similar."
        )
    if waves is not None and (given.identification == "effects" or given.kind == "growth"):
        option = 'kind="growth"' if given.kind == "growth" else 'identification="effects"'
        raise SemstanError(f"waves= itself frees the later waves' means, and can't be combined with {option}.")
    constructs = None if waves is None else checked_waves(waves)
    written = Model(text, data, **options | {"group_partial": ()})
    spec, notes = written.spec, list[str]()
    over = None if constructs is None else Waves(spec, constructs, given.group_partial)
    if not over and (spec.n_groups < 2 or not any(row.op == "=~" for row in spec.rows)):
        raise SemstanError("Measurement invariance needs a factor with its indicators (=~), and two or more groups.")

    def model(words: list[str]) -> Model:
        equal, partial = ([*given.group_equal, *words], list(given.group_partial)) if spec.groups else ([], [])
        own = {"group_equal": equal, "group_partial": partial}
        lines = [*over.covariances(), *over.equalities(words)] if over else []
        lines += [f"# with {name}={json.dumps(value, ensure_ascii=False)}" for name, value in own.items() if value]
        try:
            return Model("\n".join([written.text.rstrip(), *lines]), data, **options | own)
        except SemstanError as error:
            if not (over and words):
                raise
            raise SemstanError(
                f"With equal {words[-1]} over the waves, the model is refused. {error}\nIf its text fixes the factors' "
                "means or variances, leave those to invariance() and identification=."
            ) from None

    models, added, words, pending = dict[str, Model](), dict[str, list[str]](), list[str](), list[str]()
    for step in NAMES[: max(map(NAMES.index, wanted)) + 1]:
        if step == "thresholds" and spec.categories.keys() <= set(spec.nominal):
            continue
        if step in STEPS:
            words, pending = [*words, STEPS[step]], [*pending, STEPS[step]]
        if step not in wanted:
            continue
        own, last = model(words), next(reversed(models), None)
        if last is None or own.n_parameters < models[last].n_parameters:
            models[step], added[step], pending = own, pending, []
        else:
            notes.append(f"There is no {step} row: here equal {words[-1]} restrict nothing beyond the {last} model.")
    if not models:
        raise SemstanError("The thresholds step is for ordinal items, and this model has none. See ordered=.")
    if binary := [name for name, own in spec.categories.items() if len(own) == 2 and spec.family(name).cumulative]:
        notes.append(
            f"A binary item ({', '.join(binary)}) keeps a residual variance of 1 in every {'wave' if over else 'group'}"
            ": the metric model holds its discrimination equal, and the scalar model its difficulty too."
        )
    if over and (apart := [item[0] for item in over.items if not spec.family(item[0]).normal_residual]):
        notes.append(f"Only normal and probit residuals can covary over the waves, so not those of {', '.join(apart)}.")
    return Steps(models, added, notes, over.labels if over else (), given.group_partial)


def _chosen(steps: object) -> list[str]:
    names = listed("steps", steps)
    if names == []:
        raise SemstanError(f"steps takes at least one of {', '.join(NAMES)}.")
    return [one_of(name, NAMES, "a step of invariance") for name in names or NAMES]
