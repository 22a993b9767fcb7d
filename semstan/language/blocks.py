"""Which group and level each term belongs to."""

from typing import NamedTuple

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.nesting import empty_levels, entries
from semstan.ir.table import BETWEEN, CLASS, ROW_LEVEL, Spec
from semstan.ir.variables import LEVEL_NAMES
from semstan.language.statements import Term
from semstan.language.syntax import Header, within_limit
from semstan.options import Options


class Layout(NamedTuple):
    terms: list[Term]
    groups: tuple[str, ...]
    nesting: Spec  # the levels, with nothing in them


def lay_out(terms: list[Term], blocks: list[tuple[Header, ...]], options: Options, facts: DataFacts | None) -> Layout:
    level_headers, group_headers = ([b[-1] for b in blocks if b[-1].kind == kind] for kind in ("level", "group"))
    for header in level_headers + group_headers:
        if not header.name:
            raise SemstanError(f"{header.kind}: needs a name or a number after it.", header.span)
    nesting = _nesting(level_headers, options, facts)
    groups = _groups(terms, group_headers, options, facts)
    places = {header: _level(header, nesting, options) for header in level_headers}
    places |= _group_places(group_headers, groups)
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
    return Layout(terms, groups, nesting)


def written_groups(terms: list[Term], blocks: list[tuple[Header, ...]], classes: int | None) -> tuple[str, ...]:
    """The groups that the text alone tells of."""
    return _groups(terms, [block[-1] for block in blocks if block[-1].kind == "group"], Options(classes=classes), None)


def _nesting(headers: list[Header], options: Options, facts: DataFacts | None) -> Spec:
    columns = facts.columns if facts else ()
    levels, ids = empty_levels(options.cluster, columns), options.id_columns(columns)
    for option, column in (("group", options.group), *(("cluster", name) for name in ids)):
        if facts is not None and column is not None and column not in columns:
            what = f"{option}={column!r}" if getattr(options, option) == column else f"{column} in cluster="
            raise SemstanError(f"{what} is not a column of the data.{did_you_mean(column, columns)}")
    if options.group in ids:
        raise SemstanError(f"{options.group} cannot be both the group= and the cluster= column.")
    if len(ids) > 1 and not headers:
        blocks = ", ".join(f"level: {name}" for name in (LEVEL_NAMES[0], *ids))
        raise SemstanError(f"cluster= needs a model with a block for each level: {blocks}.")
    if ids and not headers:
        raise SemstanError(
            "cluster= needs a two-level model, with level: within and level: between blocks. "
            f'For cluster-robust intervals in a single-level model, write psu="{options.cluster}" in its place.'
        )
    if headers and facts is not None and options.cluster is None:
        raise SemstanError("level: blocks need cluster=, the column that names each row's cluster.", headers[0].span)
    return Spec((), levels if headers else levels[:1])


def _level(header: Header, nesting: Spec, options: Options) -> int:
    """By its number or its name. A single level of clusters also goes by its column."""
    names = {nesting.level_name(level): level for level in nesting.level_numbers}
    if len(names) == 2:
        names = dict.fromkeys(entries(options.cluster), BETWEEN) | names
    numbers = {str(level): level for level in nesting.level_numbers}
    known = {name.casefold(): level for name, level in names.items()} | names | numbers
    known |= names if header.quoted else {}
    if level := known.get(header.name) or known.get(header.name.casefold()):
        return level
    listed = ", ".join(f"level: {nesting.level_name(level)} (or {level})" for level in nesting.level_numbers)
    hint = did_you_mean(header.name, list(names))
    if not hint and len(numbers) == 2:
        hint = ' For more, name their columns: cluster="school/class" nests, and cluster=["student", "rater"] crosses.'
    raise SemstanError(f"There is no level {header.name}: the model has {listed}.{hint}", header.span)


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
