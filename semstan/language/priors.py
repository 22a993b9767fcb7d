"""The user's priors, put on the rows that they are for."""

from dataclasses import replace
from typing import NamedTuple

from semstan.errors import SemstanError
from semstan.ir.families import EXTRAS
from semstan.ir.grouping import grouped
from semstan.ir.prior import JOINT, MULTI_NORMAL, WISHARTS, Prior
from semstan.language.distributions import parse_prior
from semstan.language.draft import Draft
from semstan.language.names import Names
from semstan.language.prior_sets import key_names, member_priors
from semstan.options import Options

SD_CLASSES = ("residual_sd", "latent_sd")
CLASSES = (
    *("loadings", "intercepts", "means", "regressions", "thresholds"),
    *(*SD_CLASSES, "correlations", "moderations", *EXTRAS),
)
CLASSES += ("smooth_sd", "membership")
CLASS, SET, LABEL, PARAMETER, PLACED, INLINE = range(6)


class Assignment(NamedTuple):
    """A prior and the rows that it was given for. The highest `rank` wins."""

    rank: int
    key: str
    prior: Prior
    rows: list[int]


def assignments(draft: Draft, names: Names, options: Options) -> list[Assignment]:
    found = []
    for key, text in options.priors.items():
        prior, listed = parse_prior(text), [key] if names.find(key) else key_names(key) or [key]
        own = [_assignment(names, name, prior) for name in listed]
        if prior.family == MULTI_NORMAL:
            own = [Assignment(SET, key, prior, [index for one in own for index in one.rows])]
        found += own
    # One prior() covers a row in every group, and need be free in only one of them.
    inline = grouped(((row.slot, row.span, row.prior), index) for index, row in names.visible if row.prior)
    return found + [Assignment(INLINE, draft.name(rows[0]), prior, rows) for (_, _, prior), rows in inline.items()]


def covered(key: str, names: Names) -> tuple[int, list[int]]:
    """The rank of a key of `priors=` or `inits=`, and the rows that it covers."""
    if key in CLASSES:
        return CLASS, [index for index, row in names.visible if names.spec.prior_class(row) == key]
    rows = names.select(key, others=CLASSES)
    return LABEL if key in names.labels else PLACED if key.rstrip().endswith("]") else PARAMETER, rows


def _assignment(names: Names, key: str, prior: Prior) -> Assignment:
    rank, rows = covered(key, names)
    return Assignment(rank, key, replace(prior, scale=prior.scale or "sd") if key in SD_CLASSES else prior, rows)


def winning_priors(draft: Draft, assigned: list[Assignment], parameters: dict[int, int]) -> dict[int, Prior]:
    """The prior of each free parameter that has one. `parameters` numbers the free rows."""
    best: dict[int, Assignment] = {}
    members: dict[int, Prior] = {}
    for one in sorted(assigned, key=lambda one: -one.rank):
        free = [(index, parameters[index]) for index in one.rows if index in parameters]
        if not free:
            span = draft.rows[one.rows[0]].span if one.rank == INLINE else None
            why = "the model has none of them free" if one.rank == CLASS else "it is fixed (NA* frees a default)"
            raise SemstanError(f"The prior for {one.key} matches no free parameter: {why}.", span)
        if one.rank == SET:
            own = member_priors(draft, one.key, one.prior, one.rows, parameters)
            members |= {parameters[index]: prior for index, prior in own}
        for index, number in free:
            other = best.setdefault(number, one)
            if other is one:
                _check_kind(draft, index, one)
            elif one.rank == SET or (other.rank == one.rank and other.prior != one.prior):  # a set can't lose a member
                both = f"{other.prior} as {other.key} and {one.prior} as {one.key}"
                raise draft.error(index, f"is one parameter with two priors: {both}.")
    return {number: one.prior for number, one in best.items()} | members


def _check_kind(draft: Draft, index: int, assigned: Assignment) -> None:
    row, prior = draft.rows[index], assigned.prior
    if prior.family == MULTI_NORMAL and assigned.rank == INLINE:
        example = f'priors={{"b1, b2": "{prior}"}}'
        raise draft.error(index, f"cannot have a multi_normal prior in the text. Name its parameters: {example}.")
    if prior.family in JOINT and not row.is_covariance:
        raise draft.error(index, f"cannot have the prior {prior}: {prior.family} is for a block of covariances.")
    if row.is_variance and prior.scale is None:
        raise draft.error(
            index,
            f"is a variance, so its prior must say what it is on: {prior}[sd] for the standard deviation, "
            f"{prior}[var] for the variance or {prior}[prec] for the precision.",
        )
    if prior.scale is not None and not row.is_variance and prior.family not in WISHARTS:
        raise draft.error(index, f"is not a variance, so its prior {prior} takes no [{prior.scale}].")
