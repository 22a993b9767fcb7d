"""Which outcomes are not normal, and the categories of those that are ordinal."""

import re
from collections.abc import Sequence
from dataclasses import replace

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.families import EXTRAS, FAMILIES, NORMAL
from semstan.ir.table import Spec
from semstan.language.categories import item_categories
from semstan.language.statements import Script, Term, right_names
from semstan.language.syntax import Statement
from semstan.language.variables import modelled_names
from semstan.options import Options

_THRESHOLD = re.compile(r"t[1-9][0-9]{0,5}")


def with_families(
    spec: Spec, terms: list[Term], options: Options, facts: DataFacts | None, constraints: Sequence[Statement]
) -> Spec:
    modelled = set(modelled_names(terms))
    outcomes = [name for name in spec.outcomes if name in modelled]
    bars = [term for term in terms if term.op == "|"]
    thresholds = [term for term in bars if _THRESHOLD.fullmatch(term.names[0])]
    listed = [] if isinstance(options.ordered, bool) else list(options.ordered)
    for option, names in (("ordered", listed), ("families", list(options.families))):
        for name in names:
            _check_outcome(spec, outcomes, option, name)
    ordinal = {*listed, *(term.lhs.text for term in thresholds)}
    if options.ordered is True:
        indicators = right_names(terms, "=~").keys() & outcomes
        if not indicators:
            raise SemstanError("ordered=True means all indicators, and the model has none. List the ordinal outcomes.")
        ordinal |= indicators
    if facts is not None:
        ordinal |= {name for name in set(outcomes) - ordinal - set(options.families) if facts.is_ordered(name)}
    chosen = dict.fromkeys(ordinal, options.link) | dict(options.families)
    families = {name: chosen[name] for name in outcomes if chosen.get(name, NORMAL.name) != NORMAL.name}
    items = [name for name in families if FAMILIES[families[name]].ordinal]
    categories = item_categories(items, thresholds, constraints, facts)
    spec = replace(spec, families=families, categories=categories)
    for term in bars:
        _check_bar(spec, term)
    return spec


def require_same_categories(spec: Spec, script: Script, options: Options, facts: DataFacts | None) -> None:
    """For constraints that had `.p2.` and the like, which name rows only after the categories have been settled."""
    needed = with_families(spec, script.terms, options, facts, script.constraints).categories
    if names := [name for name in needed if needed[name] != spec.categories[name]]:
        raise SemstanError(
            f"Thresholds of {', '.join(names)} are tied by their numbers in lavaan's table, but the items do not use "
            "the same categories, so they would be different cuts. Tie them by labels, as in u | a*t1 + b*t2."
        )


def _check_outcome(spec: Spec, outcomes: list[str], option: str, name: str) -> None:
    if name in outcomes:
        return
    if name in spec.observed:
        advice = "A covariate has no distribution: leave it out."
        raise SemstanError(f"{option}= names {name}, which only predicts. {advice}")
    hint = did_you_mean(name, outcomes)
    raise SemstanError(f"{option}= names {name}, which is not an observed outcome of the model.{hint}")


def bar_names(spec: Spec, name: str) -> list[str]:
    """The right sides of an outcome's `|` rows."""
    if name in spec.categories:
        return [f"t{number}" for number in range(1, len(spec.categories[name]))]
    extra = spec.family(name).extra
    return [extra] if extra else []


def _check_bar(spec: Spec, term: Term) -> None:
    name, rhs = term.lhs.text, term.names[0]
    if rhs not in (known := bar_names(spec, name)):
        if name in spec.categories:
            has = f"it has {len(spec.categories[name])} categories, so its last threshold is {known[-1]}"
            has += ". To keep a category that nobody chose, make the column an ordered pandas Categorical"
        elif known:
            has = f"its family, {spec.families[name]}, has {known[0]}"
        else:
            has = f"| is for the thresholds t1, t2, ... of an ordinal outcome, and for a family's {' or '.join(EXTRAS)}"
        raise SemstanError(f"{name} has no {rhs}: {has}.", term.span)
    if term.level != spec.node(name).level:
        raise SemstanError(f"{name} | {rhs} belongs to the within level, where {name} is observed.", term.span)
