"""Which group and level each term belongs to."""

from typing import NamedTuple

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.table import CLASS, ROW_LEVEL
from semstan.ir.variables import LEVEL_NAMES
from semstan.language.statements import Term
from semstan.language.syntax import Header, within_limit
from semstan.options import Options

_LEVELS = {key: number for number, name in enumerate(LEVEL_NAMES, ROW_LEVEL) for key in (name, str(number))}


class Layout(NamedTuple):
    terms: list[Term]
    groups: tuple[str, ...]
    n_levels: int


def lay_out(terms: list[Term], blocks: list[tuple[Header, ...]], options: Options, facts: DataFacts | None) -> Layout:
    level_headers, group_headers = ([b[-1] for b in blocks if b[-1].kind == kind] for kind in ("level", "group"))
    for header in level_headers + group_headers:
        if not header.name:
            raise SemstanError(f"{header.kind}: needs a name or a number after it.", header.span)
    _check_design(level_headers, options, facts)
    groups = _groups(terms, group_headers, options, facts)
    places = {header: _level(header) for header in level_headers} | _group_places(group_headers, groups)
    places |= {block[-1]: _class(block, terms, options) for block in blocks if block[-1].kind == CLASS}
    seen = set()
    for block in blocks:
        if (key := tuple((header.kind, places[header]) for header in block)) in seen:
            raise SemstanError(f"This {block[-1].kind} already has a block.", block[-1].span)
        seen.add(key)
    if blocks:
        kinds = {block[-1].kind for block in blocks} - {CLASS}  # what is in no class's block is for all
        terms = [_placed(term, places, kinds) for term in terms]
    within = {term.group for term in terms if term.level == ROW_LEVEL}
    for index, name in enumerate(groups or ("",)):
        if not within & {None, index}:
            what = f"the group {name}" if group_headers else "the model"
            span = (group_headers or level_headers)[0].span
            where = f"the within level of {what}" if level_headers else what
            raise SemstanError(f"There is no formula for {where}.", span)
    return Layout(terms, groups, len(LEVEL_NAMES) if level_headers else 1)


def _check_design(levels: list[Header], options: Options, facts: DataFacts | None) -> None:
    for option, column in (("group", options.group), ("cluster", options.cluster)):
        if facts is not None and column is not None and column not in facts.columns:
            raise SemstanError(f"{option}={column!r} is not a column of the data.{did_you_mean(column, facts.columns)}")
    if options.cluster is not None and not levels:
        raise SemstanError(
            "cluster= needs a two-level model, with level: within and level: between blocks. "
            f'For cluster-robust intervals in a single-level model, write psu="{options.cluster}" in its place.'
        )
    if levels and facts is not None and options.cluster is None:
        raise SemstanError("level: blocks need cluster=, the column that names each row's cluster.", levels[0].span)


def _level(header: Header) -> int:
    if header.name.casefold() not in _LEVELS:
        hint = did_you_mean(header.name, LEVEL_NAMES)
        raise SemstanError(
            f"There is no level {header.name}: a model has two, level: within (or 1) and level: between (or 2).{hint}",
            header.span,
        )
    return _LEVELS[header.name.casefold()]


def _class(block: tuple[Header, ...], terms: list[Term], options: Options) -> int:
    header = block[-1]
    if options.classes is None:
        raise SemstanError("class: blocks need classes=, the number of latent classes.", header.span)
    if header.position is None or not 1 <= header.position <= options.classes:
        raise SemstanError(f"class: takes a number from 1 to {options.classes}, as classes= says.", header.span)
    if len(block) > 1 and not any(header in term.headers for term in terms):
        outer = block[-2].kind
        raise SemstanError(
            f"This block is empty, since it lies in a {outer}: block and the next one ends it. Put class: blocks "
            f"inside each {outer}: block, or begin the text with them.",
            header.span,
        )
    return header.position - 1


def _groups(terms: list[Term], headers: list[Header], options: Options, facts: DataFacts | None) -> tuple[str, ...]:
    if facts is not None:
        if headers and options.group is None:
            raise SemstanError("group: blocks need group=, the column that names each row's group.", headers[0].span)
        groups = () if options.group is None else facts.groups(options.group)
    elif headers:
        groups = tuple(dict.fromkeys(header.name for header in headers))
        if all(header.position for header in headers):
            groups = tuple(sorted(groups, key=int))
    else:
        longest = max((len(modifier.settings) for term in terms for modifier in term.modifiers), default=1)
        longest = longest // options.classes if options.classes and longest % options.classes == 0 else longest
        longest = 1 if (options.classes or 1) > 1 and options.group is None else longest
        groups = tuple(str(number + 1) for number in range(longest)) if longest > 1 else ()
    within_limit(len(groups), "groups")
    if not groups and options.group is not None:
        if facts is not None:
            raise SemstanError(f"The group column {options.group} has no values.")
        raise SemstanError(f"Data are needed to tell the groups of {options.group}, or else group: blocks or c().")
    for option in ("group_equal", "group_partial", "group_similar"):
        if getattr(options, option) and not groups:
            raise SemstanError(f"{option}= needs group=, the column that names each row's group.")
    return groups


def _group_places(headers: list[Header], groups: tuple[str, ...]) -> dict[Header, int]:
    """Numbers are positions, unless they can only be the groups' own values, as 7 and 8 for two grades."""
    beyond = any(header.position is not None and not 1 <= header.position <= len(groups) for header in headers)
    by_name = beyond and all(header.name in groups for header in headers)
    places = {}
    for header in headers:
        if header.position is not None and 1 <= header.position <= len(groups) and not by_name:
            places[header] = header.position - 1
        elif header.name in groups:
            places[header] = groups.index(header.name)
        else:
            known = f"The {len(groups)} groups are {', '.join(groups[:10])}{', ...' if len(groups) > 10 else ''}."
            hint = did_you_mean(header.name, groups)
            raise SemstanError(f"There is no group {header.name}. {known}{hint}", header.span)
    return places


def _placed(term: Term, places: dict[Header, int], kinds: set[str]) -> Term:
    place = {header.kind: places[header] for header in term.headers}
    for kind in sorted(kinds - set(place)):
        raise SemstanError(f"The model has {kind}: blocks, and this formula is in none of them.", term.lhs.span)
    return term._replace(group=place.get("group"), level=place.get("level", ROW_LEVEL), latent_class=place.get(CLASS))
