"""A prior's text, read into a distribution and its arguments."""

import re

from semstan.errors import SemstanError, Span, did_you_mean
from semstan.ir.prior import Prior
from semstan.language.parser import parse_piece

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
