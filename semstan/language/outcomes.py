"""Which outcomes are not normal, and the categories of those that are ordinal.

An item has the categories that occur in it. It also gets those that nobody chose where leaving them out would make
`t2` another cut than the declared one, or than the `t2` of an item that it is tied to.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.families import EXTRAS, NORMAL, family_named
from semstan.ir.grouping import connected, grouped
from semstan.ir.table import Spec
from semstan.language.statements import Script, Term, class_indicators, right_names
from semstan.language.syntax import Statement, within_limit
from semstan.language.variables import modelled_names
from semstan.options import Options

_THRESHOLD = re.compile(r"t[1-9][0-9]{0,5}")

type Scale = tuple[str | float, ...]

_THRESHOLD_NAME = re.compile(r"\s*`?(.+?)`?\s*\|\s*t(\d{1,6})(?!\d).*")


def with_families(
    spec: Spec, terms: list[Term], options: Options, facts: DataFacts | None, constraints: Sequence[Statement]
) -> Spec:
    modelled = set(modelled_names(terms))
    outcomes = [name for name in spec.outcomes if name in modelled and name not in spec.owners]
    bars = [term for term in terms if term.op == "|"]
    thresholds = [term for term in bars if _THRESHOLD.fullmatch(term.names[0])]
    listed = [] if isinstance(options.ordered, bool) else list(options.ordered)
    for option, names in (("ordered", listed), ("families", list(options.families))):
        for name in names:
            _check_outcome(spec, outcomes, option, name)
    ordinal = {*listed, *(term.lhs.text for term in thresholds)}
    if options.ordered is True:
        named = (*right_names(terms, "=~"), *class_indicators(terms))
        indicators = {spec.owners.get(name, name) for name in named}.intersection(outcomes)
        if not indicators:
            raise SemstanError("ordered=True means all indicators, and the model has none. List the ordinal outcomes.")
        ordinal |= indicators
    if facts is not None:
        ordinal |= {name for name in set(outcomes) - ordinal - set(options.families) if facts.is_ordered(name)}
    chosen = dict.fromkeys(ordinal, options.link) | dict(options.families)
    families = {name: chosen[name] for name in outcomes if chosen.get(name, NORMAL.name) != NORMAL.name}
    items = [name for name in families if family_named(families[name]).ordinal]
    categories = _item_categories(items, thresholds, constraints, facts)
    for name in set(items) - {term.lhs.text for term in thresholds}:
        if facts and not family_named(families[name]).cumulative:
            categories[name] = _with_skipped(categories[name], facts.declared_categories(name))
    families |= {name: spec.families[name] for name in spec.owners}
    categories |= {name: own for name, own in spec.categories.items() if name in spec.outcome_logits}
    spec = replace(spec, families=families, categories=categories)
    for term in bars:
        _check_bar(spec, term)
    return spec


def require_same_categories(spec: Spec, script: Script, options: Options, facts: DataFacts | None) -> None:
    """Refuse ties by `.p2.` and the like that need other categories, since they are read after those are chosen."""
    needed = with_families(spec, script.terms, options, facts, script.constraints).categories
    if names := [name for name in needed if needed[name] != spec.categories[name]]:
        raise SemstanError(
            f"Thresholds of {', '.join(names)} are tied by their numbers in lavaan's table, but the items do not use "
            "the same categories, so they would be different cuts. Tie them by labels, as in u | a*t1 + b*t2."
        )


def _check_outcome(spec: Spec, outcomes: list[str], option: str, name: str) -> None:
    if name in outcomes:
        return
    if name in spec.owners:
        raise SemstanError(f"{option}= names {name}, which is a logit of {spec.owners[name]}. Leave it out.")
    if name in spec.observed:
        advice = "A covariate has no distribution: leave it out."
        raise SemstanError(f"{option}= names {name}, which only predicts. {advice}")
    hint = did_you_mean(name, outcomes)
    raise SemstanError(f"{option}= names {name}, which is not an observed outcome of the model.{hint}")


def bar_names(spec: Spec, name: str) -> list[str]:
    """The right sides of an outcome's `|` rows."""
    if spec.family(name).ordinal:
        return [f"t{number}" for number in range(1, len(spec.categories[name]))]
    extra = spec.family(name).extra
    return [extra] if extra else []


def _check_bar(spec: Spec, term: Term) -> None:
    name, rhs = term.lhs.text, term.names[0]
    if rhs not in (known := bar_names(spec, name)):
        if spec.family(name).ordinal:
            has = f"it has {len(spec.categories[name])} categories, so its last threshold is {known[-1]}"
            has += ". To keep a category that nobody chose, make the column an ordered pandas Categorical"
        elif known:
            has = f"its family, {spec.families[name]}, has {known[0]}"
        else:
            has = f"| is for the thresholds t1, t2, ... of an ordinal outcome, and for a family's {' or '.join(EXTRAS)}"
        raise SemstanError(f"{name} has no {rhs}: {has}.", term.span)
    if term.level != spec.node(name).level:
        level = spec.level_name(spec.node(name).level)
        raise SemstanError(f"{name} | {rhs} belongs to the {level} level, where {name} is observed.", term.span)


