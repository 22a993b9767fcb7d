"""The rows that the user wrote, with their modifiers."""

from dataclasses import replace
from typing import Any

from semstan.errors import SemstanError
from semstan.ir.table import Row
from semstan.language.draft import Draft
from semstan.language.modifiers import Modifier, Setting
from semstan.language.statements import (
    MENTION,
    OF_CLASS,
    Term,
)

_NOUNS = {"random": "rv()", "column": "data()", "equal": "equal()", "lower": "lower bound", "upper": "upper bound"}


def add_written(draft: Draft, terms: list[Term], group: int, level: int) -> None:
    """The written rows, with their modifiers. A term written twice is one row."""
    written: dict[int, list[Term]] = {}
    for term in terms:
        if term.op in ("=~", OF_CLASS, MENTION) and not term.factors:
            continue
        index = draft.add(written_row(term, group, level))
        if draft.rows[index].knots != term.knots:
            raise SemstanError(f"{draft.name(index)} is written twice, with different numbers of knots.", term.span)
        written.setdefault(index, []).append(term)
    for index, own in written.items():
        modify(draft, index, own)


def written_row(term: Term, group: int, level: int) -> Row:
    rhs, factors = ":".join(term.names), term.names if len(term.names) > 1 else ()
    row = Row(term.lhs.text, term.op, rhs, group, level, factors=factors, span=term.span)
    if term.lags:
        row = replace(row, factors=term.names, lags=term.lags)
        return replace(row, rhs=":".join(row.factor_texts()))
    return replace(row, rhs=f"s({rhs})", factors=term.names, knots=term.knots, lower=0.0) if term.knots else row


def modify(draft: Draft, index: int, terms: list[Term]) -> None:
    """Give a row the modifiers of the terms that write it."""
    given: dict[str, Any] = {}
    for term in terms:
        for modifier in term.modifiers:
            if setting := _for_group(draft, index, modifier, term):
                key, value = setting
                if (earlier := given.setdefault(key, value)) != value:
                    both = " and ".join("NA" if one is None else str(one) for one in (earlier, value))
                    message = f"{draft.name(index)} is given more than one {_NOUNS.get(key, key)}: {both}."
                    raise SemstanError(message, modifier.span)
    if given:
        _apply(draft, index, given)


def _for_group(draft: Draft, index: int, modifier: Modifier, term: Term) -> Setting | None:
    count, n_groups = len(modifier.settings), draft.spec.n_groups
    if count == 1:
        return modifier.settings[0]
    if term.group is None and count == n_groups:
        return modifier.settings[draft.rows[index].group]
    if term.group is not None:
        reason = "a group: block is for one group"
    else:
        reason = f"there are {n_groups} groups" if n_groups > 1 else "there is one group (see group=)"
    raise SemstanError(f"The modifier of {draft.name(index)} has {count} entries, but {reason}.", modifier.span)


def _apply(draft: Draft, index: int, given: dict[str, Any]) -> None:
    if "random" in given:
        if len(given) > 1:
            name = given["random"]
            raise draft.error(index, f"is random, so it takes no other modifier. Put them on its mean: {name} ~ 1.")
        given["value"] = float(draft.rows[index].is_variance)
    if "column" in given:
        if len(given) > 1:
            raise draft.error(index, f"is fixed by data({given['column']}), so it takes no other modifier.")
        given["value"] = float(draft.rows[index].is_variance)
    if draft.rows[index].knots and given.get("lower", 0) < 0:
        raise draft.error(index, "is an SD, so it can't be below 0.")
    if "equal" in given:
        draft.equal[index] = given.pop("equal")
    if "value" in given:
        draft.stated.add(index)
    draft.change(index, **given)
