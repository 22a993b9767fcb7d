"""The log probability of every possible answer to some items of one family, at every node of a grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, total
from semstan.stan.declarations import Declaration
from semstan.stan.names import comment
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import render


class ItemTable:
    """`grids` has a row vector of `width` nodes for each factor. `suffix` keeps this table's names apart."""

    def __init__(self, cells: Cells, items: Sequence[Node], grids: Mapping[Node, str], width: str, suffix: str) -> None:
        family = cells.structure.family(items[0])
        assert family is not None
        self.cells, self.items, self.family, self.grids, self.width = cells, items, family, grids, width
        self.equations = [cells.system[item] for item in items]
        stems = ("answers", "chosen", "item", "log_p", *(("below", "above") if family.ordinal else ("counted",)))
        self.names = {stem: self.cells.names(stem + suffix) if suffix else stem for stem in stems}

    @property
    def log_likelihood(self) -> str:
        """Persons by nodes."""
        return f"{self.names['chosen']} * {self.names['log_p']}"

    def code(self) -> str:
        cells, names, width = self.cells, self.names, self.width
        scales = [cells.sd(item) for item in self.items]
        slopes = {
            grid: [total(cells.coefficient(t) for t in e.terms if t.factors == (factor,)) for e in self.equations]
            for factor, grid in self.grids.items()
        }
        intercepts = [cells[equation.intercept] for equation in self.equations]
        predictor = [f"{self._by_answer(loadings)} * {grid}" for grid, loadings in slopes.items()]
        predictor += [f"rep_matrix({self._by_answer(intercepts)}, {width})"] * any(intercepts)
        if self.family.ordinal:
            ends = {"low": f"rep_matrix(cuts[{names['below']}], {width}) - predictor"}
            ends["high"] = f"rep_matrix(cuts[{names['above']}], {width}) - predictor"
            scaled = "{}" if set(scales) == {ONE} else f"({{}}) ./ rep_matrix({self._by_answer(scales)}, {width})"
            fields = {side: f"to_vector({scaled.format(end)})" for side, end in ends.items()}
        else:
            extras = self._by_answer([cells[equation.extra] for equation in self.equations])
            fields = {"y": names["counted"], "extras": extras}
            fields = {key: f"to_vector(rep_matrix({value}, {width}))" for key, value in fields.items()}
            fields = {"y": fields["y"], "p": "to_vector(predictor)"} | (fields if self.family.extra else {})
        thresholds = [cells[index] for equation in self.equations for index in equation.thresholds]
        return render(
            "item_table",
            names=names,
            width=width,
            items=comment(", ".join(item.name for item in self.items)),
            predictor=" + ".join(predictor),
            cuts=(len(thresholds) + 2, cells.vector(thresholds)) if thresholds else None,
            log_p=f"{self.family.name}_log_p({', '.join(fields.values())})",
        )

    def declarations(self) -> list[Declaration]:
        size, names = self.names["answers"], self.names
        found = [
            Declaration("int<lower=1>", size, "possible answers, over all items", common=True),
            Declaration(f"matrix[N, {size}]", names["chosen"], "1 for the answers given"),
            Declaration(f"array[{size}] int", names["item"], "the item of each answer", common=True),
        ]
        if not self.family.ordinal:
            return [*found, Declaration(f"vector[{size}]", names["counted"], "the count of each answer", common=True)]
        sides = ("below", "above")
        return found + [
            Declaration(f"array[{size}] int", names[s], f"the threshold {s} it", common=True) for s in sides
        ]

    def data(self, rows: Rows) -> dict[str, Any]:
        possible = [self._possible(rows, item) for item in self.items]
        item = np.repeat(np.arange(len(possible)), [*map(len, possible)])
        answer = np.concatenate(possible)
        values = {"answers": len(item), "item": item + 1, "chosen": (rows.outcomes(self.items)[:, item] == answer) * 1}
        # An item has one threshold fewer than answers; the padding at both ends stands in for those that it lacks.
        above, last = np.arange(len(item)) - item + 2, np.r_[np.diff(item) > 0, True]
        values |= {
            "below": np.where(answer == 1, 1, above - 1),
            "above": np.where(last, above[-1], above),
            "counted": answer,
        }
        return {name: values[stem] for stem, name in self.names.items() if stem in values}

    def _possible(self, rows: Rows, item: Node) -> Floats:
        if self.family.ordinal:
            return np.arange(1.0, len(rows.spec.categories[item.name]) + 1)
        column = rows.dataset.column(item.name)
        return np.unique(column[np.isfinite(column)])

    def _by_answer(self, entries: Sequence[Sum]) -> str:
        values = str(self.cells.vector(entries))
        return f"({values})[{self.names['item']}]" if values.endswith("'") else f"{values}[{self.names['item']}]"
