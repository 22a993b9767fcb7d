"""What the classes of a mixture share, and what mixtures don't combine with."""

from collections.abc import Iterator

from semstan.errors import SemstanError
from semstan.ir.grouping import grouped, reachable
from semstan.ir.table import ROW_LEVEL, Node, Row
from semstan.language.draft import Draft
from semstan.language.invariance import equality_class
from semstan.language.statements import OF_CLASS, Script, Term
from semstan.language.written import written_row
from semstan.options import Options


def require_combinable(script: Script, options: Options) -> None:
    if (options.classes or 1) == 1:
        return
    for what, span, advice in _unsupported(script, options):
        raise SemstanError(f"classes= does not combine with {what}. {advice}", span and span.span)


def _unsupported(script: Script, options: Options) -> Iterator[tuple[str, Term | None, str]]:
    for term in script.terms:
        if term.efa:
            yield "efa()", term, "Explore without classes, and write the factors that you find with =~."
        if term.knots:
            yield "s()", term, "Write a polynomial, such as x + x:x."
        if term.settings("column"):
            yield "data()", term, "Write fixed values, or the product of the column and the variable."
    for term in script.moderations:
        yield ":~", term, "Write a moderated path as a product, such as x:w."
    for term in script.scale_factors:
        yield "~*~", term, "Write the items' residual variances with ~~."
    for option in ("cross_loadings", "residual_covariances"):
        if getattr(options, option) is not None:
            yield f"{option}=", None, "Write the ones that you need into the model."


class Sharing:
    """Locations differ between classes and all else is equal, unless the options, labels or blocks say otherwise.

    `shifting` has the factors whose means differ in place of their indicators' intercepts and thresholds.
    """

    def __init__(self, draft: Draft, terms: list[Term], options: Options) -> None:
        self.draft, self.spec, self.terms, self.options = draft, draft.spec, terms, options
        loadings = (row for row in draft.rows if row.op == "=~" and not row.is_zero)
        self.indicators = grouped((Node(row.lhs, row.level), row.outcome) for row in loadings)
        stated = (draft.rows[index] for index in draft.stated if draft.rows[index].value is not None)
        self.fixed_means = {(self.spec.group_of(row.group), row.outcome) for row in stated if row.op == "~1"}
        self.shifting = list(self._shifting()) if self.spec.class_level else []
        self.measuring = {node.name for node in reachable(self.shifting, lambda node: self.indicators.get(node, ()))}

    def _shifting(self) -> Iterator[Node]:
        named = {Node(term.lhs.text, term.level) for term in self.terms if term.op == OF_CLASS}
        words = {*self.options.class_varying} & {"means"} | {*self.options.class_equal} - {"means"}
        held = {node for _, node in self.fixed_means}
        for factor, own in self.indicators.items():
            first_order = not any(map(self.spec.is_latent, own))
            if factor in named or (words and first_order and factor not in held and self._carries_mean(factor)):
                yield factor

    def _carries_mean(self, factor: Node) -> bool:
        """Where the same items have a between factor, that one does."""
        above = {node.name for other, own in self.indicators.items() if other.level > factor.level for node in own}
        return above.isdisjoint(node.name for node in self.indicators[factor])

    def free_means(self) -> None:
        """A shifting factor takes its origin from its first indicator, so that no class is the reference."""
        if self.spec.classes == 1 or self.options.identification == "effects" or "means" in self.options.class_equal:
            return
        for cell in range(self.spec.n_groups):
            used: set[int] = set()
            for factor in self.shifting:
                mean = self.draft.own(factor.name, "~1", cell, factor.level)
                if mean is None or (self.spec.group_of(cell), factor) in self.fixed_means:
                    continue
                self.draft.release(mean)
                origins = [index for index in self._origins(factor, cell) if index not in used]
                fixed = [index for index in origins if self.draft.rows[index].value is not None]
                for index in (fixed or origins)[:1]:
                    used.add(index)
                    self.draft.change(index, value=self.draft.rows[index].value or 0.0)

    def _origins(self, factor: Node, cell: int) -> Iterator[int]:
        """The intercept or first threshold of each item that measures it."""
        for node in dict.fromkeys(self.indicators.get(factor, ())):
            if self.spec.is_latent(node):
                yield from self._origins(node, cell)
                continue
            row = Row(node.name, "~1", "", cell, self.spec.parts(node.name)[-1].level)
            if self.spec.family(node.name).ordinal:
                row = Row(node.name, "|", "t1", cell, self.spec.node(node.name).level)
            if (index := self.draft.place(row)) is not None:
                yield index

    def tie(self) -> set[int]:
        """Returns the rows that match one of an earlier class."""
        if self.spec.classes == 1:
            return set()
        draft, spec, blocks = self.draft, self.spec, self._blocks()
        shared = ((index, row) for index, row in enumerate(draft.rows) if not self._differs(row))
        sets = grouped(((spec.group_of(row.group), row.slot, row.label, blocks.get(i)), i) for i, row in shared)
        draft.ties += [[index for index in own if draft.rows[index].value is None] for own in sets.values()]
        held = {index for own in sets.values() for index in own[1:]}
        if self.options.identification == "standardized" and "lv.variances" in self.options.class_varying:
            for first, loadings in draft.loadings():
                if not held.isdisjoint(loadings):
                    draft.release(draft.own(first.lhs, "~~", first.group, first.level))
        return held

    def _differs(self, row: Row) -> bool:
        spec, word = self.spec, equality_class(self.spec, row)
        if spec.is_membership(row):
            return True
        if row.hidden or word in self.options.class_equal or (row.is_location and row.lhs in self.measuring):
            return False
        if row.is_location:
            return True
        # What varies between clusters can't depend on the class of a row.
        return word in self.options.class_varying and (row.level == ROW_LEVEL or spec.class_level != ROW_LEVEL)

    def _blocks(self) -> dict[int, int]:
        """A mark for each row in a `class:` block: its class if it repeats the part above the blocks, and else -1."""
        terms = (term for term in self.terms if term.group is not None and (term.factors or term.op == "~1"))
        places = grouped((self.draft.place(written_row(t, t.group or 0, t.level)), t.latent_class) for t in terms)
        marks = {index: ([k for k in own if k is not None], None in own) for index, own in places.items()}
        return {i: own[0] if repeats else -1 for i, (own, repeats) in marks.items() if own and i is not None}