def _item_categories(
    items: list[str], thresholds: list[Term], constraints: Sequence[Statement], facts: DataFacts | None
) -> dict[str, Scale]:
    """`thresholds` are the terms of the form `item | t1`."""
    written: dict[str, set[int]] = {name: set() for name in items}
    ties = [[cut for cut in tie if cut[0] in written] for tie in _ties(thresholds, constraints)]
    for name, number in (*map(_cut, thresholds), *(cut for tie in ties for cut in tie)):
        written.get(name, set()).add(number)
    found: dict[str, Scale] = {}
    for names in _tied_items(items, ties):
        found |= _with_data(names, written, facts) if facts else {name: _counted(name, written[name]) for name in names}
    for name in items:
        if len(found[name]) < 2:
            raise SemstanError(f"{name} is ordinal, but fewer than two of its categories occur.")
        within_limit(len(found[name]), "categories in one ordinal item", about=name)
    return {name: found[name] for name in items}


def _with_skipped(chosen: Scale, declared: Scale) -> Scale:
    """Where each category is one step from the next, a declared one that nobody chose still parts its neighbours."""
    if not set(chosen) <= set(declared):
        return chosen
    return declared[declared.index(chosen[0]) : declared.index(chosen[-1]) + 1]


def _cut(term: Term) -> tuple[str, int]:
    return term.lhs.text, int(term.names[0][1:])


def _ties(thresholds: list[Term], constraints: Sequence[Statement]) -> Iterator[list[tuple[str, int]]]:
    """Sets of thresholds, as item and number, that share a label or that `equal()` or a constraint relates."""
    holders = grouped((label, _cut(term)) for term in thresholds for label in term.settings("label"))

    def named(name: str) -> list[tuple[str, int]]:
        spelled = _THRESHOLD_NAME.fullmatch(name)
        return [(spelled[1], int(spelled[2]))] if spelled else holders.get(name, [])

    yield from holders.values()
    yield from ([_cut(term), *named(target)] for term in thresholds for target in term.settings("equal"))
    yield from ([cut for piece in one.names() for cut in named(piece.text)] for one in constraints)


def _tied_items(items: list[str], ties: list[list[tuple[str, int]]]) -> list[list[str]]:
    """Sets of items that must share their categories, since thresholds with the same number are tied."""
    pairs = (pair for tie in ties for pair in pairwise(sorted(tie, key=lambda cut: cut[1])))
    return list(map(list, connected(items, ((one[0], other[0]) for one, other in pairs if one[1] == other[1]))))


def _counted(name: str, written: set[int]) -> Scale:
    if not written:
        raise SemstanError(f"Data are needed to count the categories of {name}, or its thresholds: {name} | t1 + t2.")
    return tuple(float(code) for code in range(1, max(written) + 2))


def _with_data(names: list[str], written: dict[str, set[int]], facts: DataFacts) -> dict[str, Scale]:
    chosen = {name: facts.categories(name) for name in names}
    scales = {name: facts.declared_categories(name) or chosen[name] for name in names}
    scale = _merged(list(scales.values()))
    if scale is None:  # different scales, which can only be lined up by position
        return {name: _with_data([name], written, facts)[name] for name in names}
    fits_alone = all(max(written[name], default=0) < len(scales[name]) for name in names)
    if fits_alone and scale not in scales.values() and len(set(map(len, scales.values()))) == 1:
        if len(scales[names[0]]) == 2:
            return chosen  # 0 and 1 here, 1 and 2 there: each has only one cut
        if len(starts := {own[0]: name for name, own in scales.items()}) > 1:
            one, other, *_ = starts.values()
            raise _ambiguous(one, other, scales, scale)
    in_use = tuple(category for category in scale if any(category in own for own in chosen.values()))
    if set().union(*(written[name] for name in names)) == set(range(1, len(in_use))):
        scale = in_use  # the text was written for just these
    needed = {name: max(written[name], default=-1) for name in names}
    return {
        name: tuple(each for place, each in enumerate(scale) if place <= needed[name] or each in chosen[name])
        for name in names
    }


def _merged(scales: list[Scale]) -> Scale | None:
    """The one ordering of categories that agrees with every scale; None if there is none, or they do not overlap."""
    if len(set(scales)) == 1:
        return scales[0]
    if any(set(scale).isdisjoint(each for other in scales if other is not scale for each in other) for scale in scales):
        return None
    steps = {pair for scale in scales for pair in pairwise(scale)}
    numbers = sorted({each for scale in scales for each in scale if not isinstance(each, str)})
    if all(lower in numbers and upper in numbers[numbers.index(lower) :] for lower, upper in steps):
        return tuple(numbers)
    sorter: TopologicalSorter[str | float] = TopologicalSorter()
    for lower, upper in steps:
        sorter.add(upper, lower)
    with suppress(CycleError):
        if steps.issuperset(pairwise(order := tuple(sorter.static_order()))):
            return order
    return None


def _ambiguous(one: str, other: str, scales: dict[str, Scale], scale: Scale) -> SemstanError:
    def listed(categories: Scale) -> str:
        return ", ".join(each if isinstance(each, str) else f"{each:g}" for each in categories)

    return SemstanError(
        f"Thresholds of {one} and {other} are tied, but {one} has the categories {listed(scales[one])} and {other} "
        f"has {listed(scales[other])}, so t1 may not be the same cut. If they share the scale {listed(scale)}, write "
        f"its thresholds t1 to t{len(scale) - 1} for each. If they are only coded differently, code them alike."
    )
