"""The user's priors: read from their text, and put on the rows that they are for."""

import re
from dataclasses import replace
from typing import NamedTuple

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.families import EXTRAS
from semstan.ir.grouping import grouped
from semstan.ir.prior import JOINT, Prior
from semstan.language.draft import Draft
from semstan.language.names import Names
from semstan.language.parser import parse_piece
from semstan.options import Options

SD_CLASSES = ("residual_sd", "latent_sd")
CLASSES = ("loadings", "intercepts", "means", "regressions", "thresholds", *SD_CLASSES, "correlations", *EXTRAS)
CLASS, LABEL, PARAMETER, PLACED, INLINE = range(5)
# Stan's arguments, in Stan's order. All must be positive but those in _SIGNED.
ARGUMENTS = {
    "normal": ("mean", "sd"),
    "student_t": ("df", "location", "scale"),
    "cauchy": ("location", "scale"),
    "lognormal": ("location", "scale"),
    "gamma": ("shape", "rate"),
    "inv_gamma": ("shape", "scale"),
    "exponential": ("rate",),
    "uniform": ("lower", "upper"),
    "beta": ("alpha", "beta"),
    "lkj": ("eta",),
    "inv_wishart": ("df",),
}
_SIGNED = ("mean", "location", "lower", "upper")
SCALES = ("sd", "var", "prec")


class Assignment(NamedTuple):
    """A prior and the rows that it was given for. The highest `rank` wins."""

    rank: int
    key: str
    prior: Prior
    rows: list[int]


def assignments(draft: Draft, names: Names, options: Options) -> list[Assignment]:
    found = []
    for key, text in options.priors.items():
        prior = parse_prior(text)
        if key in CLASSES:
            rows = [index for index, row in names.visible if draft.spec.prior_class(row) == key]
            prior = replace(prior, scale=prior.scale or "sd") if key in SD_CLASSES else prior
            found.append(Assignment(CLASS, key, prior, rows))
        else:
            rank = LABEL if key in names.labels else PLACED if key.rstrip().endswith("]") else PARAMETER
            found.append(Assignment(rank, key, prior, names.select(key, others=CLASSES)))
    # One prior() covers a row in every group, and need be free in only one of them.
    inline = grouped(((row.slot, row.span, row.prior), index) for index, row in names.visible if row.prior)
    return found + [Assignment(INLINE, draft.name(rows[0]), prior, rows) for (_, _, prior), rows in inline.items()]


def winning_priors(draft: Draft, assigned: list[Assignment], parameters: dict[int, int]) -> dict[int, Prior]:
    """The prior of each free parameter that has one. `parameters` numbers the free rows."""
    best: dict[int, Assignment] = {}
    for one in sorted(assigned, key=lambda one: -one.rank):
        free = [(index, parameters[index]) for index in one.rows if index in parameters]
        if not free:
            span = draft.rows[one.rows[0]].span if one.rank == INLINE else None
            why = "the model has none of them free" if one.rank == CLASS else "it is fixed (NA* frees a default)"
            raise SemstanError(f"The prior for {one.key} matches no free parameter: {why}.", span)
        for index, number in free:
            other = best.setdefault(number, one)
            if other is one:
                _check_kind(draft, index, one.prior)
            elif other.rank == one.rank and other.prior != one.prior:
                both = f"{other.prior} as {other.key} and {one.prior} as {one.key}"
                raise draft.error(index, f"is one parameter with two priors: {both}.")
    return {number: one.prior for number, one in best.items()}


def _check_kind(draft: Draft, index: int, prior: Prior) -> None:
    row = draft.rows[index]
    if prior.family in JOINT and not row.is_covariance:
        raise draft.error(index, f"cannot have the prior {prior}: {prior.family} is for a block of covariances.")
    if row.is_variance and prior.scale is None:
        raise draft.error(
            index,
            f"is a variance, so its prior must say what it is on: {prior}[sd] for the standard deviation, "
            f"{prior}[var] for the variance or {prior}[prec] for the precision.",
        )
    if prior.scale is not None and not row.is_variance:
        raise draft.error(index, f"is not a variance, so its prior {prior} takes no [{prior.scale}].")


def parse_prior(text: str, span: Span | None = None) -> Prior:
    def refused(reason: str) -> SemstanError:
        return SemstanError(f'The prior "{text}" is not valid. {reason}', span)

    call, scale = (found[1], found[2].strip()) if (found := re.fullmatch(r"([^[]*)\[(.*)\]\s*", text)) else (text, None)
    try:
        piece = parse_piece(call)
        arguments = tuple(part.number() for part in piece.parts) if piece.kind == "call" else None
    except SemstanError:
        arguments = None
    if arguments is None or re.search("[#!]", call):
        raise refused('Write a distribution with finite numbers, such as "normal(0, 1)" or "gamma(2, 1)[sd]".')
    family = piece.text
    if family not in ARGUMENTS:
        hint = did_you_mean(family, ARGUMENTS)
        raise refused(f"There is no distribution called {family}.{hint} The choices are {', '.join(ARGUMENTS)}.")
    if len(arguments) != len(ARGUMENTS[family]):
        raise refused(f"It is written {family}({', '.join(ARGUMENTS[family])}).")
    for name, value in zip(ARGUMENTS[family], arguments, strict=True):
        if name not in _SIGNED and value <= 0:
            raise refused(f"Its {name} must be positive.")
    if family == "uniform" and arguments[0] >= arguments[1]:
        raise refused("Its lower end must be below its upper end.")
    if scale is not None and scale not in SCALES:
        raise refused(f"The scale in brackets is [sd], [var] or [prec].{did_you_mean(scale, SCALES)}")
    return Prior(family, arguments, scale)
