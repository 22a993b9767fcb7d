"""How large a model may be. Each limit is far above real use, and is checked before the work that it bounds."""

from semstan.errors import SemstanError, Span

LIMITS = {
    "characters": 500_000,
    "levels of nesting in one expression": 100,
    "variables": 2_000,
    "rows in the parameter table": 100_000,
    "factors in one product": 6,
    "modifiers on one term": 50,
    "values in one list": 250_000,
    "groups": 1_000,
    "categories in one ordinal item": 100,
    "definitions and constraints": 5_000,
}


def within_limit(count: int, what: str, span: Span | None = None, about: str = "The model") -> None:
    if count > LIMITS[what]:
        raise SemstanError(f"{about} exceeds the limit of {LIMITS[what]:,} {what}.", span)
