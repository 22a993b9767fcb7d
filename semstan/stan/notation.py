"""The symbols of the plain program and of the equations: vectors over like items, and a name for every other number."""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from semstan.ir.grouping import grouped
from semstan.ir.shared import Shared
from semstan.ir.table import ROW_LEVEL, Node, Row, Spec
from semstan.stan.expressions import Name, joined
from semstan.stan.loops import Place

type Entry = tuple[int | None, ...]  # one shared row, an item's thresholds or a smooth's weights; None stands for zero


@dataclass(frozen=True)
class Battery:
    """Indicators of one family and number of categories, which share an array."""

    name: Name
    items: tuple[str, ...]

    def place(self, item: str) -> Place:
        return Place(str(self.items.index(item) + 1))


@dataclass(frozen=True)
class Symbol:
    """It has an entry for each item of its `battery`, or else one entry. `kind` is a class of priors.

    A variance stands for its SD, and a covariance for its correlation unless its block samples it directly.
    """

    name: Name
    kind: str
    entries: tuple[Entry, ...]
    battery: Battery | None = None


class Notation:
    """The shared rows that are kept `apart` join no vector. A fixed row has a symbol only as part of a vector.

    Shrunk rows have none here, since the program declares them all at once.
    """

    def __init__(self, shared: Shared, apart: Collection[int | None] = ()) -> None:
        self.spec, self.system = shared.spec, shared.system
        self.batteries = list(self._batteries())
        self._battery = {item: battery for battery in self.batteries for item in battery.items}
        self.symbols = [
            symbol
            for battery in self.batteries
            for symbol in self._vectors(battery)
            if not any(row is not None and row in apart for entry in symbol.entries for row in entry)
        ]
        taken = {row for symbol in self.symbols for entry in symbol.entries for row in entry}
        for entry in self._entries():
            rows = [self.spec.rows[index] for index in entry if index is not None and index not in taken]
            if any(row.free and not row.shrunk for row in rows):
                self.symbols.append(Symbol(self.name_of(rows[0]), self.spec.prior_class(rows[0]), (entry,)))

    def battery_of(self, name: str) -> Battery | None:
        return self._battery.get(name)

    def name_of(self, row: Row) -> Name:
        """What a row is called where it stands alone and has no label."""
        own = variable_name(self.spec, row.outcome).text
        if row.moderation:
            stem = row.lhs if row.lhs[:1].isalpha() else own
            text = f"{stem}_by_{'_'.join(row.moderation.by)}"
        elif row.is_smooth or row.knot:
            text = f"{own}_{'weights' if row.knot else 'bend'}_{row.predictors[0]}"
        elif row.is_coefficient:
            predictors = (row.lhs,) if row.op == "=~" else row.factor_texts()
            text = f"{own}_on_{'_by_'.join(predictors)}"
        elif row.is_covariance:
            text = f"rho_{row.lhs}_{variable_name(self.spec, Node(row.rhs, row.level)).text}"
        elif row.op == "~1":
            is_mean = self.spec.is_latent(row.outcome) and not self.system[row.outcome].terms
            is_mean = is_mean and not self.spec.is_membership(row)
            text = f"{'mean' if is_mean else 'intercept'}_{row.lhs}"
        else:
            text = f"sd_{own}" if row.is_variance else f"{'tau' if row.is_threshold else row.rhs}_{row.lhs}"
        return Name(text, row.slot)

    def _entries(self) -> Iterator[Entry]:
        """Equation by equation, as a model is read."""
        for node in sorted(self.system, key=lambda node: (node.level, not self.spec.is_latent(node))):
            equation = self.system[node]
            yield from ((equation.intercept,), *((term.row,) for term in equation.terms), tuple(equation.thresholds))
            yield from (tuple(term.smooth.weights) for term in equation.terms if term.smooth)
            yield from ((equation.variance,), (equation.extra,))
        yield from ((index,) for index, row in enumerate(self.spec.rows) if row.is_covariance)
        yield from ((index,) for effects in self.spec.varying.values() for index in effects)

    def _batteries(self) -> Iterator[Battery]:
        """Items x1 to x6 become x[1] to x[6]. Where the numbers would mislead, the array is called `item`."""
        loadings = (row for row in self.spec.rows if row.op == "=~" and not self.spec.is_latent(row.outcome))
        named = [*(row.rhs for row in loadings), *self._class_indicators()]
        indicators = dict.fromkeys(self.spec.owners.get(name, name) for name in named)
        kinds = grouped((self._kind(name), name) for name in indicators)
        for kind, names in kinds.items():
            stems = grouped((re.sub(r"[_.]?\d+$", "", name), name) for name in names)
            if not all(_is_numbered(stem, items) for stem, items in stems.items()):
                stems = {"item": names}
            for stem, items in stems.items():
                if len(items) > 1:
                    yield Battery(Name(stem, ("battery", kind)), tuple(items))
                    yield from self._of_logits(stem, kind, items)

    def _of_logits(self, stem: str, kind: Hashable, items: Sequence[str]) -> Iterator[Battery]:
        """The items' first logits, then their second ones."""
        each = zip(*(self.spec.outcome_logits.get(item, ()) for item in items), strict=True)
        for place, logits in enumerate(each):
            text = f"zero_{stem}" if self.spec.family(items[0]).has_equation else f"{stem}_category{place + 2}"
            yield Battery(Name(text, ("battery", kind, place)), logits)

    def _class_indicators(self) -> list[str]:
        """The outcomes of a mixture's rows that neither have predictors nor are one."""
        nodes = map(Node, self.spec.level(ROW_LEVEL).outcomes if self.spec.class_level else ())
        predictors = {parent for equation in self.system.values() for parent in equation.parents}
        return [node.name for node in nodes if not self.system[node].parents and node not in predictors]

    def _kind(self, name: str) -> Hashable:
        parts = self.spec.parts(name)
        logits = map(self._kind, self.spec.outcome_logits.get(name, ()))
        return self.spec.family(name).name, len(self.system[parts[0]].thresholds), *(p.level for p in parts), *logits

    def _vectors(self, battery: Battery) -> Iterator[Symbol]:
        """Without those that would repeat one number, or be mostly zero."""
        levels = [part.level for part in self.spec.parts(battery.items[0])]
        for level in levels:
            own = [self.system[Node(item, level)] for item in battery.items]
            suffix = f"_{self.spec.level_name(level)}" if len(levels) > 1 else ""
            vectors: list[tuple[str, str, Sequence[Entry]]] = [
                ("nu", "", [(one.intercept,) for one in own]),
                *((name, suffix, entries) for name, entries in self._loadings([one.node for one in own])),
                ("tau", "", [tuple(one.thresholds) for one in own]),
                ("psi", suffix, [(one.variance,) for one in own]),
                (self.spec.family(battery.items[0]).extra or "", "", [(one.extra,) for one in own]),
            ]
            for letter, end, entries in vectors:
                rows = [self.spec.rows[index] for entry in entries for index in entry if index is not None]
                varies = len({row.value for row in rows}) > 1 or any(row.free for row in rows)
                if varies and len(rows) > max(1, len(entries) / 2):
                    stem = joined(letter, "_", battery.name) if len(self.batteries) > 1 else Name(letter)
                    name = Name(stem.text + end, (battery, letter, level))
                    yield Symbol(name, self.spec.prior_class(rows[0]), tuple(entries), battery)

    def _loadings(self, nodes: Sequence[Node]) -> Iterator[tuple[str, list[Entry]]]:
        """Each item's first loading, then each one's second. A factor that goes on from the item before comes first."""
        each: list[list[int]] = []
        for node in nodes:
            rows = (term.row for term in self.system[node].terms if term.row is not None)
            before = [self.spec.rows[index].lhs for index in each[-1]] if each else []
            own = [index for index in rows if self.spec.rows[index].op == "=~" and not self.spec.rows[index].shrunk]
            each.append(sorted(own, key=lambda index: (*before, factor := self.spec.rows[index].lhs).index(factor)))
        layers = list(zip_longest(*each))
        is_full = [None not in layer for layer in layers]
        for number, layer in enumerate(layers, 1):
            factors = {self.spec.rows[index].lhs for index in layer if index is not None}
            end = f"_{min(factors)}" if len(factors) == 1 and (number > 1 or sum(is_full) > 1) else ""
            yield "lambda" + (end or (f"_{number}" if number > 1 else "")), [(index,) for index in layer]


def variable_name(spec: Spec, node: Node) -> Name:
    at_several_levels = sum(node.name in level for level in spec.levels) > 1
    return Name(f"{node.name}_{spec.level_name(node.level)}" if at_several_levels else node.name, node)


def label_of(rows: Sequence[Row]) -> str:
    """The label that the user gave one of a parameter's rows, if any."""
    return next((row.label for row in rows if row.label[:1].isalpha()), "")


def _is_numbered(stem: str, items: Sequence[str]) -> bool:
    numbers = [item.removeprefix(stem).lstrip("_.0") for item in items]
    return bool(stem) and len(items) > 1 and numbers == [str(number) for number in range(1, len(items) + 1)]
