"""Restrictions that span several rows: invariance across groups, with what it frees, and effects coding."""

from collections import Counter
from collections.abc import Set

from semstan.errors import SemstanError
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Node, Row, Spec
from semstan.language.draft import Draft
from semstan.language.names import Names
from semstan.options import Options

_WORDS = {"latent_sd": "lv.variances", "residual_sd": "residuals", "smooth_sd": "regressions", "membership": "means"}


def equality_class(spec: Spec, row: Row) -> str:
    """The word of `group_equal` that covers a row."""
    if row.is_covariance:
        latent = spec.is_latent(Node(row.lhs, row.level)) or spec.is_latent(Node(row.rhs, row.level))
        return "lv.covariances" if latent else "residual.covariances"
    name = spec.prior_class(row)
    return _WORDS.get(name, name)


class Invariance:
    """`group_equal` and `group_similar`, less `group_partial` and the rows whose labels say otherwise."""

    def __init__(self, draft: Draft, options: Options) -> None:
        self.draft, self.spec, self.options = draft, draft.spec, options
        self.words = {*options.group_equal, *options.group_similar}
        self.shared: list[tuple[str, list[int]]] = []
        self.held: set[int] = set()  # the rows that match a row of an earlier group
        if self.words or options.group_partial:
            self._match()

    def _match(self) -> None:
        rows, names = self.draft.rows, Names(self.draft.frozen())
        partial = {index for name in self.options.group_partial for index in names.select(name)}
        # A random coefficient's mean is what the coefficient's own class refers to.
        stands_for = {row.random: equality_class(self.spec, row) for row in rows if row.random}
        matchable = ((index, row) for index, row in enumerate(rows) if not row.hidden and index not in partial)
        for indices in grouped(((r.slot, r.label, self.spec.class_of(r.group)), i) for i, r in matchable).values():
            row = rows[indices[0]]
            word = equality_class(self.spec, row)
            if word not in self.words and row.op == "~1" and row.level != ROW_LEVEL:
                word = stands_for.get(row.lhs, word)
            if word in self.words:
                self.held.update(indices[1:])
                self.shared += [] if row.label else [(word, indices)]

    def release_later_groups(self, means: bool) -> None:
        """Free the later groups' means and variances that invariant loadings, intercepts and thresholds identify."""
        if not self.held:
            return
        rows = self.draft.rows
        thresholds = Counter((rows[index].lhs, rows[index].group) for index in self.held if rows[index].is_threshold)
        # The items of a latent class have nothing but their thresholds to differ in.
        indicators = {row.rhs for row in rows if row.op == "=~"}
        kept = {key: n for key, n in thresholds.items() if not self.spec.class_level or key[0] in indicators}
        self._release_items(Counter(kept))
        highest = {(row.rhs, row.group): row.level for row in rows if row.op == "=~"}
        for first, loadings in self.draft.loadings():
            place = first.group, first.level
            scaled = any(index in self.held and not rows[index].is_zero for index in loadings)
            if scaled and self.options.identification == "standardized" and "lv.variances" not in self.words:
                self.draft.release(self.draft.own(first.lhs, "~~", *place))
            items = [rows[index].rhs for index in loadings if rows[index].rhs in self.spec.observed]
            if any(highest[item, first.group] > first.level for item in items):
                continue
            anchors = (item for item in items if item not in self.spec.categories or (item, first.group) in thresholds)
            intercepts = (self._intercept(item, first.group) for item in anchors)
            if means and "means" not in self.words and not self.held.isdisjoint(intercepts):
                self.draft.release(self.draft.own(first.lhs, "~1", *place))

    def _intercept(self, item: str, group: int) -> int | None:
        return self.draft.own(item, "~1", group, self.spec.parts(item)[-1].level)

    def _release_items(self, thresholds: Counter[tuple[str, int]]) -> None:
        """One shared threshold gives an item's latent response its origin, and a second its unit."""
        for (item, group), count in thresholds.items():
            if (intercept := self._intercept(item, group)) not in self.held:
                self.draft.release(intercept)
            variance = self.draft.own(item, "~~", group, self.spec.node(item).level)
            if count > 1 and variance not in self.held:
                self.draft.release(variance)

    def tie(self) -> None:
        rows = self.draft.rows
        unmatched = set(self.options.group_similar)
        for word, indices in self.shared:
            free = [index for index in indices if rows[index].value is None]
            if word in self.options.group_similar and rows[indices[0]].knots:
                raise self.draft.error(indices[0], "can't be held similar across groups. List it in group_partial.")
            if word not in self.options.group_similar:
                fixed = [index for index in indices if rows[index].value is not None and not rows[index].random]
                self.draft.ties.append(fixed[:1] + free)
            elif len(free) > 1:
                self.draft.similar.append((free, self.options.group_similar[word]))
                unmatched.discard(word)
        for word in sorted(unmatched):
            raise SemstanError(f"group_similar names {word}, but none of those are free and unlabelled in two groups.")


def add_effects_coding(draft: Draft, held: Set[int]) -> None:
    """Effects coding: a factor's loadings average 1, and its indicators' intercepts sum to 0.

    A fixed loading or intercept, or one `held` to an earlier group's, has already set that scale or origin.
    """
    waiting = []
    exploratory = {(block.group, node) for block in draft.spec.exploratory for node in block.nodes}
    for first, loadings in draft.loadings():
        if (first.group, Node(first.lhs, first.level)) in exploratory:
            continue
        if all(draft.rows[index].value is None and index not in held for index in loadings):
            draft.equalities.append((dict.fromkeys(loadings, 1.0), float(len(loadings))))
        intercepts = [draft.own(draft.rows[index].rhs, "~1", first.group, first.level) for index in loadings]
        mean = draft.own(first.lhs, "~1", first.group, first.level)
        waiting.append((mean, [index for index in intercepts if index is not None]))
    # A higher-order factor's turn comes when the means of its indicators are free.
    while ready := [one for one in waiting if all(draft.rows[index].value is None for index in one[1])]:
        for mean, indices in ready:
            if held.isdisjoint(indices):
                draft.equalities.append((dict.fromkeys(indices, 1.0), 0.0))
            draft.release(mean)
        done = {mean for mean, _ in ready}
        waiting = [one for one in waiting if one[0] not in done]
