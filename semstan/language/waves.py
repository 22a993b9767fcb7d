"""Measurement invariance over waves, as lines to add to a model's text.

A cell is one wave of one group. Labels hold a parameter equal in all cells, and each cell after the first has the means
and variances freed that those equalities identify, as `invariance.py` frees them in later groups.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.table import Row, Spec
from semstan.ir.text import number_text, quoted, right_side
from semstan.language.names import Names

type Cells = list[list[Row]]  # wave × group

EXAMPLE = 'waves=[["f1", "f2", "f3"]]'


def checked_waves(waves: object) -> list[list[str]]:
    """For each construct, its factor at each wave. A single construct needs no outer list."""
    if isinstance(waves, list | tuple) and waves:
        constructs = [waves] if all(isinstance(name, str) for name in waves) else waves
        if all(isinstance(own, list | tuple) and len(own) > 1 for own in constructs):
            names = [name for own in constructs for name in own]
            if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
                return [list(own) for own in constructs]
    raise SemstanError(f"waves takes a list of two or more factors for each construct, each named once: {EXAMPLE}.")


class Waves:
    """`spec` is the model as the user wrote it, and `partial` names the parameters that stay free."""

    def __init__(self, spec: Spec, constructs: list[list[str]], partial: Sequence[str]) -> None:
        if spec.multilevel or spec.has_group_blocks:
            raise SemstanError("waves= is for a model without level: or group: blocks. Tie its parameters by labels.")
        if spec.exploratory:
            raise SemstanError("waves= can't be combined with efa(). Write which items measure each factor.")
        spec = spec.without_shrunk
        self.spec, self.constructs, names = spec, constructs, Names(spec)
        self.rows = {(row.lhs, row.op, row.rhs, row.group): row for row in spec.rows if not row.hidden}
        self.partial = {spec.rows[at] for name in partial for at in (names.find if spec.groups else names.select)(name)}
        self.taken = {*names.labels, *(one.name for one in spec.definitions)}
        self.labels: set[str] = set()  # those that have been given out
        self.chains = [self._matched(factors) for factors in constructs]
        self.items = list(dict.fromkeys(item for own in self.chains for item in own))
        every = [name for item in self.items for name in item]
        for name in (name for name in every if every.count(name) > 1):
            raise SemstanError(f"waves= matches items by position, and {name} would stand for two items or waves.")

    def _matched(self, factors: list[str]) -> list[tuple[str, ...]]:
        """Each item, by its name at each wave."""
        spec, loadings = self.spec, [row for row in self.rows.values() if row.op == "=~" and not row.group]
        listed = {factor: [row.rhs for row in loadings if row.lhs == factor] for factor in factors}
        for factor, own in listed.items():
            if not own or not set(own) <= set(spec.outcomes):
                hint = "" if own else did_you_mean(factor, [row.lhs for row in loadings])
                raise SemstanError(f"waves= names {factor}, which is not a factor of observed items.{hint}")
        if len(set(map(len, listed.values()))) > 1:
            counts = ", ".join(f"{factor} has {len(own)}" for factor, own in listed.items())
            raise SemstanError(f"waves= matches items by position, so each wave needs as many: {counts}.")
        items = list(zip(*listed.values(), strict=True))
        for item in items:
            if len({(spec.family(name).name, len(spec.categories.get(name, ()))) for name in item}) > 1:
                raise SemstanError(
                    f"{', '.join(item)} are one item over the waves, but differ in their family or their categories. "
                    "List the items in the same order, and merge a category that one wave lacks."
                )
        return items

    def covariances(self) -> Iterator[str]:
        """Each item's residuals covary over the waves, unless the text says otherwise or its family has none."""
        for item in (item for item in self.items if self.spec.family(item[0]).normal_residual):
            varying = [name for name in item if not self.rows[name, "~~", name, 0].is_zero]
            for one, other in combinations(varying, 2):
                if (one, "~~", other, 0) not in self.rows and (other, "~~", one, 0) not in self.rows:
                    yield f"{quoted(one)} ~~ {quoted(other)}"

    def equalities(self, words: Collection[str]) -> Iterator[str]:
        """`words` are classes of `group_equal`."""
        for factors, items in zip(self.constructs, self.chains, strict=True):
            loadings = [self._cells(factors, "=~", item) for item in items]
            if "loadings" in words:
                yield from self._tied(loadings, "l")
                if not any(row.value for cells in loadings for wave in cells for row in wave):  # no marker
                    yield from self._released(self._cells(factors, "~~", factors), loadings)
            if "intercepts" in words:
                yield from self._released(self._cells(factors, "~1"), [self._cells(item, "~1") for item in items])
        for item in self.items:
            intercepts, variances = self._cells(item, "~1"), self._cells(item, "~~", item)
            if item[0] not in self.spec.categories:
                yield from self._tied([intercepts], "i") if "intercepts" in words else ()
                yield from self._tied([variances], "r") if "residuals" in words and variances else ()
            elif "thresholds" in words:
                cuts = range(1, len(self.spec.categories[item[0]]))
                thresholds = [self._cells(item, "|", [f"t{cut}"] * len(item)) for cut in cuts]
                yield from self._tied(thresholds, "t")
                # One shared threshold gives a latent response its origin, and a second its unit.
                yield from self._released(intercepts, thresholds, 1, "intercepts" in words)
                yield from self._released(variances, thresholds, 2, "residuals" in words) if variances else ()

    def _cells(self, lefts: Sequence[str], op: str, rights: Sequence[str] | None = None) -> Cells:
        keys = [(lhs, op, rhs) for lhs, rhs in zip(lefts, rights or [""] * len(lefts), strict=True)]
        groups = range(self.spec.n_groups)
        return [[self.rows[*key, group] for group in groups] for key in keys if (*key, 0) in self.rows]

    def _tied(self, parameters: list[Cells], prefix: str) -> Iterator[str]:
        """A line for each wave, of parameters that have the same left side."""
        labels = [self._label(cells, prefix) for cells in parameters]
        for waves in zip(*parameters, strict=True):
            terms = [
                _term(rows, [label if label and row not in self.partial else "" for row in rows])
                for rows, label in zip(waves, labels, strict=True)
            ]
            if any(labels):
                yield _line(waves[0][0], " + ".join(terms))

    def _label(self, cells: Cells, prefix: str) -> str:
        rows = [row for wave in cells for row in wave]
        for row in (row for row in rows if row.label):
            raise SemstanError(f"invariance() itself ties {row} over the waves. Take its label {row.label} away.")
        if not any(row.free for row in rows) or sum(row not in self.partial for row in rows) < 2:
            return ""
        label = "_".join(filter(None, (prefix, rows[0].lhs, "" if rows[0].is_variance else rows[0].rhs)))
        while label in self.taken:
            label += "_"
        self.labels.add(label)
        return quoted(label)

    def _released(self, cells: Cells, anchors: list[Cells], fewest: int = 1, held: bool = False) -> Iterator[str]:
        """Free the fixed cells that share so many `anchors` with earlier ones. If `held`, only the partial ones."""
        rows = [row for wave in cells for row in wave]
        shared = [0] * len(rows)
        for anchor in anchors:
            own = [at for at, row in enumerate(row for wave in anchor for row in wave) if row not in self.partial]
            for at in own[1:]:
                shared[at] += 1
        linked = [row for row, count in zip(rows, shared, strict=True) if count >= fewest]
        freed = self.partial.intersection(linked) if held else set(linked)
        if held and rows[0] in self.partial and len(freed) < len(linked):
            freed.add(rows[0])
        for wave in (wave for wave in cells if any(row in freed and not row.free for row in wave)):
            values = ["" if row in freed or row.value is None else number_text(row.value) for row in wave]
            yield _line(wave[0], _term(wave, values) if any(values) else f"NA*{right_side(wave[0])}")


def _term(rows: list[Row], modifiers: list[str]) -> str:
    """One row in each group. An empty modifier leaves it free."""
    if len(set(modifiers)) > 1:
        return f"c({', '.join(one or 'NA' for one in modifiers)})*{right_side(rows[0])}"
    return f"{modifiers[0]}*{right_side(rows[0])}" if modifiers[0] else right_side(rows[0])


def _line(row: Row, right: str) -> str:
    return f"{quoted(row.lhs)} {'~' if row.op == '~1' else row.op} {right}"
