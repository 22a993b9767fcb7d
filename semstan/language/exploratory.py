"""`efa()` blocks: their factors and items, and which of them share a rotation."""

from dataclasses import replace

from semstan.errors import SemstanError
from semstan.ir.exploratory import Exploratory, too_many_factors
from semstan.ir.grouping import connected, grouped
from semstan.ir.turning import covariance_rows, loading_rows
from semstan.language.draft import Draft
from semstan.language.names import Names, Ties
from semstan.language.rotation import is_orthogonal, with_criteria
from semstan.language.statements import Term
from semstan.options import Options


def add_blocks(draft: Draft, terms: list[Term], options: Options) -> None:
    """Put the blocks of each group and level into `draft.spec`."""
    marked = [term for term in terms if term.efa]
    blocks = []
    for group in range(draft.spec.n_groups if marked else 0):
        own = [term for term in marked if term.group in (None, group)]
        names: dict[tuple[str, int], str] = {}
        for term in own:
            if names.setdefault((term.lhs.text, term.level), term.efa) != term.efa:
                raise SemstanError(f"{term.lhs.text} can belong to only one efa() block.", term.lhs.span)
        for (name, level), members in grouped(((term.efa, term.level), term) for term in own).items():
            factors = tuple(dict.fromkeys(term.lhs.text for term in members))
            block = Exploratory(name, group, level, factors, (), oblique=not is_orthogonal(options))
            blocks.append(replace(block, items=_items(draft, block, members[0])))
    if blocks and not options.orient:
        raise SemstanError("orient=False can't be combined with efa(), whose rotation gives each factor its sign.")
    draft.spec = replace(draft.spec, exploratory=with_criteria(blocks, options.rotation))


def _items(draft: Draft, block: Exploratory, first: Term) -> tuple[str, ...]:
    rows = [row for row in draft.rows if (row.op, row.group, row.level) == ("=~", block.group, block.level)]
    rows = [row for row in rows if row.lhs in block.factors and not row.is_zero]
    for item, own in grouped((row.rhs, row) for row in rows).items():
        if lacking := [factor for factor in block.factors if all(row.lhs != factor for row in own)]:
            raise SemstanError(
                f"Each item of an efa() block loads freely on all its factors, but {item} does not on {lacking[0]}. "
                f'To aim a loading at 0, use a target: rotation={{"{own[0].lhs}": ["{item}", ...], ...}}.',
                own[0].span,
            )
    items = tuple(dict.fromkeys(row.rhs for row in rows))
    if len(items) < len(block.factors):
        raise SemstanError(too_many_factors(len(block.factors), items), first.lhs.span)
    return items


def link_blocks(draft: Draft, options: Options) -> None:
    """Blocks with tied loadings take the first one's rotation, which frees the others' variances and covariances."""
    if not (blocks := list(draft.spec.exploratory)):
        return
    spec = draft.frozen()
    ties = Ties(draft, Names(spec))
    loadings = ((number, index) for number, block in enumerate(blocks) for index in loading_rows(spec, block).flat)
    holders = grouped((ties.first(int(index)), number) for number, index in loadings)
    for first, *others in connected(range(len(blocks)), ((own[0], one) for own in holders.values() for one in own)):
        for number in others:
            blocks[number] = replace(blocks[number], follows=first)
            for index in covariance_rows(spec, blocks[number]).flat:
                word = "lv.variances" if spec.rows[index].is_variance else "lv.covariances"
                if word not in options.group_equal or not blocks[number].group:
                    draft.release(int(index))
    draft.spec = replace(draft.spec, exploratory=tuple(blocks))
